"""Branch-free float32 maths that LLVM vectorises, which libm's calls would prevent."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from sied_synth.compiled import Array, inline
from sied_synth.instructions import fma, mix, reinterpret

Lane = Any  # a NumPy scalar, as numba sees it

BLOCK = 256
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
_LN2 = math.log(2)
_GOLDEN = 0x9E3779B1
_STEPS = (np.arange(BLOCK, dtype=np.int64) * _GOLDEN).astype(np.int32)


@inline
def larger(a: Lane, b: Lane) -> Lane:
    return a if a > b else b


@inline
def smaller(a: Lane, b: Lane) -> Lane:
    return a if a < b else b


@inline
def row_key(seed: Lane, row: Lane) -> Lane:
    """64 random bits for a sensor row: SplitMix64."""
    z = uint64(seed) + uint64(row + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inline
def fill_bits(key: Lane, column: int, bits: Array) -> None:
    """A block of int32 random bits, each of which depends only on the row's key and its column."""
    start, salt = int32((key + uint64(column)) * uint64(_GOLDEN)), int32(key >> uint64(32))
    for i in range(BLOCK):
        bits[i] = mix(start, _STEPS[i], salt)


@inline
def upper_tail(bits: Lane) -> Lane:
    """Random bits as a uniform on (0, 1], finest near 0, where it stands for the largest draws."""
    return fma(float32(int32(uint32(bits) >> uint32(1))), float32(2.0**-31), float32(2.0**-32))


@inline
def nearer_tail(bits: Lane) -> Lane:
    """The lesser of `upper_tail` and its complement, which is the lesser for negative bits."""
    return fma(float32(int32(bits ^ (bits >> 31))), float32(2.0**-32), float32(2.0**-33))


@inline
def polynomial(x: Lane, coefficients: Any) -> Lane:
    """Highest power first."""
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = fma(total, x, coefficients[index])
    return total


def _fit(function: Callable[[float], float], degree: int, *domain: float) -> tuple[float32, ...]:
    """A near-minimax polynomial's coefficients, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, domain)
    powers = series.convert(kind=np.polynomial.Polynomial).coef[::-1]
    return tuple(float32(f"{value:.8g}") for value in powers)


# (2**x - 1) / x, as its series, which has no pole
_EXP2 = _fit(
    lambda x: sum(_LN2**k * x ** (k - 1) / math.factorial(k) for k in range(1, 16)), 4, -0.5, 0.5
)
_SHIFT = float32(1.5 * 2**23)
_ATANH = tuple(float32(2 / odd) for odd in (9, 7, 5, 3, 1))
_NORMAL = _fit(lambda t: -NormalDist().inv_cdf(math.exp(-((t + 4) ** 2) / 2)), 12, -2.83, 2.8)
_NORMAL_EVEN, _NORMAL_ODD = _NORMAL[::2], _NORMAL[1::2]  # two short chains overlap; one would stall


@inline
def exp2_near_zero(x: Lane) -> Lane:
    """2**x, for |x| <= 1/2, where it has the same bits as `exp2`."""
    return fma(x, polynomial(x, _EXP2), ONE)


@inline
def exp2(x: Lane) -> Lane:
    """2**x, for |x| < 126."""
    shifted = x + _SHIFT  # its lowest bits are now the nearest integer
    near_one = exp2_near_zero(x - (shifted - _SHIFT))
    return reinterpret(int32(reinterpret(near_one) + (reinterpret(shifted) << 23)))


@inline
def log(x: Lane) -> Lane:
    bits = reinterpret(x)
    exponent = int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between 1/sqrt(2) and sqrt(2)
    mantissa = reinterpret(int32(bits - (exponent << 23)))
    s = (mantissa - ONE) / (mantissa + ONE)
    return fma(float32(int32(exponent)), float32(_LN2), s * polynomial(s * s, _ATANH))


@inline
def fill_normal(bits: Array, out: Array) -> None:
    """The standard normal values that have `upper_tail(bits)` above them."""
    for i in range(len(out)):
        out[i] = log(nearer_tail(bits[i]))
    for i in range(len(out)):
        t = np.sqrt(float32(-2) * out[i]) - float32(4)
        size = fma(polynomial(t * t, _NORMAL_ODD), t, polynomial(t * t, _NORMAL_EVEN))
        out[i] = -size if bits[i] < 0 else size


@inline
def fill_tukey(bits: Array, shape: Lane, out: Array, scratch: Array) -> None:
    """As `fill_normal`, for Tukey's lambda distribution at unit scale. |shape| >= 0.001."""
    power = shape * float32(1 / _LN2)
    for i in range(len(out)):
        tail = nearer_tail(bits[i])
        out[i], scratch[i] = log(ONE - tail), log(tail)
    for i in range(len(out)):
        size = (exp2(power * out[i]) - exp2(power * scratch[i])) / shape
        out[i] = -size if bits[i] < 0 else size
