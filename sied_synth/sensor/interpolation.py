"""The sensor's state at an ISO that was not calibrated.

Noise and pattern each have a part that the amplifier multiplies, and a part that comes after it.
So the pattern is linear in ISO, and a variance is nearly linear in ISO squared.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.state import SensorState, WeightedMap

_GUESSED_GAIN_ERROR = 0.05  # cameras' ISO steps are seldom further from their nominal ratio
_GUESSED_BLACK_SIGMAS = 0.5  # black can move by about half the read noise from one ISO to another


def interpolated_state(
    calibrated: Sequence[SensorState], nearest: SensorState, iso: int
) -> SensorState:
    """Between two of `calibrated`, which no gain switch divides. The rest is `nearest`'s."""
    index = bisect.bisect([state.iso for state in calibrated], iso)
    below, above = calibrated[index - 1], calibrated[index]
    share = (iso - below.iso) / (above.iso - below.iso)
    stops_share = math.log(iso / below.iso) / math.log(above.iso / below.iso)
    gain_per_iso = (1 - stops_share) * below.gain_dn_per_e / below.iso
    gain_per_iso += stops_share * above.gain_dn_per_e / above.iso
    variances = _variance_curve(tuple(map(_iso_and_sigmas, calibrated)))(iso**2)
    pixel, row, column, fixed = np.sqrt(variances).tolist()
    return replace(
        nearest,
        iso=iso,
        gain_dn_per_e=gain_per_iso * iso,
        black_dn=(1 - share) * below.black_dn + share * above.black_dn,
        analog_black_dn=(1 - share) * below.analog_black_dn + share * above.analog_black_dn,
        pattern=_scaled(below.pattern, 1 - share) + _scaled(above.pattern, share),
        fixed_sigma_dn=fixed,
        pixel_sigma_dn=pixel,
        row_sigma_dn=row,
        column_sigma_dn=column,
    )


def guessed_state(nearest: SensorState, iso: int) -> SensorState:
    """At an unsupported ISO. Noise is guessed high, which is the safe side for a source."""
    ratio = iso / nearest.iso
    louder = max(ratio, 1)
    read_variance = nearest.read_variance_dn2 * louder**2
    return replace(
        nearest,
        iso=iso,
        gain_dn_per_e=nearest.gain_dn_per_e * ratio,
        pattern=_scaled(nearest.pattern, ratio),
        fixed_sigma_dn=nearest.fixed_sigma_dn * ratio,
        pixel_sigma_dn=nearest.pixel_sigma_dn * louder,
        row_sigma_dn=nearest.row_sigma_dn * louder,
        column_sigma_dn=nearest.column_sigma_dn * louder,
        black_error_dn=math.hypot(
            nearest.black_error_dn, _GUESSED_BLACK_SIGMAS * math.sqrt(read_variance)
        ),
        gain_error_share=_GUESSED_GAIN_ERROR,
        read_variance_error_dn2=read_variance,
        supported=False,
    )


def _scaled(pattern: tuple[WeightedMap, ...], factor: float) -> tuple[WeightedMap, ...]:
    return tuple(WeightedMap(values, weight * factor) for values, weight in pattern)


def _iso_and_sigmas(state: SensorState) -> tuple[float, ...]:
    lines = state.row_sigma_dn, state.column_sigma_dn
    return state.iso, state.pixel_sigma_dn, *lines, state.fixed_sigma_dn


@lru_cache(maxsize=16)
def _variance_curve(rows: tuple[tuple[float, ...], ...]) -> Callable[[float], Array]:
    """The four variances against ISO squared, by a cubic that never overshoots its points."""
    from scipy.interpolate import PchipInterpolator  # slow to import, and often not needed

    squares = np.square(rows)
    curve = PchipInterpolator(squares[:, 0], squares[:, 1:])
    return lambda iso_squared: np.asarray(curve(iso_squared)).clip(0)
