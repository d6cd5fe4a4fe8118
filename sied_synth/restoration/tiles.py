"""Padding a picture, and cutting it into tiles with margins."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor

Box = tuple[slice, slice]
Size = Any
"""An int, or while tracing for ONNX a tensor that holds one."""


def tiles_of(
    shape: tuple[int, ...], tile: int, margin: int, stride: int
) -> Iterator[tuple[Box, Box]]:
    """Each tile's own part of the picture, and that with its margin."""
    margin = -(-margin // stride) * stride
    sides = []
    for length in shape[:2]:
        size = -(-length // -(-length // tile) // stride) * stride
        own = (slice(start, min(start + size, length)) for start in range(0, length, size))
        sides.append(
            [(s, slice(max(s.start - margin, 0), min(s.stop + margin, length))) for s in own]
        )
    for (rows, all_rows), (columns, all_columns) in product(*sides):
        yield (rows, columns), (all_rows, all_columns)


def scaled(box: Box, factor: float) -> Box:
    rows, columns = (slice(int(side.start * factor), int(side.stop * factor)) for side in box)
    return rows, columns


def within(own: Box, outer: Box, stride: int = 1) -> Box:
    rows, columns = (
        slice((a.start - b.start) // stride, (a.stop - b.start) // stride)
        for a, b in zip(own, outer, strict=True)
    )
    return rows, columns


def extended(length: Size, before: int, unit: Size, period: int) -> Tensor:
    """Indices that pad a side to a multiple of `unit`."""
    padded = (length + before + unit - 1) // unit * unit
    return mirrored_index(torch.arange(padded) - before, length, period)


def mirrored_index(index: Tensor, length: Size, period: int) -> Tensor:
    """Indices outside 0 to `length` are led back inside, by mirroring whole CFA tiles."""
    tiles = length // period
    shifted = index + 2 * tiles * period  # ONNX divides negative numbers differently
    tile = shifted // period % (2 * tiles)
    mirrored = torch.minimum(tile, 2 * tiles - 1 - tile) * period + shifted % period
    return torch.where((index >= 0) & (index < length), index, mirrored)
