"""The kinds of number that documents store, each with the range that it can have.

The ranges are far wider than any camera's. They keep out values that would overflow, or that would
ask for more memory or time than any real file could.
"""

from typing import Annotated

from pydantic import AfterValidator, Field

from sied_synth.frames.fields import (
    LARGEST_SETTING,
    LOWEST_F_NUMBER,
    MAX_DN,
    MAX_ISO,
    MAX_SIDE,
    TEMPERATURE_RANGE_C,
    Matrix,
    Triple,
    checked_balance,
    checked_matrix,
)

_LARGEST = 1e15  # float32 holds its square
_SMALLEST = 1e-30  # and its inverse

Figure = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
"""A measured value with no natural limit."""
NonNegativeFigure = Annotated[float, Field(ge=0, le=_LARGEST)]
PositiveFigure = Annotated[float, Field(ge=_SMALLEST, le=_LARGEST)]
Count = Annotated[int, Field(ge=0, le=_LARGEST)]
PositiveCount = Annotated[int, Field(ge=1, le=_LARGEST)]
Share = Annotated[float, Field(ge=0, le=1)]

Position = Annotated[int, Field(ge=0, lt=MAX_SIDE)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Box = tuple[Position, Position, Side, Side]
"""(x, y, width, height)."""

Dn = Annotated[float, Field(ge=-MAX_DN, le=MAX_DN)]
WhiteDn = Annotated[int, Field(ge=1, le=MAX_DN)]
SigmaDn = Annotated[float, Field(ge=0, le=MAX_DN)]
PositiveSigmaDn = Annotated[float, Field(ge=1e-6, le=MAX_DN)]
GainDnPerE = Annotated[float, Field(ge=1e-6, le=1e6)]

Iso = Annotated[int, Field(ge=1, le=MAX_ISO)]
Seconds = Annotated[float, Field(ge=0, le=LARGEST_SETTING)]
PositiveSeconds = Annotated[float, Field(ge=1e-12, le=LARGEST_SETTING)]
FNumber = Annotated[float, Field(ge=LOWEST_F_NUMBER, le=LARGEST_SETTING)]
Celsius = Annotated[float, Field(ge=TEMPERATURE_RANGE_C[0], le=TEMPERATURE_RANGE_C[1])]
Orientation = Annotated[int, Field(ge=1, le=8)]


def _as_a_frames_balance(gains: Triple) -> Triple:
    checked_balance(gains, "it")
    return gains  # as it is stored, since hashes cover it


WhiteBalance = Annotated[
    tuple[PositiveFigure, PositiveFigure, PositiveFigure], AfterValidator(_as_a_frames_balance)
]
ColourMatrix = Annotated[Matrix, AfterValidator(lambda rows: checked_matrix(rows, "the camera"))]
