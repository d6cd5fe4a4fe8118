"""Tukey's lambda distribution, whose one shape parameter says how heavy a noise's tails are."""

import math
from typing import Any

_LEAST_SHAPE = 1e-3  # the formulas divide by the shape


def usable_shape(shape: float) -> float:
    return math.copysign(max(abs(shape), _LEAST_SHAPE), shape)


def tukey_quantile(share: Any, shape: float) -> Any:
    """At unit scale, for a NumPy array or a tensor of shares between 0 and 1."""
    shape = usable_shape(shape)
    return (share**shape - (1 - share) ** shape) / shape


def tukey_sigma(shape: float) -> float:
    """The standard deviation at unit scale."""
    shape = usable_shape(shape)
    beta = math.gamma(shape + 1) ** 2 / math.gamma(2 * shape + 2)
    return math.sqrt(2 / shape**2 * (1 / (1 + 2 * shape) - beta))
