"""What `profile.json` holds. `docs/formats.md` describes each key."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa, parse_cfa
from sied_synth.frames.fields import check_size
from sied_synth.frames.frame import Frame, describe_sensor
from sied_synth.frames.window import Window
from sied_synth.sensor.effects import CameraEffects, IsoEffects
from sied_synth.sensor.kept_frames import KeptFrame, UsedAs
from sied_synth.sensor.quantities import (
    ColourMatrix,
    Count,
    Dn,
    Figure,
    GainDnPerE,
    Iso,
    PositiveSigmaDn,
    Seconds,
    Side,
    SigmaDn,
    WhiteBalance,
    WhiteDn,
)
from sied_synth.storage.documents import FORMAT_VERSION, Model, Sealed
from sied_synth.storage.files import digest_of

Interval = tuple[Figure, Figure]
"""A 95% confidence interval."""
ArrayName = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,64}$")]
"""It is a file's stem, so it must not lead out of the folder."""


class Camera(Model):
    name: str
    width: Side
    height: Side
    cfa: str
    white_dn: WhiteDn
    """At the lowest calibrated ISO. Other ISOs may have their own."""
    white_balance: WhiteBalance | None = None
    color_matrix: ColourMatrix | None = None
    has_iso_speed: bool = True
    """False for a sensor described by `gain_db`."""
    built_in: str | None = None
    """The name of a built-in camera. It has published figures, and no real darks or arrays."""

    @model_validator(mode="after")
    def _is_a_sensor(self) -> Self:
        check_size(self.width, self.height, "the camera")
        if min(self.width, self.height) < len(self.pattern):
            raise ValueError("the camera is smaller than its tile of colour filters")
        return self

    @cached_property
    def pattern(self) -> Cfa:
        return parse_cfa(self.cfa)

    @property
    def sensor(self) -> str:
        return describe_sensor((self.width, self.height), self.pattern)

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height, len(self.pattern))

    def check(self, frame: Frame, remedy: str = "Calibrate that camera.") -> None:
        """Refuse a frame that this camera can't have taken."""
        if frame.sensor != self.sensor:
            raise InputError(
                f"{frame.name} is from another camera ({frame.sensor}) than the profile's "
                f"({self.sensor}). {remedy}"
            )


class Analog(Model):
    """The dark signal before the ADC rounds it, which is what synthesis adds to."""

    black_dn: list[Dn]
    pixel_sigma_dn: PositiveSigmaDn
    row_sigma_dn: SigmaDn
    column_sigma_dn: SigmaDn


class Realism(Model):
    """Synthetic darks against real darks left out of the fit, averaged over the folds."""

    kl: float
    row_ratio: float
    spectrum_db: float


class IsoProfile(Model):
    iso: Iso
    gain_dn_per_e: GainDnPerE | None = None
    gain_ci: Interval | None = None
    gain_source: str | None = None
    nonlinearity: Figure | None = None
    black_dn: list[Dn]
    black_ci: list[Interval]
    read_sigma_dn: PositiveSigmaDn
    read_sigma_ci: Interval
    row_sigma_dn: SigmaDn
    row_sigma_ci: Interval
    column_sigma_dn: SigmaDn
    offset_sigma_dn: SigmaDn
    colour_bias_dn: list[list[Dn]]
    """Each dark's offset from black, per CFA position."""
    tukey_lambda: float = Field(gt=-0.5, le=10)
    fixed_sigma_dn: SigmaDn
    shading_dn: Figure
    hot_pixels: Count
    saturation_dn: WhiteDn
    exposure_s: Seconds | None
    darks: Count
    bank_frames: Count
    analog: Analog
    realism: dict[str, Realism] = {}
    effects: IsoEffects = IsoEffects()


class UnsupportedRange(Model):
    """Two neighbouring calibrated ISOs between which the noise can't be inferred."""

    below: Iso
    above: Iso
    switch_found: bool
    """True where the noise shows a switch, False where the darks can't rule one out."""
    cause: Literal["gain switch", "levels", "readout"] = "gain switch"
    """What differs between the two: conversion gain, black or white, or the emitted values."""


class LeftOut(Model):
    file: str
    reason: str


class ProfileDocument(Sealed):
    format_version: int = FORMAT_VERSION
    camera: Camera
    isos: list[IsoProfile] = Field(min_length=1)
    closed_gaps: list[UnsupportedRange] = []
    effects: CameraEffects = CameraEffects()
    left_out: list[LeftOut] = []
    notes: list[str] = []
    advice: list[str] = []
    inputs: dict[str, str] = {}
    """A hash of each kind of frame that was given."""
    darkframes: str = "darkframes"
    """Their folder, relative to the profile."""
    arrays: dict[ArrayName, str] = {}
    """For each array, the hash of its file, `<name>.npy`."""
    kept_frames: list[KeptFrame] = []
    """Real frames of which windows are kept, for verification."""
    fitted_frames: dict[str, UsedAs] = {}
    """The `capture_mark` of each frame that the fit read."""

    @property
    def digest(self) -> str:
        """A hash of all that synthesis depends on. It stays the same when folders are moved."""
        measured = {"camera", "isos", "closed_gaps"}
        if self.format_version > 1:
            covered = {*measured, "effects", "arrays"}
            return digest_of(self.model_dump(include=covered, exclude_defaults=True))
        # Datasets hold this hash, so it must be of the keys that the format had.
        later: dict[str, Any] = {
            "camera": {"built_in"},
            "isos": {"__all__": {"effects"}},
            "closed_gaps": {"__all__": {"cause"}},
        }
        return digest_of(self.model_dump(include=measured, exclude=later))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        period = len(self.camera.pattern)
        positions = period**2
        if any({len(e.black_dn), len(e.analog.black_dn)} != {positions} for e in self.isos):
            raise ValueError(f"black_dn needs {positions} values")
        if (isos := [entry.iso for entry in self.isos]) != sorted(set(isos)):
            raise ValueError("isos must be in rising order")
        for entry in self.isos:
            if not self.camera.built_in and (entry.darks < 2 or not entry.bank_frames):
                raise ValueError("darks must be at least 2, and bank_frames at least 1")
            if len(entry.colour_bias_dn) < 2 or set(map(len, entry.colour_bias_dn)) != {positions}:
                raise ValueError(f"colour_bias_dn needs {positions} values for each dark")
            if entry.saturation_dn > (entry.effects.white_dn or self.camera.white_dn):
                raise ValueError("saturation_dn is above white")
            if max(*entry.black_dn, *entry.analog.black_dn) >= entry.saturation_dn:
                raise ValueError("black_dn is not below saturation_dn")
            if entry.gain_ci and sum(entry.gain_ci) <= 0:
                raise ValueError("gain_ci is not around a positive gain")
            if min(entry.effects.bank_shape or (period,)) < period:
                raise ValueError("bank_shape is smaller than the tile of colour filters")
        x, y, width, height = self.effects.usable_area or (0, 0, period, period)
        if min(width, height) < period:
            raise ValueError("usable_area is smaller than the tile of colour filters")
        if x + width > self.camera.width or y + height > self.camera.height:
            raise ValueError("usable_area is outside the sensor")
        return self
