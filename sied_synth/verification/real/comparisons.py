"""The comparisons between real frames and their twins: each one's figure, error and tolerance."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sied_synth.compiled import Array
from sied_synth.sensor.state import SensorState
from sied_synth.verification.real.judging import (
    Comparison,
    Term,
    jackknifed,
    judged,
    leave_one_out,
    worst_of,
)
from sied_synth.verification.real.leeway import Leeway
from sied_synth.verification.real.pairing import (
    BLACK_TOLERANCE,
    DARK_CURRENT_TOLERANCE,
    LIGHTING_TOLERANCE,
)
from sied_synth.verification.real.tally import Tally, added, lags

_GAIN_TOLERANCE = 0.06  # a real sensor's own gain differs by up to 5% from one level to another
_READ_VARIANCE_TOLERANCE = 0.10  # 5% in the sigma
_CLASS_TOLERANCE = 0.08  # of the variance: twice the 4% that synthesis is held to
_LINE_TOLERANCE = 0.1**2  # lines whose variance is wrong by 10%, as a root mean square
_CORRELATION_TOLERANCE = 0.03  # what a filter with a weight of 1.5% on each neighbour gives
_VALUES_TOLERANCE = 0.2**2  # a gap at every 25th value
_CLAMPING_TOLERANCE = 0.3  # of the peaks. Clamping takes nearly all of them
_AUC_TOLERANCE = 0.15  # over guessing: about what the other tolerances leave room for
# These allow a share of the two figures' mean, and a floor under which nobody could see them:
_LINE_NOISE_TOLERANCE = 0.4, 0.002  # a sigma that is 1.22 times off; of the read variance
_TAILS_TOLERANCE = 0.35, 2e-4  # of the pixels
_HOT_TOLERANCE = 0.5, 1e-4  # cosmic rays hit nearly as many pixels in a minute

_DARK_TERMS = "hot pixels", "dark signal", "variance by line", "tails", "row noise", "column noise"
_LEAST_READ_SHARE = 0.25  # of the variance: in brighter frames, shot noise would hide such faults
_LEAST_BATCHES = 20  # with fewer, an error bar is itself too uncertain
_OTHER_TERM_ERROR = 0.02  # calibration knows the gain and the read variance about this well
_PIXEL_SCATTER = 3.0  # the variance of one pixel's excess: 2 from the real one, up to 1 from twins
_COMB_SIGMA_DN = 2  # a histogram's detail that is finer than this comes from the readout
_LEAST_COUNT = 5  # added to a value's count, so that rare values weigh little
_PLACES = [
    f"at the {row} {column}".replace("middle ", "").replace("middle", "centre")
    for row in ("top", "middle", "bottom")
    for column in ("left", "centre", "right")
]


def judged_auc(auc: float, error: float, between_real: float, leeway: Leeway) -> Comparison:
    """`between_real` is the AUC with which real frames are told from each other."""
    error = math.hypot(error, max(between_real - 0.5 - 2 * error, 0) / 2)
    return judged("classifier", max(auc - 0.5, 0), error, _AUC_TOLERANCE + leeway.unlocated / 2)


def compare(
    frames: list[Tally], are_alike: bool, sensor: SensorState, leeway: Leeway
) -> list[Comparison]:
    """Where the frames `are_alike`, what they differ by among themselves counts as error too."""
    tally, alike = added(frames), frames if are_alike and len(frames) > 1 else []
    sums = {
        name: leave_one_out(by_batch, [each[name].sum(axis=0) for each in alike])
        for name, by_batch in tally.items()
        if name != "values"
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        read_share = math.sqrt(sums["regression"][0, 0] / sums["used"][0].sum())
        found = [
            _emitted_values(tally["values"]),
            _of_shares(
                "clamping", sums["peaks"] / sums["pixels"][:, None], (_CLAMPING_TOLERANCE, 0)
            ),
            _of_shares("hot pixels", sums["unmatched"] / sums["pixels"][:, None], _HOT_TOLERANCE),
            _dark_signal(sums["levels"], sensor),
            _neighbours(sums, sensor.period),
            *_variance_by_class(sums, leeway.unsteady * read_share),
            _of_shares(
                "tails", sums["tails"] / sums["used"].sum(axis=1)[:, None], _TAILS_TOLERANCE
            ),
            *_line_noise(sums, read_share),
            *_gain_and_read_noise(sums["regression"], sensor, leeway),
        ]
    if np.count_nonzero(tally["used"].sum(axis=1)) < _LEAST_BATCHES:
        return [judged(each.term, 0, math.inf, 1) for each in found]
    drowned = _DARK_TERMS if read_share < _LEAST_READ_SHARE else ()
    return [c.undecided() if c.term in drowned and c.status == "passed" else c for c in found]


def _of_shares(term: Term, shares: Array, tolerance: tuple[float, float]) -> Comparison:
    """From a figure for real and twin, which is small and positive in both."""
    relative, floor = tolerance
    allowed = relative * max(shares[0].mean(), 0) + floor
    return jackknifed(term, shares[:, 0] - shares[:, 1], allowed or math.nan)


def _emitted_values(counts: Array) -> Comparison:
    """The chi-square distance between the histograms' fine detail, for each pixel.

    A batch's product with itself is left out, so that counting noise adds nothing.
    """
    seen = np.flatnonzero(counts.any(axis=(0, 1, 3)))
    if not len(seen):
        return judged("emitted values", 0, math.inf, 1)
    counts = counts[:, :, max(seen[0] - 4 * _COMB_SIGMA_DN, 0) : seen[-1] + 4 * _COMB_SIGMA_DN + 1]
    difference, usual = counts[..., 0] - counts[..., 1], counts.sum(axis=(0, 3)) / 2
    scale = np.maximum(usual, gaussian_filter1d(usual, _COMB_SIGMA_DN)) + _LEAST_COUNT
    detail = (difference - gaussian_filter1d(difference, _COMB_SIGMA_DN)) / np.sqrt(scale)
    with_rest = np.einsum("bcv,bcv->bc", detail, detail.sum(axis=0) - detail, dtype=float)
    distance = (leave_one_out(2 * with_rest, []) - with_rest.sum(axis=0)) / usual.sum(axis=1)
    return worst_of(
        [
            jackknifed("emitted values", distance[:, colour], _VALUES_TOLERANCE, where)
            for colour, where in _colours(counts.sum(axis=(0, 2, 3)) > 0)
        ]
    )


def _colours(present: Array) -> list[tuple[int, str]]:
    return list(enumerate(["in red", "in green", "in blue"])) if present.all() else [(1, "")]


def _dark_signal(levels: Array, sensor: SensorState) -> Comparison:
    """In DN. Lit frames were scaled to the same mean, so in them only an uneven error shows."""
    difference, light, dark = np.moveaxis(levels[..., 1:] / levels[..., :1], -1, 0)
    allowed = BLACK_TOLERANCE * math.sqrt(sensor.read_variance_dn2) + LIGHTING_TOLERANCE * light[0]
    allowed += DARK_CURRENT_TOLERANCE * abs(dark[0])
    systematic = math.hypot(sensor.offset_sigma_dn, sensor.black_error_dn)
    return worst_of(
        [
            jackknifed("dark signal", difference[:, n], allowed[n], where, systematic)
            for n, where in enumerate([*_PLACES, "in the shadows"])
        ]
    )


def _neighbours(sums: Tally, period: int) -> Comparison:
    """Without what whole rows and columns have in common, which is compared by itself."""
    x, y = np.transpose(lags(period))
    products = sums["neighbours"] / sums["used"].sum(axis=1)[:, None, None]
    for lines, along in ((sums["rows"], y == 0), (sums["columns"], x == 0)):
        products[:, along] -= (lines[:, 1:3] / lines[:, :1])[:, None]
    correlation = products / (sums["power"] / sums["used"].sum(axis=1)[:, None])[:, None]
    difference = correlation[..., 0] - correlation[..., 1]
    return worst_of(
        [
            jackknifed(
                "neighbour correlation", difference[:, n], _CORRELATION_TOLERANCE, f"at ({x}, {y})"
            )
            for n, (x, y) in enumerate(lags(period))
        ]
    )


def _variance_by_class(sums: Tally, unsteady: float) -> Iterator[Comparison]:
    """Each class's excess variance, less that of all the pixels."""
    overall = (sums["excess"].sum(axis=1) / sums["used"].sum(axis=1))[:, None]
    by_region = sums["excess"] / sums["used"] - overall
    yield worst_of(
        [
            jackknifed("variance by region", by_region[:, n], _CLASS_TOLERANCE, where, unsteady)
            for n, where in enumerate(_PLACES)
        ]
    )
    by_colour = sums["excess by colour"] / sums["used by colour"] - overall
    yield worst_of(
        [
            jackknifed("variance by colour", by_colour[:, colour], _CLASS_TOLERANCE, where)
            for colour, where in _colours(sums["used by colour"][0] > 0)
        ]
    )
    yield worst_of(
        [
            jackknifed("variance by line", each[:, 3] / each[:, 0], _LINE_TOLERANCE, f"in {name}")
            for name, each in ((name, sums[name]) for name in ("rows", "columns"))
        ]
    )


def _line_noise(sums: Tally, read_share: float) -> Iterator[Comparison]:
    """The share of the read variance that the two halves of a line have in common."""
    rows, columns = (
        each[:, 1:3] / each[:, :1] / read_share for each in (sums["rows"], sums["columns"])
    )
    yield _of_shares("row noise", rows, _LINE_NOISE_TOLERANCE)
    yield _of_shares("column noise", columns, _LINE_NOISE_TOLERANCE)


def _gain_and_read_noise(sums: Array, sensor: SensorState, leeway: Leeway) -> Iterator[Comparison]:
    """Least squares for: excess = read error x read share + gain error x shot share.

    Frames of one level can't tell the two apart. So each is solved for with the other held near 0,
    by a ridge that stands for what calibration knows of it.
    """
    read_read, both, shot_shot, read_excess, shot_excess = sums.T

    def solved(
        own: Array, own_excess: Array, other: Array, other_excess: Array, other_error: float
    ) -> tuple[Array, float]:
        leak = both / (other + _PIXEL_SCATTER / other_error**2)
        precision = own - leak * both
        from_other = other_error * (both - leak * other)[0] / precision[0]
        return (own_excess - leak * other_excess) / precision, from_other

    read, from_gain = solved(read_read, read_excess, shot_shot, shot_excess, _OTHER_TERM_ERROR)
    # A lit frame's own offset is taken for light, whose shot noise it lacks.
    from_offset = sensor.gain_dn_per_e * sensor.offset_sigma_dn / sensor.read_variance_dn2
    systematic = math.hypot(from_gain, from_offset * bool(both[0]), leeway.unsteady)
    tolerance = _READ_VARIANCE_TOLERANCE + leeway.unlocated * bool(read[0] > 0)
    read_error = math.hypot(_OTHER_TERM_ERROR, leeway.unlocated / 2)
    gain, from_read = solved(shot_shot, shot_excess, read_read, read_excess, read_error)
    found = [
        jackknifed("read noise", read, tolerance, systematic=systematic),
        jackknifed("gain", gain, _GAIN_TOLERANCE, systematic=from_read),
    ]
    if all(each.status == "failed" for each in found):  # one of them alone may explain both
        explained = read_excess[0] ** 2 / read_read[0], shot_excess[0] ** 2 / shot_shot[0]
        matrix = np.array([[read_read[0], both[0]], [both[0], shot_shot[0]]])
        excess = np.array([read_excess[0], shot_excess[0]])
        by_both = excess @ np.linalg.lstsq(matrix, excess)[0]
        for index in (0, 1):
            alone, other = ((by_both - explained[n]) / _PIXEL_SCATTER for n in (index, 1 - index))
            if alone < 3**2 < other - alone:
                found[1 - index] = found[1 - index].undecided()
    yield from found
