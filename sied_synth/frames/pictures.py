"""Reading and encoding 8-bit sRGB pictures."""

from pathlib import Path

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError

THUMBNAIL_WIDTH = 420
PICTURE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp"})


def read_picture(path: Path) -> Array:
    """(H, W, 3) uint8 RGB, upright."""
    try:
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error) as error:
        raise InputError(f"{path} is missing, empty, unreadable or too large.") from error
    if picture is None:
        raise InputError(f"{path} is not a picture, or is truncated or corrupt.")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def encode_picture(picture: Array, suffix: str = ".png", quality: int = 100) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def thumbnail(picture: Array) -> bytes:
    """A JPEG for a report."""
    size = THUMBNAIL_WIDTH, max(1, THUMBNAIL_WIDTH * len(picture) // picture.shape[1])
    return encode_picture(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), ".jpg", 85)
