"""Checking the values in a profile's arrays. One NaN would spread over a frame's whole row."""

from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.fields import MAX_DN
from sied_synth.storage import hash_cache

_HALF_EXPONENT = 0x7C00  # a float16 with all these bits set is infinite, or NaN
_AT_ONCE = 1 << 18  # values, which stay in the processor's cache
_NEVER_NEGATIVE = "noise", "dark-current"
_CHECKED = "values-checked"
_LEAST_REMEMBERED_BYTES = 1 << 20  # a smaller array is checked as quickly as it is looked up


def check_values(name: str, array: Array) -> None:
    """Raise ValueError if the array of this name holds a value that no sensor gives.

    A large mapped file is read only if it has changed since it last passed.
    """
    if not isinstance(array, np.memmap) or array.nbytes < _LEAST_REMEMBERED_BYTES:
        return _check_all(name, np.asarray(array))
    path = Path(str(array.filename))
    status = path.stat()
    stamp, has_settled = hash_cache.stamp_of(status), hash_cache.has_settled(status)
    if not hash_cache.recall(path, _CHECKED, stamp):
        _check_all(name, np.asarray(array))
        if has_settled:
            hash_cache.remember(path, _CHECKED, stamp, "yes")


def _check_all(name: str, array: Array) -> None:
    if name.endswith("readout"):  # here NaN marks a value that the camera doesn't emit
        if not np.isfinite(array).any(axis=-1).all():
            raise ValueError("it lists no values")
    elif array.dtype == np.float16:
        bits = array.reshape(-1).view(np.uint16)  # NumPy is far faster on these than on float16
        for start in range(0, bits.size, _AT_ONCE):
            if (bits[start : start + _AT_ONCE] & _HALF_EXPONENT).max() == _HALF_EXPONENT:
                raise ValueError("it holds values that are not finite")
        if name.endswith(_NEVER_NEGATIVE) and bits.max() > np.float16(-0.0).view(np.uint16):
            raise ValueError("it holds negative values")
    elif array.dtype.kind == "f" and not (abs(array) <= MAX_DN).all():
        raise ValueError(f"it holds values that are not from -{MAX_DN} to {MAX_DN}")
