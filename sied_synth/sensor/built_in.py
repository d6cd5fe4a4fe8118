"""Cameras that need no calibration, made from published figures.

The figures give gain, pixel noise and row noise. There are no real darks, so these cameras have
no fixed pattern, hot pixels, dark current or frame offset.

- Sony A7S II and IMX686: Feng et al., PMN, github.com/megvii-research/PMN (Apache-2.0).
- The others: Wei et al., ELD, github.com/Vandermode/ELD (MIT). ELD states no ISO. Its gains span
  exactly 64 times, which is read here as ISO 100 to 6400.
- Colour matrices are those of LibRaw's table. Sizes, black levels and the CFA's phase are nominal.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.frames.colour import XYZ_FROM_SRGB, as_balance
from sied_synth.frames.fields import Matrix, Triple
from sied_synth.frames.formats.camera_colour import to_srgb_matrix
from sied_synth.sensor.documents import (
    Analog,
    Camera,
    IsoProfile,
    ProfileDocument,
    UnsupportedRange,
)
from sied_synth.sensor.rounding import ROUNDING_VARIANCE
from sied_synth.sensor.tukey import tukey_quantile, tukey_sigma

_PMN = "Feng et al., PMN, github.com/megvii-research/PMN"
_ELD = "Wei et al., ELD, github.com/Vandermode/ELD"
_THIRD_STOPS = (
    *(100, 125, 160, 200, 250, 320, 400, 500, 640, 800),
    *(1000, 1250, 1600, 2000, 2500, 3200, 4000, 5000, 6400),
)
_NOMINAL_BALANCE = (2.0, 1.0, 1.7)  # about a Bayer sensor's in daylight
_DECIMALS = 6  # so that a profile's hash doesn't depend on a machine's last digit
_DITHERED_DN = 1.0  # noise of this sigma or more leaves rounding an independent, uniform error


class Figures(NamedTuple):
    iso: int
    gain_dn_per_e: float
    pixel_sigma_dn: float
    """The sigma of the Gaussian fit. It was measured on rounded values."""
    tukey_lambda: float
    row_sigma_dn: float


@dataclass(frozen=True)
class PublishedCamera:
    model: str
    credit: str
    size: tuple[int, int]
    bit_depth: int
    black_dn: int
    from_xyz: tuple[int, ...] | None
    """From XYZ to camera RGB, row by row, times 10,000."""
    figures: tuple[Figures, ...]
    gain_switch: tuple[int, int] | None = None
    """The ISOs on either side of it."""


def _by_law(
    gain_at_100: float, tukey_lambda: float, pixel: tuple[float, float], row: tuple[float, float]
) -> tuple[Figures, ...]:
    """From the (slope, bias) of ln(sigma) = slope x ln(gain) + bias. Gain follows ISO."""

    def sigma(law: tuple[float, float], gain: float) -> float:
        return round(math.exp(law[0] * math.log(gain) + law[1]), _DECIMALS)

    gains = {iso: round(gain_at_100 * iso / 100, _DECIMALS) for iso in _THIRD_STOPS}
    return tuple(
        Figures(iso, gain, sigma(pixel, gain), tukey_lambda, sigma(row, gain))
        for iso, gain in gains.items()
    )


_A7S2 = (
    Figures(50, 0.04782, 1.016, 0.147, 0.14),
    Figures(64, 0.0612, 1.051, 0.132, 0.143),
    Figures(80, 0.0765, 1.181, 0.112, 0.195),
    Figures(100, 0.09563, 1.007, 0.149, 0.139),
    Figures(125, 0.1195, 1.028, 0.129, 0.145),
    Figures(160, 0.153, 1.129, 0.0941, 0.198),
    Figures(200, 0.1913, 1.293, 0.079, 0.228),
    Figures(250, 0.2391, 1.435, 0.0517, 0.263),
    Figures(320, 0.306, 1.748, 0.0407, 0.31),
    Figures(400, 0.3825, 2.06, 0.0223, 0.362),
    Figures(500, 0.4782, 2.396, -0.00313, 0.425),
    Figures(640, 0.612, 2.966, 0.00257, 0.488),
    Figures(800, 0.765, 3.548, -0.0082, 0.572),
    Figures(1000, 0.9563, 4.273, -0.0211, 0.685),
    Figures(1250, 1.195, 5.178, -0.0324, 0.818),
    Figures(1600, 1.53, 6.299, -0.0441, 0.989),
    Figures(2000, 1.913, 2.654, -0.013, 0.331),
    Figures(2500, 2.391, 3.2, -0.0271, 0.383),
    Figures(3200, 3.06, 3.919, -0.0349, 0.445),
    Figures(4000, 3.825, 4.802, -0.0437, 0.523),
    Figures(5000, 4.782, 5.9, -0.0532, 0.619),
    Figures(6400, 6.12, 7.116, -0.0752, 0.722),
    Figures(8000, 7.65, 8.917, -0.0821, 0.878),
    Figures(10000, 9.563, 11.29, -0.0733, 1.05),
    Figures(12800, 12.24, 14.25, -0.065, 1.27),
    Figures(16000, 15.3, 17.83, -0.0607, 1.56),
    Figures(20000, 19.13, 22.08, -0.0602, 1.88),
    Figures(25600, 24.48, 25.85, -0.0909, 2.28),
)

BUILT_IN: dict[str, PublishedCamera] = {
    "sony-a7s2": PublishedCamera(
        "Sony A7S II", _PMN, (4256, 2848), 14, 512,
        (5838, -1430, -246, -3497, 11477, 2297, -748, 1885, 5778),
        _A7S2, gain_switch=(1600, 2000),
    ),
    "canon-5d4": PublishedCamera(
        "Canon EOS 5D Mark IV", _ELD, (6720, 4480), 14, 2048,
        (6446, -366, -864, -4436, 12204, 2513, -952, 2496, 6348),
        _by_law(0.2182, 0.086, pixel=(0.6771, 1.5122), row=(0.4713, -0.8079)),
    ),
    "canon-70d": PublishedCamera(
        "Canon EOS 70D", _ELD, (5472, 3648), 14, 2048,
        (7034, -804, -1014, -4420, 12564, 2058, -851, 1994, 5758),
        _by_law(0.4075, -0.057, pixel=(0.5681, 1.9983), row=(0.7292, -0.9371)),
    ),
    "canon-700d": PublishedCamera(
        "Canon EOS 700D", _ELD, (5184, 3456), 14, 2048,
        (6602, -841, -939, -4472, 12458, 2247, -975, 2039, 6148),
        _by_law(0.4476, -0.007, pixel=(0.6525, 2.0799), row=(0.6221, -0.7756)),
    ),
    "nikon-d850": PublishedCamera(
        "Nikon D850", _ELD, (8256, 5504), 14, 400,
        (10405, -3755, -1270, -5461, 13787, 1793, -1040, 2015, 6785),
        _by_law(0.415, -0.186, pixel=(0.5635, 0.7994), row=(0.4483, -1.7977)),
    ),
    "sony-imx686": PublishedCamera(
        "Sony IMX686", _PMN, (4624, 3472), 10, 64,
        None,
        _by_law(0.1366, 0.102, pixel=(0.8519, 0.6799), row=(0.8761, -2.1146)),
    ),
}  # fmt: skip


@cache
def built_in_document(name: str) -> ProfileDocument:
    published = BUILT_IN[name]
    (width, height), switch = published.size, published.gain_switch
    white_balance, color_matrix = _daylight_colours(published.from_xyz)
    camera = Camera(
        name=published.model,
        width=width,
        height=height,
        cfa="RGGB",
        white_dn=2**published.bit_depth - 1,
        white_balance=white_balance,
        color_matrix=color_matrix,
        built_in=name,
    )
    gaps = [UnsupportedRange(below=switch[0], above=switch[1], switch_found=True)] if switch else []
    return ProfileDocument(
        camera=camera,
        isos=[_iso_profile(each, published.black_dn, camera) for each in published.figures],
        closed_gaps=gaps,
        notes=[describe_built_in(name)],
    )


def describe_built_in(name: str) -> str:
    credit = f" ({BUILT_IN[name].credit})" if name in BUILT_IN else ""
    return (
        f"{name} is a built-in camera, from published figures{credit}. It has no real darks, so "
        "there is no fixed pattern, hot pixel or dark current."
    )


def _daylight_colours(from_xyz: tuple[int, ...] | None) -> tuple[Triple, Matrix | None]:
    if not from_xyz:
        return _NOMINAL_BALANCE, None
    from_srgb = np.reshape(from_xyz, (3, 3)) / 10_000 @ XYZ_FROM_SRGB
    return as_balance(*(1 / from_srgb.sum(axis=1))), to_srgb_matrix(from_srgb)


def _iso_profile(figures: Figures, black_dn: float, camera: Camera) -> IsoProfile:
    """The sources state no errors, so each interval has no width."""
    iso, gain, pixel, tukey_lambda, row = figures
    read, black = round(math.hypot(pixel, row), _DECIMALS), [black_dn] * 4
    analog, shown_share = _before_rounding(read, tukey_lambda)
    analog_row = row / shown_share
    return IsoProfile(
        iso=iso,
        gain_dn_per_e=gain,
        gain_source="published",
        black_dn=black,
        black_ci=[(black_dn, black_dn)] * 4,
        read_sigma_dn=read,
        read_sigma_ci=(read, read),
        row_sigma_dn=row,
        row_sigma_ci=(row, row),
        column_sigma_dn=0,
        offset_sigma_dn=0,
        colour_bias_dn=[[0.0] * 4] * 2,
        tukey_lambda=tukey_lambda,
        fixed_sigma_dn=0,
        shading_dn=0,
        hot_pixels=0,
        saturation_dn=camera.white_dn,
        exposure_s=None,
        darks=0,
        bank_frames=0,
        analog=Analog(
            black_dn=black,
            pixel_sigma_dn=round(math.sqrt(analog**2 - analog_row**2), _DECIMALS),
            row_sigma_dn=round(analog_row, _DECIMALS),
            column_sigma_dn=0,
        ),
    )


def _before_rounding(rounded_sigma: float, tukey_lambda: float) -> tuple[float, float]:
    """The sigma of noise about a whole number that has this sigma once it is rounded.

    Also returns how much of a small offset, such as a row's, then shows in the rounded mean.
    """
    if rounded_sigma >= _DITHERED_DN:
        return math.sqrt(rounded_sigma**2 - ROUNDING_VARIANCE), 1.0
    shares = np.geomspace(0.5, 1e-9, 2000)
    sizes = -tukey_quantile(shares, tukey_lambda) / tukey_sigma(tukey_lambda)
    steps = np.arange(1, 12)

    def beyond(sigma: float, offset: float = 0.0) -> Array:
        """For each whole number k, the chance that the noise rounds to k or more."""
        return np.asarray(np.interp((steps - 0.5 - offset) / sigma, sizes, shares))

    low, high = 0.0, _DITHERED_DN
    for _ in range(40):  # bisection: importing SciPy for it would take half a second
        sigma = (low + high) / 2
        variance = 2 * np.sum((2 * steps - 1) * beyond(sigma))
        low, high = (sigma, high) if variance < rounded_sigma**2 else (low, sigma)
    small = sigma / 20
    return sigma, float(np.sum(beyond(sigma, small) - beyond(sigma, -small)) / small)
