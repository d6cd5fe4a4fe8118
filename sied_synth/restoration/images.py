"""Operations on (H, W) or (H, W, C) float32 images that are NumPy arrays or torch tensors.

A network's input is written once with these. OpenCV makes it in a loader, and torch on a GPU.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.synthesis.sensor_noise import sent

Image = Any
"""An array or a tensor. A result is of the same kind, and on the same device."""
_Filter = Callable[[Array], Any]
_TOE = 0.0031308  # where the sRGB curve's straight part ends


def like(image: Image, values: Array) -> Image:
    """An array as the kind that `image` is."""
    if isinstance(image, Tensor):
        return sent(torch.tensor(values), image.device)
    return values


def blurred(image: Image, sigma: float) -> Image:
    side = 2 * int(3 * sigma + 0.5) + 1

    def blur(width: int) -> _Filter:
        return lambda a: cv2.GaussianBlur(a, (width, side), sigma, borderType=cv2.BORDER_REFLECT)

    return _separably(image, blur(1), blur(1)) if isinstance(image, Tensor) else blur(side)(image)


def box_blurred(image: Image, width: int, height: int, border: int) -> Image:
    def blur(*size: int) -> _Filter:
        return lambda array: cv2.blur(array, size, borderType=border)

    if isinstance(image, Tensor):
        return _separably(image, blur(1, height), blur(1, width))
    return blur(width, height)(image)


def _separably(image: Tensor, down: _Filter, across: _Filter) -> Tensor:
    """`down` and `across` filter an array's columns. On the identity, that gives their matrices.

    So the device applies OpenCV's own weights, at the borders too.
    """
    rows, columns = (
        like(image, filtered(np.eye(length, dtype=np.float32)))
        for filtered, length in ((down, image.shape[0]), (across, image.shape[1]))
    )
    planes: Tensor = rows @ image.movedim((0, 1), (-2, -1)) @ columns.T
    return planes.movedim((-2, -1), (0, 1))


def halved(image: Image) -> Image:
    """Its sides are even."""
    if isinstance(image, Tensor):
        return image.reshape(len(image) // 2, 2, -1, 2, *image.shape[2:]).mean(dim=(1, 3))
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def binned_shape(shape: tuple[int, ...], binning: int) -> tuple[int, int]:
    return max(shape[0] // binning, 1), max(shape[1] // binning, 1)


def transformed(image: Image, matrix: Array) -> Image:
    """Each pixel's colour times a float32 matrix. One of a single row gives an (H, W) image."""
    if isinstance(image, Tensor):
        return (image @ like(image, matrix).T).squeeze(2)
    return cv2.transform(image, matrix)


def to_srgb(linear: Image) -> Image:
    """The sRGB curve without rounding. OpenCV's power is faster than NumPy's."""
    linear = linear.clip(0, 1)
    if isinstance(linear, Tensor):
        return torch.minimum(12.92 * linear, 1.055 * linear.clip(_TOE) ** (1 / 2.4) - 0.055)
    curved = cv2.pow(np.maximum(linear, _TOE), 1 / 2.4).reshape(linear.shape)
    return np.minimum(12.92 * linear, 1.055 * curved - 0.055)


def flipped(image: Image, axes: tuple[int, ...]) -> Image:
    return image.flip(axes) if isinstance(image, Tensor) else np.flip(image, axes)


def permuted(image: Image, *axes: int) -> Image:
    return image.permute(axes) if isinstance(image, Tensor) else image.transpose(axes)


def joined(planes: Sequence[Image]) -> Image:
    """Along the first axis."""
    return torch.cat(list(planes)) if isinstance(planes[0], Tensor) else np.concatenate(planes)


def pack(image: Image, cell: int) -> Image:
    """(H, W) or (H, W, C) -> (C x cell^2, H / cell, W / cell), in `pixel_unshuffle`'s order."""
    height, width = image.shape[0] // cell, image.shape[1] // cell
    cells = image.reshape(height, cell, width, cell, -1)
    return permuted(cells, 4, 1, 3, 0, 2).reshape(-1, height, width)


def fill_patch(image: Image, side: int, period: int = 1) -> Image:
    """A frame smaller than a patch is repeated: mirrored, unless that would upset a mosaic."""
    if image.shape[:2] == (side, side):
        return image
    rows, columns = (
        np.pad(np.arange(length), (0, side - length), "wrap" if period > 1 else "symmetric")
        for length in image.shape[:2]
    )
    return image[like(image, rows)][:, like(image, columns)]
