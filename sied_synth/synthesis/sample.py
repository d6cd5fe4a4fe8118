"""Making a sample from its recipe.

Every sample is made in two steps: `alignment.draw_recipe`, then `synthesise`. That holds for
`generate`, for each trial of the eta search, and for the crops of `FreshNoise` and `train`.
"""

from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.scenes import Split
from sied_synth.sensor.enlarged import covering
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.backend.darkening import darken_values
from sied_synth.synthesis.noise_models import noise_model
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.terms import FrameTerms, NoiseTerms, draw_frame_terms
from sied_synth.synthesis.thinning import Thinning, plan_thinning

MAX_BURST = 1000


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that decides a sample, besides its source."""

    target: SensorState
    """The sensor as measured, at the sample's ISO."""
    scale: float
    """Multiplies the source's DN above black: the bracket of Eq. 1."""
    seed: int
    noise: str = "calibrated"
    split: Split | None = None
    """Each split has darks of its own."""
    black_shift_dn: Array | None = None
    """(p, p): for a layout that can't store the sensor's own black."""
    black_drift_e: float = 0.0
    """The sigma of a frame offset beyond the one that was measured."""
    window_alone: bool = False
    """For a training crop, whose noise need not be that of any whole frame."""


@dataclass(frozen=True, eq=False)
class Sample:
    scene: str
    image: SensorImage
    """Its sensor has the effects that were really applied, so its `signal` removes just those."""
    offset_dn: Array
    """(p, p): the frame's own departure from black. `signal` leaves it in, as in a real frame."""
    noise: NoiseTerms


def synthesise(recipe: Recipe, source: Source, threads: int = 1) -> Sample:
    """Darken a source. The same recipe gives the same noise at the same place on the sensor."""
    image, rng = source.image, np.random.default_rng(recipe.seed)
    noise, thinning, terms = plan_sample(recipe, source, rng)
    values = darken_values(image, recipe.scale, thinning, terms, rng, threads)
    dark = SensorImage(values, image.window, noise.sensor)
    return Sample(source.scene, dark, terms.offset_dn, noise)


def plan_sample(
    recipe: Recipe, source: Source, rng: np.random.Generator
) -> tuple[NoiseTerms, Thinning | None, FrameTerms]:
    """All of a sample that is not drawn pixel by pixel. It reads none of the source's pixels."""
    image, target = source.image, recipe.target
    if source.noiseless:  # a photograph may be larger than the sensor
        target = covering(target, image.sensor.usable_area)
    noise = applied_terms(recipe.noise, target, recipe.black_shift_dn)
    thinning = None
    if noise.allows_for_source and not source.noiseless:
        thinning = plan_thinning(image.sensor, noise, recipe.scale)
    to_add = thinning.to_add if thinning else None
    terms = draw_frame_terms(
        noise, image.window, rng, recipe.split, to_add, recipe.black_drift_e, recipe.window_alone
    )
    return noise, thinning, terms


def burst_of(recipe: Recipe, frames: int) -> list[Recipe]:
    """The recipe, and then others that differ only in their temporal noise."""
    if frames == 1:
        return [recipe]
    seeds = np.random.default_rng([recipe.seed, 3]).integers(2**53, size=frames - 1)
    return [recipe, *(replace(recipe, seed=seed) for seed in seeds.tolist())]


def applied_terms(
    noise: str, measured: SensorState, black_shift_dn: Array | None = None
) -> NoiseTerms:
    """What a noise model really applies. Readers of stored samples ask the same question."""
    if black_shift_dn is not None:
        measured = measured.with_black_shifted(black_shift_dn)
    return noise_model(noise)(measured)
