"""The 24-patch colour chart that modelled standards and the simulator show."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.colour import linear_from_srgb

MEAN_REFLECTANCE = 0.18

# The classic ColorChecker's patches in sRGB, row by row.
_PATCHES = bytes.fromhex(
    "735244 c29682 627a9d 576c43 8580b1 67bdaa d67e2c 505ba6 c15a63 5e3c6c 9dbc40 e0a32e "
    "383d96 469449 af363c e7c71f bb5695 0885a1 f3f3f2 c8c8c8 a0a0a0 7a7a79 555555 343434"
)


def chart_reflectance(width: int, height: int) -> Array:
    """(H, W, 3) linear sRGB: the patches on a dark ground, with a mean green of 0.18."""
    patches = linear_from_srgb(np.frombuffer(_PATCHES, np.uint8).reshape(4, 6, 3) / 255)
    row, down = np.divmod((np.arange(height) + 0.5) * 4 / height, 1)
    column, across = np.divmod((np.arange(width) + 0.5) * 6 / width, 1)
    chart = patches[row.astype(int)][:, column.astype(int)].astype(np.float32)
    chart[abs(down - 0.5) > 0.42] = chart[:, abs(across - 0.5) > 0.42] = 0.03
    return np.asarray(chart * (MEAN_REFLECTANCE / chart[..., 1].mean(dtype=float)), np.float32)
