"""Dark frames with their references: a dataset of ours, or real short and long exposures."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import DOCUMENT, PAPER_TEST_FRACTION, ManifestEntry
from sied_synth.dataset.reader import Dataset, open_dataset
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.fields import MAX_DN
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import render_mosaic, upright
from sied_synth.frames.pictures import read_picture
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.frames.scenes import Scene, Split, find_scenes
from sied_synth.frames.screening import Finding, screen_scene
from sied_synth.frames.signatures import SceneIndex, frame_signature, scene_numbers
from sied_synth.progress import track
from sied_synth.restoration.data.exposure import exposure_of
from sied_synth.sensor.model import with_measured_black
from sied_synth.sensor.profile import Profile
from sied_synth.storage.files import inside
from sied_synth.storage.identity import sampled_hash
from sied_synth.synthesis.bands import as_bands
from sied_synth.threads import ahead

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
    signature: Callable[[], str]
    """Of the whole scene. `frames/signatures.py` compares them."""
    entry: ManifestEntry | None = None
    files: tuple[Path, ...] = ()
    """All that a real pair is read from."""
    findings: tuple[Finding, ...] = ()
    """What the screening of a real pair found wrong with it."""


@dataclass(frozen=True)
class PairSet:
    folder: Path
    pairs: list[Pair]
    profile: Profile | None
    dataset: Dataset | None = None
    """None for real pairs."""
    doubted: list[Pair] = field(default_factory=list)
    """The real pairs that have findings. They are not among `pairs`."""

    def only(self, keep: Callable[[Pair], bool]) -> "PairSet":
        return replace(self, pairs=list(filter(keep, self.pairs)))

    def with_splits(self) -> "PairSet":
        """Real pairs with no split of their own get one here, so that some are left to score."""
        unsplit = sorted((p for p in self.pairs if not p.split), key=lambda pair: pair.reference_id)
        numbers = scene_numbers([pair.signature() for pair in unsplit])
        scenes = sorted(set(numbers))
        tested = set(scenes[: round(len(scenes) * PAPER_TEST_FRACTION) or int(len(scenes) > 1)])
        held = {pair.reference_id for pair, n in zip(unsplit, numbers, strict=True) if n in tested}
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
            partial(_sample_signature, dataset, entry),
            entry,
        )
        for entry in dataset.entries
    ]
    return PairSet(folder, pairs, dataset.profile, dataset)


def _sample_signature(dataset: Dataset, entry: ManifestEntry) -> str:
    """Format 1 stored none, so there it is that of the crop."""
    if entry.signature:
        return entry.signature
    raw = dataset.reference_raw(entry)
    return frame_signature(replace(raw.tags, mosaic=np.rint(raw.values).clip(0, MAX_DN)))


def _real_pairs(folder: Path, profile: Profile | None) -> PairSet:
    if not folder.exists():
        raise InputError(f"There is no dataset at {folder}. Run `sied-synth generate` first.")
    scenes, notes = find_scenes(folder)
    paired = [scene for scene in scenes if scene.short]
    if not paired:
        raise InputError(f"{folder} is no dataset, and holds no pairs in short/ and long/.")
    if alone := [str(scene.long) for scene in scenes if not scene.short]:
        notes.append(f"Not used (it is in no pair): {first_few(alone)}.")
    screened = ahead(lambda scene: real_pair(scene, profile)[0], paired)
    pairs = [each.result() for each in track(screened, "Screening pairs", len(paired))]
    doubted = [pair for pair in pairs if pair.findings]
    notes += [f"Left out {pair.id}: {pair.findings[0].text}." for pair in doubted]
    for note in notes:
        log.warning(note)
    sound = [pair for pair in pairs if not pair.findings]
    if not sound:
        raise InputError(
            f"{folder} has no sound pair: in {pairs[0].id}, {pairs[0].findings[0].text}."
        )
    return PairSet(folder, _with_shared_splits(sound), profile, doubted=doubted)


def real_pair(scene: Scene, profile: Profile | None) -> tuple[Pair, Frame, Frame]:
    """The screened pair, and its long and short frames."""
    assert scene.short
    long, short = read_frame(scene.long), read_frame(scene.short)
    measured, saturation_dn, box = long, None, None
    if profile:
        image = Capture.of(long, profile).image
        measured = with_measured_black(long, image.sensor)
        saturation_dn, box = image.sensor.saturation_dn, image.usable_box()
    screening = screen_scene(scene, measured, short, saturation_dn, box)
    reference = partial(_rendered, scene.long, profile)
    if scene.srgb and screening.srgb is not None:
        reference = partial(_own_picture, scene.srgb, screening.srgb_orientation)
    pair = Pair(
        scene.key,
        scene.long.stem,
        REAL_BAND,
        scene.split,
        frame_fingerprint(scene.long, sampled_hash),  # as runs of format 1 hold it
        scene.short,
        partial(_read, scene.short, profile),
        partial(_read, scene.long, profile),
        reference,
        partial(str, frame_signature(long)),
        files=tuple(scene.files),
        findings=tuple(screening.findings),
    )
    return pair, long, short


def _with_shared_splits(pairs: list[Pair]) -> list[Pair]:
    """A scene that SID's names put in both splits is kept for testing."""
    tested = SceneIndex([pair.signature() for pair in pairs if pair.split == "test"])
    return [replace(p, split="test") if tested.matches(p.signature()) else p for p in pairs]


def _read(path: Path, profile: Profile | None) -> Capture:
    return Capture.of(read_frame(path), profile)


def _rendered(path: Path, profile: Profile | None) -> Array:
    long = _read(path, profile)
    return render_mosaic(long.values, long.isp)


def _own_picture(path: Path, orientation: int) -> Array:
    return upright(read_picture(path), orientation, undo=True)
