"""Restoring a 3840x2160 frame with `small`, and fresh-noise crops against the NumPy baseline."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch

import sied_synth as ss
from benchmarks.common import UHD, best_time, command, cost_of, numpy_darken, shoot

_RESTORE = """
import sys, time, sied_synth as ss
model, frame = ss.load_checkpoint(), ss.read_frame(sys.argv[1])
ss.restore(frame.crop(0, 0, 64, 64), model)
start = time.perf_counter()
ss.restore(frame, model)
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def run(folder: Path) -> None:
    shoot(folder, UHD, (100, 3200, 6400, 12800), 3, 2)
    for arguments in (("calibrate",), ("generate", "--no-eta"), ("train", "--steps", 3)):
        command(folder, *arguments)
    print("| Band | Seconds to restore, once loaded | Peak GB |")
    for band in sorted((folder / "dataset/low").iterdir(), reverse=True):
        cost = cost_of(folder, _RESTORE, min(band.iterdir()))
        print(
            f"| {band.name} | {float((folder / 'seconds').read_text()):.2f} | {cost.peak_gb:.2f} |"
        )

    raw = tifffile.memmap(min((folder / "dataset/reference_raw").iterdir()), mode="r")
    dark = tifffile.memmap(folder / "darkframes/6400_0.dng", mode="r")
    picture, mean_dn = (
        cv2.imread(str(min((folder / "dataset/reference").iterdir()))),
        raw.mean() - 512,
    )

    def plain(index: int, side: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = np.random.default_rng(index)
        (x, y), (u, v) = 2 * rng.integers([(3840 - side) // 2, (2160 - side) // 2], size=(2, 2))
        crop, scale = np.s_[y : y + side, x : x + side], 0.045 * 1000 ** rng.random() * 16 / mean_dn
        low = numpy_darken(raw[crop], dark[v : v + side, u : u + side], scale, 16, rng)
        signal = (low - np.float32(512)) / np.float32(16383 - 512)
        return torch.from_numpy(signal)[None], torch.from_numpy(picture[crop].copy()).permute(
            2, 0, 1
        )

    print("| Crop | FreshNoise, ms | NumPy, ms | Ratio |")
    for side in (256, 512, 1024):
        crops = ss.FreshNoise(folder / "dataset", crop=side)
        ours = best_time(lambda c=crops: all(c[index] for index in range(60)), 3) / 60
        theirs = best_time(lambda s=side: all(plain(index, s) for index in range(60)), 2) / 60
        print(f"| {side} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.1f} |")
