"""Timing, memory and simulated inputs for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import sied_synth as ss
from sied_synth.compiled import Array
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance

UHD = ss.SimulatedCamera(3840, 2160, tail_dof=None, seed=1)
MP24 = ss.SimulatedCamera(6000, 4000, tail_dof=None, seed=2)


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_gb: float


def best_time(function: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def cost_of(folder: Path, *command: object) -> Cost:
    """Of Python run with these arguments in a process of its own, start-up included."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    script = [report + str(command[0]), *map(str, command[1:])]
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", *script], cwd=folder, capture_output=True, text=True
    )
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise RuntimeError(done.stderr)
    peak_kb = int(done.stdout.partition("VmHWM:")[2].split()[0])
    return Cost(wall, sum(after[2:4]) - sum(before[2:4]), peak_kb / 1e6)


def command(folder: Path, *arguments: object) -> Cost:
    return cost_of(folder, "from sied_synth.cli.main import main; main()", *arguments)


def scene_light(camera: ss.SimulatedCamera, mean_e: float, index: int = 2) -> Array:
    light = camera.electrons(photo_reflectance(bundled_photos()[index], camera), 1, 1, 1)
    return light * np.float32(mean_e / light.mean())


def shoot(
    folder: Path, camera: ss.SimulatedCamera, isos: tuple[int, ...], darks: int, scenes: int
) -> None:
    """Darks, a flat pair and scene pairs. To save time, each is a shifted copy of the first."""
    rng = np.random.default_rng(camera.seed)

    def write(frame: ss.Frame, count: int, name: str) -> None:
        for index in range(count):
            mosaic = np.roll(frame.mosaic, (2 * index, 14 * index), (0, 1))
            ss.write_dng(replace(frame, mosaic=mosaic), folder / name.format(index))

    plain = replace(camera, shading_e=0, hot_share=0, dsnu_e=0)  # a pattern can't be shifted
    for iso in isos:
        write(plain.capture(0, iso, rng), darks, f"darkframes/{iso}_{{}}.dng")
    for twin in "ab":
        ss.write_dng(plain.capture(9000.0, isos[0], rng), folder / f"flats/{twin}.dng")
    if scenes:
        light = scene_light(camera, 7000)
        for role, share in (("long", 1), ("short", 0.02)):
            write(plain.capture(share * light, isos[0], rng), scenes, f"scenes/{role}/{{}}.dng")


def numpy_darken(
    mosaic: Array, dark: Array, scale: float, gain: float, rng: np.random.Generator
) -> Array:
    """The NumPy baseline: subtract black, scale, Poisson, add a dark, round, clip, in float32."""
    electrons = mosaic.astype(np.float32)
    electrons -= 512
    electrons *= np.float32(scale / gain)
    noisy = rng.poisson(np.maximum(electrons, 0, out=electrons)).astype(np.float32)
    noisy *= np.float32(gain)
    noisy += dark
    return np.clip(np.rint(noisy, out=noisy), 0, 16383, out=noisy).astype(np.uint16)
