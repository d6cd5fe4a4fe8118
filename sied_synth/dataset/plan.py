"""Deciding what a dataset will hold. The same inputs give the same plan on every machine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sied_synth.dataset.documents import DatasetDocument, Input, Settings
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.previews import Previews
from sied_synth.dataset.shots import FOREIGN_HINT, DecodedFrames
from sied_synth.dataset.splits import split_scenes
from sied_synth.dataset.targets import band_target, dark_current_basis
from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO
from sied_synth.frames.fields import MIN_SIDE, Triple
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import grey_world
from sied_synth.frames.photos import find_photos
from sied_synth.frames.scenes import Scene, find_scenes
from sied_synth.frames.window import subsample
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import with_measured_black
from sied_synth.sensor.profile import Profile
from sied_synth.storage.documents import FORMAT_VERSION
from sied_synth.storage.files import digest_of, relative_to
from sied_synth.storage.identity import is_unchanged
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.lux_calibration import (
    default_exposure,
    fit_lux_calibration,
    model_lux_calibration,
)
from sied_synth.synthesis.standards import screen_standards, standards_digest

log = logging.getLogger(__name__)

FOREIGN = "foreign/"
_BALANCE_SCENES, _BALANCE_TILES = 8, 100_000  # enough for a grey-world estimate


@dataclass(frozen=True)
class Request:
    settings: Settings
    bands: Sequence[Band]
    profile: Profile
    standards: Path | None
    scenes: dict[str, Scene]
    """By key. Another camera's start with FOREIGN."""
    foreign: frozenset[str]
    out: Path
    whole_photos: bool = False
    own_scenes: Path | None = None
    """The folder or list that the camera's own scenes are from."""
    decoded: DecodedFrames = field(default_factory=DecodedFrames)


def collect_scenes(
    own: Path | None, foreign: Path | None, photos: Path | None = None
) -> tuple[dict[str, Scene], frozenset[str]]:
    scenes: dict[str, Scene] = {}
    kinds = (own, find_scenes, ""), (photos, find_photos, ""), (foreign, find_scenes, FOREIGN)
    for folder, find, prefix in kinds:
        found, notes = find(folder) if folder else ([], [])
        for note in notes:
            log.warning(note)
        added = {prefix + s.key: replace(s, short=None) if prefix else s for s in found}
        for key in added.keys() & scenes.keys():
            raise InputError(f"{scenes[key].long} and {added[key].long} name the same scene.")
        scenes |= added
    return scenes, frozenset(added)


def make_plan(request: Request, earlier: DatasetDocument | None) -> DatasetDocument:
    """The dataset's document. What `earlier` has recorded never changes."""
    profile, out = request.profile, request.out
    if min(request.settings.crop) < MIN_SIDE:
        raise InputError(f"--crop needs at least {MIN_SIDE} pixels a side.")
    place = relative_to(profile.path, out) if profile.path else profile.camera.built_in
    inputs: dict[str, Input | None] = {
        "profile": Input(path=place, hash=profile.digest),
        "standards": None,
    }
    if folder := request.standards:
        stored, identify = earlier and earlier.standards, partial(standards_digest, folder)
        digest = stored.hash if stored and is_unchanged(stored.hash, identify) else identify()
        inputs["standards"] = Input(path=relative_to(folder, out), hash=digest)
    if earlier:
        _check_unchanged(request, earlier, inputs)
    document = earlier or _new_document(request, inputs)
    bands = sorted({*document.bands, *request.bands}, reverse=True)
    document = document.model_copy(update={"bands": bands, **inputs})
    layout_of(document).check()
    for band in bands:
        band_target(document, profile.sensor, band)
    scenes = {key: request.scenes[key] for key in _shuffled(request)}
    previews = Previews(
        document, profile.sensor, scenes, request.foreign, request.whole_photos, request.decoded
    )
    if not earlier:
        previews.refuse_if_all_disagree()
    document = document.model_copy(update={"scenes": split_scenes(previews, out)})
    if document.format_version > 1 and any(scene.short for scene in scenes.values()):
        scenes_path = request.own_scenes and relative_to(request.own_scenes, out)
        document = document.model_copy(update={"scenes_path": scenes_path})
    if document == earlier:
        return document
    basis, _ = dark_current_basis(document, profile.sensor)
    return document.model_copy(update={"format_version": FORMAT_VERSION, "dark_current": basis})


def _shuffled(request: Request) -> list[str]:
    return sorted(request.scenes, key=lambda key: digest_of(request.settings.seed, key))


def _new_document(request: Request, inputs: dict[str, Input | None]) -> DatasetDocument:
    profile, settings = request.profile, request.settings
    standards = screen_standards(request.standards, profile) if request.standards else None
    balance = _white_balance(request)
    line = fit_lux_calibration(standards) if standards else None
    line = line or model_lux_calibration(profile, profile.camera.white_balance or balance)
    if not line and settings.unit == "lux":
        raise InputError(
            "This sensor is described by gain_db, so it has no ISO speed to model lux from. "
            "Give --standards, or the light in mean electrons a pixel, as in --electrons 0.1-1."
        )
    for option, given, used in (
        ("--shutter", settings.shutter, not line or line.uses_time),
        ("--f-number", settings.f_number, not line or line.uses_f_number),
    ):
        if given and not used:
            log.warning("No standard states its own value, so %s changes only the tags.", option)
    seconds, f_number = default_exposure(standards.kept if standards else [])
    return DatasetDocument.model_validate(
        {
            "settings": settings,
            "bands": [],
            "camera": profile.camera,
            "exposure_s": settings.shutter or seconds,
            "f_number": settings.f_number or f_number,
            "line": line,
            "white_balance": balance,
            "scenes": {},
            **inputs,
        }
    )


def _white_balance(request: Request) -> Triple | None:
    """The first that a reference states, or else an estimate from the references' pixels.

    Reading them also finds, before anything is written, scenes that are all of another camera.
    """
    profile, frames, errors = request.profile, [], []
    own = [key for key in _shuffled(request) if key not in request.foreign]
    own = [key for key in own if not request.scenes[key].is_photo]
    for key in own[:_BALANCE_SCENES]:
        try:
            frame = request.decoded.read(request.scenes[key].long)
            profile.camera.check(frame, FOREIGN_HINT)
            image = SensorImage.of(frame, profile.sensor.state_of(frame))
            usable = with_measured_black(frame, image.sensor).crop(*image.usable_box())
            few = subsample(usable.mosaic, frame.period, _BALANCE_TILES)
            frames.append(Frame(few, usable.cfa, usable.white_dn, usable.black_dn))
        except InputError as error:
            errors.append(error)
            continue
        if frame.white_balance or frame.cfa == MONO:
            return frame.white_balance
    if errors and not frames and len(own) == len(request.scenes):
        raise errors[0]
    if not frames:
        return profile.camera.white_balance
    balance = grey_world(frames)
    log.warning("The references state no white balance. Estimated from their pixels: %s.", balance)
    return balance


def _check_unchanged(
    request: Request, earlier: DatasetDocument, inputs: dict[str, Input | None]
) -> None:
    old, new = earlier.settings.model_dump(), request.settings.model_dump()
    changes = [
        f"--{name.replace('_', '-')} {old[name]}, not {new[name]}"
        for name in old
        if old[name] != new[name]
    ]
    for name, now in inputs.items():
        before = getattr(earlier, name)
        if (before and before.hash) != (now and now.hash):
            changes.append("another profile" if name == "profile" else "other standards")
    if changes:
        raise changed(request.out, f"was made with {'; '.join(changes)}")


def changed(out: Path, how: str) -> InputError:
    return InputError(f"{out} {how}. Pass --overwrite to replace it, or choose another --out.")
