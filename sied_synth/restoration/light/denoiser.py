"""The denoiser: from noisy camera RGB to clean, one scale at a time, starting with the coarsest.

Each scale sees the frame binned to its size, less the estimate from the scale below, over the
noise's sigma there. That makes all cameras and ISOs look alike. It decides how much of that detail
to let through, and adds some of its own.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.light.planes import CONDITIONS, MID_GREY
from sied_synth.restoration.light.precision import has_fast_bfloat16
from sied_synth.restoration.tiles import scaled, tiles_of, within

_PACKED = 12  # three colours of 2x2 pixels
_LEAST_GATED = 24
_LARGEST_DETAIL = 8  # sigmas: the input levels off here, so that a lamp can't swamp the features


class _Noise(NamedTuple):
    shot: Tensor
    read: Tensor
    biases: Sequence[Tensor]
    """What each scale's features are told of it."""


class Denoiser(nn.Module):
    to_opponent: Tensor
    bilinear: Tensor

    def __init__(self, widths: Sequence[int], blocks: int) -> None:
        """`widths` are the channels at 1/2, 1/4, ... of the size. The finest has one block."""
        super().__init__()
        self.widths = list(widths)
        self.stride: int = 2 ** len(widths)
        self.noise = nn.Sequential(nn.Linear(CONDITIONS, 32), nn.SiLU(), nn.Linear(32, sum(widths)))
        self.inputs = nn.ModuleList(_conv(_PACKED + 4, width) for width in widths)
        self.grow = nn.ModuleList(_Grow(coarse, fine) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_Block(width) for _ in range(blocks if scale else 1)))
            for scale, width in enumerate(widths)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, 2 * _PACKED, 1) for width in widths)
        for weight in self.heads.parameters():
            weight.data *= 0.05

        opponent = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        self.register_buffer("to_opponent", torch.kron(opponent, torch.eye(4)), persistent=False)
        taps = torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25]])
        bilinear = torch.einsum("ab,iy,jx->aijbyx", torch.eye(3), taps, taps)
        self.register_buffer("bilinear", bilinear.reshape(_PACKED, 3, 3, 3), persistent=False)

    def hidden_weights(self) -> list[nn.Parameter]:
        layers = (self.inputs, self.grow, self.blocks)
        return [weight for each in layers for weight in each.parameters() if weight.ndim == 4]

    def forward(self, planes: Tensor, conditions: Tensor, tile: int | None = None) -> Tensor:
        """(B, 3, H, W) with sides that `stride` divides, and (B, CONDITIONS) -> (B, 3, H, W).

        With `tile`, each scale works in squares of at most that many cells a side, to save memory.
        """
        shot, read = (conditions[:, at : at + 3].mean(1)[:, None, None, None] for at in (0, 3))
        biases = self.noise(_normalised(conditions))[..., None, None].split(self.widths, dim=1)
        noise, pyramid = _Noise(shot, read, biases), [planes]
        for _ in self.widths:
            pyramid.append(F.avg_pool2d(pyramid[-1], 2))
        estimate, below = F.avg_pool2d(pyramid.pop(), 3, 1, 1, count_include_pad=False), None
        refined = partial(self._refined_in_tiles, tile) if tile else self._refined
        for scale in reversed(range(len(self.widths))):
            estimate, below = refined(scale, noise, pyramid.pop(), estimate, below)
        return estimate

    def _refined(
        self, scale: int, noise: _Noise, noisy: Tensor, estimate: Tensor, below: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """An estimate of twice the size, which is that of `noisy`, and this scale's features."""
        light = estimate.detach().mean(1, keepdim=True).clamp(min=0)
        variance = (noise.shot * (light + 0.01) + noise.read) / 4**scale
        contrast = (0.3 * light + 0.02).square()  # about the variance of a scene's detail
        noisiness = (variance / contrast).log()
        base = F.conv2d(_with_edges(estimate), self.bilinear)
        detail = _mixed(F.pixel_unshuffle(noisy, 2) - base, self.to_opponent)
        seen = detail * (variance + 0.1 * contrast).rsqrt()
        seen = seen * (1 + seen.square() / _LARGEST_DETAIL**2).rsqrt()
        colour = 3 * (estimate / (estimate.abs() + 0.25) - 0.4)
        inputs = torch.cat([seen, colour, 0.3 * noisiness], dim=1)
        half = self.training and has_fast_bfloat16(noisy.device)
        with torch.autocast(noisy.device.type, torch.bfloat16, enabled=half):
            features = self.inputs[scale](inputs.contiguous(memory_format=torch.channels_last))
            features += noise.biases[scale].to(features.dtype)
            if below is not None:
                features += self.grow[scale](below)
            features = self.blocks[scale](features)
            added, passed = self.heads[scale](features).float().split(_PACKED, dim=1)
        # What is added is on the scale of the noise or of the scene, whichever is smaller.
        change = added * (variance * contrast / (variance + contrast)).sqrt()
        change = change + detail * torch.sigmoid(passed - (noisiness + 1))
        return F.pixel_shuffle(base + _mixed(change, self.to_opponent.T), 2), features

    def _refined_in_tiles(
        self,
        tile: int,
        scale: int,
        noise: _Noise,
        noisy: Tensor,
        estimate: Tensor,
        below: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        cells, finer = estimate.shape[2:], torch.empty_like(noisy)
        kept = self.widths[scale] if scale else 0  # nothing reads the finest scale's features
        # They are the largest array. Half floats hold them finer than training's bfloat16 did.
        features = noisy.new_empty(len(noisy), *cells, kept, dtype=torch.half).permute(0, 3, 1, 2)
        # The upsampling and every 3x3 convolution reach one cell.
        margin = 2 + 2 * sum(isinstance(each, _Block) for each in self.blocks[scale].children())
        for own, outer in tiles_of(cells, tile, margin, 1 if below is None else 2):
            coarser = None if below is None else below[..., *scaled(outer, 0.5)].float()
            parts = self._refined(
                scale, noise, noisy[..., *scaled(outer, 2)], estimate[..., *outer], coarser
            )
            finer[..., *scaled(own, 2)] = parts[0][..., *scaled(within(own, outer), 2)]
            features[..., *own] = parts[1][:, :kept, *within(own, outer)]
        return finer, features


class _Block(nn.Module):
    """Two convolutions around a gate: half of the first one's channels switch the other half."""

    def __init__(self, width: int) -> None:
        super().__init__()
        gated = max(width // 2, _LEAST_GATED)
        self.first, self.second = _conv(width, 2 * gated), _conv(gated, width)
        self.second.weight.data *= 0.3

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(F.glu(self.first(features), dim=1))
        return change.add_(features)


class _Grow(nn.Conv2d):
    """A transposed 2x2 convolution, in a form that trains three times faster on a CPU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, 4 * outputs, 1)

    def forward(self, input: Tensor) -> Tensor:
        cells = super().forward(input).permute(0, 2, 3, 1)
        count, height, width, _ = cells.shape
        rows = cells.reshape(count, height, width, 2, self.out_channels // 2).transpose(2, 3)
        grown = rows.reshape(count, 2 * height, 2 * width, self.out_channels // 4)
        return grown.permute(0, 3, 1, 2)


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _mixed(image: Tensor, matrix: Tensor) -> Tensor:
    return (image.permute(0, 2, 3, 1) @ matrix.T).permute(0, 3, 1, 2)


def _with_edges(image: Tensor) -> Tensor:
    """With its outermost pixels repeated all round."""
    image = torch.cat([image[:, :, :1], image, image[:, :, -1:]], dim=2)
    return torch.cat([image[..., :1], image, image[..., -1:]], dim=3)


def _normalised(conditions: Tensor) -> Tensor:
    """To about -1 to 1: the noise at mid-grey, its colour, and how much of it is shot noise."""
    shot, read, rest = conditions[:, :3], conditions[:, 3:6], conditions[:, 6:]
    variance = shot * MID_GREY + read
    overall = variance.log().mean(1, keepdim=True)
    colour = (variance.log() - overall)[:, ::2]
    return torch.cat([overall / 2 + 2, 2 * colour, 2 * MID_GREY * shot / variance - 1, rest], dim=1)
