"""What training needs of any model, and what the paper's networks have in common."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.compiled import Array
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.models.network_input import NetworkInput
from sied_synth.restoration.models.precision import full_precision
from sied_synth.restoration.settings import Settings, Stage

Batch = dict[str, Tensor]
ItemMaker = Callable[[Crops, int, bool, np.random.Generator], dict[str, Array]]
"""As `NetworkInput.training_item`. Images are (channels, height, width)."""


class Restorer(nn.Module):
    """`forward` gives a training step's losses, so that data-parallel wrappers see every step."""

    stride: int
    """Pixels for each of those at the coarsest scale."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @staticmethod
    def stages(settings: Settings) -> list[tuple[Stage, float, float]]:
        """Each stage of training, with its share of the run and its peak learning rate."""
        return [("joint", 1.0, settings.learning_rates[2])]

    def optimizer(self) -> torch.optim.Optimizer:
        betas = (0.9, 0.999 if self.settings.schedule == "paper" else 0.99)
        return torch.optim.AdamW(
            self.parameters(), betas=betas, weight_decay=self.settings.weight_decay, fused=True
        )

    def item_maker(self) -> ItemMaker:
        """It holds no weights, so that a loader's workers can be given it."""
        raise NotImplementedError

    def previews(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """sRGB pictures of a batch: the input, the result and the reference."""
        raise NotImplementedError

    def latent_spreads(self, batch: Batch) -> dict[str, float]:
        """For a network that learns latents: how much each differs between the batch's crops."""
        return {}


class Network(Restorer):
    """It encodes locally, may look at the whole latent, and decodes locally.

    That is what lets a frame of any size be restored in tiles.
    """

    reach: int
    """How far a pixel's input can lie from it, besides through the latent."""

    def __init__(self, settings: Settings, network_input: NetworkInput) -> None:
        super().__init__(settings)
        self.input = network_input

    def item_maker(self) -> ItemMaker:
        return self.input.training_item

    def previews(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        *skips, encoded = self.encode(batch["packed"])
        latent = self.latent(encoded, torch.Generator().manual_seed(0))
        restored = self.decode(latent, skips, batch["base"])
        return batch["base"].expand_as(restored), restored, batch["target"]

    def encode(self, packed: Tensor) -> list[Tensor]:
        """Features, of which the last is at `stride`."""
        with full_precision(packed.device) if self.input.is_faint else nullcontext():
            return self._features(packed)

    def _features(self, packed: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def latent(
        self, encoded: Tensor, generator: torch.Generator, steps: int | None = None
    ) -> Tensor:
        return encoded

    def decode(self, latent: Tensor, skips: Sequence[Tensor], base: Tensor) -> Tensor:
        raise NotImplementedError

    def _set_geometry(self, levels: int, blocks: int) -> None:
        self.stride = self.input.cell * 2 ** (levels - 1)
        # A block reaches 2 cells, at scales that add up to twice the coarsest, down and up again.
        self.reach = self.stride * (1 + 8 * blocks) + self.input.reach

    def _corrected(self, base: Tensor, change: Tensor) -> Tensor:
        return base + F.pixel_shuffle(change.float(), self.input.cell) * self.input.correction_scale
