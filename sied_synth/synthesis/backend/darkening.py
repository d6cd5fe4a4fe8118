"""Handing a frame's terms to the kernel, in the flat form that it reads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import float32

from sied_synth.compiled import Array
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.planes import (
    NOTHING,
    PATTERN_PLANES,
    plane,
    plane_under,
    planes_under,
    tile_rows,
)
from sied_synth.sensor.tukey import usable_shape
from sied_synth.synthesis.backend.arguments import VARIANCE_PLANES, Dark, Effects, Light
from sied_synth.synthesis.backend.kernel import add_noise
from sied_synth.synthesis.terms import FrameTerms
from sied_synth.synthesis.thinning import Thinning

_NO_PLACES = np.zeros(0, np.int64)
_NO_LOOKUP = np.zeros(0, np.uint16), np.zeros((1, 1), np.int32)


def darken_values(
    source: SensorImage,
    scale: float,
    thinning: Thinning | None,
    terms: FrameTerms,
    rng: np.random.Generator,
    threads: int = 1,
) -> Array:
    """(H, W) uint16: `forward_model` on the source's electrons. Threads change no value."""
    light, effects = _light(source, scale, thinning, terms), _effects(terms)
    dark = _dark(thinning, terms, with_lines=effects is None)
    key, origin = rng.integers(2**64, dtype=np.uint64), (source.window.x, source.window.y)
    out = np.empty(source.values.shape, np.uint16)
    # Brighter rows take longer, so each thread gets two parts.
    rows = len(out) if threads == 1 else -(-len(out) // (2 * threads))

    def fill(top: int) -> None:
        add_noise(light, dark, effects, key, origin, top, out[top : top + rows])

    if threads == 1:
        fill(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, range(0, len(out), rows)))
    return out


def _light(
    source: SensorImage, scale: float, thinning: Thinning | None, terms: FrameTerms
) -> Light:
    sensor = source.sensor
    keep = thinning.keep if thinning else scale * sensor.gain_dn_per_e / terms.sensor.gain_dn_per_e
    return Light(
        source=plane(source.values),
        black=tile_rows(sensor.analog_black_dn, source.window),
        pattern=planes_under(source.window, sensor.pattern, PATTERN_PLANES),
        e_per_dn=float32(1 / sensor.gain_dn_per_e),
        keep=float32(keep),
        binomial=thinning is not None,
        pooling_sigma_e=float32(thinning.pooling_sigma_e if thinning else 0),
    )


def _dark(thinning: Thinning | None, terms: FrameTerms, with_lines: bool) -> Dark:
    sensor, window, bank = terms.sensor, terms.window, terms.bank
    black = tile_rows(sensor.analog_black_dn + terms.offset_dn, window)
    return Dark(
        gain=float32(sensor.gain_dn_per_e),
        columns=black + terms.columns_dn if with_lines else black,
        rows=terms.rows_dn if with_lines else np.zeros_like(terms.rows_dn),
        pattern=planes_under(window, sensor.pattern, PATTERN_PLANES),
        bank=plane(bank.pixels.reshape(-1, bank.pixels.shape[-1]), bank.weight)
        if bank
        else NOTHING,
        bank_rows=bank.rows if bank else _NO_PLACES,
        bank_columns=bank.first_columns if bank else _NO_PLACES,
        gaussian=float32(terms.gaussian_sigma_dn),
        tukey=float32(terms.tukey_scale_dn),
        tukey_shape=float32(usable_shape(sensor.tukey_lambda)),
        pixel_share=float32(terms.pixel_share.constant),
        share_per_uncounted_e=float32(thinning.share_per_uncounted_e if thinning else 0),
        saturation=float32(sensor.saturation_dn),
    )


def _effects(terms: FrameTerms) -> Effects | None:
    sensor, window, share_maps = terms.sensor, terms.window, terms.pixel_share.maps
    dark_current = sensor.dark_current if sensor.added_seconds > 0 else None
    has_maps = share_maps or sensor.gain_map is not None or sensor.live_map is not None
    if not (has_maps or dark_current or sensor.filter_taps or sensor.readout):
        return None
    taps = np.array([*sensor.filter_taps, *[(0, 0, 0)] * (-len(sensor.filter_taps) % 5)])
    taps = taps.reshape(-1, 3)
    lookup, starts = sensor.readout.lookup if sensor.readout else _NO_LOOKUP
    rates = dark_current.rates_e_per_s if dark_current else None
    return Effects(
        gain_map=plane_under(window, sensor.gain_map),
        rows_e=terms.rows_dn / float32(sensor.gain_dn_per_e),
        columns_e=terms.columns_dn / float32(sensor.gain_dn_per_e),
        dark_current=plane_under(window, rates, sensor.added_seconds),
        tap_offsets=taps[:, :2].astype(np.int64, order="C"),
        tap_weights=taps[:, 2].astype(np.float32),
        reach=int(abs(taps[:, :2]).max(initial=0)),
        share_maps=planes_under(window, share_maps, VARIANCE_PLANES),
        live=plane_under(window, sensor.live_map),
        lookup=lookup,
        lookup_starts=tile_rows(starts, window, np.int32),
    )
