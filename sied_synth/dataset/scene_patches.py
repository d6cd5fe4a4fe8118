"""Patches from all over a scene's exposure, and how their noise compares with the profile's."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.patch_noise import HIGH, PATCH, cosine_transform, quietest
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState

_U, _V = np.indices((PATCH, PATCH))
_TEXTURE_BAND = (_U * _V > 0) & (_U + _V >= 4) & ~HIGH  # clear of smooth shapes and of row noise
_PATCHES = 1000  # give the variance to 2%, in a few milliseconds at any size of frame
_QUIET_SHARE = 0.2  # of the patches at each level: the rest may hold texture
_MOST_TEXTURE = 0.15  # of a level's variance, for it to count
_BRIGHTEST = 0.7  # of saturation: above that, sensors compress their noise
_ROUNDING_ALONE_DN2 = 0.15  # rounding gives 1/12, and no sensor's lit frame has so little
_UNCLIPPED_SIGMAS = 3
_LONG_S = 1


@dataclass(frozen=True)
class Patches:
    """Arrays are (places, CFA positions), with two more axes for a patch's pixels."""

    signal: Array
    """In DN above black and the fixed pattern."""
    unsaturated: Array
    electrons: Array
    shot_dn2: Array
    """The shot noise that the profile expects."""
    sensor: SensorState
    may_be_smoothed: bool
    """Some cameras clamp or average neighbouring pixels in long exposures alone."""

    @classmethod
    def of(cls, image: SensorImage, exposure_s: float | None) -> "Patches":
        """Images of one size get the same places."""
        sensor, period = image.sensor, image.sensor.period
        down, across = (side // (PATCH * period) for side in image.values.shape)
        count = min(down * across, _PATCHES // period**2)
        places = np.random.default_rng(0).choice(down * across, count, replace=False)
        steps = period * np.arange(PATCH)
        y, x = (PATCH * period * each[:, None] for each in np.divmod(places, max(across, 1)))
        in_tile_y, in_tile_x = np.divmod(np.arange(period**2), period)
        rows = (y + in_tile_y)[..., None, None] + steps[:, None]
        columns = (x + in_tile_x)[..., None, None] + steps
        signal = image.signal_at(rows, columns).astype(np.float32)
        gain = np.full(signal.shape[:2], sensor.gain_dn_per_e)
        if sensor.gain_map is not None:
            gain *= image.window.cut(sensor.gain_map)[rows[..., 4, 0], columns[..., 0, 4]]
        top_dn = _BRIGHTEST * (sensor.saturation_dn - sensor.mean_black_dn)
        electrons = signal.mean(axis=(2, 3), dtype=float).clip(0) / gain.clip(1e-9)
        shot_dn2 = electrons * gain**2 * sensor.filter_power
        unsaturated, smoothed = signal.max(axis=(2, 3)) < top_dn, (exposure_s or 0) > _LONG_S
        return cls(signal, unsaturated, electrons, shot_dn2, sensor, smoothed)

    @property
    def means(self) -> Array:
        return np.asarray(self.signal.mean(axis=(2, 3), dtype=float))

    @property
    def read_dn2(self) -> float:
        return self.sensor.read_variance_dn2

    @property
    def fine_dn2(self) -> Array:
        """The variance from pixel to pixel: noise, and the finest texture."""
        steps = np.diff(np.diff(self.signal, axis=2), axis=3)
        return np.asarray((steps**2).mean(axis=(2, 3)) / 4)

    @property
    def measurable(self) -> Array:
        """Neither end of the sensor's range cuts off their noise."""
        if not self.sensor.clips:
            return self.unsaturated
        floor_dn = _UNCLIPPED_SIGMAS * np.sqrt(self.shot_dn2 + self.read_dn2)
        return np.asarray(self.unsaturated & (self.means > floor_dn))


@dataclass(frozen=True)
class NoiseLevels:
    """For each level of light that has patches without texture, from the dimmest."""

    electrons: Array
    ratios: Array
    """The measured variance over the expected."""
    read_shares: Array
    """Of the expected variance."""
    colour_correlation: float
    """Between neighbouring pixels of two colours. Noise has none, and a picture's grain has."""


def noise_levels(
    patches: Patches, values: Array, expected_dn2: Array, usable: Array
) -> NoiseLevels:
    """`values` are the patches' own, or what is left of them, and should have this variance."""
    sensor = patches.sensor
    spectra = cosine_transform(values)
    spectra /= np.sqrt(expected_dn2[..., None, None] * _filter_spectrum(sensor), dtype=np.float32)
    chosen = spectra[usable]
    electrons, ratios, _, texture = quietest(
        patches.electrons[usable], chosen[:, _TEXTURE_BAND], chosen[:, HIGH], _QUIET_SHARE
    )
    usual_dn2 = electrons * sensor.gain_dn_per_e**2 * sensor.filter_power + patches.read_dn2
    clean = (texture < _MOST_TEXTURE * ratios) & (ratios * usual_dn2 > _ROUNDING_ALONE_DN2)
    shares = patches.read_dn2 / usual_dn2[clean]
    return NoiseLevels(
        electrons[clean], ratios[clean], shares, _colour_correlation(spectra, usable)
    )


def _filter_spectrum(sensor: SensorState) -> Array:
    """(8, 8), with a mean of about 1: how a camera that mixes neighbours shapes white noise."""
    angles = np.pi * np.arange(PATCH) / (PATCH * sensor.period)
    power = np.zeros((PATCH, PATCH))
    for (x, y, weight), (other_x, other_y, other) in product(sensor.filter_taps, repeat=2):
        if (x - other_x) % sensor.period == (y - other_y) % sensor.period == 0:
            down, across = np.cos(angles * (y - other_y)), np.cos(angles * (x - other_x))
            power += weight * other * np.outer(down, across)
    return (power / sensor.filter_power).clip(0.01) if sensor.filter_taps else power + 1


def _colour_correlation(spectra: Array, usable: Array) -> float:
    """Of a CFA tile's first pixel with the next across and down, in the smoothest places."""
    period = round(spectra.shape[1] ** 0.5)
    if period == 1 or not (places := usable[:, [0, 1, period]].all(axis=1)).any():
        return 0.0
    three = spectra[places][:, [0, 1, period]].reshape(-1, 3, PATCH**2)[..., _TEXTURE_BAND.ravel()]
    power = (three**2).sum(axis=2)
    smooth = power.sum(axis=1) <= np.quantile(power.sum(axis=1), _QUIET_SHARE)
    unit = three[smooth] / np.sqrt(power[smooth] + 1e-12)[..., None]
    return float((unit[:, :1] * unit[:, 1:]).sum(axis=2).mean())
