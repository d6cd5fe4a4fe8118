"""Branch-free float32 maths that LLVM vectorises, which libm's calls would prevent."""

from statistics import NormalDist
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32, int32, uint32, uint64

from sied_synth.compiled import inline

Lane = Any  # a NumPy scalar, as numba sees it

ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
_LN2 = np.log(2)


def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float32(types.float32, types.float32, types.float32), emit


def _reinterpret(_context: Any, value: Any) -> Any:
    to_float = value == types.int32

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.FloatType() if to_float else ir.IntType(32))

    return (types.float32 if to_float else types.int32)(value), emit


fma: Any = intrinsic(_fused_multiply_add)
reinterpret: Any = intrinsic(_reinterpret)  # int32 <-> float32


@inline
def larger(a: Lane, b: Lane) -> Lane:
    return a if a > b else b


@inline
def smaller(a: Lane, b: Lane) -> Lane:
    return a if a < b else b


@inline
def from_half(bits: Lane) -> Lane:
    """A float16, given as int16. Values under 2**-14 come out within 2**-15."""
    return reinterpret(int32(((int32(bits) << 13) & -0x70002000) + (112 << 23)))


@inline
def row_key(seed: Lane, row: Lane) -> Lane:
    """64 random bits for a sensor row: SplitMix64."""
    z = uint64(seed) + uint64(row + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inline
def pixel_bits(key: Lane, column: Lane) -> Lane:
    """32 random bits, as int32, that depend only on a row's key and the column."""
    h: Lane = uint32(uint32(uint32(column) ^ uint32(key)) * uint32(0x9E3779B1))
    h = uint32(uint32(h ^ (h >> uint32(16))) + uint32(key >> uint64(32)))
    h = uint32(h * uint32(0x21F0AAAD))
    h = uint32(uint32(h ^ (h >> uint32(15))) * uint32(0x735A2D97))
    return int32(h ^ (h >> uint32(15)))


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


_EXPM1 = tuple(float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1))
_ATANH = tuple(float32(2 / odd) for odd in (9, 7, 5, 3, 1))


@inline
def exp_parts(x: Lane) -> tuple[Lane, Lane]:
    """(s, t) with exp(x) = s + t and s a power of two, so expm1 is exact too. |x| < 87."""
    n = np.rint(x * float32(1 / _LN2))
    rest = fma(n, float32(-_LN2), x)
    power = reinterpret(int32((int32(n) + 127) << 23))
    return power, power * rest * polynomial(rest, _EXPM1)


@inline
def log(x: Lane) -> Lane:
    bits = reinterpret(x)
    exponent = int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between 1/sqrt(2) and sqrt(2)
    mantissa = reinterpret(int32(bits - (exponent << 23)))
    s = (mantissa - ONE) / (mantissa + ONE)
    return fma(float32(int32(exponent)), float32(_LN2), s * polynomial(s * s, _ATANH))


def _normal_polynomial() -> tuple[float32, ...]:
    """The normal quantile of a tail p, as a polynomial in sqrt(-2 log p) - 4."""
    quantile = np.vectorize(lambda t: -NormalDist().inv_cdf(np.exp(-((t + 4) ** 2) / 2)))
    series = np.polynomial.Chebyshev.interpolate(quantile, 12, domain=[-2.83, 2.8])
    powers = series.convert(kind=np.polynomial.Polynomial).coef[::-1]
    return tuple(float32(f"{value:.7g}") for value in powers)


_NORMAL = _normal_polynomial()


@inline
def normal(bits: Lane) -> Lane:
    """The standard normal value that has `upper_tail(bits)` above it."""
    size = polynomial(np.sqrt(float32(-2) * log(nearer_tail(bits))) - float32(4), _NORMAL)
    return -size if bits < 0 else size


@inline
def tukey_lambda(bits: Lane, shape: Lane) -> Lane:
    """Tukey's lambda distribution at unit scale. `shape` must not be 0."""
    tail = nearer_tail(bits)
    a, b = exp_parts(shape * log(ONE - tail))
    c, d = exp_parts(shape * log(tail))
    size = ((a - c) + (b - d)) / shape
    return -size if bits < 0 else size
