"""All the measurements of one frame, in their order."""

from dataclasses import dataclass, replace

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import Cfa
from sied_synth.frames.fields import MAX_DN
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import IspSettings
from sied_synth.restoration.measuring import black
from sied_synth.restoration.measuring.banding import remove_banding
from sied_synth.restoration.measuring.exposure import Brightness, brightness_of, thumbnail
from sied_synth.restoration.measuring.noise_law import ONLY_ROUNDING, NoiseLaw, fit_noise_law
from sied_synth.restoration.measuring.outliers import replace_outliers
from sied_synth.restoration.measuring.regions import Regions, measure_regions
from sied_synth.restoration.measuring.shading import dark_shading, tints_an_offset
from sied_synth.restoration.measuring.unclipping import unclip
from sied_synth.sensor.half_floats import from_halves
from sied_synth.sensor.state import SensorState

_NEAR_SATURATION = 0.6  # a region above this may have clipped pixels, which hide its noise
# A frame whose noise is more times its level shows nothing, and is not amplified further. A small
# one reaches that sooner: the multiple is its shorter side over `_PIXELS_A_SIGMA`.
_MOST_NOISE, _PIXELS_A_SIGMA = (2.5, 150), 5
_GLARING_SIGMAS, _UNSEEN_DRIFT = 8, 0.01  # the second is a share of the level
_FEW_OUTLIERS = 2e-5  # of the pixels: they spoil so few regions that the fit ignores them
_DARKEST_SHARE = 0.1  # about the light in a scene's deepest shadows, over that in its middle tones
_DARKEST_CELLS = 8  # along the shorter side
# In read sigmas: how far black may differ over a frame, with its pattern removed and without.
_UNEVEN_WITH_PROFILE, _UNEVEN_WITHOUT = 0.02, 0.25
_FINE_ROUNDING = 0.2  # of the read variance: coarser steps upset the noise's variance and skew


@dataclass(frozen=True, eq=False)
class Measured:
    signal_dn: Array
    """(H, W) float32 over the frame's own black, without its pattern and its warm pixels."""
    isp: IspSettings
    span_dn: float
    law: NoiseLaw
    drift_dn: float
    """How far black lay above the profile's, or the file's."""
    replaced: Array
    """The flat indices of the warm and dead pixels that were found."""
    brightness: Brightness

    @property
    def saturation_dn(self) -> float:
        """Over black."""
        return self.isp.saturation * self.span_dn


def measure(capture: Capture) -> Measured:
    isp, sensor = capture.isp.with_saturation_of(capture.values), capture.sensor
    balance, span_dn = isp.colour_gains, capture.span_dn
    saturation_dn = isp.saturation * span_dn
    signal_dn, law, replaced = denoisable(capture, isp)
    if not sensor:
        shading_dn = dark_shading(signal_dn, isp.cfa, balance, law.read_variance_dn2**0.5)
        if shading_dn is not None:
            signal_dn -= shading_dn
            law = _fitted_law(signal_dn, isp.cfa, saturation_dn)

    usable_dn = signal_dn
    if sensor:
        x, y, width, height = box = capture.image.usable_box()
        usable_dn, capture = signal_dn[y : y + height, x : x + width], capture.crop(*box)
    drift_dn = _drift_dn(capture, usable_dn, law, saturation_dn)
    signal_dn -= np.float32(drift_dn)
    remove_banding(usable_dn, len(isp.cfa), law.read_variance_dn2**0.5)

    small, pixels = thumbnail(usable_dn, capture.isp.cfa)
    sigma = float(np.sqrt(law.variance_dn2(float(np.median(small))))) / span_dn
    cell_sigma = 2 * float(balance.max()) * sigma / pixels**0.5
    lamps = small.max(axis=2) > _NEAR_SATURATION * saturation_dn
    most_noise = np.clip(min(signal_dn.shape) / _PIXELS_A_SIGMA, *_MOST_NOISE)
    least = float(balance.mean() * sigma / most_noise)
    brightness = brightness_of(small * balance / span_dn, lamps, cell_sigma, least)
    return Measured(signal_dn, isp, span_dn, law, drift_dn, replaced, brightness)


def corrected(capture: Capture) -> Capture:
    """For the paper's networks: with a true black, and without new warm pixels.

    Only what would show is corrected, so a sound frame reaches them as it did in training.
    """
    found = measure(capture)
    if len(found.replaced):
        where = np.unravel_index(found.replaced, capture.values.shape)
        after_dn = found.signal_dn[where]
        change_dn = after_dn + found.drift_dn - capture.signal()[where] * capture.span_dn
        shows = change_dn**2 > _GLARING_SIGMAS**2 * found.law.variance_dn2(after_dn)
        capture = replace(capture, values=capture.values.copy())
        capture.values[where] = np.rint(capture.values[where] + shows * change_dn).clip(0, MAX_DN)
    if abs(found.drift_dn) < _UNSEEN_DRIFT * found.brightness.level * found.span_dn:
        return capture
    if capture.sensor:
        return replace(capture, sensor=capture.sensor.with_black_shifted(found.drift_dn))
    assert capture.tags.black_dn is not None
    return replace(
        capture, tags=replace(capture.tags, black_dn=capture.tags.black_dn + found.drift_dn)
    )


def with_estimated_black(frame: Frame) -> Frame:
    """For a frame that states no black: it is put just under its darkest part."""
    small = thumbnail(frame.mosaic.astype(np.float32), frame.cfa)[0].mean(axis=2)
    darkest = float(np.quantile(small, 0.01))
    black_dn = darkest - _DARKEST_SHARE * (float(np.median(small)) - darkest)
    black_dn = min(max(black_dn, 0), frame.white_dn - 1)
    return replace(frame, black_dn=np.full((frame.period,) * 2, black_dn))


def signal_of(capture: Capture, isp: IspSettings) -> Array:
    """(H, W) float32 DN over the known black and pattern."""
    signal_dn = capture.signal(unclipped=True)
    signal_dn *= np.float32(capture.span_dn)
    top_dn = min(isp.saturation_dn, isp.white_dn)
    if capture.values.max() >= top_dn:  # without its pattern, such a pixel would look unsaturated
        saturated = capture.values >= top_dn
        if capture.sensor and (live := capture.sensor.live_map) is not None:
            saturated &= capture.window.cut(live).view(np.int16) != 0
        signal_dn[saturated] = isp.saturation * capture.span_dn
    return signal_dn


def denoisable(capture: Capture, isp: IspSettings) -> tuple[Array, NoiseLaw, Array]:
    """The signal in DN without its outliers, its noise, and the outliers' flat indices."""
    signal_dn, sensor = signal_of(capture, isp), capture.sensor
    if sensor:
        law = NoiseLaw(sensor.gain_dn_per_e, sensor.read_variance_dn2 + capture.added_variance_dn2)
        return signal_dn, law, replace_outliers(signal_dn, isp.cfa, law, isp.colour_gains)
    unclip(signal_dn, capture.values, len(isp.cfa))
    return signal_dn, *_blind_law(signal_dn, isp, isp.saturation * capture.span_dn)


def _blind_law(signal_dn: Array, isp: IspSettings, saturation_dn: float) -> tuple[NoiseLaw, Array]:
    """Warm pixels inflate the noise by which they are found, so the two are done in turn."""
    law, replaced = _fitted_law(signal_dn, isp.cfa, saturation_dn), []
    for _ in range(2):
        replaced.append(replace_outliers(signal_dn, isp.cfa, law, isp.colour_gains))
        if len(replaced[-1]) < _FEW_OUTLIERS * signal_dn.size:
            break
        law = _fitted_law(signal_dn, isp.cfa, saturation_dn)
    return law, np.concatenate(replaced)


def _fitted_law(signal_dn: Array, cfa: Cfa, saturation_dn: float) -> NoiseLaw:
    regions = measure_regions(signal_dn, cfa)
    return fit_noise_law(regions, _usable(regions, saturation_dn)) if regions else ONLY_ROUNDING


def _usable(regions: Regions, saturation: float) -> Array:
    return np.asarray(regions.mean < _NEAR_SATURATION * saturation)


def _drift_dn(capture: Capture, signal_dn: Array, law: NoiseLaw, saturation_dn: float) -> float:
    sensor, cfa, gain = capture.sensor, capture.isp.cfa, law.gain_dn_per_e
    read_e, clues = law.read_variance_dn2**0.5 / gain, []
    if masked := capture.tags.masked_black:
        drift_dn = masked.level_dn - float(capture.isp.black_dn.mean())
        clues.append(black.masked_clue(drift_dn / gain, masked.error_dn / gain, read_e))
    if sensor and _has_plain_noise(sensor) and not capture.added_variance_dn2:
        regions = measure_regions(signal_dn / np.float32(gain), cfa, with_skew=True)
        if regions and (usable := _usable(regions, saturation_dn / gain)).any():
            read_e2, gains = np.full((1, 1), read_e**2), np.ones((1, 1))
            if isinstance(dark_dn2 := sensor.dark_variance_dn2(capture.window), np.ndarray):
                read_e2 = (regions.means_of(dark_dn2) + sensor.rounding_variance_dn2) / gain**2
            if sensor.gain_map is not None:
                gains = regions.means_of(from_halves(capture.window.cut(sensor.gain_map), 1.0))
            clues.append(black.variance_clue(regions, usable, read_e2, gains))
            if sensor.gain_map is None:
                clues.append(black.skew_clue(regions, usable, read_e))
    small, pixels = thumbnail(signal_dn, cfa, _DARKEST_CELLS)
    balance = capture.isp.colour_gains
    if not sensor and tints_an_offset(cfa, balance):
        clues.append(black.tint_clue(small / gain, pixels, balance, read_e))
    darkest_e = float(small.mean(axis=2).min()) / gain
    uneven = _UNEVEN_WITH_PROFILE if sensor else _UNEVEN_WITHOUT
    # The lowest of about a hundred noisy cells lies 2.5 sigmas under its own level.
    error_e = read_e * float(np.sqrt(1 / pixels + 0.15**2 / pixels**0.5 + uneven**2))
    return gain * black.drift_e(clues, read_e, darkest_e + 2.5 * error_e, error_e, bool(sensor))


def _has_plain_noise(sensor: SensorState) -> bool:
    is_fine = sensor.rounding_variance_dn2 < _FINE_ROUNDING * sensor.read_variance_dn2
    is_altered = sensor.clips or sensor.filter_taps or sensor.unmodelled
    return is_fine and sensor.supported and not is_altered
