"""What a network is given, in training and when restoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.settings import Settings


class Inputs(NamedTuple):
    packed: Array
    """(channels, H / cell, W / cell)."""
    base: Array
    """(3, H, W) sRGB, which the network corrects."""


@dataclass(frozen=True)
class WholeFrame:
    """A frame made ready to be cut into tiles."""

    image: Array
    inputs_of: Callable[[Array], Inputs]
    """From a tile of the image."""
    binning: int = 1
    """The frame's pixels for each of the image's, along a side."""
    period: int = 1
    """If the image is a mosaic, its CFA's. Tiles must then start in the sensor's phase."""
    origin: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class NetworkInput(ABC):
    settings: Settings
    period: int
    demosaic_first: bool = False
    """See `isp.linear_picture`."""

    reach = 0
    """How far, in pixels, the input at one place looks."""
    correction_scale = 1.0
    """On the network's output. Where the base is nearly right, a small one is the better start."""

    @property
    @abstractmethod
    def cell(self) -> int:
        """The side of the square of pixels that is packed into one."""

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @abstractmethod
    def training_item(
        self, crops: Crops, side: int, with_normal: bool, rng: np.random.Generator
    ) -> dict[str, Array]:
        """The `Inputs`, the sRGB `target`, and if asked the reference's own input as `normal`."""

    @abstractmethod
    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        """`reference_level` is the training references' mean, with white at 1."""


def pack(image: Array, cell: int) -> Array:
    """(H, W) or (H, W, C) -> (C x cell^2, H / cell, W / cell), in `pixel_unshuffle`'s order."""
    height, width = image.shape[0] // cell, image.shape[1] // cell
    cells = image.reshape(height, cell, width, cell, -1)
    return cells.transpose(4, 1, 3, 0, 2).reshape(-1, height, width)


def fill_patch(image: Array, side: int, period: int = 1) -> Array:
    """A frame smaller than a patch is repeated: mirrored, unless that would upset a mosaic."""
    if image.shape[:2] == (side, side):
        return image
    widths = [(0, side - length) for length in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
    return np.pad(image, widths, mode="wrap" if period > 1 else "symmetric")
