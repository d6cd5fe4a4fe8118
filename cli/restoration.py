"""`sied-synth train`, `restore` and `export`, which need the `train` extra."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import sied_synth as ss
from sied_synth.arguments import one_of
from sied_synth.cli import common

_checkpoint = click.option(
    "--checkpoint",
    type=common.PATH,
    help="A run's folder, or ready.  [default: run if there is one, and else ready]",
)


def _model(name: str) -> str:
    with common.train_extra():
        from sied_synth.restoration.models.catalogue import NETWORKS

    return one_of("The model", name, NETWORKS)


@click.command()
@common.dataset_argument
@click.option("--out", type=common.PATH, default="run", help="For checkpoints and curves.")
@click.option(
    "--model",
    type=common.Parsed("name", _model),
    help="light is ours, diffusion the paper's, and unet a baseline.  [default: the preset's]",
)
@click.option("--preset", help="light, small, paper, or a TOML file of settings.  [default: light]")
@click.option("--band", help="Train on one band, as in 0.001-0.01.  [default: all]")
@click.option(
    "--init",
    type=common.PATH,
    metavar="RUN",
    help="Start from another run's weights.  [default: ready]",
)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Train for this long.")
@click.option(
    "--steps", type=click.IntRange(1), help="Or for this many steps.  [default: the preset's]"
)
@click.option("--profile", type=common.PATH, help="Where the profile is, if it has moved.")
@common.device_option
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks the crops and noise.")
@common.overwrite_option
@common.json_option
def train(as_json: bool, **options: Any) -> None:
    """Train the restoration model. Run it again to resume."""
    if options["minutes"] and options["steps"]:
        raise click.UsageError("Give --minutes or --steps, not both.")
    is_first_process = os.environ.get("RANK", "0") == "0"  # torchrun numbers its processes
    with common.train_extra(), common.working("Training") if is_first_process else nullcontext():
        run = ss.train(**options)
    common.tell(
        f"The model is in {options['out']}/. It has had {run.step} steps in "
        f"{run.seconds / 60:.1f} minutes."
    )
    common.next_step("score it", "evaluate", options["dataset"], "--checkpoint", options["out"])
    if as_json:
        common.print_json(run.model_dump(mode="json", exclude={"trained_on"}))


@click.command()
@click.argument("frames", metavar="FRAME...", type=common.PATH, nargs=-1, required=True)
@_checkpoint
@click.option(
    "--profile",
    type=common.PATH,
    help="The camera's profile.  [default: the run's, or else noise is measured in each frame]",
)
@click.option("--out", type=common.PATH, default="restored", help="The pictures' folder.")
@click.option("--raw", is_flag=True, help="Also write the denoised mosaic, as <stem>.dng.")
@common.device_option
@common.overwrite_option
def restore(
    frames: tuple[Path, ...],
    checkpoint: Path | None,
    profile: Path | None,
    out: Path,
    raw: bool,
    device: str | None,
    overwrite: bool,
) -> None:
    """Turn dark RAW frames into bright PNG pictures.

    Each FRAME is a RAW file, or a folder of them.
    """
    with common.train_extra(), common.working("Restoring frames"):
        model = ss.load_checkpoint(checkpoint, device)
        results = ss.restore_files(frames, model, out, profile, overwrite, raw)
    if checkpoint is None and model.run.is_ready:
        common.tell("Used the ready model, which comes with sied-synth.")
    errors = [result for result in results.values() if not isinstance(result, Path)]
    for error in errors:
        common.tell(f"Error: {error}")
    common.tell(f"Restored {len(results) - len(errors)} of {len(results)} frames into {out}/.")
    if errors:
        raise SystemExit(1)
    better = ". For a cleaner picture, calibrate the camera and give its --profile"
    first = next(iter(results.values()))
    common.next_step(f"open {first}{'' if profile or model.profile else better}")


@click.command()
@_checkpoint
@click.option("--out", type=common.PATH, default="model.onnx", help="The file to write.")
@click.option(
    "--cfa", help="The camera's filters, such as GRBG or mono.  [default: the run's, or RGGB]"
)
@common.overwrite_option
def export(**options: Any) -> None:
    """Write a light model as one ONNX graph."""
    with common.train_extra(), common.working("Exporting"):
        written = ss.export(**options)
    common.tell(f"Wrote {written}.")
    common.next_step("run it with onnxruntime. sied_synth.onnx_inputs(frame) makes its inputs")
