"""`sied-synth calibrate`."""

from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command()
@click.option("--darkframes", type=common.PATH, default="darkframes", help="Lens-cap frames.")
@common.folder_option("flats", "Pairs of smooth frames, for the gain.")
@common.folder_option("scenes", "Give the gain where flats don't.")
@click.option("--out", type=common.PATH, default="profile")
@common.overwrite_option
@common.json_option
def calibrate(
    darkframes: Path,
    flats: Path | None,
    scenes: Path | None,
    out: Path,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Measure a camera's noise, and write its profile."""
    from sied_synth.calibration.report import summary_table
    from sied_synth.calibration.traits import describe_traits

    profile = ss.calibrate(darkframes, flats, scenes, out, overwrite)
    if as_json:
        common.print_json(profile.document.model_dump(mode="json"))
        return
    common.print_table(summary_table(profile))
    for line in (
        *describe_traits(profile),
        *profile.document.advice,
        f"Report: {out / 'report.html'}",
    ):
        click.echo(line, err=True)
