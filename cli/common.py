"""Options and output that the commands share."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sied_synth.report.page import Table

PATH = click.Path(path_type=Path)
IN_DEMO = "sied_synth.in_demo"
"""A key of click's `context.meta`. The demo takes each next step itself."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
profile_option = click.option(
    "--profile",
    type=PATH,
    default="profile",
    help="The folder that calibrate wrote, or the name of a built-in camera.",
)
dataset_argument = click.argument("dataset", type=PATH, default="dataset")
lpips_option = click.option(
    "--lpips/--no-lpips", default=True, help="Downloads a network, and is slow on a CPU."
)
device_option = click.option(
    "--device", help="Such as cpu or cuda.  [default: a GPU, if there is one]"
)


@contextmanager
def train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"This command needs sied-synth's `train` extra: {error.name} is not installed. "
            'In a checkout, run: pip install ".[train]"'
        ) from error


def folder_option(name: str, text: str) -> Callable[[Any], Any]:
    """A folder that defaults to the one of its name, if that is there."""

    def if_there(
        _context: click.Context, _option: click.Parameter, given: Path | None
    ) -> Path | None:
        return given or (Path(name) if Path(name).is_dir() else None)

    help_text = f"{text}  [default: {name}, if it exists]"
    return click.option(f"--{name}", type=PATH, callback=if_there, help=help_text)


standards_option = folder_option(
    "standards", "Frames of a chart in measured light, in subfolders named for their lux."
)


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value whose parser raises ValueError with a message for the user."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def working(description: str) -> AbstractContextManager[None]:
    from sied_synth import progress

    return progress.working(description)


def tell(*lines: str) -> None:
    """Messages go to stderr, so that stdout holds only results."""
    for line in lines:
        click.echo(line, err=True)


def next_step(advice: str, *command: object) -> None:
    """A command's last line. `command` holds the arguments of the one to run next, if any."""
    typed = f": {shlex.join(['sied-synth', *map(str, command)])}" if command else "."
    if not click.get_current_context().meta.get(IN_DEMO):
        tell(f"Next, {advice}{typed}")


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_table(table: "Table") -> None:
    import rich.box
    import rich.console
    import rich.table

    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in table.head:
        shown.add_column(name, overflow="fold")
    for row in table.rows:
        shown.add_row(*(cell.encode(errors="backslashreplace").decode() for cell in row))
    width = None if sys.stdout.isatty() else 10_000  # a pipe gets each row on one line
    rich.console.Console(markup=False, highlight=False, emoji=False, width=width).print(shown)
