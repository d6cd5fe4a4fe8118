"""`sied-synth evaluate`, which needs the `train` extra."""

from typing import Any

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command()
@common.dataset_argument
@click.option("--checkpoint", type=common.PATH, help="A run's folder, or ready.  [default: run]")
@click.option("--predictions", type=common.PATH, help="Any other method's pictures.")
@click.option("--profile", type=common.PATH, help="[default: the dataset's or the checkpoint's]")
@click.option("--out", type=common.PATH, default="evaluation", help="For the page.")
@click.option("--lpips/--no-lpips", default=True, help="Downloads VGG-16, and is slow on a CPU.")
@common.device_option
@common.json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Score restored pictures, beside a classical baseline.

    Only the test split is scored.
    """
    if options["checkpoint"] and options["predictions"]:
        raise click.UsageError("Give --checkpoint or --predictions, not both.")
    with common.train_extra(), common.working("Evaluating"):
        evaluation = ss.evaluate(**options)
    if as_json:
        common.print_json(evaluation.model_dump(mode="json"))
    else:
        common.print_table(evaluation.table())
        click.echo(f"{evaluation.lpips_note}\nReport: {options['out'] / 'report.html'}", err=True)
    common.next_step(f"open {options['out'] / 'report.html'} to see the pictures")
