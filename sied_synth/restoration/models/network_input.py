"""What a network is given, in training and when restoring."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.images import Image
from sied_synth.restoration.settings import Settings


class Inputs(NamedTuple):
    packed: Image
    """(channels, H / cell, W / cell)."""
    base: Image
    """(3, H, W) sRGB, or (3, 1, 1) for one colour, which the network corrects."""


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
    is_faint = False
    """Whether its values are too small for bfloat16. See `precision.py`."""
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
        """The `Inputs`, the sRGB `target`, and if asked the reference's own input as `normal`.

        Where `crops` leaves the noise to a device, the item is `Unfinished`.
        """

    @abstractmethod
    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        """`reference_level` is the training references' mean, with white at 1."""
