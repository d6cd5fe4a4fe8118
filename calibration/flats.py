"""Gain by photon transfer, after EMVA 1288: the variance of a pair's difference against its mean.

Each CFA plane is cut into small blocks, so an uneven flat gives many levels at once.
"""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from scipy.special import stdtrit

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.survey import Survey
from sied_synth.calibration.transfer import BLOCK, Gain, Points, binned, blocks, signal_blocks
from sied_synth.compiled import Array
from sied_synth.frames.read import read_frame
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.state import SensorState
from sied_synth.threads import ahead

LINEAR_SHARE = 0.7
_MAX_FLICKER = 0.15
_MAX_MISMATCH = 0.02


@dataclass(frozen=True)
class _Pair:
    names: tuple[str, str]
    signal: Array
    """Each block's mean above black."""
    excess: Array
    """Each block's temporal variance, less a dark's."""


def gain_from_flats(flats: list[Survey], model: SensorModel, findings: Findings) -> Gain | None:
    """From one ISO's flats. None where they hold no usable pair."""
    sensor = model.state_of(flats[0].frame)
    black = sensor.mean_black_dn
    top = min((flat.clips_at for flat in flats if flat.clips_at), default=flats[0].frame.white_dn)
    lit = []
    for flat in flats:
        if flat.histogram[max(top - flat.lowest, 0) :].sum() > 0.5 * flat.histogram.sum():
            findings.leave_out(flat.frame.name, "it is saturated")
        elif flat.level_dn - black < max(np.sqrt(sensor.read_variance_dn2), 0.001 * (top - black)):
            findings.leave_out(flat.frame.name, "it is too dark for a flat")
        else:
            lit.append(flat)
    pairs = []
    for first, second in _pair_up(lit, black, findings):
        if pair := _measure(first, second, sensor, top):
            pairs.append(pair)
        else:
            _reject((first.frame.name, second.frame.name), findings)
    if not pairs:
        return None

    # A full well shows as variance that collapses, before the converter's limit.
    signal, excess = _joined(pairs)
    lower = signal <= np.quantile(signal, 0.3)
    rough = excess[lower].sum() / signal[lower].sum()
    collapsed = (excess < 0.3 * rough * signal) & (signal > 0.3 * (top - black))
    if collapsed.mean() > 0.01:
        top = round(black + float(np.median(signal[collapsed])))
    everything = binned(signal, excess)
    limit = LINEAR_SHARE * (top - black)
    pairs = [_Pair(p.names, p.signal[p.signal < limit], p.excess[p.signal < limit]) for p in pairs]
    pairs = [pair for pair in pairs if len(pair.signal) >= 8]
    if len(pairs) > 2:
        usual = np.median([_slope([pair]) for pair in pairs])
        for pair in [pair for pair in pairs if _slope([pair]) > 1.25 * usual]:
            _reject(pair.names, findings)
            pairs = [other for other in pairs if other is not pair]
    if not pairs or _slope(pairs) <= 0:
        findings.note(f"No flat at ISO {sensor.iso} is in the linear range. Shoot darker ones.")
        return None
    return _fit(pairs, sensor, everything, limit, top)


def _reject(names: tuple[str, str], findings: Findings) -> None:
    for name, other in (names, names[::-1]):
        findings.leave_out(name, f"the camera or the target moved between it and {other}")


def _pair_up(flats: list[Survey], black: float, findings: Findings) -> list[tuple[Survey, Survey]]:
    """Pair the frames that look most alike, whatever their names."""
    flats = sorted(flats, key=lambda flat: flat.level_dn)
    levels = [flat.level_dn - black for flat in flats]
    shapes = [
        cv2.resize(flat.cells, (4, 4), interpolation=cv2.INTER_AREA) / level
        for flat, level in zip(flats, levels, strict=True)
    ]
    candidates = []
    for i, j in combinations(range(len(flats)), 2):
        if (flicker := levels[j] / levels[i] - 1) < _MAX_FLICKER:
            noise = flats[i].sigma_dn / levels[i] * np.sqrt(32 / flats[i].frame.mosaic.size)
            noise += np.std(np.diff(flats[i].rows)) / levels[i] * np.sqrt(4 / len(flats[i].rows))
            if (mismatch := np.std(shapes[i] - shapes[j])) < _MAX_MISMATCH + 3 * noise:
                candidates.append((mismatch + flicker / 20, i, j))
    free, pairs = set(range(len(flats))), []
    for _, i, j in sorted(candidates):
        if {i, j} <= free:
            free -= {i, j}
            pairs.append((flats[i], flats[j]))
    spare = {index for _, i, j in candidates for index in (i, j)}
    for index in sorted(free):
        reason = "no other flat matches it: it has moved, or was shot only once"
        if index in spare:
            reason = "it has no partner: the other flats at this level are already in pairs"
        findings.leave_out(flats[index].frame.name, reason)
    return pairs


def _measure(first: Survey, second: Survey, sensor: SensorState, top: int) -> _Pair | None:
    """None where the difference shows structure, which noise has not."""
    both = ahead(read_frame, (first.frame.name, second.frame.name))
    frames = [reading.result().centre(2048, 2048) for reading in both]
    a, b = (signal_blocks(frame, sensor) for frame in frames)
    level = (a.mean(axis=(1, 2)) + b.mean(axis=(1, 2))) / 2
    # Judged by the level, since dropping the blocks with a high pixel would trim the variance.
    spread = np.sqrt(np.median((a - b).var(axis=(1, 2))) / max(np.median(level), 1) * level.clip(0))
    clear = level + 4 * spread < top - sensor.mean_black_dn
    clear &= (blocks(frames[0].mosaic, frames[0].period) >= top).mean(axis=(1, 2)) < 0.05
    if clear.sum() < 8:
        return _Pair((frames[0].name, frames[1].name), level[:0], level[:0])
    a, b = a[clear], b[clear]
    k = float(a.mean(dtype=float) / b.mean(dtype=float))  # the light's flicker
    difference = a - np.float32(k) * b
    difference -= difference.mean(axis=(1, 2), keepdims=True)
    variance = (difference**2).sum(axis=(1, 2), dtype=float) / (BLOCK**2 - 1)
    diagonal = np.mean(difference[:, 1:, 1:] * difference[:, :-1, :-1], dtype=float)
    if diagonal > variance.mean() * (0.02 - 1 / BLOCK**2 + 4 / np.sqrt(difference.size)):
        return None
    # A block's own mean takes 1/8 of its row and column noise with it.
    lines = sensor.row_sigma_dn**2 + sensor.column_sigma_dn**2
    dark = sensor.read_variance_dn2 - lines / (BLOCK + 1)
    signal = (a.mean(axis=(1, 2), dtype=float) + k**2 * b.mean(axis=(1, 2))) / (1 + k**2)
    return _Pair((frames[0].name, frames[1].name), signal, variance / (1 + k**2) - dark)


def _joined(pairs: list[_Pair]) -> tuple[Array, Array]:
    return np.concatenate([p.signal for p in pairs]), np.concatenate([p.excess for p in pairs])


def _slope(pairs: list[_Pair]) -> float:
    signal, excess = _joined(pairs)
    return float(signal @ excess / (signal @ signal))


def _fit(pairs: list[_Pair], sensor: SensorState, points: Points, limit: float, top: int) -> Gain:
    """Least squares through the dark's point. The error allows for a curve that is not straight."""
    signal, excess = _joined(pairs)
    # The darks may be from another day, so the flats can move that point within its interval.
    doubt = np.hypot(sensor.read_variance_error_dn2, _slope(pairs) * sensor.offset_sigma_dn)
    error = (sensor.read_variance_dn2 + _slope(pairs) * signal.clip(0)) * np.sqrt(2 / BLOCK**2)
    design = np.stack([signal, np.full_like(signal, doubt)]) / error
    covariance = np.linalg.inv(design @ design.T + np.diag([0, 1]))
    shift = doubt * (covariance @ design @ (excess / error))[1]
    dark_margin = 1.96 * doubt * np.sqrt(covariance[1, 1])

    pairs = [_Pair(pair.names, pair.signal, pair.excess - shift) for pair in pairs]
    gain, power = _slope(pairs), signal @ signal
    margin = 1.96 * np.linalg.norm(signal * (excess - shift - gain * signal)) / power
    if len(pairs) > 2:
        pulls = [pair.signal @ (pair.excess - gain * pair.signal) for pair in pairs]
        scatter = np.linalg.norm(pulls) / power * np.sqrt(len(pairs) / (len(pairs) - 1))
        margin = max(margin, stdtrit(len(pairs) - 1, 0.975) * scatter)
    margin = np.hypot(margin, dark_margin * signal.sum() / power)
    points = Points(points.signal, points.excess - shift, points.error)
    line = gain * points.signal
    bends = (abs(points.excess - line) - 3 * points.error - 2 * dark_margin) / abs(line)
    nonlinearity = float(np.max(bends, where=points.signal < limit, initial=0))
    return Gain(sensor.iso, gain, float(margin), "flats", points, nonlinearity, top)
