"""Turning whatever a decoder raises into one error that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sied_synth.errors import InputError


class UnsupportedError(Exception):
    """The file is sound, but uses a feature that we don't read. The message names the feature."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Report any failure inside this block as an InputError about `path`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnsupportedError as error:
        raise InputError(
            f"{path} is unsupported: {error}. Use the camera's own RAW file, or convert that to a "
            "lossless DNG."
        ) from error
    except Exception as error:  # every decoder has its own errors for a broken file
        reason = str(error).rstrip(".") or type(error).__name__
        raise InputError(f"{path} is truncated or corrupt: {reason}.") from error
