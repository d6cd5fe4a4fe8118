"""The one reader of stored datasets, for verification, reports, training and scoring."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture, blank
from sied_synth.dataset.documents import (
    MANIFEST,
    DatasetDocument,
    ManifestEntry,
    damaged,
    load_document,
    load_manifest,
    load_record,
    manifest_damage,
    record_path,
)
from sied_synth.dataset.layouts import layout_of
from sied_synth.dataset.layouts.base import Layout, mirrored
from sied_synth.dataset.photos import photo_sensor
from sied_synth.dataset.targets import band_target
from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_cfa, shift_tile
from sied_synth.frames.fields import check_size
from sied_synth.frames.frame import Frame
from sied_synth.frames.pictures import read_picture
from sied_synth.frames.window import Window
from sied_synth.sensor.built_in import BUILT_IN
from sied_synth.sensor.enlarged import covering
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.profile import Profile, built_in_profile, find_profile
from sied_synth.sensor.state import SensorState
from sied_synth.storage.files import inside
from sied_synth.storage.identity import is_unchanged, remembered_sha256
from sied_synth.synthesis.band_target import BandTarget
from sied_synth.synthesis.bands import parse_band
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import TILES
from sied_synth.synthesis.sample import applied_terms
from sied_synth.synthesis.standards import load_standards, standards_digest


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    document: DatasetDocument
    entries: list[ManifestEntry]
    profile: Profile | None
    """The one that it was made with, or None where that is not at hand."""
    refuses_damage: bool = True
    """False for verification, which names every damaged file and measures what it can."""
    _targets: dict[str, BandTarget] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_targets": {}}  # they hold the profile's arrays

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.document)

    def need_profile(self) -> Profile:
        if not self.profile:
            usual = (self.folder / self.document.profile.path).resolve()
            raise InputError(
                f"The profile that {self.folder} was made with is not at {usual}. Give its place "
                "as --profile."
            )
        return self.profile

    @property
    def sensor(self) -> SensorModel:
        return self.need_profile().sensor

    def target(self, band: str) -> BandTarget:
        if band not in self._targets:
            target = band_target(self.document, self.sensor, parse_band(band))
            first = next(iter(self._targets.values()), target)
            self._targets[band] = replace(target, known_states=first.known_states)
        return self._targets[band]

    def measured_sensor(self, entry: ManifestEntry) -> SensorState:
        """The real sensor that a sample stands for, whichever noise model made it."""
        state = self.target(entry.band).state_at(entry.iso)
        return covering(state, self._window(entry)) if entry.source == "photo" else state

    def low(self, entry: ManifestEntry) -> Capture:
        """A dark frame. Its sensor has just the effects that the noise model applied."""
        sensor = None
        if self.profile:
            measured = self.measured_sensor(entry)
            shift = self.layout.black_shift_dn(measured.black_dn, measured.white_dn)
            sensor = applied_terms(self.document.settings.noise, measured, shift).sensor
        tags = self._tags(entry, entry.low, entry.iso, entry.black_dn, entry.white_dn)
        return self._read(entry, "low", tags, sensor)

    def reference_raw(self, entry: ManifestEntry) -> Capture:
        name, iso = entry.reference_raw, entry.reference_iso
        tags = self._tags(entry, name, iso, entry.reference_black_dn, entry.reference_white_dn)
        sensor = self.reference_sensor(entry) if self.profile else None
        return self._read(entry, "reference_raw", tags, sensor)

    def reference_sensor(self, entry: ManifestEntry) -> SensorState:
        if entry.source == "photo":
            return photo_sensor(self.sensor, self._window(entry))
        black = self._tile(entry.reference_black_dn)
        sensor = self.sensor.state_with_levels(
            entry.reference_iso,
            black,
            entry.reference_white_dn or self.document.camera.white_dn,
            entry.reference_exposure_s,
            entry.reference_temperature_c,
        )
        if entry.source == "foreign" or not np.allclose(black, sensor.black_dn, rtol=0):
            return sensor.on_plain_black(black)
        return sensor

    def reference(self, entry: ManifestEntry) -> Array:
        """(H, W, 3) uint8 sRGB, laid out as the mosaics are."""
        return mirrored(read_picture(self._checked_path(entry, "reference")), entry.flip)

    def check_files(self, entries: Iterable[ManifestEntry]) -> None:
        """Refuse samples of which a file is missing or damaged, without decoding any."""
        for frame in (frame for entry in entries for frame in entry.frames()):
            for key in ("low", "reference", "reference_raw"):
                self._checked_path(frame, key)

    def index_damage(self) -> list[tuple[str, str]]:
        """The name of the manifest and of each record that is damaged, and what to do about it."""
        damage = manifest_damage(self.folder, self.entries)
        found = [(MANIFEST, damage)] if damage else []
        for entry in self.entries:
            path = record_path(self.folder, entry.id)
            if path.exists() and not load_record(self.folder, entry.id):
                found.append((entry.id, f"{path} is damaged. Run generate again."))
        return found

    def find_standards(self, standards: Path | None = None) -> Path | None:
        """`standards` defaults to where they lay, relative to the dataset."""
        document = self.document
        if document.standards:
            standards = standards or (self.folder / document.standards.path).resolve()
            identify = partial(standards_digest, standards)
            if not (standards.is_dir() and is_unchanged(document.standards.hash, identify)):
                raise InputError(
                    f"{standards} doesn't hold the standards that {self.folder} was made with. "
                    "Give their place as --standards."
                )
        return standards

    def chart(self, standards: Path | None = None) -> StandardChart:
        document, profile = self.document, self.need_profile()
        standards = self.find_standards(standards)
        measured = load_standards(standards, profile) if standards else []
        return StandardChart(self.sensor, measured, document.white_balance, document.settings.noise)

    def histograms(self, entry: ManifestEntry, low: Capture, chart: StandardChart) -> Array:
        """(4, bins): of a sample, and of the standard at 1, 10 and 0.1 times its target level."""
        sensor = self.measured_sensor(entry)
        expo_dn = entry.electrons_target * sensor.gain_dn_per_e
        own = chart.histogram_of(low.image.subsample(TILES), sensor, expo_dn)
        standards = [chart.histogram(sensor, expo_dn, entry.seed + 7, n) for n in (1, 10, 0.1)]
        counts = np.array([own, *standards], float)
        return np.asarray(counts * counts.sum(axis=1).min() / counts.sum(axis=1, keepdims=True))

    def _checked_path(self, entry: ManifestEntry, key: str) -> Path:
        path = inside(self.folder, getattr(entry, key))
        if self.refuses_damage:
            if not path.is_file():
                raise InputError(f"{path} is missing. Run generate again.")
            if remembered_sha256(path) != entry.sha256.get(key):
                raise damaged(path)
        return path

    def _window(self, entry: ManifestEntry) -> Window:
        x, y, width, height = entry.crop
        check_size(x + width, y + height, f"{self.folder}'s sample {entry.id}")
        return Window(x, y, width, height, len(self.document.camera.pattern))

    def _tile(self, values: list[float]) -> Array:
        period = len(self.document.camera.pattern)
        if len(values) != period**2:
            raise InputError(
                f"{self.folder}'s manifest is damaged: black needs {period**2} values."
            )
        return np.reshape(values, (period, period))

    def _tags(
        self, entry: ManifestEntry, name: str, iso: int, black_dn: list[float], white_dn: int | None
    ) -> Frame:
        camera, (x, y, width, height) = self.document.camera, entry.crop
        size = camera.width, camera.height
        if entry.source == "photo":
            size = max(size[0], x + width), max(size[1], y + height)
        return Frame(
            blank((height, width)),
            shift_cfa(camera.pattern, x, y),
            white_dn or camera.white_dn,
            shift_tile(self._tile(black_dn), x, y),
            iso=iso,
            white_balance=entry.white_balance,
            origin=(x, y),
            cropped_from=size,
            name=str(self.folder / name),
        )

    def _read(
        self, entry: ManifestEntry, key: str, tags: Frame, sensor: SensorState | None
    ) -> Capture:
        stored = self.layout.read_mosaic(self._checked_path(entry, key), tags, entry.flip)
        if stored.values.shape != tags.mosaic.shape:
            raise InputError(f"{tags.name} doesn't fit its crop, {list(entry.crop)}.")
        assert tags.black_dn is not None
        tags = replace(
            tags,
            black_dn=tags.black_dn + self.layout.black_shift_dn(tags.black_dn, tags.white_dn),
            color_matrix=stored.color_matrix or self.document.camera.color_matrix,
            gain_maps=stored.gain_maps,
        )
        return Capture(tags, stored.values, tags.window, sensor, stored.added_variance_dn2)


def open_dataset(
    folder: Path,
    profile: Profile | None = None,
    spare_profile: Profile | None = None,
    *,
    refuses_damage: bool = True,
) -> Dataset:
    """Open a dataset with its own profile, if that can be found.

    `profile` must be that one, or a later version. `spare_profile` is used only if it happens to be
    that one. Otherwise the profile is looked for where it lay, relative to the dataset.
    """
    document = load_document(folder)
    digest = document.profile.hash
    if profile and profile.digest != digest:
        given = profile.path or profile.camera.built_in
        profile = find_profile(profile.path, digest) if profile.path else None
        if not profile:
            raise InputError(
                f"{given} is not the profile that {folder} was made with. Give --profile."
            )
    if not profile and spare_profile and spare_profile.digest == digest:
        profile = spare_profile
    if not profile and document.camera.built_in in BUILT_IN:
        found = built_in_profile(document.camera.built_in)
        profile = found if found.digest == digest else None
    profile = profile or find_profile((folder / document.profile.path).resolve(), digest)
    entries = load_manifest(folder)
    if refuses_damage and (damage := manifest_damage(folder, entries)):
        raise InputError(damage)
    return Dataset(folder, document, entries, profile, refuses_damage)
