"""How every numba kernel here is compiled.

Kernels are serial and release the GIL: `parallel=True` kills forked workers. There is no
`fastmath`, so a kernel gives the same bits in its vector body, in its scalar tail and on any CPU.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function that Python calls, cached on disk where any cache folder is writable."""
    try:
        return cast(F, numba.njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:
        return cast(F, numba.njit(nogil=True, error_model="numpy")(function))


def inline(function: F) -> F:
    """Compile a piece of a kernel. It can't allocate, so its slices count no references."""
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(F, numba.njit(no_cpython_wrapper=True, **options)(function))


def expression(function: F) -> F:
    """Paste a one-line function into its callers. Unlike `inline`, it may return a slice."""
    return cast(F, numba.njit(inline="always")(function))
