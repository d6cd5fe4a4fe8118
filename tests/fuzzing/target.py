"""What the fuzzer needs to know of one reader."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random


@dataclass(frozen=True)
class Target:
    name: str
    share: float
    """Of the cases. Readers that are slow to exercise get fewer."""
    files: tuple[str, ...]
    """Glob patterns of the files to damage. Each pattern is as likely as any other."""
    uses: dict[Callable[[Path, Random], object], float]
    """Ways to open and use whatever the damaged file belongs to, each with its weight."""
    reseal: Callable[[Path, bytes], dict[Path, bytes]] | None = None
    """The files to replace so that the damaged one's stored hashes are right again."""
