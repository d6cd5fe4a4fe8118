"""Every sample that a dataset's document calls for, with its name and files."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from sied_synth.dataset.documents import DatasetDocument
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.layouts.base import SamplePaths
from sied_synth.storage.files import digest_of
from sied_synth.synthesis.bands import Band

_LONGEST_NAME = 80  # leaves room for a band's name within any file system's limit


@dataclass(frozen=True)
class Place:
    """One scene, crop and band."""

    scene_key: str
    crop_index: int
    band: Band
    id: str
    paths: SamplePaths
    frames: int = 1

    @property
    def burst(self) -> list[str]:
        """The paths of the frames after the first, numbered so that they sort in order."""
        stem, _, suffix = self.paths.low.rpartition(".")
        digits = len(str(self.frames - 1))
        return [f"{stem}_f{index:0{digits}}.{suffix}" for index in range(1, self.frames)]

    @property
    def files(self) -> list[str]:
        return [*self.paths, *self.burst]


def all_places(document: DatasetDocument) -> Iterator[Place]:
    for key in document.scenes:
        yield from scene_places(document, key)


def scene_places(document: DatasetDocument, key: str) -> Iterator[Place]:
    for index in range(document.settings.crops_per_scene):
        yield from crop_places(document, key, index)


def crop_places(document: DatasetDocument, key: str, index: int) -> Iterator[Place]:
    name, layout = f"{_safe_name(key)}_{index}", layout_of(document)
    number = document.scenes[key].number * document.settings.crops_per_scene + index + 1
    for band in document.bands:
        paths = layout.paths(name, number, band)
        yield Place(key, index, band, f"{name}_{band.name}", paths, document.settings.frames)


def _safe_name(key: str) -> str:
    plain = unicodedata.normalize("NFKD", key).encode("ascii", "ignore").decode()
    name = re.sub(r"[^\w.-]+|^\.+", "_", plain)[:_LONGEST_NAME]
    return name if name == key else f"{name}~{digest_of(key)[:8]}"  # two keys may give one name
