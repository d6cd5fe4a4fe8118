"""Which values a camera emits, from how often each occurs in its frames.

Where frames are rich in values, a missing one is a gap, and one that is twice as common stands for
two of the ADC's codes. Where no frame reaches, the nearest known pattern is continued.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array

UNKNOWN = -1
_COMMON = 20  # between two values that each occur this often, chance leaves no value out
_WIDEST_STEP = 64  # DN: a 10-bit readout in a 16-bit file
_VERY_COMMON = 150  # a doubled value then stands out from its neighbours by four sigmas
_DOUBLED_RATIO = 1.45  # about halfway from 1 to 2
_LEAST_DOUBLED, _LEAST_DOUBLED_SHARE = 3, 0.04  # fewer doubled values can be an ADC's own flaws
_LEAST_RUN = 8  # emitted values: a shorter run says too little of the pattern
_LONGEST_PERIOD = 256  # cameras scale by multiples of 1/256 at the finest
_PATTERN_VALUES = 600  # holds that period twice
_MOST_CONFLICT = 0.02  # of the values that two ISOs both know
_PILE_SHARE = 0.003  # of a dark's pixels: less clipping changes nothing measurable


def value_counts(frames: list[Survey], white_dn: int) -> Array:
    """(positions, white + 1)."""
    counts = np.zeros((frames[0].frame.period ** 2, white_dn + 1), np.int64)
    for frame in frames:
        keys, found = frame.value_counts
        position, value = np.divmod(keys, 65536)
        inside = value <= white_dn
        counts[position[inside], value[inside]] += found[inside]
    return counts


@dataclass(frozen=True)
class Floor:
    value: int
    share: float


def find_floor(counts: Array) -> Floor | None:
    """Where a dark's histogram is cut off, if it is.

    The two lowest common values say how many pixels a Gaussian would put under them.
    """
    total, seen = counts.sum(), np.flatnonzero(counts)
    for value in seen[counts[seen] > _PILE_SHARE * total][:2]:
        above = seen[(seen > value) & (seen <= value + _WIDEST_STEP)]
        if not len(above):
            continue  # stuck pixels, far under the rest
        step, shares = above[0] - value, counts[[value, above[0]]].cumsum() / (total + 1)
        expected = total * ndtr(2 * ndtri(shares[0]) - ndtri(shares[1]))
        under = counts[max(value - 3 * step, 0) : value].sum()
        return Floor(int(value), float(shares[0])) if expected > max(_COMMON, 10 * under) else None
    return None


def known_codes(counts: Array, floor: Floor | None) -> Array:
    """For each value, how many of the ADC's codes give it: 0, 1, 2 or UNKNOWN."""
    seen = np.flatnonzero(counts)
    common = counts[seen] >= _COMMON
    linked = common[:-1] & common[1:] & (np.diff(seen) <= _WIDEST_STEP)
    if floor:
        linked &= seen[:-1] >= floor.value
    runs = [seen[first : last + 1] for first, last in _runs(linked)]
    fullest = max(runs, key=lambda run: counts[run].sum(), default=None)
    codes = np.full(len(counts), UNKNOWN, np.int8)
    doubled = _doubled_codes(counts, floor)
    if doubled is not None:
        return doubled
    for run in runs:
        if len(run) >= _LEAST_RUN or run is fullest:
            codes[run[0] : run[-1] + 1] = 0
            codes[run] = 1
    return codes


def _doubled_codes(counts: Array, floor: Floor | None) -> Array | None:
    """Scaling by less than 1, as for some third stops, leaves no gaps and doubles some values."""
    codes, rich = np.full(len(counts), UNKNOWN, np.int8), counts >= _VERY_COMMON
    rich[: floor.value + 1 if floor else 0] = rich[-1] = False
    for first, end in _runs(rich):
        if end - first >= 2 * _LEAST_RUN:  # a narrower peak's own top would look doubled
            own = counts[first:end].astype(float)
            codes[first + 1 : end - 1] = 1 + (
                own[1:-1] > _DOUBLED_RATIO * np.sqrt(own[2:] * own[:-2])
            )
    doubled = np.count_nonzero(codes == 2)
    found = doubled >= max(_LEAST_DOUBLED, _LEAST_DOUBLED_SHARE * np.count_nonzero(codes > 0))
    return codes if found else None


def agree(first: Array, second: Array) -> bool:
    """Whether two ISOs' known codes could be those of one readout."""
    both = (first != UNKNOWN) & (second != UNKNOWN)
    return bool(np.count_nonzero((first != second) & both) <= _MOST_CONFLICT * both.sum())


def completed(codes: Array) -> Array:
    """With every UNKNOWN filled in from the nearest known pattern."""
    codes, runs = codes.copy(), _runs(codes != UNKNOWN)
    if not runs:
        return np.ones_like(codes)
    codes[: runs[0][0]] = _continued(codes[slice(*runs[0])][::-1], runs[0][0])[::-1]
    for (first, end), (next_first, next_end) in zip(
        runs, [*runs[1:], (len(codes),) * 2], strict=True
    ):
        below, above = codes[first:end], codes[next_first:next_end]
        codes[end:next_first] = _continued(below, next_first - end)
        if len(above) > len(below):  # it knows the pattern better, if it is the same one
            downward = _continued(above[::-1], next_first - first)[::-1]
            if agree(downward[: len(below)], below):
                codes[end:next_first] = downward[len(below) :]
    return codes


def _continued(codes: Array, length: int) -> Array:
    """What follows `codes`, by the period at which their end best repeats."""
    recent = codes[-_PATTERN_VALUES:]
    periods = range(1, max(min(_LONGEST_PERIOD + 1, len(recent)), 2))
    # Laplace's rule of succession, so that a period which few values test does not win by luck.
    misses = [
        (np.count_nonzero(recent[p:] != recent[:-p]) + 1) / (len(recent) - p + 2) for p in periods
    ]
    return np.resize(recent[-periods[int(np.argmin(misses))] :], length)


def _runs(flags: Array) -> list[tuple[int, int]]:
    """(first, end) of each run of True."""
    ends = np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0, append=0)).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))
