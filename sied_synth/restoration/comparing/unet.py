"""The one network that every noise model trains: a plain U-Net from RAW to RAW."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.compiled import Array
from sied_synth.restoration.tiles import extended, tiles_of, within

_TILE = 1536  # mosaic pixels a side: the full network takes under 1 GB for one
_MARGIN_CELLS = 7  # of the coarsest scale: as far as the network sees
# About the mean and the spread of a metered frame. Inputs near 0 with a spread of 1 train sooner.
_USUAL_LEVEL, _USUAL_SPREAD = 0.15, 0.25


def _two_convolutions(channels: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, width, 3, padding=1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(width, width, 3, padding=1),
        nn.LeakyReLU(0.2, inplace=True),
    )


class RawUNet(nn.Module):
    """The U-Net of Chen et al. (CVPR 2018), with planes for its output, as ELD uses it.

    It maps (B, 1, H, W) amplified mosaics to clean ones, with black at 0 and white at 1. Sides are
    multiples of `stride`. A mono frame is packed as a Bayer one is.
    """

    def __init__(self, widths: Sequence[int], period: int) -> None:
        super().__init__()
        self.period, self.packing = period, max(period, 2)
        self.stride = self.packing * 2 ** (len(widths) - 1)
        planes, rising = self.packing**2, list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(_two_convolutions(*each) for each in pairwise((planes, *widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in rising)
        self.up = nn.ModuleList(_two_convolutions(2 * width, width) for _, width in rising)
        self.last = nn.Conv2d(widths[0], planes, 1)

    def hidden_weights(self) -> list[nn.Parameter]:
        """All convolutions' but the first and the last."""
        return [each for each in self.parameters() if each.ndim == 4][1:-1]

    def forward(self, mosaic: Tensor) -> Tensor:
        # As in the field, a lamp is cut off at white, and values under black are kept.
        x = (F.pixel_unshuffle(mosaic.clamp(max=1), self.packing) - _USUAL_LEVEL) / _USUAL_SPREAD
        x, skips = self.down[0](x.contiguous(memory_format=torch.channels_last)), []
        for block in self.down[1:]:
            skips.append(x)
            x = block(F.max_pool2d(x, 2))
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), skips.pop()], dim=1))
        return F.pixel_shuffle(self.last(x).float(), self.packing) * _USUAL_SPREAD + _USUAL_LEVEL

    @torch.inference_mode()
    def denoise(self, mosaic: Array) -> Array:
        """(H, W) float32 of any size, in the sensor's CFA phase."""
        rows, columns = (extended(n, 0, self.stride, self.period).numpy() for n in mosaic.shape)
        padded, device = mosaic[rows][:, columns], self.last.weight.device
        result = np.empty_like(padded)
        for own, outer in tiles_of(padded.shape, _TILE, _MARGIN_CELLS * self.stride, self.stride):
            tile = self(torch.from_numpy(padded[outer])[None, None].to(device))
            result[own] = tile[0, 0, *within(own, outer)].cpu().numpy()
        return np.asarray(result[: len(mosaic), : mosaic.shape[1]])
