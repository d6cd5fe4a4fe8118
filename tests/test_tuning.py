"""`train` with the light model: it starts from the ready one, and learns the references' look."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import load_file

import sied_synth as ss
from sied_synth.frames.cfa import XTRANS, mosaic_of, parse_cfa
from sied_synth.restoration import checkpoint, trainer
from sied_synth.restoration.light.inputs import Scaling
from sied_synth.restoration.light.items import _planes
from sied_synth.restoration.light.references import fit_exposure
from tests.helpers import copy_of, manifest, run, run_json

torch.set_num_threads(1)
READY = load_file(checkpoint.READY_FOLDER / checkpoint.MODEL)


def train(folder, changes="", *options, code=0):
    (folder / "light.toml").write_text(f'preset = "light"\npatch = 32\nbatch = 2\n{changes}')
    return run(folder, "train", "--preset", "light.toml", *(options or ("--steps", 4)), code=code)


def psnr(folder, *options):
    return run_json(folder, "evaluate", "--no-lpips", *options)["bands"][0]["psnr"]


def distance_from_ready(folder):
    weights = load_file(folder / "model.safetensors")
    return max((weights[k] - READY[k]).abs().max() for k in READY if k.startswith("denoiser"))


def test_the_default_starts_from_the_ready_model_and_reads_no_test_sample(bench):
    for sample in manifest(bench / "dataset"):
        for key in ("low", "reference", "reference_raw") if sample["split"] == "test" else ():
            (bench / "dataset" / sample[key]).unlink(missing_ok=True)
    assert run_json(bench, "train", "--steps", 2)["recipe"]["settings"]["model"] == "light"
    assert distance_from_ready(bench / "run") < 0.01
    assert "from nothing" in train(bench, "widths = [8, 8]", "--steps", 2, "--overwrite").stderr


def test_training_that_does_harm_is_undone(bench):
    assert "Keeping 0%" in train(bench, "tuning_rate = 30", "--steps", 8).stderr
    assert distance_from_ready(bench / "run") == 0


def test_a_network_learns_from_nothing(bench):
    small = "widths = [16, 16, 16]\nblocks = 1\naugment = false"
    train(bench, small, "--steps", 1, "--out", "untrained")
    train(bench, small, "--steps", 120)
    assert psnr(bench) > psnr(bench, "--checkpoint", "untrained") + 0.5


def test_a_run_of_the_other_models_goes_on_without_naming_its_preset(bench):
    run(bench, "train", "--preset", "small", "--steps", 1)
    assert "nothing to do" in run(bench, "train", "--steps", 1).stderr
    run(bench, "train", "--init", "run", "--out", "tuned", "--steps", 1)
    assert "only for the light" in train(bench, 'model = "unet"', code=1).stderr


def test_a_resumed_run_ends_as_an_unbroken_one(bench, monkeypatch):
    train(bench, "from_ready = false", "--steps", 4, "--out", "whole")
    step, stops = trainer.Trainer._step, {2}

    def stopping(*arguments):
        if arguments[-1] in stops:
            stops.clear()
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer.Trainer, "_step", stopping)
    train(bench, "from_ready = false", code=1)
    assert "from step 2" in train(bench, "from_ready = false").stderr
    resumed, whole = (load_file(bench / name / "model.safetensors") for name in ("run", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def test_the_look_of_the_references_is_learnt(studio, tmp_path):
    """They are warmer, and have more contrast."""
    copy_of(studio / "scenes", tmp_path / "scenes")
    (tmp_path / "scenes/srgb").mkdir()
    for path in (tmp_path / "scenes/long").iterdir():
        plain = ss.render(ss.read_frame(path)) / 255
        toned = (0.5 - 0.5 * np.cos(np.pi * plain)) ** [0.6, 0.75, 1.0]
        cv2.imwrite(
            str(tmp_path / f"scenes/srgb/{path.stem}.png"),
            np.rint(255 * toned[..., ::-1]).astype(np.uint8),
        )
    train(tmp_path, "", "scenes", "--steps", 1)
    run(tmp_path, "restore", "scenes/short/coffee.dng")
    ours = run_json(tmp_path, "evaluate", "scenes", "--no-lpips")["pictures"][0]
    ready = run_json(tmp_path, "evaluate", "scenes", "--no-lpips", "--checkpoint", "ready")
    assert ours["psnr"] > 2 + next(p["psnr"] for p in ready["pictures"] if p["id"] == ours["id"])

    onnxruntime = pytest.importorskip("onnxruntime")
    frame = ss.read_frame(tmp_path / "scenes/short/coffee.dng")
    session = onnxruntime.InferenceSession(ss.export(tmp_path / "run", tmp_path / "look.onnx"))
    (picture,) = session.run(None, ss.onnx_inputs(frame, tmp_path / "run"))
    restored = cv2.imread(str(tmp_path / "restored/coffee.png"))[..., ::-1]
    assert abs(picture[0].transpose(1, 2, 0) * 255 - restored).max() <= 1


@pytest.mark.parametrize(
    "rule",
    [(0, 1, 0, 0, 0), (-3, 0, 0, 0, 0), (4.6, 0, 0, 1, 0), (2, 0, 0, 0, 1), (-1, 0, -0.6, 0, 0)],
    ids=["usual", "one brightness", "one amplification", "one exposure", "by highlights"],
)
def test_a_planted_rule_of_exposure_is_found(rule):
    rng = np.random.default_rng(0)
    terms = np.column_stack([np.ones(80), rng.normal(-2, [0.3, 0.7, 1, 1], (80, 4))])
    levels = terms @ rule
    found = fit_exposure(terms[:40], levels[:40] + rng.normal(0, 0.03, 40), np.arange(40) // 2)
    assert abs(terms[40:] @ found[:5] - levels[40:]).mean() < 0.04


def test_scattered_references_still_set_the_brightness():
    """They are a fifth darker than the ready model's pictures, and differ far more than that."""
    terms = np.tile([1, np.log(0.18), 1, -5, np.nan], (15, 1))
    levels = np.log(0.144) + np.linspace(-1, 1, 15)
    found = fit_exposure(terms, levels, np.arange(15))
    assert np.exp(terms[0, :4] @ found[:4]) == pytest.approx(0.144, rel=0.01)


@pytest.mark.parametrize("cfa", [parse_cfa("GRBG"), XTRANS], ids=["bayer", "x-trans"])
@pytest.mark.parametrize("binning", [1, 6])
def test_a_flipped_mosaic_keeps_its_colours(cfa, binning):
    colour = np.float32([1, 2, 4])
    mosaic = torch.from_numpy(mosaic_of(np.broadcast_to(colour, (25, 32, 3)), cfa))
    unscaled = Scaling(np.ones(3, np.float32), np.array(9, np.float32), conditions=None)
    for axes in ((), (0,), (1,), (0, 1)):
        planes = _planes(cfa, axes, unscaled, binning, 36, mosaic)
        assert abs(planes.permute(1, 2, 0).numpy() - colour).max() < 1e-3
