"""Undoing, on average, what clipping at the lowest value does to a dim frame.

A clipped pixel's true level is somewhere under the floor. How far under depends on the share of
its neighbours that are clipped too, and on the shape of the noise's lower tail.
"""

import math

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import tile_over
from sied_synth.frames.window import Window
from sied_synth.sensor.state import SensorState
from sied_synth.sensor.tukey import tukey_quantile, tukey_sigma

LIFT_ERROR = 0.04
"""Relative. Tukey's distribution only approximates the tail, and shot noise skews it."""
_NEIGHBOURS = 15  # a side, of one CFA position: their clipped share is then known to 0.03
_NEGLIGIBLE_SHARE = 1e-4
_SHARES = (np.arange(4096) + 0.5) / 4096


def lift_dn(values: Array, signal: Array, window: Window, sensor: SensorState) -> Array | None:
    """(H, W) float32: how much clipping has raised each pixel. None if hardly any are clipped."""
    if not sensor.clips or not sensor.readout:
        return None
    floor, cell_end = (window.in_phase(tile) for tile in sensor.readout.lowest_cells)
    clipped = values <= tile_over(floor.astype(np.uint16), values.shape)
    if np.count_nonzero(clipped) < _NEGLIGIBLE_SHARE * clipped.size:
        return None
    # The mean distance under a quantile of all that lies under it, in sigmas.
    quantiles = tukey_quantile(_SHARES, sensor.tukey_lambda) / tukey_sigma(sensor.tukey_lambda)
    depths = (quantiles - np.cumsum(quantiles) / np.arange(1, len(_SHARES) + 1)).astype(np.float32)
    lift, side = np.zeros(values.shape, np.float32), (_NEIGHBOURS, _NEIGHBOURS)
    dark_variance = np.broadcast_to(sensor.dark_variance_dn2(window), values.shape)
    for y, x in np.ndindex(floor.shape):
        own = np.s_[y :: len(floor), x :: len(floor)]
        if not clipped[own].size:
            continue
        share = cv2.blur(clipped[own].astype(np.float32), side)
        depth = depths[np.minimum(share * len(_SHARES), len(_SHARES) - 1).astype(np.intp)]
        # The clipped mean overstates the light, so the lift of a dark is taken off it first.
        light = cv2.blur(signal[own], side) - share * depth * math.sqrt(sensor.analog_variance_dn2)
        sigma = np.sqrt(dark_variance[own] + sensor.gain_dn_per_e * light.clip(0))
        lift[own] = clipped[own] * (floor[y, x] - cell_end[y, x] + sigma * depth)
    if (live := sensor.live_map) is not None:
        lift[window.cut(live).view(np.int16) == 0] = 0
    return lift
