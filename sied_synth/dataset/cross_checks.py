"""Whether a scene's exposures have the black and the noise that the profile gives their ISO.

These checks look for another camera or a wrong tag, which change the noise twofold or more. They
are blind on purpose to a profile that is a little off: `verify-kl` measures that. Where a scene
can't tell, as a very dim or wholly textured one, it passes.
"""

from dataclasses import dataclass

import numpy as np

from sied_synth.dataset.scene_patches import NoiseLevels, Patches, noise_levels
from sied_synth.frames.cfa import colour_index, tile_means
from sied_synth.frames.frame import Frame
from sied_synth.frames.pairs import stated_ratio
from sied_synth.frames.patch_noise import PATCH
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import BLACK_STEP_DN, SensorModel
from sied_synth.sensor.state import SensorState

# The factors by which shot noise's and read noise's variance may differ from the profile's.
_TOLERANCE = 1.65, 2.0  # one stop of ISO gives 2, and a gain that is a quarter off 1.33
_GUESSED_TOLERANCE = 3.0, 30.0  # at an unsupported ISO, which may repeat its neighbour's gain
_LEFT_BY_SMOOTHING = 0.6  # of the variance, by a clamp to the neighbours' range
_LEAST_LEVELS = 3
_NOISELESS = (
    0.01  # of the expected variance: a rendering, where an ISO 64 times too high gives more
)

_MOST_CORRELATION = 0.1  # between colours: chance gives 0.02, and more is the picture's

# In a lone frame, fine texture passes for noise, unless it fails one of these.
_LEAST_LONE_LEVELS, _LEAST_RANGE = 4, 2  # to see how the variance grows with the light
_MOST_FALL = 0.25  # a bent transfer curve gives that much
_LEAST_SHOT_SHARE = 0.4  # of the variance at the dimmest level
_MOST_READ_SHARE = 0.5  # of a level's variance, even with read noise at its tolerance
_LEVEL_ERROR, _GAIN_ERRORS = 0.06, 3  # a level has 20 patches of 28 values
_SURE_GAIN = 1.4  # the whole interval must lie beyond a gain that is a quarter off

_SAME_EXPOSURE_RATIO = 1.5  # a wrong ISO moves the ratio of two exposures by 2, and flicker less
_SURE_ERRORS = 6
_BLACK_SHARE = 0.1  # of a short exposure's level: a bent response or flare can pass for that much
_LEAST_PLACES, _LEAST_CONTRAST = 20, 50  # for a line: the long one's variance over its noise's
_HARMLESS_SHARE = 0.02  # of the reference's level, which is what a level is promised to
_DARKEST_QUANTILE = 0.03  # fewer patches may hold dead pixels


@dataclass(frozen=True)
class Disagreement:
    text: str
    short_only: bool = False
    """Whether the long exposure is sound."""


def cross_check(
    model: SensorModel, long: Frame, short: Frame | None, box: tuple[int, int, int, int]
) -> Disagreement | None:
    """`short` shows the same as `long`, pixel for pixel. `box` is their usable part."""

    def patches_of(frame: Frame) -> Patches:
        return Patches.of(SensorImage.of(frame, model.state_of(frame)).crop(*box), frame.exposure_s)

    bright, colours = patches_of(long), _colour_names(long.crop(*box))
    if text := _stated_black(model, long) or _below_black(bright, colours):
        return Disagreement(text)
    if not short:
        return _long_noise(bright)
    if text := _stated_black(model, short):
        return _long_noise(bright) or Disagreement(text, short_only=True)
    dim = patches_of(short)
    if found := _black_between(dim, bright, colours):
        return _long_noise(bright) or found
    levels, scale = _pair_levels(dim, bright)
    if ratio := _odd_ratio(levels, dim):
        if found := _long_noise(bright):
            return found
        # It may be another camera's, unless the reference is seen to be this one's.
        least, most = _gain_bounds(bright) or (0, np.inf)
        cleared = least > 1 / _SURE_GAIN and most < _SURE_GAIN
        return Disagreement(_noise_text("short", ratio, dim), short_only=cleared)
    # A reference that averages many frames is quiet, and its tags still fit the short exposure's.
    vouched = len(levels.ratios) >= _LEAST_LEVELS and _tags_give(scale, short, long)
    return None if vouched else _long_noise(bright)


def _colour_names(frame: Frame) -> list[str]:
    names = (" in red", " in green", " in blue") if frame.period > 1 else ("", "", "")
    return [names[index] for index in colour_index(frame.cfa).ravel()]


def _stated_black(model: SensorModel, frame: Frame) -> str | None:
    iso = frame.need_iso()
    if frame.black_dn is None or not any(low <= iso <= high for low, high in model.iso_ranges):
        return None
    sensor = model.state_at(iso)
    if sensor.stated_black_dn is None or not frame.black_dn.any():
        return None
    stated, measured = (
        tile_means(frame.black_dn, frame.period),
        frame.window.in_phase(sensor.black_dn),
    )
    # Our own files state the measured black, and a camera's the one that its darks did.
    known = measured, sensor.stated_black_dn, measured - measured.mean() + sensor.stated_black_dn
    if min(abs(stated - each).max() for each in known) < BLACK_STEP_DN:
        return None
    odd = stated.flat[abs(stated - sensor.stated_black_dn).argmax()]
    return (
        f"it states a black of {odd:g} at ISO {iso}, where the profile's darks state "
        f"{sensor.stated_black_dn:g}: it is from another camera or mode, or its ISO tag is wrong"
    )


def _black_tolerance_dn(patches: Patches) -> float:
    sensor = patches.sensor
    drift_dn = _SURE_ERRORS * np.hypot(sensor.offset_sigma_dn, sensor.black_error_dn)
    lift_dn = sensor.clips * np.sqrt(patches.read_dn2)  # clipped shadows read too high
    return float(drift_dn + lift_dn + (1 if sensor.supported else BLACK_STEP_DN))


def _below_black(patches: Patches, colours: list[str]) -> str | None:
    """Light is never negative, so shadows under the profile's black show that it has moved."""
    if len(patches.signal) < _LEAST_PLACES:
        return None
    darkest = np.quantile(patches.means, _DARKEST_QUANTILE, axis=0)
    allowed_dn = _black_tolerance_dn(patches) + np.sqrt(patches.read_dn2) + BLACK_STEP_DN
    if darkest.min() > -allowed_dn:
        return None
    where = colours[darkest.argmin()]
    return f"its shadows lie {-darkest.min():.0f} DN under the profile's black{where}"


def _black_between(dim: Patches, bright: Patches, colours: list[str]) -> Disagreement | None:
    """The line of one exposure against the other passes through zero, if their black is right."""
    usable, noise_dn2 = dim.unsaturated & bright.unsaturated, bright.shot_dn2 + bright.read_dn2
    offsets, long_means, short_means = {}, bright.means, dim.means
    for position, used in enumerate(usable.T):
        x, y = long_means[used, position], short_means[used, position]
        least_dn2 = _LEAST_CONTRAST * noise_dn2[:, position].mean() / PATCH**2 if len(x) else 0
        if len(x) < _LEAST_PLACES or x.var() < least_dn2:
            continue
        slope = np.mean((x - x.mean()) * y) / x.var()
        offset_dn = y.mean() - slope * x.mean()
        error_dn = (y - slope * x).std() * np.sqrt(np.mean(x**2) / x.var() / len(x))
        allowed_dn = _black_tolerance_dn(dim) + slope * _black_tolerance_dn(bright)
        if abs(offset_dn) > allowed_dn + _SURE_ERRORS * error_dn + _BLACK_SHARE * slope * x.mean():
            offsets[position] = offset_dn
    if not offsets:
        return None
    worst = max(offsets, key=lambda position: abs(offsets[position]))
    where = colours[worst] if len({colours[position] for position in offsets}) == 1 else ""
    return Disagreement(
        f"its two exposures show a black {offsets[worst]:+.0f} DN from the profile's{where}",
        short_only=abs(offsets[worst]) < _HARMLESS_SHARE * long_means[:, worst].mean(),
    )


def _pair_levels(dim: Patches, bright: Patches) -> tuple[NoiseLevels, float]:
    """The short exposure less the scaled long one is noise alone. Also gives that scale."""
    usable = dim.measurable & bright.unsaturated
    short_dn, long_dn = ((each.means * usable).sum(axis=0) for each in (dim, bright))
    scales = (short_dn / long_dn.clip(1)).astype(np.float32)  # the light's colour may have changed
    residual = dim.signal - scales[:, None, None] * bright.signal
    expected_dn2 = dim.shot_dn2 + dim.read_dn2 + scales**2 * (bright.shot_dn2 + bright.read_dn2)
    if bright.may_be_smoothed:  # then its fine texture is not the short exposure's
        usable &= scales**2 * bright.fine_dn2 < expected_dn2
    scale = float(short_dn.sum() / max(long_dn.sum(), 1))
    return noise_levels(dim, residual, expected_dn2, usable), scale


def _long_noise(patches: Patches) -> Disagreement | None:
    least, most = _gain_bounds(patches) or (1, 1)
    shot = _tolerances(patches.sensor)[0]
    ratio = (least * most) ** 0.5
    too_high = ratio > shot and least > _SURE_GAIN
    too_low = ratio < _least_left(patches) / shot and most < _least_left(patches) / _SURE_GAIN
    return Disagreement(_noise_text("long", ratio, patches)) if too_high or too_low else None


def _gain_bounds(patches: Patches) -> tuple[float, float] | None:
    """The least and the most that a lone frame's gain can be, over the profile's.

    Shot noise grows as the light, and fine texture and uneven response as its square. So the
    variance over the expected one is a line in the light, which meets the gain's ratio at zero.
    """
    sensor, expected_dn2 = patches.sensor, patches.shot_dn2 + patches.read_dn2
    levels = noise_levels(patches, patches.signal, expected_dn2, patches.measurable)
    lit = levels.read_shares < _MOST_READ_SHARE / _tolerances(sensor)[1]
    if lit.sum() < _LEAST_LONE_LEVELS or levels.colour_correlation > _MOST_CORRELATION:
        return None
    shares, light = levels.read_shares[lit], levels.electrons[lit]
    ratios = (levels.ratios[lit] - shares) / (1 - shares)
    if ratios.min() < _NOISELESS or light.max() < _LEAST_RANGE * light.min():
        return None
    terms = np.column_stack([np.ones(len(light)), light / light.max()]) / ratios[:, None]
    at_zero, rise = fit = np.linalg.lstsq(terms, np.ones(len(light)))[0]
    scatter = max(float(np.std(terms @ fit - 1, ddof=2)), _LEVEL_ERROR)
    margin = _GAIN_ERRORS * scatter * np.sqrt(np.linalg.inv(terms.T @ terms)[0, 0])
    # A texture of one strength at all levels makes the line fall, and a strong one hides its start.
    if rise < -_MOST_FALL * at_zero or at_zero - margin < _LEAST_SHOT_SHARE * ratios[0]:
        return None
    return at_zero - margin, at_zero + margin


def _tolerances(sensor: SensorState) -> tuple[float, float]:
    return _TOLERANCE if sensor.supported else _GUESSED_TOLERANCE


def _least_left(patches: Patches) -> float:
    return _LEFT_BY_SMOOTHING if patches.may_be_smoothed else 1


def _odd_ratio(levels: NoiseLevels, patches: Patches) -> float | None:
    """The measured variance over the expected, if the brighter levels are beyond the tolerance."""
    if len(levels.ratios) < _LEAST_LEVELS or levels.colour_correlation > _MOST_CORRELATION:
        return None
    brighter = max(len(levels.ratios) // 2, _LEAST_LEVELS)
    ratios, shares = levels.ratios[-brighter:], levels.read_shares[-brighter:]
    shot, read = _tolerances(patches.sensor)
    too_high = np.median(ratios / ((1 - shares) * shot + shares * read)) > 1
    too_low = np.median(ratios / ((1 - shares) / shot + shares / read)) < _least_left(patches)
    ratio = float(np.median(ratios))
    return ratio if too_high or (too_low and ratio > _NOISELESS) else None


def _tags_give(scale: float, short: Frame, long: Frame) -> bool:
    stated = stated_ratio(long, short)
    return bool(stated and 1 / _SAME_EXPOSURE_RATIO < scale * stated < _SAME_EXPOSURE_RATIO)


def _noise_text(exposure: str, ratio: float, patches: Patches) -> str:
    return (
        f"the noise of its {exposure} exposure has {ratio:.2g} times the variance that the profile "
        f"gives at ISO {patches.sensor.iso}: its ISO tag is wrong, or it is from another camera, "
        "whose scenes go in --foreign-scenes"
    )
