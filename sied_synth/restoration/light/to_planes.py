"""From a mosaic to the three planes that the denoiser takes, in torch so that ONNX can hold it."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.frames.cfa import BAYER, MONO, Cfa, colour_index, shift_cfa
from sied_synth.frames.demosaic import REACH, demosaic_weights
from sied_synth.restoration.tiles import Size, extended, mirrored_index

_STRIP_ROWS = 48


def bayer_shift(cfa: Cfa) -> tuple[int, int]:
    """The (x, y) by which a Bayer mosaic is padded, since the denoiser knows only RGGB."""
    return next(((x, y) for x, y in np.ndindex(2, 2) if shift_cfa(cfa, x, y) == BAYER[0]), (0, 0))


class ToPlanes(nn.Module):
    colours: Tensor
    demosaic: Tensor

    def __init__(self, cfa: Cfa, stride: int) -> None:
        super().__init__()
        self.shift, self.period, self.stride = bayer_shift(cfa), len(cfa), stride
        cfa = shift_cfa(cfa, *self.shift)
        colours = np.ones((3, 1, 1)) if cfa == MONO else np.eye(3)[:, colour_index(cfa)]
        self.register_buffer("colours", torch.tensor(colours, dtype=torch.float32)[None])
        self.register_buffer("demosaic", _demosaic_kernel(cfa))

    def forward(
        self, mosaic: Tensor, colour_gains: Tensor, ceiling: Tensor, binning: Size
    ) -> Tensor:
        """(1, 1, H, W) -> noisy, white-balanced camera RGB: padded, and demosaiced or binned."""
        rows, columns = self._padded(mosaic, binning)
        return self._of_rows(mosaic, rows, columns, colour_gains, ceiling, binning)

    def in_strips(
        self, mosaic: Tensor, colour_gains: Tensor, ceiling: Tensor, binning: int
    ) -> Tensor:
        """The same, with next to no memory besides the result's."""
        rows, columns = self._padded(mosaic, binning)
        planes = mosaic.new_empty(1, len(rows) // binning, len(columns) // binning, 3)
        step = math.lcm(_STRIP_ROWS, self.period, binning)
        margin = 2 * self.period if binning == 1 else 0
        for top in range(0, len(rows), step):
            first = max(top - margin, 0)
            some = rows[first : top + step + margin]
            strip = self._of_rows(mosaic, some, columns, colour_gains, ceiling, binning)[0]
            own = strip.permute(1, 2, 0)[top - first :][: step // binning]
            planes[0, top // binning :][: len(own)] = own
        return planes.permute(0, 3, 1, 2)

    def _padded(self, mosaic: Tensor, binning: Size) -> list[Tensor]:
        """The indices of the rows and of the columns."""
        return [
            extended(length, before, self.stride * binning, self.period).to(mosaic.device)
            for length, before in zip(mosaic.shape[2:], self.shift[::-1], strict=True)
        ]

    def _of_rows(
        self,
        mosaic: Tensor,
        rows: Tensor,
        columns: Tensor,
        colour_gains: Tensor,
        ceiling: Tensor,
        binning: Size,
    ) -> Tensor:
        period, (x, y) = self.period, self.shift

        def repeated(tile: Tensor) -> Tensor:
            across = tile.index_select(3, (columns + x) % period)
            return across.index_select(2, (rows + y) % period)

        gains = (self.colours * colour_gains[:, None, None]).amax(dim=1, keepdim=True)
        balanced = mosaic.index_select(2, rows).index_select(3, columns) * repeated(gains)
        sampled = cache(lambda: repeated(self.colours))
        planes = _either(
            binning == 1, lambda: self._demosaiced(balanced), lambda: balanced * sampled()
        )
        planes = _binned(planes, binning)
        means = _either(binning == 1, lambda: planes, lambda: planes / _binned(sampled(), binning))
        return means.clamp_(max=ceiling)

    def _demosaiced(self, mosaic: Tensor) -> Tensor:
        period, (height, width) = self.period, mosaic.shape[2:]
        if period == 1:
            return mosaic.repeat(1, 3, 1, 1)
        for axis, side in ((2, height), (3, width)):  # to whole tiles, and one more all round
            index = torch.arange((side + 3 * period - 1) // period * period) - period
            mosaic = mosaic.index_select(
                axis, mirrored_index(index, side, period).to(mosaic.device)
            )
        tiles = F.conv2d(F.pixel_unshuffle(mosaic, period), self.demosaic)
        return F.pixel_shuffle(tiles, period)[:, :, :height, :width]


def _either(
    condition: bool | Tensor, yes: Callable[[], Tensor], no: Callable[[], Tensor]
) -> Tensor:
    if isinstance(condition, Tensor):  # a traced graph must hold both
        return torch.where(condition, yes(), no())
    return yes() if condition else no()


def _binned(image: Tensor, binning: Size) -> Tensor:
    if not isinstance(binning, Tensor):
        return F.avg_pool2d(image, binning) if binning > 1 else image
    height, width = (side // binning for side in image.shape[2:])
    shape: list[Size] = [1, 3, height, binning, width, binning]
    return image.reshape(shape).mean(dim=(3, 5))


def _demosaic_kernel(cfa: Cfa) -> Tensor:
    """The ISP's demosaic as one 3x3 convolution over whole CFA tiles."""
    period = len(cfa)
    if period == 1:
        return torch.zeros(0)
    kernel = np.zeros((3, period, period, 3 * period, 3 * period), np.float32)
    for y, x in np.ndindex(period, period):
        rows, columns = (slice(period + at - REACH, period + at + REACH + 1) for at in (y, x))
        kernel[:, y, x, rows, columns] = demosaic_weights(cfa)[y, x]
    return F.pixel_unshuffle(torch.from_numpy(kernel).flatten(0, 2)[:, None], period)
