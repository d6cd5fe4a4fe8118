"""Setting up a training run: its data, its folder, and whether it resumes."""

import gc
import logging
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from sied_synth.arguments import (
    as_path,
    finite_number,
    one_of,
    optional_path,
    output_folder,
    whole_number,
)
from sied_synth.errors import InputError
from sied_synth.restoration import checkpoint, run_folder
from sied_synth.restoration.checkpoint import MODEL, READY_FOLDER, Run, RunRecipe
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.pairs import PairSet, open_pairs
from sied_synth.restoration.data.seen import scenes_of
from sied_synth.restoration.data_hash import data_hash, format_1_data_hash
from sied_synth.restoration.device.batches import batches_for
from sied_synth.restoration.light import tuning
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.light.references import learn_references
from sied_synth.restoration.models.catalogue import NETWORKS, network_class
from sied_synth.restoration.models.network import Restorer
from sied_synth.restoration.models.precision import half_precision
from sied_synth.restoration.settings import Settings, load_settings, preset_for
from sied_synth.restoration.trainer import COLLAPSED, Trainer
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.documents import FORMAT_VERSION
from sied_synth.storage.files import PathArgument, sha256
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)


def train(
    dataset: PathArgument = "dataset",
    out: PathArgument = "run",
    *,
    model: str | None = None,
    preset: PathArgument | Settings | None = None,
    band: str | tuple[float, float] | None = None,
    init: PathArgument | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    device: str | None = None,
    seed: int = 0,
    profile: ProfileArgument | None = None,
    overwrite: bool = False,
) -> Run:
    """Train the restoration model on a dataset's training split. Call it again to resume.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote, or one of real pairs in `short/` and `long/`.
    out : path
        The run's folder, for checkpoints and curves.
    model : {"light", "diffusion", "unet"}, optional
        Ours, the paper's, or a baseline. The default is the preset's.
    preset : "light", "small", "paper", or the path of a TOML file of settings, optional
        The default is "light". It is "small" for the other models, and so for a run of theirs that
        is resumed or given as `init`.
    band : str or (low, high), optional
        Train on one band. The default is all.
    init : path, optional
        Start from this run's weights. A light model starts from the ready model's by default.
    minutes : float, optional
        Fit all stages into this time.
    steps : int, optional
        Or into this many steps. The default is the preset's.
    device : str, optional
        Such as "cpu" or "cuda". The default is a GPU, if there is one.
    seed : int
    profile : Profile or path, optional
        The default is the dataset's.
    overwrite : bool
        Replace a run with other settings or data. It stays until the new one is finished.

    Returns
    -------
    Run
        With the `step` and `seconds` that it has reached.

    Raises
    ------
    InputError
        If there are no training samples, if `out` holds another run, or if the loss diverges.

    Examples
    --------
    >>> ss.train("dataset", "quick", steps=2).step
    2
    """
    minutes = None if minutes is None else finite_number("minutes", minutes, 0)
    steps = None if steps is None else whole_number("steps", steps, 1)
    if minutes == 0 or (minutes and steps):
        raise InputError("Give either minutes or steps, above 0.")
    out, init, seed = (
        output_folder("out", out),
        optional_path("init", init),
        whole_number("seed", seed, 0, 2**64 - 1),
    )
    init = None if init is None else checkpoint.run_folder_of(init)
    if init and init.resolve() == out.resolve():
        raise InputError(f"Fine-tuning {init} would overwrite it. Choose another --out.")
    model = None if model is None else one_of("model", model, NETWORKS)
    if preset is None:
        preset = preset_for(model or _earlier_model(init or (None if overwrite else out)))
    settings = preset if isinstance(preset, Settings) else load_settings(str(preset), model)
    settings = settings.model_copy(update={"steps": steps or settings.steps})
    network_class(settings)  # an unknown model is refused before anything is read
    init = init or _ready_if_it_fits(settings)
    given = None if profile is None else as_profile(profile)
    pairs = _training_pairs(open_pairs(as_path("dataset", dataset), given).in_band(band))
    read = (path for pair in pairs.pairs for path in pair.files or [pair.path])
    profile_folder = pairs.profile.path if pairs.profile else None
    output = run_folder.open_output(out, [pairs.folder, profile_folder, *read])
    where = checkpoint.pick_device(device)
    if where.index:
        torch.cuda.set_device(where)
    accelerator = Accelerator(
        cpu=where.type == "cpu",
        mixed_precision="bf16" if half_precision(where) else "no",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    recipe = RunRecipe(
        settings=settings,
        seed=seed,
        minutes=minutes,
        processes=accelerator.num_processes,
        data=data_hash(pairs),
        init=None if init is None else _weights_hash(init),
    )
    with output.writing() if accelerator.is_main_process else nullcontext():
        run = _train(accelerator, pairs, recipe, output, init, overwrite)
    accelerator.end_training()
    if (
        accelerator.is_main_process
        and run.latent_spread is not None
        and run.latent_spread < COLLAPSED
    ):
        log.warning(
            "A latent has collapsed (its spread is %.4f): the decoder's skips carry the picture, "
            "and diffusion adds nothing to it.",
            run.latent_spread,
        )
    return run


def _earlier_model(folder: Path | None) -> str:
    """That of the run to go on from, if there is one."""
    if folder and checkpoint.is_ours(folder / MODEL):
        return checkpoint.load(folder / MODEL, Run)[1].recipe.settings.model
    return "light"


def _ready_if_it_fits(settings: Settings) -> Path | None:
    if settings.model != "light" or not settings.from_ready:
        return None
    ready = checkpoint.load(READY_FOLDER / MODEL, Run)[1].recipe.settings
    if (ready.widths, ready.blocks) == (settings.widths, settings.blocks):
        return READY_FOLDER
    log.info("The ready model has other widths or blocks, so this one starts from nothing.")
    return None


def _weights_hash(folder: Path) -> str:
    checkpoint.load(folder / MODEL, Run)
    return sha256(folder / MODEL)


def _training_pairs(pairs: PairSet) -> PairSet:
    chosen = pairs.with_splits().only(lambda pair: pair.split == "train")
    if not chosen.pairs:
        raise InputError(f"{pairs.folder} has no training samples.")
    return chosen


def _differences(recipe: RunRecipe, pairs: PairSet, stored: Run) -> list[str]:
    changed = [name for name, value in recipe if getattr(stored.recipe, name) != value]
    if "data" in changed and stored.recipe.data == format_1_data_hash(pairs):
        changed.remove("data")
    return changed


def _new_run(pairs: PairSet, recipe: RunRecipe, parent: Run | None) -> Run:
    frame = pairs.pairs[0].reference_raw().tags
    return Run(
        # The format decides how the input is made, and the parent's weights expect their own.
        format_version=parent.format_version if parent else FORMAT_VERSION,
        recipe=recipe,
        # A photograph may be larger than the sensor.
        sensor=pairs.dataset.document.camera.sensor if pairs.dataset else frame.sensor,
        period=frame.period,
        has_profile=bool(pairs.profile),
        profile_hash=pairs.profile.digest if pairs.profile else None,
        white_balance=frame.white_balance,
        mean_level=pairs.reference_level(),
        trained_on=scenes_of(pairs, parent.trained_on if parent else []),
    )


def _train(
    accelerator: Accelerator,
    pairs: PairSet,
    recipe: RunRecipe,
    output: OutputFolder,
    init: Path | None,
    overwrite: bool,
) -> Run:
    start = run_folder.find_start(output, partial(_differences, recipe, pairs), overwrite)
    if start.run and start.run.progress >= 1:
        run = start.run
        if start.folder == output.path:
            log.info("%s is finished: nothing to do.", output.path)
    else:
        run = _go_on(accelerator, pairs, recipe, output, init, start)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        run_folder.finish(output, start)
    return run


def _go_on(
    accelerator: Accelerator,
    pairs: PairSet,
    recipe: RunRecipe,
    output: OutputFolder,
    init: Path | None,
    start: run_folder.Start,
) -> Run:
    weights, parent = checkpoint.load(init / MODEL, Run) if init else ({}, None)
    run = start.run if start.run and start.state else _new_run(pairs, recipe, parent)
    torch.manual_seed(recipe.seed)
    network = run.build_network()
    if init:
        checkpoint.load_weights(network, weights, init)
    held = None
    if isinstance(network, LightNetwork):
        if not start.state:
            learn_references(network, pairs)
        if init:
            pairs, held = tuning.hold_back(pairs)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        run_folder.prepare(output, start, pairs.profile)
        size = sum(weight.numel() for weight in network.parameters()) / 1e6
        log.info(
            "Training %.2f M parameters on %d crops, on %s, from step %d.",
            size,
            len(pairs.one_for_each_reference()),
            accelerator.device,
            run.step,
        )
    accelerator.wait_for_everyone()

    def train_with(scratch: Path) -> Run:
        """A function of its own, so that the crops that it maps are let go when it ends."""
        crops = Crops(pairs, recipe.settings.fresh_noise, scratch)
        seed = recipe.seed, accelerator.process_index
        batches = batches_for(crops, network, seed, accelerator.device)
        trainer = Trainer(accelerator, network, batches, run, start.folder)
        if start.state:
            trainer.resume(start.state)

        def keep_what_helps(trained: Restorer, steps: int) -> None:
            assert isinstance(trained, LightNetwork) and held
            first = {name.removeprefix("denoiser."): weight for name, weight in weights.items()}
            judges = Crops(held, recipe.settings.fresh_noise, scratch)
            share = tuning.keep_what_helps(trained, first, judges, steps)
            log.info(
                "Keeping %.0f%% of what the denoiser learnt, as is best for unseen scenes.",
                100 * share,
            )

        return trainer.train(keep_what_helps if held else None)

    with output.scratch() as scratch:
        trained = train_with(scratch)
        gc.collect()
    return trained
