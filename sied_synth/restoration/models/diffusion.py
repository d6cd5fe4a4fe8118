"""The conditional diffusion model, which predicts x0, and its DDIM sampler."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.models.autoencoder import LATENT_CHANNELS, latent_conv
from sied_synth.restoration.models.precision import full_precision

STEPS = 1000
Predictor = Callable[[Tensor, Tensor, Tensor], Tensor]


def alpha_bar(t: Tensor) -> Tensor:
    """The sigmoid schedule, from 1 at t = 0 to 0 at t = STEPS, shaped to scale a batch."""
    first, last = 1 / (1 + math.exp(3)), 1 / (1 + math.exp(-3))
    return (
        ((last - torch.sigmoid(6 * t / STEPS - 3)) / (last - first)).clamp(0, 1).view(-1, 1, 1, 1)
    )


def diffuse(x0: Tensor, t: Tensor, noise: Tensor) -> Tensor:
    """Eq. 3, in closed form."""
    return alpha_bar(t).sqrt() * x0 + (1 - alpha_bar(t)).sqrt() * noise


def sample(predict: Predictor, condition: Tensor, noise: Tensor, steps: int) -> Tensor:
    """Deterministic DDIM, from `noise` at t = STEPS."""
    times = torch.linspace(STEPS, 0, steps + 1).round()[:-1]
    # As plain numbers, so that no step has to wait for the device.
    kept = alpha_bar(times).flatten().tolist()
    times, x = times.to(noise.device)[:, None].expand(-1, len(noise)), noise
    for t, (now, then) in zip(times, pairwise(kept), strict=False):
        x0 = predict(x, t, condition)
        implied = (x - now**0.5 * x0) / (1 - now) ** 0.5
        x = then**0.5 * x0 + (1 - then) ** 0.5 * implied
    return predict(x, times[-1], condition)


def _normed(x: Tensor) -> Tensor:
    """Over channels alone, so that nothing depends on the picture's size."""
    return x * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-5).to(x.dtype)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int) -> None:
        super().__init__()
        self.first, self.second = latent_conv(inputs, outputs), latent_conv(outputs, outputs)
        self.time = nn.Linear(time, 2 * outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.time(time)[..., None, None].chunk(2, dim=1)
        h = F.silu(_normed(self.first(F.silu(x))) * (1 + scale) + shift)
        return self.second.forward(h) + self.skip.forward(x)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.MultiheadAttention(width, math.gcd(width, 8), batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        tokens = _normed(x).flatten(2).transpose(1, 2)
        mixed: Tensor = self.attend(tokens, tokens, tokens, need_weights=False)[0]
        return x + mixed.transpose(1, 2).reshape(x.shape)


class DiffusionUNet(nn.Module):
    def __init__(self, widths: Sequence[int], blocks: int, attention: bool) -> None:
        super().__init__()
        time = 4 * widths[0]
        self.time = nn.Sequential(nn.Linear(64, time), nn.SiLU(), nn.Linear(time, time), nn.SiLU())
        self.stem = latent_conv(2 * LATENT_CHANNELS, widths[0])
        self.down = nn.ModuleList(
            nn.ModuleList(_Block(w, w, time) for _ in range(blocks)) for w in widths
        )
        self.shrink = nn.ModuleList(latent_conv(a, b, 2) for a, b in pairwise(widths))
        self.attention = _Attention(widths[-1]) if attention else nn.Identity()
        self.grow = nn.ModuleList(latent_conv(b, a) for a, b in pairwise(widths))
        self.up = nn.ModuleList(
            nn.ModuleList(_Block(w if i else 2 * w, w, time) for i in range(blocks)) for w in widths
        )
        self.head = latent_conv(widths[0], LATENT_CHANNELS)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor) -> Tensor:
        angles = t[:, None] * 10_000 ** -(torch.arange(32, device=x.device) / 32)
        time = self.time(torch.cat([angles.sin(), angles.cos()], dim=1))
        with full_precision(x.device):
            h, skips = self.stem(torch.cat([x, 4 * (condition - 0.5)], dim=1)), []
        for level, blocks in enumerate(self.down):
            h = self.shrink[level - 1](h) if level else h
            for block in blocks.children():
                h = block(h, time)
            skips.append(h)
        h = self.attention(h)
        for level, skip in reversed(list(enumerate(skips))):
            if level < len(self.grow):
                h = self.grow[level](F.interpolate(h, skip.shape[2:]))
            h = torch.cat([h, skip], dim=1)
            for block in self.up[level].children():
                h = block(h, time)
        return torch.sigmoid(self.head(F.silu(h)).float())
