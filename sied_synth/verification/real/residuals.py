"""A real frame beside synthetic twins, and the noise in each.

A twin is the brighter frame, darkened as a sample is. The same filter then takes the picture out
of the real frame and of its twins, so whatever it does to the noise it does to both. The profile
only weights the pixels, so a wrong profile can't make the two look alike.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, colour_index, tile_over
from sied_synth.sensor.image import SensorImage
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.verification.real.pairing import BLACK_TOLERANCE, LIGHTING_TOLERANCE, Pair

TWINS = 2
"""A second twin shows how far apart two frames of the same kind lie."""
_BOX_SIDE, _MONO_BOX_SIDE = 9, 5  # both hold about 25 pixels of one colour
_BOX_PIXELS = 25
_MOST_TEXTURE = 0.25  # of the noise's variance, so that a slight shift or blur does no harm
_SOURCE_NOISE_MARGIN = 2  # noise alone seldom doubles the power in a box
_MISMATCH_SIGMAS = 6
_WILD_SIGMAS = 5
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
    read_share: Array
    """Of the expected variance."""
    shot_share: Array
    """Of the expected variance: the shot noise that synthesis adds to the source's."""
    variance_dn2: Array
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
    pattern = sensor.camera.pattern
    colours = tile_over(colour_index(pattern), real.values.shape[1:])
    local_mean = _LocalMean(colours, _MONO_BOX_SIDE if pattern == MONO else _BOX_SIDE)
    read_sigma_dn = math.sqrt(sensor.read_variance_dn2)

    # A dark's own offset is given to its twins, since it changes how faint noise is rounded.
    offset_dn = (
        0.0 if pair.source else float(np.clip(real.blocks.mean(), -read_sigma_dn, read_sigma_dn))
    )
    twins = [_twin(pair, noise_model, TWINS * seed + n, offset_dn) for n in range(TWINS)]
    values = np.stack([real.values, *([image.values for image in twin] for twin in twins)])
    levels = values - np.float32(round(sensor.mean_black_dn))
    means = np.stack([local_mean(each) for each in levels])
    detail = levels - means

    dark_signal = levels[1] - np.stack([image.signal() for image in twins[0]])
    pattern_power = (dark_signal - local_mean(dark_signal)) ** 2
    read = np.stack([np.broadcast_to(sensor.dark_variance_dn2(w), w.shape) for w in real.windows])
    read = (read + sensor.rounding_variance_dn2).astype(np.float32)
    gain = np.full((1, 1, 1), sensor.gain_dn_per_e * sensor.filter_power, np.float32)
    if sensor.gain_map is not None:
        gain = gain * np.stack([window.cut(sensor.gain_map) for window in real.windows])

    light, texture, usable, kept_share = _picture(pair, local_mean, read, gain)
    variance = read + gain * light
    difference = means[0] - means[1:].mean(axis=0)
    allowed = _MISMATCH_SIGMAS * np.sqrt(variance * np.float32(2 / _BOX_PIXELS))
    allowed += LIGHTING_TOLERANCE * light + BLACK_TOLERANCE * read_sigma_dn
    used = (usable & (abs(difference) < allowed)).astype(np.float32)

    weight = used / (variance + pattern_power)
    noise = (detail * np.sqrt(weight)).clip(-_WILD_SIGMAS, _WILD_SIGMAS)
    excess = noise[0] ** 2 - (noise[1:] ** 2).mean(axis=0)
    if pair.source:  # where the real frame has a little more light, it has more shot noise
        excess -= gain * weight * _mean_by_colour(difference, used, colours)
    # Edges that have moved a little must not count as hot pixels.
    limit = _WILD_SIGMAS**2 * (2 * variance + _HOT_PIXEL_ERROR**2 * pattern_power + 4 * texture)
    unmatched = np.stack([(detail[n] - detail[1]) ** 2 > limit for n in (0, 2)])
    return Residuals(
        values=values,
        noise=noise,
        used=used,
        excess=excess,
        read_share=read * weight,
        shot_share=(1 - kept_share) * gain * light * weight,
        variance_dn2=variance,
        light_dn=light,
        dark_signal_dn=dark_signal + np.float32(round(sensor.mean_black_dn) - sensor.mean_black_dn),
        level_difference_dn=difference + np.float32(offset_dn),
        unmatched=unmatched.astype(np.float32),
        colours=colours,
    )


def _mean_by_colour(stack: Array, used: Array, colours: Array) -> Array:
    """For each pixel, the mean of the used pixels of its colour in its window."""
    masks = np.equal.outer(np.arange(3), colours.ravel()).astype(np.float32)
    sums, counts = (
        np.einsum("wp,cp->wc", each.reshape(len(used), -1), masks) for each in (stack * used, used)
    )
    return np.asarray((sums / counts.clip(1))[:, colours])


def _twin(pair: Pair, noise_model: str, seed: int, offset_dn: float) -> list[SensorImage]:
    """One seed for all the windows gives them one frame's row and column noise."""
    target, twin = pair.real.sensor.without_drift(), []
    shift_dn = np.full(target.black_dn.shape, offset_dn) if offset_dn else None
    for image, scale in zip((pair.source or pair.real).images, pair.scales.tolist(), strict=True):
        # At a scale of 0, nothing is left of a dark's own pixels.
        source = Source(image, noiseless=not pair.source)
        recipe = Recipe(target, scale, seed, noise_model, black_shift_dn=shift_dn)
        twin.append(synthesise(recipe, source).image)
    return twin


def _picture(
    pair: Pair, local_mean: _LocalMean, read: Array, gain: Array
) -> tuple[Array, Array, Array, Array]:
    """From the source: the light, its texture's power, where it is usable, and the share kept."""
    source, none = pair.source, np.zeros_like(read)
    if not source:
        return none, none, none == 0, none[:, :1, :1]
    scales = pair.scales.astype(np.float32)[:, None, None]
    scaled = scales * source.signal
    smooth = local_mean(scaled)
    light, power = smooth.clip(0), (scaled - smooth) ** 2
    kept_share = scales * np.float32(source.sensor.gain_dn_per_e / pair.real.sensor.gain_dn_per_e)
    brought = scales**2 * np.float32(source.sensor.read_variance_dn2) + kept_share * gain * light
    allowed = _MOST_TEXTURE * (read + gain * light) + _SOURCE_NOISE_MARGIN * brought
    saturated = source.values >= source.sensor.saturation_dn
    saturated |= pair.real.values >= pair.real.sensor.saturation_dn
    rough = local_mean.of_all_colours(power / allowed + np.float32(_BOX_SIDE**2 + 1) * saturated)
    return light, local_mean.of_all_colours(power), rough < 1, kept_share
