"""Classical denoisers to judge the ready model by. They are given the true noise and the answer.

Each takes a Bayer or mono mosaic in electrons, and a function that scores white-balanced camera
RGB. It returns the score of its best settings for that picture.
"""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from scipy import stats
from scipy.linalg import hadamard

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index
from sied_synth.frames.colour import linear_from_srgb, srgb_from_linear
from sied_synth.frames.demosaic import demosaic

Score = Callable[[Array], float]

_STRENGTH_STEP = 1.15  # of the sigma that BM3D is told
_SMALLEST_SIDE = 16  # BM3D's blocks are 8 pixels a side


def psnr(linear: Array, reference: Array) -> float:
    """Of linear sRGB against a uint8 picture, after the best single brightness factor."""
    wanted, few = reference / 255, np.s_[::3, ::3]
    start = linear_from_srgb(wanted[few]).mean() / max(linear[few].clip(0).mean(), 1e-12)

    def error(factor: float, part: tuple[slice, ...] = np.s_[:, :]) -> float:
        picture = srgb_from_linear((linear[part] * factor).clip(0, 1))
        return float(np.mean((picture - wanted[part]) ** 2))

    best = min(start * np.exp(np.linspace(-0.4, 0.3, 36)), key=lambda factor: error(factor, few))
    return float(-10 * np.log10(error(best)))


def best_blur(electrons: Array, cfa: Cfa, balance: Array, score: Score) -> float:
    picture = _demosaiced(electrons, cfa, balance)

    def blurred(step: int) -> float:
        sigma = 2 ** (1 + step / 3)
        return score(cv2.GaussianBlur(picture, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))

    return _climb(blurred, range(-6, 16))[1]


def best_bm3d(electrons: Array, cfa: Cfa, balance: Array, score: Score, read_e: float) -> float:
    """BM3D on the binned planes, after the generalised Anscombe transform.

    A Bayer frame's four planes are first turned into their sum and three differences, and blocks
    are matched on the sum, as in colour BM3D. That is better than denoising each plane alone.
    """
    import bm3d

    period, (height, width) = len(cfa), electrons.shape
    planes = np.dstack([electrons[y::period, x::period] for y, x in np.ndindex(period, period)])
    mixing = hadamard(period**2) / period
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1

    @cache
    def denoised(binning: int, step: int) -> float:
        size, sigma = (planes.shape[1] // binning, len(planes) // binning), _STRENGTH_STEP**step
        sums = np.atleast_3d(cv2.resize(planes, size, interpolation=cv2.INTER_AREA)) * binning**2
        stable = _anscombe(sums, read_e * binning) @ mixing
        clean = np.atleast_3d(bm3d.bm3d(stable if period > 1 else stable[..., 0], sigma, profile))
        means = _unbiased_inverse(clean @ mixing.T, read_e * binning) / binning**2
        means = cv2.resize(means, planes.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        tiles = means.reshape(*planes.shape[:2], period, period).transpose(0, 2, 1, 3)
        return score(_demosaiced(tiles.reshape(height, width), cfa, balance))

    # The search starts with bins whose noise is about half their light.
    light = max(electrons.mean(), 1e-3)
    usable = [b for b in (1, 2, 3, 4, 6, 8, 12, 16) if min(planes.shape[:2]) >= b * _SMALLEST_SIDE]
    first = np.argmin(abs(np.array(usable) - 1.6 * np.sqrt(light + read_e**2) / light))
    steps = range(-first, len(usable) - first)
    binning = usable[first + _climb(lambda step: denoised(usable[first + step], 0), steps)[0]]
    return _climb(lambda step: denoised(binning, step), range(-4, 8))[1]


def _climb(score: Callable[[int], float], steps: range) -> tuple[int, float]:
    """From step 0 up to the nearest peak: its step and its score."""
    at, best = 0, score(0)
    for direction in (1, -1):
        while at + direction in steps and (tried := score(at + direction)) > best:
            at, best = at + direction, tried
        if at:
            break
    return at, best


def _demosaiced(mosaic: Array, cfa: Cfa, balance: Array) -> Array:
    gains = np.resize(balance[colour_index(cfa)], (len(cfa), len(cfa)))
    balanced = mosaic * np.tile(gains, [side // len(cfa) for side in mosaic.shape])
    return cv2.merge(list(demosaic(balanced.astype(np.float32), cfa, 0, len(mosaic))))


def _anscombe(electrons: Array, read_e: float) -> Array:
    return 2 * np.sqrt(np.maximum(electrons + 3 / 8 + read_e**2, 0))


def _unbiased_inverse(stable: Array, read_e: float) -> Array:
    """The light whose transform has this mean (Makitalo and Foi 2013), by a table."""
    light, shares = np.r_[0, np.geomspace(0.01, 1e6, 200)], (np.arange(100) + 0.5) / 100
    counts = stats.poisson.ppf(shares, np.maximum(light, 1e-9)[:, None])
    means = _anscombe(counts[..., None] + read_e * stats.norm.ppf(shares), read_e).mean(axis=(1, 2))
    return np.interp(stable, np.maximum.accumulate(means), light)
