"""Train a RAW-to-RAW denoiser of your own on `FreshNoise`, and score it on the test split.

sied-synth generate --profile sony-a7s2 --photos photos --amplification 100-300
python examples/train_with_fresh_noise.py dataset 2000
"""

import sys

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

import sied_synth as ss

dataset = sys.argv[1] if len(sys.argv) > 1 else "dataset"
steps, batch_size = int(sys.argv[2]) if len(sys.argv) > 2 else 2000, 8

torch.manual_seed(0)
network = nn.Sequential(
    nn.Conv2d(4, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 4, 3, padding=1),
)
optimiser = torch.optim.Adam(network.parameters(), 2e-3)


def amplified(batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """The noisy planes and their target, both at the reference's brightness."""
    ratio = batch["amplification"].view(-1, 1, 1, 1)
    return batch["low"] * ratio, batch["clean"] * ratio


crops = ss.FreshNoise(dataset, crop=64, length=steps * batch_size, packed=True)
for batch in DataLoader(crops, batch_size):
    noisy, clean = amplified(batch)
    loss = (network(noisy) - clean).abs().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

before, after = [], []
with torch.no_grad():
    for batch in DataLoader(ss.Pairs(dataset, split="test", packed=True)):
        noisy, clean = amplified(batch)
        for scores, result in ((before, noisy), (after, network(noisy))):
            scores.append(-10 * (result.clamp(0, 1) - clean).square().mean().log10().item())
print(
    f"RAW PSNR: {sum(before) / len(before):.1f} dB noisy, {sum(after) / len(after):.1f} dB denoised"
)
