"""What every network has in common: it encodes locally, may look at the whole latent, and decodes
locally. That is what lets a frame of any size be restored in tiles.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.models.network_input import NetworkInput
from sied_synth.restoration.settings import Settings, Stage

Batch = dict[str, Tensor]


class Network(nn.Module):
    """`forward` gives a training step's losses, so that data-parallel wrappers see every step."""

    stride: int
    """Pixels for each of the latent's."""
    reach: int
    """How far a pixel's input can lie from it, besides through the latent."""

    def __init__(self, settings: Settings, network_input: NetworkInput) -> None:
        super().__init__()
        self.settings, self.input = settings, network_input

    @staticmethod
    def stages(settings: Settings) -> list[tuple[Stage, float, float]]:
        """Each stage of training, with its share of the run and its peak learning rate."""
        return [("joint", 1.0, settings.learning_rates[2])]

    def encode(self, packed: Tensor) -> list[Tensor]:
        """Features, of which the last is at `stride`."""
        raise NotImplementedError

    def latent(
        self, encoded: Tensor, generator: torch.Generator, steps: int | None = None
    ) -> Tensor:
        return encoded

    def decode(self, latent: Tensor, skips: Sequence[Tensor], base: Tensor) -> Tensor:
        raise NotImplementedError

    def latent_spread(self, target: Tensor) -> float | None:
        """For a network that learns a latent of the reference: how much that varies."""
        return None

    def _set_geometry(self, levels: int, blocks: int) -> None:
        self.stride = self.input.cell * 2 ** (levels - 1)
        # A block reaches 2 cells, at scales that add up to twice the coarsest, down and up again.
        self.reach = self.stride * (1 + 8 * blocks) + self.input.reach

    def _corrected(self, base: Tensor, change: Tensor) -> Tensor:
        return base + F.pixel_shuffle(change.float(), self.input.cell) * self.input.correction_scale
