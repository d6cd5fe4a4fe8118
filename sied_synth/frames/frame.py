"""A mosaic with what is known of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa, cfa_name, shift_cfa, shift_tile, whole_tiles

MAX_PIXELS = 400_000_000
MAX_SIDE = 65_535
MIN_SIDE = 32  # LibRaw opens no smaller DNG

Triple = tuple[float, float, float]
Matrix = tuple[Triple, Triple, Triple]


def check_size(width: int, height: int, where: object) -> None:
    """Refuse a size past the limits. Readers call it before they allocate."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{where} is {width}x{height}, past the limit of {MAX_PIXELS // 10**6} MP "
            f"and {MAX_SIDE} pixels a side."
        )


@dataclass(frozen=True, eq=False)
class Frame:
    """One capture, or a crop of it. None means that nothing states the value."""

    mosaic: Array
    """(H, W) uint16, black included, unrotated."""
    cfa: Cfa
    """The pattern from this mosaic's first pixel."""
    white_dn: int
    black_dn: Array | None = None
    """(p, p), laid out as `cfa`. A profile's measured black takes its place in calculations."""
    iso: int | None = None
    gain_db: float | None = None
    """Where set, `iso` is only a label for this gain, and no ISO speed."""
    exposure_s: float | None = None
    f_number: float | None = None
    white_balance: Triple | None = None
    """Red, green and blue multipliers, with green at 1."""
    color_matrix: Matrix | None = None
    """From white-balanced camera RGB to linear sRGB."""
    camera: str = ""
    orientation: int = 1
    """As Exif numbers it."""
    origin: tuple[int, int] = (0, 0)
    """(x, y) of the first pixel in the sensor's visible area."""
    cropped_from: tuple[int, int] | None = None
    """(width, height) of the visible area, where this is only part of it."""
    tile_step: int = 1
    """Above 1, the mosaic holds only every so-manyth CFA tile in each direction."""
    name: str = "the frame"
    provenance: Mapping[str, str] = field(default_factory=dict)
    """Where each field's value came from."""

    @property
    def period(self) -> int:
        return len(self.cfa)

    @property
    def size(self) -> tuple[int, int]:
        return self.mosaic.shape[1], self.mosaic.shape[0]

    @property
    def sensor_size(self) -> tuple[int, int]:
        return self.cropped_from or self.size

    @property
    def sensor_cfa(self) -> Cfa:
        return shift_cfa(self.cfa, -self.origin[0], -self.origin[1])

    @property
    def sensor(self) -> str:
        """What tells one camera from another."""
        return describe_sensor(self.sensor_size, self.sensor_cfa, self.white_dn)

    def need_iso(self) -> int:
        if self.iso is None:
            raise InputError(
                f"{self.name} states no ISO. Put it in a folder named like ISO6400, or write "
                "`iso = 6400` (or `gain_db`) in a sensor.toml beside it."
            )
        return self.iso

    def crop(self, x: int, y: int, width: int, height: int) -> Self:
        """A view that keeps its place on the sensor and its CFA phase."""
        if (
            min(x, y, width - 1, height - 1) < 0
            or max(x + width - self.size[0], y + height - self.size[1]) > 0
        ):
            raise InputError(
                f"The crop {width}x{height} at ({x}, {y}) is outside {self.name}, "
                f"which is {self.size[0]}x{self.size[1]}."
            )
        return replace(
            self,
            mosaic=self.mosaic[y : y + height, x : x + width],
            cfa=shift_cfa(self.cfa, x, y),
            black_dn=None if self.black_dn is None else shift_tile(self.black_dn, x, y),
            origin=(self.origin[0] + x, self.origin[1] + y),
            cropped_from=self.sensor_size,
        )

    def centre(self, width: int, height: int) -> Self:
        """A crop of at most this size from the middle, in the same CFA phase."""
        width, height = min(width, self.size[0]), min(height, self.size[1])
        x, y = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        return self.crop(x - x % self.period, y - y % self.period, width, height)

    def thin(self, tiles: int) -> Self:
        """At least `tiles` whole CFA tiles from all over the frame, for statistics."""
        step = max(1, int(np.sqrt(self.mosaic.size / self.period**2 / tiles)))
        return replace(
            self,
            mosaic=_every_tile(self.mosaic, self.period, step),
            tile_step=self.tile_step * step,
            cropped_from=self.sensor_size,
        )

    def window(self, sensor_map: Array) -> Array:
        """The values of a whole-sensor map that lie under this frame's pixels."""
        (x, y), (width, height) = self.origin, self.size
        if self.tile_step == 1:
            return sensor_map[y : y + height, x : x + width]
        return _every_tile(sensor_map[y:, x:], self.period, self.tile_step)[:height, :width]


def describe_sensor(size: tuple[int, int], cfa: Cfa, white_dn: int) -> str:
    return f"{size[0]}x{size[1]} {cfa_name(cfa)}, white {white_dn}"


def _every_tile(image: Array, period: int, step: int) -> Array:
    tiles = whole_tiles(image, period)[::step, :, ::step]
    out = np.empty(tiles.shape, image.dtype)
    for x in range(period):  # NumPy is slow where the innermost axis is short
        out[..., x] = tiles[..., x]
    return out.reshape(len(out) * period, -1)
