"""A sample's level over its claim, measured in two independent ways."""

import math

import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.sensor.state import SensorState
from sied_synth.verification.estimate import UNKNOWN, Estimate

_LEAST_PIXELS = 100
_FLOAT16_ERROR = 1e-4  # relative, of the mean of a stored pattern or bank


def measure_level(
    signal: Array,
    reference: Array,
    usable: Array,
    claimed_scale: float,
    sensor: SensorState,
    rounding_error: float,
) -> tuple[Estimate, Estimate]:
    """By the mean, and by the slope of the sample's `signal` against the `reference`.

    With residual = signal - claimed_scale x reference, the first is

        1 + sum(residual) / sum(claimed signal).

    The second is an instrumental-variable regression within each row, so that black and row noise
    can't disturb it. The instrument is the sum of a pixel's two neighbours in the reference, whose
    noise is not the pixel's own:

        1 + sum(instrument x residual) / sum(instrument x claimed signal).
    """
    by_row, by_column = np.zeros((len(signal), 7)), np.zeros((2, signal.shape[1]))
    _sum_up(signal, reference, usable, claimed_scale, sensor.period, by_row, by_column)
    pixels, claimed, residual, squares, with_claim, with_residual, scatter = by_row.sum(axis=0)
    if pixels < _LEAST_PIXELS or claimed <= 0:
        return UNKNOWN, UNKNOWN
    pixels_by_row, (pixels_by_column, instrument_by_column) = by_row[:, 0], by_column
    line_variance = sensor.row_sigma_dn**2 * np.sum(pixels_by_row**2)
    line_variance += sensor.column_sigma_dn**2 * np.sum(pixels_by_column**2)
    black_error_dn = rounding_error * sensor.step_dn / math.pi + _FLOAT16_ERROR * (
        1 + sensor.pixel_sigma_dn
    )
    by_mean = Estimate(
        1 + residual / claimed,
        math.sqrt(squares + line_variance) / claimed,
        black_error_dn * pixels / claimed,
    )
    if with_claim <= 0:
        return by_mean, UNKNOWN
    scatter += sensor.column_sigma_dn**2 * np.sum(instrument_by_column**2)
    by_slope = Estimate(
        1 + with_residual / with_claim, math.sqrt(scatter) / with_claim, 2 * rounding_error
    )
    return by_mean, by_slope


@kernel
def _sum_up(
    signals: Array,
    references: Array,
    usables: Array,
    scale: float,
    period: int,
    by_row: Array,
    by_column: Array,
) -> None:
    for y in range(len(signals)):
        signal, reference, usable = signals[y], references[y], usables[y]
        pixels = claimed = residuals = squares = instruments = 0.0
        for x in range(period, len(signal) - period):
            if usable[x]:
                residual = signal[x] - scale * reference[x]
                pixels += 1
                claimed += scale * reference[x]
                residuals += residual
                squares += residual * residual
                instruments += reference[x - period] + reference[x + period]
        mean_instrument, mean_residual = instruments / max(pixels, 1), residuals / max(pixels, 1)
        with_claim = with_residual = scatter = 0.0
        for x in range(period, len(signal) - period):
            if usable[x]:
                instrument = reference[x - period] + reference[x + period] - mean_instrument
                product = instrument * (signal[x] - scale * reference[x] - mean_residual)
                with_claim += instrument * scale * reference[x]
                with_residual += product
                scatter += product * product
                by_column[0, x] += 1
                by_column[1, x] += instrument
        totals = pixels, claimed, residuals, squares, with_claim, with_residual, scatter
        for index, total in enumerate(totals):
            by_row[y, index] = total
