"""What calibration measured of a camera, and how it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa, parse_cfa
from sied_synth.frames.frame import Frame, Matrix, Triple, describe_sensor
from sied_synth.storage import documents
from sied_synth.storage.documents import FORMAT_VERSION, Model
from sied_synth.storage.files import PathArgument, digest_of

DOCUMENT = "profile.json"

NoiseModel = Literal["calibrated", "poisson-gaussian", "eld", "paper"]
Interval = tuple[float, float]
"""A 95% confidence interval."""


class Camera(Model):
    name: str
    width: PositiveInt
    height: PositiveInt
    cfa: str
    white_dn: PositiveInt
    white_balance: Triple | None = None
    color_matrix: Matrix | None = None
    has_iso_speed: bool = True
    """False for a sensor described by `gain_db`."""

    @cached_property
    def pattern(self) -> Cfa:
        return parse_cfa(self.cfa)

    @property
    def sensor(self) -> str:
        return describe_sensor((self.width, self.height), self.pattern, self.white_dn)


class Analog(Model):
    """The dark signal before the converter rounds it, which is what synthesis adds to."""

    black_dn: list[float]
    pixel_sigma_dn: PositiveFloat
    row_sigma_dn: NonNegativeFloat
    column_sigma_dn: NonNegativeFloat


class Realism(Model):
    """Synthetic darks against real darks left out of the fit, averaged over the folds."""

    kl: float
    row_ratio: float
    spectrum_db: float


class IsoProfile(Model):
    iso: PositiveInt
    gain_dn_per_e: PositiveFloat | None = None
    gain_ci: Interval | None = None
    gain_source: str | None = None
    nonlinearity: float | None = None
    black_dn: list[float]
    black_ci: list[Interval]
    read_sigma_dn: PositiveFloat
    read_sigma_ci: Interval
    row_sigma_dn: NonNegativeFloat
    row_sigma_ci: Interval
    column_sigma_dn: NonNegativeFloat
    offset_sigma_dn: NonNegativeFloat
    colour_bias_dn: list[list[float]]
    """Each dark's offset from black, per CFA position."""
    tukey_lambda: float = Field(gt=-0.5)
    fixed_sigma_dn: NonNegativeFloat
    shading_dn: float
    hot_pixels: int
    saturation_dn: PositiveInt
    exposure_s: PositiveFloat | None
    darks: int = Field(ge=2)
    bank_frames: PositiveInt
    analog: Analog
    realism: dict[str, Realism] = {}


class Gap(Model):
    """Neighbouring calibrated ISOs between which none is served."""

    below: int
    above: int
    switch_found: bool
    """True where the noise shows a switch, False where the darks can't rule one out."""


class LeftOut(Model):
    file: str
    reason: str


class ProfileDocument(Model):
    format_version: int = FORMAT_VERSION
    camera: Camera
    isos: list[IsoProfile] = Field(min_length=1)
    closed_gaps: list[Gap] = []
    left_out: list[LeftOut] = []
    notes: list[str] = []
    advice: list[str] = []
    inputs: dict[str, str] = {}
    """A hash of each kind of frame that was given."""
    darkframes: str = "darkframes"
    """Their folder, relative to the profile."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        positions = len(self.camera.pattern) ** 2
        if any({len(e.black_dn), len(e.analog.black_dn)} != {positions} for e in self.isos):
            raise ValueError(f"black_dn needs {positions} values")
        if (isos := [entry.iso for entry in self.isos]) != sorted(set(isos)):
            raise ValueError("isos must be in rising order")
        return self


@dataclass(frozen=True)
class Bank:
    """One ISO's arrays, in DN before rounding. The last three are temporal noise alone."""

    fixed: Array
    """(H, W) float16: shading, hot pixels and what else every dark shares, without black."""
    pixels: Array
    """(N, H, W) float16."""
    rows: Array
    """(N, H) float32."""
    columns: Array
    """(N, W) float32."""


def bank_files(iso: int) -> dict[str, str]:
    """Each Bank field's file. The names follow from the ISO, so no path is read from a profile."""
    return {field.name: f"iso{iso}-{field.name}.npy" for field in fields(Bank)}


@dataclass(frozen=True, eq=False)
class Profile:
    document: ProfileDocument
    banks: Mapping[int, Bank]
    path: Path | None = None

    @property
    def camera(self) -> Camera:
        return self.document.camera

    @property
    def isos(self) -> list[IsoProfile]:
        return self.document.isos

    @property
    def digest(self) -> str:
        """A hash of what synthesis depends on. It stays the same when folders are moved."""
        measured = self.document.model_dump(include={"camera", "isos", "closed_gaps"})
        return digest_of(measured)

    def check_camera(self, frame: Frame, remedy: str = "Calibrate that camera.") -> None:
        if frame.sensor != self.camera.sensor:
            raise InputError(
                f"{frame.name} is from another camera ({frame.sensor}) than the profile's "
                f"({self.camera.sensor}). {remedy}"
            )
        (x, y), (width, height) = frame.origin, frame.size
        if min(x, y) < 0 or x + width > self.camera.width or y + height > self.camera.height:
            raise InputError(
                f"{frame.name} is {width}x{height} at ({x}, {y}), which is outside its sensor."
            )

    def __reduce__(self) -> tuple[object, ...]:
        """Reopen the banks in another process, and don't copy them there."""
        if self.path is None:
            return Profile, (self.document, self.banks)
        return load_profile, (self.path.absolute(),)


def load_profile(path: PathArgument = "profile") -> Profile:
    """Open a profile's folder. The banks are memory-mapped."""
    folder = Path(path).parent if Path(path).name == DOCUMENT else Path(path)
    if not (folder / DOCUMENT).is_file():
        raise InputError(
            f"There is no profile at {folder / DOCUMENT}. Run `sied-synth calibrate` first, "
            "or give --profile."
        )
    document = documents.load(ProfileDocument, folder / DOCUMENT)
    banks = {entry.iso: _open_bank(folder, entry, document.camera) for entry in document.isos}
    return Profile(document, banks, folder)


def _open_bank(folder: Path, entry: IsoProfile, camera: Camera) -> Bank:
    count, height, width = entry.bank_frames, camera.height, camera.width
    layouts: dict[str, object] = {
        "fixed": ((height, width), np.float16),
        "pixels": ((count, height, width), np.float16),
        "rows": ((count, height), np.float32),
        "columns": ((count, width), np.float32),
    }
    arrays = {}
    for name, file in bank_files(entry.iso).items():
        try:
            array = np.asarray(np.load(folder / file, mmap_mode="r"))
            if (array.shape, array.dtype) != layouts[name] or not array.flags.c_contiguous:
                raise ValueError(f"it holds {array.dtype} {array.shape}")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{folder / file} is missing or damaged ({error}). "
                "Run `sied-synth calibrate --overwrite` again."
            ) from error
        arrays[name] = array
    return Bank(**arrays)
