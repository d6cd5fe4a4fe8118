"""Progress bars, on stderr and only in a terminal."""

from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    if not stderr.is_terminal:
        return items
    return rich.progress.track(items, description, total, console=stderr, transient=True)
