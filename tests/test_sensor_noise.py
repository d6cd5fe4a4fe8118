"""`SensorNoise` against fresh captures from the simulator, and as a torch module."""

import pickle

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import sied_synth as ss
from tests.helpers import calibrated, texture
from tests.noise_statistics import SIGMAS

torch.set_num_threads(1)

CAMERA = ss.SimulatedCamera(width=384, height=512, seed=33, offset_share=0, hot_share=2e-3)
LIGHT = torch.full((2, 1, 32, 48), 5.0)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("module"), CAMERA, (100, 1600, 6400))


@pytest.fixture(scope="module")
def module(profile):
    return ss.SensorNoise(profile.path)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def statistics(frames):
    """The mean above black, the temporal variance and the rows' sigma."""
    noise = (frames[::2] - frames[1::2]) / np.sqrt(2)
    rows = noise.mean(axis=2).var() - noise.var() / noise.shape[2]
    return np.array([frames.mean() - CAMERA.black_dn, noise.var(), np.sqrt(rows)])


@pytest.mark.parametrize(("iso", "electrons"), [(100, 5), (1600, 2), (6400, 0.5), (6400, 5)])
def test_it_matches_fresh_captures(module, iso, electrons):
    light, rng = electrons * texture(CAMERA), np.random.default_rng(iso)
    real = np.array([CAMERA.capture(light, iso, rng).mosaic for _ in range(12)], float)
    made = module(torch.tensor(light).expand(12, 1, -1, -1), iso, generator=seeded(iso))
    mean, variance, row = statistics(made[:, 0].double().numpy()) / statistics(real)
    print(f"Over the simulator's: mean {mean:.4f}, variance {variance:.4f}, rows {row:.3f}")
    assert mean == pytest.approx(1, abs=0.03)
    assert variance == pytest.approx(1, abs=0.03)
    assert row == pytest.approx(1, abs=0.1)


def test_each_item_has_the_pattern_of_its_origin_and_its_iso(module):
    places, frames = [(6400, 0, 0), (1600, 37, 101), (6400, 256, 383)], 16
    isos, origins = [place[0] for place in places], [place[1:] for place in places]
    dark = torch.zeros(3, 1, 128, 128)
    means = sum(module(dark, isos, origins, seeded(seed)) for seed in range(frames)) / frames
    for (iso, x, y), mean in zip(places, means[:, 0].numpy(), strict=True):
        box = np.s_[y : y + 128, x : x + 128]
        hot = CAMERA.hot_map_e[box] > 0
        assert hot.sum() > 10
        error = CAMERA.read_sigma_dn(iso) * np.sqrt(1 / frames + 1 / 8)  # the profile has 8 darks
        assert mean[hot] == pytest.approx(CAMERA.dark_level_dn(iso)[box][hot], abs=SIGMAS * error)


def test_a_generator_repeats_and_items_differ(module):
    first, again, other = (module(LIGHT, 6400, generator=seeded(seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert not torch.equal(first[0], first[1])
    torch.manual_seed(5)
    by_default = module(LIGHT, 6400)
    torch.manual_seed(5)
    assert torch.equal(module(LIGHT, 6400), by_default)


@pytest.mark.parametrize("iso", [np.int64(6400), torch.tensor(6400), torch.tensor([6400.0] * 2)])
def test_isos_and_origins_may_be_arrays(module, iso):
    found = module(LIGHT, iso, torch.tensor([[2, 4]] * 2), seeded())
    assert torch.equal(found, module(LIGHT, 6400, (2, 4), seeded()))


@pytest.mark.parametrize("noise", ["calibrated", "poisson-gaussian", "eld", "paper"])
def test_all_the_work_is_on_the_lights_device(profile, noise):
    """A tensor on `meta` has no values, and can't be mixed with one on the CPU."""
    frames = ss.SensorNoise(profile, noise)(LIGHT.to("meta"), 6400)
    assert (frames.device.type, frames.shape) == ("meta", LIGHT.shape)


def test_autocast_and_half_precision_light_change_no_value(module):
    with torch.autocast("cpu", torch.bfloat16):
        found = module(LIGHT.bfloat16().requires_grad_(), 6400, generator=seeded())
    assert (found.dtype, found.requires_grad) == (torch.float32, False)
    assert torch.equal(found, module(LIGHT, 6400, generator=seeded()))


def test_it_is_pickled_without_the_profiles_arrays(module):
    expected = module(LIGHT, 6400, generator=seeded())
    pickled = pickle.dumps(module)
    assert len(pickled) < CAMERA.width * CAMERA.height
    assert torch.equal(pickle.loads(pickled)(LIGHT, 6400, generator=seeded()), expected)


@pytest.mark.parametrize(
    "bad",
    [
        {"electrons": LIGHT.numpy()},
        {"electrons": LIGHT[0]},
        {"electrons": LIGHT.expand(2, 4, -1, -1)},
        {"electrons": LIGHT * np.nan},
        {"electrons": LIGHT[:, :, :0]},
        {"electrons": torch.zeros(1, 1, 8, 385)},
        {"iso": None},
        {"iso": "high"},
        {"iso": 0},
        {"iso": np.nan},
        {"iso": 25600},
        {"iso": [100, 100, 100]},
        {"origins": None},
        {"origins": 3},
        {"origins": (-1, 0)},
        {"origins": (0.5, 0)},
        {"origins": (380, 0)},
        {"origins": [(0, 0)] * 3},
        {"generator": 0},
        {"generator": 7},
        {"generator": np.random.default_rng(0)},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_arguments_are_refused(module, bad):
    with pytest.raises(ss.InputError):
        module(**{"electrons": LIGHT, "iso": 6400} | bad)
