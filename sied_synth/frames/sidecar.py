"""What a frame's folders say of it: `sensor.toml` files, and names like ISO6400."""

import difflib
import re
import tomllib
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
from sied_synth.frames.frame import Matrix

_NAMES = "sensor.toml", "Sensor.toml", "sensor.TOML", "SENSOR.TOML"  # one name, on Windows
# A key that a nearer file has settled under another name.
_OVERRULED = ("iso", "gain_db"), ("gain_db", "iso"), ("white_level", "bit_depth")
_ISO_FOLDER = re.compile(r"iso[ _-]?([1-9]\d{0,7})(?:[ _-].*)?", re.IGNORECASE)
_Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def parse_seconds(value: object) -> object:
    """Let a time be written as a photographer's fraction, "1/200"."""
    if isinstance(value, str) and value.count("/") == 1:
        top, bottom = map(float, value.split("/"))
        return top / bottom if bottom else value
    return value


class SensorToml(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    cfa: str | None = None
    bit_depth: Annotated[int, Field(ge=1, le=16)] | None = None
    black_level: list[NonNegativeFloat] | None = None
    white_level: Annotated[int, Field(ge=1, le=65535)] | None = None
    iso: Annotated[int, Field(ge=1, lt=10**8)] | None = None
    gain_db: Annotated[float, Field(ge=-20, le=100)] | None = None
    exposure_s: Annotated[PositiveFloat, BeforeValidator(parse_seconds)] | None = None
    f_number: PositiveFloat | None = None
    white_balance: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    color_matrix: Matrix | None = None
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    packing: Annotated[Literal["none", "uint8", "mipi10", "mipi12"], _Lower] = "none"
    byte_order: Annotated[Literal["little", "big"], _Lower] = "little"
    stride: PositiveInt | None = None
    offset: NonNegativeInt = 0
    bit_shift: Annotated[int, Field(ge=0, le=15)] = 0

    @field_validator("cfa")
    @classmethod
    def _is_a_pattern(cls, text: str) -> str:
        parse_cfa(text)
        return text

    @field_validator("black_level", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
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


def sidecar_of(path: Path) -> Sidecar:
    """Merge the sensor.toml files above `path`, key by key, the nearest first."""
    folders = _folders(path.absolute())
    if not any(map(_toml_in, folders)):
        folders += _folders(path.resolve())  # a link to data that is described where it lies
    merged: dict[str, Any] = {}
    files: dict[str, Path] = {}
    iso_folder, folder_iso, nearer = None, None, False
    for folder in folders:
        if toml := _toml_in(folder):
            stated = _read(toml)
            for key, other in _OVERRULED:
                if other in merged:
                    stated.pop(key, None)
            for key in stated.keys() - merged.keys():
                merged[key], files[key] = stated[key], toml
        if iso_folder is None and (match := _ISO_FOLDER.fullmatch(folder.name)):
            iso_folder, folder_iso = folder, int(match[1])
            nearer = not {"iso", "gain_db"} & merged.keys()
    return Sidecar(SensorToml(**merged), files, iso_folder, folder_iso, nearer)


def _toml_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NAMES if (folder / name).is_file()), None)


def _folders(path: Path) -> list[Path]:
    """The folders above a file. A dataset describes itself, so the search ends at one."""
    if ".." in path.parts:
        path = path.parent.resolve() / path.name
    folders = []
    for folder in path.parents:
        folders.append(folder)
        if (folder / "dataset.json").is_file() and (folder / "records").is_dir():
            break
    return folders


def _read(path: Path) -> dict[str, Any]:
    try:
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines like cfa = "RGGB" and iso = 100, '
            "and save it as UTF-8."
        ) from error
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
