"""The bank of real noise is small, and yet no two samples, or parts of one, look alike."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration import bank
from sied_synth.sensor.line_noise import LineSpectrum
from sied_synth.simulation import traits
from tests.helpers import calibrated

CAMERA = ss.SimulatedCamera(width=256, height=1024, seed=41, row_share=0.5)
ISO = 1600


def made_darks(profile, count, split=None, first_seed=0):
    source = CAMERA.capture(1000.0, ISO, np.random.default_rng(0))
    seeds = range(first_seed, first_seed + count)
    return [ss.darken(source, profile, 0, seed=seed, split=split).mosaic for seed in seeds]


def noise_of(mosaic):
    noise = mosaic - CAMERA.dark_level_dn(ISO)
    return noise - noise.mean()


def correlations(first, second):
    """At every circular shift."""
    spectra = np.fft.rfftn(first) * np.fft.rfftn(second).conj()
    shared = np.fft.irfftn(spectra, first.shape, range(first.ndim))
    return shared / np.linalg.norm(first) / np.linalg.norm(second)


def pixel_noise(mosaic):
    noise = noise_of(mosaic)
    return noise - noise.mean(axis=0) - noise.mean(axis=1, keepdims=True)


def test_with_two_darks_row_noise_repeats_no_more_than_a_cameras(tmp_path):
    def worst_correlations(frames):
        rows = [noise_of(frame).mean(axis=1) for frame in frames]
        return [abs(correlations(*pair)).max() for pair in combinations(rows, 2)]

    rng = np.random.default_rng(1)
    real = worst_correlations([CAMERA.capture(0, ISO, rng).mosaic for _ in range(10)])
    made = worst_correlations(made_darks(calibrated(tmp_path, CAMERA, (ISO,), 2), 10))
    print(f"made {np.mean(made):.3f} ({max(made):.3f}), real {np.mean(real):.3f} ({max(real):.3f})")
    assert np.mean(made) < 1.1 * np.mean(real)  # a mean of 45 such maxima is good to 2%
    assert max(made) < 1.25 * max(real)


@pytest.fixture(scope="module")
def small_bank(tmp_path_factory):
    """A third of a frame, as the bank of a 24 MP sensor is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bank, "MAX_PIXELS", CAMERA.width * CAMERA.height // 3)
        return calibrated(tmp_path_factory.mktemp("bank"), CAMERA, (ISO,))


def test_a_frame_does_not_resemble_itself_at_any_shift(small_bank):
    assert small_bank.arrays[ISO].pixels.size <= CAMERA.width * CAMERA.height / 3
    for frame in made_darks(small_bank, 3):
        shifted = correlations(pixel_noise(frame), pixel_noise(frame)).ravel()[1:]
        print(f"{abs(shifted).max():.4f}")
        assert abs(shifted).max() < 0.02  # a tiled bank would give 1


def test_train_and_test_share_no_row_of_noise(small_bank):
    def best_match(first, second):
        """Between any two rows, at any sideways shift."""
        rows, others = (pixel_noise(frame) for frame in (first, second))
        spectra = np.fft.rfft(rows[:32, None]) * np.fft.rfft(others).conj()
        return np.fft.irfft(spectra).max() / CAMERA.width / rows.var()

    train, other_train = made_darks(small_bank, 2, "train")
    (test,) = made_darks(small_bank, 1, "test", first_seed=2)
    assert best_match(train, other_train) > 0.8
    assert best_match(train, test) < 0.5


def test_a_profile_takes_4_bytes_a_pixel_and_20_mb_an_iso(tmp_path):
    """Whole darks would take 16 bytes a pixel, or 46 MB."""
    camera = replace(CAMERA, width=2048, height=1400, tail_dof=None, traits=[traits.FocusRows()])
    rng = np.random.default_rng(2)
    for index in range(8):
        ss.write_dng(camera.capture(0, ISO, rng), tmp_path / f"darks/{index}.dng")
    profile = ss.calibrate(tmp_path / "darks", out=tmp_path / "profile")
    size = sum(path.stat().st_size for path in profile.path.iterdir())
    assert size <= 4 * camera.width * camera.height + 20e6


@pytest.mark.parametrize("length", [1024, 96], ids=["whole", "crop"])
def test_drawn_rows_have_the_correlation_of_the_real_ones(length):
    """A moving mean of 6 white values correlates by 1 - lag / 6."""
    rng = np.random.default_rng(3)
    real = np.array([np.convolve(rng.normal(size=1029), np.ones(6), "valid") for _ in range(8)])
    spectrum = LineSpectrum.measured(real).over(length)
    rows = np.array([spectrum.draw(rng) for _ in range(400)])
    found = [np.mean(rows[:, lag:] * rows[:, : length - lag]) for lag in (0, 1, 3, 8)]
    assert found == pytest.approx([1, 5 / 6, 0.5, 0], abs=0.06)
