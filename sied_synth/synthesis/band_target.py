"""What a band asks for, and drawing one sample's level and ISO from it."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from sied_synth.sensor.interpolation import exposed_state
from sied_synth.sensor.model import IsoRange, SensorModel
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.bands import Band
from sied_synth.synthesis.source import Source

_KEPT_STATES = 16_000  # about 40 MB. Making one takes as long as a small crop's noise
_ISO_DRAWS = 16  # random ISOs that are tried before the ends of each range
_MOST_OF_RANGE = (
    0.5  # a brighter mean would saturate much of the frame, and fall short of its label
)


@dataclass(frozen=True, eq=False)
class Light:
    """A level of light, and the sensor that is to record it."""

    level: float
    """In the band's unit: lux, electrons or amplification."""
    electrons_per_unit: float
    sensor: SensorState
    exposure_s: float
    reach: float
    """The highest level that a source can give at this ISO."""

    @property
    def electrons(self) -> float:
        return self.level * self.electrons_per_unit

    @property
    def expo_dn(self) -> float:
        """The mean signal of the standard in this light."""
        return self.electrons * self.sensor.gain_dn_per_e


@dataclass(frozen=True, eq=False)
class BandTarget:
    band: Band
    sensor: SensorModel
    iso_ranges: list[IsoRange]
    """All of them supported."""
    electrons_per_unit: float
    """What the band's numbers are multiplied by."""
    noise: str = "calibrated"
    equivalent_iso: int | None = None
    exposure_s: float = 1.0
    temperature_c: float | None = None
    black_drift_e: float = 0.0
    known_states: dict[int, SensorState] = field(default_factory=dict, repr=False)
    """By ISO. Targets that differ only in their band may share it."""

    def state_at(self, iso: int) -> SensorState:
        if not (state := self.known_states.get(iso)):
            state = self.sensor.state_at(iso)
            state = exposed_state(state, self.exposure_s_at(state), self.temperature_c)
            if len(self.known_states) < _KEPT_STATES:
                self.known_states[iso] = state
        return state

    def exposure_s_at(self, state: SensorState) -> float:
        return self.exposure_s * self._time_factor(state)

    def electrons_per_unit_at(self, state: SensorState) -> float:
        return self.electrons_per_unit * self._time_factor(state)

    def _time_factor(self, state: SensorState) -> float:
        """An equivalent ISO holds the level in DN, as a longer or shorter exposure would."""
        if not self.equivalent_iso:
            return 1.0
        return self.sensor.gain_near(self.equivalent_iso) / state.gain_dn_per_e

    def draw_light(self, sources: Collection[Source], rng: np.random.Generator) -> Light | None:
        """A log-uniform level from the part of the band that a source can reach, or None."""
        band = self.band
        for state in self._states_to_try(rng):
            most_dn = min(
                max(source.max_scale(state) * source.image.expo_dn for source in sources),
                _MOST_OF_RANGE * (state.saturation_dn - state.mean_black_dn),
            )
            per_unit = self.electrons_per_unit_at(state)
            reach = most_dn / state.gain_dn_per_e / per_unit
            if reach >= band.low:
                level = math.exp(rng.uniform(math.log(band.low), math.log(min(band.high, reach))))
                return Light(
                    min(max(level, band.low), band.high),
                    per_unit,
                    state,
                    self.exposure_s_at(state),
                    reach,
                )
        return None

    def _states_to_try(self, rng: np.random.Generator) -> Iterator[SensorState]:
        """The ISO is uniform over the whole range, and then moves to the nearest supported one.

        That gives a lone calibrated ISO its share.
        """
        ranges = self.iso_ranges
        drawn = rng.integers(ranges[0][0], ranges[-1][1] + 1, _ISO_DRAWS).tolist()
        for wanted in [*drawn, *sorted({end for ends in ranges for end in ends})]:
            nearest_of_each = (min(max(wanted, low), high) for low, high in ranges)
            yield self.state_at(min(nearest_of_each, key=lambda iso: abs(iso - wanted)))


@dataclass(frozen=True, eq=False)
class AmplificationTarget(BandTarget):
    """Its band holds ratios R, as in SID: with white at 1, a sample is its reference over R."""

    def draw_light(self, sources: Collection[Source], rng: np.random.Generator) -> Light | None:
        """`sources` is the reference alone."""
        band, (reference,) = self.band, sources
        for state in self._states_to_try(rng):
            same_level = state.span_dn / reference.image.sensor.span_dn
            most_scale = reference.max_scale(state)
            if most_scale * band.high >= same_level:
                least = max(band.low, same_level / most_scale)
                ratio = min(least * (band.high / least) ** rng.random(), band.high)
                electrons = reference.image.expo_dn * same_level / ratio / state.gain_dn_per_e
                return Light(ratio, electrons / ratio, state, self.exposure_s, band.high)
        return None
