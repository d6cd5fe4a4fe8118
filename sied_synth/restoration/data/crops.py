"""Training crops: of the stored dark frames, or of the references, darkened anew."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture, blank
from sied_synth.frames.window import Window
from sied_synth.restoration.data.exposure import Exposure, exposure_at, exposure_of
from sied_synth.restoration.data.mapped import MappedArrays
from sied_synth.restoration.data.pairs import Pair, PairSet
from sied_synth.sensor.image import SensorImage
from sied_synth.storage.files import inside
from sied_synth.synthesis.alignment import draw_recipe
from sied_synth.synthesis.sample import synthesise
from sied_synth.synthesis.source import Source

CropSide = Callable[[Exposure], int]
"""The side that is wanted, which may depend on how dark the frame is."""


@dataclass(frozen=True)
class Crop:
    low: Capture
    exposure: Exposure
    """Of the whole dark frame."""
    reference_raw: Capture
    reference_level: float
    """The whole reference's mean, with white at 1."""
    reference: Array


class Crops:
    def __init__(self, pairs: PairSet, fresh: bool, scratch: Path | None = None) -> None:
        """With `fresh`, noise is made for each crop, wherever the profile is at hand."""
        self.pairs, self.fresh = pairs, fresh
        self._arrays = MappedArrays(scratch)
        self._known: dict[str, tuple[Capture, Exposure]] = {}
        """What stays in memory of each frame: all but its pixels."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known": {}}

    def draw(self, rng: np.random.Generator, side: CropSide) -> Crop:
        """A crop of at most `side` pixels a side, in the sensor's CFA phase."""
        pair = self.pairs.pairs[rng.integers(len(self.pairs.pairs))]
        raw, raw_exposure = self._open(pair, reference=True)
        dataset, source, drawn = self.pairs.dataset, None, None
        if self.fresh and dataset and pair.entry and raw.sensor:
            image = SensorImage(
                raw.values, raw.window, raw.sensor, raw_exposure.level * raw.span_dn
            )
            source = Source(image, pair.reference_id, noiseless=pair.entry.source == "foreign")
            seed = int(rng.integers(2**62))
            drawn = draw_recipe(dataset.target(pair.band), {"long": source}, seed, pair.split)
        if drawn and source:
            exposure = exposure_at(drawn.light.expo_dn, drawn.light.sensor)
            box = _draw_box(raw.window, side(exposure), rng)
            part = source.crop(*box).with_neutral_lamps(raw.tags.white_balance)
            dark = synthesise(drawn.recipe, part).image
            low = Capture(raw.tags, dark.values, dark.window, dark.sensor)
        else:
            stored, exposure = self._open(pair, reference=False)
            box = _draw_box(raw.window, side(exposure), rng)
            low = stored.crop(*box)
        x, y, width, height = box
        picture = self._arrays.get("picture" + pair.reference_id, pair.reference)
        reference = picture[y : y + height, x : x + width]
        return Crop(low, exposure, raw.crop(*box), raw_exposure.level, reference)

    def _open(self, pair: Pair, reference: bool) -> tuple[Capture, Exposure]:
        key, read = (
            ("raw" + pair.reference_id, pair.reference_raw) if reference else (pair.id, pair.low)
        )
        if key not in self._known:
            whole = read()
            if reference and whole.sensor and pair.entry:  # its level is that of what was darkened
                source = Source(whole.image, noiseless=pair.entry.source == "foreign")
                neutral = source.with_neutral_lamps(whole.tags.white_balance)
                whole = replace(whole, values=neutral.image.values)
            self._known[key] = replace(whole, values=blank(whole.values.shape)), exposure_of(whole)

        def map_in_place() -> Array | None:
            if not (dataset := self.pairs.dataset) or not pair.entry:
                return None
            name = pair.entry.reference_raw if reference else pair.entry.low
            return dataset.layout.map_mosaic(inside(dataset.folder, name))

        known, exposure = self._known[key]
        values = self._arrays.get(key, lambda: read().values, map_in_place)
        return Capture(known.tags, values, known.window, known.sensor), exposure


def _draw_box(within: Window, side: int, rng: np.random.Generator) -> tuple[int, int, int, int]:
    """(x, y, width, height) of whole CFA tiles."""
    period, spans = within.period, []
    for origin, length in ((within.x, within.width), (within.y, within.height)):
        first = -origin % period
        size = min(side, (length - first) // period * period)
        spans.append(
            (first + period * int(rng.integers((length - first - size) // period + 1)), size)
        )
    (x, width), (y, height) = spans
    return x, y, width, height
