"""Photon counts for a block of pixels, each from its own random bits.

The counts are Binomial(mean / keep, keep), which is Poisson(mean) at keep = 0. Keeping each of a
real source's electrons with the chance `keep` turns its counts into those of a lower mean.

The bits are read as a chance, and the count is the distribution's quantile at that chance. For a
small mean it is found by adding up the chances of 0, 1, 2, ... counts, and for a large one from a
series. The loops are shaped so that the compiler works on many pixels at once, a "lane" for each.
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
_EXPANSION_VARIANCE = float32(10)
"""From this variance up, the expansion is within 2e-5 of exact in total variation."""
_FAR_TAIL = float32(2.0**-14)
"""Below this chance float32 sums are too coarse, and the draw is made again in float64."""
_MOST_TERMS = 64  # at a mean of 20, the most that is summed, the chance of more is under 1e-14
_LANES = 16  # float32 values in the widest vector that processors have

# The expansion's last two orders, as `benchmarks/fits/quantile_expansion.py` prints them. Each row
# is for one power of z, and is a polynomial in keep x (1 - keep). Highest powers come first.
_THIRD = np.array(
    [
        [-0.0006440, 0.0054936, -0.0019695],
        [0.0088608, -0.0038256, 0.0003540],
        [-0.0077929, -0.0252827, 0.0142595],
    ],
    float32,
)
_FOURTH = np.array(
    [
        [-0.0018114, -0.0006945, 0.0008434],
        [0.0225778, -0.0068521, -0.0000890],
        [-0.0612729, 0.0317029, -0.0121804],
        [0.0194334, -0.0001012, -0.0002864],
    ],
    float32,
)


@inline
def log_none_per_mean(keep: Lane) -> float:
    """The chance of no count is exp(mean times this)."""
    return math.log1p(-np.float64(keep)) / keep if keep > 0 else -1.0


@inline
def draw_counts(
    mean: Array, keep: Lane, log_none: float, bits: Array, count: Array, work: Array
) -> None:
    """Fill the int32 array `count`, which is at most a block long.

    `keep` is at most 1/2, and `log_none` is `log_none_per_mean(keep)`.
    """
    limit = _EXPANSION_VARIANCE / (ONE - keep)
    # Positive floats sort as their bits do, and comparing the bits is faster.
    least, most = int32(2**31 - 1), int32(0)
    for i in range(len(count)):
        least, most = smaller(least, reinterpret(mean[i])), larger(most, reinterpret(mean[i]))
    if reinterpret(most) < limit:
        _by_summing(mean, reinterpret(most), keep, log_none, bits, count, work)
        return
    start, stop = 0, len(count)
    if reinterpret(least) < limit:
        small_means, first, last = work[2], int32(BLOCK), int32(0)
        for i in range(len(count)):
            at, is_large = _INDEX[i], mean[i] >= limit
            small_means[i] = ZERO if is_large else mean[i]
            first = smaller(first, at if is_large else int32(BLOCK))
            last = larger(last, at if is_large else int32(0))
        _by_summing(small_means, limit, keep, log_none, bits, count, work)
        start, stop = int(first) // _LANES * _LANES, int(last) // _LANES * _LANES + _LANES
    _by_expansion(mean[start:stop], keep, limit, bits[start:stop], count[start:stop], work[0])


@inline
def _by_summing(
    mean: Array, most: Lane, keep: Lane, log_none: float, bits: Array, count: Array, work: Array
) -> None:
    """Add up the chances of 0, 1, 2, ... counts until the sum passes each lane's random chance.

    `most` is the largest mean. A lane's excess is its sum less its random chance, so the lane is
    unfinished while that is negative. The sign bits of all lanes are gathered in `unfinished`.
    """
    excesses, chances = work[0], work[1]
    slope = float32(log_none * (1 / math.log(2)))
    # Short loops overlap in the processor, where one long chain of dependent steps would stall it.
    if most * slope > -HALF:
        for i in range(len(count)):
            chances[i] = exp2_near_zero(mean[i] * slope)
    else:
        for i in range(len(count)):
            chances[i] = exp2(mean[i] * slope)
    least, unfinished = uint32(2**32 - 1), int32(0)
    for i in range(len(count)):
        least = smaller(least, uint32(bits[i]))
        excess = (chances[i] - ONE) + larger(upper_tail(bits[i]), _FAR_TAIL)
        tally, excess, chance = _next_term(int32(0), excess, chances[i], mean[i], keep, ZERO)
        tally, excess, chance = _next_term(tally, excess, chance, mean[i], keep, ONE)
        count[i], excesses[i], chances[i] = tally, excess, chance
        unfinished = int32(unfinished | reinterpret(excess))
    done = float32(2)
    while unfinished < 0 and done < _MOST_TERMS:
        unfinished = int32(0)
        for i in range(len(count)):
            tally, excess = count[i], excesses[i]
            # The chances of finished lanes would shrink into subnormal numbers, which are slow.
            chance = larger(chances[i], float32(1e-12))
            tally, excess, chance = _next_term(tally, excess, chance, mean[i], keep, done)
            tally, excess, chance = _next_term(tally, excess, chance, mean[i], keep, done + ONE)
            tally, excess, chance = _next_term(
                tally, excess, chance, mean[i], keep, done + float32(2)
            )
            tally, excess, chance = _next_term(
                tally, excess, chance, mean[i], keep, done + float32(3)
            )
            count[i], excesses[i], chances[i] = tally, excess, chance
            unfinished = int32(unfinished | reinterpret(excess))
        done += float32(4)
    if upper_tail(least) < _FAR_TAIL:
        for i in range(len(count)):
            if upper_tail(bits[i]) < _FAR_TAIL:
                count[i] = _far_count(
                    np.float64(mean[i]), np.float64(keep), log_none, upper_tail(bits[i])
                )


@inline
def _next_term(tally: Lane, excess: Lane, chance: Lane, mean: Lane, keep: Lane, done: Lane) -> Lane:
    """From the chance of `done` counts to that of one more. A negative `excess` adds a count."""
    factor = ONE / ((done + ONE) * (ONE - keep))
    chance *= fma(mean, factor, -done * keep * factor)
    return int32(tally - (reinterpret(excess) >> 31)), excess + chance, chance


@inline
def _far_count(mean: Lane, keep: Lane, log_none: float, tail: Lane) -> int:
    """The least count that is exceeded with a chance of no more than `tail`."""
    chance = math.exp(mean * log_none)
    above, tally = -math.expm1(mean * log_none), 0
    while above > tail and chance > 1e-14:  # smaller terms are lost in the sum's rounding
        chance *= (mean - tally * keep) / ((tally + 1) * (1 - keep))
        above, tally = above - chance, tally + 1
    return tally


@inline
def _by_expansion(
    mean: Array, keep: Lane, limit: Lane, bits: Array, count: Array, normals: Array
) -> None:
    """The Cornish-Fisher expansion of the quantile, for the lanes whose mean is `limit` or more.

    With z a standard normal number, the count is the whole part of

        mean + sigma z + zeroth + first / sigma + ... + fourth / sigma^4.

    Each order is a polynomial in z: `first_z3` is the first order's coefficient of z^3. Up to the
    second they are known in closed form, and the last two are fitted.
    """
    lose = ONE - keep
    spread = keep * lose
    zeroth_z0, zeroth_z2 = (ONE + keep) / float32(3), (lose - keep) / float32(6)
    first_z1 = (float32(14) * spread - float32(2)) / float32(72)
    first_z3 = (HALF + spread) / float32(-36)
    second_scale = (lose - keep) * (float32(2) + spread) / float32(1620)
    third_z5 = polynomial(spread, _THIRD[0])
    third_z3 = polynomial(spread, _THIRD[1])
    third_z1 = polynomial(spread, _THIRD[2])
    fourth_z6 = (lose - keep) * polynomial(spread, _FOURTH[0])
    fourth_z4 = (lose - keep) * polynomial(spread, _FOURTH[1])
    fourth_z2 = (lose - keep) * polynomial(spread, _FOURTH[2])
    fourth_z0 = (lose - keep) * polynomial(spread, _FOURTH[3])
    fill_normal(bits, normals[: len(count)])
    for i in range(len(count)):
        z, square = normals[i], normals[i] * normals[i]
        sigma = np.sqrt(larger(mean[i], limit) * lose)
        per_sigma = ONE / sigma
        fourth = fma(fma(fma(fourth_z6, square, fourth_z4), square, fourth_z2), square, fourth_z0)
        third = fma(fourth, per_sigma, z * fma(fma(third_z5, square, third_z3), square, third_z1))
        second = second_scale * fma(fma(square, float32(3), float32(7)), square, float32(-16))
        first = fma(fma(third, per_sigma, second), per_sigma, z * fma(first_z3, square, first_z1))
        correction = fma(first, per_sigma, fma(zeroth_z2, square, zeroth_z0))
        whole = np.floor(mean[i])  # added last, or float32 would lose the fraction
        quantile = whole + np.floor(fma(sigma, z, correction) + (mean[i] - whole))
        drawn = int32(smaller(larger(quantile, ZERO), float32(2.0**30)))
        count[i] = drawn if mean[i] >= limit else count[i]
