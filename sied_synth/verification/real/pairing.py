"""Finding, for each dim frame, a brighter one that shows the same thing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.documents import LeftOut
from sied_synth.synthesis.thinning import max_scale
from sied_synth.verification.real.frames import RealFrame

LIGHTING_TOLERANCE = 0.25
"""Of the signal. A lamp that is dimmed changes its colour and its spread by about this much."""
BLACK_TOLERANCE = 0.2
"""Of the read noise's sigma. A pattern that weak adds 4% to a dark's variance."""
MOST_KEPT = 0.5
"""Of the source's electrons, so that at least half of the shot noise is ours."""
DARK_CURRENT_TOLERANCE = 0.08
"""Of the dark signal, which moves by as much within one degree."""

_SAME_COLOUR = (
    0.03  # a smaller change of the lamp's colour is not worth darkening each colour alone
)
_MOST_SATURATED = 0.3  # of a source's pixels, which are left out
_CLEAR_ERRORS = 10  # a source's mean must be known to a tenth
_NOISE_SIGMAS = 4
_MOST_MISMATCHED = 0.3  # of the blocks. A fault of the sensor, such as a glow, covers fewer
_TRIMMED = 0.15  # of the blocks at each end, which may hold lamps or junk borders


@dataclass(frozen=True, eq=False)
class Pair:
    real: RealFrame
    source: RealFrame | None
    """None for a frame without light."""
    scales: Array
    """(9, 3): the real frame's signal over the source's, in each window and colour."""


def pair_up(frames: list[RealFrame], most_electrons: float, unused: list[LeftOut]) -> list[Pair]:
    """Pair each frame that is dim enough. One that serves as no source either goes to `unused`."""
    brightest_first = sorted(frames, key=lambda frame: -frame.electrons)
    pairs, reasons = [], {}
    for real in reversed(brightest_first):
        if not real.sensor.supported:
            reasons[real] = f"the profile doesn't cover its ISO, {real.sensor.iso}, or its levels"
        elif real.kind == "darks" or (real.kind == "other frames" and _is_dark(real)):
            pairs.append(Pair(replace(real, kind="darks"), None, np.zeros((len(real.windows), 3))))
        elif real.electrons > most_electrons:
            reasons[real] = f"it is not dim: it has {real.electrons:.0f} electrons a pixel"
        # The brightest source brings the least noise of its own, and so tests ours the hardest.
        elif pair := next(filter(None, (_paired(real, each) for each in brightest_first)), None):
            pairs.append(pair)
        else:
            reasons[real] = "no frame that is at least twice as bright shows the same thing"
    sources = {pair.source for pair in pairs}
    unused += [LeftOut(file=f.name, reason=why) for f, why in reasons.items() if f not in sources]
    return pairs


def _is_dark(frame: RealFrame) -> bool:
    sensor = frame.sensor
    allowed_dn = BLACK_TOLERANCE * math.sqrt(sensor.read_variance_dn2)
    allowed_dn += DARK_CURRENT_TOLERANCE * abs(sensor.pattern_mean_dn)
    brightest_dn = np.quantile(frame.blocks, 1 - _TRIMMED)
    is_even = brightest_dn - np.median(frame.blocks) < allowed_dn + 2 * _block_error_dn(frame)
    return bool(is_even and np.median(frame.blocks) < allowed_dn + 3 * sensor.offset_sigma_dn)


def _paired(real: RealFrame, source: RealFrame) -> Pair | None:
    own, target = source.sensor, real.sensor
    if source.kind == "darks" or source.electrons * MOST_KEPT <= real.electrons:
        return None
    low, high = np.quantile(source.blocks, [_TRIMMED, 1 - _TRIMMED])
    typical = (source.blocks >= low) & (source.blocks <= high)
    level_dn = source.blocks[typical].mean()
    if level_dn < _CLEAR_ERRORS * source.images[0].expo_error_dn:
        return None
    if np.mean(source.values[:, ::4] >= own.saturation_dn) > _MOST_SATURATED:
        return None
    scales = np.full(len(real.windows), max(real.blocks[typical].mean() / level_dn, 0))
    if real.kind == "flats":  # they may be lit in different ways
        scales = (real.blocks.mean(axis=1) / source.blocks.mean(axis=1).clip(1e-9)).clip(0)
    predicted = scales[:, None] * source.blocks
    if np.median(scales) > max_scale(own, target, max(float(predicted.min()), 0)):
        return None
    # Where the camera has clipped a source's shadows, their light can't be told.
    if own.clips and source.images[len(source.images) // 2].clipping_lift_dn > 0.02 * level_dn:
        return None
    allowed = LIGHTING_TOLERANCE * abs(predicted) + _NOISE_SIGMAS * _block_error_dn(real)
    allowed += 2 * BLACK_TOLERANCE * math.sqrt(target.read_variance_dn2)
    if np.mean(abs(real.blocks - predicted) > allowed) > _MOST_MISMATCHED:
        return None
    by_colour = scales[:, None].repeat(3, axis=1)
    if real.kind == "flats":
        measured = (real.colour_means / source.colour_means.clip(1e-9)).clip(0)
        if abs(measured.sum(axis=0) / scales.sum() - 1).max() > _SAME_COLOUR:
            by_colour = measured
    # A window that is nearly as bright as its source's is left out later.
    return Pair(real, source, by_colour.clip(0, target.gain_dn_per_e / own.gain_dn_per_e))


def _block_error_dn(frame: RealFrame) -> float:
    sensor, (height, width) = frame.sensor, frame.block_shape
    shot = sensor.gain_dn_per_e**2 * max(frame.electrons, 0)
    lines = sensor.row_sigma_dn**2 / height + sensor.column_sigma_dn**2 / width
    return math.sqrt((sensor.read_variance_dn2 + shot) / (height * width) + lines)
