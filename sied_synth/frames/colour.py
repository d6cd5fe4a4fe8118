"""The colour constants that readers, writers and the ISP share."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.fields import Matrix, Triple

XYZ_FROM_SRGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)


def as_matrix(values: Array) -> Matrix:
    a, b, c = ((round(r, 6), round(g, 6), round(b, 6)) for r, g, b in values.tolist())
    return a, b, c


def as_balance(red: float, green: float, blue: float) -> Triple:
    return round(float(red / green), 6), 1.0, round(float(blue / green), 6)


def matrix_or_identity(matrix: Matrix | None) -> Array:
    return np.eye(3) if matrix is None else np.array(matrix)


def camera_from_srgb(white_balance: Triple | None, color_matrix: Matrix | None) -> Array:
    """The matrix that undoes the ISP's white balance and colour correction."""
    balance = np.array(white_balance or (1.0, 1.0, 1.0))
    return np.asarray(np.linalg.inv(matrix_or_identity(color_matrix)) / balance[:, None])


def srgb_from_linear(linear: Array) -> Array:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def linear_from_srgb(coded: Array) -> Array:
    return np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
