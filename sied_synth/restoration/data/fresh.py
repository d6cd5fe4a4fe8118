"""A torch Dataset with fresh noise, for users' own training loops."""

from typing import Any, get_args

import numpy as np
import torch
from torch.utils.data import Dataset

from sied_synth.arguments import as_path, one_of, whole_number
from sied_synth.errors import InputError
from sied_synth.frames.scenes import Split
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.sensor.profile import ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument


class FreshNoise(Dataset[dict[str, Any]]):
    """Crops of a dataset's references, each darkened with its own level, ISO and noise.

    An item depends only on `seed`, `epoch` and its index, so any number of DataLoader workers
    gives the same items. It is a dict of:

    - `low`: the (1, H, W) float32 mosaic, in the sensor's CFA phase. Black is at 0 and white at 1,
      the fixed pattern is removed, and negative values are kept.
    - `reference`: the (3, H, W) uint8 sRGB picture.
    - `iso` and `electrons`: what was drawn. `electrons` is the whole frame's mean.

    Parameters
    ----------
    dataset : path
        A folder that `generate` wrote. Its settings, such as the noise model, apply here too.
    split : {"train", "test"}
    crop : int
        Pixels a side, a multiple of the CFA's period.
    length : int
        Items in an epoch.
    seed : int
    band : str or (low, high), optional
        The default is all of the dataset's.
    profile : Profile or path, optional
        Needed only if the dataset has been moved away from it.

    Attributes
    ----------
    epoch : int
        Change it between passes, for new crops.

    Raises
    ------
    InputError
        If the split is empty, or the dataset's profile can't be found.

    Examples
    --------
    >>> ss.FreshNoise("dataset", crop=128)[0]["low"].shape
    torch.Size([1, 128, 128])
    """

    def __init__(
        self,
        dataset: PathArgument = "dataset",
        split: Split = "train",
        crop: int = 512,
        length: int = 10_000,
        seed: int = 0,
        band: str | tuple[float, float] | None = None,
        profile: ProfileArgument | None = None,
    ) -> None:
        one_of("split", split, get_args(Split))
        self.crop = whole_number("crop", crop, 1)
        self.length, self.seed = whole_number("length", length, 0), whole_number("seed", seed, 0)
        self.epoch = 0
        pairs = open_pairs(
            as_path("dataset", dataset), None if profile is None else as_profile(profile)
        )
        pairs = pairs.in_band(band).only(lambda pair: pair.split == split)
        if not (pairs.pairs and pairs.profile and pairs.dataset):
            raise InputError(f"{dataset} has no {split} samples, or its profile is not at hand.")
        if self.crop % (period := len(pairs.profile.camera.pattern)):
            raise InputError(f"crop={crop} must be a multiple of the CFA's period, {period}.")
        self._crops = Crops(pairs, fresh=True)

    def __repr__(self) -> str:
        return f"<FreshNoise: {self.length} crops of {self.crop} from {self._crops.pairs.folder}>"

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[str, Any]:
        epoch = whole_number("epoch", self.epoch, 0)
        rng = np.random.default_rng([self.seed, epoch, range(self.length)[index]])
        crop = self._crops.draw(rng, lambda _: self.crop)
        sensor = crop.low.image.sensor
        return {
            "low": torch.from_numpy(crop.low.signal()[None]),
            "reference": torch.from_numpy(crop.reference.copy().transpose(2, 0, 1)),
            "iso": sensor.iso,
            "electrons": float(crop.exposure.level * sensor.span_dn / sensor.gain_dn_per_e),
        }
