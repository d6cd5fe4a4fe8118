"""What the ADC's rounding does to a pixel's mean and variance.

Above about 0.7 DN of noise it only adds 1/12 to the variance. Below, both depend on where the
level lies between two integers: at 0.3 DN a faint signal shows with 0.7 to 1.3 times its size.
"""

import math

import numpy as np

from sied_synth.compiled import Array

ROUNDING_VARIANCE = 1 / 12
_NEGLIGIBLE = 1e-5


def harmonics(sigma_dn: float) -> int:
    """How many terms of the rounding error's Fourier series survive this much noise."""
    return min(int(math.sqrt(-math.log(_NEGLIGIBLE) / 2) / (math.pi * sigma_dn)), 8)


def rounding_effect(
    dark_dn: Array, sigma_dn: Array | float, gain: float = 0.0, electrons: Array | float = 0.0
) -> tuple[Array, Array]:
    """What rounding adds to the mean and to the variance of dark + Gaussian + gain x Poisson."""
    bias, variance = np.zeros_like(dark_dn), np.full_like(dark_dn, ROUNDING_VARIANCE)
    for k in range(1, harmonics(max(float(np.min(sigma_dn)), 1e-3)) + 1):
        t, weight = 2 * math.pi * k, (-1) ** k / (math.pi * k)
        shot = electrons * complex(math.cos(t * gain) - 1, math.sin(t * gain))
        wave = np.exp(1j * t * (dark_dn % 1) - (sigma_dn * t) ** 2 / 2 + shot)
        bias += weight * wave.imag
        covariance = (wave * (1j * t * sigma_dn**2 + gain * shot)).imag
        variance += weight * (2 * covariance + wave.real / (math.pi * k))
    return bias, variance - bias**2
