"""The paper's losses. Its L1 norms are means here, so that no weight depends on the patch size."""

import torch
from torch import Tensor
from torch.nn import functional as F

HISTOGRAM_BINS, HISTOGRAM_SIGMA, TAU = 64, 0.02, 1e-6


def retinex(feature: Tensor) -> tuple[Tensor, Tensor]:
    """Illumination, the maximum over channels, and reflectance."""
    illumination = feature.amax(dim=1, keepdim=True)
    return illumination, feature / illumination.clamp(min=1e-3)


def illumination_correction(amplified: Tensor, low: Tensor, normal: Tensor) -> Tensor:
    """Eq. 2: the normal-light feature's illumination, with the low-light one's reflectance."""
    illumination, reflectance = retinex(amplified)
    return F.l1_loss(illumination, retinex(normal)[0]) + F.l1_loss(reflectance, retinex(low)[1])


def content_diffusion(predicted: Tensor, x0: Tensor) -> Tensor:
    """Eq. 5."""
    return F.l1_loss(predicted, x0)


def soft_histogram(feature: Tensor) -> Tensor:
    """(B, C, bins), each summing to 1."""
    centres = torch.linspace(0, 1, HISTOGRAM_BINS, device=feature.device)
    distance = (feature.flatten(2)[..., None] - centres) / HISTOGRAM_SIGMA
    weights = torch.exp(-0.5 * distance.square().clamp(max=60)).sum(dim=2)
    return weights / weights.sum(dim=2, keepdim=True)


def colour_consistency(predicted: Tensor, x0: Tensor) -> Tensor:
    """Eq. 6, summed over channels and averaged over the batch."""
    ours, theirs = soft_histogram(predicted), soft_histogram(x0)
    return (ours * torch.log(ours / (theirs + TAU))).sum(dim=(1, 2)).mean()


def content(rebuilt: Tensor, image: Tensor, kind: str = "l1") -> Tensor:
    """A term of Eq. 7. "rmse" is each picture's own, which is nearer to what PSNR scores."""
    if kind == "l1":
        return F.l1_loss(rebuilt, image)
    return ((rebuilt - image).square().mean(dim=(1, 2, 3)) + 1e-8).sqrt().mean()
