"""Banding: offsets that whole rows, or whole columns, have in common.

The denoiser sees too short a piece of a row to tell faint banding from the scene. Over the whole
frame it is white noise in the rows' means, which a Wiener filter takes out.
"""

import numpy as np
from scipy import fft

from sied_synth.compiled import Array

_PARTS = 4  # of a line. Banding is the same in all, and a scene seldom is
_LEAST_LINES = 32
_MOST_BANDING = 0.4  # read sigmas: real sensors have up to about 0.25, so more is the scene
_LINE_SIGMAS = 3.5  # a larger offset is a line in the scene
_CHANCE = 1.5  # a band's power must exceed the noise's by this factor to hold any of the scene


def remove_banding(signal_dn: Array, period: int, read_dn: float) -> None:
    """In place."""
    if min(signal_dn.shape) < _LEAST_LINES * period:
        return
    for lines in (signal_dn, signal_dn.T):
        length = lines.shape[1] // (_PARTS * period) * period
        parts = np.stack([lines[:, i * length :][:, :length].mean(axis=1) for i in range(_PARTS)])
        offsets = np.empty(len(lines), np.float32)
        for phase in range(period):
            offsets[phase::period] = _offsets(parts[:, phase::period], read_dn)
        lines -= offsets[:, None]


def _offsets(parts: Array, read_dn: float) -> Array:
    """From (parts, lines) means of lines with the same filters."""
    spectra = fft.dct(parts.astype(float), norm="ortho")
    finest = spectra[:, spectra.shape[1] // 2 :]
    shared = (finest @ finest.T / finest.shape[1])[np.triu_indices(_PARTS, 1)]
    variance = min(np.quantile(shared, 0.3), (_MOST_BANDING * read_dn) ** 2)
    spectrum, banding = spectra.mean(axis=0), np.zeros(parts.shape[1])
    if variance > 0:
        # By octaves. The two lowest terms, the mean and a tilt, are left to the scene.
        edges = [2, *2 ** np.arange(3, round(np.log2(len(spectrum)))), len(spectrum)]
        for band in map(slice, edges, edges[1:]):
            power = np.mean(spectrum[band] ** 2)
            banding[band] = spectrum[band] * variance / max(power / _CHANCE, variance)
    offsets = fft.idct(banding, norm="ortho")
    return np.where(offsets**2 < _LINE_SIGMAS**2 * variance, offsets, 0)
