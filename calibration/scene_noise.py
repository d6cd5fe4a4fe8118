"""Shot noise against signal, measured in ordinary scenes.

A short exposure less its scaled long one is noise alone. A lone frame is searched for the
directions in patch space where its picture has least power.
"""

import numpy as np

from sied_synth.calibration.transfer import BLOCK, Points, blocks, signal_blocks
from sied_synth.compiled import Array
from sied_synth.frames.cfa import whole_tiles
from sied_synth.frames.frame import Frame
from sied_synth.frames.patch_noise import HIGH, MIDDLE, cosine_transform, quietest
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.state import SensorState


def from_pair(
    short: Frame, long: Frame, sensors: tuple[SensorState, SensorState], top: int
) -> Points:
    dim, bright = signal_blocks(short, sensors[0]), signal_blocks(long, sensors[1])
    clear = _unclipped(blocks(np.maximum(short.mosaic, long.mosaic), long.period), top)
    dim, bright = dim[clear], bright[clear]
    k = float(dim.sum(dtype=float) / max(bright.sum(dtype=float), 1))
    # The long exposure gives each block's level far more exactly than the short one does.
    signal = bright.mean(axis=(1, 2), dtype=float) * (k + k**2 * sensors[1].iso / sensors[0].iso)
    spectra = cosine_transform(dim - np.float32(k) * bright)
    dark = _dark(sensors[0]) + k**2 * _dark(sensors[1])
    level, variance, error, texture = quietest(signal, spectra[:, MIDDLE], spectra[:, HIGH], 0.9)
    return _points(level, variance - dark, error, texture, dark, sensors[0].supported)


def from_frame(frame: Frame, sensor: SensorState, top: int) -> Points:
    side, dark = -(-BLOCK // frame.period) * frame.period, _dark(sensor)

    def patches(image: Array) -> Array:
        return whole_tiles(image, side).swapaxes(1, 2).reshape(-1, side, side)

    clear = _unclipped(patches(frame.mosaic), top)
    values = patches(SensorImage.of(frame, sensor).signal())[clear].reshape(-1, side**2)
    points, gain = Points(*np.zeros((3, 0))), float(np.sqrt(dark)) / 3
    for _ in range(3 if len(values) > 4 * side**2 else 0):
        # Anscombe's transform gives every colour the same variance, which is the gain.
        pedestal = dark / gain + 3 / 8 * gain
        middle, high = _quiet_directions(2 * np.sqrt((values + np.float32(pedestal)).clip(0)))
        level, variance, error, texture = quietest(values.mean(axis=1), middle, high, 0.15)
        scale = level + pedestal - 3 / 8 * gain
        points = _points(
            level, variance * scale - dark, error * scale, texture * scale, dark, sensor.supported
        )
        if not len(points.signal):
            break
        gain = float(np.median(points.excess / points.signal))
    return points


def _dark(sensor: SensorState) -> float:
    return sensor.pixel_sigma_dn**2 + sensor.rounding_variance_dn2


def _unclipped(squares: Array, top: int) -> Array:
    return np.asarray((squares.max(axis=(1, 2)) < top) & (squares.mean(axis=(1, 2)) < 0.7 * top))


def _quiet_directions(patches: Array) -> tuple[Array, Array]:
    """Each patch along its principal axes of middling and of least variance.

    The axes come from the other half of the patches, since in-sample minima are biased low.
    """
    size = patches.shape[1]
    along = np.empty_like(patches)
    for half in (0, 1):
        others = patches[1 - half :: 2].astype(float)
        along[half::2] = patches[half::2] @ np.linalg.eigh(others.T @ others)[1]
    return along[:, size // 4 : size * 5 // 8], along[:, : size // 4]


def _points(
    signal: Array, excess: Array, error: Array, texture: Array, dark: float, dark_is_known: bool
) -> Points:
    """Without the points whose shot noise is swamped by read noise or by texture."""
    sure = (signal > 0) & (excess > (0.5 if dark_is_known else 20) * dark) & (texture < excess / 20)
    error = np.sqrt(error**2 + texture**2 + (dark / 10) ** 2)
    return Points(signal[sure], excess[sure], error[sure])
