"""A profile grows: added frames need no option, and give what a run from scratch gives."""

import os
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration import remembered
from sied_synth.simulation import traits
from tests.helpers import (
    SMALL,
    contents,
    copy_of,
    full_well_e,
    manifest,
    run,
    shoot_darks,
    shoot_flats,
    texture,
)

CAMERA = ss.SimulatedCamera(width=128, height=96, traits=[traits.DarkCurrent()])


def shoot(folder, name, count, iso, light=0, seconds=1.0):
    rng = np.random.default_rng([iso, count, len(name)])
    for index in range(count):
        ss.write_dng(CAMERA.capture(light, iso, rng, seconds), folder / f"{name}{index}.dng")


def add_scenes(folder):
    light = 0.1 * full_well_e(CAMERA, 100) * texture(CAMERA)
    shoot(folder, "scenes/long/a", 1, 100, light, 0.1)
    shoot(folder, "scenes/short/a", 1, 100, light / 30, 0.003)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    shoot_darks(folder, CAMERA, (100, 400), 3)
    shoot(folder, "darkframes/long", 2, 400, seconds=30)
    shoot_flats(folder, CAMERA, 100)
    shoot(folder, "flats/lonely", 1, 100, 1000.0)  # what the fit says of it must be kept too
    run(folder, "calibrate")
    return folder


@pytest.fixture
def folder(first, tmp_path):
    return copy_of(first, tmp_path)


@pytest.fixture
def fitted(monkeypatch):
    """What has been fitted: an ISO for its darks, "flats" and "current"."""
    calls = []

    def spy_on(name, label):
        fit = getattr(remembered, name)
        monkeypatch.setattr(remembered, name, lambda *a: calls.append(label(a[0])) or fit(*a))

    spy_on("fit_darks", lambda darks: darks[0].frame.iso)
    spy_on("fit_flats", lambda _: "flats")
    spy_on("fit_dark_current", lambda _: "current")
    return calls


def assert_as_from_scratch(folder):
    run(folder, "calibrate", "--out", "scratch")
    grown, scratch = (
        {name: digest for name, digest in contents(folder / out).items() if name[0] != "."}
        for out in ("profile", "scratch")
    )
    assert {name: d for name, d in grown.items() if not name.startswith("earlier/")} == scratch


ADDED = {
    "an ISO": (lambda f: shoot(f, "darkframes/new", 3, 1600), [1600]),
    "darks": (lambda f: shoot(f, "darkframes/new", 1, 400), [400, "current"]),
    "darks under flats": (lambda f: shoot(f, "darkframes/new", 1, 100), [100, "flats", "current"]),
    "long darks": (lambda f: shoot(f, "darkframes/new", 1, 400, seconds=60), ["current"]),
    "flats": (lambda f: shoot(f, "flats/new", 2, 400, 2000.0), ["flats", "current"]),
    "a bad dark": (lambda f: shoot(f, "darkframes/new", 1, 400, 500.0), []),
    "scenes": (add_scenes, []),
}


@pytest.mark.parametrize("name", ADDED)
def test_only_what_the_new_frames_affect_is_measured(folder, fitted, name):
    add, affected = ADDED[name]
    add(folder)
    run(folder, "calibrate")
    assert fitted == affected
    assert_as_from_scratch(folder)
    assert "nothing to do" in run(folder, "calibrate").stderr


@pytest.mark.parametrize("damaged", ["iso100-fixed.npy", "steps.json"])
def test_what_is_damaged_is_measured_again(folder, fitted, damaged):
    data = bytearray((path := folder / "profile" / damaged).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    shoot(folder, "darkframes/new", 3, 1600)
    for new in folder.glob("darkframes/new*"):
        os.utime(new, (new.stat().st_mtime + 10,) * 2)
    run(folder, "calibrate")
    assert 100 in fitted
    assert_as_from_scratch(folder)


@pytest.mark.parametrize("change", ["removed", "edited", "relabelled"])
def test_a_change_to_the_old_frames_needs_overwrite(folder, change):
    shoot(folder, "darkframes/new", 3, 1600)
    path, before = folder / "darkframes/400_0.dng", contents(folder / "profile")
    if change == "removed":
        path.unlink()
    elif change == "edited":
        ss.write_dng(replace(ss.read_frame(path), f_number=8), path)
    else:
        (folder / "darkframes/sensor.toml").write_text("temperature_c = 5")
    assert "--overwrite" in run(folder, "calibrate", code=1).stderr
    assert contents(folder / "profile") == before


def test_a_dataset_keeps_working_after_its_profile_has_grown(workspace):
    run(workspace, "generate", "--lux", "0.01-0.1", "--no-eta")
    before = manifest(workspace / "dataset")
    shoot_darks(workspace, SMALL, (12800,), 2)
    run(workspace, "calibrate")
    assert ss.load_profile(workspace / "profile").isos[-1].iso == 12800
    run(workspace, "verify-kl")
    (earlier,) = workspace.glob("profile/earlier/*.json")
    run(workspace, "generate", "--lux", "0.001-0.01", "--no-eta", "--profile", earlier)
    assert len(manifest(workspace / "dataset")) == 2 * len(before)
