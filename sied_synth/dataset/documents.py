"""What a dataset stores besides pixels: `dataset.json`, and a record for each sample."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt, model_validator

from sied_synth.arguments import as_path
from sied_synth.errors import InputError
from sied_synth.frames.scenes import Split
from sied_synth.frames.signatures import SIGNATURE_PATTERN
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.quantities import (
    Box,
    Celsius,
    Count,
    Dn,
    Figure,
    FNumber,
    Iso,
    Orientation,
    Position,
    PositiveCount,
    PositiveFigure,
    PositiveSeconds,
    Seconds,
    WhiteBalance,
    WhiteDn,
)
from sied_synth.storage import documents
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed
from sied_synth.storage.files import sha256
from sied_synth.storage.replacement import finish_replacement
from sied_synth.synthesis.bands import Band, parse_band
from sied_synth.synthesis.lux_calibration import Basis, LuxCalibration
from sied_synth.synthesis.sample import MAX_BURST

DOCUMENT, MANIFEST, RECORDS = "dataset.json", "manifest.jsonl", "records"
MANIFEST_HASH = ".sied-manifest-hash"
# Records hold these words, and the summary knows the two cases by them.
OUT_OF_REACH = "it is too dim or noisy to reach this band"

PAPER_TEST_FRACTION = 180 / 1680
PAPER_CROP = (3840, 2160)

Flip = tuple[bool, bool]
"""Whether a crop is stored mirrored in x, and in y."""
DarkCurrentBasis = Literal["measured", "as in the darks", "unmeasured"]
SourceChoice = Literal["auto", "short", "long"]


def _as_a_path(text: str) -> str:
    as_path("it", text)
    return text


StoredPath = Annotated[str, AfterValidator(_as_a_path)]


class Settings(Model):
    """All that decides a sample, besides the profile, the standards, its scene and its band."""

    model_config = ConfigDict(extra="forbid")

    unit: Literal["lux", "electrons", "amplification"] = "lux"
    shutter: PositiveSeconds | None = None
    f_number: FNumber | None = None
    iso: tuple[PositiveCount, PositiveCount] | None = None
    equivalent_iso: Iso | None = None
    eta: bool = True
    source: SourceChoice = "auto"
    noise: str = "calibrated"
    seed: NonNegativeInt = 0
    crop: tuple[PositiveCount, PositiveCount] = PAPER_CROP
    crops_per_scene: int = Field(default=1, ge=1, le=1000)
    test_fraction: float = Field(default=PAPER_TEST_FRACTION, ge=0, le=1)
    layout: str = "native"
    # Runs of format 1 hold a hash of this model's repr, so keys that came later are left out of it.
    temperature: float | None = Field(default=None, ge=-273.15, le=200, repr=False)
    black_drift: float = Field(default=0.0, ge=0, le=1e6, repr=False)
    frames: int = Field(default=1, ge=1, le=MAX_BURST, repr=False)

    @property
    def source_choice(self) -> SourceChoice:
        """A burst would share a short exposure's noise, and an amplification is the long one's."""
        return "long" if self.frames > 1 or self.unit == "amplification" else self.source

    @property
    def identity(self) -> object:
        """What a run of format 1 has hashed. It stays the same when a key is added."""
        later = {name for name, field in Settings.model_fields.items() if not field.repr}
        changed = self.model_dump(include=later, exclude_defaults=True)
        return (self, changed) if changed else self


class Input(Model):
    path: StoredPath
    """Relative to the dataset, or the name of a built-in camera."""
    hash: str


class SceneEntry(Model):
    number: Count
    split: Split
    foreign: bool = False
    whole_pixels: Count | None = None
    """How many pixels it has, if it is a photograph that is kept whole."""
    signature: str | None = Field(default=None, pattern=SIGNATURE_PATTERN)
    """Of a test scene. Any other scene that turns out to match it gives test samples too."""


def _as_typed(band: Band) -> Band:
    """With the checks that a band on the command line gets."""
    return parse_band(band.name)


class DatasetDocument(Sealed):
    format_version: int = FORMAT_VERSION
    settings: Settings
    bands: list[Annotated[Band, AfterValidator(_as_typed)]]
    profile: Input
    standards: Input | None
    camera: Camera
    exposure_s: PositiveSeconds
    f_number: FNumber
    line: LuxCalibration | None
    white_balance: WhiteBalance | None
    """For references that state none."""
    scenes: dict[str, SceneEntry]
    dark_current: DarkCurrentBasis | None = None
    scenes_path: str | None = None
    """Relative to the dataset. Verification looks there for real short exposures."""

    @property
    def electrons_per_lux(self) -> float | None:
        return self.line.electrons_per_lux(self.exposure_s, self.f_number) if self.line else None

    @property
    def electrons_per_unit(self) -> float:
        """What a band's numbers are multiplied by."""
        return 1.0 if self.settings.unit != "lux" else self.electrons_per_lux or 1.0


class BurstFrame(Model):
    """A frame of a burst after the first, which is the sample's `low`."""

    low: StoredPath
    offset_dn: list[Figure]
    seed: NonNegativeInt
    sha256: str


class ManifestEntry(Model):
    """A line of the manifest. `docs/formats.md` says what each field holds."""

    id: StoredPath
    scene: str
    band: str
    split: Split
    low: StoredPath
    reference: StoredPath
    reference_raw: StoredPath
    crop: Box
    lux: Figure | None
    lux_target: Figure | None
    lux_basis: Basis | None
    electrons: PositiveFigure
    electrons_target: PositiveFigure
    iso: Iso
    exposure_s: Seconds
    gain_dn_per_e: PositiveFigure
    black_dn: list[Dn]
    offset_dn: list[Figure]
    source: Literal["short", "long", "foreign", "photo"]
    source_error_dn: Figure
    reference_iso: Iso
    reference_black_dn: list[Dn]
    saturated_share: Annotated[Figure, Field(lt=1)]
    neutral_share: PositiveFigure = 1.0
    ratio: Figure
    eta: Figure
    eta_on_edge: bool
    reach: float
    kl: float | None
    seed: NonNegativeInt
    white_balance: WhiteBalance | None
    orientation: Orientation
    flip: Flip
    sha256: dict[str, str]
    white_dn: WhiteDn | None = None
    temperature_c: Celsius | None = None
    reference_white_dn: WhiteDn | None = None
    reference_exposure_s: Seconds | None = None
    reference_temperature_c: Celsius | None = None
    amplification: PositiveFigure | None = None
    burst: list[BurstFrame] = []
    photo_origin: tuple[Position, Position] | None = None
    signature: str | None = Field(default=None, pattern=SIGNATURE_PATTERN)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        offsets = self.offset_dn, *(frame.offset_dn for frame in self.burst)
        if {len(each) for each in (self.reference_black_dn, *offsets)} != {len(self.black_dn)}:
            raise ValueError("its black levels and offsets differ in number")
        if not {"low", "reference", "reference_raw"} <= self.sha256.keys():
            raise ValueError("sha256 needs low, reference and reference_raw")
        return self

    @property
    def has_noiseless_source(self) -> bool:
        return self.source in ("foreign", "photo")

    def frames(self) -> list["ManifestEntry"]:
        """Each frame of its burst, as a sample of its own."""
        later = (
            {**dict(frame), "sha256": self.sha256 | {"low": frame.sha256}, "burst": []}
            for frame in self.burst
        )
        return [self, *(self.model_copy(update=changes) for changes in later)]


class Record(Sealed):
    """The outcome for one scene, crop and band: a sample, or the rule that it was skipped by."""

    scene_key: str
    fingerprint: str
    band: Annotated[str, AfterValidator(lambda name: parse_band(name).name)]
    sample: ManifestEntry | None = None
    skipped: str | None = None
    notes: list[str] = []
    short_fault: str | None = None
    """What is wrong with the scene's short exposure, if it was set aside."""


def load_document(folder: Path) -> DatasetDocument:
    finish_replacement(folder)
    if not (folder / DOCUMENT).is_file():
        raise InputError(
            f"There is no dataset at {folder / DOCUMENT}. Run `sied-synth generate` first."
        )
    return documents.load(DatasetDocument, folder / DOCUMENT)


def load_manifest(folder: Path) -> list[ManifestEntry]:
    return list(read_manifest(folder))


def read_manifest(folder: Path) -> Iterator[ManifestEntry]:
    """One line at a time."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Run `sied-synth generate` again to finish.")
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield documents.parse(ManifestEntry, line, f"{path}, line {number}")


def stored_manifest_hashes(folder: Path) -> list[str]:
    """The manifest's SHA-256. There are two while it is being replaced, and none in format 1."""
    path = folder / MANIFEST_HASH
    return path.read_text("ascii", "replace").split() if path.is_file() else []


def manifest_damage(folder: Path, entries: list[ManifestEntry]) -> str | None:
    """What to tell the user, if the manifest is not as it was written."""
    if hashes := stored_manifest_hashes(folder):
        # Read again, in case another shard has just replaced the manifest.
        is_intact = sha256(folder / MANIFEST) in hashes + stored_manifest_hashes(folder)
    else:
        records = ((entry, load_record(folder, entry.id)) for entry in entries)
        is_intact = all(record.sample == entry for entry, record in records if record)
    if is_intact:
        return None
    return f"{folder / MANIFEST} is damaged or was edited. Run generate again to rebuild it."


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or was edited. Delete it, and run generate again.")


def record_name(sample_id: str) -> str:
    return f"{RECORDS}/{sample_id}.json"


def record_path(folder: Path, sample_id: str) -> Path:
    return folder / record_name(sample_id)


def load_record(folder: Path, sample_id: str) -> Record | None:
    """None where there is none, or where it is damaged: its sample is then made again."""
    try:
        return documents.load(Record, record_path(folder, sample_id))
    except (FileNotFoundError, NotADirectoryError, InputError):
        return None
