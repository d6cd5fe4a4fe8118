"""How much brighter a reference is than its dark frame."""

import math

import numpy as np

from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import ManifestEntry
from sied_synth.errors import InputError
from sied_synth.frames.pairs import stated_ratio
from sied_synth.restoration.data.exposure import exposure_of

_MOST_SCALE = 1e15  # beyond any real ratio of two exposures, and well within float32


def sample_scale(entry: ManifestEntry, raw: Capture) -> float:
    """A sample's DN above black, over those of its reference, `raw`."""
    scale = entry.ratio + entry.eta
    if entry.source == "short":  # its level is matched where the reference is not saturated
        unsaturated_dn = np.mean(raw.image.signal() * (raw.values < raw.image.saturation_dn))
        level_dn = entry.electrons * entry.gain_dn_per_e / entry.neutral_share
        scale = level_dn * (1 - entry.saturated_share) / (float(unsaturated_dn) or math.inf)
    if not 1 / _MOST_SCALE < scale < _MOST_SCALE:
        raise InputError(f"{entry.id} is {scale:g} times its reference: it is damaged.")
    return scale


def real_amplification(low: Capture, raw: Capture) -> float:
    """The ratio of ISO x time / f-number^2, or that of the means where the files don't state it."""
    if (stated := stated_ratio(raw.tags, low.tags)) and stated > 1:
        return stated
    return exposure_of(raw).level / exposure_of(low).level
