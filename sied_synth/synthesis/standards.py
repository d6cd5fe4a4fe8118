"""Standards: captures of one chart at known lux, in `standards/<lux>/`."""

import re
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.camera_names import may_be_one_camera
from sied_synth.frames.discover import Unused, list_frames, need_frames
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.sensor.documents import LeftOut
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.profile import Profile
from sied_synth.storage.files import digest_of
from sied_synth.storage.identity import FileHash, file_hash
from sied_synth.synthesis.bands import Band, parse_band
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.standard_noise import noise_evidence
from sied_synth.synthesis.standard_votes import Testimony, vote_on_camera, vote_on_light
from sied_synth.threads import ahead

_KEPT_PIXELS = 500_000  # plenty for a histogram
_MOST_SATURATED = 0.02  # of its pixels: more would lower a standard's mean measurably
_loading = threading.Lock()
_kept: dict[str, "Standards"] = {}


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
    testimony: Testimony


@dataclass(frozen=True)
class Standards:
    """All that lies in a folder of standards."""

    kept: list[Standard]
    left_out: list[LeftOut]
    unused: list[Unused]
    """What is no frame."""
    of_other_cameras: frozenset[str]
    """Those of `left_out` that are of another camera or ISO than most. The rest are mislabelled."""


def standards_digest(folder: Path, hash_file: FileHash = file_hash) -> str:
    paths = need_frames(folder, "standards")
    return digest_of(
        sorted((_lux_of(path, folder).middle, frame_fingerprint(path, hash_file)) for path in paths)
    )


def load_standards(folder: Path, profile: Profile) -> list[Standard]:
    """Those that pass the cross-checks, from the dimmest to the brightest."""
    return list(screen_standards(folder, profile).kept)


def screen_standards(folder: Path, profile: Profile) -> Standards:
    """The last result is kept: a run needs the standards for every scene."""
    with _loading:
        key = digest_of(str(folder.resolve()), standards_digest(folder), profile.digest)
        if key not in _kept:
            _kept.clear()
            _kept[key] = _screen(folder, profile)
        return _kept[key]


def _screen(folder: Path, profile: Profile) -> Standards:
    listing, load = list_frames(folder, "standards"), partial(_load, folder=folder, profile=profile)
    loaded = [each.result() for each in ahead(load, listing.paths)]
    left_out = {each.file: each.reason for each in loaded if isinstance(each, LeftOut)}
    standards = [each for each in loaded if isinstance(each, Standard)]
    left_out |= vote_on_camera([each.testimony for each in standards])
    standards = [each for each in standards if each.name not in left_out]
    if not standards:
        name, reason = next(iter(left_out.items()))
        raise InputError(
            f"No standard in {folder} agrees with the profile. For {name}, {reason}. Correct the "
            "standards' ISO, or give standards and a profile of one camera."
        )
    # Where the rest don't vouch for the profile, it may be the profile that is another camera's.
    vouching = sum(each.testimony.has_the_profiles_hot_pixels for each in standards)
    of_other_cameras = frozenset(left_out if len(left_out) < vouching else ())
    for setting in ("exposure_s", "f_number"):
        _need_all_or_none(standards, setting)
    left_out |= vote_on_light([each.testimony for each in standards])
    kept = [each for each in standards if each.name not in left_out]
    return Standards(
        sorted(kept, key=lambda each: each.electrons),
        [LeftOut(file=name, reason=reason) for name, reason in sorted(left_out.items())],
        listing.unused,
        of_other_cameras,
    )


def _need_all_or_none(standards: list[Standard], setting: str) -> None:
    silent = [each.name for each in standards if getattr(each, setting) is None]
    if 0 < len(silent) < len(standards):
        raise InputError(
            f"The standard {silent[0]} states no {setting}, and others do. Write {setting} in a "
            "sensor.toml beside it."
        )


def _lux_of(path: Path, folder: Path) -> Band:
    name, *below = path.relative_to(folder).parts
    try:
        lux = parse_band(re.sub(r"[ _]*(lux|lx)$", "", name, flags=re.IGNORECASE))
    except InputError:
        below = []
    if not below:
        raise InputError(
            f"{path} is not in a folder named for its lux. Move it to one like {folder / '0.05'}."
        )
    return lux


def _load(path: Path, folder: Path, profile: Profile) -> Standard | LeftOut:
    lux, frame = _lux_of(path, folder), read_frame(path)
    name, camera = path.relative_to(folder).as_posix(), profile.camera
    if frame.sensor != camera.sensor:
        reason = f"it is of another camera or size ({frame.sensor}, not {camera.sensor})"
        return LeftOut(file=name, reason=reason)
    image = SensorImage.of(frame, profile.sensor.state_of(frame)).usable_part()
    kept = image.subsample(_KEPT_PIXELS // frame.period**2)
    if (share := np.mean(kept.values >= image.sensor.saturation_dn)) > _MOST_SATURATED:
        raise InputError(
            f"The standard {path} is saturated in {share:.0%} of its pixels, so its mean is too "
            "low. Remove it, or shoot it with a faster shutter."
        )
    light_per_lux = (frame.exposure_s or 1) / (frame.f_number or 1) ** 2
    is_named_alike = camera.built_in or may_be_one_camera(frame.camera, camera.name)
    testimony = Testimony(
        name=name,
        folder=name.partition("/")[0],
        electrons=image.expo_e,
        error_e=image.expo_error_dn / image.sensor.gain_dn_per_e,
        light=(min(lux) * light_per_lux, max(lux) * light_per_lux),
        iso=frame.need_iso(),
        other_camera=None if is_named_alike else frame.camera,
        noise=noise_evidence(image, kept, frame.exposure_s),
    )
    return Standard(
        name=name,
        lux=lux.middle,
        electrons=testimony.electrons,
        error_e=testimony.error_e,
        exposure_s=frame.exposure_s or None,
        f_number=frame.f_number,
        source=Source(kept, name),
        testimony=testimony,
    )
