"""`sied-synth calibrate`."""

from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command()
@click.option(
    "--darkframes",
    type=common.PATH,
    default="darkframes",
    help="Frames shot with the lens cap on: 8 at each ISO, and at least 2.",
)
@common.folder_option("flats", "Pairs of frames of a smooth, lit surface. They give the gain.")
@common.folder_option("scenes", "Your scenes. They give the gain if there are no flats.")
@click.option("--out", type=common.PATH, default="profile", help="The profile's folder.")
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

    with common.working("Calibrating"):
        profile = ss.calibrate(darkframes, flats, scenes, out, overwrite)
    if as_json:
        common.print_json(profile.document.model_dump(mode="json"))
    else:
        common.print_table(summary_table(profile))
        common.tell(*describe_traits(profile), *profile.document.advice)
    common.tell(f"The profile is in {out}/. Report: {out / 'report.html'}")
    if any(entry.gain_dn_per_e is None for entry in profile.isos):
        common.next_step("to measure the gain, put pairs of flats in flats/ and calibrate again")
    elif scenes:
        common.next_step("make a dataset", "generate", "--profile", out, "--scenes", scenes)
    else:
        advice = "put well exposed frames in scenes/, and make a dataset"
        common.next_step(advice, "generate", "--profile", out)
