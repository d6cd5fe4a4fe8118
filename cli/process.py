"""Settings of the whole process. A command may make them, where a library function must not."""

import atexit
import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # glibc's names for mallopt's settings
_KEPT_BYTES = 1 << 30  # about what two scenes of 24 MP need


def collect_garbage_seldom() -> None:
    """The libraries make many objects and little garbage: collecting costs a command 0.4 s."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def prepare_for_many_scenes() -> None:
    """For a command that keeps every core busy with scenes. Each part saves a tenth of its time."""
    for variable in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")  # the libraries' own threads only get in the way
    if platform.libc_ver()[0] == "glibc":
        # It would hand each frame's memory back to the system, which then zeroes it for the next.
        for setting in ((_TRIM_THRESHOLD, _KEPT_BYTES), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(*setting)
