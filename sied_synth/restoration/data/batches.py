"""The tensors of a training step. A step's batch depends only on its number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from sied_synth.compiled import Array
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.models.network import Batch, Restorer
from sied_synth.synthesis.sensor_noise import sent


class Batches(Dataset[Any]):
    def __init__(self, crops: Crops, network: Restorer, seed: tuple[int, int]) -> None:
        self.crops, self.item, self.seed = crops, network.item_maker(), seed
        self.size = network.settings.batch
        self.side = -(-network.settings.patch // network.stride) * network.stride
        self.with_normal = True
        """Whether to add the normal-light input, which only the first stage needs."""

    def __getitem__(self, step: int) -> Any:
        """What a loader makes of a step. `on_device` turns it into the batch."""
        return stacked(self.items(step))

    def items(self, step: int) -> list[dict[str, Array]]:
        rng = np.random.default_rng([*self.seed, step])
        return [self.item(self.crops, self.side, self.with_normal, rng) for _ in range(self.size)]

    def on_device(self, loaded: Any, device: torch.device) -> Batch:
        return moved(loaded, device)


def moved(batch: Batch, device: torch.device) -> Batch:
    return {key: sent(tensor, device) for key, tensor in batch.items()}


def stacked(items: Sequence[dict[str, Array]]) -> Batch:
    """Channels lie last in memory, which convolutions on a CPU are fastest with."""

    def stack(arrays: list[Array]) -> torch.Tensor:
        if arrays[0].ndim < 3:
            return torch.from_numpy(np.stack(arrays))
        images = np.stack([np.moveaxis(image, 0, 2) for image in arrays])
        return torch.from_numpy(images).permute(0, 3, 1, 2)

    return {key: stack([item[key] for item in items]) for key in items[0]}
