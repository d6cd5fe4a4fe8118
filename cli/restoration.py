"""`sied-synth train`, `restore` and `export`, which need the `train` extra."""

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
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Fit all stages into this."
)
@click.option("--steps", type=click.IntRange(1), help="Of all stages.  [default: the preset's]")
@click.option("--profile", type=common.PATH, help="[default: the dataset's]")
@common.device_option
@click.option("--seed", type=click.IntRange(0), default=0)
@common.overwrite_option
@common.json_option
def train(as_json: bool, **options: Any) -> None:
    """Train the restoration model. Run it again to resume."""
    if options["minutes"] and options["steps"]:
        raise click.UsageError("Give --minutes or --steps, not both.")
    with common.train_extra():
        run = ss.train(**options)
    click.echo(
        f"{options['out']} has had {run.step} steps in {run.seconds / 60:.1f} minutes.", err=True
    )
    if as_json:
        common.print_json(run.model_dump(mode="json", exclude={"trained_on"}))


@click.command()
@click.argument("frames", metavar="FRAME...", type=common.PATH, nargs=-1, required=True)
@_checkpoint
@click.option("--profile", type=common.PATH, help="[default: the checkpoint's]")
@click.option("--out", type=common.PATH, default="restored")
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
    """Restore dark frames, or folders of them, to PNG pictures."""
    with common.train_extra():
        model = ss.load_checkpoint(checkpoint, device)
        results = ss.restore_files(frames, model, out, profile, overwrite, raw)
    if checkpoint is None and model.run.is_ready:
        click.echo("There is no run here, so the ready model was used.", err=True)
    errors = [result for result in results.values() if not isinstance(result, Path)]
    for error in errors:
        click.echo(f"Error: {error}", err=True)
    click.echo(
        f"Restored {len(results) - len(errors)} of {len(results)} frames into {out}.", err=True
    )
    if errors:
        raise SystemExit(1)


@click.command()
@_checkpoint
@click.option("--out", type=common.PATH, default="model.onnx")
@click.option("--cfa", help="Such as GRBG or mono.  [default: the run's, or RGGB]")
@common.overwrite_option
def export(**options: Any) -> None:
    """Write a light model as one ONNX graph, from mosaic to picture."""
    with common.train_extra():
        click.echo(f"Wrote {ss.export(**options)}.", err=True)
