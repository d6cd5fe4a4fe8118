"""What to train, and how. The paper's ablations are settings."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from sied_synth.errors import InputError, explain
from sied_synth.sensor.quantities import PositiveFigure
from sied_synth.storage.documents import Model
from sied_synth.storage.text import read_toml

Stage = Literal["autoencoders", "diffusion", "finish", "joint"]
# The limits are several times the paper's sizes. A typing error must not ask for terabytes.
Width = Annotated[int, Field(ge=1, le=4096)]
Blocks = Annotated[int, Field(ge=1, le=64)]
Widths = Annotated[tuple[Width, ...], Field(min_length=2, max_length=6)]


class Settings(Model):
    """The defaults are the preset `small`. `docs/restoration.md` describes each."""

    model_config = ConfigDict(extra="forbid")

    model: str = "diffusion"
    guide: bool = True
    amplification: PositiveFigure | None = None
    widths: Widths = (24, 48, 64, 96)
    blocks: Blocks = 1
    unet_widths: Widths = (24, 40, 64, 96)
    aicm: bool = True
    diffusion_widths: Widths = (32, 48)
    diffusion_blocks: Blocks = 1
    attention: bool = False
    sampling_steps: int = Field(default=1, ge=1, le=1000)

    icl_weight: NonNegativeFloat = 1.0
    ccl_weight: NonNegativeFloat = 0.1
    image_loss: Literal["l1", "rmse"] = "rmse"
    one_stage: bool = False
    stage_shares: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.06, 0.04, 0.9)
    learning_rates: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.5e-3, 1.5e-3, 2.5e-3)
    schedule: Literal["cosine", "linear", "paper"] = "cosine"
    weight_decay: NonNegativeFloat = 0.05
    ema: float = Field(default=0.995, ge=0, lt=1)
    patch: int = Field(default=80, ge=16, le=8192)
    batch: int = Field(default=8, ge=1, le=4096)
    steps: PositiveInt = 12_000
    fresh_noise: bool = True
    noise_on: Literal["auto", "device", "loader"] = "auto"
    augment: bool = True
    from_ready: bool = True
    tuning_rate: PositiveFloat = 1.0


PRESETS: dict[str, dict[str, Any]] = {
    "light": {
        "model": "light",
        "widths": (32, 64, 64, 96),
        "blocks": 2,
        "learning_rates": (4e-3,) * 3,
        "tuning_rate": 0.1,
        "schedule": "linear",
        "weight_decay": 0.03,
        "patch": 96,
        "steps": 4000,
    },
    "small": {},
    "paper": {
        "guide": False,
        "widths": (64, 64, 128, 256, 512),
        "blocks": 3,
        "unet_widths": (32, 64, 128, 256, 512),
        "diffusion_widths": (128, 256, 512, 1024),
        "attention": True,
        "sampling_steps": 20,
        "image_loss": "l1",
        "stage_shares": (1, 2, 0),
        "learning_rates": (1e-4, 8e-5, 1e-4),
        "schedule": "paper",
        "weight_decay": 0,
        "patch": 512,
        "batch": 1,
        "steps": 600_000,
    },
}


def preset_for(model: object) -> str:
    return "light" if model == "light" else "small"


def load_settings(preset: str | Path, model: str | None = None) -> Settings:
    """A preset by name, or a TOML file of changes to the `preset` that it names."""
    changes: dict[str, Any] = {"preset": str(preset)}
    if str(preset) not in PRESETS:
        try:
            changes = read_toml(Path(preset))
        except OSError as error:
            raise InputError(
                f"--preset is light, small, paper or a TOML file, not {preset}: {error}"
            ) from error
    usual = preset_for(model or changes.get("model", "diffusion"))
    base = PRESETS.get(str(changes.pop("preset", usual)))
    if base is None:
        raise InputError(f'{preset}: preset must be "light", "small" or "paper".')
    if base is PRESETS["light"] and (model or changes.get("model", "light")) != "light":
        raise InputError(f"{preset}: the preset light is only for the light model. Use small.")
    try:
        settings = Settings(**base | changes | ({"model": model} if model is not None else {}))
    except ValidationError as error:
        raise InputError(f"{preset}: {explain(error)}.") from error
    if not any(settings.stage_shares) and not settings.one_stage:
        raise InputError(f"{preset}: stage_shares are all 0, so nothing would be trained.")
    return settings
