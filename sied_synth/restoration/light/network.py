"""The light model as `train` sees it."""

from functools import partial

import torch
from torch import Tensor

from sied_synth.restoration.light.denoiser import Denoiser
from sied_synth.restoration.light.items import training_item
from sied_synth.restoration.light.look import Look, developed
from sied_synth.restoration.light.muon import Muon
from sied_synth.restoration.measuring.exposure import USUAL_EXPOSURE
from sied_synth.restoration.models.network import Batch, ItemMaker, Restorer
from sied_synth.restoration.settings import Settings, Stage

_ADAM_RATE = 0.5  # of Muon's


class LightNetwork(Restorer):
    """Only the denoiser is trained step by step. The exposure and the look are fitted at once."""

    exposure: Tensor
    """The rule that `measuring.exposure.picture_gain` takes."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.denoiser = Denoiser(settings.widths, settings.blocks)
        self.look = Look().requires_grad_(False)
        self.register_buffer("exposure", torch.tensor(USUAL_EXPOSURE))
        self.stride = self.denoiser.stride

    def optimizer(self) -> torch.optim.Optimizer:
        weights, hidden = self.denoiser.parameters(), self.denoiser.hidden_weights()
        return Muon(weights, hidden, _ADAM_RATE, self.settings.weight_decay)

    def item_maker(self) -> ItemMaker:
        return partial(training_item, augment=self.settings.augment)

    def forward(self, batch: Batch, stage: Stage, generator: torch.Generator) -> Batch:
        with torch.autocast(batch["planes"].device.type, enabled=False):  # the denoiser has its own
            return {"image": self.loss(batch)}

    def loss(self, batch: Batch) -> Tensor:
        """The log of each crop's squared error, as in PSNR: in sRGB, and at a quarter on RAW."""
        clean, to_srgb = batch["clean"], batch["to_srgb"]
        denoised: Tensor = self.denoiser(batch["planes"], batch["conditions"])
        error = (developed(denoised, to_srgb) - developed(clean, to_srgb)).square()
        # The square of the sRGB curve's slope is about 0.2 / (light + 0.03).
        error = error + (denoised - clean).square() * (0.05 / (clean.abs() + 0.03))
        # A third of a photograph's usual error is added, or bare sky would count for too much.
        return (error.mean(dim=(1, 2, 3)) + 1e-3 * batch["noise"] ** 1.1).log().mean()

    def previews(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        planes = (
            batch["planes"],
            self.denoiser(batch["planes"], batch["conditions"]),
            batch["clean"],
        )
        noisy, denoised, clean = (developed(each, batch["to_srgb"]) for each in planes)
        return noisy, denoised, clean
