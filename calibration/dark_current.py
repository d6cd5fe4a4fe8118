"""Each pixel's dark current, from darks of other times and temperatures than the base darks'.

    electrons beyond the base darks = rate x (time x growth(temperature) - the same for the base)

The rate's mean and its growth with temperature are fitted first, on a sample of the pixels. Then
each pixel's rate is a weighted regression through the origin.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from scipy.optimize import least_squares

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.frames.cfa import colour_index, tile_means
from sied_synth.frames.window import subsample
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C, growth, steadied
from sied_synth.sensor.effects import DarkCurrentFit, WarmPixelLaw
from sied_synth.sensor.half_floats import to_half
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.state import SensorState

_SAMPLE_VALUES = 4_000_000  # over all the darks together
_MOST_SAMPLE_PIXELS = 250_000  # gives a dark's mean to 0.2% of its noise
_LEAST_TIME_CHANGE_S = 0.5  # less gathers too little to tell from a drift of black
_THERMOMETER_STEP_C = 0.5  # the coarsest that cooled cameras have
_BLACK_WANDER = 0.1  # of the read noise, over the hours that long darks take
_RATE_SCATTER = 0.03  # between darks: a sensor's temperature is seldom held better than 0.3 C
_SURE_ERRORS = 5  # standard errors, which chance passes once in three million times
_MOST_COLOUR_SPREAD = 0.2  # of the signal. Light differs by colour, and dark current doesn't
_MOST_DISAGREEMENT = 2.0  # times the fitted signal
_USUAL_DOUBLING_C = 6.5  # silicon's, where the fit starts
_DOUBLING_RANGE_C = (2.0, 30.0)  # far wider than real sensors' range
_WARM_SIGMAS = 4.5  # noise alone passes this in three pixels of a million
_RAY_SIGMAS = 6  # and this in none of a frame
_LEAST_WARM_PIXELS = 30  # fewer can't give a doubling temperature of their own
_RAY_SHARE = 0.3  # of a pixel's signal: a hot pixel's rate is no steadier than this
_UNSATURATED = 0.9  # of saturation: a pixel stops being linear a little before it
_SMOOTH_SIDE = 16  # pixels: averages the noise down 16 times, and still follows amplifier glow


@dataclass(frozen=True, eq=False)
class _Dark:
    survey: Survey
    base: SensorState
    sample_e: Array
    """Electrons beyond the base darks', in a sample of the pixels."""
    temperature_c: float | None
    base_c: float | None

    @property
    def seconds(self) -> float:
        return self.survey.frame.exposure_s or 0.0

    @property
    def warmer_c(self) -> float:
        if self.temperature_c is None or self.base_c is None:
            return 0.0
        return self.temperature_c - self.base_c

    @property
    def read_variance_e2(self) -> float:
        return self.base.read_variance_dn2 / self.base.gain_dn_per_e**2

    @property
    def mean_error_e(self) -> float:
        base = self.base
        error_dn = math.hypot(base.offset_sigma_dn, base.black_error_dn)
        return math.hypot(
            error_dn / base.gain_dn_per_e, math.sqrt(self.read_variance_e2 / self.sample_e.size)
        )

    def added_seconds(self, doubling_c: float | None, reference_c: float | None) -> float:
        own = self.seconds * growth(doubling_c, reference_c, self.temperature_c)
        return own - (self.base.exposure_s or 0) * growth(doubling_c, reference_c, self.base_c)


@dataclass(frozen=True)
class _Law:
    """How a group of pixels' mean grows."""

    rate_e_per_s: float
    rate_error: float
    doubling_c: float | None
    black_e_per_c: float
    reference_c: float | None

    def seconds(self, dark: _Dark) -> float:
        return dark.added_seconds(self.doubling_c, self.reference_c)

    def black_e(self, dark: _Dark) -> float:
        return self.black_e_per_c * dark.warmer_c


def fit_dark_current(
    surveys: list[Survey], sensor: SensorModel, reader: FrameReader, findings: Findings
) -> tuple[DarkCurrentFit | None, Array | None]:
    """From the darks that are not base darks: the fit, and the (H, W) float16 map if it has one."""
    held_at_c = _held_temperatures(surveys)
    darks = _screened(list(_sampled(surveys, held_at_c, sensor, reader, findings)), findings)
    if not darks:
        return None, None
    law = _fit_law(darks, [float(dark.sample_e.mean(dtype=float)) for dark in darks])
    first_rates, error = _regress([(dark, dark.sample_e) for dark in darks], law)
    centre = float(np.median(first_rates))
    threshold = centre + _WARM_SIGMAS * max(_robust_sigma(first_rates), error)
    warm = first_rates > threshold
    cancelled = _cancelled_rate(darks, law, ~warm)
    longest_s = max(dark.seconds for dark in darks) or _LEAST_TIME_CHANGE_S
    any_warm = np.count_nonzero(first_rates > threshold + 2 * error) > 1e-5 * warm.size + 2
    if not (law.rate_e_per_s > _SURE_ERRORS * law.rate_error or any_warm or cancelled):
        return DarkCurrentFit(
            mean_e_per_s=0, temperature_c=law.reference_c, longest_s=longest_s
        ), None

    ordinary, warm_doubling_c = law, None
    if law.doubling_c and np.count_nonzero(warm) >= _LEAST_WARM_PIXELS:
        ordinary = _fit_law(darks, [float(d.sample_e[~warm].mean(dtype=float)) for d in darks])
        excess = [
            float(d.sample_e[warm].mean(dtype=float))
            - ordinary.black_e(d)
            - centre * ordinary.seconds(d)
            for d in darks
        ]
        warm_doubling_c = _fit_law(darks, excess, with_black=False).doubling_c
    rates = _pixel_rates(darks, ordinary, centre, warm_doubling_c, reader)
    rates = (_shrunk(rates, error) + np.float32(cancelled)).clip(0)
    # The longest darks rule each pixel's regression. The mean's fit weighs all darks more evenly.
    if (wanted := law.rate_e_per_s + cancelled) > _SURE_ERRORS * law.rate_error:
        rates = (rates + np.float32(wanted - rates.mean(dtype=float))).clip(0)

    above, warm_law = max(centre + cancelled, 0), None
    if warm_doubling_c:
        warm_mean = float((rates - np.float32(above)).clip(0).mean(dtype=float))
        warm_law = WarmPixelLaw(
            above_e_per_s=above, doubling_c=warm_doubling_c, mean_e_per_s=warm_mean
        )
    fit = DarkCurrentFit(
        mean_e_per_s=float(rates.mean(dtype=float)),
        temperature_c=law.reference_c,
        doubling_c=ordinary.doubling_c,
        warm_pixels=warm_law,
        cancelled_e_per_s=cancelled,
        black_e_per_c=ordinary.black_e_per_c,
        held_at_c=held_at_c,
        longest_s=longest_s,
    )
    camera, area = sensor.camera, sensor.calibrated[0].usable_area
    stored = np.zeros((camera.height, camera.width), np.float16)
    to_half(rates, area.cut(stored))
    return fit, stored


def _electrons(image: SensorImage) -> Array:
    return image.unclipped_signal(1 / image.sensor.gain_dn_per_e)


def _held_temperatures(darks: list[Survey]) -> list[tuple[float, float]]:
    """The ends of each group of readings that differ by no more than a thermometer's step."""
    readings = np.unique([c for dark in darks if (c := dark.frame.temperature_c) is not None])
    groups = np.split(readings, np.flatnonzero(np.diff(readings) > SAME_TEMPERATURE_C) + 1)
    return [
        (float(group[0]), float(group[-1]))
        for group in groups
        if len(group) > 1 and group[-1] - group[0] <= _THERMOMETER_STEP_C
    ]


def _sampled(
    surveys: list[Survey],
    held_at_c: list[tuple[float, float]],
    sensor: SensorModel,
    reader: FrameReader,
    findings: Findings,
) -> Iterator[_Dark]:
    pixels = min(_SAMPLE_VALUES // len(surveys), _MOST_SAMPLE_PIXELS)
    for surveyed, frame in zip(surveys, reader.frames(surveys), strict=True):
        base = sensor.state_at(frame.need_iso())
        if frame.exposure_s is None or base.exposure_s is None:
            reason = (
                "its exposure time can't be compared with the other darks', since not all state one"
            )
            findings.leave_out(frame.name, reason)
            continue
        electrons = _electrons(SensorImage.of(frame, base))
        sample_e = subsample(electrons, frame.period, pixels // frame.period**2)
        base_c, own_c = (steadied(c, held_at_c) for c in (base.temperature_c, frame.temperature_c))
        yield _Dark(surveyed, base, sample_e, base_c if own_c is None else own_c, base_c)


def _screened(darks: list[_Dark], findings: Findings) -> list[_Dark]:
    """Without the darks that hold light, and without all if none differs in time."""
    for dark in list(darks):
        frame = dark.survey.frame
        means, colours = tile_means(dark.sample_e, frame.period), colour_index(frame.cfa)
        by_colour = [means[colours == colour].mean() for colour in np.unique(colours)]
        if (
            np.ptp(by_colour)
            > _MOST_COLOUR_SPREAD * abs(means.mean()) + 4 * _SURE_ERRORS * dark.mean_error_e
        ):
            findings.leave_out(
                frame.name, "it is not dark: its colours differ, as dark current's don't"
            )
            darks.remove(dark)
    if not any(abs(d.seconds - (d.base.exposure_s or 0)) >= _LEAST_TIME_CHANGE_S for d in darks):
        for dark in darks:
            reason = "its time or temperature differs from the other darks', but too little or in "
            reason += "temperature alone, so it can't measure dark current. Add a far longer dark"
            findings.leave_out(dark.survey.frame.name, reason)
        return []
    while len(darks) > 2:
        means_e = [float(dark.sample_e.mean(dtype=float)) for dark in darks]
        law = _fit_law(darks, means_e)
        fitted = [law.rate_e_per_s * law.seconds(dark) for dark in darks]
        limits = [
            _MOST_DISAGREEMENT * abs(signal)
            + 4 * _SURE_ERRORS * dark.mean_error_e
            + abs(law.black_e(dark))
            for dark, signal in zip(darks, fitted, strict=True)
        ]
        worst = int(np.argmax(np.divide(means_e, limits)))
        if means_e[worst] <= limits[worst]:
            break
        reason = "it is far brighter than the other darks' dark current explains"
        findings.leave_out(darks.pop(worst).survey.frame.name, reason)
    return darks


def _fit_law(darks: list[_Dark], means_e: list[float], with_black: bool = True) -> _Law:
    """Robust least squares for the rate, and for doubling and black where the darks tell them."""
    timed = [d for d in darks if abs(d.seconds - (d.base.exposure_s or 0)) >= _LEAST_TIME_CHANGE_S]
    timed = timed or darks
    celsius = [dark.temperature_c for dark in timed if dark.temperature_c is not None]
    reference_c = float(np.median(celsius)) if celsius else None
    with_doubling = bool(celsius) and max(celsius) - min(celsius) > SAME_TEMPERATURE_C
    # Black's own change shows where one other temperature has darks of two times.
    away = [dark.seconds for dark in darks if abs(dark.warmer_c) > SAME_TEMPERATURE_C]
    with_black = with_black and with_doubling and bool(away) and max(away) > 2 * min(away) + 1
    errors = np.hypot([dark.mean_error_e for dark in darks], _RATE_SCATTER * np.array(means_e))
    wander_e = _BLACK_WANDER * np.sqrt([dark.read_variance_e2 for dark in darks])

    def law_of(values: Array) -> _Law:
        doubling_c = float(values[1]) if with_doubling else None
        return _Law(float(values[0]), 0.0, doubling_c, float(values[2]) * with_black, reference_c)

    def misfit(values: Array) -> Array:
        law = law_of(values)
        fitted = [law.rate_e_per_s * law.seconds(dark) + law.black_e(dark) for dark in darks]
        return np.asarray((np.array(fitted) - means_e) / np.hypot(errors, wander_e))

    start = law_of(np.array([0, _USUAL_DOUBLING_C, 0]))
    rates = [
        m / start.seconds(d)
        for d, m in zip(darks, means_e, strict=True)
        if d in timed and start.seconds(d)
    ]
    low, high = _DOUBLING_RANGE_C
    found = least_squares(
        misfit,
        [float(np.median(rates or [0])), _USUAL_DOUBLING_C, 0],
        bounds=([-np.inf, low, -np.inf], [np.inf, high, np.inf]),
        loss="soft_l1",
        x_scale="jac",
    )
    law = law_of(found.x)
    error = 1 / max(float(np.linalg.norm([law.seconds(dark) for dark in darks] / errors)), 1e-30)
    return _Law(law.rate_e_per_s, error, law.doubling_c, law.black_e_per_c, reference_c)


def _regress(images: Iterable[tuple[_Dark, Array]], law: _Law) -> tuple[Array, float]:
    """Each pixel's rate by one law for all, and an ordinary pixel's standard error."""
    total: Array | float = 0.0
    precision = 0.0
    for dark, electrons in images:
        seconds = law.seconds(dark)
        weight = seconds / (dark.read_variance_e2 + max(law.rate_e_per_s * seconds, 0))
        total = total + np.float32(weight) * (electrons - np.float32(law.black_e(dark)))
        precision += weight * seconds
    return np.asarray(total / np.float32(precision)), 1 / math.sqrt(precision)


def _pixel_rates(
    darks: list[_Dark],
    law: _Law,
    usual_rate: float,
    warm_doubling_c: float | None,
    reader: FrameReader,
) -> Array:
    """A second regression, which knows warm pixels, and leaves out saturation and cosmic rays."""

    def images() -> Iterator[tuple[_Dark, SensorImage]]:
        frames = reader.frames([dark.survey for dark in darks])
        return ((d, SensorImage.of(frame, d.base)) for d, frame in zip(darks, frames, strict=True))

    first, _ = _regress(((dark, _electrons(image)) for dark, image in images()), law)
    warm_share = (first - np.float32(usual_rate)).clip(0) / np.maximum(abs(first), 1e-9)
    total, precision = np.zeros((2, *first.shape), np.float32)
    for dark, image in images():
        seconds: Array | float = law.seconds(dark)
        if warm_doubling_c:
            warm_seconds = dark.added_seconds(warm_doubling_c, law.reference_c)
            seconds = seconds + warm_share * np.float32(warm_seconds - seconds)
        electrons, expected = _electrons(image) - np.float32(law.black_e(dark)), first * seconds
        # An ordinary pixel is weighted by the usual rate, since its own noise would bias it.
        shot = np.where(warm_share > 0.5, expected, usual_rate * seconds).clip(0)
        variance = np.float32(dark.read_variance_e2) + shot
        usable = electrons - expected < _RAY_SIGMAS * np.sqrt(variance) + _RAY_SHARE * abs(expected)
        usable &= image.values < _UNSATURATED * dark.base.saturation_dn
        weight = usable * seconds / variance
        total += weight * electrons
        precision += weight * seconds
    return np.asarray(np.divide(total, precision, out=first, where=precision > 0))


def _shrunk(rates: Array, error: float) -> Array:
    """Each ordinary pixel is moved towards its surroundings, by the Wiener factor."""
    side = (_SMOOTH_SIDE, _SMOOTH_SIDE)
    rough = cv2.blur(cv2.medianBlur(rates, 3), side)
    limit = np.float32(_WARM_SIGMAS * max(_robust_sigma(rates - rough), error))
    ordinary = abs(rates - rough) < limit
    smooth = cv2.blur(np.where(ordinary, rates, rough), side)
    own = rates - smooth
    trust = max(1 - error**2 / max(float(np.mean(own**2, where=ordinary)), 1e-30), 0)
    return np.asarray(np.where(ordinary, smooth + np.float32(trust) * own, rates))


def _robust_sigma(values: Array) -> float:
    few = values.ravel()[:: max(1, values.size // _MOST_SAMPLE_PIXELS) | 1]
    return 1.48 * float(np.median(abs(few - np.median(few))))


def _cancelled_rate(darks: list[_Dark], law: _Law, ordinary: Array) -> float:
    """Dark current that shows as shot noise between two long darks, but not in their mean."""
    twins = [
        (a, b)
        for a, b in combinations(sorted(darks, key=law.seconds)[-4:], 2)
        if a.base is b.base
        and law.seconds(a) > 0
        and abs(law.seconds(b) / law.seconds(a) - 1) < 0.1
    ]
    if not twins:
        return 0.0
    a, b = twins[-1]
    difference = (a.sample_e - b.sample_e)[ordinary]
    difference = difference[abs(difference) < 10 * _robust_sigma(difference) + 10]  # no cosmic rays
    variance = float(difference.var(dtype=float)) / 2
    shown = float((a.sample_e + b.sample_e)[ordinary].mean(dtype=float)) / 2 - law.black_e(a)
    hidden = (variance - a.read_variance_e2) / a.base.filter_power - shown
    # Under a tenth of the variance, it is within what the gain and the read noise are known to.
    return hidden / law.seconds(a) if hidden > 0.1 * variance and not a.base.clips else 0.0
