"""Darkening one frame by a given scale."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np

from sied_synth.arguments import finite_number, one_of, whole_number
from sied_synth.errors import InputError
from sied_synth.frames.fields import MAX_ISO
from sied_synth.frames.frame import Frame, need_frame, with_valid_fields
from sied_synth.frames.scenes import Split
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.synthesis.moments import noise_profile
from sied_synth.synthesis.sample import Recipe, Sample, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.thinning import max_scale

_SHADOWS = 0.001  # the darkest share of the pixels; a few dead ones are no shadow
_MOST_THREADS = 1024


def darken(
    frame: Frame,
    profile: ProfileArgument,
    scale: float,
    iso: int | None = None,
    seed: int = 0,
    threads: int = 1,
    noise: str = "calibrated",
    split: Split | None = None,
    exposure_s: float | None = None,
    temperature_c: float | None = None,
) -> Frame:
    """Make the frame that the camera would have recorded in less light.

    Parameters
    ----------
    frame : Frame
        A capture by the profile's camera, or a crop of one. It must state its ISO.
    profile : Profile or path
    scale : float
        Multiplies the DN above black, whatever the ISO. It is the bracket of the paper's Eq. 1.
    iso : int, optional
        Of the result. The default is the frame's.
    seed : int
        The same seed gives the same noise at the same place on the sensor, so use a new one for
        each frame.
    threads : int
        They change the speed, and no value.
    noise : {"calibrated", "poisson-gaussian", "eld", "paper"}
        The noise model. The last three are published ones, for comparison.
    split : {"train", "test"}, optional
        Use only the darks that are set aside for that split.
    exposure_s, temperature_c : float, optional
        Of the result. They set its dark current, where the profile has measured that, and don't
        change its light. The defaults are the frame's, or else the darks'.

    Returns
    -------
    Frame
        With the measured black, and the same size and place on the sensor.

    Raises
    ------
    InputError
        If the frame is from another camera, if the profile doesn't support the ISO, or if the
        frame's own noise would make the result noisier than a real capture. In the last case the
        message gives the largest scale that works.

    Examples
    --------
    >>> frame = ss.read_frame("scenes/long/coffee.dng")
    >>> ss.darken(frame, "profile", scale=0.01, iso=6400).iso
    6400
    """
    frame, sensor = need_frame(frame), as_profile(profile).sensor
    iso = frame.need_iso() if iso is None else whole_number("iso", iso, 1, MAX_ISO)
    source = Source(SensorImage.of(frame, sensor.state_of(frame)), frame.name)
    source = source.with_neutral_lamps(frame.white_balance or sensor.camera.white_balance)
    tags = frame if exposure_s is None else replace(frame, exposure_s=exposure_s)
    tags = tags if temperature_c is None else replace(tags, temperature_c=temperature_c)
    recipe = Recipe(
        target=sensor.state_at(iso, tags.exposure_s, tags.temperature_c),
        scale=finite_number("scale", scale, 0),
        seed=whole_number("seed", seed, 0),
        noise=noise,
        split=one_of("split", split, (*get_args(Split), None)),
    )
    if recipe.scale and source.is_clipped:
        raise InputError(
            f"{frame.name} is so dim that the camera has clipped its shadows, which would come out "
            "too bright. Use a brighter source."
        )
    most = source.max_scale(recipe.target)
    if recipe.scale > most:  # a source without shadows, such as a flat, may go further
        darkest_dn = recipe.scale * max(float(np.quantile(source.image.signal(), _SHADOWS)), 0)
        most = max_scale(source.image.sensor, recipe.target, darkest_dn)
    if recipe.scale > most and not math.isclose(recipe.scale, most):
        raise InputError(
            f"{frame.name} at ISO {frame.iso} can't be scaled by {scale:g} for ISO {iso}: "
            f"it would be noisier than a real capture. Use a scale up to {most:.3g}, or a "
            "brighter source."
        )
    sample = synthesise(recipe, source, whole_number("threads", threads, 1, _MOST_THREADS))
    return as_frame(sample, tags)


def as_frame(sample: Sample, like: Frame) -> Frame:
    """A sample as a capture, with the colours and place of the frame that it was made from."""
    sensor = sample.image.sensor
    return with_valid_fields(
        like,
        mosaic=sample.image.values,
        black_dn=sample.image.window.in_phase(sensor.black_dn),
        white_dn=sensor.white_dn,
        iso=sensor.iso,
        gain_db=None if like.gain_db is None else 20 * math.log10(sensor.iso / 100),
        provenance={},
        masked_black=None,
        noise_profile=noise_profile(sample.noise, sample.image.window),
    )
