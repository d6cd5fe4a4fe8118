"""`compare`: its networks differ in their noise alone, and it resumes and never leaks."""

import json
import pickle
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_1samp

pytest.importorskip("torch")

import torch

import sied_synth as ss
from sied_synth.restoration.comparing import training, unet
from sied_synth.restoration.comparing.compare import open_experiment
from sied_synth.restoration.comparing.crops import ByNoiseModel, PairedBatches, conditions_of
from sied_synth.restoration.comparing.results import is_beyond_chance
from sied_synth.restoration.data.crops import Crops
from tests.helpers import TINY, contents, manifest, run, run_json

torch.set_num_threads(1)
QUICK = "compare", "--steps", 2, "--seeds", 1, "--noise", "eld"


def test_the_models_get_the_same_crops_and_each_has_the_test_frames_noise(bench):
    opened = open_experiment(bench / "dataset", bench / "scenes", training.PRESETS["small"])
    conditions = conditions_of(opened.test, opened.training.profile.sensor)
    assert [(each.ratio, each.iso) for each in conditions] == [(pytest.approx(50), 100)]
    crops = Crops(opened.training, fresh=True)
    batches = [
        PairedBatches(crops, conditions, ByNoiseModel(noise), 0, (32, 64))[3]
        for noise in ("calibrated", "eld", "poisson-gaussian")
    ]
    span = TINY.white_dn - TINY.black_dn
    for noisy, clean in batches:
        assert torch.equal(clean, batches[0][1])
        # The reference holds a 50th of the shot noise. The hot pixels, which are removed, add none.
        variance = 49 * TINY.gain_dn_per_e(100) * clean / span
        variance += (50 * TINY.read_sigma_dn(100) / span) ** 2
        assert ((noisy - clean) ** 2 / variance).mean() == pytest.approx(1, abs=0.04)
    assert not torch.equal(batches[0][0], batches[1][0])
    # A GPU's loader sends them to its workers.
    sent = pickle.dumps(PairedBatches(crops, conditions, ByNoiseModel("eld"), 0, (32, 64)))
    assert torch.equal(pickle.loads(sent)[3][0], batches[1][0])


def test_the_published_models_are_not_charged_with_the_pattern_that_is_removed(tmp_path):
    ss.simulate(tmp_path, camera=replace(TINY, dsnu_e=8.0), isos=(100,), darks=4)
    run(tmp_path, "calibrate")
    run(tmp_path, "generate", "--amplification", 50)
    opened = open_experiment(tmp_path / "dataset", tmp_path / "scenes", training.PRESETS["small"])
    crops, sensor = Crops(opened.training, fresh=True), opened.training.profile.sensor
    darkest = [each._replace(ratio=5000) for each in conditions_of(opened.test, sensor)]
    sigmas = [
        PairedBatches(crops, darkest, ByNoiseModel(noise), 0, (16, 64))[0][0].std()
        for noise in ("calibrated", "eld", "poisson-gaussian")
    ]
    assert max(sigmas) / min(sigmas) < 1.03  # with the pattern, it would be over 2


def test_training_denoises_an_unseen_scene(bench):
    with chdir(bench):
        found, better = (ss.compare(out=f"{n}", noise="eld", seeds=1, steps=n) for n in (1, 80))
    assert better.scores("eld")[0] > max(found.scores("eld")[0] + 5, 28)
    trained_on = {s["scene"] for s in manifest(bench / "dataset") if s["split"] == "train"}
    assert set(found.left_out) == trained_on and found.pairs == {"x50": 1, "all": 1}


def test_the_table_has_the_spread_over_seeds_and_a_rerun_only_adds(bench):
    run(bench, *QUICK)
    before = {k: v for k, v in contents(bench / "comparison").items() if "networks" in k}
    result = run(bench, "compare", "--steps", 2, "--seeds", 2)
    assert before.items() < contents(bench / "comparison").items()
    networks = json.loads((bench / "comparison/comparison.json").read_text())["networks"]
    a, b = (each["bands"]["x50"]["psnr_scaled"] for each in networks if each["noise"] == "eld")
    cell = f"{(a + b) / 2:.2f} ± {abs(a - b) / 2**0.5:.2f}"
    assert a != b and cell in result.stdout
    assert f"| eld | {cell} |" in (bench / "comparison/comparison.md").read_text("utf-8")
    assert "Over 2 seeds" in result.stderr and "comparison.md" in result.stderr.splitlines()[-1]


def test_a_lead_is_judged_as_scipys_t_test_does():
    for leads in np.random.default_rng(0).normal(2.5, 1, (40, 3)):
        assert is_beyond_chance(list(leads)) == (ttest_1samp(leads, 0).pvalue < 0.05)


def test_a_stopped_comparison_goes_on_to_the_very_same_network(bench, monkeypatch):
    options, made = {"noise": "calibrated", "seeds": 1, "steps": 6}, []
    draw = PairedBatches.__getitem__

    def stopping(batches, step):
        made.append(step)
        if made == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return draw(batches, step)

    with chdir(bench):
        whole = ss.compare(out="whole", **options)
        monkeypatch.setattr(training, "SAVE_EVERY_S", -1)
        monkeypatch.setattr(PairedBatches, "__getitem__", stopping)
        with pytest.raises(KeyboardInterrupt):
            ss.compare(**options)
        assert ss.compare(**options) == whole == ss.compare(**options)
        assert made == [0, 1, 2, 3, 3, 4, 5]
        (bench / "comparison/comparison.json").unlink()
        assert ss.compare(**options) == whole and len(made) == 7
        (network,) = bench.glob("comparison/networks/*/*")
        network.write_bytes(network.read_bytes()[:-100])
        (bench / "comparison/comparison.json").write_text("{")
        assert ss.compare(**options) == whole


def test_another_comparison_is_replaced_only_when_asked(bench):
    first = run_json(bench, *QUICK)
    (bench / "comparison/notes.txt").write_text("mine")
    for path in bench.glob("scenes/short/*"):
        frame = ss.read_frame(path)
        ss.write_dng(replace(frame, mosaic=frame.mosaic + 1), path)
    assert "--overwrite" in run(bench, *QUICK, code=1).stderr
    assert run_json(bench, *QUICK, "--overwrite")["networks"] != first["networks"]
    assert len(list(bench.glob("comparison/networks/*/*"))) == 1
    assert (bench / "comparison/notes.txt").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--test", "dataset"], "is synthetic"),
        (["--test", "nowhere"], "is missing"),
        (["--test", "flats"], "holds no pairs"),
        (["scenes"], "is no dataset"),
        (["--noise", "gaussian"], "expected one of"),
    ],
)
def test_what_cannot_be_compared_is_refused(bench, options, message):
    assert message in run(bench, "compare", *options, code=1).stderr
    assert not (bench / "comparison").exists()


@pytest.mark.parametrize("period", [1, 2, 6])
def test_the_networks_tiles_leave_no_trace(period, monkeypatch):
    torch.manual_seed(0)
    network = unet.RawUNet((4, 4, 4, 4), period)
    for weight in network.hidden_weights():
        weight.data *= 3  # or the coarse scales would hardly count
    mosaic = np.random.default_rng(0).random((51, 20 * network.stride + 5), np.float32)
    whole = network.denoise(mosaic)
    monkeypatch.setattr(unet, "_TILE", 4 * network.stride)
    assert whole.shape == mosaic.shape
    assert np.allclose(network.denoise(mosaic), whole, rtol=0, atol=1e-5)
