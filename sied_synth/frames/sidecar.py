"""What a frame's folders say of it: `sensor.toml` files, and names like ISO6400."""

import difflib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from sied_synth.errors import InputError, explain
from sied_synth.frames.cfa import parse_cfa
from sied_synth.frames.fields import LARGEST_SETTING, LOWEST_F_NUMBER, Matrix
from sied_synth.frames.stacks import file_and_number
from sied_synth.storage.text import read_toml

# Windows takes these for one name, so a folder copied from there may have any of them.
# Notepad adds ".txt", which Windows then hides.
_NAMES = "sensor.toml", "Sensor.toml", "sensor.TOML", "SENSOR.TOML", "sensor.toml.txt"
# In each pair, the first key is ignored once a nearer file has given the second.
_OVERRULED = ("iso", "gain_db"), ("gain_db", "iso"), ("white_level", "bit_depth")
# "ISO", a number whose thousands may be set apart, and perhaps more words
_ISO_FOLDER = re.compile(r"iso[ _-]?([1-9]\d{0,7})((?:[\s_,.]\d{3})*)(?:[ _-].*)?", re.IGNORECASE)
_LOWEST_USUAL_ISO = 50  # few cameras go lower
# The speeds from 50,000 up that cameras offer, in thirds of a stop
_VERY_HIGH_ISOS = {
    speed * 2**stops for speed in (50_000, 51_200, 64_000, 80_000) for stops in range(7)
}
_QUAD_BAYER = re.compile(r"quad[ _-]?([RGB]{2})([RGB]{2})", re.IGNORECASE)
LOWEST_GAIN_DB, HIGHEST_GAIN_DB = -20, 100  # ISO labels from 10 to ten million
LOWEST_TEMPERATURE_C, HIGHEST_TEMPERATURE_C = -273, 125  # no sensor is rated for more
_IgnoreCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def parse_seconds(value: object) -> object:
    """Let a time be written as a photographer's fraction, "1/200"."""
    if isinstance(value, str) and value.count("/") == 1:
        top, bottom = map(float, value.split("/"))
        return top / bottom if bottom else value
    return value


def iso_label(gain_db: float) -> int:
    """The ISO under which a gain is filed: 100 at 0 dB, and proportional to the gain."""
    return round(100 * math.pow(10, gain_db / 20))


def iso_in_folder_name(name: str) -> int | None:
    """800 from "ISO800" or "iso_800_darks", and 12800 from "ISO 12 800".

    Three more digits may also be a count or a time, as in "ISO_800_001" or "ISO100_300". They are
    thousands only if the first number is too low for an ISO, or the whole is a camera's speed.
    """
    match = _ISO_FOLDER.fullmatch(name)
    if not match:
        return None
    first, groups = match[1], re.findall(r"\d{3}", match[2])
    for count in range(len(groups), 0, -1):
        joined = int("".join([first, *groups[:count]]))
        is_round_thousands = count == 1 and int(first) < _LOWEST_USUAL_ISO and joined % 10 == 0
        if is_round_thousands or joined in _VERY_HIGH_ISOS:
            return joined
    return int(first)


class SensorToml(BaseModel):
    """The keys of a sensor.toml. docs/formats.md explains each."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    cfa: str | None = None
    bit_depth: Annotated[int, Field(ge=1, le=16)] | None = None
    black_level: list[NonNegativeFloat] | None = None
    white_level: Annotated[int, Field(ge=1, le=65535)] | None = None
    iso: Annotated[int, Field(ge=1, lt=10**8)] | None = None
    gain_db: Annotated[float, Field(ge=LOWEST_GAIN_DB, le=HIGHEST_GAIN_DB)] | None = None
    exposure_s: (
        Annotated[float, Field(ge=0, le=LARGEST_SETTING), BeforeValidator(parse_seconds)] | None
    ) = None
    f_number: Annotated[float, Field(ge=LOWEST_F_NUMBER, le=LARGEST_SETTING)] | None = None
    temperature_c: (
        Annotated[float, Field(ge=LOWEST_TEMPERATURE_C, le=HIGHEST_TEMPERATURE_C)] | None
    ) = None
    white_balance: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    color_matrix: Matrix | None = None
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    packing: Annotated[Literal["none", "uint8", "mipi10", "mipi12"], _IgnoreCase] = "none"
    byte_order: Annotated[Literal["little", "big"], _IgnoreCase] = "little"
    stride: PositiveInt | None = None
    offset: NonNegativeInt = 0
    bit_shift: Annotated[int, Field(ge=0, le=15)] = 0

    @property
    def iso_or_label(self) -> int | None:
        return self.iso if self.gain_db is None else iso_label(self.gain_db)

    @field_validator("cfa")
    @classmethod
    def _spelled_out_pattern(cls, text: str) -> str:
        if quad := _QUAD_BAYER.fullmatch(text):  # each filter of a Bayer tile covers 2x2 pixels
            text = "".join((2 * row[0] + 2 * row[1]) * 2 for row in quad.groups())
        parse_cfa(text)
        return text

    @field_validator("black_level", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(row, list) for row in value):
            return [level for row in value for level in row]
        return value if isinstance(value, list) else [value]

    @field_validator("color_matrix", mode="before")
    @classmethod
    def _rows_or_flat(cls, value: object) -> object:
        if isinstance(value, list) and len(value) == 9:
            return [value[:3], value[3:6], value[6:]]
        return value


@dataclass(frozen=True)
class Sidecar:
    values: SensorToml
    files: dict[str, Path]
    """The sensor.toml that gave each key."""
    iso_folder: Path | None
    folder_iso: int | None
    folder_is_nearer: bool
    """Whether the ISO folder lies below every sensor.toml that gives an ISO or gain."""

    @property
    def iso(self) -> int | None:
        """The ISO of a file that states none."""
        return self.folder_iso if self.folder_is_nearer else self.values.iso_or_label


def sidecar_of(path: Path) -> Sidecar:
    """Merge the sensor.toml files above `path`, key by key, the nearest first."""
    folders = _folders_above(path.absolute())
    if not any(map(_toml_in, folders)):
        # It may be a link to data that is described where it lies.
        folders += _folders_above(file_and_number(path)[0].resolve())
    merged: dict[str, Any] = {}
    files: dict[str, Path] = {}
    iso_folder, folder_iso, nearer = None, None, False
    for folder in folders:
        if toml := _toml_in(folder):
            stated = _read_toml(toml)
            for key, other in _OVERRULED:
                if other in merged:
                    stated.pop(key, None)
            for key in stated.keys() - merged.keys():
                merged[key], files[key] = stated[key], toml
        if iso_folder is None and (folder_iso := iso_in_folder_name(folder.name)):
            iso_folder = folder
            nearer = not {"iso", "gain_db"} & merged.keys()
    return Sidecar(SensorToml(**merged), files, iso_folder, folder_iso, nearer)


class FolderSidecars:
    """`sidecar_of` for one pass over many files: each folder is looked at once."""

    def __init__(self) -> None:
        self._known: dict[Path, Sidecar] = {}

    def __call__(self, file: Path) -> Sidecar:
        if file.is_symlink():
            return sidecar_of(file)
        if (folder := file.parent) not in self._known:
            self._known[folder] = sidecar_of(file)
        return self._known[folder]


def _toml_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NAMES if (folder / name).is_file()), None)


def _folders_above(path: Path) -> list[Path]:
    """The folders above a file. A dataset describes itself, so the search ends at one."""
    if ".." in path.parts:
        path = path.parent.resolve() / path.name
    folders = []
    for folder in path.parents:
        folders.append(folder)
        if (folder / "dataset.json").is_file() and (folder / "records").is_dir():
            break
    return folders


def _read_toml(path: Path) -> dict[str, Any]:
    stated = read_toml(path)
    for key in sorted(stated.keys() - SensorToml.model_fields.keys()):
        nearest = difflib.get_close_matches(key.lower(), SensorToml.model_fields, 1, 0)[0]
        raise InputError(f"{path} has the unknown key {key!r}. Did you mean {nearest!r}?")
    if {"iso", "gain_db"} <= stated.keys():
        raise InputError(f"{path} gives both iso and gain_db. Keep one.")
    try:
        SensorToml(**stated)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}.") from error
    return stated
