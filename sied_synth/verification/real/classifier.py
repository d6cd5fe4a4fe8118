"""A small classifier that tries to tell real noise from synthetic, for what the list misses.

It is Fisher's linear discriminant on features of 16x16 patches. Each patch is scaled to a variance
of 1, since the variance has comparisons of its own.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from sied_synth.compiled import Array
from sied_synth.sensor.kept_frames import ACROSS
from sied_synth.verification.real.residuals import Residuals

_SIDE, _MOST_LAG = 16, 5
_LEAST_USED = 0.8  # of a patch's pixels
_LEAST_PATCHES = 60  # there are about as many features
_RIDGE = 0.1  # keeps features that vary together from fitting each other's noise


class Patches(NamedTuple):
    real: Array
    """(patches, features)."""
    synthetic: Array
    window: Array
    """(patches,): which of the nine windows each is from."""


def patches_of(found: Residuals) -> Patches:
    def cut(stack: Array) -> Array:
        windows, rows, columns = len(stack), stack.shape[1] // _SIDE, stack.shape[2] // _SIDE
        whole = stack[:, : rows * _SIDE, : columns * _SIDE].reshape(
            windows, rows, _SIDE, columns, -1
        )
        return whole.swapaxes(2, 3).reshape(windows, -1, _SIDE, _SIDE)

    chosen = cut(found.used).mean(axis=(2, 3)) >= _LEAST_USED
    real, synthetic = (_features(cut(each)[chosen]) for each in found.noise[:2])
    return Patches(real, synthetic, np.nonzero(chosen)[0])


def _features(patches: Array) -> Array:
    """The shape of the histogram, and how the noise and its size are tied to the neighbours'."""

    def mean_product(first: Array, second: Array) -> Array:
        return np.asarray(np.einsum("ijk,ijk->i", first, second) / _SIDE**2)

    noise = patches / np.sqrt(mean_product(patches, patches).clip(1e-12))[:, None, None]
    size = abs(noise)
    shape = [mean_product(noise, size), mean_product(noise * noise, noise)]
    shape += [size.mean(axis=(1, 2)), mean_product(noise * noise, size)]
    size -= shape[2][:, None, None]
    ties = [mean_product(size[:, n:], size[:, :-n]) for n in (1, 2)]
    ties += [mean_product(size[:, :, n:], size[:, :, :-n]) for n in (1, 2)]
    correlation = fft.irfft2(abs(fft.rfft2(noise)) ** 2, (_SIDE, _SIDE))
    y, x = np.mgrid[: _MOST_LAG + 1, -_MOST_LAG : _MOST_LAG + 1].reshape(2, -1)[:, _MOST_LAG + 1 :]
    return np.asarray(np.c_[np.transpose(shape + ties), correlation[:, y, x]])


def auc_between_real(frames: list[Patches]) -> float:
    """The highest between one real frame and the next, which must show the same thing."""
    aucs = [0.5]
    for first, second in pairwise(frames):
        if np.array_equal(first.window, second.window):
            aucs.append(area_under_curve([first._replace(synthetic=second.real)])[0])
    return max(aucs)


def area_under_curve(frames: list[Patches]) -> tuple[float, float]:
    """The AUC and its standard error. 0.5 is guessing, and 1 tells every patch apart.

    Each third of the windows is scored by a classifier that was trained on the other two.
    """
    real, synthetic, window = (np.concatenate(each) for each in zip(*frames, strict=True))
    fold = (window + window // ACROSS) % ACROSS  # a diagonal: one from each row and each column
    if len(real) < _LEAST_PATCHES or len(np.unique(fold)) < 2:
        return 0.5, math.inf
    scale = np.concatenate([real, synthetic]).std(axis=0).clip(1e-9)
    real, synthetic, wins, contests = real / scale, synthetic / scale, 0.0, 0
    for unseen in (fold == each for each in np.unique(fold)):
        first, second = real[~unseen], synthetic[~unseen]
        centred = np.concatenate([first - first.mean(axis=0), second - second.mean(axis=0)])
        scatter = centred.T @ centred / len(centred) + _RIDGE * np.eye(len(scale))
        weights = np.linalg.solve(scatter, first.mean(axis=0) - second.mean(axis=0))
        rivals, scores = np.sort(synthetic[unseen] @ weights), real[unseen] @ weights
        beaten = sum(np.searchsorted(rivals, scores, side).sum() for side in ("left", "right"))
        wins, contests = wins + beaten / 2, contests + len(scores) ** 2
    return wins / contests, math.sqrt(1 / (6 * len(real)))
