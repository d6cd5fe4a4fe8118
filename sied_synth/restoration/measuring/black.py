"""How far a frame's black has drifted from where it is thought to be.

No one clue settles it, since each has another possible cause:

- Shot noise gives the true light, whatever the black. But read noise drifts too.
- So does the noise's skew, whatever the read noise. But it is less precise.
- Masked pixels give black itself. But they are not always like the others.
- White balance turns a wrong black magenta or green. But a scene may have that colour.
- No part of the scene is darker than black.

Each gives a likelihood of the drift, and the answer comes from the posterior.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from sied_synth.compiled import Array
from sied_synth.restoration.measuring.regions import Regions

Clue = Callable[[Array], Array]
"""The log likelihood of each of some drifts, in electrons."""
Mixture = Sequence[tuple[float, float]]
"""The chance and the sigma of each of some Gaussians around 0."""

_DRIFT: Mixture = ((0.6, 0.003), (0.35, 0.15), (0.045, 1.5), (0.005, 30))  # in read sigmas
_STATED_ERROR: Mixture = ((0.2, 0.01), (0.7, 0.15), (0.095, 1.5), (0.005, 30))  # a file's is rough
_READ_VARIANCE_ERROR: Mixture = ((0.5, 0.006), (0.45, 0.06), (0.05, 0.5))  # as a share
_READ_SKEW: Mixture = ((0.85, 0.003), (0.15, 0.1))
_HIDDEN_TEXTURE: Mixture = ((0.7, 0.0), (0.3, 0.2))  # as a share of the frame's mean light
_MASKED_ERROR: Mixture = ((0.98, 0.01), (0.02, 0.5))  # in read sigmas
_USUAL_MAGENTA, _USUAL_GREEN, _TINT_DOF = 0.035, 0.6, 8  # the first two are shares of the light
_UNEVEN_TINT = 0.01  # read sigmas, from what is left of shading and banding
_GAIN_ERROR = 0.02
_SCENE_WEIGHT = 6  # a scene's error doesn't average out over regions, so it counts for more
_OUTLIER_SIGMAS = 3.5
_NEAR = 0.3  # read sigmas from the median: a remote chance of a vast drift must not move the mean
_FAR = np.geomspace(1e-3, 100, 600)


def _around(drift_e: float, errors_e: Mixture) -> Clue:
    return lambda drifts: _log_density(drifts - drift_e, errors_e)


def variance_clue(regions: Regions, usable: Array, read_e2: Array, gain: Array) -> Clue:
    """`read_e2` and the relative `gain` are those that the profile gives each region."""
    expected = read_e2 + gain * regions.mean.clip(0)
    drifts = regions.mean - (regions.variance - regions.scene_error - read_e2) / gain
    drift, error, light = _weighted(
        drifts, 3 * expected**2 / regions.samples, regions.scene_error, regions, usable
    )
    typical = float(np.median(read_e2))
    errors = [(p, np.hypot(error, s * typical)) for p, s in _READ_VARIANCE_ERROR]
    return _around(drift, _with_hidden_texture(errors, light**2))


def skew_clue(regions: Regions, usable: Array, read_e: float) -> Clue:
    # Where the light varies, so does the variance, and that skews the noise by 3 x the texture.
    scene = 3 * regions.texture
    drifts = regions.mean - (regions.third_cumulant - scene - 3 * regions.scene_error)
    drift, error, light = _weighted(
        drifts,
        regions.third_cumulant_error**2,
        scene / 2 + 3 * regions.scene_error,
        regions,
        usable,
    )
    errors = [(p, np.hypot(error, s * read_e**3)) for p, s in _READ_SKEW]
    return _around(drift, _with_hidden_texture(errors, 3 * light**2))


def _with_hidden_texture(errors_e: Mixture, full_contrast_e: float) -> Mixture:
    """Texture as fine as the pixels passes for shot noise, and grows as the light's square."""
    return [
        (chance * share, float(np.hypot(error, contrast**2 * full_contrast_e)))
        for chance, error in errors_e
        for share, contrast in _HIDDEN_TEXTURE
    ]


def masked_clue(drift_e: float, error_e: float, read_e: float) -> Clue:
    return _around(drift_e, [(p, np.hypot(error_e, s * read_e)) for p, s in _MASKED_ERROR])


def tint_clue(small_e: Array, pixels: int, balance: Array, read_e: float) -> Clue:
    """From a colour thumbnail whose cells have so many pixels. Only its extremes are used."""
    cells = small_e.reshape(-1, 3) * balance
    order, count = np.argsort(cells.mean(axis=1)), max(len(cells) // 6, 1)
    ends = np.array([cells[order[:count]].mean(axis=0), cells[order[-count:]].mean(axis=0)])
    noise = read_e**2 * (float(balance @ balance) / (pixels * count) + _UNEVEN_TINT**2)

    def log_likelihood(drifts: Array) -> Array:
        red, green, blue = np.moveaxis(ends - drifts[:, None, None] * balance, 2, 0)
        # In most colours green lies between red and blue. Foliage is the common exception.
        magenta = (np.minimum(red, blue) - green).clip(0)
        leafy = (green - np.maximum(red, blue)).clip(0)
        misfit = sum(
            tint**2 / ((usual * (red + green + blue) / 3) ** 2 + noise)
            for tint, usual in ((magenta, _USUAL_MAGENTA), (leafy, _USUAL_GREEN))
        )
        # Student's t, without its normalisation, which would favour a black that leaves no light.
        return np.asarray(-(_TINT_DOF + 1) / 2 * np.log1p(misfit / _TINT_DOF).sum(axis=1))

    return log_likelihood


def _weighted(
    drifts: Array, variances: Array, scene: Array, regions: Regions, usable: Array
) -> tuple[float, float, float]:
    """The drift, in which dark and smooth regions count most, its error, and the mean light."""
    weights = usable / (variances + (_SCENE_WEIGHT * scene) ** 2)
    # Points of light pass for noise, and leave their regions far from the others.
    middle = np.quantile(drifts, 0.5, weights=weights, method="inverted_cdf")
    weights *= (drifts - middle) ** 2 <= _OUTLIER_SIGMAS**2 * (variances + scene**2)
    weights /= weights.sum()
    lasting = (2 * weights * scene).sum() ** 2 + (_GAIN_ERROR * (weights * regions.mean).sum()) ** 2
    error = float(np.sqrt((weights**2 * variances).sum() + lasting))
    return float((weights * drifts).sum()), error, float(regions.mean[usable].mean())


def drift_e(
    clues: Sequence[Clue], read_e: float, darkest_e: float, darkest_error_e: float, measured: bool
) -> float:
    """What to take off the signal. `darkest_e` is the mean of the scene's darkest part.

    `measured` says whether black is a profile's, or only the one that the file states.
    """
    drifts = read_e * np.r_[-_FAR[::-1], 0, _FAR]
    log_chance = _log_density(
        drifts, [(p, s * read_e) for p, s in (_DRIFT if measured else _STATED_ERROR)]
    )
    log_chance += special.log_ndtr((darkest_e - drifts) / darkest_error_e)
    for clue in clues:
        log_chance += clue(drifts)
    if not measured:  # a tint only bounds the drift on one side, so the mean would overshoot
        return float(drifts[np.argmax(log_chance)])
    chances = special.softmax(log_chance + np.log(np.gradient(drifts)))
    middle = drifts[np.searchsorted(np.cumsum(chances), 0.5)]
    return float(chances @ drifts.clip(middle - _NEAR * read_e, middle + _NEAR * read_e))


def _log_density(values: Array, mixture: Mixture) -> Array:
    terms = [np.log(chance / sigma) - 0.5 * (values / sigma) ** 2 for chance, sigma in mixture]
    return np.asarray(special.logsumexp(terms, axis=0))
