"""Reading a DNG, as version 1.7 of Adobe's specification describes it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.cfa import MONO
from sied_synth.frames.formats.dng_colour import read_colour
from sied_synth.frames.formats.dng_opcodes import decode_gain_maps
from sied_synth.frames.formats.dng_patterns import read_black, read_cfa
from sied_synth.frames.formats.dng_pixels import read_pixels
from sied_synth.frames.formats.exif import LARGEST_SHORT_ISO, camera_name, stated_setting
from sied_synth.frames.formats.failures import UnsupportedError, blaming
from sied_synth.frames.formats.tiff_tags import Ifd, Tag, open_tiff
from sied_synth.frames.masked import masked_black

# The values of PhotometricInterpretation that mark sensor data
COLOUR_FILTER_ARRAY, LINEAR_RAW = 32803, 34892
_FULL_RESOLUTION = 0  # of NewSubfileType; previews and masks have other values
_UNSIGNED, _FLOATING_POINT = 1, 3  # of SampleFormat
_LONG_ISO_TAGS = Tag.RecommendedExposureIndex, Tag.ISOSpeed, Tag.StandardOutputSensitivity
_LARGEST_APEX = 64  # stops; a damaged value past it would overflow

OUR_SOFTWARE = "sied-synth"
CROP_DESCRIPTION = "sied-synth crop at {},{} of {}x{}"
"""How our own DNGs record a crop's place: its x and y, and the sensor's width and height."""
_CROP_PATTERN = re.compile(CROP_DESCRIPTION.replace("{}", r"(\d+)"))


def read_dng(path: Path) -> dict[str, Any]:
    """The Frame fields that a DNG states."""
    with blaming(path), open_tiff(path) as tiff:
        main = Ifd(tiff, tiff.pages.first.offset)
        raw = _raw_ifd(main, path)
        fields = _sensor_fields(main, raw, path) | _shot_fields(main) | _crop_fields(main)
        height, width = fields["mosaic"].shape
        gain_maps = decode_gain_maps(raw.data(Tag.OpcodeList2), width, height)
        if main.text(Tag.Software) == OUR_SOFTWARE and Tag.NoiseProfile in raw:
            numbers = list(raw.numbers(Tag.NoiseProfile))
            fields["noise_profile"] = list(zip(numbers[::2], numbers[1::2], strict=True))
    origin = fields.get("origin", (0, 0))
    fields["gain_maps"] = tuple(gain_map.moved(*origin) for gain_map in gain_maps) or None
    return {key: value for key, value in fields.items() if value is not None}


def _raw_ifd(main: Ifd, path: Path) -> Ifd:
    """The IFD of the sensor's data. The first IFD is often a preview, with that as a SubIFD."""
    if Tag.DNGVersion not in main:
        raise UnsupportedError("it is a TIFF without a DNGVersion tag, and so no DNG")
    candidates = [
        ifd
        for ifd in (main, *main.children(Tag.SubIFDs))
        if ifd.integer(Tag.NewSubfileType, _FULL_RESOLUTION) == _FULL_RESOLUTION
        and ifd.integer(Tag.PhotometricInterpretation, 0) in (COLOUR_FILTER_ARRAY, LINEAR_RAW)
    ]
    if not candidates:
        raise InputError(f"{path} holds no mosaic, only pictures. Use the camera's RAW file.")
    raw = candidates[0]
    samples = raw.integer(Tag.SamplesPerPixel, 1)
    if samples != 1 and raw.integer(Tag.PhotometricInterpretation) == LINEAR_RAW:
        raise InputError(f"{path} holds no mosaic: it is demosaiced. Use the camera's RAW file.")
    if samples != 1:
        raise UnsupportedError(f"it has {samples} samples under each colour filter")
    sample_format = raw.integer(Tag.SampleFormat, _UNSIGNED)
    if sample_format == _FLOATING_POINT:
        raise UnsupportedError("it holds floating-point values, not the sensor's whole numbers")
    if sample_format != _UNSIGNED:
        raise UnsupportedError("its values are not unsigned whole numbers")
    return raw


def _sensor_fields(main: Ifd, raw: Ifd, path: Path) -> dict[str, Any]:
    is_mono = raw.integer(Tag.PhotometricInterpretation) == LINEAR_RAW
    cfa = MONO if is_mono else read_cfa(raw)
    white_balance, color_matrix = (None, None) if is_mono else read_colour(main)
    stored, (top, left, bottom, right) = read_pixels(raw, path)
    mosaic = np.ascontiguousarray(stored[top:bottom, left:right])
    black = read_black(raw, len(cfa), mosaic.shape)
    return {
        "mosaic": mosaic,
        "cfa": cfa,
        "black_dn": black,
        "masked_black": masked_black(stored, (top, left, bottom, right), float(np.mean(black))),
        "white_dn": raw.integer(Tag.WhiteLevel, 0) or 2 ** raw.integer(Tag.BitsPerSample) - 1,
        "white_balance": white_balance,
        "color_matrix": color_matrix,
    }


def _shot_fields(main: Ifd) -> dict[str, Any]:
    """The camera and its settings. Those lie in the Exif IFD, or else in the first one."""
    ifds = [*main.children(Tag.ExifIFD), main]

    def stated(tag: Tag) -> float | None:
        return next((float(value) for ifd in ifds for value in ifd.numbers(tag, ())), None)

    def setting(tag: Tag, apex_tag: Tag, factor_per_stop: float) -> float | None:
        """From its own tag, or else from the APEX one, which counts in stops."""
        value, stops = stated(tag), stated(apex_tag)
        if value is None and stops is not None and abs(stops) < _LARGEST_APEX:
            value = factor_per_stop**stops
        return stated_setting(value or 0)

    iso = stated(Tag.ISOSpeedRatings)
    if not iso or iso == LARGEST_SHORT_ISO:
        iso = next(filter(None, map(stated, _LONG_ISO_TAGS)), iso)
    orientation = main.integer(Tag.Orientation, 1)
    fields = {
        "camera": camera_name(main.text(Tag.Make), main.text(Tag.Model)),
        "orientation": orientation if 1 <= orientation <= 8 else 1,  # 0 and 9 mean "unknown"
        "iso": round(iso) if iso and stated_setting(iso) else None,
        "exposure_s": setting(Tag.ExposureTime, Tag.ShutterSpeedValue, 1 / 2),
        "f_number": setting(Tag.FNumber, Tag.ApertureValue, 2**0.5),
    }
    # Cameras mean "unknown" by 0 s, and the air's temperature by that tag. We mean a bias frame,
    # and the sensor's temperature.
    if main.text(Tag.Software) == OUR_SOFTWARE:
        fields["temperature_c"] = stated(Tag.Temperature)
        if stated(Tag.ExposureTime) == 0:
            fields["exposure_s"] = 0.0
    return fields


def _crop_fields(main: Ifd) -> dict[str, Any]:
    place = _CROP_PATTERN.fullmatch(main.text(Tag.ImageDescription))
    if not place:
        return {}
    x, y, sensor_width, sensor_height = map(int, place.groups())
    return {"origin": (x, y), "cropped_from": (sensor_width, sensor_height)}
