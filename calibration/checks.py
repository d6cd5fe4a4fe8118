"""Finding the frames that would spoil a profile."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from scipy.special import stdtrit

from sied_synth.calibration.emitted import Floor, find_floor
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.frame import Frame
from sied_synth.frames.sidecar import sidecar_of
from sied_synth.sensor.documents import LeftOut

log = logging.getLogger(__name__)

_OTHER_WHITE = 1.9  # one more bit doubles white
_CLEARLY_CLIPPED = 0.05  # of a dark's pixels: a drift of black doesn't clip so many in one alone
_MOST_CLIPPED = 0.85  # beyond this, only the noise's tail is seen, and black is a guess
_BRIGHTEST_DARK = 0.3  # of white
_MOST_BLACK_ERROR = 0.004  # of white: one step of an 8-bit value
LONG_S = 10  # from here up, a warm sensor's dark current can pass that


@dataclass
class Findings:
    """What the user is told, now and in the profile."""

    roots: list[Path]
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    rejected: set[str] = field(default_factory=set)
    """The full names of the frames that were left out."""
    quiet: bool = False
    """For a trial, whose findings are not logged."""

    def leave_out(self, name: str, reason: str) -> None:
        if not self.quiet:
            log.warning("Left out %s: %s.", name, reason)
        self._record(name, reason)

    def leave_all_out(self, frames: list[Survey], reason: str) -> None:
        """The profile lists each of them, and the log sums up those after the first."""
        first, *rest = names = [each.frame.name for each in frames]
        more = f" The same goes for {first_few(rest)}." if rest else ""
        log.warning("Left out %s: %s.%s", first, reason, more)
        for name in names:
            self._record(name, reason)

    def _record(self, name: str, reason: str) -> None:
        self.rejected.add(name)
        self.left_out.append(LeftOut(file=self.portable(name), reason=self.portable(reason)))

    def note(self, text: str) -> None:
        log.warning(text)
        self.notes.append(self.portable(text))

    def portable(self, text: str) -> str:
        """With each input folder's path cut down to its name."""
        for root in self.roots:
            if len(root.parts) > 1:
                text = text.replace(str(root), root.name)
        return text


def main_sensor(darks: list[Survey]) -> str:
    """The sensor that most darks are from. Without a majority, it can't be known."""
    whole = [dark for dark in darks if dark.frame.size == dark.frame.sensor_size]
    if not whole:
        raise InputError(f"Every dark is a crop, as {darks[0].frame.name} is. Give whole frames.")
    darks = whole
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
    misfiled: dict[tuple[int, int], list[str]] = {}
    for each in frames:
        frame = each.frame
        if frame.sensor != sensor:
            reason = f"it is of another camera or size ({frame.sensor}, not {sensor})"
            findings.leave_out(frame.name, reason)
            continue
        if frame.size != frame.sensor_size:
            findings.leave_out(frame.name, "it is a crop, and calibration needs whole frames")
            continue
        first = seen.setdefault(each.row_squares.tobytes(), frame.name)
        is_blank = len(each.histogram) == 1 or each.clips_at == each.median_dn
        if first != frame.name and not is_blank:
            findings.leave_out(frame.name, f"it is a copy of {first}")
            continue
        folder_iso = sidecar_of(Path(frame.name)).folder_iso
        if folder_iso and folder_iso != frame.need_iso():
            misfiled.setdefault((frame.need_iso(), folder_iso), []).append(frame.name)
        groups.setdefault(frame.need_iso(), []).append(each)
    for (iso, folder_iso), (name, *rest) in misfiled.items():
        findings.note(
            f"{name} states ISO {iso} but lies in a folder for ISO {folder_iso}. It counts as ISO "
            f"{iso}." + (f" The same goes for {first_few(rest)}." if rest else "")
        )
    return dict(sorted(groups.items()))


def same_bit_depth(frames: list[Survey], darks: list[Frame], findings: Findings) -> list[Survey]:
    """Without the frames whose white is that of another readout mode than the darks'."""
    kept = []
    for each in frames:
        alike = [dark for dark in darks if dark.iso == each.frame.iso] or darks
        if any(1 / _OTHER_WHITE < each.frame.white_dn / d.white_dn < _OTHER_WHITE for d in alike):
            kept.append(each)
        else:
            whites = f"white {each.frame.white_dn}, not {alike[0].white_dn}"
            findings.leave_out(each.frame.name, f"it is of another camera or bit depth ({whites})")
    return kept


def good_darks(darks: list[Survey], findings: Findings, may_be_bright: bool) -> list[Survey]:
    """Of darks with one ISO, time and temperature, those that are dark and show their noise.

    A long exposure `may_be_bright` with dark current alone.
    """
    kept = []
    for dark in darks:
        if reason := _without_noise(dark) or _lit(dark, may_be_bright):
            findings.leave_out(dark.frame.name, reason)
        else:
            kept.append(dark)
    if kept:
        usual = Counter(dark.frame.white_dn for dark in kept).most_common(1)[0][0]
        kept = same_bit_depth(
            kept, [next(d.frame for d in kept if d.frame.white_dn == usual)], findings
        )
    floors = [_floor(dark) for dark in kept]
    if 2 * floors.count(None) >= len(floors):
        for dark, floor in zip(list(kept), floors, strict=True):
            if floor and floor.share > _CLEARLY_CLIPPED:
                findings.leave_out(
                    dark.frame.name, f"{describe_clipping(dark)}, and the others are not"
                )
                kept.remove(dark)
    return kept


def without_leaks(darks: list[Survey], findings: Findings) -> list[Survey]:
    """Of darks with one ISO, time and temperature, those that hold no more light than the rest."""
    kept = list(darks)
    while len(kept) > 1 and (leak := _worst_leak(kept)):
        dark = kept.pop(leak[0])
        findings.leave_out(
            dark.frame.name,
            f"it has a light leak, up to {leak[1]:.2g} DN above the other darks. Cap the lens "
            "and cover the viewfinder",
        )
    return kept


def describe_clipping(dark: Survey) -> str | None:
    floor = _floor(dark)
    if floor is None:
        return None
    return f"it is clipped: {floor.share:.0%} of its pixels sit at {floor.value}"


def _floor(dark: Survey) -> Floor | None:
    return find_floor(np.pad(dark.histogram, (dark.lowest, 0)))


def _without_noise(dark: Survey) -> str | None:
    commonest = int(dark.histogram.argmax())
    share, floor = dark.histogram[commonest] / dark.histogram.sum(), _floor(dark)
    if share > 0.999 and dark.lowest + commonest < dark.frame.white_dn / 2:
        return "it shows no noise, so it is clipped or processed. Raise the gain or the bit depth"
    if floor and floor.share > _MOST_CLIPPED:
        return (
            f"{describe_clipping(dark)}, which leaves too little of the noise to measure. Raise "
            "the black level, or turn off black subtraction"
        )
    return None


def _lit(dark: Survey, may_be_bright: bool) -> str | None:
    frame, stated = dark.frame, dark.stated_black_dn
    allowed = _BRIGHTEST_DARK * frame.white_dn  # allows for any pedestal, or for dark current
    if stated and not may_be_bright and (frame.exposure_s or 0) < LONG_S:
        allowed = max(4 * dark.sigma_dn, _MOST_BLACK_ERROR * frame.white_dn)
    if dark.median_dn - stated > allowed:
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
    # Light brings shot noise. A level that rises without it is black's own jump.
    noisier = dark.noise_range_dn[0] > np.median([d.sigma_dn for d in darks if d is not dark])
    return (worst, float(excess.max())) if uneven or (noisier and excess.mean() > even) else None


def _coarse(dark: Survey) -> Array:
    size = min(6, dark.cells.shape[1]), min(6, dark.cells.shape[0])
    cells = cv2.medianBlur(dark.cells.astype(np.float32), 3)  # a cosmic ray is no leak
    return np.asarray(cv2.resize(cells, size, interpolation=cv2.INTER_AREA) + dark.level_dn)
