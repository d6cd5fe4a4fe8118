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
        return self.rgb_encoder.forward(F.pixel_unshuffle(2 * target - 1, self.input.cell))[
            -1
        ].float()

    def latent_spread(self, batch: Batch) -> float:
        return float(self.true_latent(batch["target"]).std(dim=(0, 2, 3)).max().nan_to_num())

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
            raw_loss = losses.content(self.raw_decoder(low).float(), batch["packed"])
            found["con"] += self.input.correction_scale * raw_loss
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
