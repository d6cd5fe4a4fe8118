"""python -m benchmarks.latent [DATASET] [RUN]: what diffusion adds to a trained model's PSNR."""

import sys
from pathlib import Path

import numpy as np
import torch

import sied_synth as ss
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.metrics import psnr
from sied_synth.restoration.restore import LatentOf, restore_capture

LATENTS: dict[str, LatentOf] = {
    "1 step": lambda network, x: network.latent(x, torch.Generator().manual_seed(0), 1),
    "20 steps": lambda network, x: network.latent(x, torch.Generator().manual_seed(0), 20),
    "constant 0.5": lambda _, x: torch.full_like(x, 0.5),
}

dataset, run = [*sys.argv[1:], *("dataset", "run")[len(sys.argv) - 1 :]]
model = ss.load_checkpoint(run)
scores: dict[tuple[str, str], list[float]] = {}
for pair in open_pairs(Path(dataset)).only(lambda pair: pair.split == "test").pairs:
    low, reference = pair.low(), pair.reference()
    for name, latent_of in LATENTS.items():
        restored = restore_capture(low, model, latent_of=latent_of)
        scores.setdefault((name, pair.band), []).append(psnr(restored, reference))
for (name, band), values in sorted(scores.items()):
    print(f"| {name} | {band} | {np.mean(values):.2f} |")
