"""Statistics of noise, each with its standard error, so that two sets of frames can be compared."""

from typing import NamedTuple

import numpy as np

SIGMAS = 4.5  # chance alone exceeds this once in 150,000 comparisons


class Estimate(NamedTuple):
    value: float
    error: float = 0.0

    def __repr__(self):
        return f"{self.value:.4g} +- {self.error:.2g}"


def mean_of(independent):
    return Estimate(independent.mean(dtype=float), independent.std() / independent.size**0.5)


def agree(first, second):
    return abs(first.value - second.value) <= SIGMAS * np.hypot(first.error, second.error)


def noise_statistics(noise_dn):
    """Of (frames, H, W) noise. Pixels share their row's noise, so rows are what is counted."""
    row_means = noise_dn.mean(axis=2, dtype=float)
    return {
        "mean": mean_of(row_means),
        "variance": mean_of(noise_dn.var(axis=2, dtype=float)),
        "row variance": mean_of(row_means**2),
    }


def assert_alike(found, expected):
    print(found, expected, sep="\n")
    assert [name for name in expected if not agree(found[name], expected[name])] == []
