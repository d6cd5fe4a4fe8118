"""A torch Dataset with fresh noise, for users' own training loops."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from sied_synth.errors import InputError
from sied_synth.frames.scenes import Split
from sied_synth.noise.profile import load_profile
from sied_synth.restoration.crops import Crops
from sied_synth.restoration.light import signal_of
from sied_synth.restoration.pairs import open_pairs
from sied_synth.storage.files import PathArgument


class FreshNoise(Dataset[dict[str, Any]]):
    """Crops of a dataset's references, each darkened with its own lux, ISO and noise.

    An item has `low`, (1, H, W) float32 with black at 0, white at 1 and negatives kept;
    `reference`, (3, H, W) uint8 sRGB; `iso`; and `electrons`. It depends only on `seed`, `epoch`
    and its index, so any number of DataLoader workers gives the same items.
    """

    def __init__(
        self,
        dataset: PathArgument = "dataset",
        split: Split = "train",
        crop: int = 512,
        length: int = 10_000,
        seed: int = 0,
        band: str | None = None,
        profile: PathArgument | None = None,
    ) -> None:
        pairs = open_pairs(Path(dataset), load_profile(profile) if profile else None, own=True)
        pairs = pairs.in_band(band).only(lambda pair: pair.split == split)
        if not (pairs.pairs and pairs.profile and pairs.document):
            raise InputError(f"{dataset} has no {split} samples, or its profile is not at hand.")
        period = len(pairs.profile.camera.pattern)
        if crop < period or crop % period:
            raise InputError(f"crop={crop} must be a multiple of the CFA's period, {period}.")
        self._crops = Crops(pairs, fresh=True)
        self.crop, self.length, self.seed = crop, length, seed
        self.epoch = 0
        """Change it between passes for new crops."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, self.epoch, range(self.length)[index]])
        crop = self._crops.draw(rng, lambda _: (self.crop, self.crop))
        assert crop.sensor
        span = crop.low.white_dn - crop.sensor.mean_black_dn
        return {
            "low": torch.from_numpy(signal_of(crop.low, crop.sensor)[None]),
            "reference": torch.from_numpy(crop.reference.copy().transpose(2, 0, 1)),
            "iso": crop.sensor.iso,
            "electrons": float(crop.exposure.level * span / crop.sensor.gain_dn_per_e),
        }
