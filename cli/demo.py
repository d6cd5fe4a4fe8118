"""`sied-synth simulate` and `sied-synth demo`."""

import contextlib
from pathlib import Path

import click

import sied_synth as ss
from sied_synth.cli import common
from sied_synth.cli.calibrate import calibrate
from sied_synth.cli.generate import generate
from sied_synth.cli.verify import verify_kl

# The simulator's own list can't be imported here: `--help` would have to wait for NumPy.
CAMERAS = ("plain", "canon", "nikon", "sony", "phone", "cooled-ccd")

camera_option = click.option(
    "--camera",
    type=click.Choice(CAMERAS),
    default="plain",
    help="plain is an ideal sensor. The others behave as such cameras do.",
)


@click.command()
@click.option(
    "--photos", type=common.PATH, help="sRGB photographs to shoot.  [default: six bundled ones]"
)
@click.option("--out", type=common.PATH, default=".", help="The folder to fill.")
@camera_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the pattern and noise.")
@common.overwrite_option
def simulate(photos: Path | None, out: Path, camera: str, seed: int, overwrite: bool) -> None:
    """Write a simulated camera's captures and true parameters."""
    with common.working("Simulating a camera"):
        ss.simulate(out, photos, ss.SimulatedCamera.named(camera, seed=seed), overwrite=overwrite)
    common.tell(
        f"The simulated captures are in {out.absolute()}. The camera's true parameters are in "
        "truth.json there."
    )
    common.next_step("measure the camera from that folder", "calibrate")


@click.command()
@click.argument("directory", metavar="[DIR]", type=common.PATH, default="sied-demo")
@camera_option
@click.pass_context
def demo(context: click.Context, directory: Path, camera: str) -> None:
    """Simulate a camera in DIR, and make and verify its dataset."""
    context.meta[common.IN_DEMO] = True
    context.invoke(simulate, out=directory, camera=camera)
    with contextlib.chdir(directory):
        for command in (calibrate, generate, verify_kl):
            click.secho(f"\n$ sied-synth {command.name}", bold=True, err=True)
            with command.make_context(command.name, [], context) as own:
                command.invoke(own)
    del context.meta[common.IN_DEMO]
    common.tell("", f"The captures, the profile and the dataset are in {directory}/.")
    common.next_step(f"open {directory / 'dataset' / 'report.html'} in a browser")
