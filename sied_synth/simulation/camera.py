"""A simulated camera's parameters, and what follows from them. `exposure.py` takes its frames."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.camera_names import SIMULATED
from sied_synth.frames.cfa import MONO, Cfa, mosaic_of, parse_cfa, tile_over
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.fields import Matrix, Triple
from sied_synth.frames.frame import Frame
from sied_synth.simulation.checks import (
    check_number,
    check_positive,
    check_temperature,
    check_whole,
)
from sied_synth.simulation.exposure import expose
from sied_synth.simulation.named import NAMED_CAMERAS
from sied_synth.simulation.parameters import check_parameters
from sied_synth.simulation.plan import ShootingPlan
from sied_synth.simulation.stages import (
    ROOM_TEMPERATURE_C,
    Levels,
    PixelGrid,
    Stream,
    Trait,
)
from sied_synth.simulation.traits import in_physical_order
from sied_synth.simulation.truth import truth_of

WHITE_BALANCE: Triple = (2.0, 1.0, 1.6)
COLOR_MATRIX: Matrix = ((1.7, -0.55, -0.15), (-0.2, 1.55, -0.35), (0.0, -0.5, 1.5))
_USUAL_PLAN = ShootingPlan()


@dataclass(frozen=True, repr=False)
class SimulatedCamera:
    """A camera whose every parameter is known, to test calibration and synthesis against.

    Without traits it is an ideal sensor. Noise in electrons arises before the amplifier, and
    noise in DN after it. `SimulatedCamera.named` gives cameras in the manner of common kinds.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels, at least 32 each.
    cfa : str
        The colour filter's tile row by row, such as "RGGB", or "mono".
    bit_depth : int
        Bits of a value in the file, up to 16.
    black_dn : float
        The mean value without light. With a small one, the darks clip at 0.
    gain_at_iso_100 : float
        DN per electron. Gain is proportional to ISO.
    read_e : float
        Sigma of the read noise before the amplifier.
    switch_iso : int or None
        From this ISO up, conversion gain is higher. None for a sensor without such a switch.
    switched_share : float
        The share of `read_e` that is left from `switch_iso` up.
    converter_dn : float
        Sigma of the read noise after the amplifier.
    tail_dof : float or None
        Read noise is Student's t with these degrees of freedom (over 2), or Gaussian for None.
    row_share, column_share, offset_share : float
        Sigmas of the noise that a row, a column and the whole frame have in common, as shares of
        a pixel's own sigma.
    shading_e, dsnu_e : float
        The size of the smooth fixed pattern, and the sigma of the pixels' own fixed offsets.
    hot_share, hot_e : float
        The share of hot pixels, and their mean offset. Like the fixed pattern, they don't grow
        with time and have no shot noise. The trait `WarmPixels` has both.
    prnu : float
        Sigma of the pixels' sensitivity, whose mean is 1.
    green_e_per_lux_s : float
        Electrons in a green pixel for each lux and second, from a white surface at f/1.
    seed : int
        Picks the fixed pattern and the unusual pixels.
    traits : sequence of Trait
        Departures from the ideal sensor, from `sied_synth.simulation.traits`, in any order.
    plan : ShootingPlan
        The ISOs, times and temperatures at which `simulate` shoots this camera.

    Raises
    ------
    InputError
        If a parameter is out of its range.

    Examples
    --------
    >>> from sied_synth.simulation.traits import CoarseAdc
    >>> camera = ss.SimulatedCamera(width=64, height=48, traits=[CoarseAdc(bits=12)])
    >>> camera
    SimulatedCamera(width=64, height=48, traits=(CoarseAdc(bits=12),))
    >>> camera.gain_dn_per_e(iso=800)
    2.0
    """

    width: int = 960
    height: int = 640
    cfa: str = "RGGB"
    bit_depth: int = 14
    black_dn: float = 512.0
    gain_at_iso_100: float = 0.25
    read_e: float = 3.6
    switch_iso: int | None = 2000
    switched_share: float = 0.38
    converter_dn: float = 0.9
    tail_dof: float | None = 10.0
    row_share: float = 0.14
    column_share: float = 0.03
    offset_share: float = 0.005
    shading_e: float = 0.6
    dsnu_e: float = 0.2
    hot_share: float = 2e-4
    hot_e: float = 60.0
    prnu: float = 0.005
    green_e_per_lux_s: float = 13_000.0
    seed: int = 0
    traits: Sequence[Trait] = ()
    plan: ShootingPlan = _USUAL_PLAN

    def __post_init__(self) -> None:
        object.__setattr__(self, "traits", in_physical_order(self.traits))
        check_parameters(self)

    def __repr__(self) -> str:
        changed = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"{type(self).__name__}({arguments})"

    @classmethod
    def named(cls, name: str, **changes: Any) -> Self:
        """A simulated camera in the manner of a common kind. It is no measurement of one.

        Parameters
        ----------
        name : {"plain", "canon", "nikon", "sony", "phone", "cooled-ccd"}
            The kind of camera.
        **changes
            Parameters of `SimulatedCamera` to set otherwise, such as `width` or `seed`.

        Returns
        -------
        SimulatedCamera

        Raises
        ------
        InputError
            If the name or a parameter is unknown, or a parameter is out of its range.

        Examples
        --------
        >>> canon = ss.SimulatedCamera.named("canon", width=64, height=48)
        >>> canon.levels(iso=100).stated_black_dn, canon.levels(iso=400).stated_black_dn
        (512, 2048)
        """
        if not isinstance(name, str) or name not in NAMED_CAMERAS:
            raise InputError(f"camera is {name!r}. Expected one of {', '.join(NAMED_CAMERAS)}.")
        if unknown := changes.keys() - {each.name for each in fields(cls)}:
            raise InputError(f"SimulatedCamera has no parameter {min(unknown)!r}. See its help.")
        return cls(**NAMED_CAMERAS[name] | changes)

    @cached_property
    def pattern(self) -> Cfa:
        return parse_cfa(self.cfa)

    @cached_property
    def grid(self) -> PixelGrid:
        return PixelGrid(self.height, self.width, self.pattern, self.seed)

    @property
    def white_dn(self) -> int:
        """The highest value of the bit depth. `levels` gives the white of each ISO."""
        return (1 << self.bit_depth) - 1

    @property
    def adc_step_dn(self) -> int:
        """How far apart values lie as they leave the ADC."""
        return max((trait.adc_step_dn(self.bit_depth) for trait in self.traits), default=1)

    def levels(self, iso: int) -> Levels:
        """Black and white at this ISO: as the file states them, and as they really are."""
        levels = Levels(round(self.black_dn), self.white_dn, self.black_dn, self.white_dn)
        for trait in self.traits:
            levels = trait.levels(levels, iso)
        if not levels.black_dn < levels.saturation_dn <= levels.stated_white_dn <= self.white_dn:
            raise InputError(
                f"At ISO {iso} the traits give {levels}. Expected black under saturation, and "
                f"white no higher than {self.white_dn}, which is all that bit_depth allows."
            )
        return levels

    def analog_iso(self, iso: int) -> float:
        """The ISO that the amplifier is set to when the user asks for `iso`."""
        analog_iso: float = iso
        for trait in self.traits:
            analog_iso = trait.analog_iso(analog_iso)
        return analog_iso

    def digital_gain(self, iso: int) -> float:
        """The part of the gain that is a multiplication after the ADC."""
        return iso / self.analog_iso(iso)

    def gain_dn_per_e(self, iso: float) -> float:
        """Analog and digital together: in the shadows, for a green pixel in the centre."""
        return self.gain_at_iso_100 * iso / 100

    def pixel_sigma_dn(self, iso: int) -> float:
        """An ordinary pixel's own read noise, with digital gain and without any rounding."""
        return self.digital_gain(iso) * self._analog_sigma_dn(iso)

    def row_sigma_dn(self, iso: int) -> float:
        return self.row_share * self.pixel_sigma_dn(iso)

    def read_sigma_dn(self, iso: int) -> float:
        """An ordinary dark pixel's temporal noise, before any filter or clipping.

        It includes the ADC's rounding as step squared over 12, which holds where the noise is
        over half a step.
        """
        pixel = self.pixel_sigma_dn(iso) ** 2 * (1 + self.column_share**2)
        rounding = (self.adc_step_dn * self.digital_gain(iso)) ** 2 / 12
        return float(np.sqrt(pixel + self.row_sigma_dn(iso) ** 2 + rounding))

    def _analog_sigma_dn(self, iso: int) -> float:
        analog_iso = self.analog_iso(iso)
        switched = self.switch_iso is not None and analog_iso >= self.switch_iso
        read_e = self.read_e * (self.switched_share if switched else 1)
        return float(np.hypot(read_e * self.gain_dn_per_e(analog_iso), self.converter_dn))

    @cached_property
    def shading_map_e(self) -> Array:
        """A glow in one corner, over a tilt."""
        y, x = np.ogrid[0 : 1 : self.height * 1j, 0 : 1 : self.width * 1j]
        glow = np.exp(-((x - 1) ** 2 + y**2) / 0.08) + 0.4 * (y - x)
        return np.asarray(self.shading_e * (glow - glow.mean()), np.float32)

    @cached_property
    def hot_map_e(self) -> Array:
        rng = self.grid.rng(Stream.HOT_PIXELS)
        hot = np.zeros(self.height * self.width, np.float32)
        where = rng.choice(hot.size, round(self.hot_share * hot.size), replace=False)
        hot[where] = self.hot_e * (0.5 + rng.exponential(0.5, len(where)))
        return hot.reshape(self.height, self.width)

    @cached_property
    def _fixed_e(self) -> Array:
        return np.asarray(
            self.shading_map_e
            + self.hot_map_e
            + self.dsnu_e * self._pixel_normals(Stream.DARK_OFFSETS)
        )

    @cached_property
    def response(self) -> Array:
        """Each pixel's sensitivity, about 1."""
        return 1 + self.prnu * self._pixel_normals(Stream.SENSITIVITY)

    def _pixel_normals(self, stream: Stream) -> Array:
        return self.grid.rng(stream).standard_normal(self.grid.shape, np.float32)

    def dark_level_dn(self, iso: int) -> Array:
        """(H, W): what endless darks would average to, before rounding.

        Digital gain is included. Dark current and the other digital steps are not.
        """
        level_dn, digital_gain = self.analog_offset_dn(iso), self.digital_gain(iso)
        if digital_gain == 1:
            return level_dn
        black_dn = self.levels(iso).stated_black_dn
        return np.asarray(black_dn + digital_gain * (level_dn - black_dn))

    def analog_offset_dn(self, iso: int) -> Array:
        """(H, W): black and the fixed pattern, as they reach the ADC."""
        period = len(self.pattern)
        by_position_dn = 0.1 * np.sin(np.arange(period**2)).reshape(period, period)
        black_dn = tile_over(self.levels(iso).black_dn + by_position_dn, self.grid.shape)
        return black_dn + self.gain_dn_per_e(self.analog_iso(iso)) * self._fixed_e

    def dark_current_e_per_s(self, temperature_c: float | None = None) -> Array | float:
        """(H, W) from all the traits together, or 0 for a camera without dark current."""
        if temperature_c is None:
            temperature_c = ROOM_TEMPERATURE_C
        return sum(trait.dark_current_e_per_s(self.grid, temperature_c) for trait in self.traits)

    def amplify(self, electrons: Array, iso: int) -> Array:
        """The signal in DN that the amplifier makes of these electrons, before digital gain."""
        signal_dn = self.gain_dn_per_e(self.analog_iso(iso)) * electrons
        for trait in self.traits:
            signal_dn = trait.bend(signal_dn, self.levels(iso))
        return signal_dn

    def electrons(self, reflectance: Array, lux: float, seconds: float, f_number: float) -> Array:
        """(H, W) mean electrons from a scene of (H, W, 3) linear sRGB reflectances."""
        to_camera = camera_from_srgb(WHITE_BALANCE, COLOR_MATRIX).astype(np.float32)
        exposure = self.green_e_per_lux_s * lux * seconds / f_number**2
        return mosaic_of(reflectance @ to_camera.T, self.pattern) * np.float32(exposure)

    def capture(
        self,
        electrons: Array | float,
        iso: int,
        rng: np.random.Generator,
        exposure_s: float = 1.0,
        f_number: float = 2.0,
        temperature_c: float | None = None,
    ) -> Frame:
        """Take one simulated frame.

        Parameters
        ----------
        electrons : float or (H, W) array
            The mean electrons that the light frees in each pixel over the whole exposure, behind
            a lens without shading. 0 gives a dark frame.
        iso : int
            Sets the gain.
        rng : numpy.random.Generator
            The source of this frame's noise.
        exposure_s : float
            Dark current grows with it. The light doesn't: `electrons` is already its total.
        f_number : float
            Is only recorded in the frame.
        temperature_c : float, optional
            The sensor's temperature. Without it the sensor is at 20 C, and the frame states none.

        Returns
        -------
        Frame
            The (H, W) uint16 mosaic, with the levels and settings that its file would state.

        Raises
        ------
        InputError
            If the light is negative, not finite or of another shape, or a setting is out of range.

        Examples
        --------
        At 1 DN per electron, 100 electrons lie 100 DN above the black of 512:

        >>> camera = ss.SimulatedCamera(width=128, height=96)
        >>> flat = camera.capture(100.0, iso=400, rng=np.random.default_rng(0))
        >>> flat.mosaic.shape, round(flat.mosaic.mean())
        ((96, 128), 612)
        """
        check_whole("iso", iso, low=1)
        check_number("exposure_s", exposure_s)
        check_positive("f_number", f_number)
        check_temperature("temperature_c", temperature_c)
        if not isinstance(rng, np.random.Generator):
            raise InputError(f"rng is {rng!r}. Expected one like np.random.default_rng(0).")
        mosaic = expose(self, electrons, iso, rng, exposure_s, temperature_c)
        levels = self.levels(iso)
        colour = self.pattern != MONO
        return Frame(
            mosaic=mosaic,
            cfa=self.pattern,
            white_dn=levels.stated_white_dn,
            black_dn=np.full((len(self.pattern),) * 2, float(levels.stated_black_dn)),
            iso=iso,
            exposure_s=exposure_s,
            f_number=f_number,
            temperature_c=temperature_c,
            white_balance=WHITE_BALANCE if colour else None,
            color_matrix=COLOR_MATRIX if colour else None,
            camera=SIMULATED,
        )

    def truth(self, isos: tuple[int, ...]) -> dict[str, Any]:
        """The parameters and traits, and for each ISO what a perfect calibration would report."""
        return truth_of(self, isos)
