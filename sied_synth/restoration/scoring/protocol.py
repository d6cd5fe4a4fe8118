"""How the field scores a denoised mosaic (Wei et al., CVPR 2020).

The result and its reference are packed into planes, with black at 0 and white at 1, and clamped to
that range. PSNR and SSIM are taken twice: as the result is, and after one brightness factor.
"""

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.layouts.base import Box
from sied_synth.frames.cfa import tile_over, whole_tiles
from sied_synth.restoration import metrics
from sied_synth.restoration.scoring.results import Scores


def normalised(mosaic: Array, black_dn: Array, white_dn: float) -> Array:
    """(H, W) float32 with each CFA position's black at 0, and white at 1. Negatives are kept."""
    black = tile_over(black_dn.astype(np.float32), mosaic.shape)
    return np.asarray((mosaic - black) / (np.float32(white_dn) - black))


def packed(mosaic: Array, period: int) -> Array:
    """(H, W) -> (H / p, W / p, p x p) float32: a plane for each CFA position."""
    tiles = whole_tiles(mosaic, period).transpose(0, 2, 1, 3)
    return np.ascontiguousarray(tiles, np.float32).reshape(*tiles.shape[:2], -1)


def unpacked(planes: Array, period: int) -> Array:
    tiles = planes.reshape(*planes.shape[:2], period, period).transpose(0, 2, 1, 3)
    return tiles.reshape(len(planes) * period, -1)


def scored_box(shape: tuple[int, ...], period: int, centre: int | None) -> Box:
    """In mosaic pixels: all whole CFA tiles, or the middle `centre` pixels a side of the planes."""
    rows, columns = (side // period for side in shape)
    height, width = (min(centre or side, side) for side in (rows, columns))
    x, y = columns // 2 - width // 2, rows // 2 - height // 2
    return x * period, y * period, width * period, height * period


def brightness_factor(result: Array, reference: Array) -> float:
    """The least-squares factor over the reference's unsaturated pixels. Both are clamped."""
    unsaturated = result * (reference < 1)
    power = (unsaturated * result).sum(dtype=float)
    return float((unsaturated * reference).sum(dtype=float) / power) if power else 1.0


def score_planes(result: Array, reference: Array) -> Scores:
    """Both are (h, w, planes) float32, at the reference's exposure."""
    result, reference = result.clip(0, 1), reference.clip(0, 1)
    scaled = (result * np.float32(brightness_factor(result, reference))).clip(0, 1)
    return Scores(
        psnr=metrics.psnr(result, reference, 1),
        ssim=metrics.raw_ssim(result, reference),
        psnr_scaled=metrics.psnr(scaled, reference, 1),
        ssim_scaled=metrics.raw_ssim(scaled, reference),
    )
