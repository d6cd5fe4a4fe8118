"""Gain by colour and over the field, from the flats' shot noise.

A camera that corrects lens shading in RAW, or scales its colours, gives an even flat in which the
noise is not even. The logarithm of variance over signal is fitted as a sum of three parts: a
function of the level, which takes up a bent transfer curve and an error in the darks' variance; a
constant for each colour; and a polynomial in x and y. Each part beyond the first is kept only if
the flats clearly ask for it.
"""

import math
from dataclasses import dataclass

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import colour_index
from sied_synth.frames.window import Window
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.effects import GAIN_DEGREE, GainSurface
from sied_synth.sensor.gain_surface import powers

CELLS = 12
"""Blocks are pooled in this many cells along each side."""
_LEAST_CHANGE = 0.025  # RMS: with less, each colour's variance is right to about 4% without a map
_COST_OF_A_TERM = 12  # in chi-square, about what the Bayesian information criterion asks
_LEVEL_PRIOR = 0.5  # the sigma of a level term, which lets one level of flats still show colours
_DARK_PRIOR = 0.1  # how far the darks' variance may be from that of the flats' day
_MODELS = ((False, 0, 0), (True, 0, 0), (True, 2, 0), (True, 2, 2), (True, 4, 2), (True, 4, 4))
"""Whether colours differ, and the degrees of the shared polynomial and of each colour's own."""


@dataclass(frozen=True)
class GainSamples:
    """One value for each group of blocks."""

    x: Array
    y: Array
    colour: Array
    iso: Array
    level: Array
    """The signal's share of the range."""
    dark_share: Array
    """A dark's variance, over that of the shot noise."""
    ratio: Array
    """Variance over signal, over the ISO's mean gain."""
    error: Array
    """Relative."""


def fit_gain_surface(samples: GainSamples, camera: Camera, area: Window) -> GainSurface | None:
    colours = np.unique(colour_index(camera.pattern))
    root = np.sqrt(samples.level.clip(0))
    of_iso = samples.iso[:, None] == np.unique(samples.iso)
    nuisance = np.column_stack(
        [of_iso, of_iso * samples.dark_share[:, None], root, root**2, root**3]
    )
    isos = of_iso.shape[1]
    prior = np.repeat([0, 1 / _DARK_PRIOR**2, 1 / _LEVEL_PRIOR**2], [isos, isos, 3])
    fits = []
    for model in _MODELS:
        terms = _terms(samples.x, samples.y, samples.colour, colours, camera, *model)
        if len(samples.ratio) > 3 * (terms.shape[1] + nuisance.shape[1]):
            design = np.column_stack([nuisance, terms])
            weights, misfit = _fit_log_linear(design, samples, np.pad(prior, (0, terms.shape[1])))
            fits.append((model, weights[nuisance.shape[1] :], misfit))
    if not fits:
        return None
    scatter = max(fits[-1][2] / len(samples.ratio), 1)
    model, weights, _ = min(fits, key=lambda fit: fit[2] / scatter + _COST_OF_A_TERM * len(fit[1]))

    across, down = (
        start + (np.arange(32) + 0.5) * length / 32 - 0.5
        for start, length in ((area.x, area.width), (area.y, area.height))
    )
    x, y = (each.ravel() for each in np.meshgrid(across, down))
    gains = np.array(
        [
            np.exp(_terms(x, y, np.full(len(x), c), colours, camera, *model) @ weights)
            for c in range(3)
        ]
    )
    by_position = gains[colour_index(camera.pattern).ravel()]
    if by_position.std() < _LEAST_CHANGE * by_position.mean():
        return None
    basis = np.einsum("ni,nj->nij", powers(y, camera.height), powers(x, camera.width))
    found = np.linalg.lstsq(basis.reshape(len(x), -1), gains.T / by_position.mean(), rcond=None)[0]
    return GainSurface(coefficients=found.T.round(6).tolist())


def gain_at(surface: GainSurface, x: Array, y: Array, colour: Array, camera: Camera) -> Array:
    by_colour = np.reshape(surface.coefficients, (3, GAIN_DEGREE + 1, GAIN_DEGREE + 1))
    down, across = powers(y, camera.height), powers(x, camera.width)
    return np.choose(colour, [np.einsum("ni,ni->n", down @ each, across) for each in by_colour])


def _terms(
    x: Array,
    y: Array,
    colour: Array,
    colours: Array,
    camera: Camera,
    by_colour: bool,
    shared_degree: int,
    own_degree: int,
) -> Array:
    across, down = powers(x, camera.width), powers(y, camera.height)

    def polynomial(degree: int) -> list[Array]:
        return [down[:, i] * across[:, j] for i in range(degree + 1) for j in range(degree + 1 - i)]

    columns = polynomial(shared_degree)[1:]
    for other in (each for each in colours if by_colour and each != 1):
        columns += [(colour == other) * term for term in polynomial(own_degree)]
    return np.reshape(columns, (-1, len(x))).T


def _fit_log_linear(design: Array, samples: GainSamples, prior: Array) -> tuple[Array, float]:
    """Gauss-Newton for ratio = exp(design @ weights). Returns the weights and the chi-square."""
    weights, precision = np.zeros(design.shape[1]), 1 / samples.error**2
    normal = (design.T * precision) @ design + np.diag(prior + 1e-9)
    for _ in range(8):
        residual = (samples.ratio * np.exp(-design @ weights) - 1).clip(-1, math.e)
        weights += np.linalg.solve(normal, design.T @ (precision * residual) - prior * weights)
    return weights, float(precision @ residual**2 + prior @ weights**2)
