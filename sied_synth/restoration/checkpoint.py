"""A run's folder. Every file is safetensors, with its description as JSON in the metadata."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

import safetensors.torch
import torch
from pydantic import Field, field_validator
from safetensors import SafetensorError, safe_open
from torch import Tensor

from sied_synth.arguments import as_path
from sied_synth.errors import InputError
from sied_synth.frames.cfa import LONGEST_PERIOD
from sied_synth.restoration.models.catalogue import build
from sied_synth.restoration.models.network import Restorer
from sied_synth.restoration.settings import Settings
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.profile import Profile, array_name, assemble_profile
from sied_synth.sensor.quantities import (
    Count,
    NonNegativeFigure,
    WhiteBalance,
)
from sied_synth.storage import documents
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed
from sied_synth.storage.files import PathArgument, digest_of, write_bytes
from sied_synth.storage.identity import bytes_hash
from sied_synth.storage.replacement import finish_replacement

MODEL, STATE, SENSOR = "model.safetensors", "state.safetensors", "sensor.safetensors"
CURVES, CURVES_SUFFIX = "tensorboard", ".sied-synth"
"""The folder of TensorBoard's files, and how the names of ours end."""
READY = "ready"
READY_FOLDER = Path(__file__).with_name(READY)
ANY_SENSOR = "any camera"
_METADATA_KEY = "sied-synth"
M = TypeVar("M", bound=Sealed)


class RunRecipe(Model):
    """What makes a run the same run."""

    settings: Settings
    seed: int
    minutes: float | None
    processes: int
    data: str
    init: str | None


class Run(Sealed):
    """A training run: how it was set up, and how far it has come."""

    format_version: int = FORMAT_VERSION
    recipe: RunRecipe
    sensor: str
    period: Annotated[int, Field(ge=1, le=LONGEST_PERIOD)]
    has_profile: bool
    profile_hash: str | None = None
    white_balance: WhiteBalance | None
    mean_level: NonNegativeFigure
    """Of the training references, with white at 1. Restored frames are exposed to it."""
    trained_on: list[str]
    step: Count = 0
    seconds: NonNegativeFigure = 0
    progress: NonNegativeFigure = 0
    latent_spread: float | None = None
    """Of the diffusion model's RAW or sRGB latent, whichever varies less between crops."""

    @field_validator("sensor")
    @classmethod
    def _without_white(cls, text: str) -> str:
        """Format 1 counted the white level as part of a camera's identity."""
        return text.partition(", white ")[0]

    def __repr__(self) -> str:
        model, minutes = self.recipe.settings.model, self.seconds / 60
        return f"<Run of the {model} model: {self.step} steps in {minutes:.1f} minutes>"

    @property
    def is_ready(self) -> bool:
        return self.sensor == ANY_SENSOR

    def is_for(self, sensor: str) -> bool:
        return self.is_ready or self.sensor == sensor

    def build_network(self) -> Restorer:
        """With untrained weights."""
        return build(self.recipe.settings, self.period, demosaic_first=self.format_version == 1)


def save(path: Path, tensors: Mapping[str, Tensor], description: Sealed) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = documents.seal(json.loads(description.to_json()) | {"tensors": _tensors_hash(plain)})
    write_bytes(path, safetensors.torch.save(plain, {_METADATA_KEY: text}))


def load(path: Path, model: type[M]) -> tuple[dict[str, Tensor], M]:
    finish_replacement(path.parent)
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY, "")
            description = documents.parse(model, text, path)
            # Copies, since the file's own tensors map it, and Windows can't replace it then.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError as error:
        raise InputError(
            f"{path.parent} has no {path.name}. Run `sied-synth train` first, or give "
            "--checkpoint ready."
        ) from error
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    stored = json.loads(text).get("tensors")  # format 1 has none
    if stored and stored != _tensors_hash(tensors):
        raise InputError(
            f"{path} is damaged: its tensors don't match their hash. Restore it from a copy, or "
            "run `sied-synth train --overwrite`."
        )
    for name, tensor in tensors.items():
        # A sensor's arrays have checks of their own, and mark missing values with NaN.
        if isinstance(description, Run) and not tensor.isfinite().all():
            raise InputError(
                f"{path} is damaged: {name} holds values that are not finite. Restore it from a "
                "copy, or run `sied-synth train --overwrite`."
            )
    return tensors, description


def is_ours(path: Path) -> bool:
    """Whether `train` wrote this file. Other programs use the same names."""
    with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
        return _METADATA_KEY in (file.metadata() or {})
    return False


def _tensors_hash(tensors: Mapping[str, Tensor]) -> str:
    def described(name: str, tensor: Tensor) -> tuple[object, ...]:
        data = tensor.reshape(-1).view(torch.uint8).numpy().data
        return name, str(tensor.dtype), tuple(tensor.shape), bytes_hash(data)

    return digest_of([described(name, tensors[name]) for name in sorted(tensors)])


def save_sensor(folder: Path, profile: Profile) -> None:
    """What restoring needs of a profile: its figures and maps, and none of its darks."""
    arrays = profile.named_arrays(with_darks=False)
    save(folder / SENSOR, {name: torch.tensor(a) for name, a in arrays.items()}, profile.document)


def load_sensor(folder: Path, run: Run) -> Profile | None:
    if not run.has_profile:
        return None
    tensors, document = load(folder / SENSOR, ProfileDocument)
    if run.profile_hash not in (None, document.digest):
        raise InputError(f"{folder / SENSOR} is of another run than {MODEL}. Put its own back.")
    # Format 1 held only the fixed patterns, each under its ISO.
    named = {array_name(int(k), "fixed") if k.isdecimal() else k: v for k, v in tensors.items()}
    return assemble_profile(document, lambda k: named[k].numpy(), folder, with_darks=False)


@dataclass(frozen=True, repr=False)
class Checkpoint:
    network: Restorer
    run: Run
    profile: Profile | None
    """The one that it was trained with, without its darks."""

    def __repr__(self) -> str:
        run = self.run
        return f"<Checkpoint: {run.recipe.settings.model}, {run.step} steps, for {run.sensor}>"


def run_folder_of(path: PathArgument | None) -> Path:
    """A run of the user's comes before the ready model, even one that is called "ready"."""
    if path is None:
        return (
            Path("run")
            if Path("run", MODEL).exists() or Path("run", STATE).exists()
            else READY_FOLDER
        )
    path = as_path("checkpoint", path)
    if path == Path(READY) and not (path / MODEL).exists():
        return READY_FOLDER
    return path.parent if path.name == MODEL else path


def load_checkpoint(path: PathArgument | None = None, device: str | None = None) -> Checkpoint:
    """Load a trained model, for `restore`.

    Parameters
    ----------
    path : path or "ready", optional
        The folder that `train` wrote, or the ready model, which comes with the package and is for
        any camera. The default is the folder `run` if it holds a run, and else the ready model.
    device : str, optional
        Such as "cpu" or "cuda". The default is a GPU, if there is one.

    Returns
    -------
    Checkpoint
        The run's averaged weights, with what restoring needs of its profile.

    Raises
    ------
    InputError
        If the run is missing or damaged, or the device is not available.

    Examples
    --------
    >>> ss.load_checkpoint("run").run.progress
    1.0
    """
    folder = run_folder_of(path)
    weights, run = load(folder / MODEL, Run)
    with torch.device("meta"):  # takes no memory, whatever sizes a damaged description states
        _check_weights_fit(run.build_network(), weights, folder)
    network = run.build_network()
    load_weights(network, weights, folder)
    profile = load_sensor(folder, run)
    return Checkpoint(network.to(pick_device(device)).eval(), run, profile)


def as_checkpoint(model: Checkpoint | PathArgument | None, device: str | None = None) -> Checkpoint:
    """Public functions take a checkpoint or its path."""
    return model if isinstance(model, Checkpoint) else load_checkpoint(model, device)


def load_weights(network: Restorer, weights: Mapping[str, Tensor], source: Path) -> None:
    _check_weights_fit(network, weights, source)
    network.load_state_dict(weights)


def _check_weights_fit(network: Restorer, weights: Mapping[str, Tensor], source: Path) -> None:
    def layout(tensors: Mapping[str, Tensor]) -> dict[str, object]:
        return {name: (each.shape, each.is_floating_point()) for name, each in tensors.items()}

    if layout(network.state_dict()) != layout(weights):
        raise InputError(
            f"The weights in {source} don't fit this model: its --model, sizes or CFA differ."
        )


def pick_device(name: str | None) -> torch.device:
    if not isinstance(name, str | torch.device | None):
        raise InputError(f'device is {name!r:.80}. Expected a name, such as "cpu" or "cuda".')
    try:
        return torch.zeros(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"The device {name} is not available. Try --device cpu.") from error
