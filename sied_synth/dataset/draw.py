"""Drawing a sample's level, ISO and source."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sied_synth.alignment.bands import Band
from sied_synth.dataset.documents import DatasetDocument
from sied_synth.noise.profile import Profile
from sied_synth.noise.sensor import Sensor, not_covered, sensor_at, served_ranges
from sied_synth.noise.source import Source

_ISO_DRAWS = 16
_MOST_OF_RANGE = 0.5


@dataclass(frozen=True)
class Draw:
    level: float
    """In the band's unit."""
    sensor: Sensor
    electrons_per_unit: float
    reach: float
    """The highest level that a source qualifies for at this ISO."""

    @property
    def electrons(self) -> float:
        return self.level * self.electrons_per_unit

    def ratio(self, source: Source) -> float:
        """Eq. 1: Expo(standard at this level and ISO) / Expo(source)."""
        return self.electrons * self.sensor.gain_dn_per_e / source.expo_dn

    def pick(self, sources: Mapping[str, Source], factor: float) -> str:
        """The first source that qualifies at `factor` times the level."""
        room = {name: s.max_scale(self.sensor) / self.ratio(s) for name, s in sources.items()}
        return next(
            (name for name in room if room[name] >= factor), max(room, key=room.__getitem__)
        )


def iso_ranges(document: DatasetDocument, profile: Profile, band: Band) -> list[tuple[int, int]]:
    """The served ISOs that a band draws from."""
    wanted, served = document.settings.iso, served_ranges(profile)
    darkest = document.settings.unit == "lux" and band.high <= 0.001
    low, high = wanted or (100, 40_000 if darkest else 20_000)
    ranges = [(max(a, low), min(b, high)) for a, b in served if a <= high and b >= low]
    if wanted and not ranges:
        raise not_covered(profile, low if low == high else f"{low}-{high}")
    return ranges or served


def electrons_per_unit(document: DatasetDocument, profile: Profile, sensor: Sensor) -> float:
    """The level sets the photons, unless an equivalent ISO holds the level in DN instead."""
    if not (iso := document.settings.equivalent_iso):
        return document.electrons_per_unit
    nearest = min(profile.isos, key=lambda entry: abs(math.log(entry.iso / iso)))
    gain = (nearest.gain_dn_per_e or 0) * iso / nearest.iso
    return document.electrons_per_unit * gain / sensor.gain_dn_per_e


def draw_light(
    document: DatasetDocument,
    profile: Profile,
    band: Band,
    sources: Mapping[str, Source],
    rng: np.random.Generator,
) -> Draw | None:
    """A log-uniform level from the part of the band within reach. None where no part is.

    The ISO is uniform over the range, and moves to the nearest one that the profile serves, so
    that a lone calibrated ISO gets its share.
    """
    ranges = iso_ranges(document, profile, band)
    wanted = rng.integers(ranges[0][0], ranges[-1][1] + 1, _ISO_DRAWS).tolist()
    for iso in [*wanted, *sorted({end for both in ranges for end in both})]:
        served = min((min(max(iso, a), b) for a, b in ranges), key=lambda near: abs(near - iso))
        sensor = sensor_at(profile, served)
        per_unit = electrons_per_unit(document, profile, sensor)
        most_dn = max(source.max_scale(sensor) * source.expo_dn for source in sources.values())
        # A brighter mean would saturate much of the frame, which would then be darker than claimed.
        most_dn = min(
            most_dn, _MOST_OF_RANGE * (sensor.nearest.saturation_dn - sensor.mean_black_dn)
        )
        reach = most_dn / sensor.gain_dn_per_e / per_unit
        if reach >= band.low:
            level = math.exp(rng.uniform(math.log(band.low), math.log(min(band.high, reach))))
            return Draw(min(max(level, band.low), band.high), sensor, per_unit, reach)
    return None
