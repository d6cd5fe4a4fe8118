"""Restoring a 3840x2160 frame: the ready model against the previous release's `small`."""

from pathlib import Path

import numpy as np

import sied_synth as ss
from benchmarks.common import command, cost_of, print_head, print_row
from benchmarks.inputs import UHD, scene_light, shoot
from benchmarks.release import previous_release

_RESTORE = """
import sys, time, sied_synth as ss
frame, model = ss.read_frame("dark.dng"), ss.load_checkpoint(sys.argv[1])
profile, seconds = ss.load_profile(sys.argv[2]), []
for _ in range(3):
    start = time.perf_counter()
    ss.restore(frame, model, profile)
    seconds.append(time.perf_counter() - start)
open("seconds", "w").write(str(min(seconds)))
"""


def run(folder: Path) -> None:
    shoot(folder, UHD, (100, 3200, 6400, 12800), 3, 2)
    release = previous_release(folder)
    for line in ("calibrate", "generate --no-eta", "train --preset small --steps 3"):
        command(folder, *line.split(), **release)
    command(folder, "calibrate", "--out", "new-profile")
    print_head("Mean electrons", "Ready, s", "GB", "`small`, s", "GB", "Ready over `small`")
    for mean_e in (15, 1.5, 0.15):
        frame = UHD.capture(scene_light(UHD, mean_e), 6400, np.random.default_rng(0))
        ss.write_dng(frame, folder / "dark.dng")
        figures = []
        for arguments, variables in ((("ready", "new-profile"), {}), (("run", "profile"), release)):
            peak_gb = cost_of(folder, _RESTORE, *arguments, **variables).peak_gb
            figures += [float((folder / "seconds").read_text()), peak_gb]
        print_row(mean_e, *(f"{figure:.2f}" for figure in (*figures, figures[0] / figures[2])))
