"""The `paper` preset: its precision, its latents, its ablations, and the GPU's benchmark."""

import re

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import sied_synth as ss
from benchmarks import gpu
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.images import pack
from sied_synth.restoration.metrics import psnr
from sied_synth.restoration.models.catalogue import build
from sied_synth.restoration.models.mosaic_input import MosaicInput
from sied_synth.restoration.models.precision import full_precision
from sied_synth.restoration.restore import restore_capture
from sied_synth.restoration.settings import load_settings
from tests.helpers import TINY, run, run_json

torch.set_num_threads(1)
NARROW = """
preset = "paper"
widths = [8, 8, 8]
blocks = 1
diffusion_widths = [8, 8]
learning_rates = [3e-3, 3e-3, 3e-3]
sampling_steps = 3
patch = 32
batch = 2
"""


@pytest.fixture
def narrow(bench):
    (bench / "narrow.toml").write_text(NARROW)
    return load_settings(bench / "narrow.toml")


def test_autocast_keeps_what_a_very_dark_frame_adds_to_the_latent(monkeypatch):
    """At the published size. 0.23 electrons is 0.0005 lux for this camera at 1 s and f/2."""
    torch.manual_seed(0)
    network = build(load_settings("paper").model_copy(update={"diffusion_widths": (8, 8)}), 2)
    frame = TINY.capture(0.23, 6400, np.random.default_rng(0))
    signal = (frame.mosaic[:64, :64] - TINY.black_dn) / (TINY.white_dn - TINY.black_dn)
    dark = torch.tensor(pack(signal, 2), dtype=torch.float32)[None]

    @torch.no_grad()
    def error():
        found = []
        for is_mixed in (False, True):
            with torch.autocast("cpu", enabled=is_mixed):
                lit, empty = (network.aicm(network.encode(x)[-1]) for x in (dark, 0 * dark))
            found.append(lit - empty)
        return (found[1] - found[0]).norm() / found[0].norm()

    assert error() < 0.05
    monkeypatch.setattr(MosaicInput, "is_faint", False)
    assert error() > 0.5


def test_full_precision_switches_tf32_off_and_back():
    with full_precision(torch.device("cpu")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


def random_batch():
    torch.manual_seed(0)
    shapes = {
        "packed": (4, 16, 16),
        "normal": (4, 16, 16),
        "target": (3, 32, 32),
        "base": (3, 1, 1),
    }
    return {key: torch.rand(2, *shape) for key, shape in shapes.items()}


def test_eq_2_trains_aicm_alone_and_eq_7_rebuilds_the_references_mosaic(narrow):
    network, batch = build(narrow, 2), random_batch()
    batch["normal"].requires_grad_()
    losses = network(batch, "autoencoders", torch.Generator())
    losses["icl"].backward()
    taught = {name.split(".")[0] for name, w in network.named_parameters() if w.grad is not None}
    assert taught == {"aicm"} and batch["normal"].grad is None
    losses["con"].backward()
    assert batch["normal"].grad.any()


def test_with_a_guide_the_picture_is_also_rebuilt_from_its_latent_alone():
    network = build(load_settings("small").model_copy(update={"widths": (8, 8)}), 2)
    batch, calls = random_batch(), []
    batch["packed"] = batch["normal"] = torch.rand(2, network.input.channels, 16, 16)
    network.rgb_decoder.register_forward_hook(lambda _, given, out: calls.append((given, out)))
    loss = network(batch, "autoencoders", torch.Generator())["con"]
    (alone,) = (out for given, out in calls if len(given) == 1)
    assert torch.autograd.grad(loss, alone)[0].all()


def test_a_single_stage_is_the_sum_of_the_two(narrow):
    network, batch = build(narrow, 2), random_batch()
    first, second, both = (
        network(batch, stage, torch.Generator().manual_seed(0))
        for stage in ("autoencoders", "diffusion", "joint")
    )
    torch.testing.assert_close(both, first | second)


class Conversions(TorchDispatchMode):
    """Counts how often one tensor is converted."""

    def __init__(self, watched):
        super().__init__()
        self.watched, self.count = watched, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += operation is torch.ops.aten._to_copy.default and args[0] is self.watched
        return operation(*args, **kwargs or {})


def test_two_stages_leave_live_latents_and_the_fast_form_scores_alike(bench, narrow):
    """It is amplified, since learning the gain too would take ten times the steps."""
    quick = narrow.model_copy(update={"amplification": 100.0, "stage_shares": (9, 1, 0)})
    trained = ss.train(bench / "dataset", bench / "run", preset=quick, steps=300)
    print(trained.latent_spread)
    assert trained.latent_spread > 0.02
    model, pair = ss.load_checkpoint(bench / "run"), open_pairs(bench / "dataset").pairs[0]
    with Conversions(model.network.diffusion.head.weight) as conversions:
        fast = restore_capture(pair.low(), model, fast=True)
    plain = restore_capture(pair.low(), model)
    assert conversions.count == 1  # and not once for each sampling step
    assert (fast != plain).any()
    assert psnr(fast, pair.reference()) == pytest.approx(psnr(plain, pair.reference()), abs=0.05)


def test_ablate_trains_table_4_and_resumes(bench, narrow):
    command = "ablate", "--preset", "narrow.toml", "--steps", 3, "--no-lpips"
    rows = run_json(bench, *command)["rows"]
    settings = [
        ss.load_checkpoint(bench / "ablations" / row["ablation"]).run.recipe.settings
        for row in rows
    ]
    assert [(s.one_stage, s.aicm, s.amplification, s.ccl_weight) for s in settings] == [
        (True, True, None, 0.1),
        (False, False, None, 0.1),
        (False, False, 100, 0.1),
        (False, False, 200, 0.1),
        (False, False, 300, 0.1),
        (False, True, None, 0),
        (False, True, None, 0.1),
    ]
    alone = ss.evaluate(bench / "dataset", bench / "ablations/amplified-200", lpips=False)
    assert rows[3]["psnr"] == alone.bands[0].psnr
    again = run(bench, *command)
    assert again.stderr.count("nothing to do") == 7
    assert f"({rows[3]['psnr'] - rows[6]['psnr']:+.2f})" in again.stdout


@pytest.mark.parametrize("change", ['model = "unet"', "aicm = false", "amplification = 5"])
def test_ablate_refuses_a_model_that_lacks_a_part(tmp_path, change):
    (tmp_path / "part.toml").write_text(NARROW + change)
    assert "whole model" in run(tmp_path, "ablate", "--preset", "part.toml", code=1).stderr


def test_the_gpu_benchmark_runs_on_the_cpu(tmp_path, capsys):
    gpu.measure(tmp_path, torch.device("cpu"), gpu.TINY)
    print(told := capsys.readouterr().out)
    assert len(re.findall(r"\| (loader|device) \| [\d.]+ \| [\d.]+% \|", told)) == 6
    differences = np.array(re.findall(r"([-+][\d.]+)% ± ([\d.]+)%", told), float)
    assert len(differences) == 6 and (abs(differences[:, 0]) < 5 * differences[:, 1] + 0.01).all()
    cosines = re.findall(r"against [-\d.]+ \| ([-\d.]+) \|", told)
    assert len(cosines) == 6 and min(map(float, cosines)) > 0.9
    eager, fast = map(float, re.findall(r"(?:float32|form) \|.*\| ([\d.]+) \|", told)[-2:])
    assert fast == pytest.approx(eager, abs=0.05)
