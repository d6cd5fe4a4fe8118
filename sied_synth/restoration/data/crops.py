"""Training crops: of the stored dark frames, or of the references, darkened anew."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture, blank
from sied_synth.dataset.layouts.base import Box
from sied_synth.dataset.photos import photo_sensor
from sied_synth.frames.frame import Frame
from sied_synth.frames.window import Window
from sied_synth.restoration.data.exposure import Exposure, exposure_at, exposure_of
from sied_synth.restoration.data.mapped import MappedArrays
from sied_synth.restoration.data.pairs import Pair, PairSet
from sied_synth.sensor.image import SensorImage
from sied_synth.storage.files import inside
from sied_synth.synthesis.alignment import DrawnRecipe, draw_recipe
from sied_synth.synthesis.band_target import BandTarget
from sied_synth.synthesis.sample import applied_terms, synthesise
from sied_synth.synthesis.source import Source

_KEPT_SOURCES = 32  # each holds a file open, beside those of MappedArrays

CropSide = Callable[[Exposure], int]
"""The side that is wanted, which may depend on how dark the frame is."""


class Darkening(NamedTuple):
    """All that a device needs to darken a crop, besides the profile."""

    pair: int
    """Its index in the set."""
    window: Window
    signal_dn: torch.Tensor
    """Of the source."""
    iso: int
    recipe: dict[str, Any]
    """The fields of its `Recipe` but the target."""


@dataclass(frozen=True)
class Crop:
    low: Capture
    """Its values are blank if there is a `darkening`."""
    exposure: Exposure
    """Of the whole dark frame."""
    reference_raw: Capture
    reference_level: float
    """The whole reference's mean, with white at 1."""
    reference: Array
    darkening: Darkening | None = None


class Crops:
    def __init__(self, pairs: PairSet, fresh: bool, scratch: Path | None = None) -> None:
        """With `fresh`, noise is made for each crop, wherever the profile is at hand."""
        self.pairs, self.fresh = pairs, fresh
        self._defers = False
        self._arrays = MappedArrays(scratch)
        self._known: dict[str, tuple[Capture, Exposure]] = {}
        """What stays in memory of each frame: all but its pixels."""
        self._with_lamps: set[str] = set()
        self._sources: dict[str, tuple[Source, Frame]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known": {}, "_sources": {}}

    def deferring(self) -> "Crops":
        """The same crops, with their fresh noise left to a device wherever `draw` may do that."""
        crops = copy.copy(self)
        crops._defers = True
        return crops

    def draw(self, rng: np.random.Generator, side: CropSide, may_defer: bool = False) -> Crop:
        """A crop of at most `side` pixels a side, in the sensor's CFA phase."""
        index, darkening = int(rng.integers(len(self.pairs.pairs))), None
        pair = self.pairs.pairs[index]
        raw, raw_exposure = self._open(pair, reference=True)
        if self.fresh and (drawn := self.draw_recipe(pair, rng)):
            exposure = exposure_at(drawn.light.expo_dn, drawn.light.sensor)
            box = draw_box(raw.window, (side(exposure),) * 2, rng)
            source, tags = self.source(pair, box)
            recipe, window = drawn.recipe, source.image.window
            # Only the CPU's code can undo a clipping of the shadows.
            if may_defer and self._defers and not recipe.target.clips:
                fields = {name: value for name, value in vars(recipe).items() if name != "target"}
                signal_dn = torch.from_numpy(source.image.signal())
                darkening = Darkening(index, window, signal_dn, recipe.target.iso, fields)
                sensor = applied_terms(recipe.noise, recipe.target).sensor
                low = Capture(tags, blank(window.shape), window, sensor)
            else:
                dark = synthesise(recipe, source).image
                low = Capture(tags, dark.values, window, dark.sensor)
        else:
            stored, exposure = self._open(pair, reference=False)
            box = draw_box(raw.window, (side(exposure),) * 2, rng)
            low = stored.crop(*box)
        picture = self.picture(pair, box)
        return Crop(low, exposure, raw.crop(*box), raw_exposure.level, picture, darkening)

    def draw_recipe(
        self,
        pair: Pair,
        rng: np.random.Generator,
        for_burst: bool = False,
        target: BandTarget | None = None,
    ) -> DrawnRecipe | None:
        """None without a profile, and where the reference can't reach `target`, or its own band."""
        dataset = self.pairs.dataset
        if not (dataset and dataset.profile):
            return None
        source = self._whole_source(pair)[0]
        sources = {"long": replace(source, for_burst=True) if for_burst else source}
        seed = int(rng.integers(2**62))
        target = target or dataset.target(pair.band)
        return draw_recipe(target, sources, seed, pair.split, window_alone=True)

    def source(self, pair: Pair, box: Box) -> tuple[Source, Frame]:
        """A part of the pair's reference, ready to darken, and the reference's tags."""
        whole, tags = self._whole_source(pair)
        part = whole.crop(*box)
        if not whole.noiseless:
            has_lamps = pair.reference_id in self._with_lamps
            return part.with_neutral_lamps(tags.white_balance) if has_lamps else part, tags
        assert self.pairs.profile
        model, window = self.pairs.profile.sensor, part.image.window
        area = model.calibrated[0].usable_area
        if pair.entry and pair.entry.source == "photo" and whole.image.sensor.usable_area != area:
            # A part of a large photograph is moved onto the real sensor, which needs no new maps.
            window = _moved_into(window, area)
            image = SensorImage(part.image.values, window, photo_sensor(model, window))
            part = replace(part, image=image)
        return part, tags

    def picture(self, pair: Pair, box: Box) -> Array:
        x, y, width, height = box
        picture = self._arrays.get("picture" + pair.reference_id, pair.reference)
        return picture[y : y + height, x : x + width]

    def _whole_source(self, pair: Pair) -> tuple[Source, Frame]:
        if pair.reference_id not in self._sources:
            raw, exposure = self._open(pair, reference=True)
            assert raw.sensor and pair.entry
            image = SensorImage(raw.values, raw.window, raw.sensor, exposure.level * raw.span_dn)
            if len(self._sources) >= _KEPT_SOURCES:
                del self._sources[next(iter(self._sources))]
            source = Source(image, pair.reference_id, pair.entry.has_noiseless_source)
            self._sources[pair.reference_id] = source, raw.tags
        return self._sources[pair.reference_id]

    def _open(self, pair: Pair, reference: bool) -> tuple[Capture, Exposure]:
        key, read = (
            ("raw" + pair.reference_id, pair.reference_raw) if reference else (pair.id, pair.low)
        )
        if key not in self._known:
            whole = read()
            if reference and whole.sensor and pair.entry:  # its level is that of what was darkened
                source = Source(whole.image, noiseless=pair.entry.has_noiseless_source)
                neutral = source.with_neutral_lamps(whole.tags.white_balance)
                whole = replace(whole, values=neutral.image.values)
                if neutral.captured:
                    self._with_lamps.add(pair.reference_id)
            self._known[key] = replace(whole, values=blank(whole.values.shape)), exposure_of(whole)

        def map_in_place() -> Array | None:
            if not (dataset := self.pairs.dataset) or not pair.entry:
                return None
            name = pair.entry.reference_raw if reference else pair.entry.low
            return dataset.layout.map_mosaic(inside(dataset.folder, name))

        known, exposure = self._known[key]
        values = self._arrays.get(key, lambda: read().values, map_in_place)
        return Capture(known.tags, values, known.window, known.sensor), exposure


def _moved_into(window: Window, area: Window) -> Window:
    """By whole CFA tiles, and as far as it fits."""

    def moved(place: int, length: int, start: int, room: int) -> int:
        first = start + (place - start) % window.period
        places = max(start + room - first - length, 0) // window.period + 1
        return first + (place - first) // window.period % places * window.period

    x = moved(window.x, window.width, area.x, area.width)
    y = moved(window.y, window.height, area.y, area.height)
    return Window(x, y, window.width, window.height, window.period)


def draw_box(within: Window, most: tuple[int, int], rng: np.random.Generator) -> Box:
    """Whole CFA tiles in the sensor's phase, of at most this width and height."""
    period, spans = within.period, []
    for origin, length, side in zip((within.x, within.y), within.shape[::-1], most, strict=True):
        first = -origin % period
        size = min(side, (length - first) // period * period)
        spans.append(
            (first + period * int(rng.integers((length - first - size) // period + 1)), size)
        )
    (x, width), (y, height) = spans
    return x, y, width, height
