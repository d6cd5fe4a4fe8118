"""`sied-synth evaluate`, which needs the `train` extra."""

from typing import Any

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command()
@common.dataset_argument
@click.option("--checkpoint", type=common.PATH, help="A run's folder, or ready.  [default: run]")
@click.option(
    "--predictions",
    type=common.PATH,
    help="A folder of any other method's pictures, or with --raw its mosaics.",
)
@click.option("--raw", is_flag=True, help="Score the RAW planes, as papers do on SID and ELD.")
@click.option(
    "--centre",
    type=int,
    metavar="N",
    help="With --raw, score only the middle NxN of the planes. On SID, ELD's paper takes 512.",
)
@click.option("--profile", type=common.PATH, help="[default: the dataset's or the checkpoint's]")
@click.option("--out", type=common.PATH, default="evaluation", help="For the page and the tables.")
@common.lpips_option
@common.device_option
@common.json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Score a model's results, beside a classical baseline.

    DATASET is a folder that generate wrote, a folder of real pairs in short/ and long/, or a SID
    list. With --raw it may also be a folder of ELD's. Only the test split is scored.
    """
    if options["checkpoint"] and options["predictions"]:
        raise click.UsageError("Give --checkpoint or --predictions, not both.")
    with common.train_extra(), common.working("Evaluating"):
        from sied_synth.restoration.scoring.report import table_stem

        evaluation = ss.evaluate(**options)
    if as_json:
        common.print_json(evaluation.model_dump(mode="json"))
    else:
        common.print_table(evaluation.table())
        common.tell(evaluation.lpips_note)
    common.tell(evaluation.summary())
    page, table = (options["out"] / name for name in ("report.html", table_stem(options["raw"])))
    common.next_step(f"open {page} to see the pictures, or take the table from {table}.md")
