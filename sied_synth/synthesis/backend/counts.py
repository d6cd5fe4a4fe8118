"""Photon counts for a block of pixels, each the quantile of its own random bits.

The counts are Binomial(mean / p, p), which is Poisson(mean) at p = 0. Keeping each of a real
source's electrons with chance p turns its Poisson counts into Poisson counts of the lower mean.
"""

import math

import numpy as np
from numpy import float32, int32, uint32

from sied_synth.compiled import Array, inline
from sied_synth.instructions import fma, reinterpret
from sied_synth.synthesis.backend.lanes import (
    BLOCK,
    HALF,
    ONE,
    ZERO,
    Lane,
    exp2,
    exp2_near_zero,
    fill_normal,
    larger,
    polynomial,
    smaller,
    upper_tail,
)

_INDEX = np.arange(BLOCK, dtype=np.int32)
ASYMPTOTIC_VARIANCE = float32(10)
"""From here up, the quantile's expansion is within 2e-5 of exact in total variation."""
_FAR_TAIL = float32(2.0**-14)
"""Below this chance float32 sums are too coarse, and the draw is made again in float64."""
# The expansion's third and fourth orders: polynomials in w^2, whose coefficients are in p(1 - p).
_THIRD = (
    np.array([[37.5, 466.6, -206.7], [1011.7, 1623.2, -550.1], [-1713.5, -5432.7, 2687.1]], float32)
    / 155_520
)
_FOURTH = (
    np.array([[6, -58, 56], [-83, -312, 169], [-186, 1161, -1295], [347, 659, -54]], float32)
    / 10**5
)


@inline
def log_none_per_mean(p: Lane) -> float:
    """The chance of no count is exp(mean times this)."""
    return math.log1p(-np.float64(p)) / p if p > 0 else -1.0


@inline
def draw_counts(mean: Array, p: Lane, log_q: float, bits: Array, count: Array, work: Array) -> None:
    """Fill int32 `count`, at most a block. p <= 1/2, and `log_q` is `log_none_per_mean(p)`."""
    limit = ASYMPTOTIC_VARIANCE / (ONE - p)
    least, most = int32(2**31 - 1), int32(0)  # as bits, which are in the same order
    for i in range(len(count)):
        least, most = smaller(least, reinterpret(mean[i])), larger(most, reinterpret(mean[i]))
    if reinterpret(most) < limit:
        _by_summing(mean, reinterpret(most), p, log_q, bits, count, work)
        return
    start, stop = 0, len(count)
    if reinterpret(least) < limit:
        low, first, last = work[2], int32(BLOCK), int32(0)
        for i in range(len(count)):
            at, high = _INDEX[i], mean[i] >= limit
            low[i] = ZERO if high else mean[i]
            first = smaller(first, at if high else int32(BLOCK))
            last = larger(last, at if high else int32(0))
        _by_summing(low, limit, p, log_q, bits, count, work)
        start, stop = int(first) // 16 * 16, int(last) // 16 * 16 + 16  # whole vectors
    _by_expansion(mean[start:stop], p, limit, bits[start:stop], count[start:stop], work[0])


@inline
def _by_summing(
    m: Array, most: Lane, p: Lane, log_q: float, bits: Array, count: Array, work: Array
) -> None:
    """Add up the chances of 0, 1, 2, ... until they pass each lane's uniform. `most` bounds `m`."""
    excess, term = work[0], work[1]
    slope = float32(log_q * (1 / math.log(2)))
    # Short loops overlap in the processor, where one long chain of dependent steps would stall it.
    if most * slope > -HALF:
        for i in range(len(count)):
            term[i] = exp2_near_zero(m[i] * slope)
    else:
        for i in range(len(count)):
            term[i] = exp2(m[i] * slope)
    least, active = uint32(2**32 - 1), int32(0)
    for i in range(len(count)):
        least = smaller(least, uint32(bits[i]))
        over = (term[i] - ONE) + larger(upper_tail(bits[i]), _FAR_TAIL)
        k, over, chance = _next_term(int32(0), over, term[i], m[i], p, ZERO)
        k, over, chance = _next_term(k, over, chance, m[i], p, ONE)
        count[i], excess[i], term[i] = k, over, chance
        active = int32(active | reinterpret(over))
    done = float32(2)
    while active < 0 and done < 64:
        active = int32(0)
        for i in range(len(count)):
            k, over = count[i], excess[i]
            chance = larger(term[i], float32(1e-12))  # or finished lanes decay into subnormals
            k, over, chance = _next_term(k, over, chance, m[i], p, done)
            k, over, chance = _next_term(k, over, chance, m[i], p, done + ONE)
            k, over, chance = _next_term(k, over, chance, m[i], p, done + float32(2))
            k, over, chance = _next_term(k, over, chance, m[i], p, done + float32(3))
            count[i], excess[i], term[i] = k, over, chance
            active = int32(active | reinterpret(over))
        done += float32(4)
    if upper_tail(least) < _FAR_TAIL:
        for i in range(len(count)):
            if upper_tail(bits[i]) < _FAR_TAIL:
                count[i] = _far_count(np.float64(m[i]), np.float64(p), log_q, upper_tail(bits[i]))


@inline
def _next_term(k: Lane, over: Lane, chance: Lane, mean: Lane, p: Lane, done: Lane) -> Lane:
    """From the chance of `done` counts to that of one more. A negative `over` adds a count."""
    factor = ONE / ((done + ONE) * (ONE - p))
    chance *= fma(mean, factor, -done * p * factor)
    return int32(k - (reinterpret(over) >> 31)), over + chance, chance


@inline
def _far_count(mean: Lane, p: Lane, log_q: float, tail: Lane) -> int:
    chance = math.exp(mean * log_q)
    above, k = -math.expm1(mean * log_q), 0
    while above > tail and chance > 1e-14:
        chance *= (mean - k * p) / ((k + 1) * (1 - p))
        above, k = above - chance, k + 1
    return k


@inline
def _by_expansion(mean: Array, p: Lane, limit: Lane, bits: Array, count: Array, z: Array) -> None:
    """The Cornish-Fisher expansion of the binomial quantile, to order 1 / sigma^4.

    The last two orders' coefficients are a least-squares fit to the exact distribution function.
    """
    q = ONE - p
    pq = p * q
    a0, a2 = (ONE + p) / float32(3), (q - p) / float32(6)
    b1, b3 = (float32(14) * pq - float32(2)) / float32(72), (HALF + pq) / float32(-36)
    c = (q - p) * (float32(2) + pq) / float32(1620)
    d = polynomial(pq, _THIRD[0]), polynomial(pq, _THIRD[1]), polynomial(pq, _THIRD[2])
    e6, e4 = (q - p) * polynomial(pq, _FOURTH[0]), (q - p) * polynomial(pq, _FOURTH[1])
    e2, e0 = (q - p) * polynomial(pq, _FOURTH[2]), (q - p) * polynomial(pq, _FOURTH[3])
    fill_normal(bits, z[: len(count)])
    for i in range(len(count)):
        w, square = z[i], z[i] * z[i]
        sigma = np.sqrt(larger(mean[i], limit) * q)
        inverse = ONE / sigma
        fourth = fma(fma(fma(e6, square, e4), square, e2), square, e0)
        third = fma(fourth, inverse, w * fma(fma(d[0], square, d[1]), square, d[2]))
        second = c * fma(fma(square, float32(3), float32(7)), square, float32(-16))
        first = fma(fma(third, inverse, second), inverse, w * fma(b3, square, b1))
        correction = fma(first, inverse, fma(a2, square, a0))
        whole = np.floor(mean[i])
        k = whole + np.floor(fma(sigma, w, correction) + (mean[i] - whole))
        drawn = int32(smaller(larger(k, ZERO), float32(2.0**30)))
        count[i] = drawn if mean[i] >= limit else count[i]
