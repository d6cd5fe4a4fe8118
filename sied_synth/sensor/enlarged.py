"""A sensor that is continued past its edges, for a photograph that is larger than the real one.

The usable area repeats to the right and downward, as if sensors lay side by side. So a place has
the same fixed pattern however far the sensor is continued.
"""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.window import Window
from sied_synth.sensor.dark_bank import DarkBank
from sied_synth.sensor.line_noise import LineSpectrum
from sied_synth.sensor.state import SensorState, WeightedMap

_KEPT_MAPS = 8  # all that one state can have, so an eta search repeats each map only once
_kept = threading.local()


def _is_inside(window: Window, area: Window) -> bool:
    """Whether a window ends before the area's right and lower edges."""
    right, bottom = area.x + area.width, area.y + area.height
    return window.x + window.width <= right and window.y + window.height <= bottom


def covering(sensor: SensorState, window: Window) -> SensorState:
    """The sensor itself if its usable area holds the window, and else one that is large enough."""
    area = sensor.usable_area
    if area is window or _is_inside(window, area):
        return sensor
    width = max(window.x + window.width, area.x + area.width)
    height = max(window.y + window.height, area.y + area.height)

    def larger(values: Array) -> Array:
        return _repeated(values, area, width, height)

    def each_larger(maps: tuple[WeightedMap, ...]) -> tuple[WeightedMap, ...]:
        return tuple(WeightedMap(larger(values), weight) for values, weight in maps)

    darks, current = sensor.darks, sensor.dark_current
    if darks:
        real = darks.pixels, darks.rows, darks.columns, darks.sigma_dn
        darks = _LargerBank(*real, real=darks, width=width, height=height)
    return replace(
        sensor,
        camera=sensor.camera.model_copy(update={"width": width, "height": height}),
        usable_area=Window(area.x, area.y, width - area.x, height - area.y, area.period),
        pattern=each_larger(sensor.pattern),
        noise_maps=each_larger(sensor.noise_maps),
        gain_map=None if sensor.gain_map is None else larger(sensor.gain_map),
        live_map=None if sensor.live_map is None else larger(sensor.live_map),
        dark_current=current and replace(current, rates_e_per_s=larger(current.rates_e_per_s)),
        darks=darks,
    )


def _repeated(values: Array, area: Window, width: int, height: int) -> Array:
    kept: dict[object, tuple[Array, Array]] = vars(_kept).setdefault("maps", {})
    key = id(values), width, height

    def places(start: int, length: int, total: int) -> Array:
        index = np.arange(total)
        whole_tiles = length // area.period * area.period
        return np.where(index < start + length, index, start + (index - start) % whole_tiles)

    if key not in kept:
        for old in [k for k, (_, larger) in kept.items() if larger.shape != (height, width)]:
            del kept[old]
        if len(kept) >= _KEPT_MAPS:
            del kept[next(iter(kept))]
        rows = values.take(places(area.y, area.height, height), axis=0)
        # Holding `values` keeps its id unique.
        kept[key] = values, rows.take(places(area.x, area.width, width), axis=1)
    return kept[key][1]


@dataclass(frozen=True, eq=False)
class _LargerBank(DarkBank):
    """Row and column noise keep their spectrum, and don't repeat."""

    real: DarkBank
    width: int
    height: int

    @cached_property
    def row_spectrum(self) -> LineSpectrum:
        return _of_length(self.real.row_spectrum, self.height)

    @cached_property
    def column_spectrum(self) -> LineSpectrum:
        return _of_length(self.real.column_spectrum, self.width)


def _of_length(spectrum: LineSpectrum, length: int) -> LineSpectrum:
    if spectrum.amplitudes is None:
        return LineSpectrum(length, None)
    own = np.arange(spectrum.length) / spectrum.length
    power = np.interp(np.arange(length) / length, own, spectrum.amplitudes**2)
    return LineSpectrum(length, np.sqrt(power / power.mean()))
