"""Gain from ordinary scenes, for those without flats."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.scene_noise import from_frame, from_pair
from sied_synth.calibration.survey import survey
from sied_synth.calibration.transfer import Gain, Points
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene
from sied_synth.frames.screening import screen_scene
from sied_synth.progress import track
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel, with_measured_black

MAX_SCENES = 24
MAX_MARGIN = 0.25
_LEAST_POINTS = 3  # a line through fewer has no error to judge it by
_WINDOW = (2048, 2048)  # of each scene: a larger one takes longer and adds little


@dataclass(frozen=True)
class _Evidence:
    iso: int
    paired: bool
    points: Points
    clips_at: int | None


def gains_from_scenes(
    scenes: list[Scene], model: SensorModel, findings: Findings, pairs_only: bool = False
) -> list[Gain]:
    """A gain for each ISO whose scenes fix it to 5%, or else one from all of them together.

    With `pairs_only`, there are only gains of the first kind, and only from pairs.
    """
    step = max(1, len(scenes) / MAX_SCENES)
    if step > 1:
        findings.note(f"The gain is from {MAX_SCENES} of the {len(scenes)} scenes, evenly spaced.")
    found = []
    for index in track(np.arange(0, len(scenes), step).astype(int), "Reading scenes"):
        try:
            found.append(_evidence(scenes[index], model, findings))
        except InputError as error:
            findings.leave_out(str(scenes[index].long), str(error).rstrip("."))
    found = [each for each in found if len(each.points.signal) >= _LEAST_POINTS]
    if pairs_only or any(each.paired for each in found):
        found = [each for each in found if each.paired]
    isos = sorted({each.iso for each in found})
    own = [_fit([each for each in found if each.iso == iso], iso) for iso in isos]
    precise = [gain for gain in own if gain.margin < 0.05 * gain.dn_per_e]
    if precise or pairs_only:
        return precise
    if found and (pooled := _fit(found, isos[0])).margin < MAX_MARGIN * pooled.dn_per_e:
        return [pooled if found[0].paired else _allowing_for_grain(pooled)]
    findings.note("The scenes give no gain: they have too few smooth parts, and no usable pairs.")
    return []


def _allowing_for_grain(gain: Gain) -> Gain:
    """Widen the interval by what 1% of pixel-fine texture would add, up to a fifth.

    Nothing in one frame tells that from shot noise, and it weighs more the brighter the frame.
    """
    electrons = float(np.quantile(gain.points.signal, 0.25)) / gain.dn_per_e
    return replace(gain, margin=gain.margin + gain.dn_per_e * min(0.01**2 * electrons, 0.2))


def _evidence(scene: Scene, model: SensorModel, findings: Findings) -> _Evidence:
    long = read_frame(scene.long)
    model.camera.check(long, "It gives no gain")
    sensor = model.state_of(long)
    usable = SensorImage.of(long, sensor).usable_box()
    clips_at = survey(long.crop(*usable)).clips_at
    top = clips_at or long.white_dn
    short = read_frame(scene.short) if scene.short else None
    raw_only = replace(scene, srgb=None, neighbours=())  # a dim frame gives a gain too
    screening = screen_scene(raw_only, with_measured_black(long, sensor), short, top, usable)
    if finding := screening.first("black"):
        raise InputError(finding.text)
    if finding := screening.first("swapped", "shifted", "different", "copy"):
        findings.leave_out(str(scene.short), finding.text)
        short = None
    long, short = long.crop(*usable), short and short.crop(*usable)
    if short and short.sensor == long.sensor:
        sensors = model.state_of(short), sensor
        points = from_pair(short.centre(*_WINDOW), long.centre(*_WINDOW), sensors, top)
        if len(points.signal) >= _LEAST_POINTS:  # or else read noise swamps the short exposure
            return _Evidence(
                sensors[0].iso, True, points, clips_at if short.iso == long.iso else None
            )
    return _Evidence(sensor.iso, False, from_frame(long.centre(*_WINDOW), sensor, top), clips_at)


def _scene_gain(evidence: _Evidence) -> tuple[float, float]:
    """One scene's gain and its error. In a lone frame, a square term takes up 1.5% or so of
    uneven response and fine texture.
    """
    signal, excess, error = astuple(evidence.points)
    start = float(np.median(excess / signal))
    design = start * np.stack([signal, signal**2 / signal.max()], axis=1) / error[:, None]
    prior = np.array([0, start / (signal.max() * (0.0005 if evidence.paired else 0.015) ** 2)])

    def misfit(factors: Array) -> Array:
        return np.append(excess / error - design @ factors, prior @ factors)

    fit = least_squares(misfit, [1.0, 1e-4], bounds=([0.05, 0], np.inf), loss="soft_l1")
    covariance = np.linalg.inv(design.T @ design + np.diag(prior**2))
    scatter = max(np.mean(misfit(fit.x) ** 2), 1)
    gain = start * float(fit.x[0])
    return gain, float(np.hypot(start * np.sqrt(covariance[0, 0] * scatter), gain / 100))


def _fit(found: list[_Evidence], iso: int) -> Gain:
    """Pool scenes at one ISO. Texture only adds, so those well above the lowest are dropped."""
    scales = np.array([iso / each.iso for each in found])
    gains, errors = np.array([_scene_gain(each) for each in found]).T * scales
    agrees = gains - 2 * errors <= np.min(gains + 2 * errors)
    weights = agrees / errors**2
    gain = float(np.average(gains, weights=weights))
    between = np.average((gains - gain) ** 2, weights=weights) / agrees.sum()
    # What texture may add unseen: more, the more scenes it has plainly spoilt.
    unseen = 0.01 if found[0].paired else 0.04 + 0.08 * (1 - agrees.mean())
    margin = 1.96 * np.sqrt(max(1 / weights.sum(), between) + (unseen * gain) ** 2)
    parts = [
        np.array(astuple(each.points)) * [[scale], [scale**2], [scale**2]]
        for each, scale, used in zip(found, scales, agrees, strict=True)
        if used
    ]
    clips = [each.clips_at for each in found if each.clips_at and each.iso == iso]
    points = Points(*np.hstack(parts))
    return Gain(iso, gain, float(margin), "scenes", points, None, min(clips, default=None))
