"""From what a profile stores to the sensor's state at a calibrated ISO."""

import math
from dataclasses import dataclass, field

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.window import Window
from sied_synth.sensor.dark_bank import DarkBank
from sied_synth.sensor.dark_current import DarkCurrent
from sied_synth.sensor.documents import Camera, IsoProfile
from sied_synth.sensor.effects import CameraEffects
from sied_synth.sensor.gain_surface import gain_map
from sied_synth.sensor.readout import Readout
from sied_synth.sensor.state import SensorState, WeightedMap

_DRIFT_SIGMAS = 2.33  # of the sampling error: noise alone passes for drift once in a hundred


@dataclass(frozen=True)
class IsoArrays:
    """What a profile stores for one ISO besides its figures, in DN before rounding."""

    fixed: Array
    """(H, W) float16: the fixed pattern, without black."""
    pixels: Array | None = None
    """This and the next two are the arrays of a `DarkBank`."""
    rows: Array | None = None
    columns: Array | None = None
    noise: Array | None = None
    """(H, W) float16: each pixel's variance over an ordinary one's. A dead pixel has 0."""
    readout: Array | None = None
    """The rows of a `Readout`."""

    def present(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True)
class SharedEffects:
    """What all ISOs have in common."""

    figures: CameraEffects = field(default_factory=CameraEffects)
    dark_current_e_per_s: Array | None = None


def calibrated_state(
    camera: Camera, entry: IsoProfile, arrays: IsoArrays, shared: SharedEffects | None = None
) -> SensorState:
    """At the darks' own time and temperature. The gain is NaN until one has been measured."""
    shared, own, analog = shared or SharedEffects(), entry.effects, entry.analog
    common, period, fit = shared.figures, len(camera.pattern), shared.figures.dark_current
    darks = readout = dark_current = None
    if arrays.pixels is not None and arrays.rows is not None and arrays.columns is not None:
        darks = DarkBank(arrays.pixels, arrays.rows, arrays.columns, analog.pixel_sigma_dn)
    if arrays.readout is not None and own.readout:
        readout = Readout(arrays.readout, own.readout)
    if shared.dark_current_e_per_s is not None and fit and entry.exposure_s is not None:
        dark_current = DarkCurrent(fit, shared.dark_current_e_per_s, fit.mean_e_per_s)
    dark_offsets = np.reshape(entry.colour_bias_dn, (-1, period, period))
    # An interval of 95% is four standard errors wide.
    least_gain, most_gain = entry.gain_ci or (1, 1)
    least_read, most_read = entry.read_sigma_ci
    return SensorState(
        camera=camera,
        iso=entry.iso,
        exposure_s=entry.exposure_s,
        temperature_c=own.temperature_c,
        gain_dn_per_e=entry.gain_dn_per_e or math.nan,
        gain_map=gain_map(common.gain_surface, camera) if common.gain_surface else None,
        filter_taps=tuple(common.filter_taps),
        black_dn=np.reshape(entry.black_dn, (period, period)),
        analog_black_dn=np.reshape(analog.black_dn, (period, period)),
        stated_black_dn=own.stated_black_dn,
        white_dn=own.white_dn or camera.white_dn,
        saturation_dn=entry.saturation_dn,
        readout=readout,
        pattern=(WeightedMap(arrays.fixed, 1.0),),
        pattern_mean_dn=own.pattern_mean_dn,
        fixed_sigma_dn=entry.fixed_sigma_dn,
        usable_area=Window(*common.usable_area or (0, 0, camera.width, camera.height), period),
        live_map=arrays.noise if own.dead_pixels else None,
        pixel_sigma_dn=analog.pixel_sigma_dn,
        noise_maps=() if arrays.noise is None else (WeightedMap(arrays.noise, 1.0),),
        row_sigma_dn=analog.row_sigma_dn,
        column_sigma_dn=analog.column_sigma_dn,
        tukey_lambda=entry.tukey_lambda,
        darks=darks,
        offset_sigma_dn=entry.offset_sigma_dn,
        drift_sigma_dn=drift_sigma_dn(camera, entry),
        dark_offsets_dn=dark_offsets,
        dark_current=dark_current,
        seconds_in_darks=(
            dark_current.seconds(entry.exposure_s or 0, own.temperature_c) if dark_current else 0.0
        ),
        added_seconds=0.0,
        black_error_dn=entry.offset_sigma_dn / math.sqrt(entry.darks or 1),
        gain_error_share=(most_gain - least_gain) / (most_gain + least_gain) / 2,
        read_variance_error_dn2=(most_read**2 - least_read**2) / 4,
        unmodelled=tuple(own.unmodelled),
    )


def drift_sigma_dn(camera: Camera, entry: IsoProfile) -> float:
    """The scatter of the darks' means beyond what their noise explains. 0 unless that is clear."""
    analog, means = entry.analog, np.mean(entry.colour_bias_dn, axis=1)
    explained = analog.row_sigma_dn**2 / camera.height + analog.column_sigma_dn**2 / camera.width
    explained += entry.read_sigma_dn**2 / (camera.width * camera.height)
    measured = float(means.var(ddof=1))
    # The cube root of a sample variance is nearly Gaussian (Wilson and Hilferty).
    spread = math.sqrt(2 / (9 * (len(means) - 1)))
    by_chance = explained * (1 - spread**2 + _DRIFT_SIGMAS * spread) ** 3
    return math.sqrt(measured - explained) if measured > by_chance else 0.0
