"""Photons to digital numbers, one physical step at a time, in plain NumPy."""

from typing import TYPE_CHECKING

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.simulation.stages import Levels, Readout, multiply_signal

if TYPE_CHECKING:
    from sied_synth.simulation.camera import SimulatedCamera


def expose(
    camera: "SimulatedCamera",
    electrons: Array | float,
    iso: int,
    rng: np.random.Generator,
    exposure_s: float,
    temperature_c: float | None,
) -> Array:
    """The (H, W) uint16 mosaic that the camera records. Its `capture` has the arguments."""
    levels = camera.levels(iso)
    analog_dn = camera.analog_offset_dn(iso)
    collected_e = _collect(camera, _as_light(camera, electrons), exposure_s, temperature_c, rng)
    if collected_e is not None:
        analog_dn += camera.amplify(collected_e, iso)
    _add_read_noise(camera, analog_dn, iso, rng)
    for trait in camera.traits:
        analog_dn = trait.scale(analog_dn, camera.grid, levels)
    values_dn = _convert(camera, analog_dn, levels)
    if camera.traits:
        values_dn = _process(camera, values_dn, iso, Readout(camera.grid, levels, exposure_s))
    return values_dn.astype(np.uint16)


def _as_light(camera: "SimulatedCamera", electrons: Array | float) -> Array:
    """The light as an array that broadcasts over the sensor."""
    try:
        # A plain number takes the sensitivity map's precision, as it does in a product.
        is_plain_number = type(electrons) in (int, float)
        light_e = np.asarray(electrons, np.float32 if is_plain_number else None)
        np.broadcast_to(light_e, camera.grid.shape)
        if light_e.dtype.kind not in "biuf":
            raise ValueError(f"it holds {light_e.dtype}")
    except ValueError as error:
        raise InputError(
            f"electrons must be a number, or an array of numbers of shape {camera.grid.shape}."
        ) from error
    return light_e


def _collect(
    camera: "SimulatedCamera",
    light_e: Array,
    exposure_s: float,
    temperature_c: float | None,
    rng: np.random.Generator,
) -> Array | None:
    """(H, W) electrons from light and dark current, with shot noise. None if none can arise."""
    dark_e = exposure_s * camera.dark_current_e_per_s(temperature_c)
    has_dark_current = np.any(dark_e)
    if not (has_dark_current or np.any(light_e)):
        return None
    for trait in camera.traits:
        light_e = trait.transmit(light_e, camera.grid)
    mean_e = light_e * camera.response
    try:
        if has_dark_current:
            if light_e.min() < 0:  # the sum would hide it from the sampler's own check
                raise ValueError("negative light")
            mean_e = mean_e + dark_e
        return np.asarray(rng.poisson(mean_e))
    except ValueError as error:
        raise InputError(
            f"electrons runs from {light_e.min():g} to {light_e.max():g}. Expected finite "
            "numbers from 0 up, and under 1e18 with the dark current."
        ) from error


def _add_read_noise(
    camera: "SimulatedCamera", analog_dn: Array, iso: int, rng: np.random.Generator
) -> None:
    """Add, in place, the noise of each pixel, each row, each column and the whole frame."""
    digital_gain = camera.digital_gain(iso)  # which multiplies the noise later
    sigma_dn = camera.pixel_sigma_dn(iso) / digital_gain
    pixel_sigma_dn: Array | float = sigma_dn
    for trait in camera.traits:
        pixel_sigma_dn = pixel_sigma_dn * trait.read_noise_factor(camera.grid)
    if camera.tail_dof is None:
        analog_dn += pixel_sigma_dn * rng.standard_normal(camera.grid.shape, np.float32)
    else:
        to_unit_variance = np.sqrt(1 - 2 / camera.tail_dof)
        scale_dn = pixel_sigma_dn * to_unit_variance
        analog_dn += scale_dn * rng.standard_t(camera.tail_dof, camera.grid.shape)
    analog_dn += rng.normal(0, camera.row_sigma_dn(iso) / digital_gain, (camera.height, 1))
    analog_dn += rng.normal(0, camera.column_share * sigma_dn, camera.width)
    analog_dn += rng.normal(0, camera.offset_share * sigma_dn)


def _convert(camera: "SimulatedCamera", analog_dn: Array, levels: Levels) -> Array:
    """The ADC: round to the nearest of its values, from 0 to saturation."""
    step_dn = camera.adc_step_dn
    if step_dn == 1:
        return np.asarray(np.rint(analog_dn).clip(0, levels.saturation_dn))
    codes = np.rint(analog_dn / step_dn).clip(0, levels.saturation_dn // step_dn)
    return np.asarray(step_dn * codes)


def _process(camera: "SimulatedCamera", values_dn: Array, iso: int, readout: Readout) -> Array:
    """The digital steps, each with its own rounding, and then the limits of the file."""
    if camera.digital_gain(iso) != 1:
        values_dn = multiply_signal(values_dn, camera.digital_gain(iso), readout.levels)
    for trait in camera.traits:
        values_dn = trait.process(values_dn, readout)
    return np.asarray(values_dn.clip(0, readout.levels.stated_white_dn))
