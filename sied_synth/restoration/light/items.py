"""Training items for the light model, from a user's dataset or real pairs."""

import numpy as np
import torch

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, shift_cfa
from sied_synth.restoration.data.crops import Crop, Crops
from sied_synth.restoration.light.inputs import binning_for, mosaic_share, scaling_of
from sied_synth.restoration.light.planes import MID_GREY
from sied_synth.restoration.light.shots import draw_shot
from sied_synth.restoration.light.to_planes import ToPlanes
from sied_synth.restoration.measuring.frame import denoisable, signal_of
from sied_synth.restoration.models.network_input import fill_patch

# This share of items is a reference shot by a random camera, in other colours. Without them a few
# scenes are learnt by heart, and what the ready model knows is forgotten.
_OTHER_CAMERAS = 0.35


def training_item(
    crops: Crops, side: int, with_normal: bool, rng: np.random.Generator, *, augment: bool
) -> dict[str, Array]:
    if augment and rng.random() < _OTHER_CAMERAS:
        crop = crops.draw(rng, lambda _: 2 * side)
        picture = np.pad(crop.reference, [(0, side), (0, side), (0, 0)], "symmetric")
        height, width = (max(length, side) for length in crop.reference.shape[:2])
        return draw_shot(picture[:height, :width], side, rng)
    crop = crops.draw(rng, lambda frame: side * binning_for(frame.noise, frame.period))
    return _item(crop, side, rng if augment else None)


def _item(crop: Crop, side: int, rng: np.random.Generator | None) -> dict[str, Array]:
    low, reference, isp = crop.low, crop.reference_raw, crop.low.isp
    noisy_dn, law, _ = denoisable(low, isp)
    # The reference sets the exposure, so the network learns only to denoise.
    dimming = crop.exposure.level / crop.reference_level
    clean_dn = signal_of(reference, reference.isp) * np.float32(
        dimming * low.span_dn / reference.span_dn
    )
    level = crop.exposure.level / mosaic_share(isp)
    binning = binning_for(crop.exposure.noise, crop.exposure.period, min(noisy_dn.shape))
    scaling = scaling_of(level * low.span_dn, law, isp, binning)
    mosaics, cfa = np.stack([noisy_dn, clean_dn]), isp.cfa
    if rng:
        mosaics, cfa = _flipped(mosaics, cfa, rng)
    to_planes, gains, ceiling = ToPlanes(cfa, 1), *map(torch.from_numpy, scaling[:2])

    def planes(mosaic: Array) -> Array:
        image = to_planes(torch.from_numpy(mosaic.copy())[None, None], gains, ceiling, binning)
        patch = image[0].permute(1, 2, 0).numpy()[:side, :side]
        return np.moveaxis(fill_patch(patch, side), 2, 0)

    return {
        "planes": planes(mosaics[0]),
        "clean": planes(mosaics[1]),
        "conditions": scaling.conditions,
        "to_srgb": isp.matrix * np.float32(level / dimming / MID_GREY),
        "noise": np.array(crop.exposure.noise / binning, np.float32),
    }


def _flipped(mosaics: Array, cfa: Cfa, rng: np.random.Generator) -> tuple[Array, Cfa]:
    """Rows stay rows, since they have noise of their own."""
    height, width = mosaics.shape[1:]
    if rng.random() < 0.5:
        mosaics, cfa = mosaics[:, ::-1], shift_cfa(cfa, 0, height)[::-1]
    if rng.random() < 0.5:
        mosaics, cfa = mosaics[..., ::-1], tuple(row[::-1] for row in shift_cfa(cfa, width, 0))
    return mosaics, cfa
