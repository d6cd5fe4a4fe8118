"""Training crops that differ from one noise model to the next in their noise alone."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from sied_synth.dataset.layouts.base import Box
from sied_synth.errors import InputError
from sied_synth.frames.discover import first_few
from sied_synth.frames.window import Window
from sied_synth.restoration.data.crops import Crops, draw_box
from sied_synth.restoration.data.pairs import Pair
from sied_synth.restoration.scoring.pairs import RawPairs, ratio_name
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel
from sied_synth.synthesis.band_target import AmplificationTarget
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.moments import light_of
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source

log = logging.getLogger(__name__)

_MOST_DRAWS = 200  # references that are tried for a crop, before its ratio counts as out of reach


class Condition(NamedTuple):
    """How a test pair's dark frame was shot."""

    ratio: float
    iso: int
    exposure_s: float
    temperature_c: float | None


class Shot(NamedTuple):
    """A crop that is to be darkened. Every noise model is asked for the same ones."""

    pair: Pair
    condition: Condition
    box: Box
    source: Source
    recipe: Recipe


Darkener = Callable[[Shot], SensorImage]


@dataclass(frozen=True)
class ByNoiseModel:
    noise: str

    def __call__(self, shot: Shot) -> SensorImage:
        # Every network's test frames have their fixed pattern removed. So the published models
        # must not count it as noise, as they otherwise do, or they would train on too much.
        target = replace(shot.recipe.target, fixed_sigma_dn=0.0)
        return synthesise(replace(shot.recipe, target=target, noise=self.noise), shot.source).image


def conditions_of(test: RawPairs, sensor: SensorModel) -> list[Condition]:
    """One for each test pair. Where its ISO is not supported, the nearest one stands in."""
    conditions, moved = [], set()
    for each in test.pairs:
        tags, own = each.dark_tags, each.dark_tags.need_iso()
        nearest_of_each = (min(max(own, low), high) for low, high in sensor.iso_ranges)
        iso = min(nearest_of_each, key=lambda iso: abs(np.log(iso / own)))
        moved |= {own} - {iso}
        seconds = tags.exposure_s or sensor.state_at(iso).exposure_s or 1.0
        conditions.append(Condition(each.ratio, iso, seconds, tags.temperature_c))
    if moved:
        log.warning(
            "The profile doesn't support the test pairs' ISO %s, so training uses the nearest "
            "that it does. For true scores, shoot darks there and calibrate again.",
            first_few([str(iso) for iso in sorted(moved)]),
        )
    return conditions


class PairedBatches(Dataset[tuple[Tensor, Tensor]]):
    """A step's amplified dark crops and their references, each (B, 1, side, side).

    Which crops they are depends only on the seed and the step.
    """

    def __init__(
        self,
        crops: Crops,
        conditions: list[Condition],
        darken: Darkener,
        seed: int,
        shape: tuple[int, int],
    ) -> None:
        assert crops.pairs.profile
        self._crops, self._conditions, self._darken, self._seed = crops, conditions, darken, seed
        self._count, self._side = shape
        self._targets = {
            each: AmplificationTarget(
                Band(each.ratio, each.ratio),
                crops.pairs.profile.sensor,
                [(each.iso, each.iso)],
                electrons_per_unit=1.0,
                exposure_s=each.exposure_s,
                temperature_c=each.temperature_c,
            )
            for each in conditions
        }

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self._seed, step])
        noisy, clean = np.empty((2, self._count, 1, self._side, self._side), np.float32)
        for item in range(self._count):
            shot = self._draw(rng)
            dark, ratio = self._darken(shot), shot.condition.ratio
            to_white = ratio / dark.sensor.span_dn
            noisy[item] = dark.signal(to_white)
            clean[item] = light_of(shot.source, shot.recipe.scale * to_white, dark.sensor)
        return torch.from_numpy(noisy), torch.from_numpy(clean).clamp_(0, 1)

    def _draw(self, rng: np.random.Generator) -> Shot:
        pairs = self._crops.pairs.pairs
        condition = self._conditions[rng.integers(len(self._conditions))]
        for _ in range(_MOST_DRAWS):
            pair = pairs[rng.integers(len(pairs))]
            if drawn := self._crops.draw_recipe(pair, rng, target=self._targets[condition]):
                assert pair.entry
                window = Window(*pair.entry.crop, drawn.recipe.target.period)
                box = draw_box(window, (self._side, self._side), rng)
                return Shot(pair, condition, box, self._crops.source(pair, box)[0], drawn.recipe)
        raise InputError(
            f"The references in {self._crops.pairs.folder} are too noisy to be darkened by "
            f"{ratio_name(condition.ratio)} at ISO {condition.iso}, as a test pair is. Generate "
            "the dataset from scenes of a lower ISO or from --photos, or leave out that pair."
        )
