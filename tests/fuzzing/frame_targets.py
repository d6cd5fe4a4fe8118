"""Sound frames in each format that we read, and what is done with a damaged one."""

from dataclasses import replace

import cv2
import numpy as np
import tifffile
from astropy.io import fits

import sied_synth as ss
from sied_synth.frames.cfa import XTRANS
from sied_synth.frames.dng import encode_dng
from sied_synth.frames.gain_map import GainMap
from sied_synth.frames.read import count_frames
from sied_synth.frames.stacks import path_in_stack
from tests import dng_files as dng
from tests.fuzzing.target import Target

PIXELS = dng.PIXELS[:12, :16]
MATRIX = [[1.7, -0.5, -0.2], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]]
SENSOR = f"""cfa = "RGGB"
bit_depth = 12
black_level = [64, 64, 65, 65]
white_level = 4000
exposure_s = "1/200"
f_number = 2.0
temperature_c = 20.0
white_balance = [2.0, 1.0, 1.5]
color_matrix = {MATRIX}
width = 16
height = 12
byte_order = "little"
bit_shift = 0
"""
_MOST_RENDERED_PIXELS = 10**6  # a damaged file may rightly be read as a huge frame


def write_frames(folder):
    for name in "dng", "arrays":
        (folder / name).mkdir(parents=True)
    _write_dngs(folder / "dng")
    _write_arrays(folder / "arrays")
    for packing, stride in ("none", 32), ("uint8", 16), ("mipi10", 24), ("mipi12", 24):
        (dumps := folder / "dumps" / packing).mkdir(parents=True)
        gain = "gain_db = 6.0" if packing == "none" else "iso = 800"
        layout = f'{gain}\npacking = "{packing}"\nstride = {stride}\noffset = 4\n'
        (dumps / "sensor.toml").write_text(SENSOR + layout)
        (dumps / "a.raw").write_bytes(bytes([7] * (4 + 12 * stride)))


def _write_dngs(folder):
    shading = GainMap(np.full((2, 2), 1.5), (0, 0), (8, 8), range(0, 40, 2), range(0, 40, 2))
    ours = ss.Frame(PIXELS, "RGGB", 1023, 64, 400, None, 0.5, 2, (2, 1, 1.5), MATRIX, "A camera")
    ours = replace(ours, temperature_c=5, gain_maps=[shading], noise_profile=(1e-3, 1e-5))
    ss.write_dng(ours.crop(2, 2, 12, 8), folder / "ours.dng")
    ss.write_dng(ss.Frame(PIXELS, "mono", 1023), folder / "mono.dng")
    levels = {
        50712: (dng.SHORT, range(1024)),  # LinearizationTable
        50713: (dng.SHORT, [2, 2]),  # BlackLevelRepeatDim
        50714: (dng.RATIONAL, [64, 64.5, 65, 64]),  # BlackLevel
        50715: (dng.SRATIONAL, [0.5] * 12),  # BlackLevelDeltaH
        50716: (dng.SRATIONAL, [0.5] * 8),  # BlackLevelDeltaV
        50829: (dng.LONG, [2, 2, 10, 14]),  # ActiveArea
        50975: (dng.SHORT, [2]),  # RowInterleaveFactor
    }
    colours = {
        **dict.fromkeys((50721, 50722, 50723), (dng.SRATIONAL, MATRIX)),
        50727: (dng.RATIONAL, [1, 1, 1]),  # AnalogBalance
        50728: None,  # AsShotNeutral
        50729: (dng.RATIONAL, [0.35, 0.35]),  # AsShotWhiteXY
        50778: (dng.SHORT, [17]),  # CalibrationIlluminant1
        50779: (dng.SHORT, [21]),
    }
    exif = {34855: (dng.SHORT, [800]), 37377: (dng.SRATIONAL, [5]), 37378: (dng.RATIONAL, [2])}
    layouts = {
        "tags": {"raw": levels, "main": colours, "exif": exif, "order": ">", "in_sub_ifd": True},
        "packed": {"bits": 10, "strip_rows": 5, "raw": dng.cfa_tags(XTRANS)},
        "jpeg": {"bits": 12, "tile": (8, 8), **dng.jpeg(components=2)},
        "deflate": {"tile": (8, 12), **dng.deflate(34892)},
        "jpeg-xl": {"tile": (8, 16), **dng.jpeg_xl()},
    }
    for name, layout in layouts.items():
        dng.build_dng(folder / f"{name}.dng", PIXELS, **layout)


def _write_arrays(folder):
    (folder / "sensor.toml").write_text('cfa = "RGGB"\nbit_depth = 16')
    stack = np.stack([PIXELS, PIXELS])
    np.save(folder / "a.npy", PIXELS)
    for name in "a.png", "a.pgm":
        cv2.imwrite(str(folder / name), PIXELS)
    tifffile.imwrite(folder / "plain.tif", PIXELS, rowsperstrip=5)
    tifffile.imwrite(folder / "tiled.tif", stack, tile=(16, 16), compression="zlib", predictor=True)
    tifffile.imwrite(folder / "imagej.tif", stack, imagej=True, truncate=True)
    cards = {"INSTRUME": "ZWO", "GAIN": 60, "EXPTIME": 2.0, "CCD-TEMP": -5.0, "BAYERPAT": "RGGB"}
    header = fits.Header(cards | {"XBAYROFF": 1, "ROWORDER": "BOTTOM-UP"})
    fits.writeto(folder / "cube.fits", stack, header)
    units = [fits.PrimaryHDU(None, header), fits.ImageHDU(PIXELS), fits.ImageHDU(PIXELS)]
    fits.HDUList(units).writeto(folder / "units.fits")


def use_frame(path, rng):
    """Read the file's last frame, render it, and write it as a DNG."""
    count = count_frames(path)
    frame = ss.read_frame(path if count == 1 else path_in_stack(path, count, count))
    if frame.mosaic.size <= _MOST_RENDERED_PIXELS:
        ss.render(frame)
        encode_dng(frame)


def use_dump(path, rng):
    use_frame(path.with_name("a.raw"), rng)


TARGETS = (
    Target("DNG", 43, ("frames/dng/*",), {use_frame: 1}),
    Target("TIFF and stacks", 12, ("frames/arrays/*.tif",), {use_frame: 1}),
    Target("FITS and stacks", 6, ("frames/arrays/*.fits",), {use_frame: 1}),
    Target("PNG, PGM and .npy", 5, ("frames/arrays/a.*",), {use_frame: 1}),
    Target(
        "sensor.toml and dumps",
        19,
        (*["frames/dumps/*/sensor.toml"] * 9, "frames/dumps/*/a.raw"),
        {use_dump: 1},
    ),
)
