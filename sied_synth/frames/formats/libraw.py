"""Camera makers' own RAW formats: pixels and colour from LibRaw, and the rest from Exif tags."""

from pathlib import Path
from typing import Any

import numpy as np
import rawpy

from sied_synth.errors import InputError
from sied_synth.frames.cfa import LONGEST_PERIOD, MONO
from sied_synth.frames.colour import XYZ_FROM_SRGB, as_matrix
from sied_synth.frames.fields import Matrix, check_size, is_invertible
from sied_synth.frames.formats.camera_colour import stated_balance, to_srgb_matrix
from sied_synth.frames.formats.exif import LARGEST_SHORT_ISO, camera_name, stated_setting
from sied_synth.frames.formats.maker_exif import read_maker_exif
from sied_synth.frames.masked import masked_black

_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)  # LibRaw numbers the eight turns its own way


def read_libraw(path: Path) -> dict[str, Any]:
    """The Frame fields that a RAW file states."""
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            raw.open_buffer(file)
            check_size(raw.sizes.raw_width, raw.sizes.raw_height, path)
            raw.unpack()
            fields = _sensor_fields(raw, path) | _shot_fields(raw, read_maker_exif(path))
    except rawpy.LibRawFileUnsupportedError as error:
        raise InputError(
            f"{path} is unsupported: LibRaw can't open it. It is damaged, or its format or "
            "compression is unknown; if so, convert it to a lossless DNG."
        ) from error
    except rawpy.LibRawError as error:
        raise InputError(f"{path} is truncated or corrupt ({type(error).__name__}).") from error
    return {key: value for key, value in fields.items() if value is not None}


def _sensor_fields(raw: rawpy.RawPy, path: Path) -> dict[str, Any]:
    if raw.raw_type != rawpy.RawType.Flat:
        raise InputError(f"{path} holds no mosaic: it is demosaiced. Use the camera's RAW file.")
    black = np.array(raw.black_level_per_channel, float)
    (height, width), top, left = (
        raw.raw_image_visible.shape,
        raw.sizes.top_margin,
        raw.sizes.left_margin,
    )
    active = top, left, top + height, left + width
    fields: dict[str, Any] = {
        "masked_black": masked_black(raw.raw_image, active, float(black[: raw.num_colors].mean())),
        "mosaic": raw.raw_image_visible.copy(),  # LibRaw frees its buffer on closing
        "white_dn": raw.white_level,
    }
    if raw.num_colors == 1:
        return fields | {"cfa": MONO, "black_dn": black[:1].reshape(1, 1)}
    letters, pattern = raw.color_desc.decode(), raw.raw_pattern
    if pattern is None or set(letters) != set("RGB") or len(pattern) > LONGEST_PERIOD:
        raise InputError(f"{path} is unsupported: its {letters} filters are no RGB mosaic.")
    # The pattern starts at the sensor's corner, and the visible area may start in another phase.
    tile = range(len(pattern))
    channels = np.array([[raw.raw_color(top + y, left + x) for x in tile] for y in tile])
    return fields | {
        "cfa": tuple("".join(letters[channel] for channel in row) for row in channels),
        "black_dn": black[channels],
        "white_balance": stated_balance(*raw.camera_whitebalance[:3]),
        "color_matrix": _color_matrix(raw),
    }


def _color_matrix(raw: rawpy.RawPy) -> Matrix | None:
    """The file's own matrix, or else the one in LibRaw's table of cameras."""
    if is_invertible(raw.color_matrix[:, :3]):
        return as_matrix(raw.color_matrix[:, :3])
    return to_srgb_matrix(raw.rgb_xyz_matrix[:3] @ XYZ_FROM_SRGB)


def _shot_fields(raw: rawpy.RawPy, tags: dict[str, Any]) -> dict[str, Any]:
    iso = raw.other.iso_speed or _setting(tags, "ISOSpeedRatings")
    if iso == LARGEST_SHORT_ISO:
        iso = _setting(tags, "RecommendedExposureIndex") or _setting(tags, "ISOSpeed", iso)
    make, model = (str(tags.get(f"Image {name}", "")).strip() for name in ("Make", "Model"))
    return {
        "camera": camera_name(make, model),
        "orientation": _ORIENTATION_OF_FLIP[raw.sizes.flip % 8],
        "iso": round(iso or 0) or None,
        "exposure_s": _setting(tags, "ExposureTime", raw.other.shutter_speed),
        "f_number": _setting(tags, "FNumber", raw.other.aperture),
    }


def _setting(tags: dict[str, Any], name: str, otherwise: float = 0) -> float | None:
    """A tag's value. A stated 0 means unknown, where LibRaw would fall back to 1 s and f/1."""
    tag = tags.get(f"EXIF {name}") or tags.get(f"Image {name}")
    try:
        return stated_setting(float(tag.values[0]) if tag else otherwise)
    except (IndexError, TypeError, ValueError, ZeroDivisionError):
        return None
