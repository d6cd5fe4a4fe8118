"""python -m benchmarks.latent [DATASET] [RUN]: what diffusion adds to a trained model's PSNR.

A latent that has collapsed scores as the constant does.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

import sied_synth as ss
from benchmarks.common import print_head, print_row
from sied_synth.compiled import Array
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.metrics import psnr
from sied_synth.restoration.models.network import Network
from sied_synth.restoration.restore import LatentOf, restore_capture


def sampled(steps: int, network: Network, encoded: Tensor) -> Tensor:
    return network.latent(encoded, torch.Generator().manual_seed(0), steps)


def of_reference(reference: Array, network: Network, encoded: Tensor) -> Tensor:
    """The most that diffusion could give. The reference is fitted to the padded, binned frame."""
    picture = torch.tensor(reference, device=encoded.device).permute(2, 0, 1)[None] / 255
    size = [network.stride * side for side in encoded.shape[2:]]
    return network.true_latent(F.interpolate(picture, size, mode="area"))


dataset, run = [*sys.argv[1:], *("dataset", "run")[len(sys.argv) - 1 :]]
model = ss.load_checkpoint(run)
scores: dict[tuple[str, str], list[float]] = {}
for pair in open_pairs(Path(dataset)).only(lambda pair: pair.split == "test").pairs:
    low, reference = pair.low(), pair.reference()
    latents: dict[str, LatentOf] = {
        "Constant 0.5": lambda _, encoded: torch.full_like(encoded, 0.5),
        "Sampled in 1 step": partial(sampled, 1),
        "Sampled in 20 steps": partial(sampled, 20),
        "The reference's": partial(of_reference, reference),
    }
    for name, latent_of in latents.items():
        restored = restore_capture(low, model, latent_of=latent_of)
        scores.setdefault((pair.band, name), []).append(psnr(restored, reference))
print_head("Band", "Latent", "PSNR")
for (band, name), values in sorted(scores.items()):
    print_row(band, name, f"{np.mean(values):.2f}")
