"""The promise, judged by the simulator: the mean, variance, pattern and row noise of a capture."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.sensor.line_noise import LineSpectrum
from tests.helpers import calibrated, texture

CAMERA = ss.SimulatedCamera(width=512, height=640, seed=21, offset_share=0)


@pytest.fixture(scope="module", params=[3, 8])
def profile(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    return calibrated(folder, CAMERA, (100, 400, 1600, 3200, 6400, 12800), request.param)


def statistics(shoot, pairs=3):
    """Mean, temporal variance and row sigma, from independent pairs."""
    frames = np.array([shoot(index).mosaic for index in range(2 * pairs)], np.float32)
    noise = (frames[::2] - frames[1::2]) / np.sqrt(2)
    rows = noise.mean(axis=2).var() - noise.var() / noise.shape[2]
    return frames.mean(dtype=float), noise.var(dtype=float), np.sqrt(max(rows, 0))


def both(camera, profile, light_e, source_e, source_iso, iso, **options):
    """Synthetic frames, each from its own capture of the source, and the simulator's."""
    rng, scene = np.random.default_rng(int(light_e * 1000 + iso)), texture(camera)
    scale = light_e / source_e * iso / source_iso

    def synthetic(seed):
        source = camera.capture(source_e * scene, source_iso, rng)
        return ss.darken(source, profile, scale, iso, seed=seed, **options)

    return statistics(synthetic), statistics(lambda _: camera.capture(light_e * scene, iso, rng))


@pytest.mark.parametrize("iso", [100, 6400])
@pytest.mark.parametrize("source_e", [120, 6000], ids=["short", "long"])
@pytest.mark.parametrize("light_e", [0.15, 1.5, 15])
def test_synthetic_frames_match_the_simulator(profile, light_e, source_e, iso):
    (mean, variance, row), (_, true_variance, _) = both(
        CAMERA, profile, light_e, source_e, 100, iso
    )
    signal, entry = (
        light_e * CAMERA.gain_dn_per_e(iso),
        next(e for e in profile.isos if e.iso == iso),
    )
    error = np.sqrt(true_variance / (6 * 512 * 640) + CAMERA.row_sigma_dn(iso) ** 2 / (6 * 640))
    assert mean - np.mean(entry.black_dn) == pytest.approx(
        signal, abs=max(0.01 * signal, 4 * error)
    )
    assert variance == pytest.approx(true_variance, rel=0.03)
    assert row == pytest.approx(CAMERA.row_sigma_dn(iso), rel=0.1)


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("source_e", [0.3, 30])
def test_a_source_near_the_target_level_is_not_counted_twice(profile, source_e, keep):
    """At 0.3 electrons the source is far dimmer than its read noise, and is often negative."""
    made, real = both(CAMERA, profile, keep * source_e, source_e, 6400, 6400)
    assert made[0] == pytest.approx(real[0], abs=4 * CAMERA.row_sigma_dn(6400) / 640**0.5)
    assert made[1] == pytest.approx(real[1], rel=0.03)
    assert made[2] == pytest.approx(CAMERA.row_sigma_dn(6400), rel=0.1)


def test_black_shadows_of_a_noisier_source_get_no_shot_noise(profile):
    rng = np.random.default_rng(0)
    made = statistics(lambda s: ss.darken(CAMERA.capture(0, 100, rng), profile, 13, 6400, seed=s))
    assert made[1] == pytest.approx(CAMERA.read_sigma_dn(6400) ** 2, rel=0.03)


@pytest.mark.parametrize("iso", [200, 800, 5000, 9000])
def test_an_iso_between_calibrated_ones(profile, iso):
    made, real = both(CAMERA, profile, 1.0, 6000, 100, iso)
    assert made[1] == pytest.approx(real[1], rel=0.05)
    assert made[2] == pytest.approx(CAMERA.row_sigma_dn(iso), rel=0.1)


def test_an_average_leaves_the_true_pattern_and_none_of_the_banks_noise(profile):
    gain, count = CAMERA.gain_dn_per_e(6400), 400
    source = CAMERA.capture(1000.0, 100, np.random.default_rng(0))
    frames = (
        ss.darken(source, profile, 0, 6400, seed=s).mosaic.astype(float) for s in range(count)
    )
    error = sum(frames) / count - CAMERA.dark_level_dn(6400)
    hot = CAMERA.hot_map_e > 0
    assert abs(error[hot]).max() < 0.15 * gain * CAMERA.hot_map_e[hot].min()
    shading = gain * CAMERA.shading_map_e
    assert cv2.blur(error, (64, 64)).std() < 0.3 * shading.std()
    unaveraged = CAMERA.read_sigma_dn(6400) ** 2 / count
    assert error[~hot].var() - unaveraged < 1.05 * (gain * CAMERA.dsnu_e) ** 2


@pytest.mark.parametrize("black", [16.0, 16.3])
def test_a_third_of_a_dn_of_noise_at_8_bits(tmp_path, black):
    camera = replace(
        CAMERA, bit_depth=8, black_dn=black, gain_at_iso_100=0.04, converter_dn=0.26, tail_dof=None
    )
    profile = calibrated(tmp_path, camera, (100,))
    assert profile.isos[0].gain_dn_per_e == pytest.approx(0.04, rel=0.01)
    for light_e in (0.001, 2.5, 25):
        made, real = both(camera, profile, light_e, 1000, 100, 100)
        assert made[0] == pytest.approx(real[0], abs=0.005)
        assert made[1] == pytest.approx(real[1], rel=0.03)


@pytest.mark.parametrize(
    ("noise", "variance", "has_rows"),
    [("poisson-gaussian", 1, False), ("eld", 1, True), ("paper", 2, True)],
)
def test_the_published_models(profile, noise, variance, has_rows):
    made, real = both(CAMERA, profile, 0.01, 6000, 100, 400, noise=noise)
    assert made[1] / real[1] == pytest.approx(variance, rel=0.03)
    assert (made[2] if has_rows else 0) == pytest.approx(
        has_rows * CAMERA.row_sigma_dn(400), rel=0.1
    )


def test_pixels_depend_on_the_seed_and_their_place_alone(profile):
    source = CAMERA.capture(3000 * texture(CAMERA), 100, np.random.default_rng(0))
    for noise in ("calibrated", "eld"):
        whole = ss.darken(source, profile, 0.02, 800, seed=3, noise=noise).mosaic
        copied = pickle.loads(pickle.dumps(profile))
        assert (
            ss.darken(source, copied, 0.02, 800, 3, threads=3, noise=noise).mosaic == whole
        ).all()
        part = ss.darken(source.crop(33, 7, 301, 99), profile, 0.02, 800, seed=3, noise=noise)
        assert part.cfa == ("BG", "GR")
        assert (part.mosaic == whole[7:106, 33:334]).all()


def test_no_two_samples_share_noise_and_splits_share_no_darks(profile):
    source = CAMERA.capture(1000.0, 100, np.random.default_rng(0))
    noise = {
        split: [
            ss.darken(source, profile, 0, 400, s, split=split).mosaic - CAMERA.dark_level_dn(400)
            for s in range(6)
        ]
        for split in ("train", "test")
    }

    def likeness(a, b):
        """The best correlation at any shift."""
        return np.fft.irfft2(np.fft.rfft2(a) * np.fft.rfft2(b).conj()).max() / a.size / a.var()

    assert abs(np.corrcoef([n.ravel() for n in noise["train"]]) - np.eye(6)).max() < 0.02
    assert max(likeness(noise["test"][0], other) for other in noise["test"][1:]) > 0.8
    assert max(likeness(a, b) for a in noise["train"] for b in noise["test"][:2]) < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 32, "iso": 6400}, "noisier than a real capture"),
        ({"scale": 1.5}, "noisier than a real capture"),
        ({"scale": 0.01, "iso": 2000}, "doesn't cover ISO 2000"),
        ({"scale": 0.01, "iso": 25600}, "doesn't cover ISO 25600"),
        ({"scale": float("nan")}, "finite number"),
        ({"scale": 0.1, "noise": "gauss"}, "expected one of"),
    ],
)
def test_what_cannot_be_right_is_refused(profile, options, message):
    with pytest.raises(ss.InputError, match=message):
        ss.darken(CAMERA.capture(100.0, 100, np.random.default_rng(0)), profile, **options)


def test_a_crop_outside_its_sensor_is_refused(profile):
    part = CAMERA.capture(100.0, 100, np.random.default_rng(0)).crop(0, 0, 64, 64)
    with pytest.raises(ss.InputError, match="outside its sensor"):
        ss.darken(replace(part, origin=(0, CAMERA.height - 62)), profile, 0.1)


def test_a_dark_that_slopes_gives_a_slope_and_no_step(profile):
    bank = profile.arrays[6400]
    ramp = np.broadcast_to(np.linspace(-1, 1, CAMERA.height, dtype=np.float32), bank.rows.shape)
    banks = {**profile.arrays, 6400: replace(bank, rows=ramp, pixels=np.zeros_like(bank.pixels))}
    sloping, source = (
        replace(profile, arrays=banks),
        CAMERA.capture(100.0, 100, np.random.default_rng(0)),
    )
    frames = [ss.darken(source, sloping, 0, 6400, seed).mosaic for seed in range(200)]
    rows = np.array([(frame - bank.fixed.astype(float)).mean(axis=1) for frame in frames])
    rises = rows[:, -2:].mean(axis=1) - rows[:, :2].mean(axis=1)
    assert rises.std() == pytest.approx(12**0.5 * CAMERA.row_sigma_dn(6400), rel=0.2)
    assert abs(rows[:, 2:] - rows[:, :-2]).max() < 0.1 * rises.std()
    assert rises.min() < 0 < rises.max()


def test_white_rows_give_no_slow_row_noise():
    rng = np.random.default_rng(0)
    drawn = [
        LineSpectrum.measured(lines).draw(rng) for lines in rng.standard_normal((2000, 2, 640))
    ]
    quarters = np.reshape(drawn, (-1, 160)).mean(axis=1)
    assert quarters.var() * 160 == pytest.approx(1, abs=5 * (2 / len(quarters)) ** 0.5)
