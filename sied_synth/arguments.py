"""Checks of the arguments that public functions take. Each raises InputError."""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import TypeVar

from sied_synth.errors import InputError

T = TypeVar("T")
_LONGEST_NAME = 255  # of a file or folder, on every common file system


def finite_number(
    name: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    bound = f" of at least {least:g}" if least > -math.inf else ""
    if isinstance(value, float | int | Real):
        with suppress(OverflowError):  # a whole number can be past the range of floats
            if math.isfinite(number := float(value)) and least <= number <= most:
                return number
            if number > most:
                bound = f" of at most {most:g}"
    raise InputError(f"{name} is {value!r:.80}. Expected a finite number{bound}.")


def whole_number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> int:
    """A float such as 6400.0 counts as whole."""
    if isinstance(value, int | Real) and abs(value) != math.inf and value % 1 == 0:
        number = int(value)  # type: ignore[arg-type]
        if least <= number <= most:
            return number
    bounds = f" from {least}" * (least > -math.inf) + f" to {most}" * (most < math.inf)
    raise InputError(f"{name} is {value!r:.80}. Expected a whole number{bounds}.")


def one_of(name: str, value: T, choices: Collection[object]) -> T:
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name} is {value!r:.80}: expected one of {listed}.")
    return value


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{name} is {value!r:.80}. Expected a path.")
    path = Path(value)
    if any(len(part) > _LONGEST_NAME for part in path.parts):
        raise InputError(f"{name} is {value!r:.80}, with a name over {_LONGEST_NAME} characters.")
    return path


def output_folder(name: str, value: object) -> Path:
    """A folder that is there, or that can be made."""
    path = as_path(name, value)
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{name} is {path}, but {nearest} is a file. Give a folder.")
    return path


def optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)
