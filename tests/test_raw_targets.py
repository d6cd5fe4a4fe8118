"""`clean` and the noise law, against many draws and against a simulated camera's own captures."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

import sied_synth as ss
from sied_synth.simulation import traits
from tests.helpers import calibrated, contents, linked, manifest, run, texture

torch.set_num_threads(1)

ISO, PLAIN = 1600, ss.SimulatedCamera(width=192, height=144)
CAMERAS = {
    "bayer": replace(PLAIN, cfa="GBRG"),
    "x-trans": replace(PLAIN, cfa="GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"),
    "mono": replace(PLAIN, cfa="mono"),
    "clipped": replace(PLAIN, traits=(traits.ClipAtBlack(),)),
    "shaded": replace(PLAIN, traits=(traits.LensShading((2.2, 1.9, 2.0)),)),
}


def scene_e(camera, index):
    return 3000 * texture(camera, index)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A dataset of two scenes at 4 electrons, for each simulated camera."""

    @cache
    def make(name):
        folder, camera = tmp_path_factory.mktemp(name), CAMERAS[name]
        calibrated(folder, camera, (100, ISO))
        for index in range(2):
            frame = camera.capture(scene_e(camera, index), 100, np.random.default_rng(index))
            ss.write_dng(frame, folder / f"scenes/{index}.dng")
        options = {"electrons": 4, "iso": ISO, "eta": False, "test_fraction": 0}
        assert ss.generate(folder / "scenes", folder / "profile", folder / "dataset", **options).ok
        return folder

    return make


def stacked(items, key):
    return np.stack([np.asarray(item[key]) for item in items]).astype(float)


def expected_variance(item):
    return (item["shot_scale"] * item["clean"] + item["read_variance"]).numpy()


def thirds(values):
    """Masks of the lowest, middle and highest third."""
    bins = np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))
    return [bins == index for index in range(3)]


@pytest.mark.parametrize("name", ["bayer", "x-trans", "mono", "shaded"])
def test_low_averages_to_clean_with_the_stated_variance(made, name):
    items = list(ss.FreshNoise(made(name) / "dataset", crop=96, length=200))
    low, clean = stacked(items, "low"), stacked(items, "clean")
    variance = np.stack([expected_variance(item) for item in items])
    for part in thirds(clean):
        mean, noise = low[part].mean() / clean[part].mean(), ((low - clean) ** 2 / variance)[part]
        assert mean == pytest.approx(1, abs=0.01)
        assert noise.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["bayer", "shaded"])
def test_clean_and_the_law_are_those_of_the_cameras_own_captures(made, name):
    camera, rng = CAMERAS[name], np.random.default_rng(5)
    item = ss.Pairs(made(name) / "dataset")[0]
    ratio = float(item["amplification"]) * camera.gain_dn_per_e(ISO) / camera.gain_dn_per_e(100)
    light = scene_e(camera, int(item["scene"])) / ratio
    real, darks = (
        np.array([camera.capture(each, ISO, rng).mosaic for _ in range(60)], float)
        / (camera.white_dn - camera.black_dn)
        for each in (light, 0)
    )
    clean, variance = item["clean"][0].numpy(), expected_variance(item)[0]
    for part in thirds(clean):
        assert (real - darks).mean(0)[part].mean() == pytest.approx(clean[part].mean(), rel=0.02)
        assert real.var(0, ddof=1)[part].mean() == pytest.approx(variance[part].mean(), rel=0.05)


@pytest.mark.parametrize("name", ["nikon", "sony", "phone", "cooled-ccd"])
def test_the_law_holds_for_sensors_with_traits(tmp_path, name):
    """Coarse readouts, gain and noise maps, a filter, stuck pixels and dark current."""
    camera = ss.SimulatedCamera.named(name, width=240, height=180)
    iso = 100 if name == "cooled-ccd" else 1600
    ss.simulate(tmp_path, camera=camera, isos=tuple({100, iso}))
    profile = ss.calibrate(tmp_path / "darkframes", tmp_path / "flats", out=tmp_path / "profile")
    (tmp_path / "photos").mkdir()
    Image.fromarray(data.chelsea()[:170, :200]).save(tmp_path / "photos/cat.jpg")
    options = {"electrons": 60, "iso": iso, "shutter": 3, "test_fraction": 0}
    ss.generate(None, profile, tmp_path / "dataset", photos=tmp_path / "photos", **options)
    (item,) = ss.FreshNoise(tmp_path / "dataset", crop=160, length=1, frames=100)
    low, clean, variance = item["low"].numpy(), item["clean"].numpy(), expected_variance(item)
    for part in thirds(np.where(variance > 0, variance, np.median(variance))):
        part &= variance > 0  # a dead pixel has no noise, and sees no light
        assert low.mean(0)[part].mean() == pytest.approx(clean[part].mean(), rel=0.01)
        measured = np.mean((low - clean) ** 2, axis=0)[part].mean()
        assert measured == pytest.approx(variance[part].mean(), rel=0.05)


def test_on_a_clipped_camera_clean_is_still_the_true_light(made):
    camera, span = CAMERAS["clipped"], PLAIN.white_dn - PLAIN.black_dn
    items = list(ss.FreshNoise(made("clipped") / "dataset", crop=96, length=20))
    true = []
    for item in items:
        x, y = item["origin"].tolist()
        light = scene_e(camera, int(item["scene"]))[y : y + 96, x : x + 96]
        true.append(light * camera.gain_dn_per_e(100) / span / item["amplification"])
    true, clean, low = np.array(true), stacked(items, "clean")[:, 0], stacked(items, "low")[:, 0]
    dim = thirds(true)[0]
    assert clean[dim].mean() == pytest.approx(true[dim].mean(), rel=0.01)
    assert low[dim].mean() > 1.05 * true[dim].mean()  # clipping does lift the frame itself


def shared_noise(residuals):
    """The mean correlation between frames, of pixels and of row means, in standard errors."""
    found = []
    for values in (residuals, residuals.mean(axis=-1)):
        correlations = np.corrcoef(values.reshape(len(values), -1))[np.triu_indices(len(values), 1)]
        found.append(abs(correlations.mean()) * np.sqrt(values[0].size * len(correlations)))
    return found


@pytest.mark.parametrize("name", ["bayer", "x-trans", "mono"])
def test_a_bursts_frames_share_no_temporal_noise(made, name):
    items = list(ss.FreshNoise(made(name) / "dataset", crop=96, length=30, frames=4))
    assert items[0]["low"].shape == (4, 1, 96, 96)
    residuals = (stacked(items, "low") - stacked(items, "clean")[:, None]).swapaxes(0, 1)
    assert max(shared_noise(residuals)) < 4
    same_rows = residuals - residuals.mean(-1, keepdims=True) + residuals[0].mean(-1, keepdims=True)
    assert shared_noise(same_rows)[1] > 4  # the check can fail


def test_packed_planes_are_red_green_green_blue(made):
    mosaic, planes = (
        ss.FreshNoise(made("bayer") / "dataset", crop=32, packed=each)[3] for each in (False, True)
    )
    assert mosaic["cfa"] == "GBRG"
    for key in ("low", "clean"):
        places = (1, 0), (1, 1), (0, 0), (0, 1)
        assert torch.equal(
            planes[key], torch.stack([mosaic[key][0, y::2, x::2] for y, x in places])
        )


@pytest.mark.parametrize(("name", "word"), [("x-trans", "X-Trans"), ("mono", "mono")])
@pytest.mark.parametrize("kind", ["FreshNoise", "Pairs"])
def test_packed_is_refused_where_it_has_no_meaning(made, kind, name, word):
    with pytest.raises(ss.InputError, match=f"packed.*{word}"):
        getattr(ss, kind)(made(name) / "dataset", crop=36, packed=True)


def test_an_item_holds_all_that_rendering_takes(studio):
    item = ss.FreshNoise(studio / "dataset", crop=128)[1]
    mosaic = (item["clean"][0].numpy() * item["amplification"]).clip(0, 1) * 65535
    colours = {key: item[key].tolist() for key in ("white_balance", "color_matrix")}
    picture = ss.render(ss.Frame(mosaic.round(), item["cfa"], 65535, 0, **colours))
    difference = abs(picture.astype(int) - item["reference"].numpy().transpose(1, 2, 0))
    assert difference[4:-4, 4:-4].mean() < 0.5


def test_pairs_have_the_same_keys_and_never_the_test_split(studio):
    train, test = (ss.Pairs(studio / "dataset", split) for split in ("train", "test"))
    assert len(train) + len(test) == len(manifest(studio / "dataset"))
    assert not {item["scene"] for item in train} & {item["scene"] for item in test}
    stored, fresh = (
        next(iter(DataLoader(kind(studio / "dataset", crop=64), 4)))
        for kind in (ss.Pairs, ss.FreshNoise)
    )
    assert stored.keys() == fresh.keys()
    assert all(np.shape(stored[key]) == np.shape(fresh[key]) for key in fresh)


def test_a_stored_sample_from_a_short_exposure_has_its_clean(studio):
    assert "short" in {entry["source"] for entry in manifest(studio / "dataset")}
    for item in ss.Pairs(studio / "dataset", None, band="0.01-0.1"):
        lit = (item["clean"] * item["amplification"] < 0.3).numpy()  # clear of any lamp
        low, clean = item["low"].numpy()[lit], item["clean"].numpy()[lit]
        assert low.mean() == pytest.approx(clean.mean(), rel=0.02)


@pytest.mark.parametrize("with_profile", [True, False])
def test_real_pairs(made, tmp_path, with_profile):
    camera, rng = replace(CAMERAS["bayer"], hot_share=0), np.random.default_rng(2)
    profile = calibrated(tmp_path, camera, (100,)) if with_profile else None
    for role, seconds in (("long", 10), ("short", 0.1)):
        frame = camera.capture(scene_e(camera, 0) * seconds / 10, 100, rng)
        ss.write_dng(replace(frame, exposure_s=seconds), tmp_path / f"pairs/{role}/a.dng")
    (item,) = ss.Pairs(tmp_path / "pairs", profile=profile)
    assert (item["scene"], item["amplification"]) == ("a", pytest.approx(100))
    assert float(item["low"].mean() / item["clean"].mean()) == pytest.approx(1, abs=0.03)
    residual = (item["low"] - item["clean"]).numpy()
    assert np.mean(residual**2 / expected_variance(item)) == pytest.approx(1, abs=0.05)


def test_generate_makes_bursts_at_sids_ratios(studio, tmp_path):
    linked(studio, tmp_path, "profile", "scenes")
    arguments = ["generate", "--frames", 3, "--crop", "128x128"]
    arguments += ["--amplification", 100, "--amplification", "x300"]
    run(tmp_path, *arguments)
    run(tmp_path, "verify-kl")
    dataset, entries = tmp_path / "dataset", manifest(tmp_path / "dataset")
    assert {entry["amplification"] for entry in entries} == {100, 300}
    residuals = []
    for entry, item in zip(entries, ss.Pairs(dataset, None), strict=True):
        assert item["amplification"] == pytest.approx(entry["amplification"], rel=1e-4)
        residual = (item["low"] - item["clean"]).numpy() / np.sqrt(expected_variance(item))
        residuals.append(residual)
        # From the files alone: the reference is R times the frames.
        reference = ss.read_frame(dataset / entry["reference_raw"]).mosaic
        lows = [ss.read_frame(dataset / each["low"]).mosaic for each in (entry, *entry["burst"])]
        if entry["iso"] < 2500 and not entry["saturated_share"]:  # hot pixels grow with ISO
            level = np.mean(lows) - np.mean(entry["black_dn"])
            wanted = (reference.mean() - np.mean(entry["reference_black_dn"])) / level
            assert wanted == pytest.approx(entry["amplification"], rel=0.1)
    assert max(shared_noise(np.stack(residuals, axis=1))) < 4

    before, last = contents(dataset / "low"), dataset / entries[0]["burst"][-1]["low"]
    shutil.copy(dataset / entries[0]["low"], last)
    assert f"{last.name} is damaged" in run(tmp_path, "verify-kl", code=1).output
    last.unlink()
    run(tmp_path, *arguments)
    assert contents(dataset / "low") == before
    run(tmp_path, "generate", "--crop", "64x64", "--electrons", 1, "--overwrite")
    assert len(contents(dataset / "low")) == 6


def test_a_burst_is_refused_where_it_would_share_the_references_noise(made, tmp_path):
    folder = made("mono")
    options = {"scenes": folder / "scenes", "profile": folder / "profile", "iso": 100}
    assert ss.generate(out=tmp_path / "one", amplification=4, **options).ok
    assert ss.generate(out=tmp_path / "two", amplification=4, frames=2, **options).empty_bands
    with pytest.raises(ss.InputError, match="too dim"):
        ss.FreshNoise(tmp_path / "one", crop=32, frames=2)[0]
    for wrong in ({"lux": 0.1}, {"source": "short"}, {"amplification": 0.5}):
        with pytest.raises(ss.InputError, match="mplification"):
            ss.generate(out=tmp_path / "new", **options | {"amplification": 100} | wrong)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")
def test_exiftool_reads_a_noise_profile_that_the_pixels_bear_out(made, tmp_path):
    camera, rng = CAMERAS["bayer"], np.random.default_rng(0)
    span, flat = camera.white_dn - camera.black_dn, camera.capture(8000.0, 100, rng)
    ss.write_dng(ss.darken(flat, made("bayer") / "profile", 0.01, ISO), tmp_path / "a.dng")
    command = ["exiftool", "-json", "-NoiseProfile", tmp_path / "a.dng"]
    (tags,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    scale, offset = map(float, tags["NoiseProfile"].split())
    assert ss.read_frame(tmp_path / "a.dng").noise_profile[0] == pytest.approx((scale, offset))
    for electrons in (0, 200):
        first, second = (camera.capture(electrons, ISO, rng).mosaic / span for _ in range(2))
        signal = electrons * camera.gain_dn_per_e(ISO) / span
        assert scale * signal + offset == pytest.approx(np.var(first - second) / 2, rel=0.05)


@pytest.mark.parametrize("name", ["fresh_noise", "sensor_noise"])
def test_the_examples_train_a_network_that_denoises(studio, tmp_path, monkeypatch, capsys, name):
    given = "sony-a7s2"
    if name == "fresh_noise":
        given = tmp_path / "dataset"
        ss.generate(studio / "scenes", studio / "profile", given, amplification=100, iso=6400)
    monkeypatch.setattr(sys, "argv", ["", str(given), "100"])
    runpy.run_path(str(Path(__file__).parents[1] / f"examples/train_with_{name}.py"))
    noisy, denoised = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert denoised > noisy + 3
