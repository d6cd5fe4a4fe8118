"""A scene is known by its content: copies share a split, and what was trained on is not scored."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.pictures import encode_jpeg, read_picture
from sied_synth.frames.signatures import (
    SceneIndex,
    frame_signature,
    picture_signature,
    scene_numbers,
)
from sied_synth.simulation.workspace import bundled_photos
from tests.helpers import SMALL, copy_of, linked, manifest, run, texture

OPTIONS = {"electrons": (1, 2), "eta": False}


def splits_of(dataset):
    return {sample["scene"]: sample["split"] for sample in manifest(dataset)}


def recompressed(picture, quality):
    return cv2.imdecode(np.frombuffer(encode_jpeg(picture, quality), np.uint8), 1)[..., ::-1]


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: recompressed(picture, 50),
        lambda picture: cv2.resize(picture, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA),
        lambda picture: picture[31 : len(picture) * 3 // 4, 57:-40],
        lambda picture: picture.astype(np.uint16) * 257,
        lambda picture: (picture * 0.8).astype(np.uint8),
        np.rot90,
    ],
    ids=["jpeg", "resized", "cropped", "16 bits", "darker", "turned"],
)
def test_a_photographs_copy_matches_it_and_no_other(change):
    pictures = [read_picture(path) for path in bundled_photos()]
    index = SceneIndex([picture_signature(picture) for picture in pictures])
    assert [index.matches(picture_signature(change(p))) for p in pictures] == [
        [n] for n in range(6)
    ]


def test_frames_match_when_cropped_rescaled_or_shot_again_and_not_otherwise():
    rng, camera = np.random.default_rng(0), ss.SimulatedCamera.named("sony", width=384, height=264)
    lights = [8000 * texture(camera, seed) for seed in range(20)]
    flats = [np.full((264, 384), 8000)] * 2  # they are alike only in showing nothing
    frames = [camera.capture(light, 100, rng) for light in lights + flats]
    signatures = [frame_signature(frame) for frame in frames]
    assert scene_numbers(signatures) == list(range(22))
    index = SceneIndex(signatures)
    for number, (frame, light) in enumerate(zip(frames, lights, strict=False)):
        deeper = ss.Frame(frame.mosaic * 4, frame.cfa, 65535, 4 * frame.black_dn)
        again = camera.capture(light / 8, 400, rng)
        for copy in (frame.crop(63, 41, 280, 200), deeper, again):
            assert index.matches(frame_signature(copy)) == [number]


def add_copies(scenes):
    """Of each reference: the file under another name, and its pixels with other tags."""
    for path in sorted((scenes / "long").iterdir()):
        shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
        frame = replace(ss.read_frame(path), camera="", f_number=8)
        ss.write_dng(frame, path.with_stem(f"{path.stem} saved"))


@pytest.mark.parametrize("added_later", [False, True])
def test_copies_share_a_split(workspace, added_later):
    arguments = [workspace / name for name in ("scenes", "profile", "dataset")]
    if added_later:
        ss.generate(*arguments, test_fraction=0.3, crop=64, **OPTIONS)
    add_copies(workspace / "scenes")
    ss.generate(*arguments, test_fraction=0.3, crop=64, **OPTIONS)
    splits = splits_of(workspace / "dataset")
    assert len(splits) == 18 and set(splits.values()) == {"train", "test"}
    assert all(split == splits[name.split()[0]] for name, split in splits.items())


def test_a_photographs_copies_share_a_split(tmp_path):
    for path in bundled_photos():
        picture = cv2.resize(cv2.imread(str(path)), (192, 128), interpolation=cv2.INTER_AREA)
        for name in ("a.png", "b.jpg", "c.webp"):
            cv2.imwrite(str(tmp_path / f"{path.stem} {name}"), picture)
    ss.generate(None, "sony-a7s2", tmp_path / "out", photos=tmp_path, test_fraction=0.3, **OPTIONS)
    splits = splits_of(tmp_path / "out")
    assert len(splits) == 18 and set(splits.values()) == {"train", "test"}
    assert all(split == splits[f"{name.split()[0]} a"] for name, split in splits.items())


@pytest.fixture(scope="module")
def trained(studio, tmp_path_factory):
    """A run on small crops, and the scenes that it has not seen."""
    pytest.importorskip("torch")
    folder = linked(studio, tmp_path_factory.mktemp("seen"), "profile", "scenes")
    ss.generate(*(folder / n for n in ("scenes", "profile", "dataset")), crop=64, **OPTIONS)
    run(folder, "train", "--steps", 1)
    splits = splits_of(folder / "dataset")
    return folder, {scene for scene, split in splits.items() if split == "test"}


def scored(dataset, checkpoint):
    return {p.id.split("_0_")[0] for p in ss.evaluate(dataset, checkpoint, lpips=False).pictures}


def test_training_scenes_are_not_scored_as_real_pairs_or_under_another_name_crop_or_seed(
    trained, tmp_path
):
    folder, unseen = trained
    assert scored(folder / "scenes", folder / "run") == unseen
    for path in (folder / "scenes").glob("*/*.dng"):
        frame = ss.read_frame(path).crop(20, 10, 340, 240)
        ss.write_dng(frame, tmp_path / "scenes" / path.parent.name / f"x{path.name}")
    arguments = tmp_path / "scenes", folder / "profile", tmp_path / "other"
    ss.generate(*arguments, crop=48, seed=3, test_fraction=1, **OPTIONS)
    assert scored(tmp_path / "other", folder / "run") == {f"x{name}" for name in unseen}


def test_the_scenes_of_the_run_that_one_starts_from_are_not_scored(trained, tmp_path):
    folder, unseen = trained
    for seed in range(2):
        rng, light = np.random.default_rng(seed), texture(SMALL, seed)
        for role, electrons in (("long", 5000), ("short", 100)):
            frame = SMALL.capture(electrons * light, 100, rng, electrons / 5e4)
            ss.write_dng(frame, tmp_path / f"new/{role}/{seed}.dng")
    ss.train(tmp_path / "new", tmp_path / "tuned", init=folder / "run", steps=1)
    assert scored(folder / "scenes", tmp_path / "tuned") == unseen


def test_real_pairs_of_one_scene_share_a_split_whatever_sids_names_say(studio, tmp_path):
    pytest.importorskip("torch")
    for role, seconds in (("long", 10), ("short", 0.1)):
        for number, name in (("00001", "ihc"), ("00002", "rocket"), ("10003", "rocket")):
            frame = ss.read_frame(studio / f"scenes/{role}/{name}.dng")
            ss.write_dng(
                replace(frame, camera=number), tmp_path / role / f"{number}_00_{seconds}s.dng"
            )
    training = ss.Pairs(tmp_path, crop=32)
    assert len(training) == 1 and training[0]["scene"] == "00001_00_10s"


def test_a_run_of_format_1_is_checked_by_what_it_kept(tmp_path):
    pytest.importorskip("torch")
    copy_of(Path(__file__).parent / "stored/version-1", tmp_path)
    for sample in manifest(tmp_path / "dataset"):
        frame = ss.read_frame(tmp_path / "dataset" / sample["reference_raw"])
        for name in (sample["scene"], f"{sample['scene']}-copy"):
            ss.write_dng(frame, tmp_path / f"scenes/long/{name}.dng")
    (unseen,) = (name for name, s in splits_of(tmp_path / "dataset").items() if s == "test")
    arguments = [tmp_path / name for name in ("scenes", "profile", "new")]
    ss.generate(*arguments, crop=48, seed=5, test_fraction=1, electrons=(5, 10))
    assert scored(tmp_path / "new", tmp_path / "run") == {unseen, f"{unseen}-copy"}
