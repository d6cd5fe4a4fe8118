"""What `write_dng` keeps, and what it refuses."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.cfa import mosaic_of
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.colour import camera_from_srgb, srgb_from_linear
from sied_synth.simulation.camera import COLOR_MATRIX, WHITE_BALANCE
from tests.dng_files import PIXELS, SRATIONAL, build_dng, cfa_tags
from tests.helpers import run_json

FRAME = ss.Frame(PIXELS, "RGGB", 4095)
QUAD_BAYER = ("RRGG", "RRGG", "GGBB", "GGBB")


def written_and_read(frame, folder):
    ss.write_dng(frame, folder / "a.dng")
    return ss.read_frame(folder / "a.dng")


@pytest.mark.parametrize(
    "pixels",
    [PIXELS[::-2, ::3], PIXELS.T, PIXELS.astype(">u2"), PIXELS[:1, :1], PIXELS[:5, :3]],
    ids=["strided", "transposed", "big-endian", "one pixel", "three columns"],
)
def test_any_array_is_written_as_it_looks(tmp_path, pixels):
    assert np.array_equal(written_and_read(replace(FRAME, mosaic=pixels), tmp_path).mosaic, pixels)


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("exposure_s", 0.0, 0.0),
        ("exposure_s", 1.25e-7, 1.25e-7),
        ("temperature_c", -10.203, -10.203),
        ("temperature_c", 0.0, 0.0),
        ("camera", "Caméra\0 un", "Cam?ra? un"),
        ("black_dn", np.arange(16.0).reshape(4, 4) + 0.25, np.arange(16).reshape(4, 4)),
    ],
)
def test_a_value_comes_back(tmp_path, key, given, expected):
    back = written_and_read(replace(FRAME, **{key: given}), tmp_path)
    assert np.array_equal(getattr(back, key), expected)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_reads_the_temperature(tmp_path):
    ss.write_dng(replace(FRAME, temperature_c=-10.5, iso=100), tmp_path / "a.dng")
    command = ["exiftool", "-s3", "-Validate", "-AmbientTemperature", tmp_path / "a.dng"]
    assert subprocess.check_output(command, text=True).splitlines() == ["OK", "-10.5 C"]


def test_a_cameras_air_temperature_is_not_taken_for_the_sensors(tmp_path):
    build_dng(tmp_path / "a.dng", exif={37888: (SRATIONAL, [21])})
    assert ss.read_frame(tmp_path / "a.dng").temperature_c is None
    (tmp_path / "sensor.toml").write_text("temperature_c = 35")
    (found,) = run_json(tmp_path, "inspect", "a.dng")
    assert found["temperature_c"] == 35 and "sensor.toml" in found["sources"]["temperature_c"]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"exposure_s": 1e-12}, "exposure_s, 1e-12, is too large or too small"),
        ({"f_number": 1e12}, "f_number"),
        ({"temperature_c": 1e12}, "temperature_c"),
        ({"white_balance": (1e-12, 1, 1)}, "white_balance"),
        ({"color_matrix": np.diag([1e-12, 1, 1])}, "color_matrix"),
        ({"black_dn": 4094.9}, "black rounds to its white"),
        ({"black_dn": np.eye(66)}, "66x66 black levels"),
    ],
)
def test_values_that_a_dng_cannot_hold_are_refused(tmp_path, changes, why):
    with pytest.raises(ss.InputError, match=why):
        ss.write_dng(replace(FRAME, **changes), tmp_path / "a.dng")
    assert not list(tmp_path.iterdir())


def test_wrong_arguments_are_refused(tmp_path):
    (tmp_path / "folder.dng").mkdir()
    for frame, path, why in (
        (PIXELS, tmp_path / "a.dng", "Expected a Frame"),
        (FRAME, None, "Expected a path"),
        (FRAME, tmp_path / "a.png", r"doesn't end in \.dng"),
        (FRAME, tmp_path / "folder.dng", "can't be written"),
    ):
        with pytest.raises(ss.InputError, match=why):
            ss.write_dng(frame, path)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder.dng"]


def test_quad_bayer_is_read_cropped_written_and_rendered(tmp_path):
    chart = chart_reflectance(360, 240)
    linear = chart @ camera_from_srgb(WHITE_BALANCE, COLOR_MATRIX).T
    mosaic = np.rint(mosaic_of(linear, QUAD_BAYER) * 15_000 + 64)
    frame = ss.read_frame(build_dng(tmp_path / "phone.dng", mosaic, raw=cfa_tags(QUAD_BAYER)))
    assert frame.cfa == QUAD_BAYER
    frame = replace(frame, white_dn=15_064, white_balance=WHITE_BALANCE, color_matrix=COLOR_MATRIX)
    back = written_and_read(frame.crop(1, 3, 350, 230), tmp_path)
    assert (back.cfa, back.sensor_cfa) == (("GBBG", "RGGR", "RGGR", "GBBG"), QUAD_BAYER)
    patches = np.s_[30::60, 30::60]
    assert abs(ss.render(back)[patches] - 255 * srgb_from_linear(chart[patches])).max() <= 1.5
