"""Camera RAW files: pixels and colour from LibRaw, and from exifread the tags that it misses."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import exifread
import numpy as np
import rawpy

from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO
from sied_synth.frames.colour import XYZ_FROM_SRGB, as_balance, as_matrix
from sied_synth.frames.frame import Matrix, check_size
from sied_synth.frames.plain_dng import FIRST_ROWS, as_plain_dng

# exifread warns of each container that it doesn't know, and LibRaw serves those.
logging.getLogger("exifread").setLevel(logging.CRITICAL)

_PLACE = re.compile(r"sied-synth crop at (\d+),(\d+) of (\d+)x(\d+)")
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


def read_libraw(path: Path) -> dict[str, Any]:
    """The Frame fields that a RAW file states."""
    try:
        fields, other = _unpack_plain(path) or _unpack_whole(path)
    except rawpy.LibRawFileUnsupportedError as error:
        raise InputError(
            f"{path} is unsupported: LibRaw can't open it. It is damaged, or its format or "
            "compression is unknown; if so, convert it to a lossless DNG."
        ) from error
    except rawpy.LibRawError as error:
        raise InputError(f"{path} is truncated or corrupt ({type(error).__name__}).") from error
    tags = _exif(path)
    iso = other.iso_speed or _number(tags, "ISOSpeedRatings", 0)
    if iso == 65535:  # the most that the usual tag holds
        iso = _number(tags, "RecommendedExposureIndex", 0) or _number(tags, "ISOSpeed", iso)
    fields |= {
        "iso": round(iso) or None,
        "exposure_s": _number(tags, "ExposureTime", other.shutter_speed) or None,
        "f_number": _number(tags, "FNumber", other.aperture) or None,
    }
    make, model = (str(tags.get(f"Image {key}", "")).strip() for key in ("Make", "Model"))
    fields["camera"] = model if model.lower().startswith(make.lower()) else f"{make} {model}"
    if place := _PLACE.fullmatch(str(tags.get("Image ImageDescription", ""))):
        x, y, width, height = map(int, place.groups())
        fields |= {"origin": (x, y), "cropped_from": (width, height)}
    return {key: value for key, value in fields.items() if value is not None}


def _unpack(raw: rawpy.RawPy, path: Path) -> tuple[dict[str, Any], Any]:
    check_size(raw.sizes.raw_width, raw.sizes.raw_height, path)
    raw.unpack()
    return _pixels(raw, path), raw.other


def _unpack_whole(path: Path) -> tuple[dict[str, Any], Any]:
    with path.open("rb") as file, rawpy.RawPy() as raw:
        raw.open_buffer(file)
        return _unpack(raw, path)


def _unpack_plain(path: Path) -> tuple[dict[str, Any], Any] | None:
    """LibRaw's reading of the first rows, with all the pixels, if it sees the same as we do."""
    if not (path.suffix.lower() == ".dng" and (plain := as_plain_dng(path))):
        return None
    check_size(plain.shape[1], plain.shape[0], path)
    with (
        suppress(rawpy.LibRawError, InputError, OSError, UnicodeError),  # the whole file will tell
        TemporaryDirectory(prefix="sied-") as folder,
        Path(folder, "rows.dng").open("wb") as copy,
        rawpy.RawPy() as raw,
    ):
        plain.copy_all_but_later_rows(copy)
        raw.open_file(copy.name)
        if (raw.sizes.height, raw.sizes.width) != plain.shape:
            return None
        plain.shorten(copy)
        raw.open_file(copy.name)
        fields, other = _unpack(raw, path)
        if not np.array_equal(raw.tone_curve, np.arange(2**16)):  # the values are not yet linear
            return None
        mosaic = plain.mosaic()
        if np.array_equal(fields["mosaic"], mosaic[:FIRST_ROWS]):
            return fields | {"mosaic": mosaic}, other
    return None


def _pixels(raw: rawpy.RawPy, path: Path) -> dict[str, Any]:
    if raw.raw_type != rawpy.RawType.Flat:
        raise InputError(f"{path} holds no mosaic: it is demosaiced. Use the camera's RAW file.")
    black = np.array(raw.black_level_per_channel, float)
    fields: dict[str, Any] = {
        "mosaic": raw.raw_image_visible.copy(),  # LibRaw frees its buffer on closing
        "white_dn": raw.white_level,
        "orientation": _ORIENTATION_OF_FLIP[raw.sizes.flip % 8],
    }
    if raw.num_colors == 1:
        return fields | {"cfa": MONO, "black_dn": black[:1].reshape(1, 1)}
    letters, pattern = raw.color_desc.decode(), raw.raw_pattern
    if pattern is None or set(letters) != set("RGB") or len(pattern) > 8:
        raise InputError(f"{path} is unsupported: its {letters} filters are no RGB mosaic.")
    # The pattern starts at the sensor's corner, and the visible area may start in another phase.
    top, left, tile = raw.sizes.top_margin, raw.sizes.left_margin, range(len(pattern))
    index = np.array([[raw.raw_color(top + y, left + x) for x in tile] for y in tile])
    red, green, blue = raw.camera_whitebalance[:3]
    # Equal multipliers are a placeholder: every sensor is most sensitive to green.
    balanced = min(red, green, blue) > 0 and not red == green == blue
    return fields | {
        "cfa": tuple("".join(letters[colour] for colour in row) for row in index),
        "black_dn": black[index],
        "white_balance": as_balance(red, green, blue) if balanced else None,
        "color_matrix": _color_matrix(raw),
    }


def _color_matrix(raw: rawpy.RawPy) -> Matrix | None:
    """The file's own matrix, or else the one in LibRaw's table of cameras."""
    if abs(np.linalg.det(raw.color_matrix[:, :3])) > 1e-6:
        return as_matrix(raw.color_matrix[:, :3])
    if abs(np.linalg.det(raw.rgb_xyz_matrix[:3])) > 1e-6:
        from_srgb = raw.rgb_xyz_matrix[:3] @ XYZ_FROM_SRGB
        return as_matrix(np.linalg.inv(from_srgb / from_srgb.sum(axis=1, keepdims=True)))
    return None


def _exif(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return dict(exifread.process_file(file, details=False, extract_thumbnail=False))
        except Exception:  # LibRaw has read the file, and its values stand
            return {}


def _number(tags: dict[str, Any], name: str, otherwise: float) -> float:
    """A tag's value. A stated 0 means unknown, where LibRaw would fall back to 1 s and f/1."""
    tag = tags.get(f"EXIF {name}") or tags.get(f"Image {name}")
    try:
        value = float(tag.values[0]) if tag else otherwise
    except (IndexError, TypeError, ValueError, ZeroDivisionError):
        return 0.0
    return float(f"{value:.6g}") if 0 < value < 1e8 else 0.0
