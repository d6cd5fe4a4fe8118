"""Headerless dumps of a sensor's memory, which a sensor.toml describes."""

from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.fields import check_size
from sied_synth.frames.sidecar import SensorToml

# Each packing stores a group of so many pixels in so many bytes.
_PIXELS_AND_BYTES = {"none": (1, 2), "uint8": (1, 1), "mipi10": (4, 5), "mipi12": (2, 3)}


def read_dump(path: Path, sensor: SensorToml) -> Array:
    """A dump of 8-bit or 16-bit values, or one packed as MIPI CSI-2 RAW10 or RAW12."""
    if sensor.width is None or sensor.height is None:
        raise InputError(
            f"{path} is a headerless dump. Give its width, height, cfa and bit_depth in a "
            "sensor.toml beside it."
        )
    check_size(sensor.width, sensor.height, path)
    packing, file_bytes = sensor.packing, path.stat().st_size
    has_a_byte_a_pixel = file_bytes == sensor.offset + sensor.width * sensor.height
    if packing == "none" and has_a_byte_a_pixel and (sensor.bit_depth or 16) <= 8:
        packing = "uint8"
    group_pixels, group_bytes = _PIXELS_AND_BYTES[packing]
    row_bytes = (sensor.width + group_pixels - 1) // group_pixels * group_bytes
    stride = sensor.stride or row_bytes
    expected_bytes = sensor.offset + stride * sensor.height
    if stride < row_bytes or file_bytes != expected_bytes:
        raise InputError(
            f"{path} has {file_bytes} bytes, but {sensor.height} rows of {row_bytes} bytes at "
            f"stride {stride} and offset {sensor.offset} need {expected_bytes}. It is "
            "truncated, or sensor.toml has the wrong width, height, packing, stride or offset."
        )
    rows = np.fromfile(path, np.uint8, offset=sensor.offset).reshape(-1, stride)[:, :row_bytes]
    if packing == "uint8":
        return rows
    if packing == "none":
        return rows.view("<u2" if sensor.byte_order == "little" else ">u2")
    return _unpack_mipi(rows, group_pixels)[:, : sensor.width]


def _unpack_mipi(rows: Array, group_pixels: int) -> Array:
    """Each group is its pixels' high bytes, then one byte of their low bits, first pixel lowest."""
    groups = rows.reshape(len(rows), -1, group_pixels + 1)
    low_bits = 8 // group_pixels
    low = (groups[..., -1:] >> np.arange(0, 8, low_bits, dtype=np.uint8)) & (2**low_bits - 1)
    values = groups[..., :-1].astype(np.uint16) << low_bits | low
    return np.asarray(values.reshape(len(rows), -1))
