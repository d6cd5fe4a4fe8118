"""Reading photographs as a viewer shows them: upright, opaque and in sRGB."""

import io
import struct
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.discover import Unused, describe_unused, list_files
from sied_synth.frames.fields import MAX_SIDE, MIN_SIDE
from sied_synth.frames.formats.tiff_tags import open_tiff
from sied_synth.frames.isp import upright
from sied_synth.frames.pictures import PICTURE_SUFFIXES
from sied_synth.frames.read import CAMERA_SUFFIXES
from sied_synth.frames.scenes import Scene

MAX_PHOTO_PIXELS = 170_000_000  # Pillow opens nothing much larger
PHOTO_SUFFIXES = PICTURE_SUFFIXES | {".avif", ".gif", ".jfif", ".jp2", ".jpe", ".pgm", ".ppm"}
_UNREAD_SUFFIXES = CAMERA_SUFFIXES | {".exr", ".hdr", ".heic", ".heif", ".jxl", ".psd"}
_ORIENTATION, _ICC_PROFILE = 274, 34675  # TIFF tags
_PNG_DEPTH_AT = 24  # the byte of a PNG that gives its bits a sample
_COLOUR_SPACES = {b"RGB ": "rgb", b"GRAY": "gray", b"CMYK": "cmyk"}  # by bytes 16-19 of a profile
_RELATIVE_COLORIMETRIC = 1  # colours that sRGB holds stay as they are


def find_photos(folder: Path) -> tuple[list[Scene], list[str]]:
    """A scene for each photograph, and notes on the files that are not used."""
    listing = list_files(folder, PHOTO_SUFFIXES | _UNREAD_SUFFIXES)
    scenes: dict[str, Scene] = {}
    for path in (path for path in listing.paths if path.suffix.lower() in PHOTO_SUFFIXES):
        key = unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())
        scene = Scene(key, path, is_photo=True)
        if (other := scenes.setdefault(key.casefold(), scene)) is not scene:
            raise InputError(f"{other.long} and {path} name the same scene. Rename one.")
    advice = "export as JPEG, PNG or TIFF, or give RAW files as --foreign-scenes"
    unread = [Unused(p, advice) for p in listing.paths if p.suffix.lower() not in PHOTO_SUFFIXES]
    notes = describe_unused(unread + listing.unused)
    if not scenes:
        expected = f"{folder} holds no photographs. Expected JPEG, PNG or TIFF."
        raise InputError(" ".join([expected, *notes]))
    return list(scenes.values()), notes


def photo_pixels(path: Path) -> int:
    """From the header alone. 0 for an unreadable file, since reading it will say why."""
    try:
        with _blaming(path):
            if _is_deep_tiff(path):
                with open_tiff(path) as tiff:
                    return int(tiff.pages.first.imagewidth * tiff.pages.first.imagelength)
            with Image.open(path) as image:
                return min(image.width * image.height, MAX_PHOTO_PIXELS)
    except InputError:
        return 0


def read_photo(path: Path) -> Array:
    """(H, W, 3) sRGB: uint16 where the file has over 8 bits, and else uint8.

    What is transparent gives no light, so it is laid over black.
    """
    with _blaming(path):
        colours, alpha, profile = _deep_tiff(path) if _is_deep_tiff(path) else _decoded(path)
        colours = _in_srgb(colours, profile, path)
    if alpha is not None:
        opacity = alpha[..., None] / np.float32(np.iinfo(alpha.dtype).max)
        colours = np.rint(colours * opacity).astype(colours.dtype)
    return np.ascontiguousarray(colours)


_Decoded = tuple[Array, Array | None, bytes | None]
"""Upright (H, W, 1, 3 or 4) grey, RGB or CMYK, any (H, W) alpha, and any ICC profile."""


def _decoded(path: Path) -> _Decoded:
    data = path.read_bytes()
    with Image.open(io.BytesIO(data)) as image:
        _check_size(*image.size, path)
        profile = image.info.get("icc_profile")
        if image.format == "PNG" and data[_PNG_DEPTH_AT] == 16:  # Pillow would keep only 8 bits
            orientation = image.getexif().get(_ORIENTATION, 1)
            return _split(upright(imagecodecs.png_decode(data), orientation), profile)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise ValueError("it holds floats, which have no agreed white")
        if image.mode[0] == "I":
            return _split(np.asarray(image).clip(0, 65535).astype(np.uint16), profile)
        if image.mode == "CMYK" and profile:
            return np.asarray(image), None, profile
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        mode += "A" * image.has_transparency_data
        return _split(np.asarray(image if image.mode == mode else image.convert(mode)), profile)


def _is_deep_tiff(path: Path) -> bool:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    with open_tiff(path) as tiff:
        return bool(tiff.pages.first.bitspersample > 8)


def _deep_tiff(path: Path) -> _Decoded:
    with open_tiff(path) as tiff:
        page, kinds = tiff.pages.first, (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        _check_size(page.imagewidth, page.imagelength, path)
        if page.dtype != np.uint16 or page.bitspersample != 16 or page.photometric not in kinds:
            raise ValueError("over 8 bits, a TIFF must be grey or RGB with 16-bit whole numbers")
        values = np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()
        values = upright(values, int(page.tags.valueof(_ORIENTATION, 1)))
        colours, alpha, profile = _split(values, page.tags.valueof(_ICC_PROFILE))
        # Associated alpha has been multiplied in already.
        unassociated = tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
        return colours, alpha if unassociated else None, profile


def _split(values: Array, profile: bytes | None) -> _Decoded:
    values = np.atleast_3d(values)
    colours = 1 if values.shape[2] < 3 else 3
    alpha = values[..., colours] if values.shape[2] > colours else None
    return values[..., :colours], alpha, profile


def _in_srgb(colours: Array, profile: bytes | None, path: Path) -> Array:
    if not profile or _is_srgb(profile):
        return colours.repeat(3, axis=2) if colours.shape[2] == 1 else colours
    space = _COLOUR_SPACES.get(profile[16:20])
    if space == "rgb" and colours.shape[2] == 1:
        colours = colours.repeat(3, axis=2)
    if colours.shape[2] != {"gray": 1, "rgb": 3, "cmyk": 4}.get(space or ""):
        raise InputError(f"{path} has a colour profile of another kind than its pixels. Remove it.")
    converted = imagecodecs.cms_transform(
        np.ascontiguousarray(colours[..., 0] if space == "gray" else colours),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        outcolorspace="rgb",
        intent=_RELATIVE_COLORIMETRIC,
        # For 16 bits, Little CMS would interpolate in a coarse table, and be off by 2 of 255.
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE if colours.dtype == np.uint16 else None,
    )
    return np.asarray(converted)


@lru_cache(maxsize=16)
def _is_srgb(profile: bytes) -> bool:
    """Whether converting would move no colour by over one level, and so only add rounding."""
    if profile[16:20] != b"RGB ":
        return False
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    grid = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(64, 64, 3)
    converted = ImageCms.profileToProfile(
        Image.fromarray(grid),
        ImageCms.ImageCmsProfile(io.BytesIO(profile)),
        ImageCms.createProfile("sRGB"),
        ImageCms.Intent.RELATIVE_COLORIMETRIC,
    )
    return bool(abs(np.asarray(converted, int) - grid).max() <= 1)


def _check_size(width: int, height: int, path: Path) -> None:
    if min(width, height) < MIN_SIDE:
        raise InputError(f"{path} is {width}x{height}, and a frame needs {MIN_SIDE} pixels a side.")
    if width * height > MAX_PHOTO_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{path} is {width}x{height}, past the limit of {MAX_PHOTO_PIXELS // 10**6} MP and "
            f"{MAX_SIDE} pixels a side."
        )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path} is past the limit of {MAX_PHOTO_PIXELS // 10**6} MP.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is not a picture, or is truncated or corrupt.") from error
    # Each decoder has errors of its own.
    except (
        OSError,
        ValueError,
        RuntimeError,
        SyntaxError,
        LookupError,
        struct.error,
        ImageCms.PyCMSError,
    ) as error:
        raise InputError(f"{path} can't be read as a photograph: {error}.") from error
