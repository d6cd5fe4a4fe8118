"""The settings at which a camera's calibration frames are shot."""

from dataclasses import dataclass

from sied_synth.simulation.checks import as_tuple, check_positive, check_temperature, check_whole


@dataclass(frozen=True)
class ShootingPlan:
    """What a careful user of one camera would shoot. Darks are shot at every combination."""

    isos: tuple[int, ...] = (100, 400, 1600, 2000, 6400, 25600)
    """Scenes are shot at the first."""
    dark_times_s: tuple[float, ...] = (1.0,)
    temperatures_c: tuple[float | None, ...] = (None,)
    """All but the darks are shot at the first. None is room temperature, left unstated."""
    flat_levels: tuple[float, ...] = (0.03, 0.12, 0.3, 0.55)
    """As shares of the range from black to saturation."""

    def __post_init__(self) -> None:
        for iso in as_tuple("isos", self.isos):
            check_whole("An ISO", iso, low=1)
        for seconds in as_tuple("dark_times_s", self.dark_times_s):
            check_positive("A dark's exposure time", seconds)
        for temperature_c in as_tuple("temperatures_c", self.temperatures_c):
            check_temperature("A temperature", temperature_c)
        for level in as_tuple("flat_levels", self.flat_levels):
            check_positive("A flat's level", level)
