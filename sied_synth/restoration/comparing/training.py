"""Training one network of a comparison. It is saved as it goes, and resumes exactly."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from sied_synth.errors import InputError
from sied_synth.restoration import checkpoint
from sied_synth.restoration.comparing.crops import PairedBatches
from sied_synth.restoration.comparing.unet import RawUNet
from sied_synth.restoration.data.loading import workers_for
from sied_synth.restoration.light.muon import Muon
from sied_synth.restoration.light.precision import has_fast_bfloat16
from sied_synth.sensor.quantities import Count
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed

log = logging.getLogger(__name__)

SAVE_EVERY_S = 60
_WARM_UP = 0.03  # of the steps. The rate then falls to 0, so that a run's end is not left to chance
_ADAM_RATE = 0.3  # of Muon's


class Schedule(Model):
    widths: tuple[int, ...]
    crop: int
    """Mosaic pixels a side."""
    batch: int
    steps: int
    learning_rate: float


PRESETS = {
    "small": Schedule(widths=(16, 32, 48, 64), crop=96, batch=4, steps=2000, learning_rate=0.02),
    # The widths of SID's U-Net, on which published comparisons are made.
    "full": Schedule(
        widths=(32, 64, 128, 256, 512), crop=512, batch=4, steps=20_000, learning_rate=0.003
    ),
}


class _Saved(Sealed):
    format_version: int = FORMAT_VERSION
    step: Count


def trained_network(
    batches: PairedBatches,
    schedule: Schedule,
    period: int,
    seed: int,
    path: Path,
    device: torch.device,
    report: Callable[[int], None],
) -> RawUNet:
    """Go on from what `path` holds. `report` is told the number of each step that is done."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = RawUNet(schedule.widths, period)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = Muon(network.parameters(), network.hidden_weights(), _ADAM_RATE, weight_decay=0.0)
    steps, saved_at = range(_resume(path, network, optimizer), schedule.steps), time.monotonic()
    workers, on_gpu = min(workers_for(device, processes=1), len(steps)), device.type != "cpu"
    loader = DataLoader(batches, None, sampler=steps, num_workers=workers, pin_memory=on_gpu)
    for step, batch in zip(steps, loader, strict=True):
        noisy, clean = (each.to(device, non_blocking=True) for each in batch)
        share = (step + 0.5) / schedule.steps
        rate = schedule.learning_rate * min(share / _WARM_UP, 1 - share)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["rate_factor"]
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            denoised = network(noisy)
        F.l1_loss(denoised, clean).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()
        if (is_last := step == steps[-1]) or time.monotonic() - saved_at > SAVE_EVERY_S:
            _save(path, network, None if is_last else optimizer, step + 1)
            saved_at = time.monotonic()
        report(step + 1)
    return network.eval()


def _save(path: Path, network: RawUNet, optimizer: Muon | None, step: int) -> None:
    tensors: dict[str, Tensor] = dict(network.state_dict())
    if not all(each.isfinite().all() for each in tensors.values()):
        raise InputError(f"The training of {path.stem} diverged. Try the other --preset.")
    for index, state in optimizer.state_dict()["state"].items() if optimizer else ():
        tensors |= {f"optimizer/{index}/{key}": value for key, value in state.items()}
    checkpoint.save(path, tensors, _Saved(step=step))


def _resume(path: Path, network: RawUNet, optimizer: Muon) -> int:
    """The steps that are done."""
    if not path.exists():
        return 0
    try:
        tensors, saved = checkpoint.load(path, _Saved)
        weights = {name: each for name, each in tensors.items() if "/" not in name}
        network.load_state_dict(weights)
    except (InputError, RuntimeError):
        log.warning("%s is damaged, so that network is trained again.", path)
        return 0
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for name in tensors.keys() - weights.keys():
        _, index, key = name.split("/")
        weight, value = parameters[int(index)], tensors[name]
        # The fused optimiser needs its state laid out in memory as the weight is.
        like = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device)
        optimizer.state[weight][key] = like
    return saved.step
