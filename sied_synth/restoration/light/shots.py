"""Training samples for the light model: each is one picture, shot by a camera drawn at random.

The noise is only as exact as training needs, and several times cheaper than the forward model's,
so that the time goes to the network. What is drawn is the noise that is left once black and any
known pattern are removed, and the network is told figures that are a little wrong.
"""

from functools import cache

import cv2
import numpy as np

from sied_synth.compiled import Array, kernel
from sied_synth.frames.cfa import BAYER, MONO, XTRANS, colour_index, shift_cfa, tile_over
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.demosaic import demosaic
from sied_synth.restoration.light.planes import MID_GREY, ceiling_of, conditions

_LINEAR = linear_from_srgb(np.arange(256) / 255).astype(np.float32)
_POOL = 1 << 21  # random numbers of each kind, of which a sample takes a stretch
_COLOUR_SHARES = np.array([0.25, 0.5, 0.25])
_EXACT_POISSON_BELOW = 5.0  # electrons: above, a skewed and rounded Gaussian is as good


def draw_shot(picture: Array, side: int, rng: np.random.Generator) -> dict[str, Array]:
    """A training item of `LightNetwork`, from a uint8 sRGB picture."""
    mono = rng.random() < 0.12
    scene, level = _scene(picture, side, rng)
    balance, matrix = (np.ones(3), np.eye(3)) if mono else _colours(rng)
    to_camera = np.full((3, 3), (0.25, 0.6, 0.15)) if mono else np.linalg.inv(matrix)
    light = np.maximum(cv2.transform(scene, to_camera.astype(np.float32)), 0)

    # `noise` is the sigma of a pixel over the frame's mean, once the frame is binned.
    binning = int(rng.choice([2, 3, 4, 6, 8, 16])) if rng.random() < 0.27 else 1
    noise = _log_uniform(rng, 0.8, 3.5) if binning > 1 else _log_uniform(rng, 0.14, 2.5)
    if binning == 1 and rng.random() < 0.12:
        noise = _log_uniform(rng, 0.03, 0.14)
    read_e, relative = _log_uniform(rng, 0.6, 8), noise * binning
    mean_e = (1 + np.sqrt(1 + 4 * (relative * read_e) ** 2)) / (2 * relative**2)
    e_per_unit = (mean_e / level / (_COLOUR_SHARES @ (1 / balance)) / balance).astype(np.float32)
    if rng.random() < 0.08 and noise < 0.5:  # the sensor saturates
        light = np.minimum(light, np.float32(balance * level * rng.uniform(3, 12)))

    if binning > 1:
        cfa = MONO if mono else BAYER[0]
        counts = binning**2 * (np.ones(1) if mono else _COLOUR_SHARES)
        rows = _line_noise(side, read_e / binning**0.5, rng)
        planes = [
            _read(light[..., c] * float(e_per_unit[c] * n), read_e * n**0.5, rng) / float(n)
            + rows
            + (0 if mono else _line_noise(side, 0.4 * read_e / binning**0.5, rng))
            for c, n in enumerate(counts)
        ]
        noisy = cv2.merge(planes * 3 if mono else planes) / e_per_unit
    else:
        other = shift_cfa(XTRANS, *rng.integers(6, size=2))
        cfa = MONO if mono else other if rng.random() < 0.14 else BAYER[0]
        colour = tile_over(colour_index(cfa), (side, side))
        per_unit = e_per_unit[colour]
        mosaic_e = light.ravel()[3 * np.arange(side**2) + colour.ravel()].reshape(side, side)
        mosaic_e = _with_traits(mosaic_e * per_unit, read_e, len(cfa), rng)
        noisy = cv2.merge(list(demosaic(mosaic_e / per_unit, cfa, 0, side)))
    noisy += np.float32(rng.normal(0, 0.012) * mean_e) / e_per_unit  # an error in black

    scale = MID_GREY / level
    error = np.exp(rng.normal(0, 0.05) + rng.normal(0, 0.06, 2))
    shot = error[0] * scale / e_per_unit / binning**2
    read = error[1] * (scale * read_e / e_per_unit / binning) ** 2
    ceiling = np.float32(ceiling_of(shot, read))
    return {
        "planes": np.moveaxis(np.minimum(noisy * np.float32(scale), ceiling), 2, 0),
        "clean": np.moveaxis(np.minimum(light * np.float32(scale), ceiling), 2, 0),
        "conditions": conditions(shot, read, cfa, binning, matrix),
        "to_srgb": (matrix / scale).astype(np.float32),
        "noise": np.array(noise, np.float32),
    }


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _scene(picture: Array, side: int, rng: np.random.Generator) -> tuple[Array, float]:
    """A crop in linear sRGB, with other colours and light, and about the whole picture's mean."""
    y, x = (rng.integers(length - side + 1) for length in picture.shape[:2])
    crop = picture[y : y + side, x : x + side]
    if (flip := int(rng.integers(-1, 3))) < 2:
        crop = cv2.flip(crop, flip)
    if rng.random() < 0.3:
        crop = cv2.transpose(crop)
    curve = _LINEAR ** rng.uniform(0.75, 1.15) + np.float32(rng.uniform(0, 0.008))
    # Wallpapers are more colourful than most scenes.
    saturation = rng.uniform(0.35, 1.05)
    colours = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.3:
        colours = colours[:, rng.permutation(3)]
    colours *= np.exp(rng.normal(0, 0.3 if rng.random() < 0.15 else 0.08, (3, 1)))
    mean = float((colours @ curve[picture[::24, ::24]].mean(axis=(0, 1))).mean())
    level = (mean * MID_GREY) ** 0.5 * _log_uniform(rng, 0.65, 1.4)
    scene: Array = cv2.transform(cv2.LUT(crop, curve), (colours * level / mean).astype(np.float32))
    if rng.random() < 0.06:  # a lamp or a window
        lamp: Array = np.zeros((side, side), np.float32)
        axes = [int(_log_uniform(rng, 1, side / 4)) for _ in range(2)]
        cv2.ellipse(lamp, rng.integers(side, size=2).tolist(), axes, 0, 0, 360, 1, -1)
        lamp = cv2.GaussianBlur(lamp, (0, 0), _log_uniform(rng, 0.5, 4))[..., None]
        scene += lamp * np.float32(_log_uniform(rng, 1, 30) * rng.uniform(0.6, 1, 3))
    return scene, level * _log_uniform(rng, 0.7, 1.4)


def _colours(rng: np.random.Generator) -> tuple[Array, Array]:
    """A white balance, and a colour matrix whose rows add up to 1. Some files state none."""
    balance = np.array([_log_uniform(rng, 1.2, 2.8), 1, _log_uniform(rng, 1.2, 2.8)])
    low = np.array([[0, 0.25, -0.1], [0.08, 0, 0.15], [-0.08, 0.3, 0]])
    high = np.array([[0, 0.95, 0.25], [0.35, 0, 0.55], [0.08, 0.8, 0]])
    crosstalk = rng.uniform(low, high) * (rng.random() < 0.9)
    return balance, np.diag(1 + crosstalk.sum(axis=1)) - crosstalk


@cache
def _pools() -> tuple[Array, ...]:
    """Uniform numbers, then read noise of variance 1 with ever heavier tails."""
    rng = np.random.default_rng(0)
    tails = [rng.standard_t(dof, _POOL) * np.sqrt(1 - 2 / dof) for dof in (12, 7, 4.5)]
    return tuple(a.astype(np.float32) for a in (rng.random(_POOL), rng.normal(size=_POOL), *tails))


def _read(mean_e: Array, read_e: float, rng: np.random.Generator) -> Array:
    """Shot noise and each pixel's read noise, in electrons."""
    pools, out = _pools(), np.empty_like(mean_e)
    uniform, normal, read = (
        pools[kind][rng.integers(_POOL - out.size) :] for kind in (0, 1, rng.integers(1, 5))
    )
    _add_noise(mean_e.ravel(), uniform, normal, read, np.float32(read_e), out.ravel())
    return out


@kernel
def _add_noise(
    mean_e: Array, uniform: Array, normal: Array, read: Array, read_e: np.float32, out: Array
) -> None:
    for i in range(len(out)):
        mean = mean_e[i]
        if mean < _EXACT_POISSON_BELOW:
            count, chance = 0.0, np.exp(-mean)
            left = uniform[i] - chance
            while left > 0 and count < 4 * _EXACT_POISSON_BELOW:
                count += 1
                chance *= mean / count
                left -= chance
        else:
            count = np.rint(mean + np.sqrt(mean) * normal[i] + (normal[i] ** 2 - 1) / 6)
        out[i] = count + read_e * read[i]


def _line_noise(side: int, read_e: float, rng: np.random.Generator) -> Array:
    """(side, side): what rows have in common, and more weakly columns."""
    rows = rng.normal(0, read_e * rng.uniform(0, 0.2), (side, 1)).astype(np.float32)
    return rows + rng.normal(0, read_e * rng.uniform(0, 0.06), side).astype(np.float32)


def _with_traits(mean_e: Array, read_e: float, period: int, rng: np.random.Generator) -> Array:
    """Banding, and in some cameras faint warm pixels, a coarse ADC or a filter."""
    side, mosaic_e = len(mean_e), _read(mean_e, read_e, rng)
    if period <= 2 and rng.random() < 0.05:
        taps = np.zeros(2 * period + 1)
        taps[[0, -1]], taps[period] = rng.uniform(0.03, 0.15), 1
        taps /= np.linalg.norm(taps)
        mosaic_e = mean_e + cv2.sepFilter2D(mosaic_e - mean_e, -1, taps, taps)
    mosaic_e += _line_noise(side, read_e * (2 if rng.random() < 0.1 else 1), rng)
    if rng.random() < 0.3:  # the brighter ones are found and replaced before the network
        where = rng.integers(side**2, size=int(side**2 * _log_uniform(rng, 2e-4, 4e-3)))
        sigma_e = np.sqrt(read_e**2 + mosaic_e.ravel()[where].clip(0))
        mosaic_e.ravel()[where] += sigma_e * rng.uniform(2, 7, len(where))
    if rng.random() < 0.15:
        step_e = read_e * rng.uniform(0.8, 2.2)
        mosaic_e = np.rint(mosaic_e / step_e) * step_e
    return mosaic_e
