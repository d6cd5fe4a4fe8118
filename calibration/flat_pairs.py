"""Finding pairs among the flats, and measuring the noise in each pair's difference.

Each CFA position is cut into small blocks, so an uneven flat gives many levels at once.
"""

import math
from dataclasses import dataclass, fields, replace
from itertools import combinations

import cv2
import numpy as np

from sied_synth.calibration import filtering
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey
from sied_synth.calibration.transfer import BLOCK, blocks
from sied_synth.compiled import Array
from sied_synth.frames.cfa import colour_index
from sied_synth.frames.clamping import is_clamped
from sied_synth.frames.frame import Frame
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.kept_frames import held_out_windows
from sied_synth.sensor.state import SensorState

LEAST_BLOCKS = 8
"""Fewer give a variance that is over 6% off."""
_MOST_PIXELS = 4_000_000  # of a flat, in bands from all over it
_MOST_FLICKER = 0.15  # between a pair's levels; a third of a stop, 0.26, is another level
_MOST_MISMATCH = 0.02  # between the shapes of two flats' light
_CLEAR_SIGMAS = 4  # from saturation, and from a floor that clips
_MOST_SATURATED = 0.05  # of a block's pixels
_MOST_STRUCTURE = 0.02  # the share of a difference's variance that may be something that moved


@dataclass(frozen=True)
class Blocks:
    """One value for each block."""

    signal: Array
    """Its mean above black."""
    excess: Array
    """Its temporal variance, less a dark's."""
    dark_variance: Array
    x: Array
    y: Array
    colour: Array

    def __len__(self) -> int:
        return len(self.signal)

    def where(self, chosen: Array) -> "Blocks":
        return Blocks(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @classmethod
    def joined(cls, parts: list["Blocks"]) -> "Blocks":
        return cls(
            *(np.concatenate([getattr(p, each.name) for p in parts]) for each in fields(cls))
        )

    @property
    def slope(self) -> float:
        return float(self.signal @ self.excess / (self.signal @ self.signal))


@dataclass(frozen=True)
class FlatPair:
    names: tuple[str, str]
    blocks: Blocks
    correlation: Array
    """Of its noise, as `filtering.autocorrelation` gives it."""
    correlation_pixels: int
    """How many pixels that is from. 0 if the pair is too dim or too bright to tell."""


def measure_pairs(
    flats: list[Survey], sensor: SensorState, top_dn: int, reader: FrameReader, findings: Findings
) -> list[FlatPair]:
    """From one ISO's flats. `top_dn` is where they saturate."""
    black, lit = sensor.mean_black_dn, []
    least_dn = max(math.sqrt(sensor.read_variance_dn2), 0.001 * (top_dn - black))
    for flat in flats:
        if flat.median_dn >= top_dn:
            findings.leave_out(flat.frame.name, "it is saturated")
        elif flat.level_dn - black < least_dn:
            findings.leave_out(flat.frame.name, "it is too dark for a flat")
        else:
            lit.append(flat)
    pairs = []
    for both in pair_up(lit, black, findings):
        first, second = reader.frames(list(both))
        if pair := _measure(first, second, sensor, top_dn):
            pairs.append(pair)
        else:
            reject_as_moved((first.name, second.name), findings)
    return pairs


def reject_as_moved(names: tuple[str, str], findings: Findings) -> None:
    for name, other in (names, names[::-1]):
        findings.leave_out(name, f"the camera or the target moved between it and {other}")


def pair_up(flats: list[Survey], black: float, findings: Findings) -> list[tuple[Survey, Survey]]:
    """Pair the frames that look most alike, whatever their names."""
    flats = sorted(flats, key=lambda flat: flat.level_dn)
    levels = [flat.level_dn - black for flat in flats]
    shapes = [
        cv2.resize(flat.cells, (4, 4), interpolation=cv2.INTER_AREA) / level
        for flat, level in zip(flats, levels, strict=True)
    ]
    candidates = []
    for i, j in combinations(range(len(flats)), 2):
        if (flicker := levels[j] / levels[i] - 1) < _MOST_FLICKER:
            noise = flats[i].sigma_dn / levels[i] * np.sqrt(32 / flats[i].frame.mosaic.size)
            noise += np.std(np.diff(flats[i].rows)) / levels[i] * np.sqrt(4 / len(flats[i].rows))
            if (mismatch := np.std(shapes[i] - shapes[j])) < _MOST_MISMATCH + 3 * noise:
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


def _measure(first: Frame, second: Frame, sensor: SensorState, top_dn: int) -> FlatPair | None:
    """None where the difference shows structure, which noise has not."""
    names, period = (first.name, second.name), first.period
    bands = list(zip(_bands(first, sensor), _bands(second, sensor), strict=True))
    if not bands:
        return FlatPair(names, Blocks(*np.zeros((6, 0))), np.zeros(0), 0)
    a, b = (np.concatenate([blocks(both[i].signal(), period) for both in bands]) for i in (0, 1))
    places = Blocks.joined([_describe_blocks(band) for band, _ in bands])
    saturated = np.concatenate([blocks(band.values >= top_dn, period) for band, _ in bands])
    level = (a.mean(axis=(1, 2)) + b.mean(axis=(1, 2))) / 2
    # Judged by the level, since dropping the blocks with a high pixel would trim the variance.
    spread = np.sqrt(np.median((a - b).var(axis=(1, 2))) / max(np.median(level), 1) * level.clip(0))
    clear = level + _CLEAR_SIGMAS * spread < top_dn - sensor.mean_black_dn
    measurable = np.isfinite(places.dark_variance)
    clear &= (saturated.mean(axis=(1, 2)) < _MOST_SATURATED) & measurable
    if sensor.clips and sensor.readout:
        lowest = level - _CLEAR_SIGMAS * spread / math.sqrt(2) + sensor.mean_black_dn
        clear &= lowest > sensor.readout.summary.floor_dn
    if clear.sum() < LEAST_BLOCKS:
        return FlatPair(names, places.where(np.zeros(0, int)), np.zeros(0), 0)
    a, b, places = a[clear], b[clear], places.where(clear)

    flicker = float(a.mean(dtype=float) / b.mean(dtype=float))
    difference = a - np.float32(flicker) * b
    difference -= difference.mean(axis=(1, 2), keepdims=True)
    variance = (difference**2).sum(axis=(1, 2), dtype=float) / (BLOCK**2 - 1)
    has_moved = has_structure(difference, float(variance.mean()))
    if has_moved and not is_clamped(first.mosaic, period):  # which looks the same
        return None
    signal = (a.mean(axis=(1, 2), dtype=float) + flicker**2 * b.mean(axis=(1, 2))) / (
        1 + flicker**2
    )
    rounding: Array | float = sensor.rounding_variance_dn2
    if sensor.readout:  # a lossy curve's steps widen with the level
        widths = sensor.readout.widths_near(signal + sensor.mean_black_dn)
        rounding = np.maximum(widths**2 / 12, rounding)
    # A block's own mean takes 1/8 of its row and column noise with it.
    lines = sensor.row_sigma_dn**2 + sensor.column_sigma_dn**2
    dark = places.dark_variance + rounding - lines / (BLOCK + 1)
    found = replace(
        places, signal=signal, excess=variance / (1 + flicker**2) - dark, dark_variance=dark
    )

    middles = [
        SensorImage.of(f.centre(filtering.WINDOW, filtering.WINDOW), sensor)
        for f in (first, second)
    ]
    noise = middles[0].signal() - np.float32(flicker) * middles[1].signal()
    tells = clear.sum() > 0.9 * measurable.sum() and found.excess.mean() > dark.mean()
    return FlatPair(
        names, found, filtering.autocorrelation(noise, period), noise.size * bool(tells)
    )


def _bands(frame: Frame, sensor: SensorState) -> list[SensorImage]:
    """Strips of whole blocks, spread evenly down the frame."""
    (width, height), side = frame.size, BLOCK * frame.period
    tall = side * max(1, min(_MOST_PIXELS // 24 // (width * side), height // side))
    count = min(height // tall, max(_MOST_PIXELS // (width * tall), 1))
    if width * height <= _MOST_PIXELS:
        tall, count = height // side * side, int(min(width, height) >= side)
    image, tops = SensorImage.of(frame, sensor), np.linspace(0, height - tall, count)
    return [image.crop(0, int(top) // frame.period * frame.period, width, tall) for top in tops]


def _describe_blocks(band: SensorImage) -> Blocks:
    """Each block's place, colour and dark variance. One that is held out or dead has none."""
    sensor, window, period = band.sensor, band.window, band.sensor.period
    side = BLOCK * period
    row, column, y, x = np.indices((window.height // side, window.width // side, period, period))
    variance = sensor.dark_variance_dn2(window)
    dark = (
        np.full(row.size, variance)
        if np.isscalar(variance)
        else blocks(np.asarray(variance), period).mean(axis=(1, 2))
    )
    if sensor.live_map is not None:
        dead = blocks(window.cut(sensor.live_map).view(np.int16) == 0, period).any(axis=(1, 2))
        dark = np.where(dead, np.nan, dark)
    colours = window.in_phase(colour_index(sensor.camera.pattern))[y, x].ravel()
    across, down = window.x + (column.ravel() + 0.5) * side, window.y + (row.ravel() + 0.5) * side
    for held_out in held_out_windows(sensor.camera.whole):
        beside = abs(2 * (across - held_out.x) - held_out.width) >= held_out.width + side
        apart = beside | (abs(2 * (down - held_out.y) - held_out.height) >= held_out.height + side)
        dark = np.where(apart, dark, np.nan)
    return Blocks(np.zeros(row.size), np.zeros(row.size), dark, across, down, colours)


def has_structure(difference: Array, variance: float) -> bool:
    """A filter correlates diagonal neighbours by at most the product of its two straight
    correlations. Something that moved is only a part of the variance, and so by more.
    """

    def correlation(first: Array, second: Array) -> float:
        return float(np.mean(first * second, dtype=float)) / variance + 1 / BLOCK**2

    across = correlation(difference[:, :, 1:], difference[:, :, :-1])
    down = correlation(difference[:, 1:], difference[:, :-1])
    diagonal = correlation(difference[:, 1:, 1:], difference[:, :-1, :-1])
    return diagonal - max(across * down, 0) > _MOST_STRUCTURE + 4 / math.sqrt(difference.size)
