"""Reading and writing the GainMap opcodes in a DNG's OpcodeList2 (chapter 7 of the specification).

An opcode is a step that the file asks its reader to carry out. Those of list 2 apply to the active
area once black is subtracted. A list is big-endian, whatever the file's byte order.
"""

import struct
from collections.abc import Iterable

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.formats.failures import UnsupportedError
from sied_synth.frames.gain_map import GainMap

_MAP_TABLE, _MAP_POLYNOMIAL, _GAIN_MAP = 7, 8, 9
_GAIN_MAP_VERSION = 0x01_03_00_00  # DNG 1.3.0.0 brought it
_OPTIONAL = 1  # a flag: a reader that doesn't know the opcode may skip it
_COUNT = struct.Struct(">I")
_OPCODE_HEADER = struct.Struct(">4I")  # its number, version, flags, and length in bytes
# top, left, bottom, right; first plane, planes; row step, column step
_AREA = struct.Struct(">8i")
# rows, columns; spacing down, across; first point down, across; planes
_GRID = struct.Struct(">2I4dI")


def decode_gain_maps(opcode_list: bytes, width: int, height: int) -> list[GainMap]:
    """The maps for a picture of this size, placed from its own first pixel."""
    if not opcode_list:
        return []
    gain_maps, place = [], _COUNT.size
    for _ in range(_COUNT.unpack_from(opcode_list)[0]):
        opcode, _, _, length = _OPCODE_HEADER.unpack_from(opcode_list, place)
        place += _OPCODE_HEADER.size
        if opcode in (_MAP_TABLE, _MAP_POLYNOMIAL):
            raise UnsupportedError("an opcode puts its values on a curve, as in lossy DNGs")
        if opcode == _GAIN_MAP:
            gain_maps += _decode_gain_map(opcode_list[place : place + length], width, height)
        place += length
    return gain_maps


def _decode_gain_map(parameters: bytes, width: int, height: int) -> list[GainMap]:
    """One map, or none if it is for a plane that a mosaic doesn't have."""
    top, left, bottom, right, first_plane, _, row_step, column_step = _AREA.unpack_from(parameters)
    if first_plane > 0:
        return []
    if bottom <= top or right <= left:  # an empty area stands for the whole picture
        top, left, bottom, right = 0, 0, height, width
    rows, columns, spacing_y, spacing_x, first_y, first_x, planes = _GRID.unpack_from(
        parameters, _AREA.size
    )
    gains = np.frombuffer(parameters, ">f4", rows * columns * planes, _AREA.size + _GRID.size)
    # The file counts in shares of the picture, from the outer edge of its first pixel.
    # A grid of a single row or column needs no spacing, and may state 0.
    try:
        gain_map = GainMap(
            gains.reshape(rows, columns, planes)[..., 0],
            first_point=(first_x * width - 0.5, first_y * height - 0.5),
            spacing=(
                spacing_x * width if columns > 1 else 1,
                spacing_y * height if rows > 1 else 1,
            ),
            columns=range(left, right, column_step),
            rows=range(top, bottom, row_step),
        )
    except InputError as error:  # the caller adds the file's name
        raise ValueError(f"its gain map is invalid. {error}") from error
    return [gain_map]


def encode_gain_maps(gain_maps: Iterable[GainMap], width: int, height: int) -> bytes:
    """The list for a picture of this size, from maps that are placed from its first pixel."""
    opcodes = []
    for gain_map in gain_maps:
        columns, rows = _part_within(gain_map.columns, width), _part_within(gain_map.rows, height)
        if not (columns and rows):
            continue
        (first_x, first_y), (spacing_x, spacing_y) = gain_map.first_point, gain_map.spacing
        area = rows.start, columns.start, rows.stop, columns.stop, 0, 1, rows.step, columns.step
        spacing = spacing_y / height, spacing_x / width
        first_point = (first_y + 0.5) / height, (first_x + 0.5) / width
        parameters = (
            _AREA.pack(*area)
            + _GRID.pack(*gain_map.gains.shape, *spacing, *first_point, 1)
            + gain_map.gains.astype(">f4").tobytes()
        )
        header = _OPCODE_HEADER.pack(_GAIN_MAP, _GAIN_MAP_VERSION, _OPTIONAL, len(parameters))
        opcodes.append(header + parameters)
    return _COUNT.pack(len(opcodes)) + b"".join(opcodes)


def _part_within(positions: range, length: int) -> range:
    """The positions from 0 up to `length`."""
    start = positions.start if positions.start >= 0 else positions.start % positions.step
    return range(start, min(positions.stop, length), positions.step)
