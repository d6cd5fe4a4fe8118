"""Damaging a file in ways that keep its structure, so that its reader gets past the first check.

Each function takes a file's bytes and a `random.Random`, and returns other bytes.
"""

import io
import json
import re
import struct
import tomllib
import zlib

import numpy as np
import safetensors.numpy

from tests.fuzzing import values

_TIFF_TYPES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 7: "B", 10: "ii", 12: "d"}  # for struct
_IFD_POINTERS = 330, 34665  # SubIFDs, ExifIFD
_OPCODE_LIST = 51009
_TAGS_THAT_MATTER = (
    *(254, 256, 257, 258, 259, 262, 266, 270, 273, 277, 278, 279, 284, 317, 322, 323, 324, 330),
    *(339, 32997, 34665, 37377, 37378, 37888, 50710, 50711, 50712, 50713, 50715, 50716, 50722),
    *(50723, 50727, 50729, 50829, 50975, 51009, 51041, 52547),
)
_FITS_CARD, _FITS_KEYWORD = 80, 8  # bytes
_FITS_KEYWORDS = (
    "NAXIS NAXIS1 NAXIS3 BITPIX BZERO BSCALE BLANK PCOUNT GCOUNT GROUPS XTENSION EXTNAME END "
    "EXPTIME CCD-TEMP GAIN ISO XBAYROFF BAYERPAT ROWORDER"
)
_SAFETENSORS_LENGTH = 8  # bytes, which give the length of the JSON header that follows


def odd_file(name, data, rng):
    """By the file's suffix. Some are damaged with no regard for their structure."""
    mutate = _BY_SUFFIX.get(name.rpartition(".")[2], values.odd_bytes)
    return (mutate if rng.random() < 0.85 else values.odd_bytes)(data, rng)


def odd_tiff(data, rng):
    """Changes a tag's number, type, count, place or values, or the link to the next IFD."""
    order, data = "<" if data[:2] == b"II" else ">", bytearray(data)
    entries, links = _tiff_places(data, order)
    for entry in rng.sample(entries, rng.choice((1, 1, 2, 3))):
        tag, kind, count, offset = struct.unpack_from(order + "HHII", data, entry)
        part = rng.choice(("tag", "type", "count", "place", "link", *["value"] * 8))
        if part == "tag":
            struct.pack_into(order + "H", data, entry, rng.choice(_TAGS_THAT_MATTER))
        elif part == "type":
            struct.pack_into(order + "H", data, entry + 2, rng.randrange(19))
        elif part == "count":
            _change_number(data, entry + 4, order + "I", rng)
        elif part == "place":
            _change_number(data, entry + 8, order + "I", rng)
        elif part == "link":
            to = rng.choice((entries[0] - 2, entry, len(data)))
            struct.pack_into(order + "I", data, rng.choice(links), to)
        else:
            letters = _TIFF_TYPES[kind]
            length = count * struct.calcsize(order + letters)
            start = entry + 8 if length <= 4 else offset
            number = rng.choice((">I", ">f", ">d")) if tag == _OPCODE_LIST else order + letters[0]
            places = range(
                start, start + length + 1 - (size := struct.calcsize(number)), min(size, 4)
            )
            _change_number(data, rng.choice(places), number, rng)
    return bytes(data)


def _tiff_places(data, order):
    """Where each tag's entry lies, and each IFD's link to the next."""
    entries, links, ifds = [], [], [struct.unpack_from(order + "I", data, 4)[0]]
    for ifd in ifds:
        link = ifd + 2 + 12 * struct.unpack_from(order + "H", data, ifd)[0]
        for entry in range(ifd + 2, link, 12):
            tag, _, _, offset = struct.unpack_from(order + "HHII", data, entry)
            entries.append(entry)
            ifds += [offset] * (tag in _IFD_POINTERS)
        links.append(link)
        ifds += filter(None, struct.unpack_from(order + "I", data, link))
    return entries, links


def _change_number(data, place, layout, rng):
    number = values.odd_number(struct.unpack_from(layout, data, place)[0], rng)
    size = struct.calcsize(layout)
    if layout[1] in "fd":
        with np.errstate(over="ignore"):
            packed = np.array(min(number, 1e308), float).astype(layout).tobytes()
    else:
        whole = number if isinstance(number, int) else rng.choice(values.WHOLE_NUMBERS)
        packed = (whole % 256**size).to_bytes(size, "little" if layout[0] == "<" else "big")
    data[place : place + size] = packed


def odd_fits(data, rng):
    """Changes a header card's value or keyword."""
    data = bytearray(data)
    cards = [at for at in range(0, len(data), _FITS_CARD) if data[at + 8 : at + 10] == b"= "]
    for card in rng.sample(cards, rng.choice((1, 1, 2))):
        keyword = data[card : card + _FITS_KEYWORD].decode()
        if rng.random() < 0.3:
            keyword = rng.choice(_FITS_KEYWORDS.split())
        value = rng.choice((values.odd_number(16, rng), values.odd_value("", rng)))
        line = f"{keyword:8}= {ascii(value).upper():>20}".ljust(_FITS_CARD)
        data[card : card + _FITS_CARD] = line[:_FITS_CARD].encode()
    return bytes(data)


def odd_png(data, rng):
    """Changes the header's size, depth or kind, and keeps its checksum right."""
    data = bytearray(data)
    _change_number(data, *rng.choice(((16, ">I"), (20, ">I"), (24, ">B"), (25, ">B"))), rng)
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    return bytes(data)


def odd_text_header(data, rng):
    """Changes a number in the text that a PGM or .npy file starts with."""
    numbers = list(re.finditer(rb"\d+", data[: data.index(b"\n", 10)]))
    found = rng.choice(numbers)
    number = str(values.odd_number(int(found[0]), rng)).encode()
    padding = b" " * (len(number) - len(found[0]))  # a .npy header has a fixed length
    rest = data[found.end() :].replace(padding + b"\n", b"\n", 1)
    return data[: found.start()] + number + rest


def odd_npy(data, rng):
    if rng.random() < 0.2:
        return odd_text_header(data, rng)
    file = io.BytesIO()
    np.save(file, values.odd_array(np.load(io.BytesIO(data)), rng))
    return file.getvalue()


def odd_toml(data, rng):
    stated = tomllib.loads(data.decode())
    for key in rng.sample(list(stated), rng.choice((1, 1, 2))):
        stated[key] = values.odd_document(stated[key], rng)
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in stated.items() if value is not None)
    text = "".join(lines).replace("NaN", "nan").replace("Infinity", "inf")
    return text.encode(rng.choice(("utf-8", "utf-8", "utf-8-sig", "utf-16")))


def odd_json(data, rng):
    if rng.random() < 0.01:
        return b"[" * 100_000
    return json.dumps(values.odd_document(json.loads(data), rng)).encode()


def odd_json_lines(data, rng):
    lines = data.splitlines()
    index = rng.randrange(len(lines))
    odd = odd_json(lines[index], rng)
    lines[index : index + 1] = rng.choice(([], [lines[index]] * 2, *[[odd]] * 20))
    return b"".join(line + b"\n" for line in lines)


def odd_safetensors(data, rng):
    """Changes the description, a tensor, or the table of tensors."""
    end = _SAFETENSORS_LENGTH + int.from_bytes(data[:_SAFETENSORS_LENGTH], "little")
    header, part = json.loads(data[_SAFETENSORS_LENGTH:end]), rng.random()
    metadata = header["__metadata__"]
    if part < 0.3 and (tensors := safetensors.numpy.load(data)):
        name = rng.choice(sorted(tensors))
        tensor = values.odd_array(tensors.pop(name), rng)
        tensors[rng.choice((*[name] * 9, "0"))] = np.ascontiguousarray(tensor)
        return safetensors.numpy.save(tensors, metadata)
    if part < 0.4:
        header = values.odd_document(header, rng)
    else:
        metadata["sied-synth"] = odd_json(metadata["sied-synth"], rng).decode()
    text = json.dumps(header).encode()
    return len(text).to_bytes(_SAFETENSORS_LENGTH, "little") + text + data[end:]


_BY_SUFFIX = {
    "dng": odd_tiff,
    "tif": odd_tiff,
    "fits": odd_fits,
    "png": odd_png,
    "pgm": odd_text_header,
    "npy": odd_npy,
    "toml": odd_toml,
    "json": odd_json,
    "jsonl": odd_json_lines,
    "safetensors": odd_safetensors,
}
