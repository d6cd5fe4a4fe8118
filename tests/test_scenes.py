"""Scene folders as people keep them, and the parsers of what people type."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sied_synth as ss
from sied_synth.frames import discover
from sied_synth.frames.pairs import check_pair
from sied_synth.frames.scenes import find_scenes, parse_sid_name
from sied_synth.synthesis.bands import parse_band
from tests.helpers import SMALL, manifest, run, run_json, texture

LEVELS = st.floats(1e-9, 1e9)
NAMES = st.text("abcXYZ019 _-é", min_size=1, max_size=12).filter(lambda n: n == n.strip())


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def pairs(root, source=None):
    scenes, notes = find_scenes(source or root)
    return {s.key: (s.short and s.short.name, s.split) for s in scenes}, notes


@given(
    LEVELS,
    LEVELS,
    st.sampled_from(["-", " - ", "\u2013", " to "]),
    st.sampled_from(["{!r}", "{:.17E}"]),
)
def test_a_range_is_the_same_however_typed(a, b, dash, form):
    low, high = sorted((a, b))
    band = parse_band(form.format(low) + dash + form.format(high))
    assert band == (low, high) == parse_band(band.name)


@given(st.text("0123456789.,e-+ nai", max_size=14))
def test_any_text_is_a_range_or_refused(text):
    try:
        low, high = parse_band(text)
    except ss.InputError as error:
        assert "range" in str(error)
    else:
        assert 0 < low <= high < np.inf and "," not in text


def test_band_names():
    assert parse_band("1e-4-1e-3").name == "0.0001-0.001"
    assert parse_band("20.0-100").name == "20-100"


@given(NAMES, st.integers(0, 99), st.sampled_from([10, 30, 0.1, 0.033]))
def test_sid_names(name, burst, seconds):
    assert parse_sid_name(f"{name}_{burst:02}_{seconds}s") == (name, burst, seconds)
    assert parse_sid_name(name) is None


@given(
    st.lists(NAMES, min_size=1, max_size=5, unique_by=str.casefold),
    st.sampled_from(["\n", "\r\n\r\n"]),
    st.sampled_from("/\\"),
    st.sampled_from([" ", "\t"]),
)
def test_list_files(tmp_path_factory, names, newline, slash, gap):
    path = tmp_path_factory.mktemp("list") / "Sony_val_list.txt"
    lines = [
        f"./S/short/{n}.ARW{gap}./S/long/{n}.ARW{gap}ISO200 F8".replace("/", slash) for n in names
    ]
    path.write_bytes(newline.join(lines).encode("utf-8-sig"))
    scenes, _ = find_scenes(path)
    expected = {
        (path.parent / f"S/short/{n}.ARW", path.parent / f"S/long/{n}.ARW", "test") for n in names
    }
    assert {(s.short, s.long, s.split) for s in scenes} == expected


def test_sid_folders_keep_bursts_together_and_sids_split(tmp_path):
    touch(
        tmp_path, "short/00001_00_0.04s.ARW", "short/00001_01_0.1s.ARW", "short/00001_00_0.1s.ARW"
    )
    touch(
        tmp_path,
        "long/00001_00_10s.ARW",
        "long/00001_01_10s.ARW",
        "long/10003_00_30s.ARW",
        "short/20005_00_0.1s.ARW",
    )
    found, notes = pairs(tmp_path)
    assert found == {"00001_00_10s": ("00001_00_0.1s.ARW", "train"), "10003_00_30s": (None, "test")}
    for reason, name in (
        ("another long", "00001_01_10s"),
        ("another short", "00001_00_0.04s"),
        ("no long", "20005_00_0.1s"),
        ("no short", "10003_00_30s"),
    ):
        assert any(reason in note and name in note for note in notes), notes


def test_untidy_folders(tmp_path):
    touch(
        tmp_path,
        "día 1/Long/a b.NEF",
        "día 1/Short/a b.nef",
        "día 2/Long/a b.NEF",
        "día 2/Short/A B.NEF",
    )
    touch(
        tmp_path,
        *(
            f"día 1/Long/{name}"
            for name in ("a b.JPG", "a b.xmp", "a b.tif", "._a b.NEF", "Thumbs.db")
        ),
    )
    (tmp_path / "día 2/loop").symlink_to(tmp_path)
    touch(tmp_path, "día 1/srgb/a b.jpg", "día 1/srgb/a b-Edit.png")
    found, notes = pairs(tmp_path)
    assert found == {"día 1/a b": ("a b.nef", None), "día 2/a b": ("A B.NEF", None)}
    for name in ("a b.JPG", "a b.xmp", "a b.tif", "._a b.NEF", "Thumbs.db", "loop", "b-Edit.png"):
        assert name in " ".join(notes)
    assert "a b.jpg" not in " ".join(notes)


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(discover, "MAX_FILES", 2)
    touch(tmp_path, "a.dng", "b.dng", "c.dng")
    with pytest.raises(ss.InputError, match="the limit"):
        find_scenes(tmp_path)


@pytest.mark.parametrize("short_e", [1, 10, 100, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_true_pairs_pass(short_e, seed):
    rng, scene = np.random.default_rng(seed), texture(SMALL, seed) if seed else np.ones((264, 384))
    long = SMALL.capture(25_000 * scene, 100, rng)  # its highlights are saturated
    assert (
        check_pair(SMALL.capture(short_e * scene, 6400 if short_e < 50 else 100, rng), long, 16383)
        is None
    )


def test_faulty_pairs_are_named_and_handled(workspace):
    long, short = (workspace / "scenes" / name for name in ("long", "short"))
    for name, shift in (("astronaut", 2), ("ihc", 40)):
        frame = ss.read_frame(short / f"{name}.dng")
        ss.write_dng(
            replace(frame, mosaic=np.roll(frame.mosaic, shift, axis=1)), short / f"{name}.dng"
        )
    ss.write_dng(ss.read_frame(short / "rocket.dng"), short / "chelsea.dng")
    frames = [ss.read_frame(folder / "coffee.dng") for folder in (long, short)]
    for frame, folder in zip(frames, (short, long), strict=True):
        ss.write_dng(frame, folder / "coffee.dng")
    notes = run_json(workspace, "generate", "--lux", "0.001-0.01")["notes"]
    for name, why in (
        ("astronaut", "shifted"),
        ("ihc", "shifted"),
        ("chelsea", "different"),
        ("coffee", "swapped"),
    ):
        assert any(name in note and why in note for note in notes), notes
    sources = {sample["scene"]: sample["source"] for sample in manifest(workspace / "dataset")}
    assert sources == dict.fromkeys(["astronaut", "ihc", "chelsea"], "long") | {
        "motorcycle_left": "short",
        "rocket": "short",
    }
    run(workspace, "verify-kl")


def test_an_upright_srgb_picture_replaces_a_rotated_shots_reference(workspace):
    frame = ss.read_frame(workspace / "scenes/long/coffee.dng")
    ss.write_dng(replace(frame, orientation=6), workspace / "scenes/long/coffee.dng")
    (workspace / "scenes/srgb").mkdir()
    own = 255 - ss.render(frame)
    cv2.imwrite(str(workspace / "scenes/srgb/coffee.png"), cv2.rotate(own, cv2.ROTATE_90_CLOCKWISE))
    run(workspace, "generate", "--lux", "0.01-0.1", "--crop", "200x100")
    sample = next(s for s in manifest(workspace / "dataset") if s["scene"] == "coffee")
    x, y, width, height = sample["crop"]
    assert (
        cv2.imread(str(workspace / "dataset" / sample["reference"]))
        == own[y : y + height, x : x + width]
    ).all()
    assert sample["orientation"] == 6


def test_another_cameras_scenes_need_to_be_given_as_foreign(workspace):
    other = replace(SMALL, width=480, height=216, cfa="GBRG", bit_depth=12, black_dn=64.0)
    ss.simulate(workspace / "other", camera=other, isos=(100,), darks=0)
    assert (
        "--foreign-scenes" in run(workspace, "generate", "--scenes", "other/scenes", code=1).stderr
    )
    assert not (workspace / "dataset").exists()
    shutil.rmtree(workspace / "scenes")
    (workspace / "scenes").symlink_to("other/scenes")  # also where it is the default of --scenes
    run(workspace, "generate", "--foreign-scenes", "scenes")
    run(workspace, "verify-kl")
    sample = manifest(workspace / "dataset")[0]
    assert (sample["source"], sample["crop"]) == ("foreign", [0, 0, 384, 216])
    theirs = ss.render(ss.read_frame(workspace / f"other/scenes/long/{sample['scene']}.dng"))[
        :, 48:432
    ]
    ours = cv2.imread(str(workspace / "dataset" / sample["reference"]))[..., ::-1]
    assert abs(ours - theirs.astype(int)).mean() < 3


def test_references_without_white_balance_get_an_estimate(workspace):
    for path in (workspace / "scenes").rglob("*.dng"):
        ss.write_dng(replace(ss.read_frame(path), white_balance=None), path)
    assert "Estimated from their pixels" in run(workspace, "generate", "--lux", "0.01-0.1").stderr
    pictures = [cv2.imread(str(path)) for path in (workspace / "dataset/reference").iterdir()]
    assert np.ptp(np.mean(pictures, axis=(0, 1, 2))) < 12
