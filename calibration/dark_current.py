"""Each pixel's dark current, from darks of other times and temperatures than the base darks'.

    electrons beyond the base darks = rate x (time x growth(temperature) - the same for the base)

The rate's mean and its growth with temperature are fitted first, on a sample of the pixels
(`dark_law.py`). Each pixel's own rate follows (`dark_rates.py`).
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.dark_law import LEAST_TIME_CHANGE_S, GrowthLaw, SampledDark, fit_law
from sied_synth.calibration.dark_rates import (
    MOST_SAMPLE_PIXELS,
    WARM_SIGMAS,
    electrons_of,
    pixel_rates,
    regress,
    robust_sigma,
    shrunk,
)
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.frames.cfa import colour_index, tile_means
from sied_synth.frames.window import subsample
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C, steadied
from sied_synth.sensor.effects import DarkCurrentFit, WarmPixelLaw
from sied_synth.sensor.half_floats import to_half
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel

_SAMPLE_VALUES = 4_000_000  # over all the darks together
_THERMOMETER_STEP_C = 0.5  # the coarsest that cooled cameras have
_SURE_ERRORS = 5  # standard errors, which chance passes once in three million times
_MOST_COLOUR_SPREAD = 0.2  # of the signal. Light differs by colour, and dark current doesn't
_MOST_DISAGREEMENT = 2.0  # times the fitted signal
_LEAST_WARM_PIXELS = 30  # fewer can't give a doubling temperature of their own


def fit_dark_current(
    surveys: list[Survey], sensor: SensorModel, reader: FrameReader, findings: Findings
) -> tuple[DarkCurrentFit | None, Array | None]:
    """From the darks that are not base darks: the fit, and the (H, W) float16 map if it has one."""
    held_at_c = _held_temperatures(surveys)
    darks = _screened(list(_sampled(surveys, held_at_c, sensor, reader, findings)), findings)
    if not darks:
        return None, None
    law = fit_law(darks, [float(dark.sample_e.mean(dtype=float)) for dark in darks])
    first_rates, error = regress([(dark, dark.sample_e) for dark in darks], law)
    centre = float(np.median(first_rates))
    threshold = centre + WARM_SIGMAS * max(robust_sigma(first_rates), error)
    warm = first_rates > threshold
    cancelled = _cancelled_rate(darks, law, ~warm)
    longest_s = max(dark.seconds for dark in darks) or LEAST_TIME_CHANGE_S
    any_warm = np.count_nonzero(first_rates > threshold + 2 * error) > 1e-5 * warm.size + 2
    if not (law.rate_e_per_s > _SURE_ERRORS * law.rate_error or any_warm or cancelled):
        return DarkCurrentFit(
            mean_e_per_s=0, temperature_c=law.reference_c, longest_s=longest_s
        ), None

    ordinary, warm_doubling_c = law, None
    if law.doubling_c and np.count_nonzero(warm) >= _LEAST_WARM_PIXELS:
        ordinary = fit_law(darks, [float(d.sample_e[~warm].mean(dtype=float)) for d in darks])
        excess = [
            float(d.sample_e[warm].mean(dtype=float))
            - ordinary.black_e(d)
            - centre * ordinary.seconds(d)
            for d in darks
        ]
        warm_doubling_c = fit_law(darks, excess, with_black=False).doubling_c
    rates = pixel_rates(darks, ordinary, centre, warm_doubling_c, reader)
    rates = (shrunk(rates, error) + np.float32(cancelled)).clip(0)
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
) -> Iterator[SampledDark]:
    pixels = min(_SAMPLE_VALUES // len(surveys), MOST_SAMPLE_PIXELS)
    for surveyed, frame in zip(surveys, reader.frames(surveys), strict=True):
        base = sensor.state_at(frame.need_iso())
        if frame.exposure_s is None or base.exposure_s is None:
            reason = (
                "its exposure time can't be compared with the other darks', since not all state one"
            )
            findings.leave_out(frame.name, reason)
            continue
        electrons = electrons_of(SensorImage.of(frame, base))
        sample_e = subsample(electrons, frame.period, pixels // frame.period**2)
        base_c, own_c = (steadied(c, held_at_c) for c in (base.temperature_c, frame.temperature_c))
        yield SampledDark(surveyed, base, sample_e, base_c if own_c is None else own_c, base_c)


def _screened(darks: list[SampledDark], findings: Findings) -> list[SampledDark]:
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
    if not any(abs(d.seconds - (d.base.exposure_s or 0)) >= LEAST_TIME_CHANGE_S for d in darks):
        for dark in darks:
            reason = "its time or temperature differs from the other darks', but too little or in "
            reason += "temperature alone, so it can't measure dark current. Add a far longer dark"
            findings.leave_out(dark.survey.frame.name, reason)
        return []
    while len(darks) > 2:
        means_e = [float(dark.sample_e.mean(dtype=float)) for dark in darks]
        law = fit_law(darks, means_e)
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


def _cancelled_rate(darks: list[SampledDark], law: GrowthLaw, ordinary: Array) -> float:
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
    difference = difference[abs(difference) < 10 * robust_sigma(difference) + 10]  # no cosmic rays
    variance = float(difference.var(dtype=float)) / 2
    shown = float((a.sample_e + b.sample_e)[ordinary].mean(dtype=float)) / 2 - law.black_e(a)
    hidden = (variance - a.read_variance_e2) / a.base.filter_power - shown
    # Under a tenth of the variance, it is within what the gain and the read noise are known to.
    return hidden / law.seconds(a) if hidden > 0.1 * variance and not a.base.clips else 0.0
