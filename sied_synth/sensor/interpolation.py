"""The sensor's state at an ISO, time or temperature that was not calibrated.

Noise and pattern each have a part that the amplifier multiplies, and a part that comes after it.
So the pattern is linear in ISO, and a variance is nearly linear in ISO squared.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sied_synth.sensor.dark_current import steadied
from sied_synth.sensor.monotone_cubic import MonotoneCubic
from sied_synth.sensor.state import SensorState, WeightedMap, scaled_maps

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
    variances = _variance_curve(tuple(map(_iso_and_sigmas, calibrated)))(iso**2).clip(0)
    pixel, row, column, fixed = np.sqrt(variances).tolist()
    gain, louder = gain_per_iso * iso, pixel / nearest.pixel_sigma_dn
    dark_signal = (1 - share) * below.gain_dn_per_e * below.seconds_in_darks
    dark_signal += share * above.gain_dn_per_e * above.seconds_in_darks
    return replace(
        nearest,
        iso=iso,
        gain_dn_per_e=gain,
        readout=above.readout or below.readout,  # they differ only in how much they clip
        saturation_dn=min(below.saturation_dn, above.saturation_dn),
        pattern_mean_dn=(1 - share) * below.pattern_mean_dn + share * above.pattern_mean_dn,
        noise_maps=_blended_noise_maps(below, above, iso),
        offset_sigma_dn=nearest.offset_sigma_dn * louder,
        drift_sigma_dn=nearest.drift_sigma_dn * louder,
        black_error_dn=nearest.black_error_dn * louder,
        seconds_in_darks=dark_signal / gain if nearest.dark_current else 0.0,
        black_dn=(1 - share) * below.black_dn + share * above.black_dn,
        analog_black_dn=(1 - share) * below.analog_black_dn + share * above.analog_black_dn,
        pattern=scaled_maps(below.pattern, 1 - share) + scaled_maps(above.pattern, share),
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
        pattern=scaled_maps(nearest.pattern, ratio),
        pattern_mean_dn=nearest.pattern_mean_dn * ratio,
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


def exposed_state(
    state: SensorState, exposure_s: float | None, temperature_c: float | None
) -> SensorState:
    """From the darks' time and temperature to others. Without a measured dark current, it stays."""
    dark = state.dark_current
    if not dark or (exposure_s is None and temperature_c is None):
        return state
    exposure_s = (state.exposure_s or 0) if exposure_s is None else exposure_s
    temperature_c = state.temperature_c if temperature_c is None else temperature_c
    steady_c, darks_c = (
        steadied(c, dark.fit.held_at_c) for c in (temperature_c, state.temperature_c)
    )
    dark = dark.at(steady_c)
    added_seconds = dark.seconds(exposure_s, temperature_c) - state.seconds_in_darks
    dn_per_rate, black_shift_dn = state.gain_dn_per_e * added_seconds, 0.0
    if steady_c is not None and darks_c is not None:
        black_shift_dn = state.gain_dn_per_e * dark.fit.black_e_per_c * (steady_c - darks_c)
    cancelled_dn = dn_per_rate * dark.fit.cancelled_e_per_s
    return replace(
        state,
        exposure_s=exposure_s,
        temperature_c=temperature_c,
        dark_current=dark,
        added_seconds=added_seconds,
        black_dn=state.black_dn + black_shift_dn,
        analog_black_dn=state.analog_black_dn + black_shift_dn - cancelled_dn,
        pattern=(*state.pattern, WeightedMap(dark.rates_e_per_s, dn_per_rate)),
        pattern_mean_dn=state.pattern_mean_dn + dn_per_rate * dark.mean_e_per_s,
    )


def _blended_noise_maps(
    below: SensorState, above: SensorState, iso: int
) -> tuple[WeightedMap, ...]:
    """Each pixel's variance is linear in ISO squared too."""
    share = (iso**2 - below.iso**2) / (above.iso**2 - below.iso**2)
    low, high = (1 - share) * below.pixel_sigma_dn**2, share * above.pixel_sigma_dn**2
    return scaled_maps(below.noise_maps, low / (low + high)) + scaled_maps(
        above.noise_maps, high / (low + high)
    )


def _iso_and_sigmas(state: SensorState) -> tuple[float, ...]:
    lines = state.row_sigma_dn, state.column_sigma_dn
    return state.iso, state.pixel_sigma_dn, *lines, state.fixed_sigma_dn


@lru_cache(maxsize=16)
def _variance_curve(rows: tuple[tuple[float, ...], ...]) -> MonotoneCubic:
    """The four variances against ISO squared, by a cubic that never overshoots its points."""
    squares = np.square(rows)
    return MonotoneCubic(squares[:, 0], squares[:, 1:])
