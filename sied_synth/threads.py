"""Work on several cores. Decoders and kernels release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")

_MOST_AHEAD = 4


def cores() -> int:
    """How many cores this process may use, which under SLURM is fewer than the machine has."""
    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)


def ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[Future[R]]:
    """Each item's result in order, with only a few under way, so that frames don't pile up."""
    count = min(cores(), _MOST_AHEAD)
    started: deque[Future[R]] = deque()
    with ThreadPoolExecutor(count) as pool:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) >= count:
                yield started.popleft()
        while started:
            yield started.popleft()
