"""The public names, as someone in a notebook calls them."""

import doctest
import inspect
import os
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

import click
import torch

import sied_synth as ss
from sied_synth.cli.main import main
from tests.helpers import linked

torch.set_num_threads(1)

TINY = "widths = [8, 8, 8]\ndiffusion_widths = [8, 8]\npatch = 32\nbatch = 1"
CAMERA = ss.SimulatedCamera(width=64, height=48)


@pytest.fixture(scope="module")
def trained(studio, tmp_path_factory):
    names = "darkframes", "flats", "scenes", "standards", "profile"
    folder = linked(studio, tmp_path_factory.mktemp("notebook"), *names)
    shutil.copytree(studio / "dataset", folder / "dataset")
    (folder / "tiny.toml").write_text(TINY)
    ss.train(folder / "dataset", folder / "run", preset=folder / "tiny.toml", steps=2)
    return folder


@pytest.fixture
def notebook(trained, tmp_path):
    """The test runs in a copy of the studio, which also has a `run`."""
    shutil.copytree(trained, tmp_path, copy_function=os.link, dirs_exist_ok=True)
    with chdir(tmp_path):
        yield


@pytest.fixture
def frame(notebook):
    return ss.read_frame("scenes/long/coffee.dng").crop(0, 0, 96, 64)


@pytest.mark.parametrize("name", ss.__all__)
def test_each_public_name_has_an_example_that_runs(notebook, name):
    found = doctest.DocTestFinder().find(getattr(ss, name), name, globs={"ss": ss, "np": np})
    assert any(each.name == name and each.examples for each in found), "It has no example"
    runner = doctest.DocTestRunner(verbose=False)
    assert [each.name for each in found if runner.run(each).failed] == []


@pytest.mark.parametrize("name", ["compare", "generate", "train"])
def test_the_keywords_are_the_commands_options(name, tmp_path, monkeypatch):
    keywords = inspect.signature(getattr(ss, name)).parameters
    for each in keywords.values():
        assert each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        assert each.annotation is not each.empty
        assert each.name in getattr(ss, name).__doc__
    passed = {}

    def record(**options):
        passed.update(options)
        raise click.Abort

    monkeypatch.setattr(ss, name, record)
    with chdir(tmp_path), pytest.raises(click.Abort):
        main.commands[name].main([], standalone_mode=False)
    plain = {
        k: str(v) if isinstance(v, Path) else None if v == () else v for k, v in passed.items()
    }
    assert plain == {key: each.default for key, each in keywords.items()}


def test_each_results_repr_is_one_short_line(frame):
    profile = ss.load_profile()
    results = [
        frame,
        profile,
        ss.generate(out="new", dry_run=True),
        ss.verify(),
        ss.light_line(profile, "standards"),
        ss.estimate_lux(frame, profile),
        ss.train(preset="tiny.toml", steps=2),
        ss.load_checkpoint(),
        ss.evaluate(lpips=False),
        ss.compare(seeds=1, steps=1),
        ss.FreshNoise(),
        ss.Pairs(),
        ss.SensorNoise(profile),
        ss.SimulatedCamera(),
    ]
    assert [text for text in map(repr, results) if "\n" in text or len(text) > 120] == []


@pytest.mark.parametrize("given", ["profile", Path("profile"), "profile/profile.json"], ids=repr)
def test_a_path_does_for_a_profile(frame, given):
    profile = ss.load_profile()
    assert np.array_equal(*(ss.darken(frame, each, 0.01).mosaic for each in (given, profile)))
    assert np.array_equal(*(ss.restore(frame, "run", each) for each in (given, profile)))
    assert ss.estimate_lux(frame, given) == ss.estimate_lux(frame, profile)
    assert ss.light_line(given) == ss.light_line(profile)
    first, second = (ss.FreshNoise(crop=32, profile=each)[0]["low"] for each in (given, profile))
    assert torch.equal(first, second)


def test_numpy_numbers_and_lists_do_for_pythons_and_tuples(frame):
    i, f = np.int64, np.float32
    dark = ss.darken(frame, "profile", f(1 / 64), i(400), i(3), i(2))
    assert np.array_equal(dark.mosaic, ss.darken(frame, "profile", 1 / 64, 400.0, 3).mosaic)
    assert np.array_equal(ss.render(frame, f(2)), ss.render(frame, 2))
    assert frame.crop(*np.array([2, 4, 8, 6])).window == frame.crop(2, 4, 8, 6).window
    place = {"origin": np.array([2, 4]), "cropped_from": np.array([200, 100])}
    made = ss.Frame(frame.mosaic.tolist(), ["RG", "GB"], i(16383), [512] * 4, i(100), **place)
    assert (made.origin, made.cropped_from, made.cfa) == ((2, 4), (200, 100), ("RG", "GB"))
    crops = ss.FreshNoise(crop=i(32), length=i(2), seed=i(1), band=[0.001, 0.01])
    same = ss.FreshNoise(crop=32, length=2, seed=1, band="0.001-0.01")
    assert torch.equal(crops[i(1)]["low"], same[-1]["low"])
    assert ss.train(preset=Path("tiny.toml"), steps=i(2), seed=i(0)).step == 2
    assert ss.SimulatedCamera(width=i(64), height=i(48)).capture(
        f(1), i(100), np.random.default_rng(0)
    ).size == (64, 48)


@pytest.mark.parametrize(
    "options",
    [
        {"lux": [0.001, 0.01], "iso": [400, 1600], "crop": [64, 64], "shard": [0, 1]},
        {"lux": [(0.001, 0.01)], "iso": np.int64(400), "crop": np.int64(64), "seed": np.int64(1)},
        {"lux": np.array([0.001, 0.01]), "iso": np.array([400, 1600]), "crop": np.array([64, 64])},
        {"lux": np.float64(0.01), "shutter": np.float32(0.5), "eta": np.False_},
    ],
)
def test_generate_takes_lists_and_numpy_numbers(notebook, options):
    assert ss.generate(profile=ss.load_profile(), out="new", dry_run=True, **options).to_do == 6


def test_mosaics_of_any_type_and_stride(frame):
    height, width = frame.mosaic.shape
    odd = np.ndarray((height, width), np.uint16, bytearray(height * 193), strides=(193, 2))
    odd[:] = frame.mosaic
    expected = ss.darken(frame, "profile", 0.01, 400).mosaic
    for mosaic in odd, np.asfortranarray(odd), odd.astype(int), odd.astype(">u2"), odd / 1.0:
        same = replace(frame, mosaic=mosaic)
        assert np.array_equal(ss.darken(same, "profile", 0.01, 400).mosaic, expected)
        assert np.array_equal(ss.render(same), ss.render(frame))
        ss.write_dng(same, "same.dng")
        assert np.array_equal(ss.read_frame("same.dng").mosaic, frame.mosaic)


def good_calls(frame):
    """Arguments that work, for each function."""
    return {
        "Frame": {"mosaic": frame.mosaic, "cfa": "RGGB", "white_dn": 16383},
        "FreshNoise": {},
        "Pairs": {},
        "SensorNoise": {"profile": "profile"},
        "SimulatedCamera": {},
        "calibrate": {"flats": "flats"},
        "compare": {"seeds": 1, "steps": 1},
        "darken": {"frame": frame, "profile": "profile", "scale": 0.01},
        "estimate_lux": {"frame": frame, "profile": "profile"},
        "evaluate": {"lpips": False},
        "export": {"checkpoint": "ready"},
        "generate": {"out": "new", "dry_run": True},
        "light_line": {"profile": "profile"},
        "load_checkpoint": {},
        "load_profile": {},
        "onnx_inputs": {"frame": frame, "model": "ready"},
        "read_frame": {"path": "scenes/long/coffee.dng"},
        "render": {"frame": frame},
        "restore": {"frame": frame, "model": "run"},
        "restore_files": {"paths": "scenes/short/coffee.dng", "model": "run"},
        "restore_raw": {"frame": frame, "model": "ready"},
        "simulate": {"out": "new", "camera": CAMERA, "isos": (100,), "darks": 2},
        "train": {"preset": "tiny.toml", "steps": 2},
        "verify": {},
        "write_dng": {"frame": frame, "path": "new.dng"},
    }


NONSENSE = float("nan"), object(), np.full((2, 3, 4), 0.5), [None, "a"]
TAKE_ANYTHING = {"overwrite", "dry_run", "lpips", "raw", "scheduler", "Frame.name", "Frame.camera"}


def faults_of(function, good, changes):
    faults = []
    for key, value in changes:
        try:
            function(**good | {key: value})
            faults.append(f"{key}={value!r:.20} is accepted")
        except ss.InputError:
            pass
        except Exception as error:
            faults.append(f"{key}={value!r:.20} raises {type(error).__name__}")
    return faults


@pytest.mark.parametrize("name", sorted(set(ss.__all__) - {"InputError", "Profile"}))
def test_nonsense_in_any_argument_raises_input_error(frame, name):
    function = getattr(ss, name)
    keys = inspect.signature(function).parameters
    changes = [
        (key, value)
        for key in keys
        if not {key, f"{name}.{key}"} & TAKE_ANYTHING
        for value in NONSENSE
    ]
    changes += [(key, None) for key, each in keys.items() if each.default is each.empty]
    changes += [("out", "tiny.toml/under-a-file")] * ("out" in keys)
    assert faults_of(function, good_calls(frame)[name], changes) == []


def test_nonsense_in_a_frames_crop_raises_input_error(frame):
    size = {"width": 8, "height": 8}
    for method, good in (frame.crop, {"x": 0, "y": 0} | size), (frame.centre, size):
        changes = [(key, value) for key in good for value in (*NONSENSE, None, -1, 0.5, "8")]
        assert faults_of(method, good, changes) == []


def test_an_iso_of_0_is_not_taken_for_the_default(frame):
    with pytest.raises(ss.InputError, match="iso is 0"):
        ss.darken(frame, "profile", 0.01, iso=0)
