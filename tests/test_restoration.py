"""Training, restoring and scoring, on models small enough for a test."""

import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import load_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch.utils.data import DataLoader

import sied_synth as ss
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.restoration import restore, trainer
from tests.helpers import SMALL, copy_of, linked, manifest, run, run_json

torch.set_num_threads(1)
TINY = """
widths = [8, 8, 8]
unet_widths = [8, 8, 8]
diffusion_widths = [8, 8]
patch = 48
batch = 2
"""


def train(folder, changes="", *options, code=0):
    (folder / "tiny.toml").write_text(TINY + changes)
    return run(folder, "train", "--preset", "tiny.toml", *(options or ("--steps", 6)), code=code)


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.fixture
def folder(studio, workspace):
    copy_of(studio / "dataset", workspace / "dataset")
    return workspace


@pytest.fixture(scope="module")
def trained(studio, tmp_path_factory):
    folder = linked(studio, tmp_path_factory.mktemp("trained"), "profile", "scenes", "dataset")
    run(folder, "train", "--preset", "small", "--steps", 150)
    return folder


def test_training_improves_on_its_guide_and_evaluate_agrees_with_scikit_image(trained):
    scores = run_json(trained, "evaluate", "--no-lpips")
    tests = [sample for sample in manifest(trained / "dataset") if sample["split"] == "test"]
    assert [p["id"] for p in scores["pictures"]] == [sample["id"] for sample in tests]
    assert scores["bands"][0]["psnr"] > scores["bands"][0]["classical"]["psnr"]
    run(trained, "restore", *(f"dataset/{sample['low']}" for sample in tests))
    assert run_json(trained, "evaluate", "--no-lpips", "--predictions", "restored") == scores
    ours = cv2.imread(str(trained / "restored" / f"{tests[0]['id']}.png"))
    true = cv2.imread(str(trained / "dataset" / tests[0]["reference"]))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    assert scores["pictures"][0]["psnr"] == pytest.approx(peak_signal_noise_ratio(true, ours))
    assert scores["pictures"][0]["ssim"] == pytest.approx(
        structural_similarity(true, ours, **options), abs=1e-4
    )
    assert (trained / "evaluation/report.html").read_text().count("<img") == 12
    assert list((trained / "run/tensorboard").iterdir())


def test_missing_lpips_weights_leave_the_rest(trained, monkeypatch):
    def offline(*_):
        raise OSError("offline")

    monkeypatch.setenv("TORCH_HOME", str(trained / "no cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    scores = run_json(trained, "evaluate", "--out", "offline")
    assert "can't be had" in scores["lpips_note"] and scores["bands"][0]["lpips"] is None


@pytest.mark.parametrize("changes", ["", "guide = false\nsampling_steps = 4", 'model = "unet"'])
def test_tiles_leave_no_trace(folder, changes, monkeypatch):
    train(folder, changes)
    model = ss.load_checkpoint(folder / "run")
    frame = ss.read_frame(folder / "dataset" / manifest(folder / "dataset")[2]["low"]).crop(
        3, 1, 377, 261
    )
    capture = Capture.of(frame, model.profile)
    whole = restore.restore_capture(capture, model)
    monkeypatch.setattr(restore, "_KEPT_BYTES", 1e6)
    assert whole.shape == (261, 377, 3) and whole.std() > 1
    assert abs(restore.restore_capture(capture, model, tile=64) - whole.astype(int)).max() <= 1


def test_restore_needs_only_the_checkpoint_and_turns_frames_upright(trained, tmp_path):
    shutil.copytree(trained / "run", tmp_path / "run")
    frame = ss.read_frame(trained / "scenes/short/coffee.dng")
    ss.write_dng(frame, tmp_path / "in/a/x.dng")
    ss.write_dng(replace(frame, orientation=6), tmp_path / "in/b/x.dng")
    ss.write_dng(
        replace(SMALL, width=200).capture(5.0, 100, np.random.default_rng(0)),
        tmp_path / "in/other.dng",
    )
    assert "other.dng is from another camera" in run(tmp_path, "restore", "in", code=1).stderr
    flat, turned = (cv2.imread(str(tmp_path / f"restored/{name}/x.png")) for name in "ab")
    assert (cv2.rotate(flat, cv2.ROTATE_90_CLOCKWISE) == turned).all()
    true = ss.render(ss.read_frame(trained / "scenes/long/coffee.dng"))[..., ::-1]
    assert peak_signal_noise_ratio(true, flat) > 24


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ("", {"con", "icl", "cdl", "ccl", "image"}),
        ("aicm = false", {"con", "cdl", "ccl", "image"}),
        ("aicm = false\namplification = 100\nguide = false", {"con", "cdl", "ccl", "image"}),
        ("icl_weight = 0", {"con", "cdl", "ccl", "image"}),
        ("ccl_weight = 0", {"con", "icl", "cdl", "image"}),
        ("one_stage = true", {"con", "icl", "cdl", "ccl", "image"}),
        ('model = "unet"\namplification = 30', {"image"}),
    ],
)
def test_ablations(folder, changes, expected, monkeypatch):
    steps, step = [], trainer.Trainer._step
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *a: steps.append(step(*a)) or steps[-1])
    train(folder, f"stage_shares = [1, 1, 1]\n{changes}")
    assert set().union(*steps) == expected
    assert (set(steps[0]) == expected) == ("one_stage" in changes or "unet" in changes)
    assert any("aicm" in name for name in weights(folder / "run")) == (
        "aicm" not in changes and "unet" not in changes
    )
    assert run_json(folder, "evaluate", "--no-lpips")["bands"][0]["psnr"] > 5


@pytest.mark.parametrize("guide", ["true", "false"])
@pytest.mark.parametrize("cfa", ["mono", cfa_name(XTRANS)], ids=["mono", "x-trans"])
def test_other_mosaics_train(tmp_path, cfa, guide):
    ss.simulate(
        tmp_path, camera=replace(SMALL, cfa=cfa, width=200, height=130), isos=(400,), darks=2
    )
    for command in ("calibrate", "generate"):
        run(tmp_path, command)
    train(tmp_path, f"guide = {guide}")
    band = run_json(tmp_path, "evaluate", "--no-lpips")["bands"][0]
    assert band["psnr"] > (band["classical"]["psnr"] - 3 if guide == "true" else 5)


def test_a_resumed_run_ends_as_an_unbroken_one(folder, monkeypatch):
    options = "stage_shares = [1, 1, 2]", "--steps", 12
    train(folder, *options, "--out", "whole")
    step, stops = trainer.Trainer._step, {2, 5, 9}

    def stopping(*arguments):
        if arguments[-1] in stops:
            stops.remove(arguments[-1])
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer.Trainer, "_step", stopping)
    for code in (1, 1, 1, 0):
        told = train(folder, *options, code=code).stderr
    assert "from step 9" in told
    resumed = weights(folder / "run")
    assert all(
        torch.equal(resumed[name], value) for name, value in weights(folder / "whole").items()
    )
    assert "nothing to do" in train(folder, *options).stderr
    assert "--overwrite" in train(folder, *options, "--seed", 1, code=1).stderr


def test_two_processes(folder):
    train(folder, "", "--steps", 30, "--out", "alone")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run(
        [*launch, "-m", "sied_synth.cli", "train", "--preset", "tiny.toml", "--steps", "30"],
        cwd=folder,
        check=True,
    )
    two = ss.load_checkpoint(folder / "run")
    assert (two.run.recipe.processes, two.run.step) == (2, 30)
    alone = weights(folder / "alone")  # the first process's batches, without the second's gradients
    assert not torch.equal(
        weights(folder / "run")["rgb_decoder.stem.weight"], alone["rgb_decoder.stem.weight"]
    )


def test_minutes_hold_every_stage_and_init_fine_tunes(folder, monkeypatch):
    ticks = iter(range(10_000))
    monkeypatch.setattr(trainer, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    stages, step = [], trainer.Trainer._step
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *a: stages.append(a[3]) or step(*a))
    train(folder, "", "--minutes", 1)
    assert list(dict.fromkeys(stages)) == ["autoencoders", "diffusion", "finish"]
    assert 60 <= ss.load_checkpoint(folder / "run").run.seconds < 64
    train(
        folder,
        "learning_rates = [1e-9, 1e-9, 1e-9]",
        "--steps",
        2,
        "--init",
        "run",
        "--out",
        "tuned",
        "--seed",
        1,
    )
    assert all(
        torch.allclose(weights(folder / "tuned")[k], v, atol=1e-6)
        for k, v in weights(folder / "run").items()
    )


def test_fine_tuning_never_overwrites_its_start(folder):
    assert "another --out" in train(folder, "", "--init", "run", "--overwrite", code=1).stderr


def test_a_collapsed_latent_is_reported(folder, monkeypatch):
    monkeypatch.setattr(
        "sied_synth.restoration.models.diffusion_restorer.DiffusionRestorer.true_latent",
        lambda self, t: torch.full((len(t), 3, 6, 6), 0.5),
    )
    assert "latent has collapsed" in train(folder).stderr


def test_no_samples_or_a_loss_that_is_not_finite_is_an_error(folder):
    assert "not finite" in train(folder, "learning_rates = [1e30, 1e30, 1e30]", code=1).stderr
    run(folder, "generate", "--test-fraction", 1, "--overwrite", "--lux", "0.01-0.1")
    assert "no training samples" in train(folder, code=1).stderr


def test_nothing_of_the_test_split_is_read_and_stored_frames_serve_without_a_profile(folder):
    shutil.rmtree(folder / "profile")
    for sample in manifest(folder / "dataset"):
        for key in ("low", "reference", "reference_raw") if sample["split"] == "test" else ():
            (folder / "dataset" / sample[key]).unlink(missing_ok=True)
    assert "not at hand" in train(folder, "", "--steps", 40).stderr
    assert ss.load_checkpoint(folder / "run").profile is None


def test_real_pairs_are_split_and_scored(folder):
    train(folder, "", "scenes", "--steps", 4)
    scores = run_json(folder, "evaluate", "scenes", "--no-lpips")
    assert (
        len(scores["pictures"]) == 1 and len(ss.load_checkpoint(folder / "run").run.trained_on) == 5
    )
    assert scores["bands"][0]["psnr"] > 18


def test_fresh_noise_is_seeded_safe_in_workers_and_at_the_stated_level(studio):
    crops = ss.FreshNoise(studio / "dataset", crop=256, length=40, band="1e-2-1e-1")
    items = [crops[index] for index in range(len(crops))]
    for item, loaded in zip(items, DataLoader(crops, None, num_workers=2), strict=True):
        assert torch.equal(item["low"], loaded["low"]) and item["reference"].shape == (3, 256, 256)
    assert len({item["iso"] for item in items}) > 20 and all(
        4 < item["electrons"] < 47 for item in items
    )
    ratios = [
        i["low"].mean() * (16383 - 512) / SMALL.gain_dn_per_e(i["iso"]) / i["electrons"]
        for i in items
    ]
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)  # a crop is not the whole frame
    crops.epoch = 1
    assert not torch.equal(crops[0]["low"], items[0]["low"])
