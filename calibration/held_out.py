"""Setting real pixels aside, for verification to compare synthetic frames with.

Nine windows of each flat are hidden from the fit. A dark can't be spared in that way, since the
fixed pattern needs all of its pixels. Its windows are kept too, but can only fail a profile.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sied_synth.calibration.captures import Captures
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.read import read_frame
from sied_synth.sensor.kept_frames import KeptFrame, UsedAs, capture_mark, cut_windows
from sied_synth.sensor.model import SensorModel

_DARKS_AN_ISO, _LONGER_DARKS = 3, 4
_DIM_FLATS = 6  # three pairs, and then one bright flat to darken
_SOURCE_SHARE = 0.7  # of the range: a brighter flat may no longer be linear


@dataclass(frozen=True)
class HeldOut:
    frames: list[KeptFrame]
    pixels: Array
    """Of all their windows, one after another."""
    fitted: dict[str, UsedAs]
    """By `capture_mark`."""


def hold_out(
    captures: Captures, reader: FrameReader, model: SensorModel, left_out: Collection[str]
) -> HeldOut:
    """`left_out` names the frames that screening has rejected."""
    frames, parts, camera = [], [np.zeros(0, np.uint16)], captures.camera
    for kind, chosen in (("darks", _darks(captures)), ("flats", _flats(captures, model, left_out))):
        for frame in (each.frame for each in chosen if each.frame.name not in left_out):
            kept = KeptFrame.model_validate(
                {key: getattr(frame, key) for key in ("iso", "exposure_s", "temperature_c")}
                | {"name": Path(frame.name).name, "kind": kind}
            )
            if windows := kept.windows(camera.whole, model.calibrated[0].usable_area):
                frames.append(kept)
                parts.append(cut_windows(read_frame(frame.name).mosaic, windows).ravel())
    shorts = (scene.short for scene, _ in captures.glanced if scene.short)
    fitted: dict[str, UsedAs] = {capture_mark(read_frame(path)): "scenes" for path in shorts}
    return HeldOut(frames, np.concatenate(parts), dict(sorted((fitted | reader.marks).items())))


def _darks(captures: Captures) -> Iterator[Survey]:
    for darks in captures.darks.values():
        yield from darks.base[-_DARKS_AN_ISO:]
        by_time = {dark.frame.exposure_s or 0: dark for dark in darks.others}
        yield from (by_time[time] for time in sorted(by_time)[-_LONGER_DARKS:])


def _flats(captures: Captures, model: SensorModel, left_out: Collection[str]) -> Iterator[Survey]:
    for flats in captures.flats.values():
        linear = []
        for flat in sorted(flats, key=lambda each: each.level_dn):
            with suppress(InputError):
                state = model.state_of(flat.frame)
                is_linear = flat.level_dn - state.mean_black_dn < _SOURCE_SHARE * state.span_dn
                if state.supported and is_linear and flat.frame.name not in left_out:
                    linear.append(flat)
        yield from linear[:_DIM_FLATS] + linear[_DIM_FLATS:][-1:]
