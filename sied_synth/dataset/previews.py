"""What planning learns from the few scenes that it reads. Each is read for a purpose only once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

import numpy as np

from sied_synth.dataset.documents import DatasetDocument, SceneEntry
from sied_synth.dataset.places import scene_places
from sied_synth.dataset.shots import DecodedFrames, Mismatch, Skip, load_shot
from sied_synth.dataset.targets import band_target
from sied_synth.dataset.worker import crop_of
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.photos import photo_pixels, read_photo
from sied_synth.frames.scenes import Scene, Split
from sied_synth.frames.signatures import frame_signature, picture_signature
from sied_synth.sensor.model import SensorModel
from sied_synth.threads import ahead

_FIRST_FEW = 8  # if so many scenes drawn at random all have a fault, then most do


@dataclass(frozen=True)
class _Preview:
    bands: int = 0
    """How many the scene's first crop can give a sample in."""
    mismatch: str | None = None
    """How it disagrees with the profile."""
    fits_profile: bool = False


@dataclass(frozen=True)
class Previews:
    document: DatasetDocument
    sensor: SensorModel
    scenes: dict[str, Scene]
    """In the order that the seed shuffles them to."""
    foreign: frozenset[str]
    whole_photos: bool
    decoded: DecodedFrames
    _previews: dict[str, _Preview] = field(default_factory=dict, init=False)
    _signatures: dict[str, str | None] = field(default_factory=dict, init=False)

    def entry(self, key: str, number: int, split: Split) -> SceneEntry:
        scene, foreign = self.scenes[key], key in self.foreign
        pixels = photo_pixels(scene.long) if scene.is_photo and self.whole_photos else None
        return SceneEntry(number=number, split=split, foreign=foreign, whole_pixels=pixels)

    def signature(self, key: str) -> str | None:
        """None for a scene that is gone or can't be read. Its job says why."""
        if key not in self._signatures and (scene := self.scenes.get(key)):
            try:
                self._signatures[key] = (
                    picture_signature(read_photo(scene.long))
                    if scene.is_photo
                    else frame_signature(self.decoded.read(scene.long))
                )
            except InputError:
                self._signatures[key] = None
        return self._signatures.get(key)

    def read_signatures(self, keys: list[str]) -> None:
        """Side by side, for `signature` to give later."""
        for each in ahead(self.signature, keys):
            each.result()

    def usable(self, keys: list[str], allowed: Callable[[str], bool] = bool) -> Iterator[str]:
        """The scenes that reach every band, and after the first few also those that reach any.

        `allowed` is asked first, since a preview reads both exposures and screens them.
        """
        partly = []
        for place, (key, preview) in enumerate(self._in_twos(keys, allowed)):
            if preview.bands == len(self.document.bands):
                yield key
            elif preview.bands:
                partly.append(key)
            while partly and place > _FIRST_FEW and place % 2:
                yield partly.pop(0)
        yield from partly

    def refuse_if_all_disagree(self) -> None:
        """Then it may as well be the profile that is wrong, and nothing says which."""
        own = [key for key, s in self.scenes.items() if not (s.is_photo or key in self.foreign)]
        mismatches = {}
        for key, preview in self._in_twos(own[:_FIRST_FEW]):
            if preview.fits_profile:
                return
            if preview.mismatch:
                mismatches[str(self.scenes[key].long)] = preview.mismatch
        for path, mismatch in mismatches.items():
            raise InputError(
                f"No scene that was looked at fits the profile: {first_few(list(mismatches))}. "
                f"In {path}, {mismatch}. Give another camera's scenes as --foreign-scenes. If "
                "they are this camera's, check their tags, and the frames that it was calibrated "
                "from."
            )

    def _in_twos(
        self, keys: list[str], allowed: Callable[[str], bool] = bool
    ) -> Iterator[tuple[str, _Preview]]:
        """One for each split, side by side."""

        def preview(key: str) -> _Preview:
            return self._preview(key) if allowed(key) else _Preview()

        yield from ((key, preview(key)) for key in takewhile(self._previews.__contains__, keys))
        unread = list(dropwhile(self._previews.__contains__, keys))
        for start in range(0, len(unread), 2):
            both = unread[start : start + 2]
            yield from zip(both, [each.result() for each in ahead(preview, both)], strict=True)

    def _preview(self, key: str) -> _Preview:
        if key not in self._previews:
            self._previews[key] = self._read(key)
        return self._previews[key]

    def _read(self, key: str) -> _Preview:
        alone = self.document.model_copy(update={"scenes": {key: self.entry(key, 0, "train")}})
        scene, foreign = self.scenes[key], key in self.foreign
        try:
            shot = load_shot(scene, self.sensor, alone, key, foreign, self.decoded.read)
            self._signatures[key] = shot.signature
            crop = crop_of(alone, next(scene_places(alone, key)), shot)[0]
            sources = crop.sources(alone.settings)
        except Mismatch as mismatch:
            return _Preview(mismatch=str(mismatch))
        except (InputError, Skip):
            return _Preview()
        rng = np.random.default_rng(0)
        targets = (band_target(alone, self.sensor, band) for band in alone.bands)
        reached = sum(bool(target.draw_light(sources.values(), rng)) for target in targets)
        return _Preview(reached, fits_profile=True)
