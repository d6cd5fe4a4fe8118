"""From crops to the tensors of a training step. A step's batch depends only on its number."""

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from sied_synth.compiled import Array
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.restoration.crops import Crops
from sied_synth.restoration.inputs import guided_inputs, mosaic_inputs, to_srgb
from sied_synth.restoration.light import Exposure, linear_rgb, signal_of
from sied_synth.restoration.networks import Batch
from sied_synth.restoration.settings import Settings

_LINEAR = linear_from_srgb(np.arange(256) / 255).astype(np.float32)


class Batches(Dataset[Batch]):
    def __init__(
        self, crops: Crops, settings: Settings, stride: int, seed: tuple[int, int]
    ) -> None:
        self.crops, self.settings, self.seed = crops, settings, seed
        self.side = -(-settings.patch // stride) * stride
        self.with_normal = True
        """Whether to add the normal-light input, which only Eq. 2 needs."""

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([*self.seed, step])
        make = self._guided if self.settings.guide else self._plain
        items = [make(rng) for _ in range(self.settings.batch)]
        return {
            key: torch.from_numpy(
                np.stack([np.moveaxis(item[key], 0, 2) for item in items])
            ).permute(0, 3, 1, 2)
            for key in items[0]
        }

    def _filled(self, image: Array, period: int = 1) -> Array:
        """A frame smaller than a patch is repeated: mirrored, unless that would upset a mosaic."""
        if image.shape[:2] == (self.side, self.side):
            return image
        widths = [(0, self.side - side) for side in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
        return np.pad(image, widths, mode="wrap" if period > 1 else "symmetric")

    def _plain(self, rng: np.random.Generator) -> dict[str, Array]:
        crop = self.crops.draw(rng, lambda _: (self.side, self.side))
        period, gain = crop.low.period, np.float32(self.settings.amplification or 1)
        inputs = mosaic_inputs(
            self._filled(signal_of(crop.low, crop.sensor) * gain, period), period
        )
        target = np.moveaxis(self._filled(crop.reference, period), 2, 0) / np.float32(255)
        item = {**inputs._asdict(), "target": target}
        if self.with_normal:
            normal = self._filled(signal_of(crop.normal, crop.normal_sensor), period)
            item["normal"] = mosaic_inputs(normal, period).packed
        return item

    def _guided(self, rng: np.random.Generator) -> dict[str, Array]:
        def size(exposure: Exposure) -> tuple[int, int]:
            return (self.side * exposure.binning,) * 2

        crop = self.crops.draw(rng, size)
        exposure, amplification = crop.exposure, self.settings.amplification
        # In training the reference sets the exposure, so the network learns only to restore.
        mean = exposure.level * amplification if amplification else crop.normal_level
        noisy = linear_rgb(signal_of(crop.low, crop.sensor), crop.low, exposure.binning)
        noisy *= np.float32(mean / exposure.level)
        height, width = noisy.shape[:2]
        picture = crop.reference[: height * exposure.binning, : width * exposure.binning]
        clean = cv2.LUT(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), _LINEAR)

        if self.settings.augment:
            noisy, clean, gain = _augmented(noisy, clean, rng)
            mean *= gain
        noisy, clean = self._filled(noisy), self._filled(clean)
        item = {
            **guided_inputs(noisy, exposure, mean)._asdict(),
            "target": np.moveaxis(to_srgb(clean), 2, 0),
        }
        if self.with_normal:
            item["normal"] = guided_inputs(clean, exposure, mean).packed
        return item


def _augmented(noisy: Array, clean: Array, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Other sides, colours and exposure, without which a few photographs are learnt by heart.

    The picture's colours change and the noise's don't, since those are the sensor's.
    """
    saturation, gain = rng.uniform(0.6, 1.5), float(np.exp(rng.uniform(-0.4, 0.4)))
    colours = np.eye(3)[rng.permutation(3)] * np.exp(rng.uniform(-0.6, 0.6, 3))
    colours = (saturation * np.eye(3) + (1 - saturation) / 3) @ colours
    before = np.array(cv2.mean(clean)[:3]) + 1e-3
    colours *= before.sum() / (colours @ before).clip(0).sum()
    recoloured = cv2.transform(clean, colours.astype(np.float32))
    flip = np.s_[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    noisy, clean = (
        np.float32(gain) * image[flip] for image in (noisy - clean + recoloured, recoloured)
    )
    return noisy, clean, gain
