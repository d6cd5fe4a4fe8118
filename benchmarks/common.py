"""Time and memory, of a call or of a process. Memory is read as Linux gives it."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_gb: float


def _gigabytes(status: str, field: str) -> float:
    return int(status.partition(f"{field}:")[2].split()[0]) / 1e6


def best_time(function: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def cost_of_call(function: Callable[[], object]) -> Cost:
    """The best of four calls, or one slow one. Memory is what the first adds to this process."""
    status = Path("/proc/self/status")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, cpu = _gigabytes(status.read_text(), "VmRSS"), time.process_time()
    first = best_time(function, 1)
    cpu, added = time.process_time() - cpu, _gigabytes(status.read_text(), "VmHWM") - before
    return Cost(first if first > 5 else min(first, best_time(function, 3)), cpu, max(added, 0))


def cost_of(folder: Path, *command: object, **variables: str) -> Cost:
    """Of Python run with these arguments in a process of its own, start-up included."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    script = [sys.executable, "-c", report + str(command[0]), *map(str, command[1:])]
    # An installed package has its bytecode, so a checkout may keep its own too.
    usual = {"PYTHONPATH": str(CHECKOUT), "PYTHONDONTWRITEBYTECODE": ""}
    variables = os.environ | usual | variables
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(script, cwd=folder, env=variables, capture_output=True, text=True)
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise RuntimeError(done.stdout.partition("Name:")[0] + done.stderr)
    return Cost(wall, sum(after[2:4]) - sum(before[2:4]), _gigabytes(done.stdout, "VmHWM"))


def command(folder: Path, *arguments: object, **variables: str) -> Cost:
    return cost_of(folder, "from sied_synth.cli.main import main; main()", *arguments, **variables)


def median_cost(run: Callable[[], Cost], repeats: int = 3) -> Cost:
    return sorted((run() for _ in range(repeats)), key=lambda cost: cost.wall_s)[repeats // 2]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")
