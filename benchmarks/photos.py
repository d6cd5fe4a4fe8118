"""`generate --photos` on 5,000 pictures of 640x480: against a plain script, and for its memory."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from benchmarks.common import Cost, command, cost_of, print_head, print_row

_PICTURES = int(os.environ.get("SIED_BENCHMARK_COUNT", 5000))
_SIZE = 640, 480  # as most of COCO's
_OURS = "generate --profile sony-a7s2 --photos"
_PLAIN = "import sys; from benchmarks.baselines import photos; photos(*sys.argv[1:])"


def write_pictures(folder: Path, count: int) -> None:
    """Different parts of the photographs that scikit-image bundles, as JPEG."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    originals = data.astronaut(), data.coffee(), data.chelsea(), data.rocket()
    for index in range(count):
        top, left, bottom, right = rng.integers(1, 60, 4)
        part = originals[index % len(originals)][top:-bottom, left:-right, ::-1]
        cv2.imwrite(str(folder / f"{index:05}.jpg"), cv2.resize(part, _SIZE))


def run(folder: Path) -> None:
    few = max(_PICTURES // 10, 2)
    write_pictures(folder / "all", _PICTURES)
    write_pictures(folder / "few", few)

    def timed(name: str, arguments: str | None) -> Cost:
        shutil.rmtree(folder / "dataset", ignore_errors=True)
        os.sync()  # or an earlier run's writing is timed too
        if arguments:
            cost = command(folder, *arguments.split())
        else:
            cost = cost_of(folder, _PLAIN, "all", "dataset")
        print_row(name, f"{cost.wall_s:.1f}", f"{cost.cpu_s:.1f}", f"{cost.peak_gb:.2f}")
        return cost

    command(folder, *f"{_OURS} few".split())  # compiles the kernels
    print_head("Run", "Seconds", "CPU seconds", "Peak GB")
    plain = timed(f"plain script, {_PICTURES} pictures", None)
    small = timed(f"generate, {few} pictures", f"{_OURS} few")
    ours = timed(f"generate, {_PICTURES} pictures", f"{_OURS} all")
    print_head("Ratio", "Value")
    print_row("The plain script over generate", f"{plain.wall_s / ours.wall_s:.2f}")
    print_row(f"Time, {_PICTURES} pictures over {few}", f"{ours.wall_s / small.wall_s:.2f}")
    print_row(f"Memory, {_PICTURES} pictures over {few}", f"{ours.peak_gb / small.peak_gb:.2f}")
