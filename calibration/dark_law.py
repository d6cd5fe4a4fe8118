"""How the mean dark current of a group of pixels grows with time and temperature."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.sensor.dark_current import SAME_TEMPERATURE_C, growth
from sied_synth.sensor.state import SensorState

LEAST_TIME_CHANGE_S = 0.5  # less gathers too little to tell from a drift of black
_BLACK_WANDER = 0.1  # of the read noise, over the hours that long darks take
_RATE_SCATTER = 0.03  # between darks: a sensor's temperature is seldom held better than 0.3 C
_USUAL_DOUBLING_C = 6.5  # silicon's, where the fit starts
_DOUBLING_RANGE_C = (2.0, 30.0)  # far wider than real sensors' range


@dataclass(frozen=True, eq=False)
class SampledDark:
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
class GrowthLaw:
    """How a group of pixels' mean grows."""

    rate_e_per_s: float
    rate_error: float
    doubling_c: float | None
    black_e_per_c: float
    reference_c: float | None

    def seconds(self, dark: SampledDark) -> float:
        return dark.added_seconds(self.doubling_c, self.reference_c)

    def black_e(self, dark: SampledDark) -> float:
        return self.black_e_per_c * dark.warmer_c


def fit_law(darks: list[SampledDark], means_e: list[float], with_black: bool = True) -> GrowthLaw:
    """Robust least squares for the rate, and for doubling and black where the darks tell them."""
    timed = [d for d in darks if abs(d.seconds - (d.base.exposure_s or 0)) >= LEAST_TIME_CHANGE_S]
    timed = timed or darks
    celsius = [dark.temperature_c for dark in timed if dark.temperature_c is not None]
    reference_c = float(np.median(celsius)) if celsius else None
    with_doubling = bool(celsius) and max(celsius) - min(celsius) > SAME_TEMPERATURE_C
    # Black's own change shows where one other temperature has darks of two times.
    away = [dark.seconds for dark in darks if abs(dark.warmer_c) > SAME_TEMPERATURE_C]
    with_black = with_black and with_doubling and bool(away) and max(away) > 2 * min(away) + 1
    errors = np.hypot([dark.mean_error_e for dark in darks], _RATE_SCATTER * np.array(means_e))
    wander_e = _BLACK_WANDER * np.sqrt([dark.read_variance_e2 for dark in darks])

    def law_of(values: Array) -> GrowthLaw:
        doubling_c = float(values[1]) if with_doubling else None
        return GrowthLaw(
            float(values[0]), 0.0, doubling_c, float(values[2]) * with_black, reference_c
        )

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
    return GrowthLaw(law.rate_e_per_s, error, law.doubling_c, law.black_e_per_c, reference_c)
