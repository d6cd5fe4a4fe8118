"""From folders of frames to the captures that a profile can be fitted to."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median

from sied_synth.calibration import checks, flat_votes, iso_votes
from sied_synth.calibration.borders import Box, find_usable_area
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.conditions import IsoDarks, sort_darks
from sied_synth.calibration.fingerprint import Fingerprint
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import Survey, survey
from sied_synth.errors import InputError
from sied_synth.frames.cfa import cfa_name
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene, find_scenes
from sied_synth.sensor.documents import Camera
from sied_synth.threads import ahead

_GLANCED_SCENES = 3  # show the readout and saturation well enough, and each takes time to read


@dataclass(frozen=True)
class Captures:
    """All surveys are of the usable area alone."""

    camera: Camera
    usable_area: Box | None
    darks: dict[int, IsoDarks]
    flats: dict[int, list[Survey]]
    scenes: Path | None
    glanced: list[tuple[Scene, list[Survey]]]
    """A few scenes, with their long and then their short exposure. They show the readout too."""
    extended: dict[int, float]
    """For each ISO whose gain is not in proportion to it, the ISO that its gain is that of."""

    @property
    def lit(self) -> list[Survey]:
        flats = [flat for group in self.flats.values() for flat in group]
        return flats + [each for _, exposures in self.glanced for each in exposures]


def screen_captures(
    dark_paths: list[Path],
    flat_paths: list[Path],
    scenes: Path | None,
    reader: FrameReader,
    findings: Findings,
) -> Captures:
    all_darks = reader.survey(dark_paths, "darks", keep=True)
    sensor = checks.main_sensor(all_darks)
    darks = checks.usable(all_darks, sensor, findings)
    flats = checks.usable(reader.survey(flat_paths, "flats"), sensor, findings)
    every_dark, every_flat = (list(chain(*groups.values())) for groups in (darks, flats))
    reader.area = area = find_usable_area(every_dark, every_flat, reader.whole_mosaic)
    flats = {iso: reader.survey_again(group) for iso, group in flats.items()}
    good = sort_darks({iso: reader.survey_again(group) for iso, group in darks.items()}, findings)
    if not good:
        first = findings.left_out[0]
        raise InputError(
            f"No ISO has two good darks ({first.file}: {first.reason}). Shoot 8 at each ISO, with "
            "the lens capped."
        )
    prints = {iso: Fingerprint.of(group.base) for iso, group in good.items()}
    good = iso_votes.vote_on_sensor(good, prints, findings)
    frames, gains = [dark.frame for group in good.values() for dark in group.base], {}
    for iso in list(flats):
        if same_mode := checks.same_bit_depth(flats.pop(iso), frames, findings):
            flats[iso], gains[iso] = flat_votes.vote_within_iso(same_mode, good, findings)
    typical = {iso: median(each.dn_per_e for each in own) for iso, own in gains.items() if own}
    verdicts = iso_votes.vote_on_isos(good, prints, typical, findings)
    camera = _camera(verdicts.kept, findings)
    glanced = _glance(scenes, camera, area)
    pairs = [exposures for _, exposures in glanced if len(exposures) == 2]
    flats = flat_votes.vote_across_isos(flats, gains, pairs, verdicts, prints, findings)
    return Captures(camera, area, verdicts.kept, flats, scenes, glanced, verdicts.extended)


def _camera(darks: dict[int, IsoDarks], findings: Findings) -> Camera:
    frames = [dark.frame for group in darks.values() for dark in group.base]
    if len(names := sorted({frame.camera for frame in frames})) > 1:
        findings.note(f"The darks carry several camera names, {names}, but their sensors match.")
    frame = frames[0]
    return Camera(
        name=frame.camera,
        width=frame.sensor_size[0],
        height=frame.sensor_size[1],
        cfa=cfa_name(frame.cfa),
        white_dn=frame.white_dn,
        white_balance=frame.white_balance,
        color_matrix=frame.color_matrix,
        has_iso_speed=all(each.gain_db is None for each in frames),
    )


def _glance(
    folder: Path | None, camera: Camera, area: Box | None
) -> list[tuple[Scene, list[Survey]]]:
    """Scenes that can't be used are passed over here. Whatever needs them names them."""

    def surveyed(path: Path) -> Survey:
        frame = read_frame(path)
        camera.check(frame)
        frame.need_iso()
        return survey(frame.crop(*area) if area else frame)

    found = []
    for scene in scenes_to_glance_at(folder):
        with suppress(InputError):
            paths = filter(None, (scene.long, scene.short))
            found.append((scene, [each.result() for each in ahead(surveyed, paths)]))
    return found


def scenes_to_glance_at(folder: Path | None) -> list[Scene]:
    with suppress(InputError):
        scenes = find_scenes(folder)[0] if folder else []
        return scenes[:: len(scenes) // _GLANCED_SCENES + 1]
    return []
