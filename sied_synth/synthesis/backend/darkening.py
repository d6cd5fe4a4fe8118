"""Handing a frame's terms to the kernel, in the flat form that it reads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import float32

from sied_synth.compiled import Array
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.planes import NOTHING, pattern_planes, plane, tile_rows
from sied_synth.synthesis.backend.kernel import Dark, Light, add_noise
from sied_synth.synthesis.terms import FrameTerms
from sied_synth.synthesis.thinning import Thinning

_NO_PLACES = np.zeros(0, np.int64)


def darken_values(
    source: SensorImage,
    scale: float,
    thinning: Thinning | None,
    terms: FrameTerms,
    rng: np.random.Generator,
    threads: int = 1,
) -> Array:
    """(H, W) uint16: `forward_model` on the source's electrons. Threads change no value."""
    light, dark = _light(source, scale, thinning, terms), _dark(thinning, terms)
    key, origin = rng.integers(2**64, dtype=np.uint64), (source.window.x, source.window.y)
    out = np.empty(source.values.shape, np.uint16)
    # Brighter rows take longer, so each thread gets two parts.
    rows = len(out) if threads == 1 else -(-len(out) // (2 * threads))

    def fill(top: int) -> None:
        add_noise(light, dark, key, origin, top, out[top : top + rows])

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
        pattern=pattern_planes(sensor.pattern, source.window),
        e_per_dn=float32(1 / sensor.gain_dn_per_e),
        keep=float32(keep),
        binomial=thinning is not None,
        pooling_sigma_e=float32(thinning.pooling_sigma_e if thinning else 0),
    )


def _dark(thinning: Thinning | None, terms: FrameTerms) -> Dark:
    sensor, window, bank = terms.sensor, terms.window, terms.bank
    return Dark(
        gain=float32(sensor.gain_dn_per_e),
        columns=tile_rows(sensor.analog_black_dn + terms.offset_dn, window) + terms.columns_dn,
        rows=terms.rows_dn,
        pattern=pattern_planes(sensor.pattern, window),
        bank=plane(bank.pixels.reshape(-1, bank.pixels.shape[-1]), bank.weight)
        if bank
        else NOTHING,
        bank_rows=bank.rows if bank else _NO_PLACES,
        bank_columns=bank.first_columns if bank else _NO_PLACES,
        gaussian=float32(terms.gaussian_sigma_dn),
        tukey=float32(terms.tukey_scale_dn),
        tukey_shape=float32(terms.tukey_shape),
        pixel_share=float32(thinning.pixel_share if thinning else 1),
        share_per_uncounted_e=float32(thinning.share_per_uncounted_e if thinning else 0),
        saturation=float32(sensor.saturation_dn),
    )
