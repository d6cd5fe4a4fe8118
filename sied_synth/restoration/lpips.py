"""LPIPS, the perceptual distance of Zhang et al. (CVPR 2018).

Scores on different backbones can't be compared, so a scorer always says which one it has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from sied_synth.compiled import Array
from sied_synth.errors import InputError

ALEXNET_FILE = "alexnet-owt-7be5be79.pth"
"""torchvision's ImageNet weights, which it and the `lpips` package keep in torch's cache."""
VGG_REPOSITORY = "timm/vgg16.tv_in1k"
_TILE = 1024
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(NamedTuple):
    """The layers up to one of the five features that are compared."""

    pooling: int | None
    """The side of the max pooling that comes first."""
    convolutions: tuple[int, ...]
    """Their indices in torchvision's `features`."""
    stride: int = 1
    padding: int = 1


@dataclass(frozen=True)
class Backbone:
    name: str
    note: str
    blocks: tuple[Block, ...]
    least_side: int
    """Of a picture that leaves the last block a pixel."""
    weights: Callable[[], dict[str, Tensor]]


def alexnet_path() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", ALEXNET_FILE)


def _alexnet_weights() -> dict[str, Tensor]:
    return dict(torch.load(alexnet_path(), map_location="cpu", weights_only=True))


def _vgg_weights() -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(VGG_REPOSITORY, "model.safetensors"))


ALEXNET = Backbone(
    "alex",
    "LPIPS is on AlexNet, its usual backbone.",
    (
        Block(None, (0,), stride=4, padding=2),
        Block(3, (3,), padding=2),
        Block(3, (6,)),
        Block(None, (8,)),
        Block(None, (10,)),
    ),
    31,
    _alexnet_weights,
)
VGG = Backbone(
    "vgg",
    "LPIPS is on VGG-16, and can't be compared with AlexNet's. For AlexNet, put torchvision's "
    f"{ALEXNET_FILE} into torch's cache, as docs/paper-model.md shows.",
    (
        Block(None, (0, 2)),
        Block(2, (5, 7)),
        Block(2, (10, 12, 14)),
        Block(2, (17, 19, 21)),
        Block(2, (24, 26, 28)),
    ),
    16,
    _vgg_weights,
)


class Lpips:
    """On AlexNet where torch's cache holds it, and else on VGG-16, which is downloaded once."""

    def __init__(self, device: torch.device) -> None:
        """Raises the hub's or torch's own error where the weights can't be had."""
        self.backbone = ALEXNET if alexnet_path().exists() else VGG
        self._weights = {
            key: value.to(device)
            for key, value in self.backbone.weights().items()
            if key.startswith("features")
        }
        heads = distribution("torchmetrics").locate_file(
            f"torchmetrics/functional/image/lpips_models/{self.backbone.name}.pth"
        )
        self._heads = torch.load(Path(str(heads)), map_location=device, weights_only=True)
        self._device = device

    @torch.inference_mode()
    def __call__(self, pictures: list[Array], reference: Array) -> list[float]:
        """Pictures over 1024 pixels a side are scored in tiles, to bound the memory."""
        if min(reference.shape[:2]) < self.backbone.least_side:
            raise InputError(
                f"LPIPS needs pictures of at least {self.backbone.least_side} pixels a side, and "
                f"one is {reference.shape[1]}x{reference.shape[0]}. Pass --no-lpips."
            )
        total = torch.zeros(len(pictures), device=self._device)
        edges = [np.linspace(0, n, -(-n // _TILE) + 1).astype(int) for n in reference.shape[:2]]
        for top, bottom in pairwise(edges[0]):
            for left, right in pairwise(edges[1]):
                stack = np.stack([each[top:bottom, left:right] for each in (*pictures, reference)])
                total += self._distances(
                    torch.from_numpy(stack).to(self._device).permute(0, 3, 1, 2)
                ) * int(stack[0].size)
        return [float(each) / reference.size for each in total]

    def _distances(self, pictures: Tensor) -> Tensor:
        mean, deviation = torch.tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION], device=self._device)
        x, distance = (pictures / 255 - mean[:, None, None]) / deviation[:, None, None], []
        for index, block in enumerate(self.backbone.blocks):
            x = F.max_pool2d(x, block.pooling, 2) if block.pooling else x
            for layer in block.convolutions:
                weight, bias = (
                    self._weights[f"features.{layer}.{key}"] for key in ("weight", "bias")
                )
                x = F.conv2d(x, weight, bias, block.stride, block.padding).relu_()
            unit = x / (x.norm(dim=1, keepdim=True) + 1e-10)
            head = self._heads[f"lin{index}.model.1.weight"]
            distance.append(F.conv2d((unit[:-1] - unit[-1:]).square_(), head).mean(dim=(1, 2, 3)))
        return torch.stack(distance).sum(dim=0)
