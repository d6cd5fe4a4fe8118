"""Matching a user's own rendering in `srgb/` to its RAW file."""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import upright
from sied_synth.frames.thumbnails import frame_thumbnail, likeness, picture_thumbnail, tile_picture

_SIDE = 32
_SAME_SCENE = 0.5  # strong edits leave a correlation over 0.7, and other scenes reach 0.3
_CLEARLY_BETTER = 0.1  # a symmetrical scene fits several ways, and then its file is believed
_SHIFT_WINDOW = 512
_MOST_SHIFT_PIXELS = 1.5  # a RAW converter's demosaicing moves edges by under a pixel
_CLEAR_PEAK = 0.3  # of the phase correlation: a lower one may be noise


def find_orientation(picture: Array, frame: Frame) -> int | None:
    """The Exif orientation in which the picture shows the frame. None if it does so in none."""
    own, theirs = frame_thumbnail(frame, _SIDE), picture_thumbnail(picture[..., 1], _SIDE)
    scores = {}
    for orientation in possible_orientations(picture, frame):
        score = likeness(own, upright(theirs, orientation, undo=True))
        scores[orientation] = 1.0 if score is None else abs(score)  # a negative is a rendering too
    best = max(scores.values(), default=0.0)
    fitting = (each for each, score in scores.items() if score > best - _CLEARLY_BETTER)
    return next(fitting) if best >= _SAME_SCENE else None


def possible_orientations(picture: Array, frame: Frame) -> list[int]:
    """Those that give the frame's size, the likeliest first."""
    ordered = dict.fromkeys([frame.orientation, *range(1, 9)])
    shape = picture.shape[:2]
    return [each for each in ordered if (shape[::-1] if each > 4 else shape) == frame.mosaic.shape]


def picture_shift(picture: Array, frame: Frame) -> float:
    """In pixels, of a picture that lies as the mosaic does. 0 where it is too small to matter."""
    part = frame.centre(_SHIFT_WINDOW, _SHIFT_WINDOW)
    x, y = part.origin[0] - frame.origin[0], part.origin[1] - frame.origin[1]
    grey = picture[y : y + part.size[1], x : x + part.size[0]].sum(axis=2, dtype=np.uint16)
    own, theirs = (tile_picture(each, frame.period) for each in (part.mosaic, grey))
    own = np.sqrt(own - own.min())
    window = cv2.createHanningWindow(own.shape[::-1], cv2.CV_32F)
    (across, down), peak = cv2.phaseCorrelate(own - own.mean(), theirs - theirs.mean(), window)
    pixels = float(np.hypot(across, down)) * frame.period
    return (
        pixels if peak > _CLEAR_PEAK and pixels > max(_MOST_SHIFT_PIXELS, frame.period / 2) else 0
    )
