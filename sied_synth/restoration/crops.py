"""Training crops, read through memory maps."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import getpid
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sied_synth.alignment.bands import parse_band
from sied_synth.compiled import Array
from sied_synth.dataset.draw import draw_light
from sied_synth.frames.frame import Frame
from sied_synth.noise.darken import Darkener
from sied_synth.noise.sensor import Sensor
from sied_synth.noise.source import Source
from sied_synth.restoration.light import Exposure, exposure_at, exposure_of
from sied_synth.restoration.pairs import Pair, Pairs
from sied_synth.storage.files import atomic, digest_of, inside

_OPEN_MAPS = 200


@dataclass(frozen=True)
class Crop:
    low: Frame
    sensor: Sensor | None
    exposure: Exposure
    normal: Frame
    normal_sensor: Sensor | None
    normal_level: float
    """The whole reference's mean, with white at 1."""
    reference: Array


@dataclass(frozen=True)
class _Known:
    """What stays in memory of a frame."""

    frame: Frame
    sensor: Sensor | None
    exposure: Exposure


class Crops:
    """Crops of the stored dark frames, or with `fresh` of the references, darkened anew.

    Files that can't be mapped are decoded once, into a temporary folder.
    """

    def __init__(self, pairs: Pairs, fresh: bool, scratch: Path | None = None) -> None:
        self.pairs, self.fresh = pairs, fresh
        self._scratch = Path(tempfile.mkdtemp(prefix="sied-crops-", dir=scratch))
        weakref.finalize(self, _remove, self._scratch, getpid())
        self._known: dict[str, _Known] = {}
        self._maps: dict[str, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_known": {}, "_maps": {}}

    def draw(self, rng: np.random.Generator, size: Callable[[Exposure], tuple[int, int]]) -> Crop:
        """A crop of at most `size`, in the sensor's CFA phase."""
        pair = self.pairs.pairs[rng.integers(len(self.pairs.pairs))]
        normal = self._open(pair, reference=True)
        whole, draw, document, profile = None, None, self.pairs.document, self.pairs.profile
        if self.fresh and normal.sensor and pair.sample and document and profile:
            level_dn = normal.exposure.level * (normal.frame.white_dn - normal.sensor.mean_black_dn)
            whole = Source(normal.frame, normal.sensor, pair.sample.source == "foreign", level_dn)
            draw = draw_light(document, profile, parse_band(pair.band), {"long": whole}, rng)
        if draw:
            level_dn = draw.electrons * draw.sensor.gain_dn_per_e
            exposure = exposure_at(level_dn, draw.sensor, normal.frame.white_dn)
            low = _Known(normal.frame, draw.sensor, exposure)
        else:
            low = self._open(pair, reference=False)
        frame, period = normal.frame, normal.frame.period
        spans = []
        for origin, side, wanted in zip(frame.origin, frame.size, size(low.exposure), strict=True):
            first = -origin % period
            length = min(wanted, (side - first) // period * period)
            tiles = int(rng.integers((side - first - length) // period + 1))
            spans.append((first + period * tiles, length))
        (x, width), (y, height) = spans
        part = frame.crop(x, y, width, height)
        if draw and whole and document:
            source = Source(part, whole.sensor, whole.clean)
            darkener = Darkener(source, draw.sensor, document.settings.noise, pair.split)
            dark = darkener.run(draw.ratio(whole), int(rng.integers(2**62)))
        else:
            dark = low.frame.crop(x, y, width, height)
        picture = self._mapped("picture" + pair.crop, pair.reference)[y : y + height, x : x + width]
        level = normal.exposure.level
        return Crop(dark, low.sensor, low.exposure, part, normal.sensor, level, picture)

    def _open(self, pair: Pair, reference: bool) -> _Known:
        key, load = ("normal" + pair.crop, pair.normal) if reference else (pair.id, pair.low)
        if key not in self._known:
            frame, sensor = load()
            blank = np.broadcast_to(np.uint16(0), frame.mosaic.shape)
            self._known[key] = _Known(
                replace(frame, mosaic=blank), sensor, exposure_of(frame, sensor)
            )
        known, native = self._known[key], None
        if pair.sample and pair.path.suffix == ".dng":
            native = pair.sample.reference_raw if reference else pair.sample.low
        mosaic = self._mapped(key, lambda: load()[0].mosaic, native)
        return _Known(replace(known.frame, mosaic=mosaic), known.sensor, known.exposure)

    def _mapped(self, key: str, load: Callable[[], Array], dng: str | None = None) -> Array:
        if key in self._maps:
            return self._maps[key]
        if dng:
            mapped = tifffile.memmap(inside(self.pairs.folder, dng), mode="r")
        else:
            if not (path := self._scratch / f"{digest_of(key)}.npy").exists():
                with atomic(path) as file:
                    np.save(file, load())
            mapped = np.load(path, mmap_mode="r")
        if len(self._maps) >= _OPEN_MAPS:
            del self._maps[next(iter(self._maps))]
        return self._maps.setdefault(key, np.asarray(mapped))


def _remove(folder: Path, owner: int) -> None:
    if getpid() == owner:  # a forked worker inherits the finaliser
        shutil.rmtree(folder, ignore_errors=True)
