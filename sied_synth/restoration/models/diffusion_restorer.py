"""The model of Jiang et al. (ICCV 2025), section 4, and the losses of its training stages."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.restoration.models import losses
from sied_synth.restoration.models.autoencoder import Aicm, Decoder, Encoder
from sied_synth.restoration.models.diffusion import STEPS, DiffusionUNet, diffuse, sample
from sied_synth.restoration.models.network import Batch, Network
from sied_synth.restoration.models.network_input import NetworkInput
from sied_synth.restoration.settings import Settings, Stage

_LATENT_WEIGHT = 0.01  # beside the picture's loss, which would otherwise be drowned


class DiffusionRestorer(Network):
    def __init__(self, settings: Settings, network_input: NetworkInput) -> None:
        super().__init__(settings, network_input)
        self._set_geometry(len(settings.widths), settings.blocks)
        shape, rgb = (settings.widths, settings.blocks), 3 * self.input.cell**2
        self.raw_encoder, self.raw_decoder = (
            Encoder(self.input.channels, *shape),
            Decoder(self.input.channels, *shape),
        )
        self.rgb_encoder, self.rgb_decoder = Encoder(rgb, *shape), Decoder(rgb, *shape)
        self.aicm = Aicm(settings.widths[0]) if settings.aicm else nn.Identity()
        self.diffusion = DiffusionUNet(
            settings.diffusion_widths, settings.diffusion_blocks, settings.attention
        )

    @staticmethod
    def stages(settings: Settings) -> list[tuple[Stage, float, float]]:
        if settings.one_stage:
            return Network.stages(settings)
        names: tuple[Stage, ...] = "autoencoders", "diffusion", "finish"
        parts = zip(names, settings.stage_shares, settings.learning_rates, strict=True)
        total = sum(settings.stage_shares)
        return [(name, share / total, rate) for name, share, rate in parts if share]

    def _features(self, packed: Tensor) -> list[Tensor]:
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
        return self.rgb_encoder.forward(F.pixel_unshuffle(2 * target - 1, self.input.cell))[-1]

    def latent_spreads(self, batch: Batch) -> dict[str, float]:
        # Between crops, since padding alone can give a constant latent a pattern within each.
        latents = {
            "RAW": self.encode(batch["packed"])[-1],
            "sRGB": self.true_latent(batch["target"]),
        }
        return {
            name: float(x.std(dim=0).mean(dim=(1, 2)).max().nan_to_num())
            for name, x in latents.items()
        }

    def forward(self, batch: Batch, stage: Stage, generator: torch.Generator) -> Batch:
        trains_coders = stage in ("autoencoders", "joint")
        with torch.set_grad_enabled(trains_coders):
            x0 = self.true_latent(batch["target"])
        with torch.set_grad_enabled(stage != "diffusion"):
            *skips, low = self.encode(batch["packed"])
            if stage == "autoencoders":
                return self._stage_1_losses(batch, skips, low, x0)
            amplified = self.aicm(low)
        found = self._stage_1_losses(batch, skips, low, x0) if trains_coders else {}
        # The paper's single stage only adds up the losses of its two. A finish is ours.
        end_to_end = stage != "diffusion" and self.settings.stage_shares[2] > 0
        return found | self._stage_2_losses(
            batch, skips, amplified, x0.detach(), end_to_end, generator
        )

    def _stage_1_losses(
        self, batch: Batch, skips: Sequence[Tensor], low: Tensor, x0: Tensor
    ) -> Batch:
        """Eq. 7 and Eq. 2. The dark mosaic alone is too faint to teach the RAW encoder."""
        settings, normal = self.settings, self.encode(batch["normal"])[-1]
        dark, bright = self.raw_decoder(torch.cat([low, normal])).float().chunk(2)
        raw_loss = losses.content(dark, batch["packed"]) + losses.content(bright, batch["normal"])
        rebuilt = self.decode(x0, skips, batch["base"])
        rgb_loss = losses.content(rebuilt, batch["target"], settings.image_loss)
        scale = self.input.correction_scale
        if settings.guide:
            # The guide gives the picture away, and a latent that nothing needs collapses. So the
            # picture is also rebuilt from its latent alone, as Eq. 7 is written.
            alone = 0.5 + F.pixel_shuffle(self.rgb_decoder(x0).float(), self.input.cell)
            rgb_loss = rgb_loss + scale * losses.content(alone, batch["target"])
        found = {"con": scale * raw_loss + rgb_loss}
        if settings.aicm and settings.icl_weight:
            # Section 4.4 trains the encoders by Eq. 7 alone. A constant latent fulfils Eq. 2, so
            # an encoder that Eq. 2 could reach would collapse to one.
            low, normal = low.detach(), normal.detach()
            correction = losses.illumination_correction(self.aicm(low), low, normal)
            found["icl"] = settings.icl_weight * correction
        return found

    def _stage_2_losses(
        self,
        batch: Batch,
        skips: Sequence[Tensor],
        amplified: Tensor,
        x0: Tensor,
        end_to_end: bool,
        generator: torch.Generator,
    ) -> Batch:
        """Eq. 5 and Eq. 6. `end_to_end` adds the loss of the picture that restoring would give."""
        settings, found = self.settings, {}
        t = torch.randint(1, STEPS + 1, (len(x0),), generator=generator).to(x0)
        noise = torch.randn(x0.shape, generator=generator).to(x0)
        noisy = diffuse(x0, t, noise)
        if end_to_end:  # also from pure noise, so that the decoder never sees the truth
            times = torch.cat([t, torch.full_like(t, STEPS)])
            both = self.diffusion(torch.cat([noisy, noise]), times, amplified.repeat(2, 1, 1, 1))
            predicted, blind = both.chunk(2)
            restored = self.decode(blind, skips, batch["base"])
            found["image"] = losses.content(restored, batch["target"], settings.image_loss)
        else:
            predicted = self.diffusion(noisy, t, amplified)
        weight = _LATENT_WEIGHT if end_to_end else 1
        found["cdl"] = weight * losses.content_diffusion(predicted, x0)
        if settings.ccl_weight:
            found["ccl"] = weight * settings.ccl_weight * losses.colour_consistency(predicted, x0)
        return found
