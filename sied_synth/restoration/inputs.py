"""What the networks are given: the packed mosaic, or with `guide` a noisy picture and its blurs."""

from typing import NamedTuple

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.restoration.light import Exposure

GUIDE_CHANNELS, GUIDE_CELL = 25, 2
GUIDE_REACH = 48
"""How far, in pixels, a guide looks."""
_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)


class Inputs(NamedTuple):
    packed: Array
    """(C, h, w), a pixel for each cell."""
    base: Array
    """(3, H, W) sRGB that the network corrects."""


def to_srgb(linear: Array) -> Array:
    """The ISP's curve, with OpenCV's vectorised power."""
    linear = linear.clip(0, 1)
    curved = cv2.pow(np.maximum(linear, np.float32(0.0031308)), 1 / 2.4).reshape(linear.shape)
    return np.minimum(np.float32(12.92) * linear, np.float32(1.055) * curved - np.float32(0.055))


def cell_of(period: int) -> int:
    return max(period, 2)


def pack(image: Array, cell: int) -> Array:
    """(H, W) or (H, W, C) -> (C x cell^2, H / cell, W / cell), in `pixel_unshuffle`'s order."""
    height, width = image.shape[0] // cell, image.shape[1] // cell
    cells = image.reshape(height, cell, width, cell, -1)
    return cells.transpose(4, 1, 3, 0, 2).reshape(-1, height, width)


def mosaic_inputs(signal: Array, period: int) -> Inputs:
    """The paper's input. The network corrects mid-grey."""
    return Inputs(pack(signal, cell_of(period)), np.full((3, *signal.shape), 0.5, np.float32))


def guided_inputs(linear: Array, exposure: Exposure, mean: float) -> Inputs:
    """From (h, w, 3) binned linear sRGB, amplified so that the whole frame's level is `mean`."""
    sigma = min(exposure.blur / exposure.binning, GUIDE_REACH / 7.5)
    noise = exposure.noise / exposure.binning * mean

    def blur(image: Array, size: float) -> Array:
        kernel = 2 * int(3 * size + 0.5) + 1
        return np.asarray(
            cv2.GaussianBlur(image, (kernel, kernel), size, borderType=cv2.BORDER_REFLECT)
        )

    def halved(image: Array) -> Array:
        return np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))

    smooth, luma = blur(linear, sigma), cv2.transform(linear, _LUMA)
    smooth_luma, base = cv2.transform(smooth, _LUMA), to_srgb(smooth)
    # Noise grows with the light, so divide the detail by the local sigma.
    share = exposure.shot_share
    spread = np.sqrt(np.float32(1.05 - share) + smooth_luma.clip(0) * np.float32(share / mean))
    scale = np.float32(1 / (2 * noise + 0.03)) / spread
    detail = (linear - smooth) * scale[..., None]
    fine = to_srgb(blur(luma, max(sigma / 2.5, 0.6))) - to_srgb(smooth_luma)
    small = halved(smooth)
    rows = cv2.blur(
        halved(luma - smooth_luma), (GUIDE_REACH // 2 + 1, 1), borderType=cv2.BORDER_REFLECT
    )
    coarse, wide = halved(base), to_srgb(blur(small, 0.75 * sigma))
    levels = np.array([np.log(noise / 0.05), share - 0.5], np.float32)
    planes = (
        pack(detail, GUIDE_CELL),
        pack(fine * np.float32(10), GUIDE_CELL),
        pack((coarse - np.float32(0.4)) * np.float32(3), 1),
        pack((wide - coarse) * np.float32(10), 1),
        pack(rows * np.float32(3 / (noise + 0.01)), 1),
        np.broadcast_to(levels[:, None, None], (2, *rows.shape)),
    )
    return Inputs(np.concatenate(planes), np.moveaxis(base, 2, 0))
