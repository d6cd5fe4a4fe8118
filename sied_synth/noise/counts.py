"""Photon counts for a block of pixels, each the quantile of its own random bits.

The counts are Binomial(mean / p, p), which is Poisson(mean) at p = 0. Keeping each of a real
source's electrons with chance p turns its Poisson counts into Poisson counts of the lower mean.
"""

import math

import numpy as np
from numpy import float32, int32

from sied_synth.compiled import Array, inline
from sied_synth.noise.lanes import (
    HALF,
    ONE,
    ZERO,
    Lane,
    exp_parts,
    fma,
    larger,
    normal,
    smaller,
    upper_tail,
)

BLOCK = 256
ASYMPTOTIC_VARIANCE = float32(10)
"""From here up, the quantile's expansion is within 2e-5 of exact in total variation."""
_FAR_TAIL = float32(2.0**-14)
"""Below this chance float32 sums are too coarse, and the draw is made again in float64."""


@inline
def draw_counts(mean: Array, p: Lane, bits: Array, count: Array, work: Array) -> None:
    """Fill `count`. All are one block long, `work` is (3, BLOCK) float32, and p <= 1/2."""
    limit = ASYMPTOTIC_VARIANCE / (ONE - p)
    high = int32(0)
    for i in range(len(count)):
        high = int32(high + int32(mean[i] >= limit))
    if high < len(count):
        _by_summing(mean, p, limit, bits, count, work[0], work[1], work[2])
    if high:
        _by_expansion(mean, p, limit, bits, count, work[0])


@inline
def _by_summing(
    mean: Array, p: Lane, limit: Lane, bits: Array, count: Array, left: Array, term: Array, m: Array
) -> None:
    """Subtract the probabilities of 0, 1, 2, ... from each lane's uniform until none is left."""
    log_q = math.log1p(-np.float64(p)) / p if p > 0 else -1.0  # P(0) = exp(mean * log_q)
    slope, over_q = float32(log_q), ONE / (ONE - p)
    far = active = int32(0)
    for i in range(len(count)):
        own = mean[i] if mean[i] < limit else ZERO
        tail = upper_tail(bits[i])
        far = int32(far | int32(tail < _FAR_TAIL))
        a, b = exp_parts(own * slope)
        rest = (ONE - a) - b - larger(tail, _FAR_TAIL)
        k = ONE if rest > ZERO else ZERO
        chance = (a + b) * (own * over_q)
        rest -= chance
        k += ONE if rest > ZERO else ZERO
        chance *= (own - p) * (over_q * HALF)
        rest -= chance
        count[i], left[i], term[i], m[i] = k, rest, chance, own
        active = int32(active | int32(rest > ZERO))
    done = float32(2)
    while active and done < 64:
        active = int32(0)
        p1, p2, p3, p4 = p * done, p * (done + ONE), p * (done + float32(2)), p * (done + float32(3))
        f1, f2 = over_q / (done + ONE), over_q / (done + float32(2))
        f3, f4 = over_q / (done + float32(3)), over_q / (done + float32(4))
        for i in range(len(count)):
            k, rest = count[i], left[i]
            chance = term[i] if rest > ZERO else ZERO  # or finished lanes decay into subnormals
            for taken, factor in ((p1, f1), (p2, f2), (p3, f3), (p4, f4)):
                k += ONE if rest > ZERO else ZERO
                chance *= (m[i] - taken) * factor
                rest -= chance
            count[i], left[i], term[i] = k, rest, chance
            active = int32(active | int32(rest > ZERO))
        done += float32(4)
    if far:
        for i in range(len(count)):
            if upper_tail(bits[i]) < _FAR_TAIL:
                count[i] = _far_count(np.float64(m[i]), np.float64(p), log_q, upper_tail(bits[i]))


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
    """The Cornish-Fisher expansion of the binomial quantile, to order 1 / variance."""
    q = ONE - p
    a0, a2 = (ONE + p) / float32(3), (q - p) / float32(6)
    b1, b3 = (float32(14) * p * q - float32(2)) / float32(72), (HALF + p * q) / float32(-36)
    c = (q - p) * (float32(2) + p * q) / float32(1620)
    for i in range(len(count)):
        z[i] = normal(bits[i])
    for i in range(len(count)):
        w, square = z[i], z[i] * z[i]
        sigma = np.sqrt(larger(mean[i], limit) * q)
        inverse = ONE / sigma
        last = c * fma(fma(square, float32(3), float32(7)), square, float32(-16))
        correction = fma(fma(last, inverse, w * fma(b3, square, b1)), inverse, fma(a2, square, a0))
        whole = np.floor(mean[i])
        k = whole + np.floor(fma(sigma, w, correction) + (mean[i] - whole))
        count[i] = smaller(larger(k, ZERO), float32(2.0**30)) if mean[i] >= limit else count[i]
