"""Every command and public function on five cameras, each against a baseline.

The sizes and the photograph are not those of the other benchmarks, which the code was tuned on.
Commands are whole processes, and so are their baselines. Functions are the best of four calls.
Most baselines are in `baselines.py`, and do less: no checks, no hashes and no report.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import rawpy
import safetensors.torch
import tifffile
import torch

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import Cost, command, cost_of, cost_of_call, print_head, print_row
from benchmarks.inputs import compress, shoot
from sied_synth.frames.cfa import XTRANS, cfa_name

CAMERAS = {
    "1.6 MP mono": (1456, 1088, "mono", False),
    "1.6 MP Bayer, compressed": (1456, 1088, "BGGR", True),
    "24 MP X-Trans": (6048, 4032, cfa_name(XTRANS), False),
    "24 MP Bayer, compressed": (6048, 4024, "GRBG", True),
    "61 MP Bayer": (9568, 6376, "RGGB", False),
}
_LONG, _DARK, _HERE = "scenes/long/0.dng", "darkframes/6400_0.dng", Path()
Call = Callable[[], object]


def _script(code: str) -> Cost:
    return cost_of(_HERE, f"from benchmarks.baselines import *; {code}")


def commands() -> Iterator[tuple[str, Cost, Cost]]:
    """Whole processes. `ss.calibrate`, `generate` and the like are what these call."""
    ours = partial(command, _HERE)
    yield "calibrate", ours("calibrate"), _script("calibrate()")
    generating = ours("generate")
    yield "generate", generating, _script(f"generate(*map(Path, ['scenes', '{_DARK}', 'plain']))")
    yield "verify-kl", ours("verify-kl"), generating
    reading = _script(f"level('{_LONG}')")
    yield "inspect", ours("inspect", _LONG), reading
    yield "estimate-lux", ours("estimate-lux", _LONG), reading
    training = "train", "--steps", 30
    yield "train", ours(*training), ours(*training, "--preset", "small", "--out", "small")
    samples = map(json.loads, Path("dataset/manifest.jsonl").read_text().splitlines())
    restoring = "restore", *(f"dataset/{s['low']}" for s in samples if s["split"] == "test")
    restored = ours(*restoring)
    yield "restore", restored, ours(*restoring, "--checkpoint", "small", "--out", "plain")
    yield "restore --raw", ours(*restoring, "--raw", "--out", "mosaics"), restored
    scoring = "evaluate", "--predictions", "restored", "--no-lpips"
    plain_scoring = _script("evaluate()")
    yield "evaluate", ours(*scoring), plain_scoring
    yield "evaluate --raw", ours("evaluate", "--raw", "--predictions", "mosaics"), plain_scoring
    loading = cost_of(_HERE, "import sied_synth as ss; ss.load_checkpoint('run')")
    yield "export", ours("export", "--out", "model.onnx"), loading


def calls(camera: ss.SimulatedCamera) -> Iterator[tuple[str, Call, Call]]:
    frame, profile, rng = ss.read_frame(_LONG), ss.load_profile(), np.random.default_rng(0)
    dark, mean_dn = baselines.read(_DARK), baselines.level(_LONG)
    yield "ss.read_frame", partial(ss.read_frame, _LONG), partial(baselines.read, _LONG)
    plain_write = partial(tifffile.imwrite, "plain/a.tif", frame.mosaic)
    yield "ss.write_dng", partial(ss.write_dng, frame, "plain/a.dng"), plain_write
    with rawpy.imread(_LONG) as raw:
        linear = rawpy.DemosaicAlgorithm.LINEAR
        options = rawpy.Params(demosaic_algorithm=linear, use_camera_wb=True, no_auto_bright=True)
        yield "ss.render", partial(ss.render, frame), partial(raw.postprocess, options)

    def map_banks() -> object:
        return [np.load(path, mmap_mode="r") for path in Path("profile").glob("*.npy")]

    yield "ss.load_profile", ss.load_profile, map_banks
    yield "ss.estimate_lux", partial(ss.estimate_lux, frame, profile), frame.mosaic.mean
    plain_capture = partial(baselines.darken, frame.mosaic, dark, 160 / mean_dn, 16, rng)
    yield "SimulatedCamera.capture", partial(camera.capture, 10.0, 6400, rng), plain_capture
    plain_load = partial(safetensors.torch.load_file, "run/model.safetensors")
    yield "ss.load_checkpoint", ss.load_checkpoint, plain_load
    model, small = ss.load_checkpoint("run"), ss.load_checkpoint("small")
    for mean_e in (0.1, 30):
        scale = mean_e * baselines.GAIN / mean_dn
        darken = partial(ss.darken, frame, profile, scale, 6400)
        plain = partial(baselines.darken, frame.mosaic, dark, scale, baselines.GAIN, rng)
        yield f"ss.darken, {mean_e} e", darken, plain
        restore = partial(ss.restore, darken())
        yield f"ss.restore, {mean_e} e", partial(restore, model), partial(restore, small)
    module, electrons = ss.SensorNoise(profile), torch.full((8, 1, 512, 512), 3.0)
    yield (
        "ss.SensorNoise, 8 crops",
        partial(module, electrons, iso=6400),
        lambda: torch.poisson(electrons) + torch.randn_like(electrons),
    )
    crops = ss.FreshNoise(crop=516, length=100)
    raw, picture = (
        baselines.read("dataset/reference_raw/0_0.dng"),
        cv2.imread("dataset/reference/0_0.png"),
    )
    plain_crop = partial(baselines.fresh_crop, raw, dark, picture, raw.mean() - 512, 516)
    yield "ss.FreshNoise, 100 crops", lambda: all(crops), lambda: all(map(plain_crop, range(100)))


def _cell(ours: Cost, baseline: Cost) -> str:
    seconds, ratio = (
        np.format_float_positional(value, 2, fractional=False, trim="-")
        for value in (ours.wall_s, baseline.wall_s / ours.wall_s)
    )
    return f"{seconds} s, **{ratio}**, {ours.peak_gb:.1f} GB"


def run(folder: Path) -> None:
    command(folder, "demo", "first")  # compiles the kernels
    table: dict[str, list[str]] = {}
    for width, height, cfa, compressed in CAMERAS.values():
        camera = ss.SimulatedCamera(width, height, cfa, tail_dof=None, seed=width)
        shoot(place := folder / "camera", camera, (100, 6400), 4, 4, photo=0)
        for path in list(place.rglob("*.dng")) if compressed else ():
            compress(path)
        with chdir(place):
            timed_calls = ((name, *map(cost_of_call, both)) for name, *both in calls(camera))
            for name, ours, baseline in chain(commands(), timed_calls):
                table.setdefault(name, []).append(cell := _cell(ours, baseline))
                print(f"{width}x{height}", name, cell, file=sys.stderr)
        shutil.rmtree(place)
    print_head("Time, times the baseline's speed, memory", *CAMERAS)
    for name, cells in table.items():
        print_row(f"`{name}`", *cells)
