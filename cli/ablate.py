"""`sied-synth ablate`, which needs the `train` extra."""

from typing import Any

import click

from sied_synth.cli import common


@click.command()
@common.dataset_argument
@click.option("--out", type=common.PATH, default="ablations", help="For the seven runs.")
@click.option("--preset", default="paper", help="paper, small, or a TOML file of settings.")
@click.option("--band", help="Train and score on one band, as in 0.01-0.1.  [default: all]")
@click.option("--steps", type=click.IntRange(1), help="For each run.  [default: the preset's]")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the crops and noise.")
@click.option("--profile", type=common.PATH, help="Where the profile is, if it has moved.")
@common.lpips_option
@common.device_option
@common.overwrite_option
@common.json_option
def ablate(as_json: bool, **options: Any) -> None:
    """Train and score the paper's ablations (its Table 4).

    That is seven runs, each as long as `train`. Run it again to resume.
    """
    with common.train_extra(), common.working("Training the ablations"):
        from sied_synth.restoration import ablations

        found = ablations.ablate(**options)
    if as_json:
        common.print_json(found.model_dump(mode="json"))
    else:
        common.print_table(found.table())
        common.tell(found.lpips_note)
    whole = options["out"] / ablations.DEFAULT
    common.next_step("see the pictures", "evaluate", options["dataset"], "--checkpoint", whole)
