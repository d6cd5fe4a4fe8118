"""Train a RAW-to-RAW denoiser of your own with `SensorNoise`, which makes noise on the GPU.

It needs no dataset. Put your own linear mosaics in place of `random_light`.

    python examples/train_with_sensor_noise.py sony-a7s2 2000
"""

import sys

import torch
from torch import Tensor, nn

import sied_synth as ss

profile = ss.load_profile(sys.argv[1] if len(sys.argv) > 1 else "sony-a7s2")
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 2000
device = "cuda" if torch.cuda.is_available() else "cpu"
figures, white_e = profile.isos[-1], 20.0  # the highest ISO, and the brightest pixel's electrons
black_dn = sum(figures.black_dn) / len(figures.black_dn)

torch.manual_seed(0)
network = nn.Sequential(
    nn.PixelUnshuffle(2),
    nn.Conv2d(4, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 4, 3, padding=1),
    nn.PixelShuffle(2),
).to(device)
optimiser = torch.optim.Adam(network.parameters(), 2e-3)


def random_light(count: int) -> Tensor:
    """(count, 1, 64, 64) from 0 to 1: smooth shapes."""
    coarse = torch.rand(count, 1, 6, 6, device=device) ** 2
    return nn.functional.interpolate(coarse, size=64, mode="bilinear")


def recorded(light: Tensor, camera: ss.SensorNoise) -> Tensor:
    """What the camera gives for that light, back in the light's units."""
    frames_dn = camera(light * white_e, iso=figures.iso)
    return (frames_dn - black_dn) / (figures.gain_dn_per_e * white_e)


training_camera = ss.SensorNoise(profile, split="train")
for _ in range(steps):
    clean = random_light(8)
    loss = (network(recorded(clean, training_camera)) - clean).abs().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

with torch.no_grad():
    clean = random_light(32)
    noisy = recorded(clean, ss.SensorNoise(profile, split="test"))
    before, after = (
        -10 * (x.clamp(0, 1) - clean).square().mean().log10() for x in (noisy, network(noisy))
    )
print(f"RAW PSNR: {before:.1f} dB noisy, {after:.1f} dB denoised")
