"""A profile is checked whole, replaced whole, and keeps what earlier datasets need of it."""

import pickle
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration import store
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.profile import find_profile
from tests.helpers import TINY, contents, copy_of, run, run_json
from tests.mishaps import as_on_windows, flip_byte, killed_after

STORED = Path(__file__).parent / "stored/version-1"


def add_dark(folder, iso, seed=0):
    dark = TINY.capture(0, iso, np.random.default_rng(seed))
    ss.write_dng(dark, folder / f"darkframes/ISO{iso}/new_{seed}.dng")


def test_damage_to_any_file_of_a_profile_is_refused_by_name(bench):
    for path in [*bench.glob("profile/*.npy"), bench / "profile/profile.json"]:
        intact = path.read_bytes()
        if path.suffix == ".npy":
            flip_byte(path, 0.9)
        else:
            path.write_bytes(intact.replace(b'"darks": 3', b'"darks": 4', 1))
        for command in (["calibrate"], ["generate", "--out", "new"], ["verify-kl"]):
            told = run(bench, *command, code=1).stderr
            assert path.name in told and "damaged" in told
        assert not (bench / "new").exists()
        path.write_bytes(intact)


def test_overwrite_mends_a_damaged_profile(bench):
    before = contents(bench / "profile")
    flip_byte(bench / "profile/iso400-fixed.npy")
    (bench / "profile/profile.json").write_text("{")
    run(bench, "calibrate", "--overwrite")
    assert contents(bench / "profile") == before


def test_the_hash_covers_the_arrays_and_not_a_field_that_is_added(bench):
    document = ss.load_profile(bench / "profile").document
    other = document.model_copy(update={"arrays": document.arrays | {"iso400-rows": "0"}})
    assert other.digest != document.digest

    class LaterCamera(type(document.camera)):
        pixel_pitch_um: float | None = None

    class Later(ProfileDocument):
        camera: LaterCamera

    assert Later.model_validate(document.model_dump()).digest == document.digest


def test_any_staged_array_becomes_part_of_the_profile(bench, monkeypatch):
    listed = store.staged_arrays
    monkeypatch.setattr(
        store,
        "staged_arrays",
        lambda stage: store.stage_array(stage, "more", np.arange(5)).size and listed(stage),
    )
    run(bench, "calibrate", "--overwrite")
    assert ss.load_profile(bench / "profile").other_arrays["more"].tolist() == [0, 1, 2, 3, 4]


def test_one_changed_bit_of_a_dark_is_noticed(bench):
    flip_byte(bench / "darkframes/ISO400/dark_1.dng", 0.7)
    assert "other darkframes" in run(bench, "calibrate", code=1).stderr


def test_datasets_keep_working_through_recalibrations(bench):
    first = ss.load_profile(bench / "profile")
    sent, rows = pickle.dumps(first), first.arrays[400].rows.copy()
    del first
    for iso in (400, 100):
        add_dark(bench, iso)
        with as_on_windows(bench):
            run(bench, "calibrate", "--overwrite")
        for options in ([], ["--profile", "profile"]):
            assert run_json(bench, "verify-kl", *options)["bands"][0]["samples"] == 3
        assert np.array_equal(pickle.loads(sent).arrays[400].rows, rows)
    stored = list(contents(bench / "profile").values())
    assert len(set(stored)) == len(stored)
    assert [entry.darks for entry in ss.load_profile(bench / "profile").isos] == [4, 4]


def test_a_profile_of_format_1_is_kept_when_it_is_replaced(bench, tmp_path_factory):
    old = copy_of(STORED, tmp_path_factory.mktemp("old"))
    (old / "profile/iso800-fixed.npy").write_text("mine")
    run(bench, "calibrate", "--out", old / "profile", "--overwrite")
    assert run_json(old, "verify-kl")["passed"]
    assert (old / "profile/iso800-fixed.npy").read_text() == "mine"


def test_a_kill_at_any_moment_leaves_the_old_profile_or_the_new(bench, monkeypatch):
    monkeypatch.setattr("gc.collect", int)  # it is slow
    old = ss.load_profile(bench / "profile").digest
    add_dark(bench, 400)
    before, opened = copy_of(bench / "profile", bench / "before"), set()
    run(bench, "calibrate", "--out", "new")
    for hidden in bench.glob("new/.*"):
        hidden.unlink()
    for changes in count():
        shutil.rmtree(bench / "profile")
        copy_of(before, bench / "profile")
        with killed_after(changes) as came:
            output = store.open_output(bench / "profile", [])
            with store.staging(output) as stage:
                copy_of(bench / "new", stage)
        opened.add(ss.load_profile(bench / "profile").digest)
        assert find_profile(bench / "profile", old)
        if not came:
            break
    assert len(opened) == 2 and changes > 10


@pytest.mark.parametrize("name", ["iso400-fixed.npy", "profile.json", "report.html"])
def test_a_file_of_the_users_is_never_replaced(bench, name):
    (bench / "mine").mkdir()
    (bench / "mine" / name).write_text("mine")
    before = contents(bench / "mine")
    assert name in run(bench, "calibrate", "--out", "mine", "--overwrite", code=1).stderr
    assert before.items() <= contents(bench / "mine").items()


@pytest.mark.parametrize("out", ["darkframes", "darkframes/ISO100", "flats", "scenes/long"])
def test_a_profile_is_not_written_among_its_inputs(bench, out):
    before = contents(bench)
    assert "inputs" in run(bench, "calibrate", "--out", out, code=1).stderr
    assert contents(bench) == before
