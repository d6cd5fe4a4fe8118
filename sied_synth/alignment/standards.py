"""Standards: captures of one chart at known lux, in `standards/<lux>/`."""

import re
import threading
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.alignment.bands import parse_band
from sied_synth.errors import InputError
from sied_synth.frames.discover import need_frames
from sied_synth.frames.frame import Frame
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.noise.profile import Profile
from sied_synth.noise.sensor import sensor_of
from sied_synth.noise.source import Source
from sied_synth.storage.files import digest_of
from sied_synth.threads import ahead

_KEPT_PIXELS = 500_000
_loading = threading.Lock()
_kept: dict[str, list["Standard"]] = {}


@dataclass(frozen=True, eq=False)
class Standard:
    name: str
    """Its path below the standards' folder."""
    lux: float
    electrons: float
    error_e: float
    source: Source
    """Thinned, so that many standards of a large sensor fit in memory."""

    @property
    def frame(self) -> Frame:
        return self.source.frame


def standards_digest(folder: Path) -> str:
    paths = need_frames(folder, "standards")
    return digest_of(sorted((_lux_of(path, folder), frame_fingerprint(path)) for path in paths))


def load_standards(folder: Path, profile: Profile) -> list[Standard]:
    """From the dimmest to the brightest. The last are kept: a run needs them for every scene."""
    with _loading:
        key = digest_of(str(folder.resolve()), standards_digest(folder), profile.digest)
        if key not in _kept:
            _kept.clear()
            load = partial(_load, folder=folder, profile=profile)
            standards = [each.result() for each in ahead(load, need_frames(folder, "standards"))]
            _kept[key] = sorted(standards, key=lambda each: each.electrons)
        return list(_kept[key])


def _lux_of(path: Path, folder: Path) -> float:
    name, *below = path.relative_to(folder).parts
    try:
        lux = parse_band(re.sub(r"[ _]*(lux|lx)$", "", name, flags=re.IGNORECASE)).middle
    except InputError:
        below = []
    if not below:
        raise InputError(
            f"{path} is not in a folder named for its lux. Move it to one like {folder / '0.05'}."
        )
    return lux


def _load(path: Path, folder: Path, profile: Profile) -> Standard:
    lux, frame = _lux_of(path, folder), read_frame(path)
    sensor = sensor_of(profile, frame)
    source = Source(frame, sensor)
    thinned = source.thinned(_KEPT_PIXELS // frame.period**2)
    if (share := np.mean(thinned.frame.mosaic >= sensor.nearest.saturation_dn)) > 0.02:
        raise InputError(
            f"The standard {path} is saturated in {share:.0%} of its pixels, so its mean is too "
            "low. Remove it, or shoot it with a faster shutter."
        )
    name, error = path.relative_to(folder).as_posix(), sensor.expo_error_dn(frame)
    thinned = replace(thinned, frame=replace(thinned.frame, name=name))
    return Standard(name, lux, source.expo_e, error / sensor.gain_dn_per_e, thinned)
