"""Bringing each step's batch to the device, and measuring how long training waits for it."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any, Protocol, cast

import torch
from torch.utils.data import DataLoader, Dataset

from sied_synth.restoration.data.batches import Batches, moved
from sied_synth.restoration.models.network import Batch
from sied_synth.threads import cores

_MOST_WORKERS = 8


class Steps(Protocol):
    """The batch of each step."""

    with_normal: bool

    def __getitem__(self, step: int) -> Any: ...


def workers_for(device: torch.device, processes: int) -> int:
    """On a CPU the cores are busy with the network, and workers would only take turns with it."""
    return 0 if device.type == "cpu" else min(_MOST_WORKERS, cores() // processes)


class Loader(Iterator[Batch]):
    """The batches from step `first` on, without end."""

    def __init__(self, steps: Steps, first: int, device: torch.device, processes: int) -> None:
        loader = DataLoader(
            cast("Dataset[Any]", steps),
            None,
            sampler=count(first),
            num_workers=workers_for(device, processes),
            pin_memory=device.type == "cuda",
        )
        self._loaded, self._device = iter(loader), device
        self._on_device = steps.on_device if isinstance(steps, Batches) else moved
        self._since, self._batches, self._waited_s = time.perf_counter(), 0, 0.0

    def __next__(self) -> Batch:
        start = time.perf_counter()
        batch = self._on_device(next(self._loaded), self._device)
        self._waited_s += time.perf_counter() - start
        self._batches += 1
        return batch

    def pace(self) -> dict[str, float]:
        """Since the last call. Making noise and input on the device counts as waiting."""
        seconds = time.perf_counter() - self._since
        pace = {"steps_per_s": self._batches / seconds, "waiting_share": self._waited_s / seconds}
        self._since, self._batches, self._waited_s = self._since + seconds, 0, 0.0
        return pace
