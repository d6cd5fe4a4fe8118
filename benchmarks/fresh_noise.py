"""`FreshNoise` against the NumPy form that gives the same keys, on one thread."""

import os
from functools import partial
from pathlib import Path

import cv2

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import best_time, print_head, print_row
from benchmarks.inputs import UHD, shoot

_ITEMS = int(os.environ.get("SIED_BENCHMARK_COUNT", 10_000))  # the default epoch
_PLAIN_ITEMS = min(_ITEMS, 500)  # it keeps nothing from one item to the next


def run(folder: Path) -> None:
    shoot(folder, UHD, (100, 1600, 2000, 6400), 3, 2)
    ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")
    dataset = folder / "dataset"
    ss.generate(folder / "scenes", folder / "profile", dataset, test_fraction=0)
    raw = baselines.read(dataset / "reference_raw/0_0.dng")
    picture = cv2.imread(str(dataset / "reference/0_0.png"))
    dark, other = (baselines.read(folder / f"darkframes/6400_{n}.dng") for n in (0, 1))
    fixed = (dark / 2 + other / 2).astype("float32")

    print_head("Crop", "Packed", "FreshNoise, ms", "NumPy, ms", "Ratio")
    for side in (256, 512):
        for packed in (False, True):
            crops = ss.FreshNoise(dataset, crop=side, length=_ITEMS, packed=packed)
            plain = partial(
                baselines.fresh_item, raw, dark, fixed, picture, raw.mean() - 512, side, packed
            )
            assert plain(0).keys() == crops[0].keys()

            def ours(crops: ss.FreshNoise = crops) -> None:
                crops.epoch += 1
                all(map(crops.__getitem__, range(_ITEMS)))

            ours_s = best_time(ours, 3) / _ITEMS
            plain_s = (
                best_time(lambda plain=plain: all(map(plain, range(_PLAIN_ITEMS))), 3)
                / _PLAIN_ITEMS
            )
            times = (f"{seconds * 1e3:.2f}" for seconds in (ours_s, plain_s))
            print_row(side, packed, *times, f"{plain_s / ours_s:.1f}")
