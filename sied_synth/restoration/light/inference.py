"""Restoring a frame with the light model. The denoiser works in tiles, whose margins hide them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.frames.cfa import colour_index
from sied_synth.restoration.light.graph import Graph
from sied_synth.restoration.light.inputs import GraphInputs, graph_inputs
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.measuring.exposure import picture_gain
from sied_synth.restoration.measuring.frame import Measured, measure

_TILE = 112  # cells: the margins add a fifth, and a tile's features stay in the cache
_STRIP_PIXELS = 100_000  # a strip is developed within the processor's cache
_NEAR_CEILING = 0.8


@dataclass(frozen=True, eq=False)
class Denoised:
    found: Measured
    inputs: GraphInputs
    graph: Graph
    planes: Tensor
    """(1, 3, H, W) camera RGB, scaled by the inputs' `colour_gains`."""

    @torch.inference_mode()
    def picture(self) -> Array:
        """(H, W, 3) uint8 sRGB."""
        (height, width), device = self.planes.shape[2:], self.planes.device
        gains = torch.from_numpy(self.inputs.gains).to(device).expand(self.planes.shape)
        matrix = torch.from_numpy(self.inputs.color_matrix).to(device)
        picture, step = np.empty((height, width, 3), np.uint8), _STRIP_PIXELS // width + 8
        margin = self.graph.network.look.reach if self.graph.has_look else 0
        for top in range(0, height, step):
            rows = slice(max(top - margin, 0), top + step + margin)
            strip = self.graph.picture(
                self.planes[:, :, rows].contiguous(), gains[:, :, rows], matrix
            )
            levels = strip[0, :, top - rows.start :][:, :step].mul(255).round().byte()
            picture[top : top + step] = levels.permute(1, 2, 0).cpu().numpy()
        return picture

    def mosaic_dn(self) -> Array:
        """(H, W) float32 over black. Lamps above the denoiser's ceiling keep their own values."""
        planes, mosaic_dn = self.planes[0].cpu().numpy(), self.found.signal_dn.copy()
        colours = colour_index(self.found.isp.cfa)
        for (y, x), colour in np.ndenumerate(colours):
            own = np.s_[y :: len(colours), x :: len(colours)]
            light, gain = planes[colour][own], self.inputs.colour_gains[colour]
            np.copyto(
                mosaic_dn[own], light / gain, where=light < _NEAR_CEILING * self.inputs.ceiling
            )
        return mosaic_dn


def measured_inputs(capture: Capture, network: LightNetwork) -> tuple[Measured, GraphInputs]:
    found = measure(capture)
    gain = network.settings.amplification or picture_gain(
        found.brightness, capture.tags, network.exposure.cpu().numpy()
    )
    return found, graph_inputs(found, gain)


@torch.inference_mode()
def denoise(capture: Capture, network: LightNetwork, tile: int | None = None) -> Denoised:
    found, inputs = measured_inputs(capture, network)
    graph, binning = Graph(network, found.isp.cfa), int(inputs.binning)
    mosaic, colour_gains, ceiling, conditions = (
        torch.from_numpy(each).to(network.exposure.device) for each in inputs[:4]
    )
    noisy = graph.planes.in_strips(mosaic, colour_gains, ceiling, binning)
    clean = network.denoiser(noisy, conditions[None], tile or _TILE)
    del noisy
    if not clean.sum().isfinite():
        raise InputError(
            f"The model gives values that are not finite for {capture.tags.name}. It is damaged, "
            "or its training diverged: train it again."
        )
    return Denoised(found, inputs, graph, graph.enlarged(clean, binning, mosaic))
