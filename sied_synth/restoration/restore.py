"""Restoring a frame of any size. Tiles have margins and share one latent, so none shows."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.restoration.checkpoint import Checkpoint, half_precision
from sied_synth.restoration.models.network import Network
from sied_synth.restoration.models.network_input import Inputs

Box = tuple[slice, slice]
LatentOf = Callable[[Network, Tensor], Tensor]

TILE = 1344  # three tiles span a 4K frame, and one takes under 1 GB
_LEAST_MARGINS = 5  # across a tile, or most of the work would go into margins
_KEPT_BYTES = 700e6  # of encoded tiles; any beyond that are encoded twice


def sampled_latent(network: Network, encoded: Tensor) -> Tensor:
    return network.latent(encoded, torch.Generator().manual_seed(0))


def restore_capture(
    capture: Capture,
    model: Checkpoint,
    tile: int | None = None,
    latent_of: LatentOf = sampled_latent,
) -> Array:
    """(H, W, 3) uint8 sRGB, laid out as the mosaic, at one exposure for the whole frame."""
    network, (height, width) = model.network, capture.values.shape
    whole = network.input.whole_frame(capture, model.run.mean_level)
    image, binning, (rows, columns) = whole.image, whole.binning, whole.image.shape[:2]
    x, y = (side % whole.period for side in whole.origin)  # padded back to the sensor's phase
    row_index = _extended(rows, y, network.stride, whole.period)
    column_index = _extended(columns, x, network.stride, whole.period)
    if len(row_index) > rows or len(column_index) > columns:
        image = image[row_index][:, column_index]
    inputs_of = whole.inputs_of
    del whole  # so that the unpadded image is freed
    tile = tile or max(TILE, _LEAST_MARGINS * network.reach)
    picture = _tiled(network, image, inputs_of, tile, latent_of)[y : y + rows, x : x + columns]
    if not np.isfinite(picture).all():
        raise InputError(
            f"The model gives values that are not finite for {capture.tags.name}. It is damaged, "
            "or its training diverged: train it again."
        )
    if binning > 1:
        picture = cv2.resize(picture, None, fx=binning, fy=binning, interpolation=cv2.INTER_CUBIC)
        picture = np.pad(picture, ((0, height % binning), (0, width % binning), (0, 0)), "edge")
    return np.asarray(cv2.convertScaleAbs(np.maximum(picture, 0, out=picture), alpha=255))


def _extended(length: int, before: int, stride: int, period: int) -> Array:
    """Indices that pad a side to a multiple of `stride`, by mirroring whole CFA tiles."""
    index = np.arange(-before, -(-(length + before) // stride) * stride - before)
    tiles = length // period
    tile = index // period % (2 * tiles)
    mirrored = np.minimum(tile, 2 * tiles - 1 - tile) * period + index % period
    return np.where((index >= 0) & (index < length), index, mirrored)


def _tiles(
    shape: tuple[int, ...], tile: int, margin: int, stride: int
) -> Iterator[tuple[Box, Box]]:
    """Each tile's own part of the picture, and that with its margin."""
    margin = -(-margin // stride) * stride
    sides = []
    for length in shape[:2]:
        size = -(-length // -(-length // tile) // stride) * stride
        own = (slice(start, min(start + size, length)) for start in range(0, length, size))
        sides.append(
            [(s, slice(max(s.start - margin, 0), min(s.stop + margin, length))) for s in own]
        )
    for (rows, all_rows), (columns, all_columns) in product(*sides):
        yield (rows, columns), (all_rows, all_columns)


def _within(own: Box, outer: Box, stride: int = 1) -> Box:
    rows, columns = (
        slice((a.start - b.start) // stride, (a.stop - b.start) // stride)
        for a, b in zip(own, outer, strict=True)
    )
    return rows, columns


@torch.inference_mode()
def _tiled(
    network: Network,
    image: Array,
    inputs_of: Callable[[Array], Inputs],
    tile: int,
    latent_of: LatentOf,
) -> Array:
    device, stride = next(network.parameters()).device, network.stride
    tiles, whole = list(_tiles(image.shape, tile, network.reach, stride)), np.s_[0:, 0:]

    def encode(outer: Box) -> list[Tensor]:
        packed, base = (torch.from_numpy(a)[None].to(device) for a in inputs_of(image[outer]))
        return [base, *network.encode(packed.contiguous(memory_format=torch.channels_last))]

    picture = np.empty((*image.shape[:2], 3), np.float32)
    with torch.autocast(device.type, torch.bfloat16, enabled=half_precision(device)):
        kept, used, encoded = {}, 0, None
        for index, (own, outer) in enumerate(tiles):
            *features, last = encode(outer)
            if encoded is None:
                encoded = last.new_empty(1, last.shape[1], *(n // stride for n in image.shape[:2]))
            encoded[0, :, *_within(own, whole, stride)] = last[0, :, *_within(own, outer, stride)]
            used += sum(feature.nbytes for feature in features)
            if used < _KEPT_BYTES or index == len(tiles) - 1:  # the others are encoded again
                kept[index] = features
        assert encoded is not None
        latent = latent_of(network, encoded)
        for index, (own, outer) in reversed(list(enumerate(tiles))):
            base, *skips = kept.pop(index, None) or encode(outer)[:-1]
            part = network.decode(latent[..., *_within(outer, whole, stride)], skips, base)
            picture[own] = part[0, :, *_within(own, outer)].permute(1, 2, 0).cpu().numpy()
    return picture
