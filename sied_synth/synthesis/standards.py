"""Standards: captures of one chart at known lux, in `standards/<lux>/`."""

import re
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.discover import need_frames
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.profile import Profile
from sied_synth.storage.files import digest_of
from sied_synth.storage.identity import FileHash, file_hash
from sied_synth.synthesis.bands import parse_band
from sied_synth.synthesis.source import Source
from sied_synth.threads import ahead

_KEPT_PIXELS = 500_000  # plenty for a histogram
_MOST_SATURATED = 0.02  # of its pixels: more would lower a standard's mean measurably
_loading = threading.Lock()
_kept: dict[str, list["Standard"]] = {}


@dataclass(frozen=True, eq=False)
class Standard:
    name: str
    """Its path below the standards' folder."""
    lux: float
    electrons: float
    error_e: float
    exposure_s: float | None
    f_number: float | None
    source: Source
    """A subsample, so that many standards of a large sensor fit in memory."""


def standards_digest(folder: Path, hash_file: FileHash = file_hash) -> str:
    paths = need_frames(folder, "standards")
    return digest_of(
        sorted((_lux_of(path, folder), frame_fingerprint(path, hash_file)) for path in paths)
    )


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
    image = SensorImage.of(frame, profile.sensor.state_of(frame)).usable_part()
    kept = image.subsample(_KEPT_PIXELS // frame.period**2)
    if (share := np.mean(kept.values >= image.sensor.saturation_dn)) > _MOST_SATURATED:
        raise InputError(
            f"The standard {path} is saturated in {share:.0%} of its pixels, so its mean is too "
            "low. Remove it, or shoot it with a faster shutter."
        )
    name = path.relative_to(folder).as_posix()
    return Standard(
        name=name,
        lux=lux,
        electrons=image.expo_e,
        error_e=image.expo_error_dn / image.sensor.gain_dn_per_e,
        exposure_s=frame.exposure_s or None,
        f_number=frame.f_number,
        source=Source(kept, name),
    )
