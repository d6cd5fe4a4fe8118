"""The U-Net of Chen et al. (CVPR 2018), "Learning to See in the Dark": the baseline."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.models import losses
from sied_synth.restoration.models.autoencoder import conv
from sied_synth.restoration.models.network import Batch, Network
from sied_synth.restoration.models.network_input import NetworkInput
from sied_synth.restoration.settings import Settings, Stage


class UNet(Network):
    def __init__(self, settings: Settings, network_input: NetworkInput) -> None:
        widths = settings.unet_widths
        super().__init__(settings, network_input)
        self._set_geometry(len(widths), 1)

        def pair(inputs: int, outputs: int) -> nn.Module:
            active = nn.LeakyReLU(0.2, inplace=True)
            return nn.Sequential(conv(inputs, outputs), active, conv(outputs, outputs), active)

        self.down = nn.ModuleList(pair(a, b) for a, b in pairwise((self.input.channels, *widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(pair(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 3 * self.input.cell**2, 1)

    def _features(self, packed: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        for layer in self.down:
            features.append(layer(F.max_pool2d(features[-1], 2) if features else packed))
        return features

    def decode(self, latent: Tensor, skips: Sequence[Tensor], base: Tensor) -> Tensor:
        for level, skip in reversed(list(enumerate(skips))):
            latent = self.up[level](torch.cat([self.grow[level](latent), skip], dim=1))
        return self._corrected(base, self.head(latent))

    def forward(self, batch: Batch, stage: Stage, generator: torch.Generator) -> Batch:
        *skips, latent = self.encode(batch["packed"])
        restored = self.decode(latent, skips, batch["base"])
        return {"image": losses.content(restored, batch["target"], self.settings.image_loss)}
