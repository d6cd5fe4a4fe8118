"""`sied-synth cameras`."""

import click

from sied_synth.cli import common


@click.command()
@common.json_option
def cameras(as_json: bool) -> None:
    """List the built-in cameras, which --profile takes by name."""
    from sied_synth.report.page import Table
    from sied_synth.sensor.built_in import BUILT_IN
    from sied_synth.sensor.model import describe_ranges
    from sied_synth.sensor.profile import built_in_profile

    rows = []
    for name, published in BUILT_IN.items():
        profile = built_in_profile(name)
        sensor = f"{profile.camera.sensor}, {published.bit_depth} bits"
        rows.append(
            (name, published.model, sensor, describe_ranges(profile.iso_ranges), published.credit)
        )
    if as_json:
        keys = "name", "camera", "sensor", "iso", "source"
        common.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        return
    common.print_table(Table(("Name", "Camera", "Sensor", "ISO", "Figures from"), rows))
    common.tell(
        f"These {len(rows)} cameras are built from published figures, and have no fixed pattern or "
        "hot pixels. For a camera's real noise, calibrate it."
    )
    common.next_step(
        "put photographs in photos/, and make a dataset",
        *("generate", "--profile", rows[0][0], "--photos", "photos"),
    )
