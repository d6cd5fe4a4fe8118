"""DNGs as other writers lay them out, built from the specification without the product's code."""

import struct
import zlib

import imagecodecs
import numpy as np

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL = 1, 2, 3, 4, 5, 7, 10
DENOMINATOR = 10_000
PIXELS = np.random.default_rng(1).integers(0, 1024, (150, 204)).astype(np.uint16)

MAIN_TAGS = {
    271: (ASCII, "Maker"),
    272: (ASCII, "Body"),
    50706: (BYTE, [1, 4, 0, 0]),  # DNGVersion
    50728: (RATIONAL, [0.5, 1, 0.8]),  # AsShotNeutral
}
RAW_TAGS = {
    254: (LONG, [0]),  # NewSubfileType
    262: (SHORT, [32803]),  # PhotometricInterpretation
    277: (SHORT, [1]),  # SamplesPerPixel
    33421: (SHORT, [2, 2]),  # CFARepeatPatternDim
    33422: (BYTE, [2, 1, 1, 0]),  # CFAPattern
    50714: (SHORT, [64]),  # BlackLevel
    50717: (SHORT, [1000]),  # WhiteLevel
}


def cfa_tags(rows):
    pattern = ["RGB".index(letter) for letter in "".join(rows)]
    return {33421: (SHORT, [len(rows), len(rows[0])]), 33422: (BYTE, pattern)}


def plain(segment, bits, order):
    if bits in (8, 16):
        return segment.astype(f"{order}u{bits // 8}").tobytes()
    digits = (segment[..., None] >> np.arange(bits)[::-1]) & 1
    return np.packbits(digits.reshape(len(segment), -1), axis=1).tobytes()


def jpeg(components=1, rows_joined=1, predictor=1):
    def encode(segment, bits, order):
        shaped = segment.reshape(len(segment) // rows_joined, -1, components)
        return imagecodecs.jpeg8_encode(
            shaped.astype(np.uint16 if bits > 8 else np.uint8),
            lossless=True,
            predictor=predictor,
            bitspersample=bits,
            colorspace="unknown",
            outcolorspace="unknown",
        )

    return {"compression": 7, "encode": encode}


def deflate(predictor):
    def encode(segment, bits, order):
        differences = segment.astype(int)
        if distance := {1: 0, 2: 1, 34892: 2, 34893: 4}[predictor]:
            differences[:, distance:] -= segment[:, :-distance]
        return zlib.compress(plain(differences % 2**bits, bits, order))

    return {"compression": 8, "encode": encode, "raw": {317: (SHORT, [predictor])}}


def jpeg_xl():
    def encode(segment, bits, order):
        return imagecodecs.jpegxl_encode(segment.copy(), lossless=True, effort=1)

    return {"compression": 52546, "encode": encode}


def build_dng(
    path,
    pixels=PIXELS,
    *,
    raw=None,
    main=None,
    exif=None,
    order="<",
    bits=16,
    compression=1,
    encode=plain,
    tile=None,
    strip_rows=None,
    pad_tiles=True,
    backwards=False,
    in_sub_ifd=False,
):
    """`raw`, `main` and `exif` map tags to (type, values), or to None to leave one out.

    The pixels come first in the file, `backwards` from the last segment, and the tags last.
    """
    height, width = pixels.shape
    rows, columns = tile or (strip_rows or height, width)
    if tile and pad_tiles:
        pixels = np.pad(pixels, ((0, -height % rows), (0, -width % columns)))
    segments = [
        encode(pixels[top : top + rows, left : left + columns], bits, order)
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]
    file = bytearray(8)

    def append(data):
        file.extend(bytes(len(file) % 2) + data)
        return len(file) - len(data)

    def append_ifd(tags):
        entries = []
        for code, (kind, values) in sorted(item for item in tags.items() if item[1]):
            count, data = _tag_value(kind, values, order)
            value = data if len(data) <= 4 else struct.pack(order + "I", append(data))
            entries.append(struct.pack(order + "HHI4s", code, kind, count, value))
        return append(struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4))

    step = -1 if backwards else 1
    offsets = (LONG, [append(segment) for segment in segments[::step]][::step])
    counts = (LONG, [len(segment) for segment in segments])
    if tile:
        layout = {322: (LONG, [columns]), 323: (LONG, [rows]), 324: offsets, 325: counts}
    else:
        layout = {273: offsets, 278: (LONG, [rows]), 279: counts}
    layout |= {256: (LONG, [width]), 257: (LONG, [height])}
    layout |= {258: (SHORT, [bits]), 259: (SHORT, [compression])}
    first = RAW_TAGS | layout | (raw or {})
    if in_sub_ifd:
        first = _preview_tags(append(bytes(768))) | {330: (LONG, [append_ifd(first)])}
    if exif:
        first[34665] = LONG, [append_ifd(exif)]
    start = append_ifd(first | MAIN_TAGS | (main or {}))
    file[:8] = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, start)
    path.write_bytes(file)
    return path


def _preview_tags(offset):
    """Of 16x16 RGB pixels."""
    longs = {254: 1, 256: 16, 257: 16, 273: offset, 278: 16, 279: 768}
    shorts = {258: [8, 8, 8], 259: [1], 262: [2], 277: [3]}
    tags = {code: (LONG, [value]) for code, value in longs.items()}
    return tags | {code: (SHORT, values) for code, values in shorts.items()}


def _tag_value(kind, values, order):
    if kind == ASCII:
        return len(values) + 1, values.encode() + b"\0"
    if kind in (BYTE, UNDEFINED):
        return len(values), bytes(values)
    numbers = np.ravel(values)
    count = len(numbers)
    if kind in (RATIONAL, SRATIONAL):
        numbers = np.column_stack([np.rint(numbers * DENOMINATOR), np.full(count, DENOMINATOR)])
    dtype = {SHORT: "u2", LONG: "u4", RATIONAL: "u4", SRATIONAL: "i4"}[kind]
    return count, numbers.astype(order + dtype).tobytes()
