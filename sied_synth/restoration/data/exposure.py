"""How bright and how noisy a whole frame is, so that all its tiles and crops are treated alike."""

from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import tile_means
from sied_synth.frames.isp import linear_picture
from sied_synth.sensor.state import SensorState

# The Gaussian blur that restores a photograph best has a sigma of about BLUR x noise^BLUR_POWER
# pixels. Mono needs less, having no colour noise. `benchmarks/fits/blur.py` fits this law. Trained
# models depend on these very values.
BLUR_COLOUR, BLUR_MONO, BLUR_POWER = 6.0, 3.5, 0.7
_BINNINGS = (1, 2, 3, 4, 6, 8)
_BLUR_OVER_BINNING = 3  # bins this much smaller than the best blur lose no detail that it keeps

# Without a profile:
_NOISE_WINDOW = 1024
_LEAST_SIGMA_DN = 0.3  # rounding alone gives this much
_MOST_NOISE = 100  # times the level: beyond that, the level is not measured
_EDGE_MEDIANS, _EDGE_DN = 5, 2  # a larger step between neighbours is an edge or a hot pixel


@dataclass(frozen=True)
class Exposure:
    level: float
    """The mean, with white at 1."""
    noise: float
    """A pixel's sigma at that level, over the level."""
    shot_share: float
    """Of that variance."""
    period: int

    @property
    def blur(self) -> float:
        return float((BLUR_MONO if self.period == 1 else BLUR_COLOUR) * self.noise**BLUR_POWER)

    @property
    def binning(self) -> int:
        """Darker frames are restored at lower resolution, where their noise is like the others'."""
        return max(b for b in _BINNINGS if b == 1 or _BLUR_OVER_BINNING * b <= self.blur)

    def sigma_at_white(self, gain: float) -> float:
        """Of a pixel that `gain` brings to white, with white at 1."""
        mean = gain * self.level
        return float(self.noise * np.sqrt((1 - self.shot_share) * mean**2 + self.shot_share * mean))


def exposure_at(level_dn: float, sensor: SensorState) -> Exposure:
    shot = sensor.gain_dn_per_e * level_dn
    variance = shot + sensor.read_variance_dn2
    return Exposure(
        level_dn / sensor.span_dn, variance**0.5 / level_dn, shot / variance, sensor.period
    )


def exposure_of(capture: Capture) -> Exposure:
    """From the frame alone. Without a profile, its noise is read from neighbouring pixels."""
    if capture.sensor:
        image = capture.image.usable_part()
        return exposure_at(max(image.expo_dn, image.expo_error_dn, 1e-6), capture.sensor)
    period = capture.tags.period
    middle = capture.tags.centre(_NOISE_WINDOW, _NOISE_WINDOW).window
    x, y = middle.x - capture.window.x, middle.y - capture.window.y
    values = capture.values[y : y + middle.height, x : x + middle.width].astype(np.float32)
    steps = abs(values[:, period:] - values[:, :-period])
    steps = steps.clip(0, _EDGE_DN + _EDGE_MEDIANS * np.median(steps))
    sigma = max(float(np.sqrt(np.mean(steps**2) / 2)), _LEAST_SIGMA_DN)
    level_dn = float(tile_means(capture.values, period).mean() - capture.isp.black_dn.mean())
    level_dn = max(level_dn, sigma / _MOST_NOISE)
    return Exposure(level_dn / capture.span_dn, sigma / level_dn, 0.5, period)


def amplified(
    capture: Capture,
    exposure: Exposure,
    gain: float,
    binning: int = 1,
    demosaic_first: bool = False,
) -> Array:
    """(h, w, 3) linear sRGB through the ISP, with the fixed pattern removed where it is known."""
    isp = capture.isp.with_saturation_of(capture.values)
    of_signal = replace(
        isp, black_dn=np.zeros_like(isp.black_dn), white_dn=1.0, saturation_dn=isp.saturation
    )
    signal = capture.signal(unclipped=True)
    # Taking the pattern off a saturated pixel would make it look unsaturated.
    saturated = capture.values >= min(isp.saturation_dn, isp.white_dn)
    if capture.sensor and (live := capture.sensor.live_map) is not None:
        saturated &= capture.window.cut(live).view(np.int16) != 0
    signal[saturated] = isp.saturation
    noise = exposure.sigma_at_white(gain)
    return linear_picture(signal, of_signal, gain, noise, binning, demosaic_first)
