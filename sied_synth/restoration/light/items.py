"""Training items for the light model, from a user's dataset or real pairs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, shift_cfa
from sied_synth.frames.isp import IspSettings
from sied_synth.restoration.data.crops import Crop, Crops
from sied_synth.restoration.device.capture import DeviceCapture, Unfinished
from sied_synth.restoration.device.isp import planes_maker
from sied_synth.restoration.device.outliers import without_outliers
from sied_synth.restoration.images import fill_patch, like
from sied_synth.restoration.light.inputs import Scaling, binning_for, mosaic_share, scaling_of
from sied_synth.restoration.light.planes import MID_GREY
from sied_synth.restoration.light.shots import draw_shot
from sied_synth.restoration.measuring.frame import denoisable, signal_of
from sied_synth.restoration.measuring.noise_law import NoiseLaw

# This share of items is a reference shot by a random camera, in other colours. Without them a few
# scenes are learnt by heart, and what the ready model knows is forgotten.
_OTHER_CAMERAS = 0.35


def training_item(
    crops: Crops, side: int, with_normal: bool, rng: np.random.Generator, *, augment: bool
) -> dict[str, Array]:
    if augment and rng.random() < _OTHER_CAMERAS:
        crop = crops.draw(rng, lambda _: 2 * side, may_defer=True)
        picture = np.pad(crop.reference, [(0, side), (0, side), (0, 0)], "symmetric")
        height, width = (max(length, side) for length in crop.reference.shape[:2])
        return draw_shot(picture[:height, :width], side, rng)
    crop = crops.draw(
        rng, lambda frame: side * binning_for(frame.noise, frame.period), may_defer=True
    )
    return _item(crop, side, rng if augment else None)


def _item(crop: Crop, side: int, rng: np.random.Generator | None) -> dict[str, Array]:
    low, reference, isp = crop.low, crop.reference_raw, crop.low.isp
    if crop.darkening and low.sensor:
        law = NoiseLaw(low.sensor.gain_dn_per_e, low.sensor.read_variance_dn2)
    else:
        noisy_dn, law, _ = denoisable(low, isp)
    # The reference sets the exposure, so the network learns only to denoise.
    dimming = crop.exposure.level / crop.reference_level
    clean_dn = signal_of(reference, reference.isp) * np.float32(
        dimming * low.span_dn / reference.span_dn
    )
    level = crop.exposure.level / mosaic_share(isp)
    binning = binning_for(crop.exposure.noise, crop.exposure.period, min(clean_dn.shape))
    scaling = scaling_of(level * low.span_dn, law, isp, binning)
    flipped_axes = tuple(axis for axis in (0, 1) if rng and rng.random() < 0.5)
    planes_of = partial(_planes, isp.cfa, flipped_axes, scaling, binning, side)
    item = {
        "clean": planes_of(torch.from_numpy(clean_dn)).numpy(),
        "conditions": scaling.conditions,
        "to_srgb": isp.matrix * np.float32(level / dimming / MID_GREY),
        "noise": np.array(crop.exposure.noise / binning, np.float32),
    }
    if crop.darkening:
        return Unfinished(item, crop.darkening, partial(_on_device, isp, planes_of))
    return item | {"planes": planes_of(torch.from_numpy(noisy_dn)).numpy()}


def _on_device(
    isp: IspSettings, planes_of: Callable[[Tensor], Tensor], low: DeviceCapture
) -> dict[str, Tensor]:
    return {"planes": planes_of(without_outliers(low.saturating_signal_dn(isp), low, isp))}


def _planes(
    cfa: Cfa,
    flipped_axes: tuple[int, ...],
    scaling: Scaling,
    binning: int,
    side: int,
    mosaic: Tensor,
) -> Tensor:
    """(3, side, side). Rows stay rows, since they have noise of their own."""
    height, width = mosaic.shape
    if 0 in flipped_axes:
        cfa = shift_cfa(cfa, 0, height)[::-1]
    if 1 in flipped_axes:
        cfa = tuple(row[::-1] for row in shift_cfa(cfa, width, 0))
    gains, ceiling = (like(mosaic, each) for each in scaling[:2])
    to_planes = planes_maker(cfa, mosaic.device)
    image = to_planes(mosaic.flip(flipped_axes)[None, None], gains, ceiling, binning)
    patch: Tensor = fill_patch(image[0].permute(1, 2, 0)[:side, :side], side)
    return patch.permute(2, 0, 1)
