"""Traits that add electrons without light. These have shot noise, as the light's do."""

from dataclasses import dataclass, field

import numpy as np

from sied_synth.compiled import Array
from sied_synth.simulation.checks import check_number, check_positive
from sied_synth.simulation.stages import ROOM_TEMPERATURE_C, PixelGrid, Stream, Trait


@dataclass(frozen=True)
class DarkSource(Trait):
    """What the sources of dark current share: a rate that doubles with temperature."""

    rate_e_per_s: float
    """At room temperature."""
    doubling_c: float = field(default=6.0, kw_only=True)
    """The rate doubles whenever the sensor gets this much warmer."""

    def __post_init__(self) -> None:
        check_number(f"{type(self).__name__}.rate_e_per_s", self.rate_e_per_s)
        check_number(f"{type(self).__name__}.doubling_c", self.doubling_c, low=1)

    def rate_at(self, temperature_c: float) -> float:
        """`rate_e_per_s` at another temperature."""
        doublings = (temperature_c - ROOM_TEMPERATURE_C) / self.doubling_c
        return float(self.rate_e_per_s * 2**doublings)


@dataclass(frozen=True)
class DarkCurrent(DarkSource):
    """Heat frees electrons in every pixel, each at a rate of its own, around a mean."""

    rate_e_per_s: float = 0.5
    spread: float = 0.4
    """The sigma of the logarithm of the pixels' rates."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("DarkCurrent.spread", self.spread)

    def dark_current_e_per_s(self, grid: PixelGrid, temperature_c: float) -> Array:
        log_mean = -(self.spread**2) / 2  # gives the log-normal distribution a mean of 1
        relative = grid.rng(Stream.DARK_CURRENT).lognormal(log_mean, self.spread, grid.shape)
        return self.rate_at(temperature_c) * relative


@dataclass(frozen=True)
class WarmPixels(DarkSource):
    """A few pixels have a large dark current: from half to one and a half times the rate."""

    rate_e_per_s: float = 15.0
    share: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("WarmPixels.share", self.share, high=1)

    def pixels(self, grid: PixelGrid) -> Array:
        """(H, W) bool: the warm pixels."""
        return grid.scattered(self.share, Stream.WARM_PIXELS)

    def dark_current_e_per_s(self, grid: PixelGrid, temperature_c: float) -> Array:
        warm = self.pixels(grid)
        relative = np.zeros(grid.shape)
        relative[warm] = grid.rng(Stream.WARM_PIXEL_RATES).uniform(0.5, 1.5, warm.sum())
        return self.rate_at(temperature_c) * relative


@dataclass(frozen=True)
class AmplifierGlow(DarkSource):
    """An amplifier by the top left corner adds dark current, at the full rate in that corner."""

    rate_e_per_s: float = 6.0
    reach: float = 0.25
    """The sigma of the glow's Gaussian shape, as a share of the frame's width and height."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("AmplifierGlow.reach", self.reach)

    def dark_current_e_per_s(self, grid: PixelGrid, temperature_c: float) -> Array:
        down, across = (
            np.exp(-0.5 * (np.linspace(0, 1, length) / self.reach) ** 2) for length in grid.shape
        )
        return np.asarray(self.rate_at(temperature_c) * np.outer(down, across))
