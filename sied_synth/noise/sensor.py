"""The sensor at one ISO: a calibrated one, or one between two of them."""

import bisect
import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_tile, tile_means, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.noise.planes import NOTHING, Plane, less_pattern, pattern_mean, plane
from sied_synth.noise.profile import Bank, IsoProfile, Profile
from sied_synth.noise.rounding import ROUNDING_VARIANCE
from sied_synth.storage.files import relative_to


@dataclass(frozen=True)
class Sensor:
    """Sigmas are in DN before rounding, and tiles are (p, p) from the sensor's corner."""

    iso: int
    gain_dn_per_e: float
    black_dn: Array
    analog_black_dn: Array
    pixel_sigma_dn: float
    row_sigma_dn: float
    column_sigma_dn: float
    fixed_sigma_dn: float
    fixed: tuple[tuple[Array, float], ...]
    """Up to two fixed patterns, with the weights of their sum."""
    nearest: IsoProfile
    bank: Bank
    served: bool = True
    """False where the values are only estimates from the nearest ISO, good for a source alone."""

    @property
    def analog_variance_dn2(self) -> float:
        return self.pixel_sigma_dn**2 + self.row_sigma_dn**2 + self.column_sigma_dn**2

    @property
    def read_variance_dn2(self) -> float:
        """All temporal noise but shot noise, of a pixel that has light enough to dither it."""
        return self.analog_variance_dn2 + ROUNDING_VARIANCE

    @cached_property
    def mean_black_dn(self) -> float:
        return float(self.black_dn.sum() / self.black_dn.size)

    def patterns_under(self, frame: Frame) -> tuple[Plane, Plane]:
        if frame.tile_step == 1:
            planes = [plane(array, weight, frame.origin) for array, weight in self.fixed]
        else:
            planes = [plane(frame.window(array), weight) for array, weight in self.fixed]
        first, second, *_ = *planes, NOTHING, NOTHING
        return first, second

    def black_under(self, frame: Frame, offset_dn: Array | float = 0.0) -> Array:
        """(p, W) float32: black before rounding, in the frame's CFA phase."""
        tile = shift_tile(self.analog_black_dn + offset_dn, *frame.origin).astype(np.float32)
        return np.ascontiguousarray(tile_over(tile, (frame.period, frame.size[0])))

    def signal(self, frame: Frame, scale: float = 1.0) -> Array:
        """(H, W) float32: the mosaic less black and the fixed pattern, negatives kept."""
        out, patterns = np.empty(frame.mosaic.shape, np.float32), self.patterns_under(frame)
        less_pattern(plane(frame.mosaic), self.black_under(frame), patterns, np.float32(scale), out)
        return out

    def expo_dn(self, frame: Frame) -> float:
        """The paper's Expo: the mean over whole CFA tiles, without black, negatives kept."""
        level = tile_means(frame.mosaic, frame.period).mean() - self.analog_black_dn.mean()
        if frame.size != frame.sensor_size:  # over the whole sensor the pattern's mean is 0
            for pattern, weight in self.fixed:
                level -= pattern_mean(plane(frame.window(pattern), weight), frame.mosaic.shape)
        return float(level)

    def expo_error_dn(self, frame: Frame) -> float:
        """The standard error of `expo_dn` for a dim real frame, which has an offset of its own."""
        width, height = frame.size
        offset = self.nearest.offset_sigma_dn**2 * (1 + 1 / self.nearest.darks)
        lines = self.row_sigma_dn**2 / height + self.column_sigma_dn**2 / width
        unknown_black = 0.0 if self.served else 0.25 * self.read_variance_dn2
        pixels = self.read_variance_dn2 / frame.mosaic.size
        return float(np.sqrt(offset + lines + pixels + unknown_black))

    def without_pattern(self, black_dn: Array) -> "Sensor":
        """For a picture that this sensor didn't take, laid on a plain black."""
        return replace(self, black_dn=black_dn, analog_black_dn=black_dn, fixed=())

    def with_black(self, frame: Frame) -> Frame:
        """The frame with the measured black in place of the one that it states."""
        return replace(frame, black_dn=shift_tile(self.black_dn, *frame.origin))


def served_ranges(profile: Profile) -> list[tuple[int, int]]:
    """The ISO ranges, ends included, that noise can be made for."""
    closed = {gap.above for gap in profile.document.closed_gaps}
    ranges: list[tuple[int, int]] = []
    for entry in profile.isos:
        low = ranges.pop()[0] if ranges and entry.iso not in closed else entry.iso
        ranges.append((low, entry.iso))
    return ranges


def describe_ranges(ranges: list[tuple[int, int]]) -> str:
    return ", ".join(f"{low}-{high}" if low < high else str(low) for low, high in ranges)


def not_covered(profile: Profile, wanted: object) -> InputError:
    return InputError(
        f"The profile doesn't cover ISO {wanted}: it serves ISO "
        f"{describe_ranges(served_ranges(profile))}. Choose one of those, or shoot darks at "
        f"ISO {wanted} and calibrate again."
    )


def need_gain(profile: Profile, scenes: Path | None = None) -> None:
    if any(entry.gain_dn_per_e is None for entry in profile.isos):
        folder = profile.path or Path("profile")
        darks = relative_to(folder / profile.document.darkframes, Path())
        words = ["--darkframes", darks, *(["--scenes", str(scenes)] if scenes else [])]
        raise InputError(
            f"{folder} has no gain, which darks alone don't give. With flat pairs in flats/, or "
            "else from scenes, this fills it in: sied-synth calibrate "
            + shlex.join([*words, "--out", str(folder)])
        )


def sensor_at(profile: Profile, iso: int) -> Sensor:
    """The sensor at an ISO that the profile serves."""
    sensor = sensor_near(profile, iso)
    if not sensor.served:
        raise not_covered(profile, iso)
    return sensor


def sensor_of(profile: Profile, frame: Frame) -> Sensor:
    """The sensor as it took a frame, estimated if the profile doesn't serve the frame's ISO."""
    profile.check_camera(frame)
    sensor = sensor_near(profile, frame.need_iso())
    if sensor.served or frame.black_dn is None:
        return sensor
    stated = shift_tile(frame.black_dn, -frame.origin[0], -frame.origin[1])
    if not stated.any() or abs(stated - sensor.black_dn).max() < 8:
        return sensor
    return sensor.without_pattern(stated)  # some cameras move black with the ISO


def sensor_near(profile: Profile, iso: int) -> Sensor:
    """As `sensor_at`, with an estimate where the ISO is not served."""
    need_gain(profile)
    nearest = min(profile.isos, key=lambda entry: abs(math.log(entry.iso / iso)))
    for low, high in served_ranges(profile):
        if low < iso < high and iso != nearest.iso:
            return _between(
                profile, [e for e in profile.isos if low <= e.iso <= high], nearest, iso
            )
    assert nearest.gain_dn_per_e
    ratio, period, bank = iso / nearest.iso, len(profile.camera.pattern), profile.banks[nearest.iso]
    louder = max(ratio, 1)
    return Sensor(
        iso=iso,
        gain_dn_per_e=nearest.gain_dn_per_e * ratio,
        black_dn=np.reshape(nearest.black_dn, (period, period)),
        analog_black_dn=np.reshape(nearest.analog.black_dn, (period, period)),
        pixel_sigma_dn=nearest.analog.pixel_sigma_dn * louder,
        row_sigma_dn=nearest.analog.row_sigma_dn * louder,
        column_sigma_dn=nearest.analog.column_sigma_dn * louder,
        fixed_sigma_dn=nearest.fixed_sigma_dn * ratio,
        fixed=((bank.fixed, ratio),),
        nearest=nearest,
        bank=bank,
        served=iso == nearest.iso,
    )


def _between(profile: Profile, run: list[IsoProfile], nearest: IsoProfile, iso: int) -> Sensor:
    """Interpolate within `run`, the calibrated ISOs that no switch divides."""
    index = bisect.bisect([entry.iso for entry in run], iso)
    below, above = run[index - 1], run[index]
    # A pattern is an amplified part plus a constant one, so it is linear in ISO.
    share = (iso - below.iso) / (above.iso - below.iso)
    period = len(profile.camera.pattern)

    def tile(low: list[float], high: list[float]) -> Array:
        return np.reshape((1 - share) * np.array(low) + share * np.array(high), (period, period))

    along = math.log(iso / below.iso) / math.log(above.iso / below.iso)
    per_iso = [(entry.gain_dn_per_e or 0) / entry.iso for entry in (below, above)]
    pixel, row, column, fixed = np.sqrt(_variances(tuple(map(_sigmas, run)))(iso**2)).tolist()
    return Sensor(
        iso=iso,
        gain_dn_per_e=iso * float((1 - along) * per_iso[0] + along * per_iso[1]),
        black_dn=tile(below.black_dn, above.black_dn),
        analog_black_dn=tile(below.analog.black_dn, above.analog.black_dn),
        pixel_sigma_dn=pixel,
        row_sigma_dn=row,
        column_sigma_dn=column,
        fixed_sigma_dn=fixed,
        fixed=(
            (profile.banks[below.iso].fixed, 1 - share),
            (profile.banks[above.iso].fixed, share),
        ),
        nearest=nearest,
        bank=profile.banks[nearest.iso],
    )


def _sigmas(entry: IsoProfile) -> tuple[float, ...]:
    analog = entry.analog
    lines = analog.row_sigma_dn, analog.column_sigma_dn
    return entry.iso, analog.pixel_sigma_dn, *lines, entry.fixed_sigma_dn


@lru_cache(maxsize=16)
def _variances(rows: tuple[tuple[float, ...], ...]) -> Callable[[float], Array]:
    """Variance is an amplified part plus a constant one too: nearly linear in ISO^2."""
    from scipy.interpolate import PchipInterpolator  # slow to import, and often not needed

    squares = np.square(rows)
    curve = PchipInterpolator(squares[:, 0], squares[:, 1:])
    return lambda iso_squared: np.asarray(curve(iso_squared)).clip(0)
