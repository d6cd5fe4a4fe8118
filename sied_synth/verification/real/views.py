"""What a report shows of a real frame and its twin."""

from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.verification.real.frames import RealFrame
from sied_synth.verification.real.residuals import Residuals

_CROP_SIDE = 96
_LEVELS, _LEAST_PIXELS = 6, 1000  # a variance of fewer pixels is over 5% off
_FREQUENCIES = 12
_EDGE_SHARE = 0.02  # of the pixels at each end are too few to count as covering their level


@dataclass(frozen=True, eq=False)
class View:
    """Where an array's first axis has two entries, they are real and synthetic."""

    name: str
    electrons: tuple[float, ...]
    """The range of light in the pixels that were compared. Empty if there are none."""
    crops: Array
    """(2, height, width) DN above black, from the middle of the sensor."""
    histogram: Array
    """(3, n): values in DN above black, and the two shares of pixels."""
    transfer: Array
    """(3, n): signal in DN, and the two variances in DN^2."""
    row_spectrum: Array
    """(3, n): cycles a row, and the two powers of the rows' means in DN^2."""


def view_of(real: RealFrame, found: Residuals) -> View:
    sensor, used = real.sensor, found.used > 0
    light = found.light_dn[used]
    shares = np.linspace(_EDGE_SHARE, 1 - _EDGE_SHARE, _LEVELS + 1)
    edges = np.quantile(light[::11], shares) if light.size else np.zeros(0)
    noise_dn = found.noise[:2] * np.sqrt(found.variance_dn2)
    crops = found.values[:2, len(used) // 2, :_CROP_SIDE, :_CROP_SIDE] - sensor.mean_black_dn
    return View(
        name=real.name,
        electrons=tuple(edges[::_LEVELS] / sensor.gain_dn_per_e),
        crops=crops,
        histogram=_histogram(
            found.values[:2, used] if used.any() else found.values[:2], sensor.mean_black_dn
        ),
        transfer=_transfer(light, [each[used] for each in noise_dn], edges),
        row_spectrum=_row_spectrum(found, sensor.mean_black_dn),
    )


def _histogram(values: Array, black_dn: float) -> Array:
    counts = [np.bincount(each.ravel(), minlength=int(values.max()) + 1) for each in values]
    shares = np.array(counts) / values[0].size
    seen = np.flatnonzero(shares.any(axis=0))
    return np.vstack([np.arange(shares.shape[1]) - black_dn, shares])[:, seen[0] : seen[-1] + 1]


def _transfer(light: Array, noise_dn: list[Array], edges: Array) -> Array:
    level = np.searchsorted(edges[1:-1], light)
    counts = np.bincount(level)
    sums = np.array([np.bincount(level, each) for each in (light, *np.square(noise_dn))])
    return np.asarray(sums[:, counts >= _LEAST_PIXELS] / counts[counts >= _LEAST_PIXELS])


def _row_spectrum(found: Residuals, black_dn: float) -> Array:
    """Of the values less the light and the pattern, since the local mean would take slow rows."""
    sums = np.einsum("fwyx,wyx->fwy", found.values[:2].astype(np.float32), found.used)
    sums -= np.einsum("wyx,wyx->wy", found.light_dn + found.dark_signal_dn + black_dn, found.used)
    means = sums / found.used.sum(axis=2).clip(1)
    power = np.mean(abs(np.fft.rfft(means, norm="ortho")) ** 2, axis=1)
    rows = np.vstack([np.fft.rfftfreq(means.shape[-1]), power])[:, 1:]
    bands = np.array_split(rows, min(_FREQUENCIES, rows.shape[1]), axis=1)
    return np.transpose([band.mean(axis=1) for band in bands])
