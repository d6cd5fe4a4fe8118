"""Noise and input made on the training device, against the loader's own. The CPU stands in."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data._utils.pin_memory import pin_memory

import sied_synth as ss
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.gain_map import GainMap
from sied_synth.restoration import trainer
from sied_synth.restoration.data import crops as crops_module
from sied_synth.restoration.data import loading
from sied_synth.restoration.data.batches import Batches
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.exposure import Exposure, amplified
from sied_synth.restoration.data.pairs import open_pairs
from sied_synth.restoration.device.batches import DeviceBatches, batches_for
from sied_synth.restoration.device.capture import DeviceCapture
from sied_synth.restoration.device.isp import amplified_on_device
from sied_synth.restoration.device.outliers import without_outliers
from sied_synth.restoration.measuring.frame import denoisable
from sied_synth.restoration.models.catalogue import build
from sied_synth.restoration.settings import load_settings
from sied_synth.simulation import traits
from tests.helpers import TINY
from tests.noise_statistics import Estimate, agree, mean_of

torch.set_num_threads(1)
CPU, META = torch.device("cpu"), torch.device("meta")
PRESETS = "light", "small", "paper"
NARROW = {"widths": (8, 8), "blocks": 1, "diffusion_widths": (8, 8), "patch": 32, "batch": 4}
EFFECTS = traits.LensShading(rounds_first=False), traits.StuckPixels(), traits.NeighbourFilter()
CAMERAS = {
    "effects": replace(TINY, cfa="GBRG", traits=EFFECTS),
    "x-trans": replace(TINY, cfa=cfa_name(XTRANS)),
    "mono": replace(TINY, cfa="mono"),
    "clipping": replace(TINY, traits=(traits.ClipAtBlack(),)),
}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Real captures by each camera, in all bands, and photographs larger than the sensor."""
    made = {}

    def dataset(name):
        if name not in made:
            folder = made[name] = tmp_path_factory.mktemp(name)
            ss.simulate(folder, camera=CAMERAS.get(name, TINY), isos=(100, 400, 1600), darks=4)
            profile = ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")
            scenes = {"scenes": folder / "scenes"}
            if name == "photos":
                photo = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
                (folder / "photos").mkdir()
                cv2.imwrite(str(folder / "photos/a.png"), cv2.resize(photo, (300, 200)))
                scenes = {"photos": folder / "photos"}
            ss.generate(
                profile=profile,
                out=folder / "dataset",
                electrons=["5-50", "0.05-0.5"],
                test_fraction=0,
                **scenes,
            )
        return open_pairs(made[name] / "dataset")

    return dataset


def narrow(preset, **changes):
    return load_settings(preset).model_copy(update=NARROW | changes)


def both_ways(pairs, preset, **changes):
    network = build(narrow(preset, **changes), len(pairs.profile.camera.pattern))
    crops = Crops(pairs, fresh=True)
    return Batches(crops, network, (0, 0)), DeviceBatches(crops, network, (0, 0))


def draws(pairs, count, side=60):
    """Each crop as the loader darkens it, and as the device does."""
    loader, device = both_ways(pairs, "paper")
    for seed in range(count):
        here, there = (
            each.crops.draw(np.random.default_rng(seed), lambda _: side, may_defer=True)
            for each in (loader, device)
        )
        yield here.low, device.darkened(there.darkening, CPU)


def as_on_device(low, pairs):
    arrays = ss.SensorNoise(pairs.profile).arrays_on(CPU)
    return DeviceCapture(torch.tensor(low.values).float(), low.window, low.sensor, arrays)


@pytest.mark.parametrize("name", ["effects", "photos"])
def test_the_noise_has_the_loaders_distribution(datasets, name):
    """The two share a crop's read noise, and draw its shot noise apart."""
    shifts, variances = [], []
    for here, there in draws(datasets(name), 150, side=140):
        ours, theirs = (
            signal / here.sensor.gain_dn_per_e
            for signal in (there.signal_dn().numpy(), here.image.signal())
        )
        shifts.append((ours - theirs).mean() / ((ours - theirs).std() + 1e-9))
        variances.append(np.log(np.diff(ours[:, ::2]).var() / np.diff(theirs[:, ::2]).var()))
    for differences in map(mean_of, map(np.array, (shifts, variances))):
        assert agree(differences, Estimate(0)) and differences.error < 0.003


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", ["effects", "x-trans", "mono"])
def test_the_same_frame_gives_the_same_batch(datasets, name, preset, monkeypatch):
    pairs = datasets(name)
    loader, device = both_ways(pairs, preset)
    frames, synthesise = {}, crops_module.synthesise

    def remembering(recipe, source):
        frames[recipe.seed] = synthesise(recipe, source)
        return frames[recipe.seed]

    def the_loaders_frame(darkening, _):
        return as_on_device(frames[darkening.recipe["seed"]].image, pairs)

    monkeypatch.setattr(crops_module, "synthesise", remembering)
    monkeypatch.setattr(device, "darkened", the_loaders_frame)
    for step in range(4):
        expected, found = (
            loader[step],
            device.on_device(pickle.loads(pickle.dumps(device[step])), CPU),
        )
        assert found.keys() == expected.keys()
        # Items that need no device come last.
        order = [each["noise"].argsort() if "noise" in each else ... for each in (found, expected)]
        for key in expected:
            torch.testing.assert_close(
                found[key][order[0]], expected[key][order[1]], atol=2e-4, rtol=2e-4
            )


@pytest.mark.parametrize(("gain", "binning", "demosaic_first"), [(0.7, 1, False), (40, 2, True)])
def test_lamps_and_lens_shading_are_treated_alike(datasets, gain, binning, demosaic_first):
    pairs = datasets("effects")
    low, _ = next(draws(pairs, 1))
    low.values[10:30, 10:30] = low.sensor.saturation_dn
    low.values[40:50, 20:50] += 2000
    shading = GainMap(np.array([[1, 1.4], [1.2, 1.9]]), (0, 0), (128, 96), range(128), range(96))
    low = replace(low, tags=replace(low.tags, gain_maps=(shading,)))
    exposure = Exposure(0.01, 0.5, 0.5, 2)
    found = amplified_on_device(
        as_on_device(low, pairs),
        low.isp,
        gain,
        exposure.sigma_at_white(gain),
        binning,
        demosaic_first,
    )
    expected = amplified(low, exposure, gain, binning, demosaic_first)
    assert found.numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["effects", "x-trans", "mono"])
def test_the_same_outliers_are_replaced(datasets, name):
    pairs = datasets(name)
    low, _ = next(draws(pairs, 1))
    low.values[:] += 3000
    low.values[0, 59] = low.values[20, 20] = low.values[40, 8:10] = 9000  # the last is a detail
    low.values[59, 30] = 600
    expected, _, replaced = denoisable(low, low.isp)
    capture = as_on_device(low, pairs)
    found = without_outliers(capture.saturating_signal_dn(low.isp), capture, low.isp)
    assert {59, 20 * 60 + 20, 59 * 60 + 30} <= set(replaced) and 40 * 60 + 8 not in replaced
    assert found.numpy() == pytest.approx(expected, abs=0.01)


class OneDevice(TorchDispatchMode):
    """Refuses tensors on two devices in one operation, as a GPU does. `meta` allows some."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
        assert len({each.device for each in tensors if each.ndim}) < 2, operation
        if operation is torch.ops.aten.binomial.default:  # `meta` lacks it
            return torch.empty_like(args[0])
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", ["effects", "photos"])
def test_nothing_is_left_on_the_cpu(datasets, name, preset, monkeypatch):
    """A tensor on `meta` has no values to wait for, and can't be mixed with one on the CPU."""
    _, device = both_ways(datasets(name), preset)
    generator, autocast = torch.Generator, torch.autocast
    monkeypatch.setattr(torch, "Generator", lambda _: generator())
    monkeypatch.setattr(torch, "autocast", lambda _, *a, **k: autocast("cpu", *a, **k))
    network = build(narrow(preset), 2).to(META)
    for step, stage in enumerate(["autoencoders", "diffusion", "finish"]):
        with OneDevice():
            batch = device.on_device(device[step], META)
            sum(network(batch, stage, generator()).values()).backward()
        assert {(each.device, each.dtype) for each in batch.values()} == {(META, torch.float32)}


def test_a_spawned_worker_gets_no_maps_and_its_tensors_can_be_pinned(datasets, monkeypatch):
    _, device = both_ways(datasets("effects"), "small")
    expected = device.on_device(device[0], CPU)
    worker, pinned = pickle.loads(pickle.dumps(device)), []
    assert not worker._noise._copies
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda own, *_: pinned.append(own) or own)
    loaded = pin_memory(worker[0])
    assert any(each is loaded.darkenings[0].signal_dn for each in pinned)
    torch.testing.assert_close(device.on_device(loaded, CPU), expected, atol=0, rtol=0)


def test_a_camera_that_clips_its_shadows_keeps_the_loaders_noise(datasets):
    loader, device = both_ways(datasets("clipping"), "light")
    torch.testing.assert_close(device.on_device(device[0], CPU), loader[0], atol=0, rtol=0)


@pytest.mark.parametrize(
    ("noise_on", "device", "fresh", "expected"),
    [
        ("auto", "cuda", True, DeviceBatches),
        ("auto", "cpu", True, Batches),
        ("auto", "mps", True, Batches),
        ("auto", "cuda", False, Batches),
        ("loader", "cuda", True, Batches),
        ("device", "cpu", True, DeviceBatches),
    ],
)
def test_where_the_noise_is_made(datasets, noise_on, device, fresh, expected):
    network, crops = build(narrow("light", noise_on=noise_on), 2), Crops(datasets("mono"), fresh)
    assert type(batches_for(crops, network, (0, 0), torch.device(device))) is expected


@pytest.mark.parametrize("preset", PRESETS)
def test_a_run_resumed_with_workers_ends_as_an_unbroken_one(
    datasets, preset, tmp_path, monkeypatch
):
    dataset, settings = datasets("effects").folder, narrow(preset, noise_on="device", steps=6)
    ss.train(dataset, tmp_path / "whole", preset=settings)
    step = trainer.Trainer._step

    def stopping(*arguments):
        if arguments[-1] == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "SAVE_EVERY_S", 0)
        patch.setattr(trainer.Trainer, "_step", stopping)
        ss.train(dataset, tmp_path / "resumed", preset=settings)
    assert ss.load_checkpoint(tmp_path / "resumed").run.step == 3
    monkeypatch.setattr(loading, "workers_for", lambda *_: 1)
    ss.train(dataset, tmp_path / "resumed", preset=settings)
    whole, resumed = (load_file(tmp_path / n / "model.safetensors") for n in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
