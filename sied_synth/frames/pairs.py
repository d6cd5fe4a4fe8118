"""Whether a short and a long exposure show the same scene, pixel for pixel."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import whole_tiles
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import subsample

MAX_SHIFT_PIXELS = 0.4
_MOST_SHADING_SIGMAS = 0.5  # a weaker difference may be the sensor's shading, and not a picture
_PLAIN_ERRORS = 30  # so it would still show if the light had been dimmed to a fifth
_LEAST_PICTURE = 5  # times the noise of a cell's mean
_NOISE_ROWS = 32
_SIGMA_PER_MEDIAN_STEP = 1.05  # for the difference of two Gaussian pixels


@dataclass(frozen=True)
class PairFault:
    kind: Literal["swapped", "shifted", "different"]
    text: str


def check_pair(short: Frame, long: Frame, saturation_dn: int) -> PairFault | None:
    """None where the two agree, or where the short one is too noisy or small to tell."""
    if min(long.size) < 4 * long.period:  # two cells of two CFA tiles
        return None
    few = [subsample(f.mosaic, f.period, 1_000_000 // f.period**2) for f in (short, long)]
    cell = long.period * max(2, min(few[1].shape) // long.period // 24)
    dim, bright = (_means(mosaic, cell) for mosaic in few)
    clear = _unsaturated(few[0], few[1], cell, saturation_dn)
    slope, unexplained, missed_dn = _agreement(dim, bright, clear)
    if 0 < missed_dn < _MOST_SHADING_SIGMAS * pixel_sigma_dn(short):
        unexplained = _agreement(_fine(dim, clear), _fine(bright, clear), clear)[1]
    if unexplained < 0.3 and dim.mean() > bright.mean() and slope > 1.5 * _gain_ratio(short, long):
        return PairFault("swapped", "the short exposure is the brighter: the two look swapped")
    shift = _shift(short.centre(1024, 1024), long.centre(1024, 1024), saturation_dn)
    if unexplained > 0.3 and (shift := _large_shift(short, long)) == 0:
        return PairFault("different", "the short and long exposures show different scenes")
    if shift > MAX_SHIFT_PIXELS:
        return PairFault("shifted", f"the short exposure is shifted by {shift:.1f} pixels or more")
    fine, ratio = _fine(bright, clear)[clear], stated_ratio(long, short)
    has_picture = (
        len(fine) > 30 and fine.std() > _LEAST_PICTURE * max(pixel_sigma_dn(long), 1) / cell
    )
    if has_picture and ratio and _is_blank(_fine(dim, clear)[clear], fine, ratio):
        return PairFault("different", "the short exposure shows nothing of the scene")
    return None


def pixel_sigma_dn(frame: Frame) -> float:
    """A rough figure for the noise, from the usual step between neighbours of one colour."""
    rows = frame.mosaic[:: len(frame.mosaic) // _NOISE_ROWS + 1].astype(np.float32)
    steps = abs(rows[:, frame.period :] - rows[:, : -frame.period])
    return _SIGMA_PER_MEDIAN_STEP * float(np.median(steps)) if steps.size else 0.0


def _fine(means: Array, clear: Array) -> Array:
    """Without what varies over more than a few cells, as a sensor's shading does."""
    weights = clear.astype(np.float32)
    smooth, share = (cv2.GaussianBlur(each, (0, 0), 1.5) for each in (means * weights, weights))
    return np.asarray(means - smooth / share.clip(1e-3))


def _is_blank(dim: Array, bright: Array, ratio: float) -> bool:
    """Whether the picture is absent from a short exposure whose tags say that it would be plain."""
    power = float(bright @ bright)
    slope = float(dim @ bright) / power
    error = float(np.std(dim - slope * bright)) / power**0.5
    return bool(slope < 3 * error and 1 / ratio > _PLAIN_ERRORS * error)


def stated_ratio(long: Frame, short: Frame) -> float | None:
    """How much brighter the long one is by its tags: the ratio of ISO x time / f-number^2."""
    if not (long.iso and long.exposure_s and short.iso and short.exposure_s):
        return None
    aperture = (short.f_number / long.f_number) ** 2 if short.f_number and long.f_number else 1
    return long.iso * long.exposure_s / (short.iso * short.exposure_s) * aperture


def _large_shift(short: Frame, long: Frame) -> float:
    """The shift in pixels that makes the two alike, or 0 if none does."""
    cell = long.period * max(2, min(long.size) // long.period // 128)
    dim, bright = _means(short.mosaic, cell), _means(long.mosaic, cell)
    window = cv2.createHanningWindow(dim.shape[::-1], cv2.CV_32F)
    (x, y), _ = cv2.phaseCorrelate(bright - bright.mean(), dim - dim.mean(), window)
    moved = np.roll(bright, (round(y), round(x)), (0, 1))
    alike = np.corrcoef(cv2.blur(moved, (4, 4)).ravel(), cv2.blur(dim, (4, 4)).ravel())[0, 1]
    return float(np.hypot(x, y)) * cell if alike > 0.75 else 0.0


def _gain_ratio(short: Frame, long: Frame) -> float:
    return short.iso / long.iso if short.iso and long.iso else 1.0


def _means(mosaic: Array, cell: int) -> Array:
    rows = whole_tiles(mosaic, cell).sum(axis=1, dtype=np.uint32)
    means = rows.reshape(len(rows), -1).astype(np.float32) / cell
    return np.asarray(cv2.resize(means, rows.shape[1::-1], interpolation=cv2.INTER_AREA))


def _unsaturated(short: Array, long: Array, cell: int, saturation_dn: int) -> Array:
    saturated = np.maximum(short, long) >= saturation_dn
    if not saturated.any():
        return np.ones([side // cell for side in saturated.shape], bool)
    return _means(saturated, cell) < 0.005


def _agreement(dim: Array, bright: Array, clear: Array) -> tuple[float, float, float]:
    """The slope of one on the other, and the short one's contrast that it misses: as a share, and
    in DN.

    Row and column noise are taken out with the means of the rows and columns of cells.
    """
    if clear.sum() < 30:
        return 0.0, 0.0, 0.0
    a, b = (np.ma.masked_array(image.astype(float), ~clear) for image in (dim, bright))
    for axis in (0, 1, 0, 1):
        a, b = a - a.mean(axis, keepdims=True), b - b.mean(axis, keepdims=True)
    slope = float((a * b).sum() / max((b * b).sum(), 1e-9))
    rest = a - slope * b
    # Noise doesn't carry from a cell to its neighbour, and a picture does.
    missed, contrast = (float((x[1:, 1:] * x[:-1, :-1]).filled(0).sum()) for x in (rest, a))
    chance = float((rest**2).sum()) * 5 / np.sqrt(clear.sum())
    # A dim frame's shading can rival its picture, so a fault needs contrast in DN as well.
    visible = missed > max(chance, 0.05 * clear.sum())
    if not visible:
        return slope, 0.0, 0.0
    return slope, missed / max(contrast, missed), float(np.sqrt(missed / clear.sum()))


def _shift(short: Frame, long: Frame, saturation_dn: int) -> float:
    """A lower bound on the shift in pixels, from the residual's slope on the picture's gradient."""
    cell = max(long.period, 2)
    dim, bright = _means(short.mosaic, cell), _means(long.mosaic, cell)
    clear = _unsaturated(short.mosaic, long.mosaic, cell, saturation_dn).astype(np.uint8)
    inner = cv2.erode(clear, np.ones((3, 3), np.uint8))[1:-1, 1:-1] > 0
    if inner.sum() < 100:
        return 0.0
    across = (bright[1:-1, 2:] - bright[1:-1, :-2]) / np.float32(2 * cell)
    down = (bright[2:, 1:-1] - bright[:-2, 1:-1]) / np.float32(2 * cell)
    count, columns = int(inner.sum()), np.stack([bright[1:-1, 1:-1], across, down, dim[1:-1, 1:-1]])
    for column in columns:  # centred, and 0 where it doesn't count: faster than picking pixels out
        column -= np.float32(cv2.mean(column, inner.view(np.uint8))[0])
        column *= inner
    covariance = cv2.mulTransposed(columns.reshape(4, -1), False, dtype=cv2.CV_64F) / (count - 1)
    inverse = np.linalg.pinv(covariance[:3, :3])
    fit = inverse @ covariance[:3, 3]
    error = np.sqrt(abs(inverse.diagonal() * (covariance[3, 3] - fit @ covariance[:3, 3])) / count)
    # Row noise makes the vertical error larger than this, hence the wide margin.
    sure = np.maximum(abs(fit[1:]) - 6 * error[1:], 0)
    return float(np.hypot(*sure) / (abs(fit[0]) + 6 * error[0] + 1e-12))
