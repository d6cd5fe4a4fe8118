"""How every numba kernel here is compiled.

Kernels are serial and release the GIL: `parallel=True` kills forked workers. There is no
`fastmath`, so a kernel gives the same bits in its vector body, in its scalar tail and on any CPU.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, without first loading the compiler, which costs every command 0.2 s.

    A cached kernel needs only the allocator. Where none is cached, the compiler loads itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: F) -> F:
    """Compile a function that Python calls, cached on disk where any cache folder is writable."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a piece of a kernel. It can't allocate, so its slices count no references."""
    options = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(F, numba.njit(no_cpython_wrapper=True, **options)(function))


def expression(function: F) -> F:
    """Paste a one-line function into its callers. Unlike `inline`, it may return a slice."""
    return cast(F, numba.njit(inline="always")(function))
