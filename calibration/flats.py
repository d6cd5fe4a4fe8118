"""Gain by photon transfer, after EMVA 1288: a pair's temporal variance against its mean."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import stdtrit

from sied_synth.calibration import filtering
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.flat_pairs import (
    LEAST_BLOCKS,
    Blocks,
    FlatPair,
    measure_pairs,
    reject_as_moved,
)
from sied_synth.calibration.gain_surface import CELLS, GainSamples, fit_gain_surface, gain_at
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey
from sied_synth.calibration.transfer import BLOCK, Gain, Points, binned
from sied_synth.compiled import Array
from sied_synth.sensor.effects import GainSurface
from sied_synth.sensor.gain_surface import gain_map
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.rounding import ROUNDING_VARIANCE
from sied_synth.sensor.state import SensorState

LINEAR_SHARE = 0.7
"""Of saturation: EMVA 1288's limit for the fit."""
_COLLAPSED_SHARE = 0.2  # of the variance that the dimmer blocks predict
_MOVED_EXCESS = 1.25  # times the slope of the pairs at the neighbouring levels
_MOVED_EXCESS_DIMMEST = 1.6  # a bent curve is steepest there
_LEAST_BEND = 0.035  # of the variance: a straight sensor's flats miss their line by up to 3%
_SCALED = 0.05  # RMS over the field: a sensor's own gain is more even than this
_PRECISE = 0.03  # relative error: a level that is known less well can't show a bend
_DARK_END_SPAN = 4.5  # times the dimmest precise level


@dataclass(frozen=True)
class FlatsFit:
    gains: list[Gain]
    surface: GainSurface | None = None
    filter_taps: tuple[tuple[int, int, float], ...] = ()
    may_round_again: bool = False
    """Whether the camera shades or filters its values, which it may do after rounding them."""


@dataclass(frozen=True)
class _IsoFlats:
    sensor: SensorState
    pairs: list[FlatPair]
    """With their blocks in the linear range alone."""
    all_blocks: Blocks
    top_dn: int

    @property
    def limit_dn(self) -> float:
        return LINEAR_SHARE * (self.top_dn - self.sensor.mean_black_dn)


def fit_flats(
    flats: dict[int, list[Survey]], model: SensorModel, reader: FrameReader, findings: Findings
) -> FlatsFit:
    """A gain for each ISO that has a usable pair, and what all ISOs share."""
    found = [each for group in flats.values() if (each := _screen(group, model, reader, findings))]
    if not found:
        return FlatsFit([])
    telling = [pair for each in found for pair in each.pairs if pair.correlation_pixels]
    taps: filtering.Taps = []
    if telling:
        pixels = [pair.correlation_pixels for pair in telling]
        correlation = np.average([pair.correlation for pair in telling], axis=0, weights=pixels)
        taps = filtering.fit_filter(correlation, sum(pixels))
    kept = filtering.variance_kept(taps, len(model.camera.pattern), BLOCK)
    surface = fit_gain_surface(_gain_samples(found), model.camera, model.calibrated[0].usable_area)

    def at_mean_gain(blocks: Blocks) -> Blocks:
        """As if every pixel had the mean gain, and there were no filter."""
        local = kept * (
            gain_at(surface, blocks.x, blocks.y, blocks.colour, model.camera) if surface else 1
        )
        return replace(
            blocks, excess=blocks.excess / local, dark_variance=blocks.dark_variance / local
        )

    # A camera that scales or filters may round after each step, which weak noise doesn't show.
    is_scaled = surface and gain_map(surface, model.camera)[::9, ::9].std(dtype=float) > _SCALED
    hidden_dn2 = ROUNDING_VARIANCE * (bool(is_scaled) + bool(taps)) / kept
    gains = []
    for each in found:
        pairs = [at_mean_gain(pair.blocks) for pair in each.pairs]
        gains.append(_fit(pairs, at_mean_gain(each.all_blocks), each, hidden_dn2))
    return FlatsFit(gains, surface, tuple(taps), bool(is_scaled or taps))


def _screen(
    flats: list[Survey], model: SensorModel, reader: FrameReader, findings: Findings
) -> _IsoFlats | None:
    sensor = model.state_of(flats[0].frame)
    black = sensor.mean_black_dn
    top = min((flat.clips_at for flat in flats if flat.clips_at), default=flats[0].frame.white_dn)
    pairs = measure_pairs(flats, sensor, top, reader, findings)
    if not pairs:
        return None
    everything = Blocks.joined([pair.blocks for pair in pairs])
    if len(everything):
        # A full well shows as variance that collapses, before the ADC's limit.
        signal, excess = everything.signal, everything.excess
        dimmer = signal <= np.quantile(signal, 0.3)
        predicted = signal * excess[dimmer].sum() / signal[dimmer].sum()
        collapsed = (excess < _COLLAPSED_SHARE * predicted) & (signal > 0.3 * (top - black))
        if collapsed.mean() > 0.01:
            top = round(black + float(np.median(signal[collapsed])))
    limit = LINEAR_SHARE * (top - black)
    pairs = [replace(pair, blocks=pair.blocks.where(pair.blocks.signal < limit)) for pair in pairs]
    pairs = [pair for pair in pairs if len(pair.blocks) >= LEAST_BLOCKS]
    pairs = _without_moved(pairs, sensor, findings)
    if not pairs or Blocks.joined([pair.blocks for pair in pairs]).slope <= 0:
        findings.note(f"No flat at ISO {sensor.iso} is in the linear range. Shoot darker ones.")
        return None
    return _IsoFlats(sensor, pairs, everything, top)


def _without_moved(
    pairs: list[FlatPair], sensor: SensorState, findings: Findings
) -> list[FlatPair]:
    """Movement only adds variance, so a pair far above those at the nearest levels has moved."""
    if len(pairs) < 3:
        return pairs
    pairs = sorted(pairs, key=lambda pair: pair.blocks.signal.mean())
    slopes, kept = [pair.blocks.slope for pair in pairs], []
    for index, pair in enumerate(pairs):
        around = slopes[max(index - 1, 0) : index] + slopes[index + 1 : index + 2]
        limit = (_MOVED_EXCESS if index else _MOVED_EXCESS_DIMMEST) * max(
            *around, float(np.median(slopes))
        )
        rounding_error = _rounding_error(pair.blocks.excess.mean(keepdims=True), sensor).item()
        if slopes[index] - rounding_error / pair.blocks.signal.mean() > limit:
            reject_as_moved(pair.names, findings)
        else:
            kept.append(pair)
    return kept


def _gain_samples(found: list[_IsoFlats]) -> GainSamples:
    """Each pair's blocks, pooled by colour and cell."""
    parts = []
    for each in found:
        gain, area = (
            Blocks.joined([pair.blocks for pair in each.pairs]).slope,
            each.sensor.usable_area,
        )
        for blocks in (pair.blocks for pair in each.pairs):
            blocks = blocks.where(blocks.signal > 0)
            column = ((blocks.x - area.x) * CELLS / area.width).astype(int)
            row = ((blocks.y - area.y) * CELLS / area.height).astype(int)
            cell = np.unique((row * CELLS + column) * 3 + blocks.colour, return_inverse=True)[1]
            count = np.bincount(cell)
            mean = Blocks(
                *(np.bincount(cell, getattr(blocks, f.name)) / count for f in fields(blocks))
            )
            dark_share = mean.dark_variance / (gain * mean.signal)
            # A dark's variance is known to about 2% in any one place.
            error = np.hypot(
                (1 + dark_share) * np.sqrt(2 / (BLOCK**2 - 1) / count), 0.02 * dark_share
            )
            level, ratio = mean.signal / each.sensor.span_dn, mean.excess / (gain * mean.signal)
            iso = np.full(len(count), each.sensor.iso)
            parts.append(
                (mean.x, mean.y, np.rint(mean.colour), iso, level, dark_share, ratio, error)
            )
    return GainSamples(*np.hstack(parts))


def _fit(pairs: list[Blocks], all_blocks: Blocks, flats: _IsoFlats, hidden_dn2: float) -> Gain:
    """Least squares through the dark's point. The error allows for a curve that is not straight."""
    sensor, both = flats.sensor, Blocks.joined(pairs)
    signal, excess = both.signal, both.excess
    # The darks may be from another day, so the flats can move that point within its error.
    dark_error = math.hypot(
        sensor.read_variance_error_dn2, both.slope * sensor.offset_sigma_dn, hidden_dn2
    )
    error = (both.dark_variance + both.slope * signal.clip(0)) * math.sqrt(2 / BLOCK**2)
    design = np.stack([signal, np.full_like(signal, dark_error)]) / error
    covariance = np.linalg.inv(design @ design.T + np.diag([0, 1]))
    shift = dark_error * (covariance @ design @ (excess / error))[1]
    dark_margin = 1.96 * dark_error * math.sqrt(covariance[1, 1])

    power = signal @ signal
    gain = float(signal @ (excess - shift) / power)
    margin = 1.96 * np.linalg.norm(signal * (excess - shift - gain * signal)) / power
    if len(pairs) > 2:
        pulls = [pair.signal @ (pair.excess - shift - gain * pair.signal) for pair in pairs]
        scatter = np.linalg.norm(pulls) / power * math.sqrt(len(pairs) / (len(pairs) - 1))
        margin = max(margin, stdtrit(len(pairs) - 1, 0.975) * scatter)
    margin = math.hypot(margin, dark_margin * signal.sum() / power)
    points = binned(all_blocks.signal, all_blocks.excess - shift)
    line = gain * points.signal
    bends = (abs(points.excess - line) - 3 * points.error - 2 * dark_margin) / abs(line)
    nonlinearity = float(np.max(bends, where=points.signal < flats.limit_dn, initial=0))

    dark_end = _gain_at_dark_end(both, gain, sensor, dark_error)
    if dark_end and abs(dark_end[0] - gain) > max(_LEAST_BEND * gain, 3 * dark_end[1]):
        points = binned(all_blocks.signal, all_blocks.excess)
        nonlinearity = max(nonlinearity, abs(gain / dark_end[0] - 1))
        source, (gain, margin) = "dim flats", (dark_end[0], 1.96 * dark_end[1])
        return Gain(sensor.iso, gain, margin, source, points, nonlinearity, flats.top_dn)
    return Gain(sensor.iso, gain, margin, "flats", points, nonlinearity, flats.top_dn)


def _rounding_error(excess: Array, sensor: SensorState) -> Array:
    """Where the noise is under a step, rounding's variance depends on the level, by up to this."""
    step = sensor.step_dn
    analog = (sensor.analog_variance_dn2 + excess.clip(0)) / step**2
    return np.asarray(step**2 * (4 * analog + 1 / math.pi**2) * np.exp(-2 * math.pi**2 * analog))


def _gain_at_dark_end(
    blocks: Blocks, gain: float, sensor: SensorState, dark_error: float
) -> tuple[float, float] | None:
    """Variance over signal, extrapolated to no signal from the dimmest flats, and its error.

    None where `gain`, that of all the flats, gives each level its variance.
    """
    blocks = blocks.where(blocks.signal > 0)
    points: Points = binned(blocks.signal, blocks.excess, by=np.log(blocks.signal))
    if len(points.signal) < 2:
        return None
    points_error = np.hypot(points.error, _rounding_error(points.excess, sensor))
    ratio, error = points.excess / points.signal, np.hypot(points_error, dark_error) / points.signal
    # With the darks' noise, a variance can be right although the gain is some way off.
    misses = abs(points.excess - gain * points.signal) - 2 * error * points.signal
    variance = points.excess + blocks.dark_variance.mean()
    if not np.any(misses > _LEAST_BEND * variance):
        return None
    error = np.hypot(error, 0.003 * blocks.slope)
    precise = points.signal[error < _PRECISE * abs(ratio)]
    if not len(precise):
        return None
    further = precise[precise > 2 * precise[0]]
    used = points.signal <= max(
        _DARK_END_SPAN * precise[0], 1.3 * further[0] if len(further) else 0
    )
    # Without a second level there is no trend to follow.
    columns = [np.ones(used.sum()), points.signal[used]][: 2 if len(further) else 1]
    design = np.array(columns) / error[used]
    covariance = np.linalg.inv(design @ design.T)
    return float((covariance @ design @ (ratio / error)[used])[0]), math.sqrt(covariance[0, 0])
