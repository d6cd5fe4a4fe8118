"""Self-contained HTML pages. Every value is escaped, and every picture is inline."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from sied_synth.errors import InputError
from sied_synth.storage.output import OutputFolder

REPORT = "report.html"
_GENERATOR = b'<meta name="generator" content="sied-synth">'
_TEMPLATES = Environment(
    loader=PackageLoader("sied_synth.report", "."), autoescape=True, undefined=StrictUndefined
)
Tone = Literal["good", "unproven", "bad"]
"""The colour of a page's lead."""


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str
    csv_uri: str | None = None
    """A plot's numbers. Its `uri` is then an SVG."""
    sharp: bool = False
    """Whether single pixels must show when it is enlarged."""


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    items: Sequence[str] = ()
    table: Table | None = None
    pictures: Sequence[Picture] = ()
    per_row: int = 3


def page(
    title: str,
    lead: str,
    sections: Sequence[Section],
    tone: Tone | None = None,
    summary: Sequence[Section] = (),
) -> str:
    """The `summary` stands side by side under the lead. Empty sections are dropped."""
    shown = [s for s in sections if s.items or s.pictures or (s.table and s.table.rows)]
    return filled("page.html", title=title, lead=lead, sections=shown, tone=tone, summary=summary)


def filled(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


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


def data_uri(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
