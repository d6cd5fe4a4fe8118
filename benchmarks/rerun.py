"""`generate` again on a finished dataset of 2,000 pairs, in three bands.

The frames are small, to save disk and time. A rerun reads no pixels, so their size doesn't matter.
"""

import os
from pathlib import Path

import numpy as np

import sied_synth as ss
from benchmarks.common import command, print_head, print_row

_PAIRS = 2000
_CAMERA = ss.SimulatedCamera(width=128, height=96)


def run(folder: Path) -> None:
    os.environ["SIED_SYNTH_CACHE"] = str(folder / "cache")
    ss.simulate(folder, camera=_CAMERA, isos=(100, 1600), darks=3)
    rng = np.random.default_rng(0)
    for path in list(folder.glob("scenes/*/*")):
        path.unlink()
    for index in range(_PAIRS):
        light = np.kron(rng.uniform(500, 12_000, (12, 16)), np.ones((8, 8)))
        for role, seconds in (("long", 1), ("short", 0.02)):
            frame = _CAMERA.capture(light * seconds, 100, rng, seconds)
            ss.write_dng(frame, folder / f"scenes/{role}/{index}.dng")
    command(folder, "calibrate")
    print_head("Run", "Seconds", "CPU seconds", "Peak GB")
    for name in ("generate", "first rerun", "second rerun"):
        cost = command(folder, "generate", "--no-eta")
        print_row(name, f"{cost.wall_s:.2f}", f"{cost.cpu_s:.2f}", f"{cost.peak_gb:.2f}")
