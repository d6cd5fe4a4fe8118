"""`sied-synth compare`, which needs the `train` extra."""

from typing import Any

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command()
@common.dataset_argument
@click.option(
    "--test",
    type=common.PATH,
    default="scenes",
    help="Real pairs: a folder with short/ and long/, a SID list, or a camera's folder of ELD's.",
)
@click.option("--out", type=common.PATH, default="comparison", help="For the networks and tables.")
@click.option(
    "--noise",
    multiple=True,
    default=("calibrated", "eld", "poisson-gaussian"),
    metavar="NAME",
    help="A noise model: one of the default's, or paper. Repeat it for several.",
)
@click.option("--seeds", type=click.IntRange(1), default=3, help="Networks for each noise model.")
@click.option("--preset", default="small", help="small suits a CPU, and full needs a GPU.")
@click.option("--steps", type=click.IntRange(1), help="For each network.  [default: the preset's]")
@click.option("--profile", type=common.PATH, help="[default: the dataset's]")
@common.device_option
@common.overwrite_option
@common.json_option
def compare(as_json: bool, **options: Any) -> None:
    """Compare noise models by the networks that they train.

    One fixed U-Net is trained on DATASET's references with each model's noise, and all are scored
    on the same real pairs. Run it again to resume, or to add seeds and models.
    """
    with common.train_extra(), common.working("Comparing"):
        comparison = ss.compare(**options)
    if as_json:
        common.print_json(comparison.model_dump(mode="json"))
    else:
        common.print_table(comparison.table())
        common.tell("Scores are on RAW, after the brightness factor unless called unscaled.")
    common.tell(comparison.summary())
    common.next_step(f"take the table from {options['out'] / 'comparison.md'}, .csv or .tex")
