"""`sied-synth verify-kl`."""

import re
from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common

_LEGEND = (
    "level_ratio and noise_ratio are the measured value divided by the claimed one, so 1 is right. "
    "The rows from kl down are the paper's figures. They mostly reflect what the scenes show, and "
    "count only with --max-kl."
)


@click.command("verify-kl")
@click.argument("dataset", type=common.PATH, default="dataset")
@click.option("--max-kl", type=click.FloatRange(0), help="Also fail a band whose kl is above this.")
@click.option("--profile", type=common.PATH, help="Where the profile is, if it has moved.")
@click.option("--standards", type=common.PATH, help="Where the standards are, if they have moved.")
@click.option(
    "--real", type=common.PATH, help="A folder of more real darks and dim frames to compare with."
)
@common.json_option
def verify_kl(
    dataset: Path,
    max_kl: float | None,
    profile: Path | None,
    standards: Path | None,
    real: Path | None,
    as_json: bool,
) -> None:
    """Check a dataset, and compare its noise with real frames."""
    with common.working("Verifying the dataset"):
        verdict = ss.verify(dataset, profile, standards, max_kl, real)
    for problem in verdict.problems:
        common.tell(f"{problem.sample}: {problem.reason}")
    if as_json:
        common.print_json(verdict.model_dump(mode="json"))
    else:
        common.print_table(verdict.table())
        common.tell(_LEGEND, "")
        click.echo(re.sub(" (?=Not covered: |To shoot: |Too few photons)", "\n", verdict.verdict))
    common.tell(f"Report: {dataset / 'report.html'}")
    if not verdict.passed:
        common.next_step("open the report, which shows what failed and what to do")
        raise SystemExit(1)
    given = ["--profile", profile] if profile else []
    common.next_step("tune the ready model on it", "train", dataset, *given, "--minutes", 5)
