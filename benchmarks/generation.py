"""`generate` and `verify-kl` on 24 MP pairs: against a plain script, and as the scenes multiply."""

import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import rawpy

from benchmarks.common import MP24, command, numpy_darken, shoot


def plain_script(folder: Path) -> None:
    """One process and no eta search: rawpy's read and render, the NumPy baseline, OpenCV's PNG."""
    rng, crop = np.random.default_rng(0), np.s_[920:3080, 1080:4920]
    (folder / "plain").mkdir()
    with rawpy.imread(str(folder / "darkframes/6400_0.dng")) as raw:
        dark = raw.raw_image_visible[crop].copy()
    for path in sorted((folder / "eight/long").iterdir()):
        with rawpy.imread(str(path)) as raw:
            np.save(folder / f"plain/{path.stem}.npy", raw.raw_image_visible[crop])
            picture = raw.postprocess(use_camera_wb=True, no_auto_bright=True)[crop]
        cv2.imwrite(str(folder / f"plain/{path.stem}.png"), picture[..., ::-1])
        with rawpy.imread(str(folder / "eight/short" / path.name)) as raw:
            short = raw.raw_image_visible[crop].copy()
        for mean_e in (15, 1.5, 0.15):
            low = numpy_darken(short, dark, mean_e * 16 / (short.mean() - 512), 16, rng)
            np.save(folder / f"plain/{path.stem}_{mean_e}.npy", low)


def run(folder: Path) -> None:
    shoot(folder, MP24, (100, 3200, 6400, 12800), 3, 8)
    (folder / "scenes").rename(folder / "eight")
    for name, count in (("four", 4), ("forty", 40), ("many", 2000)):
        for role in ("long", "short"):
            (folder / name / role).mkdir(parents=True)
            for index in range(count):
                (folder / name / role / f"{index}.dng").hardlink_to(
                    folder / "eight" / role / f"{index % 8}.dng"
                )
    command(folder, "calibrate")

    start = time.perf_counter()
    plain_script(folder)
    plain = time.perf_counter() - start
    print(f"| Run | Seconds | Peak GB |\n| plain script, 8 pairs | {plain:.1f} | |")
    runs = {
        "generate, 8 pairs": ("generate", "--scenes", "eight"),
        "generate again, finished": ("generate", "--scenes", "eight"),
        "verify-kl": ("verify-kl",),
        "generate --no-eta": ("generate", "--scenes", "eight", "--no-eta", "--out", "other"),
        "4 pairs, one job": ("generate", "--scenes", "four", "--jobs", 1, "--out", "other"),
        "40 pairs, one job": ("generate", "--scenes", "forty", "--jobs", 1, "--out", "other"),
        "--dry-run, 2,000 pairs": (
            "generate",
            "--scenes",
            "many",
            "--dry-run",
            "--crop",
            "512x512",
            "--out",
            "other",
        ),
        "--help": ("--help",),
    }
    seconds = {}
    for name, arguments in runs.items():
        cost = command(folder, *arguments)
        seconds[name] = cost.wall_s
        shutil.rmtree(folder / "other", ignore_errors=True)
        print(f"| {name} | {cost.wall_s:.2f} | {cost.peak_gb:.2f} |")
    print(
        f"generate is {plain / seconds['generate, 8 pairs']:.1f} times as fast as the plain script."
    )
    growth = seconds["40 pairs, one job"] / seconds["4 pairs, one job"]
    print(f"Ten times the scenes take {growth:.1f} times as long.")
