"""Are synthetic frames like a simulated camera's own captures of the same dim light?

"Real" here means captured by the simulated camera, and "synthetic" means made by `ss.darken` from
a well-exposed capture. The product is reached only through `ss.calibrate` and `ss.darken`.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import sied_synth as ss
from sied_synth.simulation import traits

MEAN_ELECTRONS = (0.15, 1.5, 15.0)

# What the project promises of a synthetic frame.
LEVEL_TOLERANCE = 0.02
LEVEL_STANDARD_ERRORS = 4  # in very dim light, 2% is less than black is known to
VARIANCE_TOLERANCE = 0.04
CORRELATION_TOLERANCE = 0.02
HISTOGRAM_TOLERANCE = 0.02

# As shares of the range. The dimmest shows the gain and the steps in the shadows, and the
# overexposed one shows saturation.
FLAT_LEVELS = (0.005, 0.02, 0.08, 0.25, 0.55, 1.6)
SOURCE_LEVEL = 0.25  # leaves the scene's highlights under saturation
SOURCE_EXPOSURE_S = 0.1
SCENE_CONTRAST = 0.2  # the sigma of the light's logarithm
SPECIAL_PIXELS = (traits.FocusRows, traits.NoisyPixels, traits.WarmPixels)

# Each kind of frame is drawn from random numbers of its own.
DARKS, FLATS, SOURCES, REAL, OTHER_REAL, SCENE = range(100, 106)


@dataclass(frozen=True)
class Likeness:
    """The worst figure of each kind, with where it was found. All are 0 for a perfect match."""

    name: str
    iso: int
    mean_e: float
    level_error: float
    """The difference in mean, over the light's true signal."""
    level_allowed: float
    level_in: str
    variance_error: float
    """The ratio of temporal variances, less 1."""
    variance_in: str
    correlation_error: float
    correlation_at: str
    histogram_excess: float
    """Total variation between a synthetic and a real frame, less that between two real ones."""

    HEADER = (
        f"{'camera':<18}{'ISO':>6}{'e':>6}  {'level (allowed)':<27}{'variance':<22}"
        f"{'correlation':<18}{'histogram':<11}verdict"
    )

    @property
    def failures(self) -> list[str]:
        """The figures that are out of tolerance. One that is not a number is out."""
        within = {
            "level": abs(self.level_error) <= self.level_allowed,
            "variance": abs(self.variance_error) <= VARIANCE_TOLERANCE,
            "correlation": abs(self.correlation_error) <= CORRELATION_TOLERANCE,
            "histogram": self.histogram_excess <= HISTOGRAM_TOLERANCE,
        }
        return [figure for figure, passed in within.items() if not passed]

    def row(self) -> str:
        """One line of a table under `HEADER`."""
        level = f"{self.level_error:+.1%} ({self.level_allowed:.1%}) {self.level_in}"
        variance = f"{self.variance_error:+.1%} {self.variance_in}"
        correlation = f"{self.correlation_error:+.3f} {self.correlation_at}"
        verdict = "fails " + ", ".join(self.failures) if self.failures else "passes"
        return (
            f"{self.name:<18}{self.iso:>6}{self.mean_e:>6g}  {level:<27}{variance:<22}"
            f"{correlation:<18}{self.histogram_excess:<+11.3f}{verdict}"
        )


def table(results: list[Likeness]) -> str:
    return "\n".join([Likeness.HEADER, *(result.row() for result in results)])


@dataclass(frozen=True)
class Case:
    """A camera, how it is calibrated, and where synthetic frames are compared with real ones."""

    name: str
    camera: ss.SimulatedCamera
    calibrated_isos: tuple[int, ...]
    compared_isos: tuple[int, ...]
    frames: int = 12
    """Real frames, and synthetic ones, in each comparison."""
    darks: int = 8
    """For each ISO, time and temperature."""
    dark_times_s: tuple[float, ...] = (1.0,)
    dark_temperatures_c: tuple[float | None, ...] = (None,)
    exposure_s: float = 1.0
    """Of the dim frames."""
    temperature_c: float | None = None
    """Of all frames but the darks."""


@dataclass(frozen=True)
class Statistics:
    """All that is compared of a stack of frames of one light."""

    mean_dn: dict[str, float]
    """By region."""
    variance_dn2: dict[str, float]
    """Each pixel's variance over time, averaged by region."""
    correlation: dict[str, float]
    """Of the temporal noise, by direction and distance."""
    histograms: np.ndarray
    """(frames, values), each summing to 1."""


class Trial:
    """One case's frames and profile. Each is made once, when it is first needed."""

    def __init__(self, case: Case, folder: Path):
        self.case, self.camera, self.folder = case, case.camera, folder
        self._real: dict[tuple[int, float], Statistics] = {}

    def synthetic_against_real(self) -> list[Likeness]:
        """Raises InputError where the product refuses the camera or an ISO."""
        return [
            self.compare(self.synthetic_frames(iso, mean_e), iso, mean_e)
            for iso, mean_e in product(self.case.compared_isos, MEAN_ELECTRONS)
        ]

    def real_against_real(self, iso: int, mean_e: float) -> Likeness:
        """What a perfect model would score, but for the error of its calibration."""
        return self.compare(self.real_frames(iso, mean_e, OTHER_REAL), iso, mean_e)

    # The frames

    @cached_property
    def scene(self) -> np.ndarray:
        """(H, W) with mean 1. Its texture is fine, so every region has much the same light."""
        height, width = self.camera.grid.shape
        coarse = self._rng(SCENE).standard_normal((height // 8, width // 8))
        blobs = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        light = np.exp(SCENE_CONTRAST * blobs / blobs.std())
        return light / light.mean()

    @cached_property
    def profile(self) -> ss.Profile:
        self._shoot_darks()
        self._shoot_flats()
        return ss.calibrate(
            self.folder / "darkframes", self.folder / "flats", out=self.folder / "profile"
        )

    def _shoot_darks(self) -> None:
        case, rng = self.case, self._rng(DARKS)
        settings = product(
            case.calibrated_isos, case.dark_times_s, case.dark_temperatures_c, range(case.darks)
        )
        for index, (iso, seconds, temperature_c, _) in enumerate(settings):
            dark = self.camera.capture(0, iso, rng, seconds, temperature_c=temperature_c)
            ss.write_dng(dark, self.folder / "darkframes" / f"{index}.dng")

    def _shoot_flats(self) -> None:
        """Pairs under uneven light, at the lowest ISO and at the highest."""
        case, rng = self.case, self._rng(FLATS)
        height, width = self.camera.grid.shape
        uneven = np.outer(np.linspace(0.8, 1, height), np.linspace(1, 0.85, width))
        isos = sorted({min(case.calibrated_isos), max(case.calibrated_isos)})
        for index, (iso, level, _) in enumerate(product(isos, FLAT_LEVELS, range(2))):
            light_e = level * self._full_well_e(iso) * uneven
            flat = self.camera.capture(light_e, iso, rng, level, temperature_c=case.temperature_c)
            ss.write_dng(flat, self.folder / "flats" / f"{index}.dng")

    @property
    def _source_iso(self) -> int:
        return min(self.case.calibrated_isos)

    @property
    def _source_e(self) -> float:
        return SOURCE_LEVEL * self._full_well_e(self._source_iso)

    @cached_property
    def _sources(self) -> list[ss.Frame]:
        """A fresh one for each synthetic frame, or the source's noise would count as fixed."""
        rng, light_e = self._rng(SOURCES), self._source_e * self.scene
        settings = {"exposure_s": SOURCE_EXPOSURE_S, "temperature_c": self.case.temperature_c}
        return [
            self.camera.capture(light_e, self._source_iso, rng, **settings)
            for _ in range(self.case.frames)
        ]

    def darkened(self, iso: int, mean_e: float) -> list[ss.Frame]:
        """Each source, darkened by the product to this ISO and light."""
        scale = self._signal_dn(mean_e, iso) / self._signal_dn(self._source_e, self._source_iso)
        settings = {}
        if np.any(self.camera.dark_current_e_per_s()):
            settings = self._dim_settings
        seeds = self._rng(SOURCES, iso, round(1000 * mean_e)).integers(2**31, size=self.case.frames)
        return [
            ss.darken(source, self.profile, scale, iso=iso, seed=int(seed), **settings)
            for source, seed in zip(self._sources, seeds, strict=True)
        ]

    def synthetic_frames(self, iso: int, mean_e: float) -> np.ndarray:
        """(frames, H, W) in DN."""
        return np.array([frame.mosaic for frame in self.darkened(iso, mean_e)])

    def real_frames(self, iso: int, mean_e: float, stream: int = REAL) -> np.ndarray:
        """(frames, H, W) in DN."""
        rng, light_e = self._rng(stream, iso, round(1000 * mean_e)), mean_e * self.scene
        return np.array(
            [
                self.camera.capture(light_e, iso, rng, **self._dim_settings).mosaic
                for _ in range(self.case.frames)
            ]
        )

    @property
    def _dim_settings(self) -> dict[str, float | None]:
        return {"exposure_s": self.case.exposure_s, "temperature_c": self.case.temperature_c}

    def _signal_dn(self, mean_e: float, iso: int) -> float:
        """The scene's true mean signal: the gain times `mean_e`, unless the curve is bent."""
        analog_dn = self.camera.amplify(mean_e * self.scene, iso)
        return float(self.camera.digital_gain(iso) * analog_dn.mean())

    def _full_well_e(self, iso: int) -> float:
        levels = self.camera.levels(iso)
        return (levels.saturation_dn - levels.black_dn) / self.camera.gain_dn_per_e(iso)

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.camera.seed, *keys])

    # The comparison

    @cached_property
    def _picture(self) -> tuple[slice, slice]:
        """All of a frame but its junk columns."""
        junk = sum(t.count for t in self.camera.traits if isinstance(t, traits.JunkColumns))
        return np.s_[:, : self.camera.width - junk]

    @cached_property
    def colours(self) -> dict[str, np.ndarray]:
        """A mask of the picture for each colour."""
        index = self.camera.grid.by_colour(0, 1, 2)[self._picture]
        if self.camera.cfa == "mono":
            return {"grey": index == 1}
        return {"red": index == 0, "green": index == 1, "blue": index == 2}

    @cached_property
    def regions(self) -> dict[str, np.ndarray]:
        """Masks for the colours, the middle and top left ninths, and any special pixels."""
        height, width = self.scene[self._picture].shape
        third_down, third_across = np.arange(height) * 3 // height, np.arange(width) * 3 // width
        special = {
            type(trait).__name__: trait.pixels(self.camera.grid)[self._picture]
            for trait in self.camera.traits
            if isinstance(trait, SPECIAL_PIXELS)
        }
        return {
            **self.colours,
            "centre": np.outer(third_down == 1, third_across == 1),
            "corner": np.outer(third_down == 0, third_across == 0),
            **special,
        }

    def measure(self, frames: np.ndarray) -> Statistics:
        frames = frames[:, *self._picture]
        mean_dn = frames.mean(axis=0)
        noise_dn = np.subtract(frames, mean_dn, dtype=np.float32)
        squares = _sum_over_time(noise_dn, noise_dn)
        correlation = {}
        for lag in sorted({1, len(self.camera.pattern)}):
            across = _sum_over_time(noise_dn[:, :, lag:], noise_dn[:, :, :-lag])
            down = _sum_over_time(noise_dn[:, lag:], noise_dn[:, :-lag])
            correlation[f"{lag} across"] = across.mean() / squares.mean()
            correlation[f"{lag} down"] = down.mean() / squares.mean()
        variance_dn2 = squares / (len(frames) - 1)
        counts = [np.bincount(f.ravel(), minlength=self.camera.white_dn + 1) for f in frames]
        return Statistics(
            mean_dn={name: mean_dn[mask].mean() for name, mask in self.colours.items()},
            variance_dn2={name: variance_dn2[mask].mean() for name, mask in self.regions.items()},
            correlation=correlation,
            histograms=np.array(counts) / mean_dn.size,
        )

    def compare(self, frames: np.ndarray, iso: int, mean_e: float) -> Likeness:
        """Judge (frames, H, W) against as many real frames of the scene at this ISO and light."""
        if (iso, mean_e) not in self._real:
            self._real[iso, mean_e] = self.measure(self.real_frames(iso, mean_e))
        real, judged = self._real[iso, mean_e], self.measure(frames)

        signal_dn = self._signal_dn(mean_e, iso)
        level, allowed = {}, {}
        for colour in self.colours:
            level[colour] = (judged.mean_dn[colour] - real.mean_dn[colour]) / signal_dn
            standard_error = self._level_standard_error_dn(real, colour, iso) / signal_dn
            allowed[colour] = max(LEVEL_TOLERANCE, LEVEL_STANDARD_ERRORS * standard_error)
        variance = {
            region: judged.variance_dn2[region] / real.variance_dn2[region] - 1
            for region in self.regions
        }
        correlation = {
            lag: judged.correlation[lag] - real.correlation[lag] for lag in real.correlation
        }
        another_real = np.roll(real.histograms, 1, axis=0)
        excess = _total_variation(judged.histograms, real.histograms) - _total_variation(
            another_real, real.histograms
        )

        colour = _worst({colour: level[colour] / allowed[colour] for colour in level})
        region, lag = _worst(variance), _worst(correlation)
        return Likeness(
            name=self.case.name,
            iso=iso,
            mean_e=mean_e,
            level_error=float(level[colour]),
            level_allowed=float(allowed[colour]),
            level_in=colour,
            variance_error=float(variance[region]),
            variance_in=region,
            correlation_error=float(correlation[lag]),
            correlation_at=lag,
            histogram_excess=excess,
        )

    def _level_standard_error_dn(self, real: Statistics, colour: str, iso: int) -> float:
        """Of the difference between two stacks' means, one of which rests on a calibrated black.

        One frame's mean varies by its pixels', rows' and columns' noise, each over their number,
        and by the frame's offset. That error enters through the real frames, through the
        synthetic ones, and through the darks that black was measured from.
        """
        camera, mask = self.camera, self.colours[colour]
        sigma_dn = camera.pixel_sigma_dn(iso)
        shared = (
            camera.row_sigma_dn(iso) ** 2 / mask.any(axis=1).sum()
            + (camera.column_share * sigma_dn) ** 2 / mask.any(axis=0).sum()
            + (camera.offset_share * sigma_dn) ** 2
        )
        of_a_dim_frame = real.variance_dn2[colour] / mask.sum() + shared
        of_a_dark = camera.read_sigma_dn(iso) ** 2 / mask.sum() + shared
        return float(np.sqrt(2 * of_a_dim_frame / self.case.frames + of_a_dark / self.case.darks))


def _sum_over_time(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(H, W): the products of two stacks, summed over their frames."""
    return np.einsum("tyx,tyx->yx", first, second).astype(float)


def _total_variation(first: np.ndarray, second: np.ndarray) -> float:
    """The share of pixels that would have to change value, averaged over pairs of frames."""
    return float(np.abs(first - second).sum(axis=1).mean() / 2)


def _worst(errors: dict[str, float]) -> str:
    return max(errors, key=lambda name: abs(errors[name]))
