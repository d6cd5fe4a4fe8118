"""However a sample is made or read, it has the same noise, and loses just the pattern it got."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import sied_synth as ss
from sied_synth.frames.window import Window
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.models import guided_input
from sied_synth.synthesis.forward import NumpyLibrary, forward_model
from sied_synth.synthesis.sample import applied_terms
from sied_synth.synthesis.terms import draw_frame_terms
from tests.helpers import calibrated, manifest, texture
from tests.noise_statistics import Estimate, agree, assert_alike, mean_of, noise_statistics

torch.set_num_threads(1)

SIDE, ISO, ELECTRONS, SCENES = 128, 1600, 3.0, 16
CAMERA = ss.SimulatedCamera(
    width=SIDE, height=SIDE, seed=31, offset_share=0, prnu=0, row_share=0.3, hot_share=3e-3
)
GAIN = CAMERA.gain_dn_per_e(ISO)
SCENE = texture(CAMERA)
HOT = CAMERA.hot_map_e > 0
HAS_PATTERN = {"calibrated": True, "paper": True, "eld": False, "poisson-gaussian": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("one-path"), np.random.default_rng(0)
    calibrated(folder, CAMERA, (100, ISO))
    for index in range(SCENES):
        ss.write_dng(CAMERA.capture(6000 * SCENE, 100, rng), folder / f"scenes/long/{index}.dng")
    return folder


@pytest.fixture(scope="module", params=HAS_PATTERN)
def dataset(request, folder):
    """It is named for its noise model."""
    out = folder / request.param
    options = {"electrons": ELECTRONS, "iso": ISO, "eta": False, "test_fraction": 0.2, "jobs": 1}
    assert ss.generate(folder / "scenes", folder / "profile", out, noise=out.name, **options).ok
    return out


@pytest.fixture(scope="module")
def sensor(folder):
    return ss.load_profile(folder / "profile").sensor.state_at(ISO)


def statistics(signal_dn, sensor):
    noise_dn = signal_dn - sensor.gain_dn_per_e * ELECTRONS * SCENE
    return noise_statistics(noise_dn) | {"hot pixels": mean_of(noise_dn[:, HOT])}


def above_dark_level(mosaics, sensor, noise):
    black_dn = np.tile(sensor.analog_black_dn, (SIDE // 2, SIDE // 2))
    pattern_dn = sum(part.weight * part.values.astype(float) for part in sensor.pattern)
    return np.array(mosaics) - black_dn - HAS_PATTERN[noise] * pattern_dn


def stored_mosaics(dataset):
    return np.array([ss.read_frame(dataset / entry["low"]).mosaic for entry in manifest(dataset)])


def test_stored_samples_fresh_crops_and_the_array_function_agree(dataset, sensor):
    noise, rng = applied_terms(dataset.name, sensor), np.random.default_rng(1)
    window = Window(0, 0, SIDE, SIDE, 2)
    frames = [
        forward_model(ELECTRONS * SCENE, draw_frame_terms(noise, window, rng), NumpyLibrary(rng))
        for _ in range(64)
    ]
    expected = statistics(above_dark_level(frames, sensor, dataset.name), sensor)
    stored = above_dark_level(stored_mosaics(dataset), sensor, dataset.name)
    crops = ss.FreshNoise(dataset, crop=SIDE, length=64)
    fresh = np.array([item["low"][0].numpy() for item in crops]) * sensor.span_dn
    assert_alike(statistics(stored, sensor), expected)
    assert_alike(statistics(fresh, sensor), expected)


def test_only_models_with_a_pattern_have_the_cameras_hot_pixels(dataset):
    excess_dn = stored_mosaics(dataset) - CAMERA.black_dn - GAIN * ELECTRONS * SCENE
    true_dn = GAIN * CAMERA.hot_map_e * HAS_PATTERN[dataset.name]
    # The calibration's error is the same in every frame, so pixels are counted, not frames.
    assert agree(mean_of((excess_dn - true_dn).mean(axis=0)[HOT]), Estimate(0))


def assert_no_holes_or_peaks(signals, hot, sensor):
    """`signals` have white at 1, and the scene's light. A hole would be some 240 DN deep."""
    found = mean_of(np.concatenate([s[h] for s, h in zip(signals, hot, strict=True)]))
    print(f"At hot pixels: {found.value * sensor.span_dn:.2f} DN")
    assert agree(found, Estimate(0))


def less_the_light(capture, sensor):
    light = sensor.gain_dn_per_e * ELECTRONS * SCENE / sensor.span_dn
    return capture.signal() - capture.window.cut(light)


@pytest.mark.parametrize("fresh_noise", ["true", "false"])
def test_training_crops_have_no_holes_or_peaks(dataset, sensor, fresh_noise, tmp_path, monkeypatch):
    draw, crops = Crops.draw, []

    def recording(*arguments, **options):
        crops.append(draw(*arguments, **options))
        return crops[-1]

    monkeypatch.setattr(Crops, "draw", recording)
    tiny_run(dataset, tmp_path, f"fresh_noise = {fresh_noise}")
    lows = [crop.low for crop in crops]
    assert len(lows) >= 16
    assert_no_holes_or_peaks(
        [less_the_light(low, sensor) for low in lows], [low.window.cut(HOT) for low in lows], sensor
    )


def tiny_run(dataset, folder, changes=""):
    settings = 'model = "unet"\nunet_widths = [4, 4]\npatch = 32\nbatch = 16\n'
    (folder / "tiny.toml").write_text(settings + changes)
    ss.train(dataset, folder / "run", preset=folder / "tiny.toml", steps=1, device="cpu")
    return folder / "run"


def test_evaluate_and_restore_see_no_holes_or_peaks(dataset, sensor, tmp_path, monkeypatch):
    # All the frames show one scene, so the run is trained on another and scored on these.
    folder, settings = dataset.parent, {"electrons": ELECTRONS, "iso": ISO, "noise": dataset.name}
    other = CAMERA.capture(6000 * texture(CAMERA, 1), 100, np.random.default_rng(1))
    ss.write_dng(other, tmp_path / "other/scene.dng")
    ss.generate(
        tmp_path / "other", folder / "profile", tmp_path / "train", test_fraction=0, **settings
    )
    dataset = tmp_path / "test"
    ss.generate(
        folder / "scenes", folder / "profile", dataset, eta=False, test_fraction=1, **settings
    )
    run, amplified, given = tiny_run(tmp_path / "train", tmp_path), guided_input.amplified, []

    def recording(capture, *arguments):
        given.append(capture)
        return amplified(capture, *arguments)

    monkeypatch.setattr(guided_input, "amplified", recording)
    scored = ss.evaluate(dataset, run, lpips=False).pictures
    ss.restore_files([dataset / e["low"] for e in manifest(dataset)[:3]], run, tmp_path / "out")
    assert len(given) == len(scored) + 3
    for lows in given[:-3], given[-3:]:
        signals = [less_the_light(low, sensor) for low in lows]
        assert_no_holes_or_peaks(signals, [HOT] * len(lows), sensor)
