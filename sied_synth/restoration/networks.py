"""The two whole models. Each encodes locally, may look at the whole latent, and decodes locally."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration import losses
from sied_synth.restoration.autoencoder import Aicm, Decoder, Encoder, conv
from sied_synth.restoration.diffusion import STEPS, DiffusionUNet, diffuse, sample
from sied_synth.restoration.inputs import GUIDE_CELL, GUIDE_CHANNELS, cell_of
from sied_synth.restoration.settings import Settings, Stage

Batch = dict[str, Tensor]


class Network(nn.Module):
    """`forward` gives a training step's losses, so that data-parallel wrappers see every step."""

    def __init__(self, settings: Settings, period: int, levels: int, blocks: int) -> None:
        super().__init__()
        self.settings = settings
        self.cell = GUIDE_CELL if settings.guide else cell_of(period)
        self.channels = GUIDE_CHANNELS if settings.guide else self.cell**2
        self.stride = self.cell * 2 ** (levels - 1)
        """Pixels for each of the latent's."""
        self.reach = self.stride * (1 + 8 * blocks)
        """How far a pixel's input can lie from it, besides through the latent."""

    def encode(self, packed: Tensor) -> list[Tensor]:
        """Features, of which the last is at `stride`."""
        raise NotImplementedError

    def latent(
        self, encoded: Tensor, generator: torch.Generator, steps: int | None = None
    ) -> Tensor:
        return encoded

    def decode(self, latent: Tensor, skips: Sequence[Tensor], base: Tensor) -> Tensor:
        raise NotImplementedError

    def _corrected(self, base: Tensor, change: Tensor) -> Tensor:
        # A guide is nearly right already, so a small output is the better start.
        return base + F.pixel_shuffle(change.float(), self.cell) * (
            0.1 if self.settings.guide else 1
        )


class DiffusionRestorer(Network):
    """Jiang et al. (ICCV 2025), section 4."""

    def __init__(self, settings: Settings, period: int) -> None:
        super().__init__(settings, period, len(settings.widths), settings.blocks)
        shape, rgb = (settings.widths, settings.blocks), 3 * self.cell**2
        self.raw_encoder, self.raw_decoder = (
            Encoder(self.channels, *shape),
            Decoder(self.channels, *shape),
        )
        self.rgb_encoder, self.rgb_decoder = Encoder(rgb, *shape), Decoder(rgb, *shape)
        self.aicm = Aicm(settings.widths[0]) if settings.aicm else nn.Identity()
        self.diffusion = DiffusionUNet(
            settings.diffusion_widths, settings.diffusion_blocks, settings.attention
        )

    def encode(self, packed: Tensor) -> list[Tensor]:
        return self.raw_encoder.forward(packed)

    def latent(
        self, encoded: Tensor, generator: torch.Generator, steps: int | None = None
    ) -> Tensor:
        noise = torch.randn(encoded.shape, generator=generator).to(encoded.device)
        return sample(
            self.diffusion, self.aicm(encoded), noise, steps or self.settings.sampling_steps
        )

    def decode(self, latent: Tensor, skips: Sequence[Tensor], base: Tensor) -> Tensor:
        return self._corrected(base, self.rgb_decoder(latent, skips))

    def true_latent(self, target: Tensor) -> Tensor:
        return self.rgb_encoder.forward(F.pixel_unshuffle(2 * target - 1, self.cell))[-1].float()

    def forward(self, batch: Batch, stage: Stage, generator: torch.Generator) -> Batch:
        settings, target, found = self.settings, batch["target"], {}
        coders = stage in ("autoencoders", "joint")
        with torch.set_grad_enabled(stage != "diffusion"):
            *skips, low = self.encode(batch["packed"])
            amplified = self.aicm(low).float()
        with torch.set_grad_enabled(coders):
            x0 = self.true_latent(target)
        if coders:
            rebuilt = self.decode(x0, skips, batch["base"])
            found["con"] = losses.content(rebuilt, target, settings.image_loss)
            found["con"] += losses.content(self.raw_decoder(low).float(), batch["packed"]) * (
                0.1 if settings.guide else 1
            )
            if settings.aicm and settings.icl_weight:
                with torch.no_grad():
                    normal = self.encode(batch["normal"])[-1].float()
                found["icl"] = settings.icl_weight * losses.illumination_correction(
                    amplified, low.detach().float(), normal
                )
        if stage == "autoencoders":
            return found

        x0 = x0.detach()
        t = torch.randint(1, STEPS + 1, (len(x0),), generator=generator).to(x0)
        noise = torch.randn(x0.shape, generator=generator).to(x0)
        noisy = diffuse(x0, t, noise)
        if stage == "diffusion":
            predicted = self.diffusion(noisy, t, amplified).float()
        else:  # also from pure noise, as when restoring, so that the decoder never sees the truth
            times = torch.cat([t, torch.full_like(t, STEPS)])
            both = self.diffusion(torch.cat([noisy, noise]), times, amplified.repeat(2, 1, 1, 1))
            predicted, blind = both.float().chunk(2)
            restored = self.decode(blind, skips, batch["base"])
            found["image"] = losses.content(restored, target, settings.image_loss)
        weight = 1 if stage == "diffusion" else _LATENT_WEIGHT
        found["cdl"] = weight * losses.content_diffusion(predicted, x0)
        if settings.ccl_weight:
            found["ccl"] = weight * settings.ccl_weight * losses.colour_consistency(predicted, x0)
        return found


_LATENT_WEIGHT = 0.01  # beside the picture's loss, which would otherwise be drowned


class UNet(Network):
    """Chen et al. (CVPR 2018), "Learning to See in the Dark"."""

    def __init__(self, settings: Settings, period: int) -> None:
        widths = settings.unet_widths
        super().__init__(settings, period, len(widths), 1)

        def pair(inputs: int, outputs: int) -> nn.Module:
            active = nn.LeakyReLU(0.2, inplace=True)
            return nn.Sequential(conv(inputs, outputs), active, conv(outputs, outputs), active)

        self.down = nn.ModuleList(pair(a, b) for a, b in pairwise((self.channels, *widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(pair(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 3 * self.cell**2, 1)

    def encode(self, packed: Tensor) -> list[Tensor]:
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


def build(settings: Settings, period: int) -> Network:
    network = (
        UNet(settings, period) if settings.model == "unet" else DiffusionRestorer(settings, period)
    )
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
