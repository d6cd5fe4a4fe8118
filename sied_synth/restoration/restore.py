"""Restoring a frame of any size. Tiles have margins and share one latent, so none shows."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.restoration.checkpoint import Checkpoint
from sied_synth.restoration.light.inference import denoise
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.measuring.frame import corrected
from sied_synth.restoration.models.network import Network
from sied_synth.restoration.models.network_input import Inputs
from sied_synth.restoration.models.precision import full_precision, half_precision
from sied_synth.restoration.tiles import Box, extended, tiles_of, within

LatentOf = Callable[[Network, Tensor], Tensor]

TILE = 1344  # three tiles span a 4K frame, and one takes under 1 GB
_LEAST_MARGINS = 5  # across a tile, or most of the work would go into margins
_KEPT_BYTES = 700e6  # of encoded tiles; any beyond that are encoded twice


def light_network(model: Checkpoint, needed_by: str) -> LightNetwork:
    if not isinstance(model.network, LightNetwork):
        raise InputError(
            f"{needed_by} needs a light model, and this is the {model.run.recipe.settings.model} "
            "model, which makes its picture without a denoised mosaic. Give --checkpoint ready, "
            "or train with --preset light."
        )
    return model.network


def sampled_latent(network: Network, encoded: Tensor) -> Tensor:
    return network.latent(encoded, torch.Generator().manual_seed(0))


def restore_capture(
    capture: Capture,
    model: Checkpoint,
    tile: int | None = None,
    latent_of: LatentOf = sampled_latent,
    fast: bool | None = None,
) -> Array:
    """(H, W, 3) uint8 sRGB, laid out as the mosaic, at one exposure for the whole frame.

    The `fast` form of the paper's networks computes in bfloat16 wherever that loses nothing. It is
    the default on a GPU that has bfloat16. The plain form is float32 throughout.
    """
    network, (height, width) = model.network, capture.values.shape
    if isinstance(network, LightNetwork):
        return denoise(capture, network, tile).picture()
    assert isinstance(network, Network)
    whole = network.input.whole_frame(corrected(capture), model.run.mean_level)
    image, binning, (rows, columns) = whole.image, whole.binning, whole.image.shape[:2]
    x, y = (side % whole.period for side in whole.origin)  # padded back to the sensor's phase
    row_index, column_index = (
        extended(length, before, network.stride, whole.period).numpy()
        for length, before in ((rows, y), (columns, x))
    )
    if len(row_index) > rows or len(column_index) > columns:
        image = image[row_index][:, column_index]
    inputs_of = whole.inputs_of
    del whole  # so that the unpadded image is freed
    tile = tile or max(TILE, _LEAST_MARGINS * network.reach)
    device = next(network.parameters()).device
    fast = half_precision(device) if fast is None else fast
    with torch.autocast(device.type, torch.bfloat16) if fast else full_precision(device):
        picture = _tiled(network, image, inputs_of, tile, latent_of)[y : y + rows, x : x + columns]
    if not picture.sum().isfinite():
        raise InputError(
            f"The model gives values that are not finite for {capture.tags.name}. It is damaged, "
            "or its training diverged: train it again."
        )
    if binning > 1:
        small, rest = picture.cpu().numpy(), ((0, height % binning), (0, width % binning), (0, 0))
        large = cv2.resize(small, None, fx=binning, fy=binning, interpolation=cv2.INTER_CUBIC)
        picture = torch.from_numpy(np.pad(large, rest, "edge"))
    # It is rounded where it lies, so only a quarter of the bytes leave a GPU.
    return picture.clamp_(0, 1).mul_(255).round_().byte().cpu().numpy()


@torch.no_grad()  # under inference_mode, autocast would convert the weights at every sampling step
def _tiled(
    network: Network,
    image: Array,
    inputs_of: Callable[[Array], Inputs],
    tile: int,
    latent_of: LatentOf,
) -> Tensor:
    """(H, W, 3) float32 sRGB, on the network's device."""
    device, stride = next(network.parameters()).device, network.stride
    tiles, whole = list(tiles_of(image.shape, tile, network.reach, stride)), np.s_[0:, 0:]

    def encode(outer: Box) -> list[Tensor]:
        packed, base = (torch.from_numpy(a)[None].to(device) for a in inputs_of(image[outer]))
        return [base, *network.encode(packed.contiguous(memory_format=torch.channels_last))]

    picture = torch.empty((*image.shape[:2], 3), device=device)
    kept, used, encoded = {}, 0, None
    for index, (own, outer) in enumerate(tiles):
        *features, last = encode(outer)
        if encoded is None:
            encoded = last.new_empty(1, last.shape[1], *(n // stride for n in image.shape[:2]))
        encoded[0, :, *within(own, whole, stride)] = last[0, :, *within(own, outer, stride)]
        used += sum(feature.nbytes for feature in features)
        if used < _KEPT_BYTES or index == len(tiles) - 1:  # the others are encoded again
            kept[index] = features
    assert encoded is not None
    latent = latent_of(network, encoded)
    for index, (own, outer) in reversed(list(enumerate(tiles))):
        base, *skips = kept.pop(index, None) or encode(outer)[:-1]
        part = network.decode(latent[..., *within(outer, whole, stride)], skips, base)
        picture[own] = part[0, :, *within(own, outer)].permute(1, 2, 0)
    return picture
