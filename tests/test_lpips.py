"""LPIPS against torchmetrics, on each backbone."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torchmetrics.functional.image import lpips as theirs

import sied_synth as ss
from sied_synth.restoration.lpips import Lpips, alexnet_path

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def empty_torch_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))


@pytest.fixture
def alexnet():
    """AlexNet's layers with random weights, where torchvision would keep the trained ones."""
    torch.manual_seed(0)
    features = nn.Sequential(
        *(nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(64, 192, 5, 1, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(192, 384, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, 1, 1), nn.ReLU()),
        *(nn.Conv2d(256, 256, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(3, 2)),
    )
    alexnet_path().parent.mkdir(parents=True)
    torch.save(features.state_dict(prefix="features."), alexnet_path())
    return features


def assert_agrees(ours, features, name, monkeypatch):
    monkeypatch.setattr(theirs, "_get_tv_model_features", lambda *_, **__: features)
    a = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)
    b = cv2.blur(a, (3, 3))
    distance = theirs._LPIPS(net=name).eval()(
        *(torch.tensor(x).permute(2, 0, 1)[None] / 127.5 - 1 for x in (a, b))
    )
    assert ours.backbone.name == name and distance > 0.01
    assert ours([a, b], b) == pytest.approx([distance.item(), 0], abs=1e-4)


def test_vgg_serves_where_alexnet_is_not_at_hand(monkeypatch):
    try:
        ours = Lpips(CPU)
    except Exception as error:
        pytest.skip(f"VGG-16 can't be downloaded: {error}")
    layers, width = [], 3
    for block, count in zip((64, 128, 256, 512, 512), (2, 2, 3, 3, 3), strict=True):
        for _ in range(count):
            layers += [nn.Conv2d(width, block, 3, padding=1), nn.ReLU()]
            width = block
        layers.append(nn.MaxPool2d(2))
    features = nn.Sequential(*layers)
    features.load_state_dict({key.removeprefix("features."): w for key, w in ours._weights.items()})
    assert_agrees(ours, features, "vgg", monkeypatch)


def test_alexnet_is_preferred_and_named(alexnet, bench, monkeypatch):
    assert_agrees(Lpips(CPU), alexnet, "alex", monkeypatch)
    scores = ss.evaluate(bench / "dataset", "ready")
    assert scores.lpips_backbone == "alex" and "AlexNet" in scores.lpips_note
    assert scores.bands[0].lpips > 0


def test_a_picture_too_small_for_the_backbone_is_refused(alexnet):
    scorer, picture = Lpips(CPU), np.zeros((31, 31, 3), np.uint8)
    assert scorer([picture], picture) == [0]
    with pytest.raises(ss.InputError, match="at least 31 pixels"):
        scorer([picture[1:]], picture[1:])
