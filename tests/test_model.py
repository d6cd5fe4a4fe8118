"""The paper's model, each piece against a closed form or a plain reference."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from scipy.stats import entropy
from torch.nn import functional as F

from sied_synth.restoration.images import pack
from sied_synth.restoration.models import diffusion, losses
from sied_synth.restoration.models.autoencoder import Aicm
from sied_synth.restoration.models.catalogue import build
from sied_synth.restoration.settings import load_settings
from sied_synth.restoration.trainer import schedule


def features(seed, size=8):
    return 0.05 + 0.9 * torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(seed))


def test_illumination_correction_loss():
    low, normal = 0.1 * features(0), features(1)
    relit = low / low.amax(1, keepdim=True) * normal.amax(1, keepdim=True)
    assert losses.illumination_correction(relit, low, normal) == pytest.approx(0, abs=1e-6)
    assert losses.illumination_correction(relit / 2, low, normal) == pytest.approx(
        normal.amax(1).mean() / 2
    )
    red, grey = (torch.tensor(c).view(1, 3, 1, 1) for c in ([0.8, 0.4, 0.2], [0.8, 0.8, 0.8]))
    assert losses.illumination_correction(red, grey, grey) == pytest.approx((0.5 + 0.75) / 3)


def test_colour_consistency_loss_is_a_kl_that_ignores_arrangement():
    a, b = features(0, 32) ** 1.2, features(1, 32)

    def histogram(channel):
        return np.exp(-((channel.reshape(-1, 1) - np.linspace(0, 1, 64)) ** 2) / (2 * 0.02**2)).sum(
            0
        )

    pairs = zip(a.flatten(0, 1).double().numpy(), b.flatten(0, 1).double().numpy(), strict=True)
    expected = sum(entropy(histogram(p), histogram(q)) for p, q in pairs) / 2
    assert losses.colour_consistency(a, b) == pytest.approx(expected, rel=0.01)
    assert losses.colour_consistency(a, a.flip(2)) == pytest.approx(0, abs=3 * 64 * losses.TAU)


def test_content_losses():
    a = features(0)
    b = a + torch.tensor([0.1, -0.3]).view(2, 1, 1, 1)
    for found in (
        losses.content(a, b),
        losses.content(a, b, "rmse"),
        losses.content_diffusion(a, b),
    ):
        assert found == pytest.approx(0.2, rel=1e-4)


def test_the_closed_form_equals_eq_3_step_by_step():
    bars = diffusion.alpha_bar(torch.arange(1001.0)).flatten()
    assert (bars[0], bars[500], bars[1000]) == pytest.approx((1, 0.5, 0), abs=1e-6)
    generator, x = torch.Generator().manual_seed(0), torch.full((1, 1, 1, 40_000), 0.8)
    closed = diffusion.diffuse(x, torch.tensor([400.0]), torch.randn(x.shape, generator=generator))
    for beta in 1 - bars[1:401] / bars[:400]:
        x = (1 - beta).sqrt() * x + beta.sqrt() * torch.randn(x.shape, generator=generator)
    assert torch.stack(torch.std_mean(x)) == pytest.approx(
        torch.stack(torch.std_mean(closed)), abs=0.02
    )


def test_ddim_with_the_ideal_predictor_draws_from_a_gaussian():
    def ideal(x, t, _):
        bar = diffusion.alpha_bar(t)
        return 0.3 + bar.sqrt() * 0.25 / (bar * 0.25 + 1 - bar) * (x - bar.sqrt() * 0.3)

    noise = features(0) * 4 - 2
    assert diffusion.sample(ideal, noise, noise, 500) == pytest.approx(0.3 + 0.5 * noise, abs=0.01)
    assert diffusion.sample(ideal, noise, noise, 1) == pytest.approx(
        torch.full_like(noise, 0.3), abs=1e-3
    )


def test_aicm_amplifies_by_the_whole_feature():
    torch.manual_seed(0)
    aicm, feature = Aicm(8), features(0, 32)
    brighter = feature.clone()
    brighter[..., 16:] += 5
    assert (aicm(feature) - aicm(brighter))[..., :4].abs().max() > 1e-3


def test_packing_is_pixel_unshuffle():
    image = features(0, 12)[0]
    assert (pack(image.permute(1, 2, 0).numpy(), 6) == F.pixel_unshuffle(image, 6).numpy()).all()


def test_the_paper_preset_has_the_published_size_and_trains_each_stage_alone():
    settings = load_settings("paper")
    network = build(settings, 2)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(175e6, rel=0.1)
    assert [schedule(settings, share) for share in (0, 0.33, 0.34)] == [
        ("autoencoders", 1e-4),
        ("autoencoders", pytest.approx(1e-4 * 0.8**3)),
        ("diffusion", 8e-5),
    ]
    batch = {"packed": torch.rand(1, 4, 32, 32) / 100, "normal": torch.rand(1, 4, 32, 32)}
    batch |= {"target": torch.rand(1, 3, 64, 64), "base": torch.full((1, 3, 64, 64), 0.5)}
    coders = {"raw_encoder", "raw_decoder", "rgb_encoder", "rgb_decoder", "aicm"}
    for stage, names, trained in (
        ("autoencoders", {"con", "icl"}, coders),
        ("diffusion", {"cdl", "ccl"}, {"diffusion"}),
    ):
        network.zero_grad()
        before = network(batch, stage, torch.Generator().manual_seed(0))
        sum(before.values()).backward()
        assert set(before) == names
        assert {
            n.split(".")[0] for n, w in network.named_parameters() if w.grad is not None
        } == trained
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        torch.optim.SGD(network.parameters(), 1e-3).step()
        assert sum(network(batch, stage, torch.Generator().manual_seed(0)).values()) < sum(
            before.values()
        )
