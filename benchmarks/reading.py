"""`ss.read_frame` against LibRaw, on DNGs in tiles of lossless JPEG."""

from functools import partial
from pathlib import Path

import numpy as np

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import best_time, print_head, print_row
from benchmarks.inputs import compress, scene_light


def run(folder: Path) -> None:
    print_head("Frame", "Ours, ms", "Over LibRaw", "Equal pixels")
    for width, height in ((1456, 1088), (6000, 4000)):
        camera, path = ss.SimulatedCamera(width, height, tail_dof=None), folder / f"{width}.dng"
        frame = camera.capture(scene_light(camera, 7000), 100, np.random.default_rng(0))
        ss.write_dng(frame, path)
        compress(path)
        ours, theirs = (best_time(partial(read, path)) for read in (ss.read_frame, baselines.read))
        equal = np.array_equal(ss.read_frame(path).mosaic, baselines.read(path))
        print_row(f"{width}x{height}", f"{ours * 1e3:.0f}", f"{theirs / ours:.2f}", equal)
