"""Dark frames with their references: a dataset of ours, or real short and long exposures."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import parse_band
from sied_synth.compiled import Array
from sied_synth.dataset import documents, layouts
from sied_synth.dataset.documents import DatasetDocument, Sample
from sied_synth.dataset.opened import reference_sensor
from sied_synth.dataset.sources import read_srgb
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import grey_world, render
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.frames.scenes import Scene, Split, find_scenes
from sied_synth.noise import profile as profiles
from sied_synth.noise.profile import Profile, load_profile
from sied_synth.noise.sensor import Sensor, sensor_at, sensor_of
from sied_synth.restoration.light import exposure_of, span_dn
from sied_synth.storage.files import inside

log = logging.getLogger(__name__)

Taken = tuple[Frame, Sensor | None]
"""A frame with its black set, and the sensor that took it where a profile is at hand."""
REAL_BAND = "real"


@dataclass(frozen=True)
class Pair:
    id: str
    band: str
    split: Split | None
    crop: str
    """The same for pairs that share a reference, and for no others."""
    path: Path
    """Of the dark frame."""
    low: Callable[[], Taken]
    normal: Callable[[], Taken]
    reference: Callable[[], Array]
    """(H, W, 3) uint8, laid out as the mosaics."""
    sample: Sample | None = None


@dataclass(frozen=True)
class Pairs:
    folder: Path
    pairs: list[Pair]
    profile: Profile | None
    document: DatasetDocument | None = None

    def only(self, keep: Callable[[Pair], bool]) -> "Pairs":
        return replace(self, pairs=list(filter(keep, self.pairs)))

    def in_band(self, band: str | None) -> "Pairs":
        if band is None:
            return self
        name, names = parse_band(band).name, sorted({pair.band for pair in self.pairs})
        if name not in names:
            raise InputError(f"{self.folder} has no band {name}. It has {', '.join(names)}.")
        return self.only(lambda pair: pair.band == name)

    def crops(self) -> list[Pair]:
        return list({pair.crop: pair for pair in self.pairs}.values())


def open_pairs(folder: Path, profile: Profile | None = None, own: bool = False) -> Pairs:
    """A dataset finds its own profile, and uses `profile` only if that is the same one.

    With `own`, a `profile` that is another is an error.
    """
    if not (folder / documents.DOCUMENT).is_file():
        return _real(folder, profile)
    document = documents.load_document(folder)
    if own and profile and profile.digest != document.profile.hash:
        raise InputError(f"{profile.path} is not the profile that {folder} was made with.")
    usual = folder / document.profile.path
    if not (profile and profile.digest == document.profile.hash):
        profile = load_profile(usual) if (usual / profiles.DOCUMENT).is_file() else None
    if not (profile and profile.digest == document.profile.hash):
        log.warning("%s's profile is not at hand, so shading stays in. Give --profile.", folder)
        profile = None
    pairs = [
        Pair(
            sample.id,
            sample.band,
            sample.split,
            sample.sha256["reference_raw"] + sample.reference,
            inside(folder, sample.low),
            partial(_low, folder, document, profile, sample),
            partial(_normal, folder, document, profile, sample),
            partial(layouts.read_reference, folder, sample),
            sample,
        )
        for sample in documents.load_manifest(folder)
    ]
    return Pairs(folder, pairs, profile, document)


def _low(folder: Path, document: DatasetDocument, profile: Profile | None, sample: Sample) -> Taken:
    frame, _ = layouts.read_raw(folder, document, sample, reference=False)
    if not profile:
        return frame, None
    sensor = sensor_at(profile, sample.iso)
    black = sensor.analog_black_dn + layouts.black_offset_dn(document, sensor.black_dn)
    if document.settings.noise in ("poisson-gaussian", "eld"):
        return frame, sensor.without_pattern(black)
    return frame, replace(sensor, analog_black_dn=black)


def _normal(
    folder: Path, document: DatasetDocument, profile: Profile | None, sample: Sample
) -> Taken:
    frame, _ = layouts.read_raw(folder, document, sample, reference=True)
    return frame, reference_sensor(profile, sample) if profile else None


def _real(folder: Path, profile: Profile | None) -> Pairs:
    scenes, notes = find_scenes(folder)
    for note in notes:
        log.warning(note)
    pairs = [
        Pair(
            scene.key,
            REAL_BAND,
            scene.split,
            frame_fingerprint(scene.long),
            scene.short,
            partial(_read, scene.short, profile),
            partial(_read, scene.long, profile),
            partial(_rendered, scene, profile),
        )
        for scene in scenes
        if scene.short
    ]
    if not pairs:
        raise InputError(f"{folder} is no dataset, and holds no pairs in short/ and long/.")
    return Pairs(folder, pairs, profile)


def _read(path: Path, profile: Profile | None) -> Taken:
    return taken(read_frame(path), profile)


def taken(frame: Frame, profile: Profile | None) -> Taken:
    """A real frame, with the camera's colours where it states none."""
    sensor = None
    if profile:
        profile.check_camera(frame, "Give that camera's profile as --profile.")
        sensor, camera = sensor_of(profile, frame), profile.camera
        frame = replace(
            sensor.with_black(frame),
            white_balance=frame.white_balance or camera.white_balance,
            color_matrix=frame.color_matrix or camera.color_matrix,
        )
    span_dn(frame)
    return replace(frame, white_balance=frame.white_balance or grey_world([frame])), sensor


def _rendered(scene: Scene, profile: Profile | None) -> Array:
    frame, _ = _read(scene.long, profile)
    srgb = read_srgb(scene, frame)
    return render(frame) if srgb is None else srgb


def mean_level(pairs: Pairs) -> float:
    """The median of up to 32 references' means, with white at 1."""
    crops = pairs.crops()
    return float(
        np.median([exposure_of(*p.normal()).level for p in crops[:: len(crops) // 32 + 1]])
    )
