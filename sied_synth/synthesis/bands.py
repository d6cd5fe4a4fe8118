"""Ranges of light, as users type them and as datasets name them."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from sied_synth.errors import InputError

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})(?:\s*(?:-|to)\s*({_NUMBER}))?")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_LIMITS = (1e-9, 1e9)


class Band(NamedTuple):
    low: float
    high: float

    @property
    def name(self) -> str:
        return "-".join(np.format_float_positional(end, trim="-") for end in self)

    @property
    def middle(self) -> float:
        return math.sqrt(self.low * self.high)

    def holds(self, level: float) -> bool:
        return self.low * (1 - 1e-9) <= level <= self.high * (1 + 1e-9)


PAPER_BANDS = (Band(0.01, 0.1), Band(0.001, 0.01), Band(0.0001, 0.001))


@lru_cache(maxsize=64)
def parse_band(text: str) -> Band:
    """From "0.0001-0.001" or "1e-4-1e-3", with any dash. One number is a band of no width."""
    match = _RANGE.fullmatch(text.translate(_DASHES).strip().lower()) if len(text) < 99 else None
    if not match:
        raise InputError(
            f"{text!r} is not a range. Write it like 0.0001-0.001, with decimal points."
        )
    low, high = float(match[1]), float(match[2] or match[1])
    if low > high:
        raise InputError(f"The range {text} is reversed. Write it as {Band(high, low).name}.")
    if low < _LIMITS[0] or high > _LIMITS[1]:
        raise InputError(f"The range {text} must lie between {_LIMITS[0]:g} and {_LIMITS[1]:g}.")
    return Band(low, high)


def as_bands(name: str, given: object) -> list[Band]:
    """From one band or several. A band is text, one level, or a pair of levels."""
    if given is None:
        return []
    if isinstance(given, str | Real):
        return [parse_band(str(given))]
    if not isinstance(given, Iterable):
        raise InputError(f"{name} is {given!r:.80}. Expected a band, such as (0.001, 0.01).")
    items = list(given)
    if items and all(isinstance(item, Real) for item in items):
        if len(items) > 2:
            raise InputError(f"{name} is {given!r:.80}. Give a list of bands, each as (low, high).")
        return [parse_band("-".join(map(str, items)))]
    return [band for item in items for band in as_bands(name, item)]
