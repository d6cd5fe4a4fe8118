"""Small simulated captures, and ways to run the commands."""

import json
import os
import shutil
from contextlib import chdir
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import sied_synth as ss
from sied_synth.cli.main import main

SMALL = ss.SimulatedCamera(width=384, height=264)
TINY = ss.SimulatedCamera(width=128, height=96)


def real_data(name):
    root = os.environ.get("SIED_SYNTH_TEST_DATA")
    if not root:
        pytest.skip("SIED_SYNTH_TEST_DATA is not set")
    return Path(root) / name


def run(folder, *arguments, code=0):
    """Run a command in `folder`. Any exception but an exit would be a traceback, and fails."""
    with chdir(folder):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_json(folder, *arguments, code=0):
    return json.loads(run(folder, *arguments, "--json", code=code).stdout)


def manifest(dataset):
    return [json.loads(line) for line in (dataset / "manifest.jsonl").read_text().splitlines()]


def files_in(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in files}


def contents(folder):
    """A hash of each file, so that a failed comparison names the file and prints no pixels."""
    return {name: sha256(path.read_bytes()).hexdigest() for name, path in files_in(folder).items()}


def copy_of(source, target):
    """A copy that can be written to, even of read-only data."""
    for name, path in files_in(source).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(path.read_bytes())
    return target


def linked(source, target, *names):
    for name in names:
        shutil.copytree(source / name, target / name, copy_function=os.link)
    return target


def full_well_e(camera, iso):
    return (camera.white_dn - camera.black_dn) / camera.gain_dn_per_e(iso)


def shoot_darks(folder, camera, isos, count=8):
    rng = np.random.default_rng([camera.seed, 10])
    for iso in isos:
        for index in range(count):
            ss.write_dng(camera.capture(0, iso, rng), folder / "darkframes" / f"{iso}_{index}.dng")


def shoot_flats(folder, camera, iso, levels=(0.05, 0.2, 0.4, 0.6), flicker=0.02):
    rng = np.random.default_rng([camera.seed, 11])
    shape = np.outer(np.linspace(0.8, 1, camera.height), np.linspace(1, 0.85, camera.width))
    names = rng.permutation(2 * len(levels))  # pairs are found by content
    for index, name in enumerate(names):
        light = levels[index // 2] * full_well_e(camera, iso) * (1 + flicker * (index % 2))
        ss.write_dng(
            camera.capture(light * shape, iso, rng), folder / "flats" / f"{iso}_{name}.dng"
        )


def calibrated(folder, camera, isos, count=8):
    shoot_darks(folder, camera, isos, count)
    shoot_flats(folder, camera, isos[0])
    return ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")


def texture(camera, seed=0):
    """(H, W) with mean 1: shapes, fine detail and deep shadows."""
    rng = np.random.default_rng(seed)
    size = camera.width, camera.height
    layers = (
        cv2.resize(rng.normal(size=(n, n)), size, interpolation=cv2.INTER_CUBIC)
        for n in (5, 20, 60)
    )
    light = np.exp(
        sum(weight * layer for weight, layer in zip((0.7, 0.3, 0.12), layers, strict=True))
    )
    light = light.clip(0, 4 * light.mean())
    return light / light.mean()
