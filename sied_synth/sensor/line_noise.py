"""Row and column noise, drawn afresh with the spectrum that the real darks have.

A dark has only one value for each row, so a few darks would soon be learnt by heart if their rows
were reused. The spectrum is in terms of cosines (the DCT), which keeps a slope from one end of the
sensor to the other a slope. A Fourier series would wrap it round into a step.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sied_synth.compiled import Array

_SURE = 4.0  # standard errors by which a band must differ from the rest, among some 20 bands
_PEAK_CHANCE = 1e-3  # that noise alone gives a false peak anywhere in a spectrum
_BANDS_AN_OCTAVE = 2
_WIDE_FREEDOM = 100  # degrees of freedom in the lowest wide band, which give its power to 14%


@dataclass(frozen=True, eq=False)
class LineSpectrum:
    length: int
    amplitudes: Array | None
    """Of each cosine, with a mean square of 1. None for white noise."""

    @classmethod
    def measured(cls, lines: Array) -> "LineSpectrum":
        """From (darks, length) row or column means."""
        darks, length = lines.shape
        mirrored = np.fft.rfft(np.hstack([lines, lines[:, ::-1]]).astype(float))[:, :length]
        power = np.mean(abs(mirrored) ** 2, axis=0)
        if not power[1:].any():
            return cls(length, None)
        # The darks' own mean may have been taken out, which costs one degree of freedom.
        smooth = _smoothed(power, freedom=max(darks - 1, 1))
        return cls(length, np.sqrt(smooth / smooth.mean()) if np.ptp(smooth) else None)

    def draw(self, rng: np.random.Generator) -> Array:
        """(length,) float32 Gaussian noise with this spectrum, and a variance of 1."""
        white = rng.standard_normal(self.length, np.float32)
        if self.amplitudes is None:
            return white
        return np.fft.irfft(white * self._cosines, 2 * self.length)[: self.length]

    def over(self, length: int) -> "LineSpectrum":
        """The same noise over fewer lines. What varies more slowly than they do is a constant."""
        if self.amplitudes is None:
            return LineSpectrum(length, None)
        return self if length >= self.length else _shortened(self, length)

    @cached_property
    def _cosines(self) -> Array:
        """The weights that make an inverse FFT of twice the length a sum of these cosines."""
        half_step = np.exp(0.5j * np.pi * np.arange(self.length) / self.length)
        cosines = self.amplitudes * half_step * math.sqrt(2 * self.length)
        cosines[0] *= math.sqrt(2)  # a constant has twice the mean square of a cosine
        return np.asarray(cosines, np.complex64)


@lru_cache(maxsize=256)
def _shortened(spectrum: LineSpectrum, length: int) -> LineSpectrum:
    assert spectrum.amplitudes is not None
    nearest = np.rint(np.arange(spectrum.length) * length / spectrum.length).astype(int)
    power = np.bincount(np.minimum(nearest, length - 1), spectrum.amplitudes**2)
    return LineSpectrum(length, np.sqrt(power / power.mean()))


def _smoothed(power: Array, freedom: int) -> Array:
    """The spectrum without its sampling noise.

    Sharp peaks and narrow bands that stand out keep their own power. The rest is flat, unless its
    wide bands clearly differ.
    """
    frequency = np.arange(len(power))
    narrow = np.floor(_BANDS_AN_OCTAVE * np.log2(np.maximum(frequency, 1))).astype(int)
    wide = np.maximum(narrow, narrow[min(_WIDE_FREEDOM // freedom, len(power) - 1)])
    used = frequency > 0  # a frame's mean is its offset, and was taken out

    def band_means(band: Array) -> tuple[Array, Array]:
        counts = np.maximum(np.bincount(band, used), 1)
        return (np.bincount(band, power * used) / counts)[band], counts[band]

    def differs(band: Array, expected: Array | float) -> Array:
        means, counts = band_means(band)
        # The cube root of a chi-square variable is nearly Gaussian (Wilson and Hilferty).
        spread = np.sqrt(2 / (9 * freedom * counts))
        ratio = np.cbrt(means / np.maximum(expected, 1e-30))
        return np.asarray(used & (abs(ratio - 1 + spread**2) > _SURE * spread))

    # A chi-square variable exceeds k + 2 sqrt(k t) + 2 t with a chance under exp(-t).
    t = math.log(len(power) / _PEAK_CHANCE)
    peak = power > band_means(narrow)[0] * (1 + 2 * math.sqrt(t / freedom) + 2 * t / freedom)
    used &= ~peak
    # A slope across the sensor lies in the lowest narrow bands, and must not lift their wide one.
    narrow_means = band_means(narrow)[0]
    usual = np.array([np.median(narrow_means[wide == band]) for band in np.unique(wide)])
    odd = differs(narrow, usual[np.unique(wide, return_inverse=True)[1]])
    used &= ~odd
    flat = band_means(np.zeros_like(wide))[0]
    smooth = band_means(wide)[0] if differs(wide, flat).any() else flat
    return np.where(peak, power, np.where(odd, narrow_means, smooth))
