"""What one frame tells of itself, against simulated cameras whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from skimage import data

import sied_synth as ss
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.formats.libraw import read_libraw
from sied_synth.frames.masked import masked_black
from sied_synth.restoration.measuring.frame import corrected, measure, with_estimated_black
from sied_synth.simulation import traits
from tests.dng_files import SHORT, build_dng, cfa_tags
from tests.helpers import calibrated, real_data

ISO, GAIN = 6400, 16.0
CAMERA = ss.SimulatedCamera(width=720, height=500, seed=11)
EVEN = replace(CAMERA, shading_e=0, hot_share=0)
SCENE = linear_from_srgb(data.stereo_motorcycle()[0][:, :720] / 255)


def shot(camera, level_e, black_e=0.0):
    light = camera.electrons(SCENE, 1, 1, 1)
    rng = np.random.default_rng(0)
    frame = camera.capture(light * (level_e / light.mean()), ISO, rng)
    drift_dn = np.floor(black_e * GAIN + rng.random(light.shape))
    return replace(frame, mosaic=frame.mosaic + drift_dn)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return calibrated(tmp_path_factory.mktemp("camera"), CAMERA, (100, ISO))


@pytest.mark.parametrize(
    "cfa", ["GBRG", "mono", cfa_name(XTRANS)], ids=["bayer", "mono", "x-trans"]
)
@pytest.mark.parametrize("level_e", [2, 15])
def test_gain_and_read_noise_without_a_profile(cfa, level_e):
    camera = replace(EVEN, cfa=cfa)
    law = measure(Capture.of(shot(camera, level_e), None)).law
    assert law.gain_dn_per_e == pytest.approx(GAIN, rel=0.15)
    assert law.read_variance_dn2**0.5 == pytest.approx(camera.read_sigma_dn(ISO), rel=0.15)


def test_a_real_sensors_gain_and_read_noise():
    frame = ss.read_frame(real_data("imx296/scenes/blurred.dng"))
    law = measure(Capture.of(frame, None)).law
    assert law.gain_dn_per_e == pytest.approx(0.093, rel=0.15)
    assert law.read_variance_dn2**0.5 == pytest.approx(0.445, rel=0.15)


@pytest.mark.parametrize("black_e", [-0.1, 0.0, 0.1, 2.0])
def test_a_drifted_black_is_found(profile, black_e):
    found = measure(Capture.of(shot(CAMERA, 0.15, black_e), profile))
    assert found.drift_dn / GAIN == pytest.approx(black_e, abs=0.035)


@pytest.mark.parametrize("read", [0.97, 1.03, 1.2])
def test_drifted_read_noise_is_not_taken_for_black(profile, read):
    """By the variance alone, 3% would pass for 0.11 electrons."""
    frame = shot(replace(CAMERA, read_e=CAMERA.read_e * read), 0.15)
    assert abs(measure(Capture.of(frame, profile)).drift_dn / GAIN) < 0.02


def test_a_black_stated_too_high_is_lowered_without_a_profile():
    found = measure(Capture.of(shot(EVEN, 1.5, black_e=-5), None))
    assert found.drift_dn / GAIN == pytest.approx(-5, abs=1.2)


def test_dark_shading_is_removed_without_a_profile_and_coloured_light_is_not():
    def error_e(frame, light_e):
        left = measure(Capture.of(frame, None)).signal_dn / GAIN - light_e
        return left.reshape(5, 100, 6, 120).mean(axis=(1, 3)).std()

    light = CAMERA.electrons(SCENE, 1, 1, 1)
    assert (
        error_e(shot(CAMERA, 0.15), light * 0.15 / light.mean()) < 0.4 * CAMERA.shading_map_e.std()
    )
    tinted = light * 0.15 / light.mean() + CAMERA.shading_map_e - CAMERA.shading_map_e.min()
    assert error_e(EVEN.capture(tinted, ISO, np.random.default_rng(0)), tinted) < 0.04


@pytest.mark.parametrize("black_e", [0, 0.5])
def test_a_black_stated_too_low_is_found_by_its_tint(black_e):
    found = measure(Capture.of(shot(EVEN, 0.5, black_e), None))
    assert found.drift_dn / GAIN == pytest.approx(black_e, abs=0.1)


def test_banding_goes_and_the_scenes_lines_stay():
    light = np.full((500, 720), 5.0)
    light[200:202, 100:500] = 15
    frame = replace(EVEN, row_share=0.3).capture(light, ISO, np.random.default_rng(0))
    signal_e = measure(Capture.of(replace(frame, white_balance=(1, 1, 1)), None)).signal_dn / GAIN
    assert signal_e[:190].mean(axis=1).std() < 0.5 * (frame.mosaic[:190] / GAIN).mean(axis=1).std()
    assert signal_e[200:202, 100:500].mean() - signal_e.mean() == pytest.approx(10, abs=1.5)


def test_a_black_that_is_not_stated_is_estimated():
    frame = with_estimated_black(replace(shot(EVEN, 15), black_dn=None))
    assert frame.black_dn.mean() == pytest.approx(512, abs=GAIN)


@pytest.mark.parametrize("with_profile", [True, False])
def test_new_warm_pixels_go_and_stars_stay(profile, with_profile):
    frame = shot(CAMERA, 1.5)
    warm, mosaic = np.random.default_rng(1).random(frame.mosaic.shape) < 0.001, frame.mosaic.copy()
    mosaic[warm] += int(40 * GAIN)
    mosaic[100:103, 200:203] += (np.outer([1, 3, 1], [1, 3, 1]) * 8 * GAIN).astype(np.uint16)
    values = corrected(
        Capture.of(replace(frame, mosaic=mosaic), profile if with_profile else None)
    ).values
    assert np.mean(values[warm] < frame.mosaic[warm] + 10 * GAIN) > 0.95
    assert np.mean(values[~warm] != mosaic[~warm]) < 0.001
    assert values[101, 201] == mosaic[101, 201]


def test_clipping_at_black_is_undone_without_a_profile():
    frame = shot(replace(EVEN, traits=[traits.ClipAtBlack()]), 0.5)
    assert (frame.mosaic.mean() - 512) / GAIN > 0.8
    assert measure(Capture.of(frame, None)).signal_dn.mean() / GAIN == pytest.approx(0.5, abs=0.15)


def test_masked_pixels_give_black(tmp_path):
    frame, rng = shot(EVEN, 0.15, black_e=0.3), np.random.default_rng(2)
    stored = np.rint(rng.normal(512 + 0.3 * GAIN, 22, (500, 768))).astype(np.uint16)
    stored[:, 48:] = frame.mosaic
    stored[:, :4], stored[:, 4:8] = 0, 3000  # filler, and a lit strip
    black, white, active_area = 50714, 50717, 50829
    tags = {black: (SHORT, [512]), white: (SHORT, [16383]), active_area: (SHORT, [0, 48, 500, 768])}
    path = build_dng(tmp_path / "a.dng", stored, raw=tags | cfa_tags(frame.cfa))
    read = ss.read_frame(path)
    assert read.size == (720, 500)
    for level_dn, error_dn in (read.masked_black, read_libraw(path)["masked_black"]):
        assert level_dn == pytest.approx(512 + 0.3 * GAIN, abs=0.8) and 0.1 < error_dn < 0.4
    assert measure(Capture.of(read, None)).drift_dn / GAIN == pytest.approx(0.3, abs=0.05)
    assert masked_black(stored, (0, 8, 500, 768), 512) is None


def test_a_darkened_frame_forgets_its_sources_masked_pixels(profile):
    source = replace(CAMERA.capture(500.0, 100, np.random.default_rng(0)), masked_black=(530, 0.1))
    assert ss.darken(source, profile, 0.01).masked_black is None
