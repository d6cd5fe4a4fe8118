"""Gain from ordinary scenes, for those without flats.

A short exposure less its scaled long one is noise alone. In a lone frame, blocks are chosen by
how little they hold at middle frequencies, and measured at the highest. The two are independent
for noise, so the choice doesn't bias the variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.optimize import least_squares

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.survey import survey
from sied_synth.calibration.transfer import BLOCK, Gain, Points, blocks, signal_blocks
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.frames.pairs import check_pair
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene
from sied_synth.noise.profile import Profile
from sied_synth.noise.sensor import sensor_of
from sied_synth.progress import track

MAX_SCENES = 24
_U, _V = np.indices((BLOCK, BLOCK))
_OFF_AXES = (_U > 0) & (_V > 0)  # row and column noise lie on the axes
_HIGH, _MIDDLE = _OFF_AXES & (_U + _V >= 9), (_U + _V >= 2) & (_U + _V < 9)


@dataclass(frozen=True)
class _Evidence:
    iso: int
    paired: bool
    points: Points
    clips_at: int | None


def gains_from_scenes(scenes: list[Scene], profile: Profile, findings: Findings) -> list[Gain]:
    """A gain for each ISO whose scenes fix it to 5%, or else one from all of them together."""
    step = max(1, len(scenes) / MAX_SCENES)
    found = []
    for index in track(np.arange(0, len(scenes), step).astype(int), "Reading scenes"):
        try:
            found.append(_evidence(scenes[index], profile))
        except InputError as error:
            findings.leave_out(str(scenes[index].long), str(error).rstrip("."))
    found = [each for each in found if len(each.points.signal)]
    if any(each.paired for each in found):
        found = [each for each in found if each.paired]
    isos = sorted({each.iso for each in found})
    own = [_fit([each for each in found if each.iso == iso], iso) for iso in isos]
    precise = [gain for gain in own if gain.margin < 0.05 * gain.dn_per_e]
    return precise or ([_fit(found, isos[0])] if found else [])


def _evidence(scene: Scene, profile: Profile) -> _Evidence:
    long = read_frame(scene.long)
    profile.check_camera(long, "It gives no gain")
    clips_at = survey(long).clips_at
    top = clips_at or long.white_dn
    frame, long = long, long.centre(2048, 2048)
    sensor = sensor_of(profile, long)
    image, clear = signal_blocks(long, sensor), _unclipped(long, top)
    signal = image.mean(axis=(1, 2), dtype=float)
    dark = sensor.pixel_sigma_dn**2 + 1 / 12
    short = read_frame(scene.short) if scene.short else None
    if short and short.sensor == frame.sensor and not check_pair(short, frame, top):
        clips_at = clips_at if short.iso == long.iso else None
        short, long_iso = short.centre(2048, 2048), sensor.iso
        sensor = sensor_of(profile, short)
        dim = signal_blocks(short, sensor)
        clear &= _unclipped(short, top)
        k = float(dim[clear].sum(dtype=float) / max(image[clear].sum(dtype=float), 1))
        # The long exposure gives each block's level far more exactly than the short one does.
        signal *= k + k**2 * long_iso / sensor.iso
        image, dark = dim - np.float32(k) * image, sensor.pixel_sigma_dn**2 + 1 / 12 + k**2 * dark
    else:
        short = None
    points = _quietest(image[clear], signal[clear], dark, 0.6 if short else 0.1)
    # Without darks at this ISO, only where shot noise swamps any likely read noise.
    sure = points.excess > (0.2 if sensor.served else 20) * dark
    sure &= points.signal > 0
    kept = Points(points.signal[sure], points.excess[sure], points.error[sure])
    return _Evidence(sensor.iso, short is not None, kept, clips_at)


def _unclipped(frame: Frame, top: int) -> Array:
    values = blocks(frame.mosaic, frame.period)
    return np.asarray((values.max(axis=(1, 2)) < top) & (values.mean(axis=(1, 2)) < 0.7 * top))


def _quietest(image: Array, signal: Array, dark: float, share: float) -> Points:
    """At each of up to 16 levels, the noise of the `share` of blocks with least texture."""
    power = fft.dctn(image, axes=(1, 2), norm="ortho") ** 2
    middle, high = power[:, _MIDDLE].mean(axis=1), power[:, _HIGH].mean(axis=1, dtype=float)
    points = []
    levels = min(16, int(len(signal) * share / 20))
    for group in np.array_split(np.argsort(signal), levels) if levels else []:
        quiet = group[np.argsort(middle[group])[: int(len(group) * share)]]
        error = high[quiet].std(ddof=1) / np.sqrt(len(quiet))
        points.append((signal[quiet].mean(), high[quiet].mean() - dark, np.hypot(error, dark / 100)))
    return Points(*np.array(points).reshape(-1, 3).T)


def _fit(found: list[_Evidence], iso: int) -> Gain:
    """Variance = gain x signal + a square term, which takes up texture and uneven response."""
    scale = np.concatenate([np.full(len(each.points.signal), iso / each.iso) for each in found])
    signal = scale * np.concatenate([each.points.signal for each in found])
    excess = scale**2 * np.concatenate([each.points.excess for each in found])
    error = scale**2 * np.concatenate([each.points.error for each in found])
    paired = found[0].paired
    doubt = 0.01 if paired else 0.04  # what texture and misalignment may add unseen
    error, start = np.hypot(error, doubt * excess), float(np.quantile(excess / signal, 0.3))

    def misfit(factors: Array) -> Array:
        line = start * signal * (factors[0] + factors[1] * signal / signal.max())
        return np.asarray((excess - line) / error)

    fit = least_squares(misfit, [1.0, 1e-3], bounds=([0.05, 0], np.inf), loss="cauchy")
    gain, residual = start * float(fit.x[0]), misfit(fit.x)
    design = start * np.stack([signal, signal**2 / signal.max()], axis=1) / error[:, None]
    covariance = np.linalg.inv(design.T @ design + np.diag([1e-9, 1.0]))
    sigma = start * np.sqrt(covariance[0, 0] * max(np.median(residual**2) / 0.455, 1))
    # A scene's points err together, so scenes that disagree widen the interval.
    edges = np.cumsum([len(each.points.signal) for each in found])[:-1]
    by_scene = [np.median(part) for part in np.split(residual * error / excess, edges)]
    between = gain * np.sqrt(np.mean(np.square(by_scene)) / len(found))
    margin = 1.96 * float(np.linalg.norm([sigma, between, doubt * gain]))
    clips = [each.clips_at for each in found if each.clips_at and each.iso == iso]
    points = Points(signal, excess, error)
    return Gain(iso, gain, margin, "scenes", points, None, min(clips, default=None))
