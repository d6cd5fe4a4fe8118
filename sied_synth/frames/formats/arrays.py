"""Files that hold pixels and nothing about the sensor: TIFF, PNG, PGM, .npy, FITS and dumps."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import PngImagePlugin, PpmImagePlugin

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.frame import check_size
from sied_synth.frames.sidecar import SensorToml

_GROUPS = {"none": (1, 2), "uint8": (1, 1), "mipi10": (4, 5), "mipi12": (2, 3)}  # pixels, bytes


def _check_shape(shape: tuple[int, ...], path: Path) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"{path} holds no mosaic: its shape is {shape}, and a frame is one plane of sensor "
            "values. Save the undemosaiced data."
        )
    check_size(shape[1], shape[0], path)


def _tiff(path: Path) -> Array:
    with tifffile.TiffFile(path) as file:
        _check_shape(file.series[0].shape, path)
        if file.pages.first.compression == tifffile.COMPRESSION.NONE:
            return file.asarray()
    return _decode(path)  # OpenCV has the LZW codec that tifffile needs an extra for


def _png(path: Path) -> Array:
    with PngImagePlugin.PngImageFile(path) as image:
        planes = () if image.mode in ("L", "I;16") else (3,)
        _check_shape((image.height, image.width, *planes), path)
        return np.asarray(image)


def _pgm(path: Path) -> Array:
    with PpmImagePlugin.PpmImageFile(path) as image:
        _check_shape((image.height, image.width), path)
    return _decode(path)  # Pillow would stretch the values to the full 16 bits


def _decode(path: Path) -> Array:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels can't be decoded")
    _check_shape(pixels.shape, path)
    return pixels


def _npy(path: Path) -> Array:
    pixels = np.load(path, mmap_mode="r")
    _check_shape(pixels.shape, path)
    return np.array(pixels)


def _fits(path: Path) -> Array:
    try:
        from astropy.io import fits
    except ImportError as error:
        raise InputError(f"{path} is FITS, which needs sied-synth's `fits` extra.") from error
    with fits.open(path, memmap=False) as units:
        image = next(unit for unit in units if unit.is_image and unit.shape)
        _check_shape(image.shape, path)
        return np.array(image.data)


READERS: dict[str, Callable[[Path], Array]] = {
    ".tif": _tiff,
    ".tiff": _tiff,
    ".png": _png,
    ".pgm": _pgm,
    ".npy": _npy,
    ".fits": _fits,
    ".fit": _fits,
    ".fts": _fits,
}


def read_array(path: Path) -> Array:
    try:
        pixels = READERS[path.suffix.lower()](path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # five decoders, each with its own errors for a broken file
        raise InputError(f"{path} is truncated or corrupt: {error}") from error
    if pixels.dtype.kind not in "ui" or pixels.min() < 0 or pixels.max() > 65535:
        raise InputError(
            f"{path} holds {pixels.dtype} values, and a frame is whole numbers from 0 to 65535. "
            "Save the sensor's own values, black included."
        )
    return pixels


def read_dump(path: Path, sensor: SensorToml) -> Array:
    """A headerless dump, unpacked or packed as MIPI CSI-2 RAW10 and RAW12."""
    if sensor.width is None or sensor.height is None:
        raise InputError(
            f"{path} is a headerless dump. Give its width, height, cfa and bit_depth in a "
            "sensor.toml beside it."
        )
    check_size(sensor.width, sensor.height, path)
    one_byte = path.stat().st_size == sensor.offset + sensor.width * sensor.height
    one_byte &= sensor.packing == "none" and (sensor.bit_depth or 16) <= 8
    packing = "uint8" if one_byte else sensor.packing
    pixels, size = _GROUPS[packing]
    row_bytes = -(-sensor.width // pixels) * size
    stride = sensor.stride or row_bytes
    expected = sensor.offset + stride * sensor.height
    if stride < row_bytes or path.stat().st_size != expected:
        raise InputError(
            f"{path} has {path.stat().st_size} bytes, but {sensor.height} rows of {row_bytes} "
            f"bytes at stride {stride} and offset {sensor.offset} need {expected}. It is "
            "truncated, or sensor.toml has the wrong width, height, packing, stride or offset."
        )
    rows = np.fromfile(path, np.uint8, offset=sensor.offset).reshape(-1, stride)[:, :row_bytes]
    if packing == "uint8":
        return rows
    if packing == "none":
        return rows.view("<u2" if sensor.byte_order == "little" else ">u2")
    # Each group is its pixels' high bytes, then one byte of their low bits, first pixel lowest.
    groups = rows.reshape(sensor.height, -1, size)
    low_bits = 8 // pixels
    low = (groups[..., -1:] >> np.arange(0, 8, low_bits, dtype=np.uint8)) & (2**low_bits - 1)
    values = groups[..., :-1].astype(np.uint16) << low_bits | low
    return np.asarray(values.reshape(sensor.height, -1)[:, : sensor.width])
