"""From the colour data in a RAW file to a Frame's white balance and colour matrix."""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.colour import as_balance, as_matrix
from sied_synth.frames.fields import Matrix, Triple, is_invertible


def stated_balance(red: float, green: float, blue: float) -> Triple | None:
    """Equal multipliers are a placeholder, since every sensor is most sensitive to green."""
    if min(red, green, blue) <= 0 or red == green == blue:
        return None
    return as_balance(red, green, blue)


def to_srgb_matrix(camera_from_srgb: Array) -> Matrix | None:
    """The matrix from white-balanced camera RGB to linear sRGB, which keeps white white."""
    response_to_white = camera_from_srgb.sum(axis=1, keepdims=True)
    if response_to_white.min() <= 0:
        return None
    balanced_from_srgb = camera_from_srgb / response_to_white
    if not is_invertible(balanced_from_srgb):
        return None
    return as_matrix(np.linalg.inv(balanced_from_srgb))
