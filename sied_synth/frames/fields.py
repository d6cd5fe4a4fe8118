"""The types and limits of a Frame's fields, and the checks that hold a value to them."""

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa
from sied_synth.frames.gain_map import MOST_GAIN_MAPS, GainMap
from sied_synth.frames.masked import MaskedBlack

MAX_PIXELS = 400_000_000
MAX_SIDE = 65_535
MAX_DN = 65_535
MAX_ISO = 10**8
MIN_SIDE = 32  # LibRaw opens no smaller DNG, and other programs must open ours
LARGEST_SETTING = 1e8  # no ISO, time or f-number comes near it
LOWEST_F_NUMBER = 0.1  # no lens in air is faster than f/0.5
TEMPERATURE_RANGE_C = -273.15, 1000.0
MOST_GAIN_DB = 200  # past the label of the highest ISO
# Cameras' colour multipliers and matrix entries are under 20. Far larger ones would overflow.
_MOST_COLOUR_GAIN = 1000
# A real camera's matrix has a determinant near 1. Files without one often hold zeros.
_LEAST_DETERMINANT = 1e-6

Triple = tuple[float, float, float]
Matrix = tuple[Triple, Triple, Triple]
NoiseProfile = tuple[tuple[float, float], ...]


def check_size(width: int, height: int, where: object) -> None:
    """Refuse a size past the limits. Readers call it before they allocate."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{where} is {width}x{height}, past the limit of {MAX_PIXELS // 10**6} MP "
            f"and {MAX_SIDE} pixels a side."
        )


def is_invertible(matrix: Array) -> bool:
    with np.errstate(all="ignore"):  # a damaged one may overflow
        return bool(abs(np.linalg.det(matrix)) > _LEAST_DETERMINANT)


def lies_within(origin: tuple[int, int], size: tuple[int, int], whole: tuple[int, int]) -> bool:
    return 0 <= origin[0] <= whole[0] - size[0] and 0 <= origin[1] <= whole[1] - size[1]


def check_place(
    mosaic: Array, origin: tuple[int, int], sensor_size: tuple[int, int] | None, name: str
) -> None:
    height, width = mosaic.shape
    try:
        x, y = map(operator.index, origin)
        sensor_width, sensor_height = map(
            operator.index, (width, height) if sensor_size is None else sensor_size
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: origin and cropped_from are each two whole numbers.") from error
    check_size(sensor_width, sensor_height, name)
    if not lies_within((x, y), (width, height), (sensor_width, sensor_height)):
        raise InputError(f"{name} is {width}x{height} at ({x}, {y}), which is outside its sensor.")


def _as_numbers(values: object, what: str) -> Array:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # a tensor says why it is no array
        raise InputError(f"{what} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "uif":
        raise InputError(f"{what} holds {array.dtype} values. Expected numbers.")
    return array


def checked_mosaic(values: ArrayLike, name: str) -> Array:
    mosaic = _as_numbers(values, f"{name}'s mosaic")
    if mosaic.ndim != 2 or not mosaic.size:
        raise InputError(
            f"{name}'s mosaic has the shape {mosaic.shape}. Expected (height, width): one plane "
            "of sensor values, not demosaiced."
        )
    if mosaic.dtype == np.uint16:
        # Kernels step through memory by whole elements.
        return mosaic if mosaic.flags.aligned else mosaic.copy()
    if not (mosaic.min() >= 0 and float(mosaic.max()) <= MAX_DN and (mosaic % 1 == 0).all()):
        raise InputError(
            f"{name}'s mosaic holds values that are not whole numbers from 0 to {MAX_DN}. Give "
            "the sensor's own values, black included."
        )
    return mosaic.astype(np.uint16)


def checked_black(values: ArrayLike, cfa: Cfa, white_dn: int, name: str) -> Array:
    black, period = _as_numbers(values, f"{name}'s black_dn").astype(float, copy=False), len(cfa)
    if black.size == 1:
        black = np.full((period, period), black.item())
    elif black.size == period**2:
        black = black.reshape(period, period)
    if not black.size or black.shape != (len(black),) * 2 or len(black) % period:
        raise InputError(
            f"{name} has {black.size} black levels for a {period}x{period} pattern. "
            f"Give one value, or {period**2} row by row."
        )
    if not all(-MAX_DN < level < white_dn for level in black.ravel().tolist()):
        raise InputError(f"{name} has black {black.max():g}, not below its white {white_dn}.")
    return black


def checked_balance(values: Sequence[float], name: str) -> Triple:
    gains = _as_numbers(values, f"{name}'s white_balance").astype(float)
    if gains.shape != (3,) or not all(0 < gain < np.inf for gain in gains.tolist()):
        raise InputError(f"{name} has white_balance {values}. Expected three positive numbers.")
    red, green, blue = gains.tolist()
    if not all(1 / _MOST_COLOUR_GAIN < gain / green < _MOST_COLOUR_GAIN for gain in (red, blue)):
        raise InputError(
            f"{name} has white_balance {values}. Expected red and blue within "
            f"{_MOST_COLOUR_GAIN} times of green."
        )
    return red / green, 1.0, blue / green


def checked_matrix(values: Sequence[Sequence[float]], name: str) -> Matrix:
    matrix = _as_numbers(values, f"{name}'s color_matrix").astype(float)
    if matrix.shape != (3, 3) or not (abs(matrix) < _MOST_COLOUR_GAIN).all():
        raise InputError(f"{name}'s color_matrix must be 3x3 numbers under {_MOST_COLOUR_GAIN}.")
    if not is_invertible(matrix):
        raise InputError(f"{name}'s color_matrix has no inverse.")
    first, second, third = map(tuple, matrix.tolist())
    return first, second, third


def checked_noise(values: Sequence[Sequence[float]], name: str) -> NoiseProfile:
    pairs = np.atleast_2d(_as_numbers(values, f"{name}'s noise_profile").astype(float))
    if pairs.shape not in ((1, 2), (3, 2)) or not all(0 <= v < np.inf for v in pairs.flat):
        raise InputError(f"{name}'s noise_profile must be 1 or 3 pairs of numbers of at least 0.")
    return tuple((scale, offset) for scale, offset in pairs.tolist())


def checked_masked(values: tuple[float, float], name: str) -> MaskedBlack:
    pair = _as_numbers(values, f"{name}'s masked_black").astype(float)
    if pair.shape != (2,) or not all(0 <= value <= MAX_DN for value in pair):
        raise InputError(
            f"{name}'s masked_black must be a level and its error, from 0 to {MAX_DN}."
        )
    return MaskedBlack(*pair.tolist())


def checked_gain_maps(values: Sequence[GainMap], name: str) -> tuple[GainMap, ...]:
    if not (isinstance(values, Sequence) and all(isinstance(each, GainMap) for each in values)):
        raise InputError(f"{name} has gain_maps {values!r:.80}. Expected a list of GainMap.")
    if len(values) > MOST_GAIN_MAPS:
        raise InputError(f"{name} has {len(values)} gain maps, past the limit of {MOST_GAIN_MAPS}.")
    return tuple(values)
