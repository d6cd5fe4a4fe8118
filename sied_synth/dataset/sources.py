"""A scene's files, read and checked, as sources and a reference."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.documents import LONG_ONLY, SourceChoice
from sied_synth.dataset.foreign import as_this_camera
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO
from sied_synth.frames.frame import Frame, Triple
from sied_synth.frames.isp import render, upright
from sied_synth.frames.pairs import check_pair
from sied_synth.frames.pictures import read_picture
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene
from sied_synth.noise.profile import Profile
from sied_synth.noise.sensor import Sensor, sensor_of
from sied_synth.noise.source import Source

FOREIGN_HINT = "Give another camera's scenes as --foreign-scenes."


class Skip(Exception):
    """A rule leaves this scene or sample out. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Shot:
    """A scene, or a crop of it."""

    reference: Frame
    sensor: Sensor
    """That took the reference."""
    short: Source | None = None
    srgb: Array | None = None
    foreign: bool = False
    notes: list[str] = field(default_factory=list)

    def crop(self, x: int, y: int, width: int, height: int) -> "Shot":
        short = self.short and replace(self.short, frame=self.short.frame.crop(x, y, width, height))
        srgb = None if self.srgb is None else self.srgb[y : y + height, x : x + width]
        return replace(
            self, reference=self.reference.crop(x, y, width, height), short=short, srgb=srgb
        )

    def picture(self) -> Array:
        return render(self.reference) if self.srgb is None else self.srgb

    @cached_property
    def _saturated(self) -> tuple[Array, ...]:
        found = np.flatnonzero(self.reference.mosaic >= self.sensor.nearest.saturation_dn)
        return np.divmod(found, self.reference.size[0])

    def saturated_share(self, source: Source) -> float:
        """How much of a source's mean lies where the reference is saturated."""
        values = source.frame.mosaic[self._saturated] - source.sensor.mean_black_dn
        return float(values.sum() / source.frame.mosaic.size / source.expo_dn)

    def sources(self, choice: SourceChoice) -> dict[str, Source]:
        """Those that may be used, the preferred first. Raises Skip where there is none."""
        long = Source(self.reference, self.sensor, clean=self.foreign)
        if long.expo_dn < 5 * self.sensor.expo_error_dn(self.reference):
            raise Skip("its reference is black")
        if (share := self.saturated_share(long)) > 0.5:
            raise Skip(f"its mean is mostly saturated pixels ({min(share, 1):.0%} of it)")
        if self.foreign or choice == "long":
            return {"foreign" if self.foreign else "long": long}
        # A source's mean sets the level, so it must stand clear of the black level's error.
        short, least = self.short, 5 if choice == "short" else 50
        clear = short and short.expo_dn > least * short.sensor.expo_error_dn(short.frame)
        if short and clear and self.saturated_share(short) <= 0.5:
            return {"short": short} | ({"long": long} if choice == "auto" else {})
        if choice == "short":
            raise Skip("it has no usable short exposure, which --source short asks for")
        return {"long": long}


class Decoded:
    """The first few frames that planning reads, kept for the jobs that need them again."""

    _MOST = 4

    def __init__(self) -> None:
        self._frames: dict[Path, Frame] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Decoded, ()  # a worker elsewhere reads for itself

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


def load_shot(
    scene: Scene,
    profile: Profile,
    white_balance: Triple | None,
    foreign: bool,
    choice: SourceChoice,
    read: Callable[[Path], Frame],
) -> Shot:
    long = read(scene.long)
    srgb = read_srgb(scene, long)
    if foreign:
        if srgb is not None:
            middle = replace(long, origin=(0, 0)).centre(
                profile.camera.width, profile.camera.height
            )
            srgb = middle.window(srgb)
        return Shot(*as_this_camera(long, profile, white_balance), srgb=srgb, foreign=True)
    profile.check_camera(long, FOREIGN_HINT)
    sensor, notes = sensor_of(profile, long), []
    reference = replace(
        sensor.with_black(long),
        white_balance=long.white_balance or white_balance,
        color_matrix=long.color_matrix or profile.camera.color_matrix,
    )
    if long.camera and profile.camera.name and long.camera != profile.camera.name:
        notes.append(
            f"its camera is named {long.camera!r}, and the profile's {profile.camera.name!r}"
        )
    if not long.white_balance and long.cfa != MONO:
        notes.append("it states no white balance, so the dataset's is used")
    short = None
    if scene.short:
        frame = read(scene.short)
        profile.check_camera(frame, FOREIGN_HINT)
        short = Source(frame, sensor_of(profile, frame))
        if fault := check_pair(frame, long, sensor.nearest.saturation_dn):
            if fault.kind == "swapped" or choice == "short":
                raise Skip(fault.text)
            notes.append(f"{fault.text}, {LONG_ONLY}")
            short = None
    for each in (sensor, short.sensor) if short and short.sensor.iso != sensor.iso else (sensor,):
        if not each.served:
            notes.append(
                f"the profile doesn't cover its ISO {each.iso}, so that exposure is used only "
                "where its own noise can't matter"
            )
    return Shot(reference, sensor, short, srgb, notes=notes)


def read_srgb(scene: Scene, long: Frame) -> Array | None:
    """The user's own rendering, turned back to lie as the mosaic does."""
    if not scene.srgb:
        return None
    picture = read_picture(scene.srgb)
    for turned in (upright(picture, long.orientation, undo=True), picture):
        if turned.shape[:2] == long.mosaic.shape:
            return turned
    raise InputError(
        f"{scene.srgb} is {picture.shape[1]}x{picture.shape[0]} and its RAW file "
        f"{long.size[0]}x{long.size[1]}, so their pixels can't be matched. Export it uncropped."
    )
