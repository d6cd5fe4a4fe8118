"""What a profile records of the ways in which a real sensor departs from a textbook one.

An effect that the frames don't show keeps its default, and costs nothing in synthesis.
"""

from typing import Annotated, Literal

from pydantic import Field

from sied_synth.sensor.quantities import (
    Box,
    Celsius,
    Count,
    Dn,
    Figure,
    Iso,
    NonNegativeFigure,
    PositiveFigure,
    PositiveSeconds,
    PositiveSigmaDn,
    Seconds,
    Share,
    Side,
    WhiteDn,
)
from sied_synth.storage.documents import Model

MAX_FILTER_REACH = 16
"""In pixels: two CFA tiles of the largest pattern."""
GAIN_DEGREE = 4
"""Of the polynomial in x and y that gives the gain over the field."""

NoiseVariation = Literal["colour", "area", "rows", "columns", "warm pixels", "noisy pixels"]
_Offset = Annotated[int, Field(ge=-MAX_FILTER_REACH, le=MAX_FILTER_REACH)]
# Those of real sensors are near 1, and a gain map must fit in float16.
_Weight = Annotated[float, Field(ge=-1000, le=1000)]
_Coefficients = Annotated[
    list[_Weight], Field(min_length=(GAIN_DEGREE + 1) ** 2, max_length=(GAIN_DEGREE + 1) ** 2)
]


class ReadoutSummary(Model):
    """Of the table of emitted values, which is stored as an array."""

    step_dn: PositiveSigmaDn
    """The mean distance between values, near black."""
    rounding_variance_dn2: PositiveFigure
    has_uneven_values: bool
    """False where the camera only clips, and emits every value above that."""
    floor_dn: Count
    """The lowest value."""
    clipped_share: Share
    """Of a dark's pixels, where the floor cuts off their noise."""


class Unmodelled(Model):
    """Something that the camera does and synthesis can't. Verification fails by its name."""

    name: str
    from_exposure_s: Seconds = 0.0


class IsoEffects(Model):
    white_dn: WhiteDn | None = None
    """As the darks' files state it. None means the camera's."""
    stated_black_dn: Dn | None = None
    temperature_c: Celsius | None = None
    """Of the darks."""
    pattern_mean_dn: Dn = 0.0
    """Black is that of the sound pixels, so hot ones give the fixed pattern a mean."""
    bank_shape: tuple[Side, Side] | None = None
    """(rows, columns) that the bank keeps of each dark. None means all."""
    noise_varies_by: list[NoiseVariation] = []
    dead_pixels: Count = 0
    """Stuck pixels and junk borders, which the noise map marks with 0."""
    readout: ReadoutSummary | None = None
    unmodelled: list[Unmodelled] = []

    @property
    def has_noise_map(self) -> bool:
        return bool(self.noise_varies_by or self.dead_pixels)


class GainSurface(Model):
    """Each pixel's gain over the sensor's mean gain."""

    coefficients: tuple[_Coefficients, _Coefficients, _Coefficients]
    """For red, green and blue: those of y^i x^j, row by row, with x and y from -1 to 1."""


class WarmPixelLaw(Model):
    """The rate of a warm pixel grows more slowly with temperature than an ordinary pixel's."""

    above_e_per_s: NonNegativeFigure
    """The part of a rate above this has its own doubling temperature."""
    doubling_c: Annotated[float, Field(ge=1)]
    mean_e_per_s: NonNegativeFigure
    """Of that part, over all pixels."""


class DarkCurrentFit(Model):
    """Of the map of each pixel's rate, which is stored as an array."""

    mean_e_per_s: NonNegativeFigure
    """0 where darks of two times show none. There is then no map."""
    temperature_c: Celsius | None
    """That the map holds for."""
    doubling_c: Annotated[float, Field(ge=1)] | None = None
    """The rate doubles with this rise in temperature. It takes darks at two temperatures."""
    warm_pixels: WarmPixelLaw | None = None
    cancelled_e_per_s: NonNegativeFigure = 0.0
    """Many cameras subtract the mean that masked pixels show. Its shot noise stays."""
    black_e_per_c: Figure = 0.0
    """How black itself moves with temperature."""
    held_at_c: list[tuple[Celsius, Celsius]] = []
    """The lowest and highest reading at each temperature that a cooler held."""
    longest_s: PositiveSeconds
    """The longest dark's exposure."""


class CameraEffects(Model):
    usable_area: Box | None = None
    """(x, y, width, height) inside any junk borders."""
    gain_surface: GainSurface | None = None
    filter_taps: list[tuple[_Offset, _Offset, _Weight]] = []
    """(x, y, weight) of a linear filter between neighbours. The weights add up to 1."""
    dark_current: DarkCurrentFit | None = None
    lowest_advised_iso: Iso | None = None
    """Below it, the noise is so faint that a second rounding in the camera would show."""
