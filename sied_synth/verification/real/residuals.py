"""A real frame beside synthetic twins, and the noise in each.

A twin is the brighter frame, darkened as a sample is. The same filter then takes the picture out
of the real frame and of its twins, so whatever it does to the noise it does to both. The profile
only weights the pixels, so a wrong profile can't make the two look alike.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.image import SensorImage
from sied_synth.synthesis.sample import Recipe, applied_terms, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.verification.real.pairing import (
    BLACK_TOLERANCE,
    LIGHTING_TOLERANCE,
    MOST_KEPT,
    Pair,
)

# A second twin shows how far apart two frames of a kind lie. More sharpen a small frame's figures.
_LEAST_TWINS, _MOST_TWINS, _TWIN_PIXELS = 2, 5, 500_000
_BOX_SIDE, _MONO_BOX_SIDE = 9, 5  # both hold about 25 pixels of one colour
_BOX_PIXELS = 25
_MOST_TEXTURE = 0.25  # of the noise's variance, so that a slight shift or blur does no harm
_SOURCE_NOISE_MARGIN = 2  # noise alone seldom doubles the power in a box
_MISMATCH_SIGMAS = 6
_WILD_SIGMAS = 5
_FAINT_STEPS = 0.6  # above this sigma, rounding moves a mean by under a thousandth of a step
_OFFSET_TRIALS = 6  # find an offset to 2% of the noise
_HOT_SIGMAS = 2  # a weaker pattern holds a fitted dark's own noise, and must not weight its pixels
_HOT_PIXEL_ERROR = 0.25  # a hot pixel's level changes by about this share from day to day


@dataclass(frozen=True, eq=False)
class Residuals:
    """Arrays are (9, height, width). With one more axis: the real frame, then its twins."""

    values: Array
    """In DN, as recorded."""
    noise: Array
    """Less the local mean, over the expected sigma. It is 0 where a pixel is not `used`."""
    used: Array
    """1 where the picture is smooth, unsaturated, and the same in both."""
    excess: Array
    """The real pixel's squared noise less its twins'."""
    twins_excess: Array
    """The same for one twin against another, scaled to scatter as much as `excess` should."""
    read_share: Array
    """Of the expected variance."""
    shot_share: Array
    """Of the expected variance: the shot noise that synthesis adds to the source's."""
    variance_dn2: Array
    step_dn: float
    light_dn: Array
    dark_signal_dn: Array
    level_difference_dn: Array
    """The real frame's local mean less its twins'."""
    unmatched: Array
    """Counts pixels that stand out in one frame alone: real against twin, and twin against twin."""
    colours: Array
    """(height, width): 0, 1 and 2 for red, green and blue."""


class _LocalMean:
    """The mean of the nearby pixels of the same colour, within each window."""

    def __init__(self, colours: Array, side: int) -> None:
        self._side = side
        self._masks = [(colours == colour).astype(np.float32) for colour in np.unique(colours)]
        counts = sum(mask * self._box(mask[None])[0] for mask in self._masks)
        self._per_count, self._per_area = 1 / counts, 1 / self._box(np.ones_like(counts)[None])

    def __call__(self, stack: Array) -> Array:
        total = sum(self._box(stack * mask) * mask for mask in self._masks)
        return np.asarray(total * self._per_count)

    def of_all_colours(self, stack: Array) -> Array:
        return np.asarray(self._box(stack) * self._per_area)

    def _box(self, stack: Array) -> Array:
        sums, size = np.empty(stack.shape, np.float32), (self._side, self._side)
        for window, out in zip(stack, sums, strict=True):
            cv2.boxFilter(window, -1, size, out, normalize=False, borderType=cv2.BORDER_CONSTANT)
        return sums


def residuals_of(pair: Pair, noise_model: str, seed: int) -> Residuals:
    real, sensor = pair.real, pair.real.sensor
    colours = real.colours
    local_mean = _LocalMean(colours, _MONO_BOX_SIDE if sensor.period == 1 else _BOX_SIDE)
    read_sigma_dn = math.sqrt(sensor.read_variance_dn2)

    offsets_dn = np.zeros(len(real.windows)) if pair.source else _offsets_of_dark(pair, noise_model)
    count = min(max(_TWIN_PIXELS // real.values.size, _LEAST_TWINS), _MOST_TWINS)
    seeds = range(_MOST_TWINS * seed, _MOST_TWINS * seed + (count if pair.source else _LEAST_TWINS))
    twins = [_twin(pair, noise_model, each, offsets_dn) for each in seeds]
    values = np.stack([real.values, *([image.values for image in twin] for twin in twins)])
    levels = values - np.float32(round(sensor.mean_black_dn))
    means = np.stack([local_mean(each) for each in levels])
    detail = levels - means

    dark_signal = levels[1] - np.stack([image.signal() for image in twins[0]])
    pattern_power = (dark_signal - local_mean(dark_signal)) ** 2
    read = np.stack([np.broadcast_to(sensor.dark_variance_dn2(w), w.shape) for w in real.windows])
    model_adds = applied_terms(noise_model, sensor).pixel_variance_dn2 - sensor.pixel_sigma_dn**2
    read = (read + sensor.rounding_variance_dn2 + model_adds).astype(np.float32)
    if real.fitted:  # the noise map holds some of these pixels' own noise
        read = local_mean(read)
    gain = np.full((1, 1, 1), sensor.gain_dn_per_e * sensor.filter_power, np.float32)
    if sensor.gain_map is not None:
        gain = gain * np.stack([window.cut(sensor.gain_map) for window in real.windows])

    light, texture, usable, kept_share = _picture(pair, local_mean, read, gain)
    variance = read + gain * light
    difference = means[0] - means[1:].mean(axis=0)
    allowed = _MISMATCH_SIGMAS * np.sqrt(variance * np.float32(2 / _BOX_PIXELS))
    allowed += LIGHTING_TOLERANCE * light + BLACK_TOLERANCE * read_sigma_dn
    used = (usable & (abs(difference) < allowed)).astype(np.float32)

    weight = used / (variance + (pattern_power - _HOT_SIGMAS**2 * variance).clip(0))
    noise = (detail * np.sqrt(weight)).clip(-_WILD_SIGMAS, _WILD_SIGMAS)
    # A hot pixel has little weight, so its neighbours would leave the noise a mean.
    noise -= used * (noise.sum(axis=(1, 2, 3), keepdims=True) / max(used.sum(), 1))
    excess = noise[0] ** 2 - (noise[1:] ** 2).mean(axis=0)
    if pair.source:  # where the real frame has a little more light, it has more shot noise
        excess -= gain * weight * difference
    # Edges that have moved a little must not count as hot pixels.
    limit = _WILD_SIGMAS**2 * (2 * variance + _HOT_PIXEL_ERROR**2 * pattern_power + 4 * texture)
    unmatched = np.stack([(detail[n] - detail[1]) ** 2 > limit for n in (0, 2)])
    return Residuals(
        values=values,
        noise=noise,
        used=used,
        excess=excess,
        twins_excess=(noise[2] ** 2 - noise[1] ** 2)
        * np.float32(math.sqrt(0.5 + 0.5 / len(twins))),
        read_share=read * weight,
        shot_share=(1 - kept_share) * gain * light * weight,
        variance_dn2=variance,
        step_dn=sensor.step_dn,
        light_dn=light,
        dark_signal_dn=dark_signal + np.float32(round(sensor.mean_black_dn) - sensor.mean_black_dn),
        level_difference_dn=difference + offsets_dn.astype(np.float32)[:, None, None],
        unmatched=unmatched.astype(np.float32),
        colours=colours,
    )


def _offsets_of_dark(pair: Pair, noise_model: str) -> Array:
    """How far each window lies from black. Twins get that too, since it changes how they round.

    Where the noise is under one step, a mean doesn't follow its offset evenly. So the offset is
    found by trial, halving the range in which it lies.
    """
    real, sensor = pair.real, pair.real.sensor
    sigma_dn = math.sqrt(sensor.read_variance_dn2)
    if sensor.analog_variance_dn2 > (_FAINT_STEPS * sensor.step_dn) ** 2:
        return np.asarray(real.blocks.mean(axis=1).clip(-sigma_dn, sigma_dn))
    offsets_dn, wanted = np.zeros(len(real.windows)), real.values.mean(axis=(1, 2))
    for trial in range(1, _OFFSET_TRIALS + 1):
        means = [image.values.mean() for image in _twin(pair, noise_model, 0, offsets_dn)]
        offsets_dn += np.sign(wanted - means) * sigma_dn / 2**trial
    return offsets_dn


def _twin(pair: Pair, noise_model: str, seed: int, offsets_dn: Array) -> list[SensorImage]:
    """One seed for all the windows gives them one frame's row and column noise."""
    target, twin = pair.real.sensor.without_drift(), []
    images = (pair.source or pair.real).images
    for image, scales, offset_dn in zip(images, pair.scales.tolist(), offsets_dn, strict=True):
        # At a scale of 0, nothing is left of a dark's own pixels.
        source = Source(image, noiseless=not pair.source)
        shift_dn = np.full(target.black_dn.shape, offset_dn) if offset_dn else None
        made = {
            scale: synthesise(
                Recipe(target, scale, seed, noise_model, None, shift_dn), source
            ).image
            for scale in set(scales)
        }
        twin.append(made[scales[0]])
        if len(made) > 1:
            values = np.choose(pair.real.colours, [made[scale].values for scale in scales])
            twin[-1] = replace(twin[-1], values=values)
    return twin


def _picture(
    pair: Pair, local_mean: _LocalMean, read: Array, gain: Array
) -> tuple[Array, Array, Array, Array]:
    """From the source: the light, its texture's power, where it is usable, and the share kept."""
    source, none = pair.source, np.zeros_like(read)
    if not source:
        return none, none, none == 0, none[:, :1, :1]
    scales = pair.scales.astype(np.float32)[:, pair.real.colours]
    scaled = scales * source.signal
    smooth = local_mean(scaled)
    light, power = smooth.clip(0), (scaled - smooth) ** 2
    kept_share = scales * np.float32(source.sensor.gain_dn_per_e / pair.real.sensor.gain_dn_per_e)
    brought = scales**2 * np.float32(source.sensor.read_variance_dn2) + kept_share * gain * light
    allowed = _MOST_TEXTURE * (read + gain * light) + _SOURCE_NOISE_MARGIN * brought
    saturated = source.values >= source.sensor.saturation_dn
    saturated |= pair.real.values >= pair.real.sensor.saturation_dn
    rough = local_mean.of_all_colours(power / allowed + np.float32(_BOX_SIDE**2 + 1) * saturated)
    usable = (rough < 1) & (kept_share.mean(axis=(1, 2), keepdims=True) <= MOST_KEPT)
    return light, local_mean.of_all_colours(power), usable, kept_share
