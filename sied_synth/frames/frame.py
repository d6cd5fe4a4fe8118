"""A Frame: one capture's pixels, with what the camera stated about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from numpy.typing import ArrayLike

from sied_synth.arguments import finite_number, whole_number
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import Cfa, as_cfa, cfa_name, shift_cfa, shift_tile
from sied_synth.frames.fields import (
    LARGEST_SETTING,
    LOWEST_F_NUMBER,
    MAX_DN,
    MAX_ISO,
    MOST_GAIN_DB,
    TEMPERATURE_RANGE_C,
    Matrix,
    NoiseProfile,
    Triple,
    check_place,
    checked_balance,
    checked_black,
    checked_gain_maps,
    checked_masked,
    checked_matrix,
    checked_mosaic,
    checked_noise,
    lies_within,
)
from sied_synth.frames.gain_map import GainMap
from sied_synth.frames.masked import MaskedBlack
from sied_synth.frames.window import Window

AnyFrame = TypeVar("AnyFrame", bound="Frame")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Frame:
    """One capture, or a crop of it. A value is None where nothing states it.

    Each parameter becomes an attribute. `dataclasses.replace` makes a changed copy.

    Parameters
    ----------
    mosaic : (H, W) array of whole numbers from 0 to 65535
        The sensor's values in DN, black included and unrotated. It is kept as uint16.
    cfa : str or tuple of str
        The colour filters from the first pixel on: a name such as "RGGB" or "mono", or the
        pattern's rows. It is kept as rows, such as ``("RG", "GB")``.
    white_dn : int
        The highest value that the camera states.
    black_dn : float or array, optional
        One value, or one for each CFA position. It is kept as a square tile from the first pixel,
        whose side is the CFA's period or a multiple of it. Calculations with a profile use the
        measured black in its place.
    iso : int, optional
    gain_db : float, optional
        Where this is set, `iso` is only a label for the gain, and is no ISO speed.
    exposure_s, f_number : float, optional
    white_balance : three floats, optional
        The multipliers for red, green and blue, which are kept with green at 1.
    color_matrix : 3x3 floats, optional
        From white-balanced camera RGB to linear sRGB.
    camera : str
        The camera's name.
    orientation : int
        From 1 to 8, as Exif numbers them.
    origin : (x, y)
        Where the first pixel lies in the sensor's visible area.
    cropped_from : (width, height), optional
        The size of the visible area, where this frame is only part of it.
    name : str
        What messages call the frame.
    provenance : mapping
        Where each value was read from.
    temperature_c : float, optional
        The sensor's temperature.
    gain_maps : sequence of GainMap
        The corrections for lens shading that a DNG gives. `render` applies them. They are placed
        on the sensor, so a crop has the same ones.
    noise_profile : one (scale, offset), or one each for red, green and blue, optional
        A pixel's variance is scale x signal + offset, with black at 0 and white at 1. `darken` sets
        it, and a DNG holds it as its NoiseProfile tag.
    masked_black : (level, error), optional
        The mean in DN of the masked pixels beside the picture, and its standard error. Restoring
        uses it to correct black.

    Raises
    ------
    InputError
        If a value is not one that a capture can have.

    Examples
    --------
    >>> ss.Frame(np.full((48, 64), 300), "RGGB", white_dn=4095, black_dn=256, iso=800)
    <Frame 64x48 RGGB, black 256, white 4095, ISO 800>
    """

    mosaic: Array
    cfa: Cfa
    white_dn: int
    black_dn: Array | None
    iso: int | None
    gain_db: float | None
    exposure_s: float | None
    f_number: float | None
    white_balance: Triple | None
    color_matrix: Matrix | None
    camera: str
    orientation: int
    origin: tuple[int, int]
    cropped_from: tuple[int, int] | None
    name: str
    provenance: Mapping[str, str]
    temperature_c: float | None
    gain_maps: tuple[GainMap, ...]
    noise_profile: NoiseProfile | None
    masked_black: MaskedBlack | None

    def __init__(
        self,
        mosaic: ArrayLike,
        cfa: str | Cfa,
        white_dn: int,
        black_dn: ArrayLike | None = None,
        iso: int | None = None,
        gain_db: float | None = None,
        exposure_s: float | None = None,
        f_number: float | None = None,
        white_balance: Sequence[float] | None = None,
        color_matrix: Sequence[Sequence[float]] | None = None,
        camera: str = "",
        orientation: int = 1,
        origin: tuple[int, int] = (0, 0),
        cropped_from: tuple[int, int] | None = None,
        name: str = "the frame",
        provenance: Mapping[str, str] | None = None,
        temperature_c: float | None = None,
        gain_maps: Sequence[GainMap] = (),
        noise_profile: Sequence[Sequence[float]] | None = None,
        masked_black: tuple[float, float] | None = None,
    ) -> None:
        def stated(key: str, value: float | None, least: float, most: float) -> float | None:
            return None if value is None else finite_number(f"{name}: {key}", value, least, most)

        pixels, pattern = checked_mosaic(mosaic, name), as_cfa(cfa, name)
        white_dn = whole_number(f"{name}: white_dn", white_dn, 1, MAX_DN)
        check_place(pixels, origin, cropped_from, name)
        if not isinstance(provenance, Mapping | None):
            raise InputError(f"{name} has provenance {provenance!r:.80}. Expected a dict.")
        vars(self).update(
            mosaic=pixels,
            cfa=pattern,
            white_dn=white_dn,
            black_dn=None if black_dn is None else checked_black(black_dn, pattern, white_dn, name),
            iso=None if iso is None else whole_number(f"{name}: iso", iso, 1, MAX_ISO),
            gain_db=stated("gain_db", gain_db, -MOST_GAIN_DB, MOST_GAIN_DB),
            exposure_s=stated("exposure_s", exposure_s, 0, LARGEST_SETTING),
            f_number=stated("f_number", f_number, LOWEST_F_NUMBER, LARGEST_SETTING),
            white_balance=None if white_balance is None else checked_balance(white_balance, name),
            color_matrix=None if color_matrix is None else checked_matrix(color_matrix, name),
            camera=str(camera),
            orientation=whole_number(f"{name}: orientation", orientation, 1, 8),
            origin=(int(origin[0]), int(origin[1])),
            cropped_from=(
                None if cropped_from is None else (int(cropped_from[0]), int(cropped_from[1]))
            ),
            name=str(name),
            provenance=provenance or {},
            temperature_c=stated("temperature_c", temperature_c, *TEMPERATURE_RANGE_C),
            gain_maps=checked_gain_maps(gain_maps, name),
            noise_profile=None if noise_profile is None else checked_noise(noise_profile, name),
            masked_black=None if masked_black is None else checked_masked(masked_black, name),
        )

    def __repr__(self) -> str:
        parts = [f"{self.size[0]}x{self.size[1]} {cfa_name(self.cfa)}"]
        parts += [] if self.black_dn is None else [f"black {self.black_dn.mean():.5g}"]
        parts += [f"white {self.white_dn}"]
        parts += [f"ISO {self.iso}"] if self.iso else []
        parts += [f"{self.exposure_s:.3g} s"] if self.exposure_s else []
        return f"<Frame {', '.join(parts)}>"

    @property
    def period(self) -> int:
        """The side of the CFA's repeating tile."""
        return len(self.cfa)

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.mosaic.shape[1], self.mosaic.shape[0]

    @property
    def window(self) -> Window:
        """Where the pixels lie on the sensor."""
        return Window(*self.origin, *self.size, self.period)

    @property
    def sensor_size(self) -> tuple[int, int]:
        return self.cropped_from or self.size

    @property
    def sensor_cfa(self) -> Cfa:
        """The pattern from the sensor's first pixel."""
        return shift_cfa(self.cfa, -self.origin[0], -self.origin[1])

    @property
    def sensor(self) -> str:
        """What tells one camera from another. Black and white don't, since they move with ISO."""
        return describe_sensor(self.sensor_size, self.sensor_cfa)

    def need_iso(self) -> int:
        """The ISO. Raises InputError, which says how to give it, if the frame states none."""
        if self.iso is None:
            raise InputError(
                f"{self.name} states no ISO. Put it in a folder named like ISO6400, or write "
                "`iso = 6400` (or `gain_db`) in a sensor.toml beside it."
            )
        return self.iso

    def crop(self, x: int, y: int, width: int, height: int) -> Self:
        """Cut out a rectangle, without copying its pixels.

        Parameters
        ----------
        x, y : int
            Its top left pixel in this frame.
        width, height : int

        Returns
        -------
        Frame
            It knows its place on the sensor, and its `cfa` starts at its own first pixel.

        Raises
        ------
        InputError
            If the rectangle is not inside the frame.

        Examples
        --------
        >>> part = ss.Frame(np.zeros((48, 64), int), "RGGB", 4095).crop(1, 0, 32, 32)
        >>> part.cfa, part.origin
        (('GR', 'BG'), (1, 0))
        """
        x, y, width, height = (
            whole_number("A crop's side or corner", n) for n in (x, y, width, height)
        )
        if min(width, height) < 1 or not lies_within((x, y), (width, height), self.size):
            raise InputError(
                f"The crop {width}x{height} at ({x}, {y}) is outside {self.name}, "
                f"which is {self.size[0]}x{self.size[1]}."
            )
        return with_valid_fields(
            self,
            mosaic=self.mosaic[y : y + height, x : x + width],
            cfa=shift_cfa(self.cfa, x, y),
            black_dn=None if self.black_dn is None else shift_tile(self.black_dn, x, y),
            origin=(self.origin[0] + x, self.origin[1] + y),
            cropped_from=self.sensor_size,
        )

    def centre(self, width: int, height: int) -> Self:
        """A crop of at most this size from the middle, in the same CFA phase."""
        width = min(whole_number("width", width, 1), self.size[0])
        height = min(whole_number("height", height, 1), self.size[1])
        x, y = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        return self.crop(x - x % self.period, y - y % self.period, width, height)


def with_valid_fields(frame: AnyFrame, **fields: object) -> AnyFrame:
    """`dataclasses.replace` without the checks, which would add a sixth to darkening a small frame.

    The values must be in the form that `Frame` stores.
    """
    changed = object.__new__(type(frame))
    vars(changed).update(vars(frame), **fields)
    return changed


def describe_sensor(size: tuple[int, int], cfa: Cfa) -> str:
    return f"{size[0]}x{size[1]} {cfa_name(cfa)}"


def need_frame(frame: object) -> Frame:
    """Check a public function's `frame` argument."""
    if not isinstance(frame, Frame):
        raise InputError(
            f"Expected a Frame, but got {type(frame).__name__}. Use ss.read_frame(path) for a "
            'file, or ss.Frame(array, "RGGB", white_dn, black_dn) for an array.'
        )
    return frame
