"""The denoised mosaic as a Frame that a DNG can hold."""

from dataclasses import replace

import numpy as np

from sied_synth.frames.fields import LARGEST_SETTING, MAX_DN, MAX_ISO
from sied_synth.frames.frame import Frame
from sied_synth.restoration.light.inference import Denoised

_LEAST_LEVEL = 256  # steps at the frame's level, so that shadows a tenth as bright stay smooth
_SATURATED = 0.99  # the corrections of black and banding move a saturated value a little
_HEADROOM = 4  # times the level at least, before white


def denoised_frame(denoised: Denoised, tags: Frame) -> Frame:
    """With black at 0, and amplified by whole stops as a higher ISO would have.

    16 bits over the sensor's whole range would leave a signal under 1 DN only a few steps. The
    amplification clips no highlight, unless the frame's level would have too few steps otherwise.
    """
    found, mosaic_dn = denoised.found, denoised.mosaic_dn()
    level, peak = found.brightness.level, float(mosaic_dn.max()) / found.span_dn
    unclipped = np.floor(-np.log2(max(peak, _HEADROOM * level)))
    factor = int(2 ** max(unclipped, np.ceil(np.log2(_LEAST_LEVEL / MAX_DN / level)), 0))
    values = np.rint(mosaic_dn * np.float32(factor * MAX_DN / found.span_dn)).clip(0, MAX_DN)
    values[found.signal_dn + found.drift_dn >= _SATURATED * found.saturation_dn] = MAX_DN
    if tags.exposure_s and not tags.iso:  # then only the time can record the amplification
        tags = replace(tags, exposure_s=min(tags.exposure_s * factor, LARGEST_SETTING))
    return replace(
        tags,
        mosaic=values.astype(np.uint16),
        black_dn=np.zeros((tags.period,) * 2),
        white_dn=MAX_DN,
        iso=tags.iso and min(tags.iso * factor, MAX_ISO),
        noise_profile=None,
        masked_black=None,
    )
