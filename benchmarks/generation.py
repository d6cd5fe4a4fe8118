"""`generate` and `verify-kl` on 24 MP pairs: against a plain script, and as the scenes multiply."""

import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks import baselines
from benchmarks.common import Cost, command, cost_of_call, median_cost, print_head, print_row
from benchmarks.inputs import MP24, compress, shoot

_EIGHT = "generate --scenes eight"
_RUNS = {
    "generate, 8 pairs": f"{_EIGHT} --out other",
    "generate again, finished": _EIGHT,
    "verify-kl": "verify-kl",
    "generate --no-eta": f"{_EIGHT} --no-eta --out other",
    "4 pairs, one job": "generate --scenes four --jobs 1 --out other",
    "40 pairs, one job": "generate --scenes forty --jobs 1 --out other",
    "--dry-run, 2,000 pairs": "generate --scenes many --dry-run --crop 512x512 --out other",
}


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
    for first in ("calibrate", _EIGHT, "verify-kl"):  # compiles the kernels
        command(folder, *first.split())
    seconds = {}

    def show(name: str, cost: Cost) -> None:
        seconds[name] = cost.wall_s
        print_row(name, f"{cost.wall_s:.2f}", f"{cost.peak_gb:.2f}")

    def once(arguments: str) -> Cost:
        shutil.rmtree(folder / "other", ignore_errors=True)
        os.sync()  # or an earlier run's writing is timed too
        return command(folder, *arguments.split())

    def ours(arguments: str) -> Cost:
        return median_cost(partial(once, arguments), 1 if "forty" in arguments else 3)

    def plain() -> Cost:
        os.sync()
        dark = folder / "darkframes/6400_0.dng"
        return cost_of_call(partial(baselines.generate, folder / "eight", dark, folder / "plain"))

    print_head("Run", "Seconds", "Peak GB")
    show("plain script, 8 pairs", plain())
    for name, arguments in _RUNS.items():
        show(name, ours(arguments))
    for path in list((folder / "eight").rglob("*.dng")):
        compress(path)
    show("plain script, 8 compressed pairs", plain())
    show("generate, 8 compressed pairs", ours(f"{_EIGHT} --out other"))

    print_head("Ratio", "Value")
    for name, top, bottom in (
        ("The plain script over generate", "plain script, 8 pairs", "generate, 8 pairs"),
        (
            "The same, compressed",
            "plain script, 8 compressed pairs",
            "generate, 8 compressed pairs",
        ),
        ("Without eta over with it", "generate --no-eta", "generate, 8 pairs"),
        ("verify-kl over generate", "verify-kl", "generate, 8 pairs"),
        ("40 pairs over 4", "40 pairs, one job", "4 pairs, one job"),
    ):
        print_row(name, f"{seconds[top] / seconds[bottom]:.2f}")
