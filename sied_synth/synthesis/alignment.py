"""The paper's illumination alignment: Eq. 1, and the search for its eta.

    dark = source x (Expo(standard) / Expo(source) + eta)                                  (Eq. 1)

Expo is a frame's mean signal. The standard is a colour chart in the wanted light, so the ratio
gives a scene the chart's mean. Eta then corrects that ratio, until the histogram of the scene's
brightness is as near to the chart's as it can be. The paper tunes eta by hand, and we search.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.scenes import Split
from sied_synth.synthesis.band_target import BandTarget, Light
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import TILES, as_shares, kl_divergence
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source

_TRIAL_STOPS = np.linspace(-1, 1, 9)  # eta may halve or double the ratio, and no more
_SURE_ERRORS = 3  # a fall in KL of fewer standard errors may be chance, and eta stays 0
_DRAWS = 3  # levels that are tried before eta is given up


@dataclass(frozen=True)
class EtaSearch:
    factor: float = 1.0
    """(ratio + eta) / ratio."""
    kl: float = math.nan
    """Of the sample's histogram from the standard's."""
    on_edge: bool = False
    """Whether the best factor may lie beyond those that were tried."""


@dataclass(frozen=True, eq=False)
class DrawnRecipe:
    """A recipe, with how it came about."""

    recipe: Recipe
    source_name: str
    light: Light
    """As drawn, before eta."""
    ratio: float
    search: EtaSearch

    @property
    def eta(self) -> float:
        return self.ratio * (self.search.factor - 1)


def draw_recipe(
    target: BandTarget,
    sources: Mapping[str, Source],
    seed: int,
    split: Split | None = None,
    chart: StandardChart | None = None,
    with_eta: bool = True,
    window_alone: bool = False,
) -> DrawnRecipe | None:
    """Draw a level and an ISO, and find the scale that brings a source there.

    `sources` are exposures of one scene, the preferred first. Without a `chart`, eta is 0.
    Returns None where no source can reach the band.
    """
    rng = np.random.default_rng([seed, 2])
    for attempt in range(1, _DRAWS + 1):
        light = target.draw_light(sources.values(), rng)
        if not light:
            return None
        search = EtaSearch()
        if not chart:
            break
        # Every exposure of a scene has the same histogram, and the cleanest can go furthest.
        cleanest = max(sources.values(), key=lambda source: _headroom(light, source))
        trial = _trials(light, cleanest, chart, seed)
        standard = chart.histogram(light.sensor, light.expo_dn, seed + attempt)
        search = search_eta(trial, standard, _headroom(light, cleanest) if with_eta else None)
        if target.band.low <= light.level * search.factor <= min(target.band.high, light.reach):
            break
        if attempt == _DRAWS:
            search = search_eta(trial, standard, None)

    assert light
    name = _first_that_reaches(light, sources, search.factor)
    ratio = exposure_ratio(light, sources[name])
    scale = ratio * search.factor  # Eq. 1's bracket, ratio + eta
    recipe = Recipe(
        light.sensor,
        scale,
        seed,
        target.noise,
        split,
        black_drift_e=target.black_drift_e,
        window_alone=window_alone,
    )
    return DrawnRecipe(recipe, name, light, ratio, search)


def exposure_ratio(light: Light, source: Source) -> float:
    """Eq. 1's Expo(standard) / Expo(source)."""
    return light.expo_dn / source.image.expo_dn


def search_eta(
    trial: Callable[[float], Array], standard: Array, most_factor: float | None
) -> EtaSearch:
    """Find the factor on the ratio that makes KL(sample || standard) least.

    `trial` gives the sample's histogram at a factor. With no `most_factor`, only 1 is tried.
    """
    unchanged = trial(1.0)
    without_eta = EtaSearch(1.0, kl_divergence(unchanged, standard))
    if most_factor is None:
        return without_eta
    stops = _TRIAL_STOPS[max(most_factor, 1) >= 2**_TRIAL_STOPS]
    histograms = [trial(2**stop) if stop else unchanged for stop in stops]
    curve = np.array([kl_divergence(histogram, standard) for histogram in histograms])
    best = int(curve.argmin())
    stop, found = stops[best], histograms[best]
    if 0 < best < len(stops) - 1:  # go to the lowest point of a parabola through three trials
        left, middle, right = curve[best - 1 : best + 2]
        stop += (stops[1] - stops[0]) * (left - right) / (2 * (left - 2 * middle + right) + 1e-30)
        found = trial(2**stop)
    kl = kl_divergence(found, standard)
    if without_eta.kl - kl <= _SURE_ERRORS * _error_of_fall(unchanged, found, standard):
        return without_eta
    return EtaSearch(float(2**stop), kl, on_edge=bool(abs(stops[best]) == _TRIAL_STOPS[-1]))


def _trials(
    light: Light, source: Source, chart: StandardChart, seed: int
) -> Callable[[float], Array]:
    """All trials share one seed, so that their curve is smooth, and have no frame offset."""
    recipe = Recipe(light.sensor.without_drift(), exposure_ratio(light, source), seed, chart.noise)
    few_pixels = source.subsample(TILES)

    def histogram_at(factor: float) -> Array:
        sample = synthesise(replace(recipe, scale=recipe.scale * factor), few_pixels)
        return chart.histogram_of(sample.image, light.sensor, light.expo_dn)

    return histogram_at


def _error_of_fall(before: Array, after: Array, standard: Array) -> float:
    """The standard error of a fall in KL, which the sampling of all three histograms causes."""
    change = np.sum((as_shares(before) - as_shares(after)) ** 2 / as_shares(standard))
    sampling = math.sqrt(change * (1 / before.sum() + 1 / standard.sum()))
    bias = len(standard) / before.sum()  # sampling alone gives a KL of about this
    return float(sampling + bias / _SURE_ERRORS)


def _headroom(light: Light, source: Source) -> float:
    """The largest factor on the ratio that a source allows."""
    return source.max_scale(light.sensor) / exposure_ratio(light, source)


def _first_that_reaches(light: Light, sources: Mapping[str, Source], factor: float) -> str:
    if len(sources) == 1:
        return next(iter(sources))
    headroom = {name: _headroom(light, source) for name, source in sources.items()}
    reaching = (name for name in sources if headroom[name] >= factor)
    return next(reaching, max(sources, key=headroom.__getitem__))
