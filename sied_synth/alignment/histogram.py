"""Histograms of luma after the fixed ISP, and the KL divergence between two of them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame, Matrix, Triple
from sied_synth.frames.isp import render_binned
from sied_synth.noise.sensor import Sensor

BINS = 64
TILES = 25_000
"""How many CFA tiles of a frame a histogram is made from, at least."""


def kl_divergence(p_counts: Array, q_counts: Array) -> float:
    """KL(p || q) in nats. Half a count in each bin keeps it finite."""
    p, q = ((counts + 0.5) / (counts + 0.5).sum() for counts in (p_counts, q_counts))
    return float(np.sum(p * np.log(p / q)))


@dataclass(frozen=True)
class Viewer:
    """The ISP's settings for one level and ISO, the same for a sample and for its standard."""

    sensor: Sensor
    level_dn: float
    white_balance: Triple | None
    color_matrix: Matrix | None

    def counts(self, frame: Frame) -> Array:
        """(64,): BT.601 luma of one pixel for each CFA tile.

        Unamplified, the darkest frames would fill a single bin. So white is put at 6 times the
        level plus 4 sigmas of the noise.
        """
        sensor = self.sensor
        variance = sensor.read_variance_dn2 + sensor.gain_dn_per_e * self.level_dn
        span = frame.white_dn - sensor.mean_black_dn
        gain = max(span / (6 * self.level_dn + 4 * variance**0.5), 1)
        frame = replace(frame, white_balance=self.white_balance, color_matrix=self.color_matrix)
        luma = cv2.cvtColor(render_binned(sensor.with_black(frame), gain), cv2.COLOR_RGB2GRAY)
        return np.bincount(luma.ravel() // (256 // BINS), minlength=BINS)
