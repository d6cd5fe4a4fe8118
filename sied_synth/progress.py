"""Progress bars, on stderr and only in a terminal."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    if not stderr.is_terminal:
        return items
    return rich.progress.track(items, description, total, console=stderr, transient=True)


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner and a clock, for work of unknown length. Its parts' own bars show below it."""
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn(description, markup=False),
        rich.progress.TimeElapsedColumn(),
    )
    disable = not stderr.is_terminal
    with rich.progress.Progress(*columns, console=stderr, transient=True, disable=disable) as bar:
        bar.add_task(description, total=None)
        yield


@contextmanager
def share_bar(description: str, visible: bool = True) -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the share done and a line of status."""
    disable = not (visible and stderr.is_terminal)
    with rich.progress.Progress(console=stderr, transient=True, disable=disable) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share, status: bar.update(task, completed=share, description=status)
