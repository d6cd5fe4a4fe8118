"""Dark frames with their references: a dataset of ours, or real short and long exposures."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import DOCUMENT, PAPER_TEST_FRACTION, ManifestEntry
from sied_synth.dataset.reader import Dataset, open_dataset
from sied_synth.dataset.shots import read_srgb
from sied_synth.errors import InputError
from sied_synth.frames.isp import render_mosaic
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.frames.scenes import Scene, Split, find_scenes
from sied_synth.restoration.data.exposure import exposure_of
from sied_synth.sensor.profile import Profile
from sied_synth.storage.files import inside
from sied_synth.storage.identity import sampled_hash
from sied_synth.synthesis.bands import as_bands

log = logging.getLogger(__name__)

REAL_BAND = "real"
_LEVEL_REFERENCES = 32  # enough for a median


@dataclass(frozen=True)
class Pair:
    id: str
    scene: str
    band: str
    split: Split | None
    reference_id: str
    """The same for pairs that share a reference, and for no others."""
    path: Path
    """Of the dark frame."""
    low: Callable[[], Capture]
    reference_raw: Callable[[], Capture]
    reference: Callable[[], Array]
    """(H, W, 3) uint8, laid out as the mosaics."""
    entry: ManifestEntry | None = None
    files: tuple[Path, ...] = ()
    """All that a real pair is read from."""


@dataclass(frozen=True)
class PairSet:
    folder: Path
    pairs: list[Pair]
    profile: Profile | None
    dataset: Dataset | None = None
    """None for real pairs."""

    def only(self, keep: Callable[[Pair], bool]) -> "PairSet":
        return replace(self, pairs=list(filter(keep, self.pairs)))

    def with_splits(self) -> "PairSet":
        """Real pairs with no split of their own get one here, so that some are left to score."""
        unsplit = sorted({pair.reference_id for pair in self.pairs if not pair.split})
        held = set(unsplit[: round(len(unsplit) * PAPER_TEST_FRACTION) or int(len(unsplit) > 1)])
        pairs = [
            replace(pair, split=pair.split or ("test" if pair.reference_id in held else "train"))
            for pair in self.pairs
        ]
        return replace(self, pairs=pairs)

    def in_band(self, band: str | tuple[float, float] | None) -> "PairSet":
        if band is None:
            return self
        wanted = [each.name for each in as_bands("band", band)]
        names = sorted({pair.band for pair in self.pairs})
        for missing in set(wanted) - set(names):
            raise InputError(f"{self.folder} has no band {missing}. It has {', '.join(names)}.")
        return self.only(lambda pair: pair.band in wanted)

    def one_for_each_reference(self) -> list[Pair]:
        return list({pair.reference_id: pair for pair in self.pairs}.values())

    def reference_level(self) -> float:
        """The median of the references' means, with white at 1."""
        pairs = self.one_for_each_reference()
        some = pairs[:: len(pairs) // _LEVEL_REFERENCES + 1]
        return float(np.median([exposure_of(pair.reference_raw()).level for pair in some]))


def open_pairs(
    folder: Path, profile: Profile | None = None, spare_profile: Profile | None = None
) -> PairSet:
    """The profiles are those of `open_dataset`. Real pairs take either."""
    if not (folder / DOCUMENT).is_file():
        return _real_pairs(folder, profile or spare_profile)
    dataset = open_dataset(folder, profile, spare_profile)
    if not dataset.profile:
        log.warning("%s's profile is not at hand, so shading stays in. Give --profile.", folder)
    pairs = [
        Pair(
            entry.id,
            entry.scene,
            entry.band,
            entry.split,
            entry.sha256["reference_raw"] + entry.reference,
            inside(folder, entry.low),
            partial(dataset.low, entry),
            partial(dataset.reference_raw, entry),
            partial(dataset.reference, entry),
            entry,
        )
        for entry in dataset.entries
    ]
    return PairSet(folder, pairs, dataset.profile, dataset)


def _real_pairs(folder: Path, profile: Profile | None) -> PairSet:
    scenes, notes = find_scenes(folder)
    for note in notes:
        log.warning(note)
    pairs = [
        Pair(
            scene.key,
            scene.long.stem,
            REAL_BAND,
            scene.split,
            frame_fingerprint(scene.long, sampled_hash),  # as runs of format 1 hold it
            scene.short,
            partial(_read, scene.short, profile),
            partial(_read, scene.long, profile),
            partial(_rendered, scene, profile),
            files=tuple(scene.files),
        )
        for scene in scenes
        if scene.short
    ]
    if not pairs:
        raise InputError(f"{folder} is no dataset, and holds no pairs in short/ and long/.")
    return PairSet(folder, pairs, profile)


def _read(path: Path, profile: Profile | None) -> Capture:
    return Capture.of(read_frame(path), profile)


def _rendered(scene: Scene, profile: Profile | None) -> Array:
    long = _read(scene.long, profile)
    srgb = read_srgb(scene, long.tags)
    return render_mosaic(long.values, long.isp) if srgb is None else srgb
