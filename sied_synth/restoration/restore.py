"""Restoring a frame of any size. Tiles have margins and share one latent, so none shows."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.noise.sensor import Sensor
from sied_synth.restoration.checkpoint import Checkpoint, half_precision
from sied_synth.restoration.inputs import GUIDE_REACH, Inputs, guided_inputs, mosaic_inputs
from sied_synth.restoration.light import exposure_of, linear_rgb, signal_of
from sied_synth.restoration.networks import Network

Box = tuple[slice, slice]
LatentOf = Callable[[Network, Tensor], Tensor]

TILE = 1344
_KEPT_BYTES = 700e6


def sampled_latent(network: Network, encoded: Tensor) -> Tensor:
    return network.latent(encoded, torch.Generator().manual_seed(0))


def restore_mosaic(
    frame: Frame,
    sensor: Sensor | None,
    model: Checkpoint,
    tile: int | None = None,
    latent_of: LatentOf = sampled_latent,
) -> Array:
    """(H, W, 3) uint8 sRGB, laid out as the mosaic, at one exposure for the whole frame."""
    network, settings = model.network, model.network.settings
    signal, exposure = signal_of(frame, sensor), exposure_of(frame, sensor)
    (width, height), period = frame.size, frame.period
    if not settings.guide and period != model.run.period:
        raise InputError(
            f"{frame.name} has another kind of mosaic than the model's, {model.run.sensor}."
        )
    if settings.guide:
        gain = settings.amplification or model.run.mean_level / exposure.level
        binning, x, y = min(exposure.binning, width, height), 0, 0
        image = linear_rgb(signal, frame, binning)
        image *= np.float32(gain)

        def prepare(part: Array) -> Inputs:
            return guided_inputs(part, exposure, gain * exposure.level)
    else:
        binning, (x, y) = 1, (side % period for side in frame.origin)  # back to the sensor's phase
        image = signal * np.float32(settings.amplification or 1)

        def prepare(part: Array) -> Inputs:
            return mosaic_inputs(part, period)

    del signal
    rows, columns = image.shape[:2]
    step = 1 if settings.guide else period
    index = [_extended(n, first, network.stride, step) for n, first in ((rows, y), (columns, x))]
    if len(index[0]) > rows or len(index[1]) > columns:
        image = image[index[0]][:, index[1]]
    margin = network.reach + (GUIDE_REACH if settings.guide else 0)
    tile = tile or max(TILE, 5 * margin)
    picture = _tiled(network, image, prepare, tile, margin, latent_of)[
        y : y + rows, x : x + columns
    ]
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
    prepare: Callable[[Array], Inputs],
    tile: int,
    margin: int,
    latent_of: LatentOf,
) -> Array:
    device, stride = next(network.parameters()).device, network.stride
    tiles, whole = list(_tiles(image.shape, tile, margin, stride)), np.s_[0:, 0:]

    def encode(outer: Box) -> list[Tensor]:
        packed, base = (torch.from_numpy(a)[None].to(device) for a in prepare(image[outer]))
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
