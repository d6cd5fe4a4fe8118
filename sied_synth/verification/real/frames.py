"""Gathering real frames: the profile's windows, standards, short exposures, and any others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import colour_index, tile_over
from sied_synth.frames.read import read_frame
from sied_synth.frames.window import Window
from sied_synth.sensor.documents import LeftOut
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.kept_frames import (
    KEPT_WINDOWS,
    capture_mark,
    cut_windows,
    held_out_windows,
    spread_windows,
)
from sied_synth.sensor.profile import Profile
from sied_synth.sensor.state import SensorState
from sied_synth.threads import ahead

Kind = Literal["darks", "flats", "standards", "short exposures", "other frames"]

_WINDOW_SIDE = 160  # nine such windows give a variance to 0.3%, a fifteenth of its tolerance
_BLOCKS_ACROSS = 4
_WILD_SHARE = 0.002  # of the pixels at each end: more than are stuck or hit by cosmic rays
_DARK_FOLDERS = {"dark", "darks", "darkframes", "bias"}


@dataclass(frozen=True, eq=False)
class RealFrame:
    """Nine windows of a capture."""

    name: str
    kind: Kind
    fitted: bool
    """Whether the profile was fitted to these pixels. They can then fail it, but not pass it."""
    exposure_s: float | None
    sensor: SensorState
    windows: list[Window]
    values: Array
    """(9, height, width) DN."""

    @cached_property
    def images(self) -> list[SensorImage]:
        return [
            SensorImage(*both, self.sensor) for both in zip(self.values, self.windows, strict=True)
        ]

    @cached_property
    def signal(self) -> Array:
        """(9, height, width) DN above black and the pattern."""
        return np.stack([image.unclipped_signal() for image in self.images])

    @cached_property
    def blocks(self) -> Array:
        """(9, blocks) mean signal: a coarse picture, which a few wild pixels don't disturb."""
        tame = self.signal.clip(
            *np.quantile(self.signal[:, ::3, ::5], [_WILD_SHARE, 1 - _WILD_SHARE])
        )
        height, width = self.block_shape
        rows, columns = tame.shape[1] // height, tame.shape[2] // width
        whole = tame[:, : rows * height, : columns * width]
        by_rows = whole.reshape(len(tame), rows, height, -1).mean(axis=2)
        return np.asarray(by_rows.reshape(len(tame), -1, width).mean(axis=2))

    @cached_property
    def colours(self) -> Array:
        """(height, width): 0, 1 and 2 for red, green and blue."""
        return tile_over(colour_index(self.sensor.camera.pattern), self.values.shape[1:])

    @property
    def colour_means(self) -> Array:
        """(9, 3) mean signal. A monochrome sensor's is the same in all three."""
        masks = [self.colours == (c if self.sensor.period > 1 else 1) for c in range(3)]
        return np.transpose([self.signal.mean(axis=(1, 2), where=mask) for mask in masks])

    @property
    def block_shape(self) -> tuple[int, int]:
        period = self.sensor.period
        height, width = (
            max(n // _BLOCKS_ACROSS // period, 1) * period for n in self.values.shape[1:]
        )
        return height, width

    @cached_property
    def electrons(self) -> float:
        """In a typical block."""
        return float(np.median(self.blocks)) / self.sensor.gain_dn_per_e


def kept_frames(profile: Profile) -> Iterator[RealFrame]:
    """Those that the profile holds. Its darks were fitted, and its flats' windows were not."""
    pixels = profile.other_arrays.get(KEPT_WINDOWS, np.zeros(0, np.uint16)).ravel()
    for kept in profile.document.kept_frames:
        sensor = profile.sensor.state_at(kept.iso, kept.exposure_s, kept.temperature_c)
        windows = kept.windows(profile.camera.whole, sensor.usable_area)
        count = sum(window.width * window.height for window in windows)
        if not 0 < count <= len(pixels) or pixels.dtype != np.uint16:
            raise InputError(
                f"The array {KEPT_WINDOWS} in {profile.path} doesn't hold the windows of "
                f"{kept.name}. Run `sied-synth calibrate --overwrite` again."
            )
        values, pixels = np.array(pixels[:count]).reshape(-1, *windows[0].shape), pixels[count:]
        yield RealFrame(
            kept.name, kept.kind, kept.kind == "darks", kept.exposure_s, sensor, windows, values
        )


def read_frames(
    paths: Sequence[Path], root: Path | None, kind: Kind, profile: Profile, unused: list[LeftOut]
) -> list[RealFrame]:
    """Frames that may show the same thing. Those that can't be read are added to `unused`."""

    def name_of(path: Path) -> str:
        return path.relative_to(root or path.parent).as_posix()

    def read(path: Path) -> tuple[RealFrame, RealFrame | None]:
        return _read(path, name_of(path), kind, profile)

    found = []
    for path, reading in zip(paths, ahead(read, paths), strict=True):
        try:
            found.append(reading.result())
        except InputError as error:
            reason = str(error).replace(f"{path} ", "it ").replace(f"{root}/", "").rstrip(".")
            unused.append(LeftOut(file=name_of(path), reason=reason))
    # Where flats serve again, say as standards, only their held-out windows can earn a pass.
    if any(whole.fitted and held_out and not held_out.fitted for whole, held_out in found):
        return [held_out for _, held_out in found if held_out]
    return [whole for whole, _ in found]


def _read(
    path: Path, name: str, kind: Kind, profile: Profile
) -> tuple[RealFrame, RealFrame | None]:
    """The frame as windows from all over it, and as the windows that flats hold out."""
    frame, document = read_frame(path), profile.document
    sensor = profile.sensor.state_of(frame)
    windows = spread_windows(sensor.usable_area, _WINDOW_SIDE)
    if frame.size != frame.sensor_size or not windows:
        raise InputError("it is a crop, or too small to compare")
    if _DARK_FOLDERS.intersection(part.lower() for part in Path(name).parts[:-1]):
        kind = "darks" if kind == "other frames" else kind
    used_as = document.fitted_frames.get(capture_mark(frame))
    if kind == "short exposures" and any("scenes" in (e.gain_source or "") for e in document.isos):
        used_as = "scenes"
    values = cut_windows(frame.mosaic, windows)
    whole = RealFrame(name, kind, bool(used_as), frame.exposure_s, sensor, windows, values)
    if not (windows := held_out_windows(profile.camera.whole)):
        return whole, None
    values, fitted = cut_windows(frame.mosaic, windows), used_as not in (None, "flats")
    return whole, replace(whole, fitted=fitted, windows=windows, values=values)
