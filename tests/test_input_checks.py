"""Frames that would spoil a profile, and input that can't give one."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from tests.helpers import SMALL, contents, run, run_json, shoot_darks, shoot_flats, texture

RNG = np.random.default_rng(7)
GLOW = np.exp(-np.add.outer(np.arange(SMALL.height) ** 2, np.arange(SMALL.width) ** 2) / 6000)


@pytest.fixture
def folder(tmp_path):
    shoot_darks(tmp_path, SMALL, (400,), 4)
    shoot_flats(tmp_path, SMALL, 400)
    return tmp_path


def dark(**changes):
    return replace(SMALL.capture(0, 400, RNG), **changes)


def clipped(floor, black):
    frame = dark()
    return replace(
        frame, mosaic=frame.mosaic.clip(floor) - (512 - black), black_dn=np.full((2, 2), black)
    )


BAD = {
    "darkframes/corner leak": (lambda: SMALL.capture(5 * GLOW, 400, RNG), "light leak"),
    "darkframes/even leak": (lambda: SMALL.capture(8.0, 400, RNG), "light leak"),
    "darkframes/scene": (lambda: SMALL.capture(900 * texture(SMALL), 400, RNG), "not dark"),
    "darkframes/size": (lambda: replace(SMALL, width=300).capture(0, 400, RNG), "another camera"),
    "darkframes/pattern": (lambda: dark(cfa=("BG", "GR")), "another camera"),
    "darkframes/at black": (lambda: clipped(512, 512), "clipped"),
    "darkframes/at zero": (lambda: clipped(508, 4), "clipped"),
    "darkframes/alone": (lambda: dark(iso=800), "only good dark"),
    "flats/saturated": (lambda: SMALL.capture(30_000.0, 400, RNG), "saturated"),
    "flats/lonely": (lambda: SMALL.capture(2000 * texture(SMALL), 400, RNG), "no other flat"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_frame_is_named_and_left_out(folder, name):
    make, reason = BAD[name]
    clean = run_json(folder, "calibrate", "--out", "clean")
    ss.write_dng(make(), folder / f"{name}.dng")
    found = run_json(folder, "calibrate")
    (left_out,) = found["left_out"]
    assert left_out["file"] == f"{name}.dng" and reason in left_out["reason"]
    assert found["isos"] == clean["isos"]
    assert f"{name}.dng" in (folder / "profile/report.html").read_text()


def test_a_copy_is_left_out(folder):
    frame = ss.read_frame(folder / "darkframes/400_1.dng")
    ss.write_dng(replace(frame, camera="Renamed"), folder / "darkframes/copy.dng")
    (left_out,) = run_json(folder, "calibrate")["left_out"]
    assert left_out == {
        "file": "darkframes/copy.dng",
        "reason": "it is a copy of darkframes/400_1.dng",
    }


def test_a_moved_flat_is_left_out(folder):
    paper = 2000 * (1 + 0.1 * cv2.GaussianBlur(RNG.normal(size=GLOW.shape), (0, 0), 2))
    for shift in (0, 3):
        frame = SMALL.capture(np.roll(paper, shift, axis=1), 400, RNG)
        ss.write_dng(frame, folder / f"flats/moved_{shift}.dng")
    found = run_json(folder, "calibrate")
    assert ["moved between" in each["reason"] for each in found["left_out"]] == [True, True]
    assert found["isos"][0]["gain_dn_per_e"] == pytest.approx(1, rel=0.01)


def test_a_misfiled_dark_is_noticed(folder):
    ss.write_dng(dark(), folder / "darkframes/ISO800/misfiled.dng")
    (misfiled,) = run_json(folder, "calibrate")["notes"]
    assert "misfiled.dng states ISO 400" in misfiled


def test_noise_reduction_that_the_flats_lack_is_noticed(folder):
    for path in (folder / "darkframes").iterdir():
        frame = ss.read_frame(path)
        smooth = np.rint(0.8 * frame.mosaic + 0.2 * np.roll(frame.mosaic, 2, axis=0))
        ss.write_dng(replace(frame, mosaic=smooth.astype(np.uint16)), path)
    assert "noise reduction" in run_json(folder, "calibrate")["notes"][0]


def test_left_aligned_values_are_noticed_and_not_taken_for_clipping(folder):
    for path in folder.rglob("*.dng"):
        frame = ss.read_frame(path)
        ss.write_dng(replace(frame, mosaic=frame.mosaic // 4 * 4), path)
    found = run_json(folder, "calibrate")
    readout = found["isos"][0]["effects"]["readout"]
    assert (readout["step_dn"], readout["clipped_share"], found["left_out"]) == (4, 0, [])


def write_darks(folder, frames):
    for index, frame in enumerate(frames):
        ss.write_dng(frame, folder / f"bad/{index}.dng")


REFUSED = {
    "holds no dark frames": lambda folder: None,
    "0.dng is unsupported": lambda folder: (folder / "bad/0.dng").write_bytes(b"not a frame" * 99),
    "states no ISO": lambda folder: write_darks(folder, [dark(iso=None), dark(iso=None)]),
    "mixed sizes": lambda folder: write_darks(
        folder, [dark(), replace(SMALL, width=300).capture(0, 400, RNG)]
    ),
    "it is clipped": lambda folder: write_darks(folder, [clipped(517, 0), clipped(517, 0)]),
    "No ISO has two good darks": lambda folder: write_darks(folder, [dark()]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_input_that_gives_no_profile_is_refused_and_nothing_is_lost(workspace, message):
    (workspace / "bad").mkdir()
    REFUSED[message](workspace)
    before = contents(workspace / "profile")
    result = run(workspace, "calibrate", "--darkframes", "bad", "--overwrite", code=1)
    assert message in result.stderr.splitlines()[-1] and not result.stdout
    assert contents(workspace / "profile") == before


def test_a_profile_is_replaced_only_on_request(folder):
    run(folder, "calibrate")
    (folder / "profile/mine.txt").write_text("notes")
    before = contents(folder / "profile")
    assert "nothing to do" in run(folder, "calibrate").stderr
    shoot_darks(folder, SMALL, (100,), 2)
    (folder / "darkframes/400_0.dng").unlink()
    assert "--overwrite" in run(folder, "calibrate", code=1).stderr
    assert contents(folder / "profile") == before
    assert len(run_json(folder, "calibrate", "--overwrite")["isos"]) == 2
    assert (folder / "profile/mine.txt").read_text() == "notes"
