"""python -m sied_synth.restoration.ready.retrain: train the ready model from nothing."""

from pathlib import Path

import click
import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import Dataset

from sied_synth.restoration import checkpoint
from sied_synth.restoration.checkpoint import ANY_SENSOR, STATE, Run, RunRecipe
from sied_synth.restoration.data.batches import stacked
from sied_synth.restoration.light.planes import MID_GREY
from sied_synth.restoration.light.shots import draw_shot
from sied_synth.restoration.models.network import Batch
from sied_synth.restoration.ready.pictures import Pictures, read_photographs
from sied_synth.restoration.settings import Settings, load_settings
from sied_synth.restoration.trainer import Trainer

_FROM_NOTHING = {"patch": 128, "batch": 8, "from_ready": False}


class Shots(Dataset[Batch]):
    """A step's batch depends only on its number."""

    with_normal = False

    def __init__(self, pictures: Pictures, settings: Settings, seed: int) -> None:
        self.pictures, self.settings, self.seed = pictures, settings, seed

    def __getitem__(self, step: int) -> Batch:
        rng, side = np.random.default_rng([self.seed, step]), self.settings.patch
        count = self.settings.batch
        return stacked([draw_shot(self.pictures.draw(rng), side, rng) for _ in range(count)])


@click.command()
@click.option("--out", type=Path, default="retrained", help="It gets model.safetensors.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=68.0)
@click.option("--share", type=Path, default="/usr/share", help="Where the photographs are.")
@click.option("--leaves", type=click.IntRange(1), default=1000, help="Dead-leaves pictures.")
@click.option("--compile", "compiled", is_flag=True, help="Faster, but needs a C++ compiler.")
@click.option("--device", help="Such as cpu or cuda.  [default: a GPU, if there is one]")
def retrain(
    out: Path, minutes: float, share: Path, leaves: int, compiled: bool, device: str | None
) -> None:
    """Train the ready model. Run it again to resume."""
    settings = load_settings("light").model_copy(update=_FROM_NOTHING)
    recipe = RunRecipe(
        settings=settings, seed=0, minutes=minutes, processes=1, data="ready", init=None
    )
    state, run = checkpoint.load(out / STATE, Run) if (out / STATE).exists() else ({}, None)
    if (run and run.recipe != recipe) or (not run and out.exists() and any(out.iterdir())):
        raise click.ClickException(f"{out} holds another run or other files. Give another --out.")
    run = run or Run(
        recipe=recipe,
        sensor=ANY_SENSOR,
        period=2,
        has_profile=False,
        white_balance=None,
        mean_level=MID_GREY,
        trained_on=[],
    )
    pictures = Pictures(read_photographs(share), leaves, np.random.default_rng(recipe.seed))
    torch.manual_seed(recipe.seed)
    torch.set_flush_denormal(True)  # weights that decay to nearly 0 would slow a CPU down
    out.mkdir(parents=True, exist_ok=True)
    accelerator = Accelerator(cpu=checkpoint.pick_device(device).type == "cpu")
    network = run.build_network()
    trainer = Trainer(accelerator, network, Shots(pictures, settings, recipe.seed), run, out)
    if state:
        trainer.resume(state)
    if compiled:
        network.compile(dynamic=False)
    click.echo(trainer.train() if run.progress < 1 else run)


if __name__ == "__main__":
    retrain()
