"""python -m benchmarks gpu: whether a GPU makes the right noise, is kept busy, and restores fast.

It needs no input, and trains for under four minutes in all. Without a GPU, it runs the same code
on the CPU at a tiny size, and its times mean nothing.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sied_synth as ss
from benchmarks.common import best_time, cost_of_call, print_head, print_row
from benchmarks.inputs import UHD
from sied_synth.restoration.checkpoint import CURVES, Checkpoint
from sied_synth.restoration.data.batches import Batches
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.pairs import PairSet, open_pairs
from sied_synth.restoration.device.batches import DeviceBatches
from sied_synth.restoration.measuring.frame import corrected
from sied_synth.restoration.metrics import psnr
from sied_synth.restoration.models.precision import full_precision
from sied_synth.restoration.restore import restore_capture
from sied_synth.restoration.settings import PRESETS, load_settings

BRIGHTEST, DARKEST = "0.01-0.1", "0.0004-0.0006"


@dataclass(frozen=True)
class Size:
    camera: ss.SimulatedCamera
    changes: dict[str, Any]
    """To each preset's settings."""
    lengths: dict[str, dict[str, float]]
    """Of each preset's two runs, as `train` takes them."""
    noise_crops: int


FULL = Size(
    UHD, {}, {"light": {"minutes": 0.4}, "small": {"minutes": 0.4}, "paper": {"minutes": 1}}, 200
)
TINY = Size(
    replace(UHD, width=128, height=96),
    {"widths": (8, 8), "blocks": 1, "diffusion_widths": (8, 8), "patch": 32, "batch": 2},
    {preset: {"steps": 4} for preset in PRESETS},
    20,
)


def run(folder: Path) -> None:
    if torch.cuda.is_available():
        print(f"On {torch.cuda.get_device_name()}, with torch {torch.__version__}.")
        measure(folder, torch.device("cuda"), FULL)
    else:
        print("There is no GPU here. This is the CPU at a tiny size, and its times mean nothing.")
        measure(folder, torch.device("cpu"), TINY)


def measure(folder: Path, device: torch.device, size: Size) -> None:
    ss.simulate(folder, camera=size.camera, isos=(100, 400, 1600), darks=4)
    profile = ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")
    dataset, standards = folder / "dataset", folder / "standards"
    ss.generate(
        folder / "scenes",
        profile,
        dataset,
        standards=standards,
        lux=[BRIGHTEST, DARKEST],
        eta=False,
    )
    pairs = open_pairs(dataset)

    print_head("Training", "Noise and input made by", "Steps a second", "Waiting for data")
    for preset, length in size.lengths.items():
        for noise_on in ("loader", "device"):
            out = folder / f"{preset}-{noise_on}"
            settings = load_settings(preset).model_copy(
                update=size.changes | {"noise_on": noise_on}
            )
            ss.train(dataset, out, preset=settings, device=str(device), **length)
            steps_per_s, waiting_share = _pace(out)
            print_row(preset, noise_on, f"{steps_per_s:.1f}", f"{waiting_share:.1%}")
    models = {p: ss.load_checkpoint(folder / f"{p}-device", str(device)) for p in size.lengths}
    _noise(pairs, models["paper"], device, size.noise_crops)
    _precision(pairs, models, device)
    _restoring(pairs, models["paper"], device)


def _pace(run_folder: Path) -> tuple[float, float]:
    """From the run's own curves, without its first step."""
    curves = EventAccumulator(str(run_folder / CURVES)).Reload()
    rates, shares = (curves.Scalars(f"speed/{name}") for name in ("steps_per_s", "waiting_share"))
    steps = np.diff([point.step for point in rates])
    seconds = steps / [point.value for point in rates[1:]]
    waited = seconds @ [point.value for point in shares[1:]]
    return steps.sum() / seconds.sum(), waited / seconds.sum()


def _noise(pairs: PairSet, model: Checkpoint, device: torch.device, count: int) -> None:
    """Each crop is darkened by both, and what is left of it without its light is compared."""
    print_head("The device's noise less the CPU's", "Mean, in sigmas", "Variance", "Mean size")
    for band in (BRIGHTEST, DARKEST):
        crops = Crops(pairs.in_band(band), fresh=True)
        batches, differences = DeviceBatches(crops, model.network, (0, 0)), []
        for seed in range(count):
            here, there = (
                each.draw(np.random.default_rng(seed), lambda _: 256, may_defer=True)
                for each in (crops, batches.crops)
            )
            darkening = there.darkening
            light_dn = darkening.signal_dn.numpy() * darkening.recipe["scale"]
            theirs = here.low.image.signal() - light_dn
            ours = batches.darkened(darkening, device).signal_dn().cpu().numpy() - light_dn
            shift = (ours.mean() - theirs.mean()) / theirs.std()
            sizes = abs(ours).mean() / abs(theirs).mean()
            differences.append([shift, ours.var() / theirs.var() - 1, sizes - 1])
        means, errors = np.mean(differences, axis=0), np.std(differences, axis=0) / count**0.5
        print_row(
            f"{band} lux", *(f"{m:+.2%} ± {e:.2%}" for m, e in zip(means, errors, strict=True))
        )


def _precision(pairs: PairSet, models: dict[str, Checkpoint], device: torch.device) -> None:
    precisions = (
        partial(torch.autocast, device.type, torch.bfloat16),
        partial(full_precision, device),
    )
    print_head("Mixed precision against float32", "Stage", "Loss", "Cosine of the gradients")
    for preset, model in models.items():
        network = model.network
        batches = Batches(Crops(pairs, fresh=True), network, (1, 0))
        batch = batches.on_device(batches[0], device)
        for stage, _, _ in network.stages(network.settings):
            losses, gradients = [], []
            for precision, is_mixed in zip(precisions, (True, False), strict=True):
                network.train(is_mixed).zero_grad()  # light is in bfloat16 only while it trains
                with precision():
                    loss = sum(network(batch, stage, torch.Generator().manual_seed(0)).values())
                loss.backward()
                losses.append(loss.item())
                learning = (each for each in network.parameters() if each.grad is not None)
                gradients.append(torch.cat([each.grad.flatten() for each in learning]))
            cosine = torch.cosine_similarity(*gradients, dim=0)
            print_row(preset, stage, "{:.5f} against {:.5f}".format(*losses), f"{cosine:.4f}")
        network.zero_grad()

    network = models["paper"].network
    batches = Batches(Crops(pairs.in_band(DARKEST), fresh=True), network, (1, 0))
    dark, differences = batches.on_device(batches[0], device)["packed"], []
    for precision in precisions:
        with precision(), torch.no_grad():
            differences.append(network.encode(dark)[-1] - network.encode(0 * dark)[-1])
    mixed, plain = differences
    print(
        f"\nWhat a 0.0005 lux frame adds to paper's latent: {plain.norm():.3g} in float32, and "
        f"mixed precision is off by {(mixed - plain).norm() / plain.norm():.2%} of that."
    )


def _restoring(pairs: PairSet, model: Checkpoint, device: torch.device) -> None:
    """The time includes measuring the frame, and bringing the picture back from the device."""
    pair = pairs.in_band(BRIGHTEST).pairs[0]
    low, reference = pair.low(), pair.reference()
    height, width = low.values.shape
    print_head(f"paper on {width}x{height}", "Seconds", "Peak GB", "PSNR in dB")
    for name, fast in (("Eager float32", False), ("Fast form", True)):
        restore = partial(restore_capture, low, model, fast=fast)
        score = psnr(restore(), reference)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            seconds, peak_gb = best_time(restore), torch.cuda.max_memory_allocated() / 1e9
        else:
            cost = cost_of_call(restore)
            seconds, peak_gb = cost.wall_s, cost.peak_gb
        print_row(name, f"{seconds:.3f}", f"{peak_gb:.2f}", f"{score:.3f}")
    print(
        f"\nOf each, {best_time(partial(corrected, low)):.3f} s is measuring the frame on the CPU."
    )
