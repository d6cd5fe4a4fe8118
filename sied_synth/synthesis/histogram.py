"""Histograms of luma after the ISP, and the KL divergence between two of them."""

import cv2
import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import shift_cfa
from sied_synth.frames.fields import Triple
from sied_synth.frames.isp import IspSettings, render_binned
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState

BINS = 64
TILES = 25_000
"""How many CFA tiles of a frame a histogram is made from, at least."""

# Unamplified, the darkest frames would fill a single bin. So white is put above the brightest
# patch of a chart, which is about 5 times its mean, and above nearly all of the noise.
_WHITE_OVER_MEAN, _WHITE_SIGMAS = 6, 4


def luma_histogram(
    image: SensorImage, sensor: SensorState, expo_dn: float, white_balance: Triple | None
) -> Array:
    """(BINS,) counts of BT.601 luma, with one pixel for each CFA tile.

    The ISP is set for `sensor` at a mean of `expo_dn`, so a sample and its standard are seen alike.
    """
    window, camera = image.window, sensor.camera
    sigma_dn = (sensor.read_variance_dn2 + sensor.gain_dn_per_e * expo_dn) ** 0.5
    gain = max(sensor.span_dn / (_WHITE_OVER_MEAN * expo_dn + _WHITE_SIGMAS * sigma_dn), 1)
    settings = IspSettings(
        cfa=shift_cfa(camera.pattern, window.x, window.y),
        black_dn=window.in_phase(sensor.black_dn),
        white_dn=sensor.white_dn,
        white_balance=white_balance,
        color_matrix=camera.color_matrix,
        saturation_dn=sensor.saturation_dn,
    )
    luma = cv2.cvtColor(render_binned(image.values, settings, gain), cv2.COLOR_RGB2GRAY)
    return np.bincount(luma.ravel() // (256 // BINS), minlength=BINS)


def as_shares(counts: Array) -> Array:
    """Half a count is added to each bin, which keeps a KL divergence finite."""
    return np.asarray((counts + 0.5) / (counts + 0.5).sum())


def kl_divergence(p_counts: Array, q_counts: Array) -> float:
    """KL(p || q) in nats."""
    p, q = as_shares(p_counts), as_shares(q_counts)
    return float(np.sum(p * np.log(p / q)))
