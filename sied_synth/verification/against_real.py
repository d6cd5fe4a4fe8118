"""Checking a dataset, or a profile, against all the real frames that there are for it."""

import logging
from itertools import islice
from pathlib import Path

from sied_synth.dataset.documents import load_record
from sied_synth.dataset.places import scene_places
from sied_synth.dataset.reader import Dataset
from sied_synth.dataset.targets import dark_current_basis
from sied_synth.dataset.worker import is_of_scene
from sied_synth.errors import InputError
from sied_synth.frames.discover import need_frames
from sied_synth.frames.scenes import Scene, find_scenes
from sied_synth.sensor.documents import LeftOut
from sied_synth.sensor.model import IsoRange
from sied_synth.sensor.profile import Profile
from sied_synth.synthesis.standards import screen_standards
from sied_synth.verification.real.check import RealResult, check_against_real
from sied_synth.verification.real.claim import Claim
from sied_synth.verification.real.frames import RealFrame, read_frames

log = logging.getLogger(__name__)

_SCENES = 3  # their short exposures fill a group, and each pair takes time to read


def claim_of(dataset: Dataset) -> Claim:
    document, levels = dataset.document, [entry.electrons for entry in dataset.entries]
    ranges = {each for band in document.bands for each in dataset.target(band.name).iso_ranges}
    merged: list[IsoRange] = []
    for low, high in sorted(ranges):
        overlaps = merged and low <= merged[-1][1]
        merged.append((merged[-1][0], max(merged.pop()[1], high)) if overlaps else (low, high))
    return Claim(
        iso_ranges=merged or dataset.sensor.iso_ranges,
        exposure_s=document.exposure_s,
        electrons=(min(levels), max(levels)) if levels else None,
        noise=document.settings.noise,
        knows_dark_current=dark_current_basis(document, dataset.sensor)[0] != "unmeasured",
    )


def check_dataset(
    dataset: Dataset, claim: Claim, standards: Path | None, real: Path | None
) -> RealResult:
    """`real` is a folder of any further frames."""
    profile, unused = dataset.need_profile(), list[LeftOut]()
    sets = []
    if standards:
        # A wrong label does no harm here, since each frame's own light is measured.
        others = {
            standards / name for name in screen_standards(standards, profile).of_other_cameras
        }
        paths = [path for path in need_frames(standards, "standards") if path not in others]
        sets.append(read_frames(paths, standards, "standards", profile, unused))
    if real:
        sets.append(
            read_frames(need_frames(real, "real frames"), real, "other frames", profile, unused)
        )
    result = check_against_real(sets + _short_exposures(dataset), profile, claim, unused)
    for each in result.unused:
        if real and (real / each.file).exists():
            log.warning("%s was not compared: %s.", real / each.file, each.reason)
    return result


def check_profile(profile: Profile) -> tuple[RealResult, Claim]:
    """Against the windows that it keeps."""
    claim = Claim(profile.sensor.advised_ranges)
    return check_against_real([], profile, claim, []), claim


def _short_exposures(dataset: Dataset) -> list[list[RealFrame]]:
    """A few of the dataset's own pairs, if they still lie where they did."""
    document, profile = dataset.document, dataset.need_profile()
    if document.scenes_path is None:
        return []
    place = (dataset.folder / document.scenes_path).resolve()
    try:
        scenes = find_scenes(place)[0]
    except (InputError, OSError):
        return []
    pairs = [scene for scene in scenes if scene.short and scene.key in document.scenes]
    # Calibration looks at the first scene and at others evenly spread, so these lie between.
    step = max(len(pairs) // _SCENES, 1)
    sound = (scene for scene in pairs[step // 2 :: step] if _was_sound(dataset, scene))
    return [
        read_frames([scene.short or scene.long, scene.long], None, "short exposures", profile, [])
        for scene in islice(sound, _SCENES)
    ]


def _was_sound(dataset: Dataset, scene: Scene) -> bool:
    """Whether `generate` found no fault in a pair, and its files are still the same."""
    places = scene_places(dataset.document, scene.key)
    records = filter(None, (load_record(dataset.folder, place.id) for place in places))
    record = next((each for each in records if each.sample), None)
    return record is not None and not record.short_fault and is_of_scene(record, scene)
