"""Darkening a frame so that it has the mean and noise of a real capture at the lower level."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import get_args

import numpy as np
from numpy import float32

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import shift_tile
from sied_synth.frames.frame import Frame
from sied_synth.frames.scenes import Split
from sied_synth.noise.kernel import Dark, Light, add_noise
from sied_synth.noise.planes import NOTHING, plane
from sied_synth.noise.profile import NoiseModel, Profile
from sied_synth.noise.sensor import Sensor, sensor_at, sensor_of
from sied_synth.noise.source import Source


def darken(
    frame: Frame,
    profile: Profile,
    scale: float,
    iso: int | None = None,
    seed: int = 0,
    threads: int = 1,
    noise: NoiseModel = "calibrated",
    split: Split | None = None,
) -> Frame:
    """The frame as the camera would have taken it in less light.

    `scale` is the bracket of the paper's Eq. 1: it multiplies black-subtracted DN, whatever the
    ISO. `iso` defaults to the frame's. `split` keeps to the darks set aside for "train" or "test".
    Raises InputError where the frame is too dim or noisy for the result to be physically right.
    """
    if not 0 <= scale < math.inf or seed < 0 or threads < 1:
        raise InputError(
            f"scale={scale}, seed={seed}, threads={threads}: expected a finite scale and a seed "
            "of 0 or more, and at least one thread."
        )
    if noise not in get_args(NoiseModel) or split not in (*get_args(Split), None):
        raise InputError(
            f"noise={noise!r}, split={split!r}: expected one of {get_args(NoiseModel)}, "
            f"and one of {get_args(Split)} or None."
        )
    if frame.mosaic.dtype != np.uint16:
        raise InputError(f"{frame.name} has a {frame.mosaic.dtype} mosaic. Give it as uint16.")
    source = Source(frame, sensor_of(profile, frame))
    target = sensor_at(profile, frame.need_iso() if iso is None else iso)
    if scale > (most := source.max_scale(target)) * (1 + 1e-9):
        raise InputError(
            f"{frame.name} at ISO {frame.iso} can't be scaled by {scale:g} for ISO {target.iso}: "
            f"it would be noisier than a real capture. Use a scale up to {most:.3g}, or a "
            "brighter source."
        )
    return Darkener(source, target, noise, split).run(scale, seed, threads)


class Darkener:
    """A source made ready for one ISO, to be run at any number of scales and seeds."""

    def __init__(
        self,
        source: Source,
        target: Sensor,
        noise: NoiseModel = "calibrated",
        split: Split | None = None,
        offset_dn: Array | float = 0.0,
    ) -> None:
        self.source, self.target, self.noise, self.split = source, target, noise, split
        self._offset_dn = offset_dn
        self._from_bank = noise in ("calibrated", "paper")
        self._source_fixed = source.sensor.patterns_under(source.frame)
        self._source_black = source.sensor.black_under(source.frame)
        self._target_fixed = (
            target.patterns_under(source.frame) if self._from_bank else (NOTHING, NOTHING)
        )

    def offset_dn(self, seed: int) -> Array:
        """(p, p): the frame's offset from black. Only ELD's model draws one, its colour bias."""
        offset = np.zeros(self.target.black_dn.shape) + self._offset_dn
        if self.noise == "eld":
            biases = self.target.nearest.colour_bias_dn
            bias = biases[np.random.default_rng([seed, 1]).integers(len(biases))]
            offset += np.reshape(bias, offset.shape)
        return offset

    def run(self, scale: float, seed: int, threads: int = 1) -> Frame:
        frame = self.source.frame
        rng = np.random.default_rng(seed)
        key = rng.integers(2**64, dtype=np.uint64)
        light, dark = self._terms(scale, rng, self.offset_dn(seed))
        out = np.empty(frame.mosaic.shape, np.uint16)
        # Brighter rows take longer, so there are two parts for each thread.
        rows = len(out) if threads == 1 else -(-len(out) // (2 * threads))

        def fill(top: int) -> None:
            add_noise(light, dark, key, frame.origin, top, out[top : top + rows])

        if threads == 1:
            fill(0)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, range(0, len(out), rows)))
        gain_db = None if frame.gain_db is None else 20 * math.log10(self.target.iso / 100)
        black = shift_tile(self.target.black_dn, *frame.origin)
        return replace(
            frame, mosaic=out, black_dn=black, iso=self.target.iso, gain_db=gain_db, provenance={}
        )

    def _terms(self, scale: float, rng: np.random.Generator, bias: Array) -> tuple[Light, Dark]:
        frame, own, target = self.source.frame, self.source.sensor, self.target
        keep = scale * own.gain_dn_per_e / target.gain_dn_per_e
        noisy = not self.source.clean and self.noise != "paper"
        keep, brought = (min(keep, 1.0), scale**2) if noisy else (keep, 0.0)
        row_brought = brought * own.row_sigma_dn**2
        column_brought = brought * own.column_sigma_dn**2
        (width, height), (x, y) = frame.sensor_size, frame.origin

        # The noise model's own variances, and what is left of each after the source's share.
        pixel, row, column = _model_variances(target, self.noise)
        row_left, column_left = max(row - row_brought, 0), max(column - column_brought, 0)
        lines = row_left + column_left
        left = max(pixel + row + column - brought * own.read_variance_dn2 - lines, 0)

        index, shift_x, shift_y = self._choose_dark(rng)
        if self._from_bank:  # a bank's row means hold the mean of their pixels' noise too
            tilt = 1.0 if rng.random() < 0.5 else -1.0
            rows = _shifted(target.bank.rows[index], shift_y, tilt)[y : y + frame.size[1]]
            columns = _shifted(target.bank.columns[index], shift_x, tilt)[x : x + frame.size[0]]
            rows *= math.sqrt(row_left + left / width)
            columns *= math.sqrt(column_left + left / height)
        else:
            rows = rng.normal(0, math.sqrt(row_left), height)[y : y + frame.size[1]]
            columns = np.zeros(frame.size[0])

        read_e = math.sqrt(own.read_variance_dn2) / own.gain_dn_per_e
        shot_per_e = keep * (1 - keep) * target.gain_dn_per_e**2 if noisy else 0.0
        at_stake = read_e * shot_per_e / max(left, 1e-30)  # the share of the variance, in a shadow
        light = Light(
            source=plane(np.asarray(frame.mosaic, np.uint16)),
            black=self._source_black,
            fixed=self._source_fixed,
            e_per_dn=float32(1 / own.gain_dn_per_e),
            keep=float32(keep),
            thin=noisy,
            pool_sigma_e=float32(read_e if at_stake > 0.5 else 0),
        )
        sigma, shape = math.sqrt(pixel), _nonzero(target.nearest.tukey_lambda)
        gaussian = {"poisson-gaussian": sigma, "paper": math.sqrt(target.read_variance_dn2)}
        dark = Dark(
            gain=float32(target.gain_dn_per_e),
            columns=target.black_under(frame, bias) + columns.astype(np.float32),
            rows=rows.astype(np.float32),
            fixed=self._target_fixed,
            bank=plane(
                target.bank.pixels[index],
                sigma / target.nearest.analog.pixel_sigma_dn if self._from_bank else 0,
            ),
            bank_origin=(x + shift_x, y + shift_y),
            gaussian=float32(gaussian.get(self.noise, 0)),
            tukey=float32(sigma / tukey_sigma(shape) if self.noise == "eld" else 0),
            tukey_shape=float32(shape),
            variance=float32(left / pixel),
            variance_per_e=float32(shot_per_e / pixel if at_stake > 1e-3 else 0),
            white=float32(target.nearest.saturation_dn),
        )
        return light, dark

    def _choose_dark(self, rng: np.random.Generator) -> tuple[int, int, int]:
        """A bank frame and a CFA-aligned shift. The bank's last quarter is the test split's."""
        count, height, width = self.target.bank.pixels.shape
        first_test, period = count - max(1, count // 4), self.source.frame.period
        low, high = {"train": (0, first_test), "test": (first_test, count), None: (0, count)}[
            self.split
        ]
        index, x, y = rng.integers([low, 0, 0], [max(high, 1), width // period, height // period])
        return int(index), int(x) * period, int(y) * period


def _model_variances(target: Sensor, noise: NoiseModel) -> tuple[float, float, float]:
    """Pixel, row and column variance in DN^2.

    The published models are fitted to single darks, so they count the fixed pattern as noise.
    """
    row, total = target.row_sigma_dn**2, target.analog_variance_dn2 + target.fixed_sigma_dn**2
    if noise == "poisson-gaussian":
        return total, 0.0, 0.0
    if noise == "eld":
        return total - row, row, 0.0
    return target.pixel_sigma_dn**2, row, target.column_sigma_dn**2


def _shifted(line: Array, shift: int, tilt: float) -> Array:
    """A dark's row or column means, turned round by `shift`, with an RMS of 1.

    Some darks slope from end to end, which would become a step where the ends meet. So the slope
    stays in place, times `tilt`, which is 1 or -1 so that it doesn't become a fixed pattern.
    """
    count = len(line)
    ramp = np.arange((1 - count) / 2, count / 2)
    ramp *= (ramp @ line) / (ramp @ ramp)
    ramp *= ramp @ ramp > 9 * (line @ line) / count  # a slope within 3 sigmas of none is noise
    level = line - ramp
    moved = np.concatenate([level[shift:], level[:shift]]) + tilt * ramp
    return np.asarray(moved / max(math.sqrt(moved @ moved / count), 1e-12))


def _nonzero(shape: float) -> float:
    return math.copysign(max(abs(shape), 1e-3), shape)


def tukey_sigma(shape: float) -> float:
    """The standard deviation of Tukey's lambda distribution at unit scale."""
    shape = _nonzero(shape)
    beta = math.gamma(shape + 1) ** 2 / math.gamma(2 * shape + 2)
    return math.sqrt(2 / shape**2 * (1 / (1 + 2 * shape) - beta))
