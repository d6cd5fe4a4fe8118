"""The same bytes however a run is split, stopped or repeated."""

import errno
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from distributed import LocalCluster

import sied_synth as ss
from sied_synth.dataset import folder as dataset_folder
from sied_synth.dataset import worker
from sied_synth.dataset.layouts import base
from sied_synth.storage import locks
from tests.helpers import contents, copy_of, files_in, linked, manifest, run, run_json

MANY = "--crops-per-scene", "8", "--crop", "200x200"


def start(folder, *options):
    command = [sys.executable, "-m", "sied_synth.cli", "generate", *options]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def records(folder):
    return len(list(folder.glob("dataset/records/*.json")))


def wait_for_records(folder, count, running):
    deadline = time.monotonic() + 120
    while records(folder) < count and running():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def made_in_one_job(studio, tmp_path_factory):
    folder = linked(studio, tmp_path_factory.mktemp("one"), "scenes", "standards", "profile")
    run(folder, "generate", "--jobs", 1, *MANY)
    return folder / "dataset"


@pytest.fixture(scope="module")
def expected(made_in_one_job):
    return contents(made_in_one_job)


def test_many_jobs(workspace, expected):
    run(workspace, "generate", "--jobs", 4, *MANY)
    assert contents(workspace / "dataset") == expected


def test_a_band_added_after_an_upgrade_keeps_the_references(workspace, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(base, "encode_png", lambda rgb: cv2.imencode(".png", rgb[..., ::-1])[1].data)
        run(workspace, "generate", "--lux", "0.01-0.1")
    references = contents(workspace / "dataset/reference")
    run(workspace, "generate", "--lux", "0.001-0.01")
    assert contents(workspace / "dataset/reference") == references
    assert run_json(workspace, "verify-kl")["passed"]


def test_three_shards_at_once(workspace, expected):
    shards = [start(workspace, "--shard", f"{index}/3", *MANY) for index in range(3)]
    assert [(shard.communicate()[1], shard.returncode)[1] for shard in shards] == [0, 0, 0]
    assert contents(workspace / "dataset") == expected


def test_a_shard_whose_last_sample_comes_while_another_writes_the_index(
    workspace, made_in_one_job, expected, monkeypatch
):
    run(workspace, "generate", "--shard", "0/2", *MANY)
    late = min((workspace / "dataset/records").iterdir())
    late.unlink()
    indexing = dataset_folder.indexing

    @contextmanager
    def overtaken(*arguments):
        with indexing(*arguments) as records:
            yield records
        shutil.copy(made_in_one_job / "records" / late.name, late)

    with monkeypatch.context() as racing:
        racing.setattr(dataset_folder, "indexing", overtaken)
        run(workspace, "generate", "--shard", "1/2", *MANY)
    run(workspace, "generate", "--shard", "0/2", *MANY)
    assert contents(workspace / "dataset") == expected


def test_a_dask_cluster_that_loses_a_worker(workspace, expected):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            run, workspace, "generate", "--scheduler", cluster.scheduler_address, *MANY
        )
        wait_for_records(workspace, 10, lambda: not running.done())
        cluster.workers[0].process.process._process.kill()
        assert records(workspace) < 144
        running.result()
    assert contents(workspace / "dataset") == expected


def test_killed_at_20_random_moments(workspace, expected):
    rng = np.random.default_rng(0)
    for _ in range(20):
        process = start(workspace, *MANY)
        wait_for_records(workspace, records(workspace) + 1, lambda p=process: p.poll() is None)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.communicate()
    assert records(workspace) >= 20
    run(workspace, "generate", *MANY)
    assert contents(workspace / "dataset") == expected


def test_ctrl_c_stops_cleanly(workspace, expected):
    process = start(workspace, "--jobs", "1", *MANY)
    wait_for_records(workspace, 1, lambda: process.poll() is None)
    process.send_signal(signal.SIGINT)
    told = process.communicate()[1]
    assert (
        process.returncode == 1 and "Run the same command again" in told and "Traceback" not in told
    )
    assert 0 < len(manifest(workspace / "dataset")) < 144
    assert "missing" in run(workspace, "verify-kl", code=1).stderr
    run(workspace, "generate", *MANY)
    assert contents(workspace / "dataset") == expected


def test_a_disk_that_fills_stops_cleanly(workspace, expected, monkeypatch):
    write, allowed = worker.write_bytes, iter(range(30))

    def filling(path, *data, **options):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, *data, **options)

    monkeypatch.setattr(worker, "write_bytes", filling)
    assert "No space left" in run(workspace, "generate", *MANY, code=1).stderr
    monkeypatch.undo()
    run(workspace, "generate", *MANY)
    assert contents(workspace / "dataset") == expected


def test_a_dry_run_gives_the_space_and_a_run_that_cannot_fit_says_so(
    workspace, made_in_one_job, monkeypatch
):
    plan = run_json(workspace, "generate", "--dry-run", *MANY)
    assert plan["to_do"] == 144
    made = files_in(made_in_one_job).values()
    assert 1 <= plan["bytes_needed"] / sum(path.stat().st_size for path in made) < 1.3
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**6))
    assert "Make room" in run(workspace, "generate", *MANY, code=1).stderr
    assert not (workspace / "dataset").exists()


@pytest.mark.parametrize(
    ("held", "wanted", "code"),
    [((0, 1), "0/1", 1), ((0, 2), "0/1", 1), ((0, 2), "0/2", 1), ((0, 2), "1/2", 0)],
)
def test_two_writers(workspace, held, wanted, code):
    with locks.writing(workspace / "dataset", held):
        told = run(workspace, "generate", "--shard", wanted, code=code).stderr
    assert ("Another run is writing" in told) == bool(code)


def test_reruns_add_scenes_and_bands_and_change_nothing_else(studio, workspace):
    (workspace / "scenes/long/coffee.dng").rename(workspace / "coffee.dng")
    run(workspace, "generate", "--lux", "1e-3\u20131e-2")
    first = manifest(workspace / "dataset")
    assert "Nothing to do" in run(workspace, "generate", "--lux", "0.001-0.01").stderr
    (workspace / "coffee.dng").rename(workspace / "scenes/long/coffee.dng")
    (workspace / "dataset" / first[0]["low"]).unlink()
    assert run_json(workspace, "generate")["to_do"] == 18 - 5 + 1
    assert all(sample in manifest(workspace / "dataset") for sample in first)
    run(workspace, "verify-kl")


@pytest.mark.parametrize("change", ["seed", "standards", "scene", "no scene"])
def test_any_other_change_needs_overwrite_which_spares_users_files(studio, workspace, change):
    dataset = copy_of(studio / "dataset", workspace / "dataset")
    (dataset / "low/mine.dng").write_text("mine")
    before, options = contents(dataset), ["--seed", 5] if change == "seed" else []
    if change == "standards":
        shutil.rmtree(workspace / "standards/0.05")
    if change == "scene":
        ss.write_dng(
            ss.read_frame(workspace / "scenes/long/ihc.dng"), workspace / "scenes/long/coffee.dng"
        )
    if change == "no scene":
        (workspace / "scenes/long/coffee.dng").unlink()
    assert "--overwrite" in run(workspace, "generate", *options, code=1).stderr
    assert contents(dataset) == before
    run(workspace, "generate", *options, "--overwrite", "--lux", "0.01-0.1")
    assert sorted(path.name for path in (dataset / "low").iterdir()) == ["0.01-0.1", "mine.dng"]


def test_one_bad_scene_does_not_end_the_run(workspace):
    (workspace / "scenes/long/broken.dng").write_bytes(b"II*\0" + bytes(999))
    told = run(workspace, "generate", code=1).stderr
    assert "Failed" in told and "broken.dng" in told
    assert len(manifest(workspace / "dataset")) == 18
    (workspace / "scenes/long/broken.dng").unlink()
    run(workspace, "generate")
    run(workspace, "verify-kl")


def test_help_and_the_main_job_load_nothing_they_do_not_need():
    code = "import sys, sied_synth as ss, sied_synth.cli.main; print('numpy' in sys.modules)\n"
    code += "ss.generate, ss.calibrate, ss.verify; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "False",
    ]


def test_kernels_work_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from sied_synth.compiled import kernel

    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2
