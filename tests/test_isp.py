"""The one ISP: a saturated lamp is white in all that it makes, and noise has no colour."""

import base64
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.isp import IspSettings, preview
from sied_synth.frames.lamps import with_neutral_lamps
from sied_synth.frames.pictures import read_picture
from sied_synth.sensor.image import SensorImage
from sied_synth.simulation.camera import COLOR_MATRIX, WHITE_BALANCE
from sied_synth.simulation.traits import EarlySaturation
from sied_synth.synthesis.histogram import luma_histogram
from tests.helpers import calibrated, manifest, real_data, run, texture

PLAIN = ss.SimulatedCamera(width=192, height=128, seed=34, offset_share=0)
EARLY = replace(PLAIN, traits=[EarlySaturation(2800)])
LAMP = cv2.circle(np.zeros((128, 192)), (96, 64), 16, 1, -1)
CORE = np.s_[58:70, 90:102]
# An 8-bit level either way from each of rounding, the demosaic and JPEG. Pink is 30 or more off.
WHITE = pytest.approx([255] * 3, abs=3)


def lamp_frame(camera, electrons, iso, seed=0):
    """A grey scene with a lamp in its middle."""
    grey = camera.electrons(np.ones((128, 192, 3), np.float32), 1, 1, 1)
    light = electrons * texture(camera, seed) * grey / grey.mean() + 1e6 * LAMP
    return camera.capture(light, iso, np.random.default_rng(seed))


def colour_at(picture, where=CORE, frame_width=192):
    zoom = picture.shape[1] / frame_width
    rows, columns = (slice(round(each.start * zoom), round(each.stop * zoom)) for each in where)
    return picture[rows, columns].mean(axis=(0, 1)).tolist()


@pytest.fixture(scope="module", params=[PLAIN, EARLY], ids=["plain", "saturates early"])
def camera(request):
    return request.param


@pytest.fixture(scope="module")
def folder(camera, tmp_path_factory):
    """No flat is saturated, so the profile knows only the stated white."""
    folder = tmp_path_factory.mktemp("lamp")
    calibrated(folder, camera, (100, 1600), 4)
    for seed in range(2):
        ss.write_dng(lamp_frame(camera, 5000, 100, seed), folder / f"scenes/long/{seed}.dng")
    run(folder, "generate", "--electrons", 100, "--iso", 1600, "--test-fraction", 0.5, "--no-eta")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    """Its weights are 0, so that its pictures show what it is given, and not how it was trained."""
    pytest.importorskip("torch").set_num_threads(1)
    (folder / "tiny.toml").write_text('model = "unet"\nunet_widths = [4, 4]\npatch = 32')
    ss.train(folder / "dataset", folder / "run", preset=folder / "tiny.toml", steps=1)
    model = ss.load_checkpoint(folder / "run")
    for weight in model.network.parameters():
        weight.data.zero_()
    return model


@pytest.fixture(
    scope="module", params=[PLAIN, EARLY, "real"], ids=["plain", "saturates early", "real"]
)
def lamp(request, tmp_path_factory):
    """A frame, its profile, and where its lamp is saturated in every colour."""
    folder = tmp_path_factory.mktemp("dim")
    if (camera := request.param) != "real":
        return lamp_frame(camera, 3, 1600), calibrated(folder, camera, (100, 1600), 4), CORE
    data = real_data("imx296")
    profile = ss.calibrate(data / "darkframes", data / "flats", out=folder / "profile")
    frame = ss.read_frame(data / "scenes/lamp.dng").crop(478, 252, 512, 512)
    return frame, profile, np.s_[250:262, 250:262]


def test_a_lamp_is_white_in_renderings_and_previews_at_any_gain(lamp):
    frame, profile, core = lamp
    capture = Capture.of(frame, profile)
    for gain in 0.01, 0.5, 1, 1.1, 300:
        assert colour_at(ss.render(frame, gain), core, frame.size[0]) == WHITE
        assert colour_at(preview(capture.values, capture.isp, gain), core, frame.size[0]) == WHITE


def test_a_lamp_fills_the_histograms_last_bin(lamp):
    frame, profile, core = lamp
    sensor = profile.sensor.state_of(frame)
    image = SensorImage.of(frame, sensor).crop(core[1].start, core[0].start, 12, 12)
    counts = luma_histogram(image, sensor, sensor.span_dn, frame.white_balance)
    assert counts[-1] == counts.sum() == 36


@pytest.mark.parametrize("gain", [0.5, 1, 30])
def test_a_lamp_is_white_in_the_models_input(lamp, gain):
    pytest.importorskip("torch")
    from sied_synth.restoration.data.exposure import amplified, exposure_of

    frame, profile, core = lamp
    capture = Capture.of(frame, profile)
    for binning in 1, 2, 4:
        linear = amplified(capture, exposure_of(capture), gain, binning)
        assert colour_at(linear, core, frame.size[0]) == pytest.approx([1] * 3, abs=0.02)


def test_a_lamp_is_restored_white(lamp, model):
    frame, profile, core = lamp
    assert colour_at(ss.restore(frame, model, profile), core, frame.size[0]) == WHITE


def test_inspects_preview_has_no_pink(camera, tmp_path):
    """The lamp is over 1% of the frame, so the sheet's first picture is dimmed."""
    ss.write_dng(lamp_frame(camera, 3, 1600), tmp_path / "lamp.dng")
    run(tmp_path, "inspect", "lamp.dng", "--preview")
    sheet = read_picture(tmp_path / "previews/lamp.png")
    first = sheet[: len(sheet) // 2, : sheet.shape[1] // 3]
    y, x = (side // 2 for side in first.shape[:2])
    assert first[y - 5 : y + 5, x - 5 : x + 5].mean(axis=(0, 1)) == WHITE


def pictures_in(page):
    found = re.findall(r'data:image/jpeg;base64,([^"]+)', page.read_text())
    jpegs = (np.frombuffer(base64.b64decode(each), np.uint8) for each in found)
    return [cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) for jpeg in jpegs]


def assert_no_colour(pictures):
    """The lamp has 200 electrons a pixel or more, so its core's colour is known to about 2%."""
    colours = np.array([colour_at(picture) for picture in pictures])
    assert len(colours) >= 3
    assert (np.ptp(colours, axis=1) < 0.08 * colours.max(axis=1)).all(), colours


def test_a_lamp_is_white_in_references(folder):
    for entry in manifest(folder / "dataset"):
        assert colour_at(read_picture(folder / "dataset" / entry["reference"])) == WHITE


def test_a_darkened_lamp_has_no_colour_in_the_datasets_report(folder):
    assert_no_colour(pictures_in(folder / "dataset/report.html"))


def test_a_darkened_lamp_has_no_colour_in_evaluates_report(folder, model, tmp_path):
    ss.evaluate(folder / "dataset", model, out=tmp_path, lpips=False)
    assert_no_colour(pictures_in(tmp_path / "report.html"))


def test_a_darkened_lamp_has_no_colour_at_any_exposure(camera, folder, model):
    """This scene is brighter than the model's were, so it is restored dimmer than it was shot."""
    dark = ss.darken(lamp_frame(camera, 12_000, 100), folder / "profile", 0.2, iso=1600)
    assert colour_at(ss.render(dark, 8)) == WHITE
    assert_no_colour([ss.render(dark), ss.render(dark, 3), ss.restore(dark, model)])


@pytest.mark.parametrize("cfa", ["RGGB", "GBRG", cfa_name(XTRANS)])
def test_making_lamps_neutral_changes_only_lamps_and_not_their_picture(cfa):
    frame = lamp_frame(replace(PLAIN, cfa=cfa, hot_share=0), 5000, 100)
    mosaic = with_neutral_lamps(frame.mosaic, frame.cfa, 512, frame.white_dn, frame.white_balance)
    neutral = replace(frame, mosaic=mosaic)
    assert abs(ss.render(neutral) - ss.render(frame).astype(int)).max() <= 1
    assert np.array_equal(neutral.mosaic[LAMP == 0], frame.mosaic[LAMP == 0])
    above_black = (neutral.mosaic - 512.0) / 4
    quarter = replace(neutral, mosaic=np.rint(512 + above_black))
    assert colour_at(ss.render(quarter)) == pytest.approx([137] * 3, abs=1)  # sRGB of 0.25


def test_a_bright_wall_is_not_taken_for_saturation():
    wall = PLAIN.capture(52_000, 100, np.random.default_rng(0))
    assert IspSettings.of(wall).with_saturation_of(wall.mosaic).saturation == 1


@pytest.mark.parametrize("level", [0, 0.1])
@pytest.mark.parametrize("sigma", [0.03, 0.1, 0.5])
@pytest.mark.parametrize("size", [(64, 48), (384, 264), (1800, 1000)], ids=str)
def test_deep_noise_has_no_cast_in_a_preview(size, sigma, level):
    """`level` is the grey's and `sigma` the noise's, with white at 1."""
    rng, (width, height), tints = np.random.default_rng(0), size, []
    grey = np.tile(1 / np.array(WHITE_BALANCE)[[[0, 1], [1, 2]]], (height // 2, width // 2))
    settings = IspSettings(("RG", "GB"), np.full((2, 2), 2048.0), 2448, WHITE_BALANCE, COLOR_MATRIX)
    for _ in range(max(2, 1_000_000 // grey.size)):
        noise = sigma * rng.standard_normal(grey.shape, np.float32)
        mosaic = np.rint(2048 + 40 * (level * grey + noise)).astype(np.uint16)
        red, green, blue = preview(mosaic, settings, 10, 420).mean(axis=(0, 1))
        tints.append(green - (red + blue) / 2)
    print(f"Green less magenta: {np.mean(tints):.1f} levels")
    # Two levels of 255 can't be seen, even side by side.
    assert abs(np.mean(tints)) < 2 + 4 * np.std(tints) / len(tints) ** 0.5


def test_a_dataset_with_lamps_verifies(folder):
    (band,) = ss.verify(folder / "dataset").bands
    assert (band.checks["level_ratio"], band.checks["noise_ratio"]) == ("passed", "passed")
