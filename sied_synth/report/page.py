"""Self-contained HTML pages. Every value is escaped, and every picture is inline."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sied_synth.errors import InputError
from sied_synth.storage.output import OutputFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT = "report.html"
_GENERATOR = b'<meta name="generator" content="sied-synth">'
COLOURS = ("#1f5fa8", "#d9730d", "#2b8a57", "#9c4aa8")


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    items: Sequence[str] = ()
    table: Table | None = None
    pictures: Sequence[Picture] = ()
    per_row: int = 3


def page(title: str, lead: str, sections: Sequence[Section], verdict: bool | None = None) -> str:
    """`verdict` colours the lead. Sections with nothing to show are dropped."""
    environment = Environment(
        loader=PackageLoader("sied_synth.report", "."), autoescape=True, undefined=StrictUndefined
    )
    shown = [s for s in sections if s.items or s.pictures or (s.table and s.table.rows)]
    template = environment.get_template("page.html")
    return template.render(title=title, lead=lead, sections=shown, verdict=verdict)


def is_foreign_page(path: Path) -> bool:
    """Whether something lies where a report goes, and it is none of our pages."""
    return path.is_dir() or (path.exists() and _GENERATOR not in path.read_bytes())


def write_page(output: OutputFolder, html: str) -> None:
    """Write a folder's report. It replaces an earlier page of the same kind, and nothing else."""
    path, kind = output.path / REPORT, html[: html.index(":", html.index("<title>"))].encode()
    if path.exists() and not path.read_bytes().startswith(kind):
        raise InputError(f"{path} is another page. Move it, or choose another --out.")
    output.adopt([REPORT])
    output.write(REPORT, html.encode(errors="backslashreplace"), overwrite=True)


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def load_plotting() -> type["Figure"]:
    """It takes half a second, which only a report should cost."""
    from matplotlib.figure import Figure

    return Figure


def new_plot(rows: Sequence[int] = (1,), width: float = 4.4) -> tuple["Figure", Any]:
    """A figure with axes above one another, their heights in the ratio of `rows`."""
    figure = load_plotting()(figsize=(width, 3.1))
    figure.subplots_adjust(left=0.75 / width, right=0.97, bottom=0.16, top=0.95, hspace=0.1)
    axes = figure.subplots(len(rows), sharex=True, height_ratios=rows)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=COLOURS)
        each.tick_params(labelsize=9)
    return figure, axes


def plotted(figure: "Figure", caption: str) -> Picture:
    for axes in figure.axes:
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False, fontsize=8)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    return Picture(data_uri(file.getvalue(), "png"), caption)
