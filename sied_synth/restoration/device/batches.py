"""Batches that a loader begins and the device finishes."""

from typing import NamedTuple

import torch

from sied_synth.dataset.capture import blank
from sied_synth.dataset.photos import photo_sensor
from sied_synth.restoration.data.batches import Batches, stacked
from sied_synth.restoration.data.crops import Crops, Darkening
from sied_synth.restoration.device.capture import DeviceCapture, Finish, Unfinished
from sied_synth.restoration.models.network import Batch, Restorer
from sied_synth.sensor.image import SensorImage
from sied_synth.synthesis.sample import Recipe
from sied_synth.synthesis.sensor_noise import SensorNoise, sent
from sied_synth.synthesis.source import Source


class Begun(NamedTuple):
    """What a loader hands over. It is a tuple so that the loader can pin its tensors."""

    whole: Batch
    """The items that leave nothing to the device, such as stored frames. It may be empty."""
    parts: Batch
    """Of the other items, in the order of the next two."""
    darkenings: list[Darkening]
    finishes: list[Finish]


class DeviceBatches(Batches):
    """A step has the same crops, levels and ISOs as in `Batches`. Each pixel's draw differs."""

    def __init__(self, crops: Crops, network: Restorer, seed: tuple[int, int]) -> None:
        super().__init__(crops.deferring(), network, seed)
        assert crops.pairs.profile
        self._noise = SensorNoise(crops.pairs.profile)

    def __getitem__(self, step: int) -> Begun:
        items = self.items(step)
        whole = [item for item in items if not isinstance(item, Unfinished)]
        waiting = [item for item in items if isinstance(item, Unfinished)]
        return Begun(
            stacked(whole) if whole else {},
            stacked(waiting) if waiting else {},
            [item.darkening for item in waiting],
            [item.finish for item in waiting],
        )

    @torch.no_grad()
    def on_device(self, loaded: Begun, device: torch.device) -> Batch:
        whole = super().on_device(loaded.whole, device)
        if not loaded.darkenings:
            return whole
        made = [
            finish(self.darkened(darkening, device))
            for darkening, finish in zip(loaded.darkenings, loaded.finishes, strict=True)
        ]
        batch = super().on_device(loaded.parts, device)
        for key in made[0]:
            images = torch.stack([item[key] for item in made])
            batch[key] = images.contiguous(memory_format=torch.channels_last)
        return {key: torch.cat([batch[key], whole[key]]) for key in whole} if whole else batch

    def darkened(self, darkening: Darkening, device: torch.device) -> DeviceCapture:
        """The sensors are looked up again here, since their maps are too large to hand over."""
        pairs, window = self.crops.pairs, darkening.window
        pair, dataset = pairs.pairs[darkening.pair], pairs.dataset
        assert dataset and pair.entry
        noiseless, target = pair.entry.has_noiseless_source, dataset.target(pair.band)
        own = (
            photo_sensor(dataset.sensor, window)
            if noiseless
            else dataset.reference_sensor(pair.entry)
        )
        source = Source(SensorImage(blank(window.shape), window, own), noiseless=noiseless)
        recipe = Recipe(target.state_at(darkening.iso), **darkening.recipe)
        signal_dn = sent(darkening.signal_dn, device)
        values, sensor = self._noise.synthesise(recipe, source, signal_dn)
        return DeviceCapture(values, window, sensor, self._noise.arrays_on(device))


def batches_for(
    crops: Crops, network: Restorer, seed: tuple[int, int], device: torch.device
) -> Batches:
    """By the setting `noise_on`. A CPU has the faster kernel, and Apple's GPUs no Poisson draw."""
    wanted = network.settings.noise_on
    on_device = device.type == "cuda" if wanted == "auto" else wanted == "device"
    makes_noise = crops.fresh and crops.pairs.dataset and crops.pairs.profile
    return (DeviceBatches if on_device and makes_noise else Batches)(crops, network, seed)
