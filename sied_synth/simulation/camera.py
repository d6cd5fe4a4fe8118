"""Photons to digital numbers, one physical step at a time, in plain NumPy."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.cfa import MONO, Cfa, cfa_name, mosaic_of, parse_cfa, tile_over
from sied_synth.frames.colour import camera_from_srgb
from sied_synth.frames.frame import Frame, Matrix, Triple

NAME = "Simulated camera"
WHITE_BALANCE: Triple = (2.0, 1.0, 1.6)
COLOR_MATRIX: Matrix = ((1.7, -0.55, -0.15), (-0.2, 1.55, -0.35), (0.0, -0.5, 1.5))


@dataclass(frozen=True)
class SimulatedCamera:
    """Noise in electrons arises before the amplifier, and noise in DN after it."""

    width: int = 960
    height: int = 640
    cfa: str = "RGGB"
    bit_depth: int = 14
    black_dn: float = 512.0
    gain_at_iso_100: float = 0.25
    """DN per electron."""
    read_e: float = 3.6
    switch_iso: int | None = 2000
    """From this ISO up, conversion gain is higher, and noise in electrons falls to..."""
    switched_share: float = 0.38
    converter_dn: float = 0.9
    tail_dof: float | None = 10.0
    """Read noise is Student's t with these degrees of freedom, or Gaussian for None."""
    row_share: float = 0.14
    """This and the next two are sigmas, as shares of the pixel noise's."""
    column_share: float = 0.03
    offset_share: float = 0.005
    shading_e: float = 0.6
    dsnu_e: float = 0.2
    hot_share: float = 2e-4
    hot_e: float = 60.0
    prnu: float = 0.005
    green_e_per_lux_s: float = 13_000.0
    """From a white surface at f/1."""
    seed: int = 0

    @cached_property
    def pattern(self) -> Cfa:
        return parse_cfa(self.cfa)

    @property
    def white_dn(self) -> int:
        return (1 << self.bit_depth) - 1

    def gain_dn_per_e(self, iso: int) -> float:
        return self.gain_at_iso_100 * iso / 100

    def pixel_sigma_dn(self, iso: int) -> float:
        switched = self.switch_iso is not None and iso >= self.switch_iso
        read_e = self.read_e * (self.switched_share if switched else 1)
        return float(np.hypot(read_e * self.gain_dn_per_e(iso), self.converter_dn))

    def row_sigma_dn(self, iso: int) -> float:
        return self.row_share * self.pixel_sigma_dn(iso)

    def read_sigma_dn(self, iso: int) -> float:
        """A dark pixel's temporal noise, with the rounding's 1/12, which holds above 0.5 DN."""
        pixel = self.pixel_sigma_dn(iso) ** 2 * (1 + self.column_share**2)
        return float(np.sqrt(pixel + self.row_sigma_dn(iso) ** 2 + 1 / 12))

    @cached_property
    def shading_map_e(self) -> Array:
        """A glow in one corner, over a tilt."""
        y, x = np.ogrid[0 : 1 : self.height * 1j, 0 : 1 : self.width * 1j]
        glow = np.exp(-((x - 1) ** 2 + y**2) / 0.08) + 0.4 * (y - x)
        return np.asarray(self.shading_e * (glow - glow.mean()), np.float32)

    @cached_property
    def hot_map_e(self) -> Array:
        rng = np.random.default_rng([self.seed, 1])
        hot = np.zeros(self.height * self.width, np.float32)
        where = rng.choice(hot.size, round(self.hot_share * hot.size), replace=False)
        hot[where] = self.hot_e * (0.5 + rng.exponential(0.5, len(where)))
        return hot.reshape(self.height, self.width)

    @cached_property
    def _fixed_e(self) -> Array:
        return np.asarray(
            self.shading_map_e + self.hot_map_e + self.dsnu_e * self._pixel_normals(2)
        )

    @cached_property
    def response(self) -> Array:
        """Each pixel's sensitivity, about 1."""
        return 1 + self.prnu * self._pixel_normals(3)

    def _pixel_normals(self, stream: int) -> Array:
        rng = np.random.default_rng([self.seed, stream])
        return rng.standard_normal((self.height, self.width), np.float32)

    def dark_level_dn(self, iso: int) -> Array:
        """(H, W): what endless darks would average to, before rounding."""
        period = len(self.pattern)
        tile = self.black_dn + 0.1 * np.sin(np.arange(period**2)).reshape(period, period)
        return tile_over(tile, self._fixed_e.shape) + self.gain_dn_per_e(iso) * self._fixed_e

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
    ) -> Frame:
        shape, sigma = (self.height, self.width), self.pixel_sigma_dn(iso)
        level = self.dark_level_dn(iso)
        if np.any(electrons):
            level += self.gain_dn_per_e(iso) * rng.poisson(electrons * self.response)
        if self.tail_dof is None:
            level += sigma * rng.standard_normal(shape, np.float32)
        else:
            level += sigma * np.sqrt(1 - 2 / self.tail_dof) * rng.standard_t(self.tail_dof, shape)
        level += rng.normal(0, self.row_sigma_dn(iso), (self.height, 1))
        level += rng.normal(0, self.column_share * sigma, self.width)
        level += rng.normal(0, self.offset_share * sigma)
        colour = self.pattern != MONO
        return Frame(
            mosaic=np.rint(level).clip(0, self.white_dn).astype(np.uint16),
            cfa=self.pattern,
            white_dn=self.white_dn,
            black_dn=np.full((len(self.pattern),) * 2, float(round(self.black_dn))),
            iso=iso,
            exposure_s=exposure_s,
            f_number=f_number,
            white_balance=WHITE_BALANCE if colour else None,
            color_matrix=COLOR_MATRIX if colour else None,
            camera=NAME,
        )

    def truth(self, isos: tuple[int, ...]) -> dict[str, Any]:
        """The parameters, and for each ISO what a perfect calibration would report."""
        return asdict(self) | {
            "cfa": cfa_name(self.pattern),
            "isos": [
                {
                    "iso": iso,
                    "gain_dn_per_e": self.gain_dn_per_e(iso),
                    "black_dn": float(self.dark_level_dn(iso).mean()),
                    "read_sigma_dn": self.read_sigma_dn(iso),
                    "row_sigma_dn": self.row_sigma_dn(iso),
                }
                for iso in isos
            ],
        }
