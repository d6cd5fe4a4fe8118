"""Splitting witnesses into sides that agree, and finding the side that has the majority."""

from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array

T = TypeVar("T")


def sides(witnesses: Sequence[T], agree: Array) -> list[list[T]]:
    """Largest first. `agree` is (n, n) bool, and a chain of agreements makes one side."""
    count, labels = connected_components(agree, directed=False)
    found = [list(compress(witnesses, labels == label)) for label in range(count)]
    return sorted(found, key=len, reverse=True)


def sides_by_range(
    witnesses: Sequence[T], ranges: Sequence[tuple[float, float]], ratio: float
) -> list[list[T]]:
    """Each witness gives (least, most). Two agree unless a gap of over `ratio` parts them.

    So a quantity that drifts in small steps makes one side, however far it goes.
    """
    found: list[list[int]] = []
    reach = -np.inf
    for index in sorted(range(len(ranges)), key=ranges.__getitem__):
        if ranges[index][0] > ratio * reach:
            found.append([])
        found[-1].append(index)
        reach = max(reach, ranges[index][1])
    return sorted(([witnesses[i] for i in sorted(side)] for side in found), key=len, reverse=True)


def has_majority(found: Sequence[Sequence[object]]) -> bool:
    """Whether the first side holds over half of the witnesses."""
    return 2 * len(found[0]) > sum(map(len, found))


def named(frames: Sequence[Survey]) -> str:
    first = frames[0].frame.name
    return first if len(frames) == 1 else f"{first} and {len(frames) - 1} more"
