"""Dark shading without a profile: a black that varies smoothly over the frame.

White balance turns it magenta where black is high and green where it is low. Scenes vary little
along that axis, so the tint suggests the shading. The noise then settles it: a tint that is really
light brings shot noise with it, and shading doesn't.
"""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, Cfa
from sied_synth.restoration.measuring.exposure import thumbnail
from sied_synth.restoration.measuring.regions import measure_regions

_CELLS, _LEAST_CELL_PIXELS, _MOST_CELLS = 10, 400, 600
_SHADING, _SHADING_REACH = 0.15, 0.25  # its usual sigma in read sigmas, and its scale in frames
_SCENE_TINT = 0.1  # of the level
_MOST_LIGHT = 0.7  # read sigmas: in more light, shading hardly shows and can't be told from colour
_LEAST_TINT = 0.3  # that white balance must give to an even offset


def tints_an_offset(cfa: Cfa, balance: Array) -> bool:
    return cfa != MONO and (balance[0] + balance[2]) / 2 - balance[1] > _LEAST_TINT


def dark_shading(signal_dn: Array, cfa: Cfa, balance: Array, read_dn: float) -> Array | None:
    """(H, W) float32 DN with a mean of about 0, or None where none is found."""
    small, pixels = thumbnail(signal_dn, cfa, _CELLS)
    tint_weights = balance * np.array([0.5, -1, 0.5])
    if (
        not tints_an_offset(cfa, balance)
        or pixels < _LEAST_CELL_PIXELS
        or small[..., 0].size > _MOST_CELLS
        or np.median(small) > _MOST_LIGHT * read_dn
    ):
        return None
    # Gaussian-process regression, in which the scene's own tint is part of the noise.
    weights = tint_weights / tint_weights.sum()
    tints, light = (small @ weights).ravel(), abs(small @ balance).ravel() / 3
    places = np.indices(small.shape[:2]).reshape(2, -1).T / small.shape[:2]
    near = np.exp(-0.5 * np.sum((places[:, None] - places) ** 2, axis=2) / _SHADING_REACH**2)
    shading = (_SHADING * read_dn) ** 2 * near
    scene = (_SCENE_TINT / tint_weights.sum()) ** 2 * (
        np.median(light) ** 2 * near + np.diag(light**2)
    )
    noise = read_dn**2 / pixels * (weights**2 @ [4, 2, 4]) * np.eye(len(tints))
    cells = shading @ np.linalg.solve(shading + scene + noise, tints - np.median(tints))
    cells = (cells - cells.mean()).reshape(small.shape[:2]).astype(np.float32)
    field_dn = cv2.resize(cells, signal_dn.shape[::-1], interpolation=cv2.INTER_CUBIC)
    share = _share_without_shot_noise(signal_dn, cfa, field_dn)
    return np.asarray(field_dn * np.float32(share)) if share else None


def _share_without_shot_noise(signal_dn: Array, cfa: Cfa, field_dn: Array) -> float:
    """Of the field, by least squares on: variance = read + gain x (mean - share x field)."""
    if not (regions := measure_regions(signal_dn, cfa)):
        return 0.0
    variance = regions.variance + regions.texture  # in so little light, it is all noise
    field = np.broadcast_to(regions.means_of(field_dn), variance.shape)
    typical = float(np.median(variance))
    weights = (regions.pixels * (variance < 2 * typical)).ravel()  # without lamps
    terms = np.column_stack([np.ones(field.size), regions.mean.ravel(), -field.ravel()])
    normal = terms.T @ (weights[:, None] * terms)
    normal[1, 1] -= (
        np.count_nonzero(weights) * typical
    )  # the means' own noise would flatten the line
    inverse = np.linalg.pinv(normal)
    _, gain, removed = inverse @ terms.T @ (weights * variance.ravel())
    errors = typical * np.sqrt(3 * abs(np.diag(inverse)))
    if gain < 2 * errors[1] or removed < 2 * errors[2]:
        return 0.0
    return min(float(removed / gain), 1.0)
