"""A dataset is never stale or damaged unnoticed, and no command loses a file for it."""

import json
import os
import shutil
from pathlib import Path

import cv2
import dask
import numpy as np
import pytest
from distributed import LocalCluster

import sied_synth as ss
from sied_synth.dataset import execution, worker
from sied_synth.dataset.reader import open_dataset
from sied_synth.storage.identity import file_hash, sampled_hash
from tests.helpers import TINY, contents, copy_of, manifest, run, run_json
from tests.mishaps import as_on_windows, flip_byte, killed_after

GENERATE = "generate", "--lux", "0.01-0.1"
STORED = Path(__file__).parent / "stored/version-1"


def visible(folder):
    return {name: digest for name, digest in contents(folder).items() if name[0] != "."}


@pytest.mark.parametrize(
    "name",
    [
        "scenes/long/coffee.dng",
        "scenes/short/chelsea.dng",
        "scenes/srgb/coffee.tif",
        "standards/0.05/chart.dng",
    ],
)
def test_one_changed_bit_of_an_input_is_noticed(bench, name):
    if "srgb" in name:
        (bench / name).parent.mkdir()
        picture = cv2.imread(str(bench / "dataset/reference/coffee_0.png"))
        cv2.imwrite(str(bench / name), picture, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    with (bench / name).open("ab") as file:
        file.write(bytes(2_000_000))
    run(bench, *GENERATE, "--overwrite")
    sampled, whole = sampled_hash(bench / name), file_hash(bench / name)
    flip_byte(bench / name, 0.52)
    assert sampled_hash(bench / name) == sampled and file_hash(bench / name) != whole
    assert "--overwrite" in run(bench, *GENERATE, code=1).stderr


@pytest.mark.parametrize("key", ["low", "reference", "reference_raw"])
def test_a_damaged_sample_is_named_and_made_again_once_it_is_deleted(bench, key):
    before, name = contents(bench / "dataset"), manifest(bench / "dataset")[1][key]
    flip_byte(bench / "dataset" / name, 0.8)
    assert f"{name} is damaged" in run(bench, *GENERATE, code=1).stderr
    (bench / "dataset" / name).unlink()
    run(bench, *GENERATE)
    assert contents(bench / "dataset") == before


@pytest.mark.parametrize(
    "name", ["dataset.json", "manifest.jsonl", "records/coffee_0_0.01-0.1.json"]
)
def test_a_changed_value_in_any_document_is_named_and_can_be_mended(bench, name):
    before, path = contents(bench / "dataset"), bench / "dataset" / name
    path.write_text(path.read_text().replace('"exposure_s": 1.0', '"exposure_s": 1.1', 1))
    assert f"{name} is damaged" in run(bench, "verify-kl", code=1).stderr
    if "records" not in name:
        with pytest.raises(ss.InputError, match=name):
            open_dataset(bench / "dataset")
    (bench / "dataset/report.html").unlink()
    run(bench, *GENERATE, *["--overwrite"] * (name == "dataset.json"))
    assert contents(bench / "dataset") == before


def test_a_manifest_that_has_lost_whole_lines_is_refused(bench):
    path = bench / "dataset/manifest.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "manifest.jsonl is damaged" in run(bench, "inspect", "dataset", code=1).stderr


def test_format_1_is_checked_against_its_records_and_is_not_changed_by_reading(tmp_path):
    before = contents(copy_of(STORED, tmp_path))
    run(tmp_path, "inspect", "profile", "dataset")
    dataset = open_dataset(tmp_path / "dataset")
    dataset.check_files(dataset.entries)
    assert contents(tmp_path) == before
    samples = manifest(tmp_path / "dataset")
    samples[0]["iso"] += 1
    (tmp_path / "dataset/manifest.jsonl").write_text("".join(json.dumps(s) + "\n" for s in samples))
    with pytest.raises(ss.InputError, match=r"manifest\.jsonl is damaged"):
        open_dataset(tmp_path / "dataset")


def test_the_old_dataset_stays_while_a_scene_of_the_new_one_fails(bench):
    before = visible(bench / "dataset")
    (bench / "scenes/long/coffee.dng").write_bytes(b"II*\0" + bytes(999))
    told = run(bench, *GENERATE, "--seed", 1, "--overwrite", code=1).stderr
    assert "keeps its old dataset" in told and visible(bench / "dataset") == before
    for path in bench.glob("scenes/*/coffee.dng"):
        path.unlink()
    run(bench, *GENERATE, "--seed", 1, "--overwrite")
    run(bench, *GENERATE, "--seed", 1, "--out", "scratch")
    assert contents(bench / "dataset") == contents(bench / "scratch")


@pytest.mark.parametrize("again", [[], ["--overwrite"]])
def test_a_replacement_that_was_stopped_goes_on(bench, monkeypatch, again):
    before, allowed = visible(bench / "dataset"), iter(range(2))

    def stopping(job):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return worker.run_job(job)

    with monkeypatch.context() as patch:
        patch.setattr(execution, "run_job", stopping)
        run(bench, *GENERATE, "--seed", 1, "--overwrite", "--jobs", 1, code=1)
    assert visible(bench / "dataset") == before
    assert run_json(bench, *GENERATE, "--seed", 1, *again)["to_do"] == 1
    run(bench, *GENERATE, "--seed", 1, "--out", "scratch")
    assert contents(bench / "dataset") == contents(bench / "scratch")


def test_adding_to_the_old_dataset_gives_up_a_stopped_replacement(bench):
    with killed_after(10) as came:
        run(bench, *GENERATE, "--seed", 1, "--overwrite", "--jobs", 1)
    assert came and (bench / "dataset/.sied-new/dataset.json").exists()
    run(bench, "generate", "--lux", "0.001-0.01")
    assert "--overwrite" in run(bench, *GENERATE, "--seed", 1, code=1).stderr
    assert len(manifest(bench / "dataset")) == 6


def test_a_dataset_can_be_extended_with_the_profile_that_it_was_made_with(bench):
    ss.write_dng(TINY.capture(0, 100, np.random.default_rng(0)), bench / "darkframes/new.dng")
    run(bench, "calibrate", "--overwrite")
    told = run(bench, "generate", "--lux", "0.001-0.01", code=1).stderr
    (earlier,) = bench.glob("profile/earlier/*.json")
    assert earlier.name in told
    run(bench, "generate", "--lux", "0.001-0.01", "--profile", earlier)
    assert run_json(bench, "verify-kl")["passed"]


@pytest.mark.parametrize(
    "command",
    [
        "generate --scenes dataset/reference_raw --overwrite",
        "generate --photos dataset/reference --overwrite",
        "generate --out scenes",
        "generate --out scenes/long",
        "generate --out standards/0.05",
        "generate --out profile --overwrite",
        "simulate --photos dataset/reference --out dataset/reference",
    ],
)
def test_nothing_is_written_into_or_over_an_input(bench, command):
    before = contents(bench)
    assert "inputs" in run(bench, *command.split(), code=1).stderr
    assert contents(bench) == before


def test_an_output_in_a_folder_of_its_own_below_an_input_is_not_read_back(bench):
    for to_do in (3, 0):
        assert run_json(bench, *GENERATE, "--out", "scenes/dim")["to_do"] == to_do


def test_verify_leaves_a_page_of_the_users(bench):
    (bench / "dataset/report.html").write_text("mine")
    assert "not updated" in run(bench, "verify-kl").stderr
    assert (bench / "dataset/report.html").read_text() == "mine"


def test_a_name_that_is_not_utf_8(bench):
    name = os.fsdecode(b"caf\xe9")
    for role in ("long", "short"):
        (bench / f"scenes/{role}/coffee.dng").rename(bench / f"scenes/{role}/{name}.dng")
    for options in (["--overwrite"], [], ["--overwrite"]):
        run(bench, *GENERATE, *options)
    assert name in {sample["scene"] for sample in manifest(bench / "dataset")}
    assert run_json(bench, "verify-kl")["passed"]
    shutil.copy(bench / "darkframes/ISO100/dark_0.dng", bench / f"darkframes/ISO100/{name}.dng")
    assert run_json(bench, "calibrate", "--overwrite")["left_out"]


def test_no_file_that_is_mapped_or_open_is_renamed_or_deleted(bench):
    with as_on_windows(bench):
        for seed in (0, 1):
            camera = ss.SimulatedCamera(width=64, height=48, seed=seed)
            ss.simulate(bench / "other", camera=camera, isos=(100,), darks=2, overwrite=True)
        run(bench, "calibrate", "--out", "new-profile")
        run(bench, "generate", "--lux", "0.001-0.01")
        run(bench, *GENERATE, "--seed", 1, "--overwrite")
        run(bench, "verify-kl")
        run(bench, "inspect", "--preview", "scenes/long/coffee.dng")


def test_a_job_that_outlives_its_run_writes_nothing(bench, monkeypatch):
    late = []

    def abandoned(job):
        late.append(job)
        raise KeyboardInterrupt

    monkeypatch.setattr(execution, "run_job", abandoned)
    run(bench, *GENERATE, "--out", "new", code=1)
    before = sorted((bench / "new").rglob("*"))
    with pytest.raises(FileNotFoundError):
        worker.run_job(late[0])
    assert sorted((bench / "new").rglob("*")) == before


DEADLY_SCENE = """
import os
from sied_synth.dataset import worker
from sied_synth.dataset.shots import load_shot as load
worker.load_shot = lambda s, *rest: os._exit(1) if s.key == "chelsea" else load(s, *rest)
"""


def test_a_scene_that_kills_its_dask_worker_is_named_and_the_rest_finish(bench):
    options = {"n_workers": 1, "threads_per_worker": 3, "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(host="127.0.0.1", preload=[DEADLY_SCENE], **options) as cluster,
    ):
        address = cluster.scheduler_address
        outcome = run_json(bench, *GENERATE, "--out", "new", "--scheduler", address, code=1)
    assert list(outcome["failed"]) == ["chelsea"] and "chelsea.dng" in outcome["failed"]["chelsea"]
    others = [sample for sample in manifest(bench / "dataset") if sample["scene"] != "chelsea"]
    assert manifest(bench / "new") == others
