"""Restoring a 3840x2160 frame with the ready model and with `small`, and fresh-noise crops."""

from functools import partial
from pathlib import Path

import cv2

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import best_time, command, cost_of, print_head, print_row
from benchmarks.inputs import UHD, shoot

_RESTORE = """
import sys, time, sied_synth as ss
model, frame = ss.load_checkpoint(sys.argv[2]), ss.read_frame(sys.argv[1])
profile = ss.load_checkpoint("run").profile
ss.restore(frame.crop(0, 0, 64, 64), model, profile)
start, cpu = time.perf_counter(), time.process_time()
ss.restore(frame, model, profile)
open("seconds", "w").write(f"{time.perf_counter() - start:.2f} {time.process_time() - cpu:.2f}")
"""


def run(folder: Path) -> None:
    shoot(folder, UHD, (100, 3200, 6400, 12800), 3, 2)
    for line in ("calibrate", "generate --no-eta", "train --preset small --steps 3"):
        command(folder, *line.split())
    print_head("Band", "Model", "Seconds, once loaded", "CPU seconds", "Peak GB")
    for band in sorted((folder / "dataset/low").iterdir(), reverse=True):
        for name, checkpoint in (("ready", "ready"), ("small", "run")):
            cost = cost_of(folder, _RESTORE, min(band.iterdir()), checkpoint)
            seconds = (folder / "seconds").read_text().split()
            print_row(band.name, name, *seconds, f"{cost.peak_gb:.2f}")

    raw = baselines.read(min((folder / "dataset/reference_raw").iterdir()))
    dark = baselines.read(folder / "darkframes/6400_0.dng")
    picture = cv2.imread(str(min((folder / "dataset/reference").iterdir())))
    print_head("Crop", "FreshNoise, ms", "NumPy, ms", "Ratio")
    for side in (256, 512, 1024):
        crops = ss.FreshNoise(folder / "dataset", crop=side, length=60)
        plain = partial(baselines.fresh_crop, raw, dark, picture, raw.mean() - 512, side)
        ours = best_time(partial(all, crops), 3) / 60
        theirs = best_time(lambda crop=plain: all(map(crop, range(60))), 3) / 60
        print_row(side, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / ours:.1f}")
