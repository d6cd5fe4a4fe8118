"""`sied-synth verify-kl`."""

from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command("verify-kl")
@click.argument("dataset", type=common.PATH, default="dataset")
@click.option("--max-kl", type=click.FloatRange(0), help="Also fail a band whose kl is above this.")
@click.option("--profile", type=common.PATH, help="[default: the dataset's]")
@click.option("--standards", type=common.PATH, help="[default: the dataset's]")
@click.option("--real", type=common.PATH, help="More real darks and dim frames to compare with.")
@common.json_option
def verify_kl(
    dataset: Path,
    max_kl: float | None,
    profile: Path | None,
    standards: Path | None,
    real: Path | None,
    as_json: bool,
) -> None:
    """Check a dataset's pixels, and compare its noise with real frames."""
    verdict = ss.verify(dataset, profile, standards, max_kl, real)
    for problem in verdict.problems:
        click.echo(f"{problem.sample}: {problem.reason}", err=True)
    if as_json:
        common.print_json(verdict.model_dump(mode="json"))
    else:
        common.print_table(verdict.table())
        click.echo(verdict.verdict)
        click.echo(f"Report: {dataset / 'report.html'}", err=True)
    if not verdict.passed:
        raise SystemExit(1)
