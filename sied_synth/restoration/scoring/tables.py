"""A table of scores as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Mapping

from sied_synth.report.page import Table
from sied_synth.storage.files import write_bytes
from sied_synth.storage.output import OutputFolder

_LATEX = {
    **{letter: "\\" + letter for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}


def as_markdown(table: Table) -> str:
    rule = ["---", *["---:"] * (len(table.head) - 1)]
    rows = ([re.sub(r"([|\\])", r"\\\1", cell) for cell in row] for row in table.rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (table.head, rule, *rows))


def as_csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table.head, *table.rows])
    return text.getvalue()


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package."""
    head, *rows = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in (table.head, *table.rows)
    )
    begin = r"\begin{tabular}{l" + "r" * (len(table.head) - 1) + "}"
    return "\n".join([begin, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def table_names(stem: str) -> list[str]:
    return [f"{stem}.{suffix}" for suffix in ("md", "csv", "tex")]


def table_files(stem: str, table: Table, numbers: Table | None = None) -> dict[str, str]:
    """Each file's text by its name. `numbers` is for the CSV, where a cell holds one number."""
    texts = as_markdown(table), as_csv(numbers or table), as_latex(table)
    return dict(zip(table_names(stem), texts, strict=True))


def write_files(output: OutputFolder, texts: Mapping[str, str]) -> None:
    """They replace our earlier files of these names, and no others."""
    output.check_free(texts)
    output.list_files({*output.names, *texts})
    for name, text in texts.items():
        write_bytes(output.path / name, text.encode(errors="backslashreplace"))
