"""Keeping FITS frames that were shot at different gains from counting as one ISO.

A sensor.toml or an ISO folder gives one label to all the files below it, whatever their headers
say. Their noise would then be averaged as if it were that of one gain.
"""

from collections.abc import Iterable
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.frames.formats.failures import blaming
from sied_synth.frames.formats.fits import fits_gain_settings
from sied_synth.frames.sidecar import sidecar_of
from sied_synth.frames.stacks import FITS_SUFFIXES, file_and_number


def check_gain_settings(frames: Iterable[Path]) -> None:
    """Raise InputError if two of these frames share an ISO label but differ in a gain setting."""
    files = (file_and_number(path)[0] for path in frames if path.suffix.lower() in FITS_SUFFIXES)
    first_seen: dict[tuple[int, str], tuple[float, Path]] = {}
    for file in dict.fromkeys(files):
        settings = _settings_if_readable(file)
        iso = sidecar_of(file).iso if settings else None
        if iso is None:  # the header's own label, if it has one, follows its setting
            continue
        for keyword, value in settings:
            other_value, other_file = first_seen.setdefault((iso, keyword), (value, file))
            if value != other_value:
                raise InputError(
                    f"{other_file} has {keyword} = {other_value:g} and {file} has {keyword} = "
                    f"{value:g}, but their folders label both ISO {iso}. Give each setting a "
                    "folder with its own `iso` or `gain_db` in a sensor.toml."
                )


def _settings_if_readable(file: Path) -> list[tuple[str, float]]:
    try:
        with blaming(file):
            return fits_gain_settings(file)
    except InputError:  # whoever reads the frame reports it, and may carry on without it
        return []
