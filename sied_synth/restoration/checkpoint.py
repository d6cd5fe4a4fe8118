"""A run's folder. Every file is safetensors, with its description as JSON in the metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from sied_synth.errors import InputError
from sied_synth.frames.frame import Triple
from sied_synth.noise.profile import Bank, Profile, ProfileDocument
from sied_synth.restoration.networks import Network, build
from sied_synth.restoration.settings import Settings
from sied_synth.storage import documents
from sied_synth.storage.documents import FORMAT_VERSION, Model
from sied_synth.storage.files import PathArgument, write_bytes

MODEL, STATE, SENSOR = "model.safetensors", "state.safetensors", "sensor.safetensors"
M = TypeVar("M", bound=Model)


class Recipe(Model):
    """What makes a run the same run."""

    settings: Settings
    seed: int
    minutes: float | None
    processes: int
    data: str
    init: str | None


class Run(Model):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    sensor: str
    period: int
    has_profile: bool
    white_balance: Triple | None
    mean_level: float
    """Of the training references, with white at 1. Restored frames are exposed to it."""
    trained_on: list[str]
    step: int = 0
    seconds: float = 0
    progress: float = 0
    latent_spread: float | None = None


def save(path: Path, tensors: Mapping[str, Tensor], description: Model) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain, {"sied-synth": description.to_json()}))


def load(path: Path, model: type[M]) -> tuple[dict[str, Tensor], M]:
    try:
        with safe_open(path, "pt") as file:
            description = documents.parse(
                model, (file.metadata() or {}).get("sied-synth", ""), path
            )
            return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118
    except FileNotFoundError as error:
        raise InputError(
            f"{path.parent} has no {path.name}. Run `sied-synth train` first."
        ) from error
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def save_sensor(folder: Path, profile: Profile) -> None:
    """What restoring needs of a profile: its figures and fixed patterns, and none of its darks."""
    patterns = {str(iso): torch.tensor(bank.fixed) for iso, bank in profile.banks.items()}
    save(folder / SENSOR, patterns, profile.document)


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    run: Run
    profile: Profile | None


def load_checkpoint(path: PathArgument = "run", device: str | None = None) -> Checkpoint:
    """The averaged weights of a run, on `device`, or on a GPU where there is one."""
    folder = Path(path).parent if Path(path).name == MODEL else Path(path)
    weights, run = load(folder / MODEL, Run)
    network = build(run.recipe.settings, run.period)
    load_weights(network, weights, folder)
    profile = None
    if run.has_profile:
        patterns, document = load(folder / SENSOR, ProfileDocument)
        none = np.zeros(0)
        banks = {int(iso): Bank(fixed.numpy(), none, none, none) for iso, fixed in patterns.items()}
        profile = Profile(document, banks)
    return Checkpoint(network.to(pick_device(device)).eval(), run, profile)


def load_weights(network: Network, weights: Mapping[str, Tensor], source: Path) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {source} don't fit this model: its --model, sizes or CFA differ."
        ) from error


def pick_device(name: str | None) -> torch.device:
    try:
        return torch.zeros(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name} is not available. Try --device cpu.") from error


def half_precision(device: torch.device) -> bool:
    """Whether bfloat16 pays here. On a CPU without it, it is ten times slower."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
