"""A dark's temporal noise, split into that of pixels, rows and columns."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtrit

from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.sensor.documents import Interval


@dataclass(frozen=True)
class Temporal:
    """Variances of the recorded values in DN^2, without the frames' offsets."""

    pixel: float
    row: float
    column: float
    total_ci: Interval
    row_ci: Interval

    @property
    def total(self) -> float:
        return self.pixel + self.row + self.column


def measure_temporal(darks: list[Survey], total: Array) -> Temporal:
    """An analysis of variance between frames, into offsets, rows, columns and pixels."""
    count, (height, width), period = len(darks), total.shape, darks[0].frame.period
    squares = np.sum([dark.row_squares for dark in darks], axis=0, dtype=float)
    shared = np.einsum("ij,ij->i", total, total, dtype=float) / count
    by_row = (squares - shared) / ((count - 1) * width)
    offsets = np.var([dark.tile for dark in darks], axis=0, ddof=1).mean()
    rows = np.var([dark.rows for dark in darks], axis=0, ddof=1).mean()
    columns = np.var([dark.columns for dark in darks], axis=0, ddof=1).mean()
    pixel = (by_row.mean() - offsets - rows - columns) / (1 - 1 / width - 1 / height)
    rows, columns = rows * height / (height - period), columns * width / (width - period)
    row, column = max(rows - pixel / width, 0), max(columns - pixel / height, 0)

    # The error shows in the scatter between rows, and between frames where the sensor drifts.
    drift = np.array([dark.sigma_dn**2 for dark in darks])
    sampling = 6 / min(total.size, 512**2)  # of `sigma_dn` squared, relative, with heavy tails
    between = max(drift.var(ddof=1) - 2 * sampling * drift.mean() ** 2, 0) / count
    within = by_row.var(ddof=1) / height + 2 * columns**2 / ((count - 1) * width)
    margin = np.hypot(1.96 * np.sqrt(within), stdtrit(count - 1, 0.975) * np.sqrt(between))
    freedom, variance = (count - 1) * (height - period), pixel + row + column
    low, high = rows * freedom / chdtri(freedom, [0.025, 0.975]) - pixel / width
    return Temporal(pixel, row, column, (variance - margin, variance + margin), (low, high))
