"""What both ways to the gain share: blocks of one colour, and points of variance against signal."""

from dataclasses import dataclass

import numpy as np

from sied_synth.calibration.steps import SmallArray
from sied_synth.compiled import Array
from sied_synth.frames.cfa import whole_tiles
from sied_synth.frames.frame import Frame
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState

BLOCK = 8
_BINS = 24


@dataclass(frozen=True)
class Points:
    signal: SmallArray
    """DN above black."""
    excess: SmallArray
    """Temporal variance beyond a dark's, in DN^2."""
    error: SmallArray


@dataclass(frozen=True)
class Gain:
    iso: int
    dn_per_e: float
    margin: float
    """Half the 95% interval."""
    source: str
    points: Points
    nonlinearity: float | None = None
    """The largest share by which the variance leaves the line, beyond its error."""
    saturation_dn: int | None = None


def blocks(image: Array, period: int) -> Array:
    """(n, 8, 8): squares of pixels that share a CFA position."""
    tiles = whole_tiles(image, period * BLOCK)
    split = tiles.reshape(tiles.shape[0], BLOCK, period, tiles.shape[2], BLOCK, period)
    return split.transpose(0, 3, 2, 5, 1, 4).reshape(-1, BLOCK, BLOCK)


def signal_blocks(frame: Frame, sensor: SensorState) -> Array:
    return blocks(SensorImage.of(frame, sensor).signal(), frame.period)


def binned(signal: Array, excess: Array, by: Array | None = None) -> Points:
    """Means over groups of blocks that are alike in `by`, which defaults to the signal."""
    by = signal if by is None else by
    index = ((by - by.min()) / (np.ptp(by) + 1e-9) * _BINS).astype(int)
    groups = [index == i for i in np.flatnonzero(np.bincount(index) >= 8)]
    return Points(
        np.array([signal[group].mean() for group in groups]),
        np.array([excess[group].mean() for group in groups]),
        np.array([excess[group].std(ddof=1) / np.sqrt(group.sum()) for group in groups]),
    )
