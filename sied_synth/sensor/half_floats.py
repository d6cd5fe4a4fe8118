"""Converting large arrays to and from float16. NumPy is slow at it, so these work on its bits."""

import numpy as np
from numpy import float32, int32

from sied_synth.compiled import Array, kernel
from sied_synth.instructions import from_half, reinterpret


def from_halves(halves: Array, scale: float = 1.0) -> Array:
    """(H, W) float16 times `scale`, as float32."""
    out, bits = np.empty(halves.shape, np.float32), np.ascontiguousarray(halves).view(np.int16)
    bits.flags.writeable = False  # one type, so one compilation
    _from_halves(bits.ravel(), float32(scale), out.ravel())
    return out


@kernel
def _from_halves(bits: Array, scale: float32, out: Array) -> None:
    for i in range(len(out)):
        out[i] = from_half(bits[i]) * scale


def to_half(image: Array, out: Array, offset: Array | None = None, scale: float = 1.0) -> None:
    """out = (image - offset) x scale, as float16 and clipped to its range. `offset` is (p, W)."""
    rows = np.zeros((1, image.shape[1])) if offset is None else offset
    _to_half(image, rows.astype(np.float32), float32(scale), out.view(np.int16))


@kernel
def _to_half(image: Array, offset: Array, scale: float32, out: Array) -> None:
    for y in range(len(image)):
        values, less, row = image[y], offset[y % len(offset)], out[y]
        for x in range(len(row)):
            bits = reinterpret((values[x] - less[x]) * scale)
            size = int32(int32(int32(bits & 0x7FFFFFFF) + 0x1000) >> 13) - int32(112 << 10)
            size = min(max(int32(size), int32(0)), int32(0x7BFF))
            row[x] = int32(size | int32(int32(bits >> 16) & 0x8000))
