"""Branch-free float32 maths that LLVM vectorises, which libm's calls would prevent."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32, int32, uint32, uint64
from scipy.special import exprel, ndtri

from sied_synth.compiled import Array, inline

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


def _hash(_context: Any, key: Any, column: Any, step: Any) -> Any:
    """32 random bits, as int32, that depend only on a row's key and `column + step`.

    It is written in LLVM's own terms because numba widens each product to 64 bits.
    """

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        key, column, step = arguments
        high = builder.trunc(builder.lshr(key, key.type(32)), word)
        h = builder.add(builder.add(builder.trunc(key, word), builder.trunc(column, word)), step)
        for factor, shift in ((0x9E3779B1, 16), (0x21F0AAAD, 15), (0x735A2D97, 15)):
            h = builder.mul(h, word(factor))
            h = builder.xor(h, builder.lshr(h, word(shift)))
            h = builder.add(h, high) if shift == 16 else h
        return h

    return types.int32(types.uint64, types.int64, types.int32), emit


pixel_bits: Any = intrinsic(_hash)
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


def _fit(function: Callable[[Array], Array], degree: int, *domain: float) -> tuple[float32, ...]:
    """A near-minimax polynomial's coefficients, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain)
    powers = series.convert(kind=np.polynomial.Polynomial).coef[::-1]
    return tuple(float32(f"{value:.8g}") for value in powers)


_EXP2 = _fit(lambda x: _LN2 * exprel(x * _LN2), 4, -0.5, 0.5)  # (2**x - 1) / x
_ATANH = tuple(float32(2 / odd) for odd in (9, 7, 5, 3, 1))
_NORMAL = _fit(lambda t: -ndtri(np.exp(-((t + 4) ** 2) / 2)), 12, -2.83, 2.8)


@inline
def exp2(x: Lane) -> Lane:
    """2**x, for |x| < 126."""
    n = np.rint(x)
    near_one = fma(x - n, polynomial(x - n, _EXP2), ONE)
    return reinterpret(int32(reinterpret(near_one) + (int32(n) << 23)))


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
        size = polynomial(np.sqrt(float32(-2) * out[i]) - float32(4), _NORMAL)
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
