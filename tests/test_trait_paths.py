"""A simulated camera's traits reach every path: the kernel, torch, datasets and verification."""

from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.sensor.image import SensorImage
from sied_synth.simulation import traits
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source
from tests.helpers import manifest, run, run_json, texture
from tests.likeness import Trial, table
from tests.test_forward_model import by_forward_model
from tests.test_traits import BASE, alone

EVERY_TRAIT = alone(
    "every trait",
    traits.LensShading(rounds_first=False),
    traits.DarkCurrent(),
    traits.FocusRows(),
    traits.NeighbourFilter(),
    traits.StuckPixels(),
    traits.ColourScaling(),
    traits.JunkColumns(),
    calibrated=(100, 1600),
    compared=(1600,),
    dark_times_s=(1.0, 30.0),
    exposure_s=10.0,
)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return Trial(EVERY_TRAIT, tmp_path_factory.mktemp("every"))


def source_of(trial, noiseless):
    frame = trial.camera.capture(9000 * trial.scene, 100, np.random.default_rng(0))
    return Source(SensorImage.of(frame, trial.profile.sensor.state_of(frame)), noiseless=noiseless)


@pytest.mark.parametrize("box", [(0, 0, 384, 256), (37, 11, 301, 45)], ids=["whole", "odd crop"])
def test_without_shot_noise_the_kernel_gives_the_forward_models_values(trial, box):
    source = source_of(trial, noiseless=True).crop(*box)
    recipe = Recipe(trial.profile.sensor.state_at(1600), scale=0, seed=3)
    difference = synthesise(recipe, source).image.values - by_forward_model(recipe, source)
    assert np.mean(difference != 0) < 1e-3 and abs(difference).max() <= 2  # one step of red


@pytest.mark.parametrize("noiseless", [True, False])
def test_with_it_the_two_give_the_same_noise(trial, noiseless):
    source, target = source_of(trial, noiseless), trial.profile.sensor.state_at(1600, 10.0)
    recipes = [Recipe(target, scale=0.02, seed=seed) for seed in range(8)]
    fast = trial.measure(np.array([synthesise(each, source).image.values for each in recipes]))
    plain = trial.measure(np.array([by_forward_model(each, source) for each in recipes], int))
    assert fast.mean_dn == pytest.approx(plain.mean_dn, abs=0.2)
    assert fast.variance_dn2 == pytest.approx(plain.variance_dn2, rel=0.025)
    assert fast.correlation == pytest.approx(plain.correlation, abs=0.008)


def test_threads_change_no_value_under_a_filter(trial):
    frame = trial.camera.capture(9000 * trial.scene, 100, np.random.default_rng(0))
    one, three = (
        ss.darken(frame, trial.profile, 0.02, 1600, exposure_s=10, threads=n) for n in (1, 3)
    )
    assert (one.mosaic == three.mosaic).all()


def test_sensor_noise_matches_fresh_captures(trial):
    torch = pytest.importorskip("torch")
    # Its electrons are those that a pixel collects, so the lens has dimmed them already.
    shading = next(each for each in trial.camera.traits if isinstance(each, traits.LensShading))
    light = torch.tensor(shading.transmit(5 * trial.scene, trial.camera.grid))
    made = ss.SensorNoise(trial.profile)(
        light.expand(12, 1, -1, -1), 1600, generator=torch.Generator().manual_seed(0), exposure_s=10
    )
    result = trial.compare(made[:, 0].numpy().astype(int), 1600, 5.0)
    assert not result.failures, table([result])


@pytest.mark.parametrize("name", ["canon", "nikon", "sony", "phone", "cooled-ccd"])
def test_the_three_lines_pass_on_each_named_camera(tmp_path, name):
    ss.simulate(tmp_path, camera=ss.SimulatedCamera.named(name, width=384, height=256))
    told = run(tmp_path, "calibrate").stderr + run(tmp_path, "generate").stderr
    assert not any(words in told for words in ("leak", "copy", "shifted", "moved"))
    assert run_json(tmp_path, "verify-kl")["verdict"].startswith("Passed")
    if name == "phone":  # it rounds twice, which shows at its low ISOs
        assert min(sample["iso"] for sample in manifest(tmp_path / "dataset")) >= 1600
        run(tmp_path, "generate", "--iso", 100, "--lux", "0.01-0.1", "--out", "low")
        assert "at ISO 100" in run_json(tmp_path, "verify-kl", "low", code=1)["causes"][0]
    if name == "sony":
        assert {tuple(sample["crop"]) for sample in manifest(tmp_path / "dataset")} == {
            (0, 0, 358, 256)
        }


def with_scenes(trial):
    rng = np.random.default_rng(1)
    for index in range(3):
        light = 8000 * texture(trial.camera, index)
        frame = trial.camera.capture(light, 100, rng, 0.1, temperature_c=trial.case.temperature_c)
        ss.write_dng(frame, trial.folder / f"scenes/{index}.dng")
    assert trial.profile
    return trial.folder


GENERATE = "generate", "--electrons", "2-5", "--iso", 1600


def test_clamping_fails_verification_by_name_where_it_applies(tmp_path):
    case = alone("clamp", traits.NeighbourClamp(4.0), darks=3, dark_times_s=(1.0, 8.0))
    folder = with_scenes(Trial(case, tmp_path))
    run(folder, *GENERATE, "--shutter", 1, "--out", "short")
    run(folder, "verify-kl", "short")
    run(folder, *GENERATE, "--shutter", 8, "--out", "long")
    assert "clamping" in run(folder, "verify-kl", "long", code=1).output


def test_a_dataset_says_when_its_dark_current_is_unmeasured(tmp_path):
    folder = with_scenes(Trial(alone("one time", traits.DarkCurrent(), darks=3), tmp_path))
    for seconds, is_unmeasured in ((2, False), (30, True)):
        told = run(folder, *GENERATE, "--shutter", seconds, "--out", seconds).stderr
        document = (folder / f"{seconds}/dataset.json").read_text()
        assert ("unmeasured" in document) == ("two darks" in told) == is_unmeasured


def test_generate_follows_the_temperature(tmp_path):
    camera = replace(BASE, traits=[traits.DarkCurrent(rate_e_per_s=1.0)])
    times = {"dark_times_s": (1.0, 30.0), "dark_temperatures_c": (14.0, 26.0), "darks": 3}
    case = alone("warm", *camera.traits, calibrated=(100, 1600), temperature_c=20.0, **times)
    folder = with_scenes(Trial(case, tmp_path))
    for celsius in (10, 23):
        run(folder, *GENERATE, "--shutter", 20, "--temperature", celsius, "--out", celsius)
        run(folder, "verify-kl", celsius)
        sample = manifest(folder / str(celsius))[0]
        mosaic = ss.read_frame(folder / str(celsius) / sample["low"]).mosaic
        dark_e = (mosaic.mean() - camera.black_dn) / 4 - sample["electrons"]
        assert dark_e == pytest.approx(20 * camera.dark_current_e_per_s(celsius).mean(), rel=0.05)


def test_black_drift_is_drawn_and_recorded(tmp_path):
    folder = with_scenes(Trial(alone("drift", darks=3), tmp_path))
    run(folder, *GENERATE, "--black-drift", 0.5, "--no-eta")
    run(folder, "verify-kl")
    offsets_e = []
    for sample in manifest(folder / "dataset"):
        mosaic = ss.read_frame(folder / "dataset" / sample["low"]).mosaic
        offsets_e.append((mosaic.mean() - BASE.black_dn) / 4 - sample["electrons"])
        # Hot pixels and the colours' own blacks add 0.025, and a frame's mean has a sigma of 0.02.
        assert offsets_e[-1] == pytest.approx(np.mean(sample["offset_dn"]) / 4, abs=0.1)
    assert 0.1 < np.sqrt(np.mean(np.square(offsets_e))) < 1.2
