"""The numba kernel against the forward model, which is its specification."""

from functools import partial

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.sensor.image import SensorImage
from sied_synth.synthesis.forward import NumpyLibrary, forward_model
from sied_synth.synthesis.noise_models import NOISE_MODELS
from sied_synth.synthesis.sample import Recipe, applied_terms, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.terms import draw_frame_terms
from sied_synth.synthesis.thinning import plan_thinning
from tests.helpers import calibrated, texture
from tests.noise_statistics import Estimate, agree, assert_alike, mean_of

CAMERA = ss.SimulatedCamera(width=600, height=300, seed=32, offset_share=0, hot_share=2e-3)


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("forward"), CAMERA, (100, 6400), 4).sensor


def source_of(sensor, electrons, iso, noiseless=False):
    frame = CAMERA.capture(electrons, iso, np.random.default_rng(0))
    return Source(SensorImage.of(frame, sensor.state_at(iso)), noiseless=noiseless)


def by_forward_model(recipe, source):
    """The frame's terms come from the recipe's seed, as they do in `synthesise`."""
    noise, image = applied_terms(recipe.noise, recipe.target), source.image
    rng, thin, to_add = np.random.default_rng(recipe.seed), None, None
    electrons = image.signal(recipe.scale / noise.sensor.gain_dn_per_e)
    if noise.allows_for_source and not source.noiseless:
        thinning = plan_thinning(image.sensor, noise, recipe.scale)
        electrons = image.signal(1 / image.sensor.gain_dn_per_e)
        thin, to_add = partial(thinning.apply, arrays=NumpyLibrary(rng)), thinning.to_add
    if noise.sensor.gain_map is not None:
        electrons /= image.window.cut(noise.sensor.gain_map)
    terms = draw_frame_terms(noise, image.window, rng, recipe.split, to_add)
    return forward_model(electrons, terms, NumpyLibrary(rng), thin)


def statistics(frames):
    """Of the noise in the differences between pairs of frames, without that of the rows."""
    frames = np.array(frames, float)
    noise = (frames[::2] - frames[1::2]) / np.sqrt(2)
    noise -= noise.mean(axis=2, keepdims=True)
    return {"variance": mean_of(noise**2), "mean size": mean_of(abs(noise))}


def assert_same_distribution(source, **recipe):
    recipes = [Recipe(seed=seed, **recipe) for seed in range(4)]
    fast = np.array([synthesise(each, source).image.values for each in recipes], float)
    plain = np.array([by_forward_model(each, source) for each in recipes], float)
    assert_alike(statistics(fast), statistics(plain))
    assert agree(mean_of(fast - plain), Estimate(0))  # the same seeds give both the same rows


@pytest.mark.parametrize("split", [None, "train", "test"])
@pytest.mark.parametrize("box", [(0, 0, 600, 300), (37, 11, 301, 45)], ids=["whole", "odd crop"])
def test_without_light_the_two_give_the_same_values(sensor, box, split):
    source = source_of(sensor, 1000, 100, noiseless=True).crop(*box)
    recipe = Recipe(sensor.state_at(6400), scale=0, seed=3, split=split)
    difference = synthesise(recipe, source).image.values - by_forward_model(recipe, source)
    print(f"{np.mean(difference != 0):.1e} of the pixels differ")
    # Float32 steps by 6e-5 near black, and sums in another order round a few steps differently.
    assert abs(difference).max() <= 1
    assert np.mean(difference != 0) < 1e-3


@pytest.mark.parametrize("noise", NOISE_MODELS)
@pytest.mark.parametrize("electrons", [0.3, 40])
def test_poisson_counts_and_each_models_read_noise(sensor, noise, electrons):
    source = source_of(sensor, 6000 * texture(CAMERA), 100, noiseless=True)
    scale = electrons / 6000 * 64
    assert_same_distribution(source, target=sensor.state_at(6400), scale=scale, noise=noise)


@pytest.mark.parametrize(
    ("electrons", "iso", "scale", "pooled"),
    [
        (6000, 100, 0.05, False),
        (30, 6400, 0.1, False),
        (1, 6400, 0.8, False),
        (30, 100, 13, True),
        (1, 100, 13, True),
    ],
)
def test_thinning_a_real_source(sensor, electrons, iso, scale, pooled):
    source, target = source_of(sensor, electrons * texture(CAMERA), iso), sensor.state_at(6400)
    thinning = plan_thinning(source.image.sensor, applied_terms("calibrated", target), scale)
    assert bool(thinning.pooling_sigma_e) == pooled
    assert_same_distribution(source, target=target, scale=scale)


def test_both_clip_at_saturation(sensor):
    source = source_of(sensor, 6000, 100, noiseless=True)
    recipe = Recipe(sensor.state_at(6400), scale=64, seed=0)
    assert (synthesise(recipe, source).image.values == CAMERA.white_dn).all()
    assert (by_forward_model(recipe, source) == CAMERA.white_dn).all()
