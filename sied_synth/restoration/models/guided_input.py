"""The input of `small`: the noisy picture from the ISP, split into a blur and what that misses.

The network corrects the blur. Each plane is scaled to a spread of about 1, whatever the noise.
Trained models depend on these very scales.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.restoration import images
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.exposure import Exposure, amplified, exposure_of
from sied_synth.restoration.device.capture import DeviceCapture, Unfinished
from sied_synth.restoration.device.isp import amplified_on_device
from sied_synth.restoration.images import Image, blurred, fill_patch, halved, pack, to_srgb
from sied_synth.restoration.models.network_input import Inputs, NetworkInput, WholeFrame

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
        crop = crops.draw(rng, lambda exposure: side * exposure.binning, may_defer=True)
        exposure, binning = crop.exposure, crop.exposure.binning
        # In training the reference sets the exposure, so the network learns only to restore.
        gain = float(self.settings.amplification or crop.reference_level / exposure.level)
        height, width = images.binned_shape(crop.low.values.shape, binning)
        picture = crop.reference[: height * binning, : width * binning]
        clean = cv2.LUT(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), _LINEAR)
        change = _draw_change(clean, rng) if self.settings.augment else _Change(0 * clean)
        mean = gain * exposure.level * change.gain
        inputs_of = partial(_patch_inputs, change, side, exposure, mean)

        item = {"target": np.moveaxis(to_srgb(fill_patch(change.applied(clean), side)), 2, 0)}
        if with_normal:
            item["normal"] = inputs_of(clean)["packed"]
        if not crop.darkening:
            return item | inputs_of(
                amplified(crop.low, exposure, gain, binning, self.demosaic_first)
            )
        picture_of = partial(
            amplified_on_device,
            isp=crop.low.isp,
            gain=gain,
            noise=exposure.sigma_at_white(gain),
            binning=binning,
            demosaic_first=self.demosaic_first,
        )
        return Unfinished(item, crop.darkening, partial(_on_device, picture_of, inputs_of))

    def whole_frame(self, capture: Capture, reference_level: float) -> WholeFrame:
        exposure = exposure_of(capture)
        gain = self.settings.amplification or reference_level / exposure.level
        binning = min(exposure.binning, *capture.values.shape)
        image = amplified(capture, exposure, gain, binning, self.demosaic_first)
        return WholeFrame(
            image, lambda tile: _inputs(tile, exposure, gain * exposure.level), binning
        )


def _inputs(linear: Image, exposure: Exposure, mean: float) -> Inputs:
    """From (h, w, 3) binned linear sRGB, amplified so that the whole frame's level is `mean`."""
    blur_sigma = min(exposure.blur / exposure.binning, _WIDEST_BLUR)
    # As Python's own floats, these leave an image in float32.
    noise, shot = float(exposure.noise / exposure.binning * mean), float(exposure.shot_share)
    smooth, luma = blurred(linear, blur_sigma), images.transformed(linear, _LUMA)
    smooth_luma, base = images.transformed(smooth, _LUMA), to_srgb(smooth)

    # Noise grows with the light, so the detail is divided by the local sigma.
    local_sigma = (1.05 - shot + smooth_luma.clip(0) * float(shot / mean)) ** 0.5
    detail = (linear - smooth) * (1 / (2 * noise + 0.03) / local_sigma)[..., None]
    finer_blur = to_srgb(blurred(luma, max(blur_sigma / 2.5, 0.6))) - to_srgb(smooth_luma)
    coarse = halved(base)
    wider_blur = to_srgb(blurred(halved(smooth), 0.75 * blur_sigma)) - coarse
    row_means = images.box_blurred(
        halved(luma - smooth_luma), _REACH // 2 + 1, 1, cv2.BORDER_REFLECT
    )
    noise_levels = images.like(linear, np.array([np.log(noise / 0.05), shot - 0.5], np.float32))
    planes = (
        pack(detail, _CELL),
        pack(finer_blur * 10, _CELL),
        pack((coarse - 0.4) * 3, 1),
        pack(wider_blur * 10, 1),
        pack(row_means * (3 / (noise + 0.01)), 1),
        noise_levels[:, None, None] + 0 * row_means,
    )
    return Inputs(images.joined(planes), images.permuted(base, 2, 0, 1))


class _Change(NamedTuple):
    """Other sides, colours and exposure, without which a few photographs are learnt by heart.

    The picture's colours change and the noise's don't, since those are the sensor's.
    """

    recolouring: Array
    """It is added to the picture, with its noise or without."""
    gain: float = 1.0
    flipped_axes: tuple[int, ...] = ()

    def applied(self, linear: Image) -> Image:
        recoloured = linear + images.like(linear, self.recolouring)
        return self.gain * images.flipped(recoloured, self.flipped_axes)


def _draw_change(clean: Array, rng: np.random.Generator) -> _Change:
    saturation, gain = rng.uniform(0.6, 1.5), float(np.exp(rng.uniform(-0.4, 0.4)))
    colours = np.eye(3)[rng.permutation(3)] * np.exp(rng.uniform(-0.6, 0.6, 3))
    colours = (saturation * np.eye(3) + (1 - saturation) / 3) @ colours
    before = np.array(cv2.mean(clean)[:3]) + 1e-3
    colours *= before.sum() / (colours @ before).clip(0).sum()
    recoloured = images.transformed(clean, colours.astype(np.float32))
    axes = tuple(axis for axis in (0, 1) if rng.choice([False, True]))
    return _Change(recoloured - clean, gain, axes)


def _patch_inputs(
    change: _Change, side: int, exposure: Exposure, mean: float, linear: Image
) -> dict[str, Image]:
    return _inputs(fill_patch(change.applied(linear), side), exposure, mean)._asdict()


def _on_device(
    picture_of: Callable[[DeviceCapture], Image],
    inputs_of: Callable[[Image], dict[str, Image]],
    low: DeviceCapture,
) -> dict[str, Image]:
    return inputs_of(picture_of(low))
