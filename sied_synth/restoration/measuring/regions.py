"""The mean, variance and skew of the noise in small regions of one frame, in spite of its scene.

A block's pixels of one colour are split into components, from the smoothest to the roughest. Noise
has the same power in all, and a scene has far less in the rough ones. So those give the noise, and
the smooth ones tell how much of the scene has leaked into them.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import Cfa, colour_index, tile_over

_LEAST_BLOCK_SIDE = 12
_BLOCKS = 3  # along a region's side. With fewer, the noise would bias which regions look smooth
_MOST_PIXELS = 1_500_000  # they give the variance to 0.2%
_SMOOTH_SHARE, _ROUGH_SHARE = 0.15, 0.6  # of the components
_SCENE_REACH, _SCENE_ROUGHNESS = 6.0, 1.0  # a photograph's correlation is exp(-(d / reach)^this)
_GRAIN = 0.06  # the contrast of such detail in a sharp photograph
_MOST_CONTRAST, _USUAL_DRIFT_E = 0.5, 0.1  # within a block; and by which its mean may be too low
_SKEW_SKIPPED = 2  # the two smoothest components are the block's tilt
_SKEW_FREQUENCY = 1.2  # per sigma: Poisson's skew shows best here, and outliers count for little


@dataclass(frozen=True)
class Regions:
    """Each array is (regions, colours), and in the signal's unit."""

    mean: Array
    variance: Array
    """Of the noise: the scene's share is taken off."""
    leak: Array
    """That share, as far as the smooth components show it."""
    third_cumulant: Array
    """For a signal in electrons: 0 for symmetric read noise, and the light for Poisson's."""
    third_cumulant_error: Array
    texture: Array
    """The scene's variance, as far as it disturbs the third cumulant."""
    samples: Array
    """(colours,): the rough components in a region."""
    pixels: Array
    """(colours,)."""
    rows: Array
    """The frame's rows that were read. Regions are in their order."""
    side: int

    @property
    def scene_error(self) -> Array:
        """What a sharp scene may still add to the variance: from none of this to twice as much.

        Grain and aliased detail are as rough as noise, so no leak shows them.
        """
        return np.asarray(self.leak + (_GRAIN * self.mean) ** 2)

    def means_of(self, image: Array) -> Array:
        """(regions, 1): the means of any (H, W) map."""
        across = image.shape[1] // self.side
        part = image[self.rows, : across * self.side].reshape(-1, self.side, across, self.side)
        return np.asarray(part.mean(axis=(1, 3), dtype=np.float32).reshape(-1, 1))


def measure_regions(signal: Array, cfa: Cfa, with_skew: bool = False) -> Regions | None:
    """From an (H, W) float32 mosaic, in electrons if `with_skew`. None if it holds no block."""
    block = len(cfa) * -(-_LEAST_BLOCK_SIDE // len(cfa))
    blocks = min(_BLOCKS, min(signal.shape) // block)
    if not blocks:
        return None
    side = block * blocks
    down, across = (length // side for length in signal.shape)
    bands = min(down, -(-_MOST_PIXELS // (across * side**2)))
    rows = (np.linspace(0, down - 1, bands).astype(int)[:, None] * side + np.arange(side)).ravel()
    cut = signal[rows, : across * side].reshape(bands, blocks, block, across, blocks, block)
    pixels = cut.transpose(0, 3, 1, 4, 2, 5).reshape(-1, block**2)
    columns = []
    for sites, basis, leak_share in _components(cfa, block):
        values = pixels[:, sites]
        components = (values - values[:, :1]) @ basis
        power = (components**2).reshape(bands * across, blocks**2, -1).mean(axis=1, dtype=float)
        smooth_count, rough_count = _counts(basis.shape[1])
        rough = power[:, -rough_count:].mean(axis=1)
        excess = power[:, :smooth_count].mean(axis=1) - rough
        skew = error = np.zeros(len(rough))
        if with_skew:
            skew, error = _third_cumulant(components, basis, np.sqrt(rough + 1e-6))
        mean = values.reshape(len(rough), -1).mean(axis=1, dtype=float)
        leak = leak_share * excess
        total = power[:, _SKEW_SKIPPED:].mean(axis=1)
        texture = total - (rough - leak)
        if with_skew:  # a faint scene has little variance, and what seems more is noise
            most = (_MOST_CONTRAST * (abs(mean) + _USUAL_DRIFT_E)) ** 2
            texture, leak = texture.clip(-most, most), leak.clip(-most, most)
        columns.append((mean, total - texture, leak, skew, error, texture))
    counts = np.array([(_counts(b.shape[1])[1], len(s)) for s, b, _ in _components(cfa, block)])
    mean, variance, leak, skew, error, texture = np.moveaxis(np.array(columns), 0, 2)
    samples, pixels = counts.T * blocks**2
    return Regions(mean, variance, leak, skew, error, texture, samples, pixels, rows, side)


def _counts(components: int) -> tuple[int, int]:
    return max(round(_SMOOTH_SHARE * components), 1), round(_ROUGH_SHARE * components)


@cache
def _components(cfa: Cfa, side: int) -> list[tuple[Array, Array, float]]:
    """For each colour: its sites, an orthonormal basis without the mean, and the scene's leak.

    The basis is that of the principal components of a typical scene, smoothest first.
    """
    colours, found = tile_over(colour_index(cfa), (side, side)).ravel(), []
    for colour in np.unique(colours):
        sites = np.flatnonzero(colours == colour)
        y, x = np.divmod(sites, side)
        scene = np.exp(
            -((np.hypot(y - y[:, None], x - x[:, None]) / _SCENE_REACH) ** _SCENE_ROUGHNESS)
        )
        # The two greens of a Bayer tile differ a little, so each has a mean of its own.
        group = y % 2 if len(cfa) == 2 else np.zeros_like(y)
        same = group == group[:, None]
        centring = np.eye(len(sites)) - same / same.sum(axis=1)
        powers, basis = np.linalg.eigh(centring @ scene @ centring)
        kept = slice(None, len(np.unique(group)) - 1, -1)
        powers, basis = powers[kept], basis[:, kept].astype(np.float32)
        smooth, rough = _counts(len(powers))
        leak = powers[-rough:].mean() / (powers[:smooth].mean() - powers[-rough:].mean())
        found.append((sites, basis, float(leak)))
    return found


def _third_cumulant(components: Array, basis: Array, sigma: Array) -> tuple[Array, Array]:
    """From the phase of the noise's characteristic function, which is light x (sin t - t)."""
    kept = basis[:, _SKEW_SKIPPED:]
    residuals = (components[:, _SKEW_SKIPPED:] @ kept.T).reshape(len(sigma), -1)
    frequency = np.clip(_SKEW_FREQUENCY / sigma, 1e-4, 2, dtype=float)  # or sin t - t rounds to 0
    angles = residuals * frequency[:, None].astype(np.float32)
    sines, size = np.sin(angles), np.cos(angles).mean(axis=1).clip(0.1)
    own = frequency * float((kept**2).sum(axis=1).mean())  # a pixel's share in its own residual
    per_electron = size * (np.sin(own) - own)
    spread = (sines - size[:, None] * angles).std(axis=1) / np.sqrt(residuals.shape[1])
    return sines.mean(axis=1) / per_electron, abs(spread / per_electron) + 1e-6
