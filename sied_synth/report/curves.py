"""Curves on plain linear axes, from a template.

The report of `generate` has no other plots, and importing Matplotlib would add half to a small job.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.report.figures import COLOURS, Point, saveable
from sied_synth.report.page import Picture, filled

_WIDTH, _HEIGHT = 253, 176  # of the axes, in points
_MOST_TICKS = 7
_SOLID, _DOTTED = {"stroke-width": 1.6}, {"stroke-dasharray": "1 1.65"}


class Curve(NamedTuple):
    name: str
    x: Array
    y: Array
    dotted: bool = False


class Axis(NamedTuple):
    """It starts at 0."""

    label: str
    end: float

    def ticks(self) -> list[float]:
        decade = 10.0 ** math.floor(math.log10(self.end / _MOST_TICKS))
        step = next(n * decade for n in (1, 2, 5, 10) if self.end <= _MOST_TICKS * n * decade)
        return [count * step for count in range(int(self.end / step) + 1)]


def plotted_curves(curves: Sequence[Curve], x_axis: Axis, y_axis: Axis, caption: str) -> Picture:
    def across(x: float) -> float:
        return round(_WIDTH * x / x_axis.end, 2)

    def down(y: float) -> float:
        return round(_HEIGHT * (1 - y / y_axis.end), 2)

    drawn: list[dict[str, object]] = []
    numbers: list[Point] = []
    for curve, colour in zip(curves, COLOURS, strict=False):
        points = np.column_stack([curve.x, curve.y]).tolist()
        line = " ".join(f"{across(x)},{down(y)}" for x, y in points)
        style = _DOTTED if curve.dotted else _SOLID
        drawn.append({"name": curve.name, "points": line, "colour": colour, "style": style})
        numbers += [Point(curve.name, x_axis.label, x, y_axis.label, y) for x, y in points]
    drawing = filled(
        "curves.svg",
        width=_WIDTH,
        height=_HEIGHT,
        curves=drawn,
        x_label=x_axis.label,
        y_label=y_axis.label,
        x_ticks=[(across(x), f"{x:g}") for x in x_axis.ticks()],
        y_ticks=[(down(y), f"{y:g}") for y in y_axis.ticks()],
    )
    return saveable(drawing.encode(), numbers, caption)
