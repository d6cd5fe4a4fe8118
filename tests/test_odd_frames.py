"""Frames that no camera would give: each gets the right result, or an InputError."""

from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.cfa import XTRANS
from sied_synth.frames.gain_map import GainMap
from tests.helpers import run

GREY = ss.Frame(np.full((12, 12), 180), "RGGB", white_dn=1000)


def flat_map(gain):
    return GainMap(np.full((2, 2), gain), (0, 0), (1, 1), range(12), range(12))


@pytest.mark.parametrize(
    "changes",
    [
        {"mosaic": np.full((4, 4), np.nan)},
        {"mosaic": np.full((4, 4), 0.5)},
        {"mosaic": np.full((4, 4), -1)},
        {"mosaic": np.zeros((4, 4, 1), int)},
        {"mosaic": np.zeros((0, 4), int)},
        {"origin": (-2, 0), "cropped_from": (100, 100)},
        {"origin": (90, 0), "cropped_from": (100, 100)},
        {"exposure_s": 1e300},
        {"exposure_s": 10**400},
        {"f_number": 1e300},
        {"temperature_c": 1e300},
        {"gain_db": -1e300},
        {"white_balance": (1e300, 1, 1)},
        {"white_balance": (1, 1e-300, 1)},
        {"color_matrix": np.eye(3) * 1e300},
        {"color_matrix": np.eye(3) * 1e-100},
        {"gain_maps": [flat_map(1)] * 1000},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_an_absurd_value_is_refused_as_the_frame_is_made(changes):
    with pytest.raises(ss.InputError, match="the frame"):
        replace(GREY, **changes)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "u1", ">i8"])
def test_whole_numbers_of_any_type(dtype):
    assert (replace(GREY, mosaic=GREY.mosaic.astype(dtype)).mosaic == 180).all()


def test_a_white_balance_of_any_scale_has_green_at_1():
    assert replace(GREY, white_balance=[2048, 1024, 1536]).white_balance == (2, 1, 1.5)


@pytest.mark.parametrize("cfa", [[["G", "R"], ["B", "G"]], np.array([["G", "R"], ["B", "G"]])])
def test_a_cfa_as_a_grid_of_letters(cfa):
    assert replace(GREY, cfa=cfa).cfa == ("GR", "BG")


@pytest.mark.parametrize("cfa", ["RGGB", XTRANS])
def test_rendering_takes_one_whole_tile(cfa):
    frame = replace(GREY, cfa=cfa)
    side = frame.period
    assert (ss.render(frame.crop(1, 1, side, side)) == 118).all()
    for size in (side - 1, 8), (8, side - 1), (1, 1):
        with pytest.raises(ss.InputError, match="smaller than its"):
            ss.render(frame.crop(0, 0, *size))


def test_extreme_gains_give_black_and_white():
    assert (ss.render(GREY, 1e-300) == 0).all()
    assert (ss.render(GREY, 1e12) == 255).all()
    assert (ss.render(replace(GREY, gain_maps=[flat_map(1000)] * 20)) == 255).all()
    with pytest.raises(ss.InputError, match="at most"):
        ss.render(GREY, 1e300)


def test_how_pixels_lie_in_memory_changes_no_result(studio):
    frame = ss.read_frame(studio / "scenes/long/coffee.dng").crop(3, 5, 63, 47)
    profile = ss.load_profile(studio / "profile")
    rows = np.tile(frame.mosaic[0], (47, 1))
    read_only = rows.copy()
    read_only.flags.writeable = False
    layouts = (
        read_only,
        np.broadcast_to(rows[0], rows.shape),
        rows[::-1, ::-1].copy()[::-1, ::-1],
        rows.repeat(2, axis=1)[:, ::2],
    )

    def results(mosaic):
        same = replace(frame, mosaic=mosaic)
        dark = ss.darken(same, profile, 0.01, 400).mosaic
        return dark.tobytes(), ss.render(same).tobytes(), ss.estimate_lux(same, profile)

    assert all(results(mosaic) == results(rows) for mosaic in layouts)


def change_frames(paths, change):
    for path in list(paths):
        ss.write_dng(change(ss.read_frame(path)), path)


def test_a_cropped_dark_is_named_and_left_out(bench):
    darks = sorted(bench.glob("darkframes/*/*.dng"))
    change_frames(darks[:1], lambda frame: frame.crop(2, 2, 40, 36))
    (left_out,) = ss.calibrate(bench / "darkframes", out=bench / "new").document.left_out
    assert left_out.file.endswith(darks[0].name) and "it is a crop" in left_out.reason
    change_frames(darks[1:], lambda frame: frame.crop(2, 2, 40, 36))
    assert "Every dark is a crop" in run(bench, "calibrate", "--out", "none", code=1).output


def test_darks_of_random_bytes_are_refused(bench):
    rng = np.random.default_rng(0)
    change_frames(
        bench.glob("darkframes/*/*.dng"),
        lambda frame: replace(frame, mosaic=rng.integers(2**16, size=frame.mosaic.shape)),
    )
    assert "no camera has" in run(bench, "calibrate", "--out", "new", code=1).output


def test_a_frame_of_one_pixel_is_inspected(tmp_path):
    ss.write_dng(GREY.crop(0, 0, 1, 1), tmp_path / "a.dng")
    assert "[180.0]" in run(tmp_path, "inspect", "a.dng").output


@pytest.mark.parametrize("option", ["--f-number=1e300", "--f-number=1e-300", "--shutter=1e300"])
def test_an_absurd_setting_is_refused(bench, option):
    assert "Input should be" in run(bench, "generate", "--out", "new", option, code=1).output
