"""Checking the numbers that describe a simulated camera or a capture."""

import math
from numbers import Integral, Real

from sied_synth.errors import InputError

ABSOLUTE_ZERO_C = -273.15
HOTTEST_C = 150.0  # silicon chips are rated up to here


def check_number(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    """Refuse anything but a finite number from `low` to `high`."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        raise InputError(f"{name} is {value!r}. Expected a number {_limits(low, high)}.")


def check_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above 0."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} is {value!r}. Expected a number above 0.")


def check_whole(name: str, value: object, low: int = 0, high: float = math.inf) -> None:
    """Refuse anything but an integer from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} is {value!r}. Expected a whole number {_limits(low, high)}.")


def check_temperature(name: str, value: object) -> None:
    """Refuse anything but degrees Celsius, or None for an unstated temperature."""
    if value is not None:
        check_number(name, value, ABSOLUTE_ZERO_C, HOTTEST_C)


def as_tuple(name: str, values: object, length: int | None = None) -> tuple[object, ...]:
    """The values of a list or tuple. It must have `length` of them, or else at least one."""
    if not isinstance(values, list | tuple) or not values or length not in (None, len(values)):
        raise InputError(f"{name} is {values!r}. Expected {length or 'one or more'} values.")
    return tuple(values)


def _limits(low: float, high: float) -> str:
    return f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
