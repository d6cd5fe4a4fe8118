"""A dark frame that lies on a device, and the training item that waits for it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.isp import IspSettings
from sied_synth.frames.window import Window
from sied_synth.restoration.data.crops import Darkening
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.sensor_noise import TorchLibrary


@dataclass(frozen=True)
class DeviceCapture:
    values: Tensor
    """(H, W) float32 in the sensor's DN."""
    window: Window
    sensor: SensorState
    arrays: TorchLibrary

    def tiled(self, tile: Array) -> Tensor:
        """(H, W) float32 from a value for each CFA position, starting at the first pixel."""
        height, width = self.window.shape
        rows = self.arrays.array(tile_over(tile.astype(np.float32), (len(tile), width)))
        return rows.repeat(-(-height // len(tile)), 1)[:height]

    def signal_dn(self) -> Tensor:
        """As `SensorImage.signal`: over black and the pattern, and 0 in a dead pixel."""
        signal_dn = self.values - self.tiled(self.window.in_phase(self.sensor.analog_black_dn))
        for pattern, weight in self.sensor.pattern:
            signal_dn.sub_(self.arrays.under(self.window, pattern), alpha=weight)
        return self._where_alive(signal_dn)

    def saturating_signal_dn(self, isp: IspSettings) -> Tensor:
        """The same, but taking off its pattern leaves a saturated pixel saturated."""
        saturated = self.values >= min(isp.saturation_dn, isp.white_dn)
        top_dn = isp.saturation * self.sensor.span_dn
        return self._where_alive(torch.where(saturated, top_dn, self.signal_dn()))

    def _where_alive(self, values: Tensor) -> Tensor:
        live = self.sensor.live_map
        return values if live is None else values * (self.arrays.under(self.window, live) != 0)


Finish = Callable[[DeviceCapture], dict[str, Tensor]]
"""Gives the parts of an item that depend on its noise. It must pickle, to leave a loader."""


class Unfinished(dict[str, Array]):
    """The parts of a training item that a loader has made, and how the device makes the rest."""

    def __init__(self, parts: dict[str, Array], darkening: Darkening, finish: Finish) -> None:
        super().__init__(parts)
        self.darkening, self.finish = darkening, finish
