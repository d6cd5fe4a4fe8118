"""The encoders and decoders, and the Adaptive Illumination Correction Module.

They have no normalisation, so a tile with a margin gives what the whole frame would.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.models.precision import full_precision

LATENT_CHANNELS = 3


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def latent_conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    """A training patch's latent is nearly all border, so its padding must look like the inside."""
    return nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="replicate")


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second.forward(F.relu(self.first(x), inplace=True))


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


class Encoder(nn.Module):
    """Stride-2 stages that end in a sigmoid latent."""

    def __init__(self, channels: int, widths: Sequence[int], blocks: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(channels, widths[0]), nn.LeakyReLU(0.2, inplace=True))
        self.stages = nn.ModuleList(
            nn.Sequential(conv(a, b, 2), _blocks(b, blocks)) for a, b in pairwise(widths)
        )
        self.head = nn.Conv2d(widths[-1], LATENT_CHANNELS, 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        """The features at every scale, and last the latent."""
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        with full_precision(x.device):
            return [*features, torch.sigmoid(self.head(features[-1].float()))]


class Decoder(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int], blocks: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(LATENT_CHANNELS, widths[-1], 1)
        self.stages = nn.ModuleList(
            nn.Sequential(_blocks(b, blocks), nn.Conv2d(b, 4 * a, 1), nn.PixelShuffle(2))
            for a, b in reversed(list(pairwise(widths)))
        )
        self.head = nn.Sequential(
            conv(widths[0], widths[0]), nn.LeakyReLU(0.2, inplace=True), conv(widths[0], channels)
        )

    def forward(self, latent: Tensor, skips: Sequence[Tensor] = ()) -> Tensor:
        """`skips` are the low-light RAW encoder's features, where the detail comes from."""
        x: Tensor = self.stem(latent - 0.5)
        for index, layer in enumerate([*self.stages, self.head]):
            x = layer(x + skips[-1 - index] if skips else x)
        return x


class Aicm(nn.Module):
    """The paper's Fig. 5: one amplification for each channel, from the whole feature."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = latent_conv(LATENT_CHANNELS, width)
        self.amplification = nn.Sequential(
            latent_conv(width, width),
            nn.ReLU(),
            latent_conv(width, width),
            nn.AdaptiveAvgPool2d(1),
            nn.Softplus(),
        )
        self.rebuild = latent_conv(width, LATENT_CHANNELS)

    def forward(self, feature: Tensor) -> Tensor:
        with full_precision(feature.device):  # the feature is still faint
            embedded = self.embed(feature)
            return feature + self.rebuild.forward(embedded * self.amplification(embedded))
