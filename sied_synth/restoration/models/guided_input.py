"""The input of `small`: the noisy picture from the ISP, split into a blur and what that misses.

The network corrects the blur. Each plane is scaled to a spread of about 1, whatever the noise.
Trained models depend on these very scales.
"""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.exposure import Exposure, amplified, exposure_of
from sied_synth.restoration.models.network_input import (
    Inputs,
    NetworkInput,
    WholeFrame,
    fill_patch,
    pack,
)

_CELL, _CHANNELS, _REACH = 2, 25, 48
_WIDEST_BLUR = _REACH / 7.5  # three sigmas of it, and then of the wide blur, stay within reach
_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)
_LINEAR = linear_from_srgb(np.arange(256) / 255).astype(np.float32)


class GuidedInput(NetworkInput):
    reach = _REACH
    correction_scale = 0.1

    @property
    def cell(self) -> int:
        return _CELL

    @property
    def channels(self) -> int:
        return _CHANNELS

    def training_item(
        self, crops: Crops, side: int, with_normal: bool, rng: np.random.Generator
    ) -> dict[str, Array]:
        crop = crops.draw(rng, lambda exposure: side * exposure.binning)
        exposure, binning = crop.exposure, crop.exposure.binning
        # In training the reference sets the exposure, so the network learns only to restore.
        gain = self.settings.amplification or crop.reference_level / exposure.level
        noisy = amplified(crop.low, exposure, gain, binning, self.demosaic_first)
        height, width = noisy.shape[:2]
        picture = crop.reference[: height * binning, : width * binning]
        clean = cv2.LUT(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), _LINEAR)
        mean = gain * exposure.level
        if self.settings.augment:
            noisy, clean, brighter = _augmented(noisy, clean, rng)
            mean *= brighter
        noisy, clean = fill_patch(noisy, side), fill_patch(clean, side)
        item = _inputs(noisy, exposure, mean)._asdict()
        item["target"] = np.moveaxis(_to_srgb(clean), 2, 0)
        if with_normal:
            item["normal"] = _inputs(clean, exposure, mean).packed
        return item

    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        exposure = exposure_of(capture)
        gain = self.settings.amplification or reference_level / exposure.level
        binning = min(exposure.binning, *capture.values.shape)
        image = amplified(capture, exposure, gain, binning, self.demosaic_first)
        return WholeFrame(
            image, lambda tile: _inputs(tile, exposure, gain * exposure.level), binning
        )


def _inputs(linear: Array, exposure: Exposure, mean: float) -> Inputs:
    """From (h, w, 3) binned linear sRGB, amplified so that the whole frame's level is `mean`."""
    blur_sigma = min(exposure.blur / exposure.binning, _WIDEST_BLUR)
    noise = exposure.noise / exposure.binning * mean
    smooth, luma = _blurred(linear, blur_sigma), cv2.transform(linear, _LUMA)
    smooth_luma, base = cv2.transform(smooth, _LUMA), _to_srgb(smooth)

    # Noise grows with the light, so the detail is divided by the local sigma.
    shot = exposure.shot_share
    local_sigma = np.sqrt(np.float32(1.05 - shot) + smooth_luma.clip(0) * np.float32(shot / mean))
    detail = (linear - smooth) * (np.float32(1 / (2 * noise + 0.03)) / local_sigma)[..., None]
    finer_blur = _to_srgb(_blurred(luma, max(blur_sigma / 2.5, 0.6))) - _to_srgb(smooth_luma)
    coarse = _halved(base)
    wider_blur = _to_srgb(_blurred(_halved(smooth), 0.75 * blur_sigma)) - coarse
    row_means = cv2.blur(
        _halved(luma - smooth_luma), (_REACH // 2 + 1, 1), borderType=cv2.BORDER_REFLECT
    )
    noise_levels = np.array([np.log(noise / 0.05), shot - 0.5], np.float32)
    planes = (
        pack(detail, _CELL),
        pack(finer_blur * np.float32(10), _CELL),
        pack((coarse - np.float32(0.4)) * np.float32(3), 1),
        pack(wider_blur * np.float32(10), 1),
        pack(row_means * np.float32(3 / (noise + 0.01)), 1),
        np.broadcast_to(noise_levels[:, None, None], (2, *row_means.shape)),
    )
    return Inputs(np.concatenate(planes), np.moveaxis(base, 2, 0))


def _blurred(image: Array, sigma: float) -> Array:
    side = 2 * int(3 * sigma + 0.5) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma, borderType=cv2.BORDER_REFLECT))


def _halved(image: Array) -> Array:
    return np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def _to_srgb(linear: Array) -> Array:
    """The sRGB curve without rounding, by OpenCV's power, which is faster than NumPy's."""
    linear = linear.clip(0, 1)
    curved = cv2.pow(np.maximum(linear, np.float32(0.0031308)), 1 / 2.4).reshape(linear.shape)
    return np.minimum(np.float32(12.92) * linear, np.float32(1.055) * curved - np.float32(0.055))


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
