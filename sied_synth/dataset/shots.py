"""A scene's files, read and checked, as a reference and the sources to darken."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.cross_checks import cross_check
from sied_synth.dataset.documents import DatasetDocument, Settings
from sied_synth.dataset.foreign import as_this_camera
from sied_synth.dataset.photos import place_photo
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import IspSettings, render_mosaic
from sied_synth.frames.photos import read_photo
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene
from sied_synth.frames.screening import Screening, screen_scene
from sied_synth.frames.signatures import frame_signature, picture_signature
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel, with_measured_black
from sied_synth.sensor.state import SensorState
from sied_synth.storage.files import digest_of
from sied_synth.synthesis.source import Source

FOREIGN_HINT = "Give another camera's scenes as --foreign-scenes."

# A source's mean sets a sample's level, so it must stand this many standard errors above black:
_USABLE_ERRORS = 5  # to be told from black at all
_PREFERRED_ERRORS = 50  # for a short exposure to be preferred, which keeps the level within 2%
_MOST_SATURATED = 0.5  # of the mean: beyond this, the level says little of the scene


class Skip(Exception):
    """A rule leaves this scene or sample out. The message is the reason."""


class Mismatch(Skip):
    """A scene's black or noise is not the profile's."""


@dataclass(frozen=True, eq=False)
class Shot:
    """A scene, or a crop of it."""

    reference: Frame
    """With the measured black."""
    long: Source
    """The reference's own pixels, with its lamps made neutral."""
    signature: str
    """Of the whole scene, as its file holds it."""
    short: Source | None = None
    srgb: Array | None = None
    notes: list[str] = field(default_factory=list)
    photo_origin: tuple[int, int] | None = None
    """Where its first pixel lies in the photograph, if it is one."""
    short_fault: str | None = None
    """What is wrong with the short exposure, if it was set aside."""

    @property
    def sensor(self) -> SensorState:
        """As it took the reference."""
        return self.long.image.sensor

    def crop(self, x: int, y: int, width: int, height: int) -> "Shot":
        return Shot(
            self.reference.crop(x, y, width, height),
            self.long.crop(x, y, width, height),
            self.signature,
            self.short and self.short.crop(x, y, width, height),
            None if self.srgb is None else self.srgb[y : y + height, x : x + width],
            self.notes,
            self.photo_origin and (self.photo_origin[0] + x, self.photo_origin[1] + y),
            self.short_fault,
        )

    def picture(self) -> Array:
        if self.srgb is not None:
            return self.srgb
        settings = IspSettings.of(self.reference, self.sensor.saturation_dn)
        return render_mosaic(self.reference.mosaic, settings)

    @cached_property
    def _saturated(self) -> tuple[Array, ...]:
        found = np.flatnonzero(self.reference.mosaic >= self.sensor.saturation_dn)
        return np.divmod(found, self.reference.size[0])

    def saturated_share(self, source: Source) -> float:
        """How much of a source's mean lies where the reference is saturated."""
        if self.photo_origin:
            return 0.0
        image = source.captured or source.image
        return float(image.signal_at(*self._saturated).sum() / image.values.size / image.expo_dn)

    def sources(self, settings: Settings) -> dict[str, Source]:
        """Those that may be used, the preferred first. Raises Skip where there is none."""
        long, short, choice = self.long, self.short, settings.source_choice
        if not _stands_out(long, _USABLE_ERRORS):
            raise Skip("its reference is black")
        if (share := self.saturated_share(long)) > _MOST_SATURATED:
            raise Skip(f"its mean is mostly saturated pixels ({min(share, 1):.0%} of it)")
        if long.noiseless:
            return {"photo" if self.photo_origin else "foreign": long}
        if choice == "long":
            return {"long": replace(long, for_burst=settings.frames > 1)}
        errors = _USABLE_ERRORS if choice == "short" else _PREFERRED_ERRORS
        if short and _stands_out(short, errors) and self.saturated_share(short) <= _MOST_SATURATED:
            return {"short": short} | ({"long": long} if choice == "auto" else {})
        if choice == "short":
            raise Skip("it has no usable short exposure, which --source short asks for")
        return {"long": long}


def _stands_out(source: Source, errors: float) -> bool:
    if source.noiseless:
        return source.image.expo_dn > 0
    return source.image.expo_dn > errors * source.image.expo_error_dn


class DecodedFrames:
    """The first few frames that planning reads, kept for the jobs that need them again."""

    _MOST = 4

    def __init__(self) -> None:
        self._frames: dict[Path, Frame] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return DecodedFrames, ()  # a worker elsewhere reads for itself

    def holds(self, scene: Scene) -> bool:
        return scene.long.absolute() in self._frames

    def read(self, path: Path) -> Frame:
        frame = self._frames.get(path.absolute()) or read_frame(path)
        if len(self._frames) < self._MOST:
            self._frames[path.absolute()] = frame
        return frame

    def take(self, path: Path) -> Frame:
        return self._frames.pop(path.absolute(), None) or read_frame(path)

    def keep_only(self, paths: Collection[Path]) -> None:
        self._frames = {path: frame for path, frame in self._frames.items() if path in paths}


def seed_of(document: DatasetDocument, *parts: object) -> int:
    """53 bits, which any JSON reader keeps."""
    return int(digest_of(document.settings.seed, *parts)[:13], 16)


def load_shot(
    scene: Scene,
    sensor: SensorModel,
    document: DatasetDocument,
    key: str,
    foreign: bool,
    read: Callable[[Path], Frame],
) -> Shot:
    """Raises Skip for a scene that a rule leaves out, and InputError for one that is unreadable."""
    white_balance = document.white_balance
    if scene.is_photo:
        photo, seed = read_photo(scene.long), seed_of(document, key, "place")
        frame, state, picture = place_photo(photo, sensor, white_balance, seed)
        frame = replace(frame, name=str(scene.long))
        light = Source(SensorImage.of(frame, state), scene.key, noiseless=True)
        return Shot(frame, light, picture_signature(photo), srgb=picture, photo_origin=(0, 0))
    if not foreign:
        return _own_shot(scene, sensor, document, read)
    camera, long = sensor.camera, read(scene.long)
    srgb = _passed(screen_scene(scene, long, None)).srgb
    if srgb is not None:
        whole = replace(long, origin=(0, 0), cropped_from=None)
        srgb = whole.centre(camera.width, camera.height).window.cut(srgb)
    reference, state = as_this_camera(long, sensor, white_balance)
    light = Source(SensorImage.of(reference, state), scene.key, noiseless=True)
    return Shot(reference, light, frame_signature(long), srgb=srgb)


def _passed(screening: Screening) -> Screening:
    """Raises unless the reference is sound. Saturation is judged later, for each crop."""
    if finding := screening.first("black", "dark", "swapped"):
        raise Skip(finding.text)
    if finding := screening.first("picture"):
        raise InputError(f"{finding.text}.")
    return screening


def _own_shot(
    scene: Scene, sensor: SensorModel, document: DatasetDocument, read: Callable[[Path], Frame]
) -> Shot:
    camera, long = sensor.camera, read(scene.long)
    white_balance = long.white_balance or document.white_balance

    def as_source(frame: Frame) -> Source:
        camera.check(frame, FOREIGN_HINT)
        source = Source(SensorImage.of(frame, sensor.state_of(frame)), scene.key)
        return source.with_neutral_lamps(white_balance)

    source, notes = as_source(long), []
    short = read(scene.short) if scene.short else None
    short_source = as_source(short) if short else None
    if long.camera and camera.name and long.camera != camera.name:
        notes.append(f"its camera is named {long.camera!r}, and the profile's {camera.name!r}")
    if not long.white_balance and long.cfa != MONO:
        notes.append("it states no white balance, so the dataset's is used")
    reference = replace(
        with_measured_black(long, source.image.sensor),
        white_balance=white_balance,
        color_matrix=long.color_matrix or camera.color_matrix,
    )
    box, saturation_dn = source.image.usable_box(), source.image.sensor.saturation_dn
    screening = _passed(screen_scene(scene, reference, short, saturation_dn, box))
    unpaired = screening.first("shifted", "different", "copy")
    disagreement = cross_check(sensor, long, None if unpaired else short, box)
    needs_short = document.settings.source_choice == "short"
    if disagreement and (needs_short or not disagreement.short_only):
        raise Mismatch(disagreement.text)
    if unpaired and needs_short:
        raise Skip(unpaired.text)
    if fault := unpaired or disagreement:
        short_source = None
    if screening.srgb is not None and screening.srgb_orientation not in (1, long.orientation):
        notes.append("its picture in srgb/ was turned or mirrored, and is turned back")
    states = [each.image.sensor for each in (source, short_source) if each]
    for iso in sorted({state.iso for state in states if not state.supported}):
        notes.append(
            f"the profile doesn't cover its ISO {iso}, so that exposure is used only where its "
            "own noise can't matter"
        )
    return Shot(
        reference,
        source,
        frame_signature(long),
        short_source,
        screening.srgb,
        notes,
        short_fault=fault.text if fault else None,
    )
