"""`sied-synth estimate-lux`."""

from dataclasses import asdict
from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common


@click.command("estimate-lux")
@click.argument("frames", metavar="FRAME...", type=common.PATH, nargs=-1, required=True)
@common.profile_option
@common.standards_option
@common.json_option
def estimate_lux(
    frames: tuple[Path, ...], profile: Path, standards: Path | None, as_json: bool
) -> None:
    """Estimate how much light real frames were shot in.

    It assumes that each scene reflects as much light as the standards' chart does.
    """
    from sied_synth.frames.discover import frames_in
    from sied_synth.progress import track
    from sied_synth.report.page import Table
    from sied_synth.threads import ahead

    with common.working("Measuring the standards"):
        opened = ss.load_profile(profile)
        line = ss.light_line(opened, standards)
    paths = frames_in(frames)
    read = (each.result() for each in track(ahead(ss.read_frame, paths), "Reading", len(paths)))
    found = {frame.name: ss.estimate_lux(frame, opened, line) for frame in read}
    if as_json:
        common.print_json([{"frame": name, **asdict(each)} for name, each in found.items()])
        return
    rows = [
        (name, each.describe(), each.band or "-", each.lux_basis, f"{each.electrons:.3g}")
        for name, each in found.items()
    ]
    common.print_table(Table(("Frame", "Lux", "Band", "Basis", "Electrons"), rows))
    bands = sorted({each.band for each in found.values() if each.band})
    options = [word for band in bands for word in ("--lux", band)]
    options += ["--profile", str(profile), *(["--standards", str(standards)] if standards else [])]
    if bands:
        common.next_step("make training data for this light", "generate", *options)
    else:
        common.next_step("choose a range of lux around these, and give it to generate as --lux")
