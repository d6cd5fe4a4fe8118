"""Plots for the reports. Each can be saved as SVG, and its numbers as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sied_synth.report.page import Picture, data_uri

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#1f5fa8", "#d9730d", "#2b8a57", "#9c4aa8")
# Text stays text, so that it can be edited, and the same figure always gives the same bytes.
_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "sied-synth"}


class Point(NamedTuple):
    series: str
    x_label: str
    x: float
    y_label: str
    y: float


def new_plot(rows: Sequence[int] = (1,), width: float = 4.4) -> tuple["Figure", Any]:
    """A figure with axes above one another, their heights in the ratio of `rows`."""
    from matplotlib.figure import Figure  # it takes half a second, which only a plot should cost

    figure = Figure(figsize=(width, 3.1))
    figure.subplots_adjust(left=0.75 / width, right=0.97, bottom=0.16, top=0.95, hspace=0.1)
    axes = figure.subplots(len(rows), sharex=True, height_ratios=rows)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=COLOURS)
        each.tick_params(labelsize=9)
    return figure, axes


def plain_log_axis(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers. Typesetting powers of ten is slow."""
    from matplotlib.ticker import LogLocator, NullLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=8))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def plotted(figure: "Figure", caption: str) -> Picture:
    from matplotlib import rc_context

    drawing = io.BytesIO()
    for axes in figure.axes:
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False, fontsize=8)
    with rc_context(_SVG_SETTINGS):  # type: ignore[arg-type]
        figure.savefig(drawing, format="svg", metadata={"Creator": None, "Date": None})
    return saveable(drawing.getvalue(), _numbers(figure), caption)


def saveable(svg: bytes, numbers: Iterable[Point], caption: str) -> Picture:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(Point._fields)
    writer.writerows((p.series, p.x_label, f"{p.x:.6g}", p.y_label, f"{p.y:.6g}") for p in numbers)
    csv_uri = data_uri(table.getvalue().encode(), "text/csv")
    return Picture(data_uri(svg, "image/svg+xml"), caption, csv_uri=csv_uri)


def _numbers(figure: "Figure") -> Iterator[Point]:
    """Each point of each curve, and each cell of a map."""
    x_label = next(filter(None, (axes.get_xlabel() for axes in figure.axes)), "x")
    for axes in figure.axes:
        for line in (each for each in axes.lines if each.get_transform() == axes.transData):
            name = "" if str(line.get_label()).startswith("_") else str(line.get_label())
            for x, y in np.asarray(line.get_xydata(), float).tolist():
                if np.isfinite(y):
                    yield Point(name, x_label, x, axes.get_ylabel() or "y", y)
        for image in axes.images:
            for row, values in enumerate(np.asarray(image.get_array(), float).tolist()):
                for x, value in enumerate(values):  # three digits keep the page small
                    yield Point(f"row {row}", "column", x, "", float(f"{value:.3g}"))
