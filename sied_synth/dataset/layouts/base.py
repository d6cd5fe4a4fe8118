"""What every layout must say, and what most have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.documents import DatasetDocument, Flip, ManifestEntry
from sied_synth.frames.fields import Matrix
from sied_synth.frames.frame import Frame
from sied_synth.frames.gain_map import GainMap
from sied_synth.frames.pictures import encode_png
from sied_synth.synthesis.bands import Band

Box = tuple[int, int, int, int]
"""(x, y, width, height)."""
Parts = tuple[bytes | memoryview, ...]
"""A file's bytes, in pieces that need not be joined to be written."""


class SamplePaths(NamedTuple):
    """Relative to the dataset, with forward slashes. A crop's bands share the last two."""

    low: str
    reference: str
    reference_raw: str


class StoredMosaic(NamedTuple):
    values: Array
    """(H, W) in the sensor's DN. They are floats only where storing has rescaled them."""
    color_matrix: Matrix | None = None
    """The file's own, if it has one."""
    added_variance_dn2: float = 0.0
    """What rescaling has added to the noise."""
    gain_maps: tuple[GainMap, ...] = ()


@dataclass(frozen=True)
class Layout(ABC):
    document: DatasetDocument

    picture_bytes_a_pixel = 2.0
    """At most, for estimating the disk space."""

    @abstractmethod
    def paths(self, crop_name: str, crop_number: int, band: Band) -> SamplePaths:
        """Either the name or the number tells a crop from the dataset's others."""

    @abstractmethod
    def encode_mosaic(self, frame: Frame, flip: Flip, seed: int) -> Parts:
        """`frame` has the measured black. `seed` is for any random rounding."""

    @abstractmethod
    def read_mosaic(self, path: Path, tags: Frame, flip: Flip) -> StoredMosaic:
        """Undo `encode_mosaic`. `tags` has the black and white of the frame that it was given."""

    def map_mosaic(self, path: Path) -> Array | None:
        """The stored values as a memory map, where they can be had without decoding."""
        return None

    def encode_picture(self, picture: Array) -> bytes:
        return encode_png(picture)

    def check(self) -> None:  # noqa: B027
        """Raise InputError if the layout can't hold this camera or these settings."""

    def choose_crop(self, frame: Frame, rng: np.random.Generator) -> tuple[Box, Flip]:
        """A random crop in the frame's CFA phase, and whether it is stored mirrored in x and y."""
        size = np.minimum(self.document.settings.crop, frame.size)
        spare_tiles: Array = (frame.size - size) // frame.period
        x, y = (frame.period * rng.integers(spare_tiles + 1)).tolist()
        return (x, y, int(size[0]), int(size[1])), (False, False)

    def black_shift_dn(self, black_dn: Array, white_dn: int) -> Array:
        """(p, p): what to add before the one rounding, so that the stored black is right."""
        return np.zeros_like(black_dn)

    def index_files(self, entries: Iterable[ManifestEntry]) -> dict[str, str]:
        """Text files that list the samples, by name. The names don't depend on `entries`."""
        return {}


def mirrored(image: Array, flip: Flip) -> Array:
    return image[:: -1 if flip[1] else 1, :: -1 if flip[0] else 1]
