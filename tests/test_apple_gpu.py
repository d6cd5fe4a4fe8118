"""Apple's GPUs have no float64. A stand-in follows what is sent to the device, and refuses it."""

import pytest

pytest.importorskip("torch")

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

import sied_synth as ss
from sied_synth.restoration.models.catalogue import NETWORKS
from sied_synth.restoration.settings import Settings


class NoFloat64(TorchFunctionMode):
    """A tensor is on the device if a call named a `torch.device`, or took a tensor that is."""

    def __init__(self):
        super().__init__()
        self.on_device, self.calls = WeakIdKeyDictionary(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = tree_leaves((args, kwargs))
        if function is not torch.Tensor.cpu and any(map(self._is_on_device, given)):
            self.calls += 1
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                if tensor.dtype in (torch.float64, torch.complex128):
                    raise TypeError(f"{function.__name__} puts float64 on the device")
                self.on_device[tensor] = True
        return result

    def _is_on_device(self, value):
        is_tensor = torch.is_tensor(value)
        return value in self.on_device if is_tensor else isinstance(value, torch.device)


def test_the_stand_in_refuses_float64_on_the_device_alone():
    with NoFloat64():
        doubles, sent = torch.ones(2).double(), torch.ones(2).to(torch.device("cpu"))
        for wrong in (lambda: doubles.to(sent.device), lambda: (sent + 1).double()):
            with pytest.raises(TypeError):
                wrong()


@pytest.mark.parametrize("model", NETWORKS)
def test_training_restoring_and_scoring(bench, model):
    sizes = dict.fromkeys(["widths", "unet_widths", "diffusion_widths"], (8, 8))
    settings = Settings(model=model, patch=32, batch=1, stage_shares=(1, 1, 1), **sizes)
    with NoFloat64() as device:
        ss.train(bench / "dataset", bench / "run", preset=settings, steps=3)
        ss.restore_files(bench / "scenes/short/coffee.dng", bench / "run", bench / "restored")
        ss.evaluate(bench / "dataset", bench / "run", lpips=False)
    assert device.calls > 100


def test_sensor_noise(tiny_studio):
    with NoFloat64() as device:
        noise = ss.SensorNoise(tiny_studio / "profile").to(torch.device("cpu"))
        electrons = torch.full((2, 1, 32, 32), 3.0).to(torch.device("cpu"))
        for iso in (100, torch.tensor([100, 400])):
            assert noise(electrons, iso=iso).dtype == torch.float32
    assert device.calls > 10
