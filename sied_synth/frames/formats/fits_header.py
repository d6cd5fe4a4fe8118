"""What a FITS header says of the camera and the shot.

The standard names few of these keywords, so each is looked for under the names that capture
programs use, the most usual first.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sied_synth.frames.cfa import Cfa, parse_cfa, shift_cfa
from sied_synth.frames.formats.exif import stated_setting
from sied_synth.frames.sidecar import (
    HIGHEST_GAIN_DB,
    HIGHEST_TEMPERATURE_C,
    LOWEST_GAIN_DB,
    LOWEST_TEMPERATURE_C,
    iso_label,
)

_EXPOSURE = "EXPTIME", "EXPOSURE"
# SET-TEMP is left out: it is what the cooler aims for, not what the sensor has.
_TEMPERATURE = "CCD-TEMP", "CCD_TEMP", "CCDTEMP", "TEMPERAT", "SENSTEMP", "DET-TEMP", "DETTEMP"
_ISO = "ISOSPEED", "ISO"
# EGAIN is left out: it is the data sheet's electrons per DN, and calibration measures the real one.
_GAIN = "GAIN", "GAINRAW"
_ZWO_STEPS_PER_DB = 10


class Header:
    """A unit's keywords, completed by the first unit's, which hold for the whole file."""

    def __init__(self, own: Any, primary: Any) -> None:
        self._headers = own, primary

    def text(self, *keywords: str) -> str:
        return next(self._values(keywords), "")

    def number(self, *keywords: str) -> float | None:
        for value in self._values(keywords):
            with suppress(ValueError):  # some programs write words, such as "auto"
                if math.isfinite(number := float(value)):
                    return number
        return None

    def _values(self, keywords: tuple[str, ...]) -> Iterator[str]:
        from astropy.io.fits import VerifyError

        for header in self._headers:
            for keyword in keywords:
                with suppress(VerifyError):  # a malformed line states nothing
                    if header.get(keyword) is not None:
                        yield str(header[keyword]).strip()


def frame_fields(header: Header, height: int) -> dict[str, Any]:
    """The Frame fields that the header of a picture with `height` rows states."""
    exposure_s = header.number(*_EXPOSURE)
    temperature_c = header.number(*_TEMPERATURE)
    if (
        temperature_c is not None
        and not LOWEST_TEMPERATURE_C <= temperature_c <= HIGHEST_TEMPERATURE_C
    ):
        temperature_c = None  # a placeholder such as -999, or a value in kelvin
    fields = {
        "camera": header.text("INSTRUME", "CAMERA") or None,
        "cfa": _cfa(header, height),
        # A bias frame is exposed for 0 s, so here 0 is a value like any other.
        "exposure_s": None if exposure_s is None or exposure_s < 0 else exposure_s,
        "temperature_c": None if temperature_c is None else round(temperature_c, 3),
    } | _iso_fields(header)
    return {key: value for key, value in fields.items() if value is not None}


def gain_settings(header: Header) -> dict[str, float]:
    """The settings that change the gain, in the camera's own units."""
    settings = {keywords[0]: header.number(*keywords) for keywords in (_GAIN, _ISO)}
    return {keyword: value for keyword, value in settings.items() if value is not None}


def _iso_fields(header: Header) -> dict[str, Any]:
    """Each maker has its own unit for GAIN. We know ZWO's; a guess would give wrong gains."""
    if iso := round(stated_setting(header.number(*_ISO) or 0) or 0):
        return {"iso": iso}
    steps = header.number(*_GAIN)
    if steps is None or not header.text("INSTRUME", "CAMERA").upper().startswith(("ZWO", "ASI")):
        return {}
    gain_db = steps / _ZWO_STEPS_PER_DB
    if not LOWEST_GAIN_DB <= gain_db <= HIGHEST_GAIN_DB:
        return {}
    return {"gain_db": gain_db, "iso": iso_label(gain_db)}


def _cfa(header: Header, height: int) -> Cfa | None:
    """The pattern from the first stored pixel. BAYERPAT gives it from the picture's top left."""
    try:
        cfa = parse_cfa(header.text("BAYERPAT"))
    except ValueError:  # absent, or a word such as NONE
        return None
    x, y = (round(header.number(f"{axis}BAYROFF", f"BAYOFF{axis}") or 0) for axis in "XY")
    cfa = shift_cfa(cfa, x, y)
    if header.text("ROWORDER").upper() == "BOTTOM-UP":  # the first stored row is the lowest
        return tuple(cfa[(height - 1 - row) % len(cfa)] for row in range(len(cfa)))
    return cfa
