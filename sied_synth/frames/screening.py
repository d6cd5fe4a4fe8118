"""The one screening of a scene, for every command that reads scenes. It needs no profile.

It only finds faults. What follows from one is the caller's choice: a shifted pair still gives
`generate` a reference, and gives `train` nothing.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import upright
from sied_synth.frames.own_pictures import find_orientation, picture_shift, possible_orientations
from sied_synth.frames.pairs import check_pair, pixel_sigma_dn
from sied_synth.frames.pictures import read_picture
from sied_synth.frames.read import read_frame
from sied_synth.frames.scenes import Scene
from sied_synth.frames.thumbnails import cell_means, frame_thumbnail, likeness, mean_level
from sied_synth.frames.window import subsample

Fault = Literal["black", "dark", "saturated", "swapped", "shifted", "different", "copy", "picture"]

_CELLS, _NOISE_TILES = 32, 10_000
_BRIGHT_QUANTILE = 0.98  # a few brighter cells may hold hot pixels
_BLACK_ERROR_DN = 1  # a file states black as a whole number
_MOST_SATURATED = 0.5
_VERY_DARK = 0.01  # of white, where a metered frame has over 0.05
_FAR_BRIGHTER = 8  # times: a bracket of three stops or more
_SAME_VIEW = 0.8  # lower than for a copy, since the dark frame is noisy


@dataclass(frozen=True)
class Finding:
    fault: Fault
    text: str
    """A clause about the scene, such as "its reference is black"."""


@dataclass(frozen=True)
class Screening:
    findings: list[Finding]
    """Empty for a sound scene."""
    srgb: Array | None = None
    """The user's own rendering, turned to lie as the mosaic does, if there is one that fits."""
    srgb_orientation: int = 1
    """The Exif orientation that its file was found to have."""

    def first(self, *faults: Fault) -> Finding | None:
        return next((finding for finding in self.findings if finding.fault in faults), None)


def screen_scene(
    scene: Scene,
    long: Frame,
    short: Frame | None,
    saturation_dn: int | None = None,
    usable_box: tuple[int, int, int, int] | None = None,
) -> Screening:
    """`long` and `short` are the scene's frames, with the best black that is known."""
    box, top_dn = usable_box or (0, 0, *long.size), saturation_dn or long.white_dn
    reference = long.crop(*box)
    if _is_black(reference):
        return Screening([Finding("black", "its reference is black")])
    findings = []
    few = subsample(reference.mosaic, long.period, _NOISE_TILES)
    if (few >= top_dn).mean() > _MOST_SATURATED:
        findings.append(Finding("saturated", "its reference is mostly saturated pixels"))
    if short and (short.size, short.cfa) != (long.size, long.cfa):
        findings.append(Finding("different", "its two exposures differ in size or CFA"))
    elif short and np.array_equal(
        few, subsample(short.crop(*box).mosaic, long.period, _NOISE_TILES)
    ):
        findings.append(Finding("copy", "its short exposure is a copy of its long one"))
    elif short and (fault := check_pair(short.crop(*box), reference, top_dn)):
        findings.append(Finding(fault.kind, fault.text))
    if brighter := _brighter_exposure(scene, long):
        advice = "put such frames in short/ and their references in long/, under one name"
        findings.append(Finding("dark", f"it is a dark exposure of {brighter.name}: {advice}"))
    return _with_own_picture(findings, scene.srgb, long) if scene.srgb else Screening(findings)


def _is_black(frame: Frame) -> bool:
    """Whether even its bright parts stand less than one sigma of the noise above black."""
    if frame.black_dn is None:
        return False
    bright_dn = np.quantile(cell_means(frame, _CELLS), _BRIGHT_QUANTILE) - frame.black_dn.mean()
    return bool(bright_dn < pixel_sigma_dn(frame) + _BLACK_ERROR_DN)


def _brighter_exposure(scene: Scene, frame: Frame) -> Path | None:
    """The neighbour that shows a very dark frame's scene well exposed, as in an unsorted shoot."""
    if not scene.neighbours or (level := mean_level(frame)) > _VERY_DARK:
        return None
    own = frame_thumbnail(frame, _CELLS // 2)
    for path in scene.neighbours:
        with suppress(InputError):  # its own screening names it
            other = read_frame(path)
            alike = likeness(own, frame_thumbnail(other, _CELLS // 2)) or 0
            if alike > _SAME_VIEW and mean_level(other) > _FAR_BRIGHTER * level:
                return path
    return None


def _with_own_picture(findings: list[Finding], path: Path, long: Frame) -> Screening:
    picture = read_picture(path)
    if not possible_orientations(picture, long):
        fault = (
            f"is {picture.shape[1]}x{picture.shape[0]} and its RAW file {long.size[0]}x"
            f"{long.size[1]}, so their pixels can't be matched. Export it uncropped"
        )
    elif not (orientation := find_orientation(picture, long)):
        fault = f"doesn't show the scene of {long.name}. Export it again, or remove it"
    elif shift := picture_shift(turned := upright(picture, orientation, undo=True), long):
        fault = f"is shifted by {shift:.0f} pixels. Export it without lens corrections"
    else:
        return Screening(findings, turned, orientation)
    return Screening([*findings, Finding("picture", f"{path} {fault}")])
