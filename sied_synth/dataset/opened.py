"""A stored dataset, with the profile and standards that it was made with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sied_synth.alignment.chart import Chart
from sied_synth.alignment.histogram import TILES
from sied_synth.alignment.standards import load_standards, standards_digest
from sied_synth.compiled import Array
from sied_synth.dataset import layouts
from sied_synth.dataset.documents import DatasetDocument, Sample, load_document, load_manifest
from sied_synth.dataset.draw import electrons_per_unit
from sied_synth.errors import InputError
from sied_synth.frames.frame import Frame
from sied_synth.noise.profile import DOCUMENT, Profile, load_profile
from sied_synth.noise.sensor import Sensor, sensor_at, sensor_near


@dataclass(frozen=True)
class Stored:
    """A mosaic from the dataset, in the sensor's DN and place."""

    frame: Frame
    sensor: Sensor
    added_variance: float
    """From the `sied` layout's rescaling."""

    @cached_property
    def signal(self) -> Array:
        """Kept, since a crop's bands share their reference."""
        return self.sensor.signal(self.frame)


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    document: DatasetDocument
    samples: list[Sample]
    profile: Profile
    chart: Chart

    def low(self, sample: Sample) -> Stored:
        found = layouts.read_raw(self.folder, self.document, sample, reference=False)
        return Stored(found[0], sensor_at(self.profile, sample.iso), found[1])

    def reference(self, sample: Sample) -> Stored:
        found = layouts.read_raw(self.folder, self.document, sample, reference=True)
        return Stored(found[0], reference_sensor(self.profile, sample), found[1])

    def claimed(self, sample: Sample) -> float:
        """The sample's level in its band's unit, as the manifest states it."""
        return sample.electrons if self.document.settings.unit == "electrons" else sample.lux or 0

    def claimed_dn(self, sample: Sample, sensor: Sensor) -> float:
        per_unit = electrons_per_unit(self.document, self.profile, sensor)
        return self.claimed(sample) * per_unit * sensor.gain_dn_per_e

    def histograms(self, sample: Sample, low: Stored) -> Array:
        """(4, bins): Y of the sample, and of the standard at 1, 10 and 0.1 times its target."""
        viewer = self.chart.viewer(low.sensor, sample.electrons_target)
        standards = (self.chart.counts(viewer, sample.seed + 7, times) for times in (1, 10, 0.1))
        counts = np.array([viewer.counts(low.frame.thin(TILES)), *standards], float)
        return np.asarray(counts * counts.sum(axis=1).min() / counts.sum(axis=1, keepdims=True))


def reference_sensor(profile: Profile, sample: Sample) -> Sensor:
    sensor = sensor_near(profile, sample.reference_iso)
    black = np.reshape(sample.reference_black_dn, sensor.black_dn.shape)
    if sample.source == "foreign" or not np.allclose(black, sensor.black_dn, rtol=0):
        return sensor.without_pattern(black)
    return sensor


def open_dataset(
    folder: Path, profile: Path | None = None, standards: Path | None = None
) -> Dataset:
    """`profile` and `standards` default to where they lay, relative to the dataset."""
    document = load_document(folder)
    profile = profile or (folder / document.profile.path).resolve()
    if not (profile / DOCUMENT).is_file() and profile.name != DOCUMENT:
        raise InputError(f"{folder}'s profile is not at {profile}. Give its place as --profile.")
    opened = load_profile(profile)
    if opened.digest != document.profile.hash:
        raise InputError(
            f"{profile} is not the profile that {folder} was made with. Give --profile."
        )
    measured = []
    if document.standards:
        standards = standards or (folder / document.standards.path).resolve()
        if not standards.is_dir() or standards_digest(standards) != document.standards.hash:
            raise InputError(
                f"{standards} doesn't hold the standards that {folder} was made with. Give their "
                "place as --standards."
            )
    if standards:
        measured = load_standards(standards, opened)
    chart = Chart(opened, measured, document.white_balance, document.settings.noise)
    return Dataset(folder, document, load_manifest(folder), opened, chart)
