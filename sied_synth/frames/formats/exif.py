"""What Exif tags mean, in whichever format they were found."""

from sied_synth.frames.fields import LARGEST_SETTING

LARGEST_SHORT_ISO = 65535
"""The most that the usual ISO tag holds. A higher ISO is in a tag of its own."""


def camera_name(make: str, model: str) -> str:
    """Such as "SONY ILCE-7C". Some makers repeat their name in the model."""
    return model if model.lower().startswith(make.lower()) else f"{make} {model}".strip()


def stated_setting(value: float) -> float | None:
    """An ISO, time or f-number to six digits. Cameras write 0 for one that they don't know."""
    return float(f"{value:.6g}") if 0 < value <= LARGEST_SETTING else None
