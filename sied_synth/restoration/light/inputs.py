"""From a frame's measurements to the inputs of the graph."""

from typing import NamedTuple

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import XTRANS, colour_index
from sied_synth.frames.demosaic import bin_colours
from sied_synth.frames.gain_map import shading_gains
from sied_synth.frames.isp import IspSettings
from sied_synth.restoration.light.planes import CEILING, MID_GREY, ceiling_of, conditions
from sied_synth.restoration.measuring.frame import Measured
from sied_synth.restoration.measuring.noise_law import NoiseLaw

# A frame is binned until its noise is no more than this many times its level. Detail finer than
# the bins is lost in such noise anyway, and the denoiser then sees further.
_MOST_NOISE = 2.5
_LEAST_BINNED_SIDE = 16


class Scaling(NamedTuple):
    """How a mosaic in DN becomes the denoiser's planes."""

    colour_gains: Array
    """(3,): white balance, scaled to bring the frame's level to `MID_GREY`."""
    ceiling: Array
    conditions: Array


class GraphInputs(NamedTuple):
    """`docs/restoration.md` describes each."""

    mosaic: Array
    colour_gains: Array
    ceiling: Array
    conditions: Array
    binning: Array
    gains: Array
    color_matrix: Array


def binning_for(noise: float, period: int, shortest_side: float = np.inf) -> int:
    """`noise` is a pixel's sigma over the frame's mean. Every bin holds every colour."""
    if noise <= _MOST_NOISE:
        return 1
    cell = 3 if period == len(XTRANS) else period
    cells = min(np.ceil(noise / _MOST_NOISE / cell), shortest_side / _LEAST_BINNED_SIDE / cell)
    return max(int(cells) * cell, 1)


def scaling_of(level_dn: float, law: NoiseLaw, isp: IspSettings, binning: int) -> Scaling:
    """`level_dn` is the white-balanced level of the whole frame."""
    gains = (isp.colour_gains * (MID_GREY / level_dn)).astype(np.float32)
    shot = gains * law.gain_dn_per_e / binning**2
    read = gains**2 * law.read_variance_dn2 / binning**2
    return Scaling(
        gains,
        np.array(ceiling_of(shot, read), np.float32),
        conditions(shot, read, isp.cfa, binning, isp.matrix),
    )


def mosaic_share(isp: IspSettings) -> float:
    """The mean of a grey scene's mosaic, over its white-balanced level."""
    return float(np.mean(1 / isp.colour_gains[colour_index(isp.cfa)]))


def graph_inputs(found: Measured, gain: float) -> GraphInputs:
    """`gain` amplifies the picture."""
    isp = found.isp
    if found.signal_dn.max() >= 0.99 * found.saturation_dn:  # dimming would turn its lamps grey
        gain = max(gain, 1 / isp.saturation)
    level = max(found.brightness.level, MID_GREY / CEILING / gain)  # the ceiling is over white
    mean_dn = level * found.span_dn * mosaic_share(isp)
    noise = float(np.sqrt(found.law.variance_dn2(mean_dn))) / mean_dn
    binning = binning_for(noise, len(isp.cfa), min(found.signal_dn.shape))
    scaling = scaling_of(level * found.span_dn, found.law, isp, binning)
    return GraphInputs(
        found.signal_dn[None, None],
        scaling.colour_gains,
        scaling.ceiling,
        scaling.conditions,
        np.array(binning, np.int64),
        lens_gains(isp, found.signal_dn)[None] * np.float32(gain * level / MID_GREY),
        isp.matrix,
    )


def lens_gains(isp: IspSettings, mosaic: Array) -> Array:
    """(3, H, W): each colour's correction for lens shading. (3, 1, 1) where the file has none."""
    if not isp.gain_maps:
        return np.ones((3, 1, 1), np.float32)
    window = isp.window_of(mosaic)
    x, y = window.x + np.arange(window.width), window.y + np.arange(window.height)
    planes = bin_colours(shading_gains(isp.gain_maps, x, y), isp.cfa)
    return np.stack([cv2.resize(plane, mosaic.shape[::-1]) for plane in planes])
