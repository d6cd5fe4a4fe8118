"""The tensors of a training step. A step's batch depends only on its number."""

import numpy as np
import torch
from torch.utils.data import Dataset

from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.models.network import Batch, Network


class Batches(Dataset[Batch]):
    def __init__(self, crops: Crops, network: Network, seed: tuple[int, int]) -> None:
        self.crops, self.input, self.seed = crops, network.input, seed
        self.size = network.settings.batch
        self.side = -(-network.settings.patch // network.stride) * network.stride
        self.with_normal = True
        """Whether to add the normal-light input, which only Eq. 2 needs."""

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([*self.seed, step])
        items = [
            self.input.training_item(self.crops, self.side, self.with_normal, rng)
            for _ in range(self.size)
        ]
        # Channels lie last in memory, which convolutions on a CPU are fastest with.
        stacks = {
            key: np.stack([np.moveaxis(item[key], 0, 2) for item in items]) for key in items[0]
        }
        return {key: torch.from_numpy(stack).permute(0, 3, 1, 2) for key, stack in stacks.items()}
