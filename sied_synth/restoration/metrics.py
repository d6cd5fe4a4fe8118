"""Scores of 8-bit sRGB pictures, and the classical baseline."""

from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.isp import develop

_BLURS = 0.4 * 2 ** (np.arange(24) / 3)  # up to 81 pixels
_MOST_DB, _STRIP_ROWS = 100.0, 64


def psnr(picture: Array, reference: Array) -> float:
    return min(
        float(cv2.PSNR(np.ascontiguousarray(picture), np.ascontiguousarray(reference))), _MOST_DB
    )


def ssim(picture: Array, reference: Array) -> float:
    """As the paper scores it: a Gaussian window of 11 pixels and sigma 1.5, on R, G and B.

    It gives what scikit-image's `structural_similarity` does, with OpenCV's faster filter.
    """

    def local_mean(values: Array) -> Array:
        return np.asarray(cv2.GaussianBlur(values, (11, 11), 1.5)[5:-5, 5:-5])

    if min(reference.shape[:2]) < 11:
        raise InputError("SSIM needs pictures of at least 11 pixels a side.")
    total, c1, c2 = 0.0, (0.01 * 255) ** 2, (0.03 * 255) ** 2
    for top in range(0, len(reference) - 10, _STRIP_ROWS):
        a, b = (x[top : top + _STRIP_ROWS + 10].astype(np.float32) for x in (picture, reference))
        mean_a, mean_b = local_mean(a), local_mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
        each = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
        total += float(each.sum(dtype=float))
    return total / reference[5:-5, 5:-5].size


def blurred(image: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is made at lower resolution, so its cost doesn't grow."""
    step = int(min(sigma / 4, min(image.shape[:2]) / 4))
    if step < 2:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))
    height, width = image.shape[:2]
    small = cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), sigma / step, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR))


def developed(linear: Array) -> Array:
    return develop(np.moveaxis(linear, 2, 0), np.eye(3, dtype=np.float32))


def classical(linear: Array, reference: Array) -> Array:
    """The Gaussian blur that scores best on this very picture, which no real method could know."""
    scores: dict[int, float] = {}
    best, best_index = linear, 0

    def score(index: int) -> float:
        nonlocal best, best_index
        picture = developed(blurred(linear, _BLURS[index]))
        scores[index] = psnr(picture, reference)
        if scores[index] >= scores[best_index]:
            best, best_index = picture, index
        return scores[index]

    for index in range(0, len(_BLURS), 3):  # each octave, and then the steps beside the best
        if score(index) < scores[best_index] - 1:
            break
    for index in range(max(best_index - 2, 0), best_index + 3):
        if index not in scores:
            score(index)
    return best


class Lpips:
    """Zhang et al. (CVPR 2018) on VGG-16. Its scores can't be compared with AlexNet's."""

    BACKBONE = "timm/vgg16.tv_in1k"
    _LAYERS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
    _TILE = 1024

    def __init__(self, device: torch.device) -> None:
        """Raises OSError or ImportError where the weights can't be had."""
        from huggingface_hub import hf_hub_download

        backbone = load_file(hf_hub_download(self.BACKBONE, "model.safetensors"))
        self._weights = {
            key: value.to(device) for key, value in backbone.items() if key.startswith("features")
        }
        heads = distribution("torchmetrics").locate_file(
            "torchmetrics/functional/image/lpips_models/vgg.pth"
        )
        self._heads = torch.load(Path(str(heads)), map_location=device, weights_only=True)
        self._device = device

    @torch.inference_mode()
    def __call__(self, pictures: list[Array], reference: Array) -> list[float]:
        """Pictures over 1024 pixels a side are scored in tiles, to bound the memory."""
        total = torch.zeros(len(pictures), device=self._device)
        edges = [
            np.linspace(0, n, -(-n // self._TILE) + 1).astype(int) for n in reference.shape[:2]
        ]
        for top, bottom in pairwise(edges[0]):
            for left, right in pairwise(edges[1]):
                stack = np.stack([each[top:bottom, left:right] for each in (*pictures, reference)])
                total += self._distances(
                    torch.from_numpy(stack).to(self._device).permute(0, 3, 1, 2)
                ) * int(stack[0].size)
        return [float(each) / reference.size for each in total]

    def _distances(self, pictures: Tensor) -> Tensor:
        mean, deviation = torch.tensor(
            [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=self._device
        )
        x, distance = (pictures / 255 - mean[:, None, None]) / deviation[:, None, None], []
        for block, layers in enumerate(self._LAYERS):
            x = F.max_pool2d(x, 2) if block else x
            for layer in layers:
                weight, bias = (
                    self._weights[f"features.{layer}.{key}"] for key in ("weight", "bias")
                )
                x = F.conv2d(x, weight, bias, padding=1).relu_()
            unit = x / (x.norm(dim=1, keepdim=True) + 1e-10)
            head = self._heads[f"lin{block}.model.1.weight"]
            distance.append(F.conv2d((unit[:-1] - unit[-1:]).square_(), head).mean(dim=(1, 2, 3)))
        return torch.stack(distance).sum(dim=0)
