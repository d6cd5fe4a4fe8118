"""The training loop."""

import copy
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter

from sied_synth.errors import InputError
from sied_synth.progress import share_bar
from sied_synth.restoration import checkpoint
from sied_synth.restoration.checkpoint import CURVES, CURVES_SUFFIX, MODEL, STATE, Run
from sied_synth.restoration.data.loading import Loader, Steps
from sied_synth.restoration.models.catalogue import network_class
from sied_synth.restoration.models.network import Batch, Restorer
from sied_synth.restoration.settings import Settings, Stage

log = logging.getLogger(__name__)

SAVE_EVERY_S = 60.0
_QUICK_SAVE_S = 2.0
"""A slower save, as of `paper`'s 3 GB, is made less often, and takes 3% of the time."""
COLLAPSED = 0.005
"""A latent whose values spread less than this holds next to nothing."""
_LOG_EVERY = 20
_SPREAD_CROPS = 16  # the latest, from which a latent's spread is measured


def schedule(settings: Settings, progress: float) -> tuple[Stage, float]:
    """The stage and learning rate at a share of the run."""
    for stage, share, rate in network_class(settings).stages(settings):  # noqa: B007
        if progress < share:
            break
        progress -= share
    within = min(progress / share, 1)
    if settings.schedule == "paper":
        return stage, rate * (0.8 ** int(4 * within) if stage == "autoencoders" else 1)
    warm_up = min(within * share / 0.01 + 0.05, 1)
    if settings.schedule == "linear":  # level for a fifth of the run, and then down to nothing
        return stage, rate * min(warm_up, (1 - within) / 0.8)
    return stage, rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * within))


class Trainer:
    def __init__(
        self, accelerator: Accelerator, network: Restorer, batches: Steps, run: Run, out: Path
    ) -> None:
        self.accelerator, self.batches, self.run, self.out = accelerator, batches, run, out
        self.settings = run.recipe.settings
        self.network = network.to(accelerator.device)
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.optimizer = network.optimizer()
        self._latest: deque[Batch] = deque(maxlen=-(-_SPREAD_CROPS // self.settings.batch))

    def resume(self, tensors: dict[str, torch.Tensor]) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        for name, tensor in tensors.items():
            group, _, key = name.partition("/")
            groups.setdefault(group, {})[key] = tensor
        checkpoint.load_weights(self.network, groups.pop("network", {}), self.out)
        checkpoint.load_weights(self.average, groups.pop("average", {}), self.out)
        weights = (weight for group in self.optimizer.param_groups for weight in group["params"])
        parameters = {str(index): weight for index, weight in enumerate(weights)}
        for index, state in groups.items():  # the fused step needs its weights' memory layout
            like = parameters.get(index)
            if like is None or not _is_optimizer_state(state, like):
                raise InputError(
                    f"{self.out / STATE} is damaged: it doesn't fit the model. Pass --overwrite."
                )
            self.optimizer.state[like] = {
                key: torch.empty_like(like).copy_(value) if value.ndim else value.to(like.device)
                for key, value in state.items()
            }

    def train(self, finish: Callable[[Restorer, int], None] | None = None) -> Run:
        """`finish` may change the averaged network, after its last step and before it is saved."""
        accelerator, settings, main = (
            self.accelerator,
            self.settings,
            self.accelerator.is_main_process,
        )
        model = accelerator.prepare_model(self.network)
        writer = (
            SummaryWriter(
                str(self.out / CURVES), purge_step=self.run.step + 1, filename_suffix=CURVES_SUFFIX
            )
            if main
            else None
        )
        step, progress, minutes = self.run.step, self.run.progress, self.run.recipe.minutes
        loader = Loader(self.batches, step, accelerator.device, accelerator.num_processes)
        first = next(loader)  # it may compile the kernels, which is not training time
        started, next_save = time.monotonic() - self.run.seconds, time.monotonic() + SAVE_EVERY_S
        with share_bar("Training", visible=main) as show:
            for batch in chain([first], loader):
                stage, rate = schedule(settings, progress)
                rate *= settings.tuning_rate if self.run.recipe.init else 1
                losses = self._step(model, batch, stage, rate, step)
                self._latest.append(batch)
                step += 1
                seconds = time.monotonic() - started
                progress = seconds / (60 * minutes) if minutes else step / settings.steps
                if minutes and accelerator.num_processes > 1:  # all must change stage together
                    progress = float(
                        accelerator.reduce(
                            torch.tensor(progress, device=accelerator.device), "mean"
                        )
                    )
                self.batches.with_normal &= schedule(settings, progress)[0] in (
                    "autoencoders",
                    "joint",
                )
                show(progress, f"{stage}, step {step}, loss {sum(losses.values()):.4f}")
                if writer and (step % _LOG_EVERY == 1 or progress >= 1):
                    for name, value in (losses | {"learning_rate": rate}).items():
                        writer.add_scalar(f"{stage}/{name}", value, step)
                    for name, value in loader.pace().items():
                        writer.add_scalar(f"speed/{name}", value, step)
                if progress >= 1 or (now := time.monotonic()) > next_save:
                    update = {"step": step, "seconds": seconds, "progress": min(progress, 1)}
                    self.run = self.run.model_copy(update=update)
                    if writer and finish and progress >= 1:
                        finish(self.average.eval(), step)
                    if writer:
                        self._show(writer, batch)
                        self._save()
                    if progress >= 1:
                        break
                    saved = time.monotonic()
                    next_save = saved + SAVE_EVERY_S * max((saved - now) / _QUICK_SAVE_S, 1)
        if writer:
            writer.close()
        return self.run

    def _step(
        self, model: torch.nn.Module, batch: Batch, stage: Stage, rate: float, step: int
    ) -> dict[str, float]:
        seed = hash((self.run.recipe.seed, self.accelerator.process_index, step))
        losses = model(batch, stage, torch.Generator().manual_seed(seed))
        self.optimizer.zero_grad()
        self.accelerator.backward(sum(losses.values()))
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        values = {name: loss.item() for name, loss in losses.items()}
        if not math.isfinite(sum(values.values()) + float(norm)):
            raise InputError(
                f"The loss is not finite at step {step + 1} ({values}). The last checkpoint is "
                "kept. Lower learning_rates in a settings file."
            )
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group.get("rate_factor", 1)
        self.optimizer.step()
        decay = min(self.settings.ema, (1 + step) / (10 + step))
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self.average.parameters()), list(self.network.parameters()), 1 - decay
            )
        return values

    @torch.no_grad()
    def _show(self, writer: SummaryWriter, batch: Batch) -> None:
        network, step = self.average, self.run.step
        pictures = torch.cat(network.previews(batch), dim=2)[:8]
        if not pictures.isfinite().all():
            raise InputError(
                f"The model's pictures are not finite at step {step}. The last checkpoint is kept. "
                "Lower learning_rates in a settings file, or start again with --overwrite."
            )
        writer.add_images("guide, restored, reference", pictures.clamp(0, 1), step)
        if len(self._latest) * self.settings.batch == 1:
            return
        keys = set.intersection(*map(set, self._latest))
        crops = {key: torch.cat([each[key] for each in self._latest]) for key in keys}
        if spreads := network.latent_spreads(crops):
            for name, spread in spreads.items():
                writer.add_scalar(f"latent_spread/{name}", spread, step)
            self.run = self.run.model_copy(update={"latent_spread": min(spreads.values())})

    def _save(self) -> None:
        """The model first: a kill in between only repeats some steps."""
        checkpoint.save(self.out / MODEL, self.average.state_dict(), self.run)
        groups = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        groups |= {
            str(index): state for index, state in self.optimizer.state_dict()["state"].items()
        }
        tensors = {
            f"{group}/{key}": value for group, each in groups.items() for key, value in each.items()
        }
        checkpoint.save(self.out / STATE, tensors, self.run)


def _is_optimizer_state(state: dict[str, torch.Tensor], weight: torch.Tensor) -> bool:
    """The fused step trusts these shapes."""
    shapes = {"step": (), "exp_avg": weight.shape, "exp_avg_sq": weight.shape}
    found = {key: value.shape for key, value in state.items() if value.dtype == torch.float32}
    return found in (shapes, {"momentum": weight.shape})
