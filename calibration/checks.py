"""Finding the frames that would spoil a profile."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from scipy.special import stdtrit

from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.sidecar import sidecar_of
from sied_synth.sensor.documents import LeftOut

log = logging.getLogger(__name__)


@dataclass
class Findings:
    """What the user is told, now and in the profile."""

    roots: list[Path]
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    def leave_out(self, name: str, reason: str) -> None:
        log.warning("Left out %s: %s.", name, reason)
        self.left_out.append(LeftOut(file=self._portable(name), reason=self._portable(reason)))

    def note(self, text: str) -> None:
        log.warning(text)
        self.notes.append(self._portable(text))

    def _portable(self, text: str) -> str:
        """With each input folder's path cut down to its name."""
        for root in self.roots:
            if len(root.parts) > 1:
                text = text.replace(str(root), root.name)
        return text


def main_sensor(darks: list[Survey]) -> str:
    """The sensor that most darks are from. Without a majority, it can't be known."""
    counts = Counter(dark.frame.sensor for dark in darks)
    sensor, most = counts.most_common(1)[0]
    if 2 * most <= len(darks):
        examples = {dark.frame.sensor: dark.frame.name for dark in reversed(darks)}
        kinds = "; ".join(f"{n} of {kind}, such as {examples[kind]}" for kind, n in counts.items())
        raise InputError(f"The darks are of mixed sizes or cameras: {kinds}. Keep one camera's.")
    return sensor


def usable(frames: list[Survey], sensor: str, findings: Findings) -> dict[int, list[Survey]]:
    """By ISO, without copies and frames of another camera."""
    groups: dict[int, list[Survey]] = {}
    seen: dict[bytes, str] = {}
    for each in frames:
        frame = each.frame
        if frame.sensor != sensor:
            reason = f"it is of another camera or size ({frame.sensor}, not {sensor})"
            findings.leave_out(frame.name, reason)
            continue
        first = seen.setdefault(each.row_squares.tobytes(), frame.name)
        if first != frame.name and len(each.histogram) > 1:
            findings.leave_out(frame.name, f"it is a copy of {first}")
            continue
        folder_iso = sidecar_of(Path(frame.name)).folder_iso
        if folder_iso and folder_iso != frame.need_iso():
            findings.note(
                f"{frame.name} states ISO {frame.iso} but lies in a folder for ISO {folder_iso}. "
                f"It counts as ISO {frame.iso}."
            )
        groups.setdefault(frame.need_iso(), []).append(each)
    return dict(sorted(groups.items()))


def good_darks(iso: int, darks: list[Survey], findings: Findings) -> list[Survey]:
    """One ISO's darks that are dark and unclipped."""
    kept = []
    for dark in darks:
        if reason := _clipping(dark) or _lit(dark):
            findings.leave_out(dark.frame.name, reason)
        else:
            kept.append(dark)
    while len(kept) > 1 and (leak := _worst_leak(kept)):
        dark = kept.pop(leak[0])
        findings.leave_out(
            dark.frame.name,
            f"it has a light leak, up to {leak[1]:.2g} DN above the other darks. Cap the lens "
            "and cover the viewfinder",
        )
    step = np.gcd.reduce([np.gcd.reduce(np.flatnonzero(dark.histogram)) for dark in kept] or [1])
    if step > 1 and kept[0].sigma_dn < 2 * step:
        findings.note(
            f"At ISO {iso} all values lie {step} DN apart, and synthetic frames will be finer. If "
            "the bits are left-aligned, set bit_shift and bit_depth in sensor.toml."
        )
    times = sorted({dark.frame.exposure_s for dark in kept if dark.frame.exposure_s})
    if times and times[-1] > 1.5 * times[0]:
        findings.note(
            f"The darks at ISO {iso} have mixed exposure times, {times[0]:.3g} to {times[-1]:.3g} "
            "s. Dark current and hot pixels grow with time, so shoot all at the dataset's."
        )
    return kept


def _clipping(dark: Survey) -> str | None:
    """Noise thins out towards its lowest value, unless the camera cut it off there."""
    counts = dark.histogram / dark.histogram.sum()
    floor = int(np.argmax(np.cumsum(counts) > 2e-5 if dark.lowest else counts > 0))
    share, value = counts[floor], dark.lowest + floor
    if share > 0.999 and value < dark.frame.white_dn / 2:
        return "it shows no noise, so it is clipped or processed. Raise the gain or the bit depth"
    above = counts[floor + 1 :]
    if share > (0.02 if value == 0 else max(0.005, above[above > 0][:1].sum())):
        return (
            f"it is clipped: {share:.0%} of its pixels sit at {value}, so the noise below is lost. "
            "Raise the black level, or turn off black subtraction"
        )
    return None


def _lit(dark: Survey) -> str | None:
    frame = dark.frame
    stated = 0.0 if frame.black_dn is None else float(frame.black_dn.mean())
    # With no stated black, allow for any pedestal that a camera might have.
    allowed = max(4 * dark.sigma_dn, 0.004 * frame.white_dn) if stated else 0.3 * frame.white_dn
    if dark.level_dn - stated > allowed:
        return (
            f"it is not dark: its mean is {dark.level_dn:.1f} DN and black is "
            f"{f'{stated:g}' if stated else 'not stated'}. Cap the lens, or correct black_level"
        )
    return None


def _worst_leak(darks: list[Survey]) -> tuple[int, float] | None:
    """The dark with most light beyond the others', if that is more than their scatter explains."""
    maps = np.array([_coarse(dark) for dark in darks])
    sigma = float(np.median([dark.sigma_dn for dark in darks]))
    worst = int(np.argmax((maps - maps.min(axis=0)).max(axis=(1, 2))))
    others = np.delete(maps, worst, axis=0)
    excess = maps[worst] - np.median(others, axis=0)
    # An even leak looks like an offset, so it takes more to be sure of.
    even = 1.5 * sigma
    if len(others) > 2:
        scatter = others.mean(axis=(1, 2)).std(ddof=1) * stdtrit(len(others) - 1, 1 - 1e-5)
        even = float(np.clip(scatter, 0.5 * sigma, even))
    # Row noise moves a whole row of cells, and a leak rarely does.
    dark = darks[worst]
    (width, height), cells = dark.frame.size, np.array(excess.shape)
    lines = [
        np.diff(d.rows).var() * cells[0] / height + np.diff(d.columns).var() * cells[1] / width
        for d in darks
    ]
    noise = np.sqrt(2 * sigma**2 * excess.size / (width * height) + np.median(lines))
    if len(others) > 2:
        shapes = others - others.mean(axis=(1, 2), keepdims=True)
        noise = max(noise, 1.3 * np.sqrt(np.median(shapes.var(axis=0, ddof=1))))
    uneven = excess.max() - np.quantile(excess, 0.25) > max(7 * noise, 0.3 * sigma)
    return (worst, float(excess.max())) if uneven or excess.mean() > even else None


def _coarse(dark: Survey) -> Array:
    size = min(6, dark.cells.shape[1]), min(6, dark.cells.shape[0])
    return np.asarray(cv2.resize(dark.cells, size, interpolation=cv2.INTER_AREA) + dark.level_dn)


def check_independence(iso: int, noise: Array, period: int, findings: Findings) -> None:
    """Look for in-camera noise reduction in a dark's (H, W) pixel noise."""
    sample = noise[:1024, :1024].astype(np.float32)
    worst = max(
        float(np.mean(image[lag:] * image[:-lag]) / np.mean(image**2))
        for image in (sample, sample.T)
        for lag in {1, period}
    )
    if worst > 0.08 + 4 / np.sqrt(sample.size):
        findings.note(
            f"At ISO {iso}, neighbouring dark pixels correlate by {worst:.2f}, a sign of in-camera "
            "noise reduction. It makes the gain read low and real shot noise smoother than ours. "
            "Turn it off, and shoot the darks and flats again."
        )
