"""Faulty scenes are named and left out by every command, and folders are paired by content."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.isp import upright
from sied_synth.frames.pairs import check_pair
from sied_synth.frames.scenes import Scene, find_scenes
from sied_synth.frames.screening import screen_scene
from tests.helpers import SMALL, manifest, run, run_json, texture

ONE_BAND = "generate", "--lux", "0.001-0.01", "--no-eta"


def move(root, name_for):
    for path in sorted((root / "scenes").glob("*/*.dng")):
        target = root / "scenes" / name_for(path.parent.name, path.stem)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("shorts/{}", "longs/{}"),
        ("low/{}", "gt/{}"),
        ("High/{}", "Low/{}"),  # named for their ISO
        ("short/{}", "ground_truth/{}"),
        ("b/{}", "a/{}"),
        ("low/low_{}", "normal/normal_{}"),
        ("{}_short", "{}_long"),
        ("{}/noisy", "{}/clean"),
        ("{}_00_0.002s", "{}_00_0.1s"),
    ],
)
def test_other_names_are_paired_by_what_the_frames_hold(workspace, short, long):
    names = [path.stem for path in (workspace / "scenes/long").iterdir()]
    move(workspace, lambda role, stem: (short if role == "short" else long).format(stem) + ".dng")
    root = workspace / "scenes"
    scenes, notes = find_scenes(root)
    assert not notes
    assert {(scene.short, scene.long) for scene in scenes} == {
        (root / f"{short.format(name)}.dng", root / f"{long.format(name)}.dng") for name in names
    }


def test_folders_of_other_scenes_under_the_same_names_are_not_paired(workspace):
    shutil.rmtree(workspace / "scenes/short")
    places = iter(f"{folder}/IMG_{n}.dng" for folder in ("dark", "bright") for n in range(3))
    move(workspace, lambda role, stem: next(places))
    scenes, _ = find_scenes(workspace / "scenes")
    assert len(scenes) == 6 and not any(scene.short for scene in scenes)


def test_dark_frames_that_cannot_be_paired_are_refused(workspace):
    move(workspace, lambda role, stem: f"{role}s/{role[0]}{stem}.dng")
    assert "shorts holds dark frames" in run(workspace, *ONE_BAND, code=1).stderr
    assert not (workspace / "dataset").exists()


def test_a_dark_frame_in_an_unsorted_folder_never_becomes_a_reference(workspace):
    move(workspace, lambda role, stem: f"{stem}{1 + (role == 'short')}.dng")
    assert "it is a dark exposure of coffee1.dng" in " ".join(
        run_json(workspace, *ONE_BAND)["notes"]
    )
    assert [sample["scene"][-1] for sample in manifest(workspace / "dataset")] == ["1"] * 6


@pytest.fixture
def coffee(studio):
    frame = ss.read_frame(studio / "scenes/long/coffee.dng")
    return frame, ss.render(frame)


def screened(folder, frame, picture):
    cv2.imwrite(str(folder / "own.png"), picture[..., ::-1])
    return screen_scene(Scene("a", folder / "a.dng", srgb=folder / "own.png"), frame, None)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("stated", [1, 3, 6])
def test_an_edited_picture_is_turned_right_whatever_the_tags_say(
    coffee, tmp_path, orientation, stated
):
    frame, picture = coffee
    edited = (255 / (1 + np.exp((110 - picture.astype(float)) / 35))).astype(np.uint8)
    found = screened(tmp_path, replace(frame, orientation=stated), upright(edited, orientation))
    assert not found.findings and np.array_equal(found.srgb, edited)


def test_a_picture_that_does_not_fit_its_raw_file_is_refused(coffee, studio, tmp_path):
    frame, picture = coffee
    other = ss.render(ss.read_frame(studio / "scenes/long/ihc.dng"))
    for wrong, words in (
        (other, "doesn't show"),
        (np.full_like(picture, 128), "doesn't show"),
        (np.roll(picture, 3, axis=1), "shifted by 3"),
        (picture[4:], "uncropped"),
    ):
        found = screened(tmp_path, frame, wrong)
        assert found.srgb is None and words in found.first("picture").text


def test_generate_names_a_wrong_picture_and_one_that_has_no_scene(workspace, coffee):
    (workspace / "scenes/srgb").mkdir()
    for name in ("rocket", "coffee-Edit"):
        cv2.imwrite(str(workspace / f"scenes/srgb/{name}.png"), coffee[1])
    told = run(workspace, *ONE_BAND, code=1).output
    assert "coffee-Edit.png" in told and "rocket.png doesn't show the scene" in told
    assert "rocket" not in {sample["scene"] for sample in manifest(workspace / "dataset")}


@pytest.mark.parametrize("short_e", [0.1, 0.5, 3])
def test_shading_in_a_very_dark_exposure_is_not_another_scene(short_e):
    for seed in range(6):
        rng, scene = np.random.default_rng(seed), texture(SMALL, seed)
        long = SMALL.capture(5000 * scene, 100, rng, 1.0)
        short = SMALL.capture(short_e * scene, 25600, rng, short_e / 5000)
        assert check_pair(short, long, 16383) is None


@pytest.fixture
def faulty(workspace):
    """Two sound pairs, and one of each fault."""
    long, short = (workspace / "scenes" / name for name in ("long", "short"))
    rng = np.random.default_rng(0)
    ss.write_dng(SMALL.capture(0, 100, rng, 0.1), long / "astronaut.dng")
    ss.write_dng(SMALL.capture(0, 100, rng, 0.002), short / "chelsea.dng")
    frame = ss.read_frame(long / "coffee.dng")
    ss.write_dng(frame, short / "twice.dng")
    ss.write_dng(frame, long / "twice.dng")
    ss.write_dng(replace(frame, mosaic=np.roll(frame.mosaic, 2, axis=1)), long / "coffee.dng")
    ss.write_dng(ss.read_frame(short / "rocket.dng"), short / "ihc.dng")
    reasons = {"astronaut": "black", "chelsea": "nothing of the scene", "coffee": "shifted"}
    return workspace, reasons | {"ihc": "different", "twice": "copy"}


def assert_named(reasons, told):
    for name, reason in reasons.items():
        assert any(name in line and reason in line for line in told.splitlines()), (name, told)


def test_calibrate_and_generate_name_faulty_pairs(faulty):
    folder, reasons = faulty
    assert_named(reasons, run(folder, *ONE_BAND).stderr)
    sources = {sample["scene"]: sample["source"] for sample in manifest(folder / "dataset")}
    assert {name: sources.get(name) for name in reasons} == {
        name: None if name == "astronaut" else "long" for name in reasons
    }
    shutil.rmtree(folder / "flats")
    options = "--darkframes", "darkframes/ISO100", "--scenes", "scenes", "--out", "other"
    (folder / "scenes/long/extra.dng").symlink_to("unplugged.dng")
    assert_named(reasons | {"extra": "leads nowhere"}, run(folder, "calibrate", *options).stderr)


def test_train_evaluate_and_pairs_name_faulty_pairs_and_leave_them_out(faulty):
    pytest.importorskip("torch")
    folder, reasons = faulty
    assert_named(reasons, run(folder, "train", "scenes", "--steps", 1).stderr)
    assert len(ss.load_checkpoint(folder / "run").run.trained_on) == 1
    scores = run_json(folder, "evaluate", "scenes", "--no-lpips")
    assert len(scores["pictures"]) == 1
    assert all(reason in scores["left_out"][name] for name, reason in reasons.items())
    pairs = ss.Pairs(folder / "scenes", split=None, crop=32)
    assert {pairs[index]["scene"] for index in range(len(pairs))} == {"motorcycle_left", "rocket"}
