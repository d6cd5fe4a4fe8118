"""Where start-up counts: `--help`, `demo`, and four 1.6 MP pairs against the previous release."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks import baselines
from benchmarks.common import Cost, command, cost_of_call, median_cost, print_head, print_row
from benchmarks.inputs import SMALL, shoot
from benchmarks.release import previous_release


def run(folder: Path) -> None:
    def show(name: str, cost: Cost) -> float:
        print_row(name, f"{cost.wall_s:.2f}", f"{cost.peak_gb:.2f}")
        return cost.wall_s

    def afresh(out: str, *arguments: str, **variables: str) -> Cost:
        shutil.rmtree(folder / out, ignore_errors=True)
        return command(folder, *arguments, out, **variables)

    print_head("Run", "Seconds", "Peak GB")
    show("--help", median_cost(partial(command, folder, "--help")))
    demo = partial(afresh, "demo", "demo", NUMBA_CACHE_DIR=str(folder / "kernels"))
    show("demo, first run", demo())
    show("demo, later runs", median_cost(demo))

    shoot(folder, SMALL, (100, 3200, 6400, 12800), 3, 4)
    seconds = {}
    for name, variables in (("now", {}), ("previous release", previous_release(folder))):
        afresh("profile", "calibrate", "--out", **variables)
        generate = partial(afresh, "dataset", "generate", "--out", **variables)
        generate()  # compiles the kernels
        seconds[name] = show(f"generate, {name}", median_cost(generate, 5))
    paths = folder / "scenes", folder / "darkframes/6400_0.dng", folder / "plain"
    seconds["plain script"] = show(
        "plain script", cost_of_call(partial(baselines.generate, *paths))
    )
    print_head("Ratio", "Value")
    for name in ("previous release", "plain script"):
        print_row(f"The {name} over generate", f"{seconds[name] / seconds['now']:.2f}")
