"""The one ISP, which makes references, previews, histograms and the model's input.

Its steps are: subtract black, correct lens shading, balance white, clip at saturation, demosaic,
amplify, correct the colours, and apply the sRGB curve. There is no auto-exposure, tone curve or
denoising.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sied_synth.arguments import finite_number
from sied_synth.compiled import Array, inline, kernel
from sied_synth.frames.cfa import MONO, Cfa, colour_index, shift_cfa, shift_tile, tile_over
from sied_synth.frames.colour import as_balance, matrix_or_identity, srgb_from_linear
from sied_synth.frames.demosaic import REACH, bin_colours, demosaic
from sied_synth.frames.fields import Matrix, Triple
from sied_synth.frames.frame import Frame, need_frame
from sied_synth.frames.gain_map import GainMap, shading_gains
from sied_synth.frames.highlights import clip_noisy_highlights, smooth_colours, whiten_saturated
from sied_synth.frames.lamps import seen_saturation_dn
from sied_synth.frames.window import Window

_STRIP_ROWS = 96  # a strip's three float planes stay in the processor's cache
_CURVE_STEPS = 16383  # fine enough that no 8-bit level is skipped in the shadows
_CURVE = np.rint(255 * srgb_from_linear(np.linspace(0, 1, _CURVE_STEPS + 1))).astype(np.uint8)
_PREVIEW_TILES = 400_000  # more than a preview has pixels
_GREY_WORLD_TILES = 100_000
_MOST_GAIN = 1e12  # any frame is white with this gain, and black with its inverse
SATURATED = 0.999  # of saturation, which leaves room for rounding in the demosaic
_NEAR_WHITE = 0.9  # a tile above this may be clipped, so its colour is not to be trusted
_Three = tuple[np.float32, np.float32, np.float32]


@dataclass(frozen=True, eq=False)
class IspSettings:
    """All that the ISP needs to know of a mosaic."""

    cfa: Cfa
    black_dn: Array
    """A square tile from the mosaic's first pixel."""
    white_dn: float
    white_balance: Triple | None = None
    color_matrix: Matrix | None = None
    saturation_dn: float = math.inf
    """Where the sensor really clips, if that is under white."""
    gain_maps: tuple[GainMap, ...] = ()
    window: Window | None = None
    """Where the mosaic lies under the gain maps. None puts it at the sensor's corner."""

    @classmethod
    def of(cls, frame: Frame, saturation_dn: float = math.inf) -> "IspSettings":
        black = np.zeros((frame.period,) * 2) if frame.black_dn is None else frame.black_dn
        return cls(
            frame.cfa,
            black,
            frame.white_dn,
            frame.white_balance,
            frame.color_matrix,
            saturation_dn,
            frame.gain_maps,
            frame.window,
        )

    @property
    def saturation(self) -> float:
        """The level at which the sensor clips, with black at 0 and white at 1."""
        black = float(self.black_dn.mean())
        return min((self.saturation_dn - black) / (self.white_dn - black), 1.0)

    @property
    def colour_gains(self) -> Array:
        return np.array(self.white_balance or (1.0, 1.0, 1.0), np.float32)

    @property
    def matrix(self) -> Array:
        return matrix_or_identity(self.color_matrix).astype(np.float32)

    def with_saturation_of(self, mosaic: Array) -> "IspSettings":
        """Some sensors clip under their stated white, which a lamp in the mosaic gives away."""
        if not self.white_balance:  # then no colour can be lifted above the others
            return self
        black_dn, expected_dn = float(self.black_dn.mean()), min(self.saturation_dn, self.white_dn)
        seen_dn = seen_saturation_dn(mosaic, self.cfa, black_dn, expected_dn)
        return replace(self, saturation_dn=seen_dn)

    def window_of(self, mosaic: Array) -> Window:
        return self.window or Window(0, 0, mosaic.shape[1], len(mosaic), len(self.cfa))

    def strip(self, mosaic: Array, top: int, bottom: int) -> tuple[Array, "IspSettings"]:
        """Some rows of a mosaic, and the settings for them."""
        rows = mosaic[top:bottom]
        return rows, replace(
            self,
            cfa=shift_cfa(self.cfa, 0, top),
            black_dn=shift_tile(self.black_dn, 0, top),
            window=self.window_of(mosaic).crop(0, top, rows.shape[1], len(rows)),
        )

    def subsample(self, mosaic: Array, tiles: int) -> tuple[Array, "IspSettings"]:
        """At least `tiles` whole tiles of black from all over a mosaic, and their settings."""
        window = replace(self.window_of(mosaic), period=len(self.black_dn))
        few, their_window = window.subsample(mosaic, tiles)
        return few, replace(self, window=their_window)


def render(frame: Frame, gain: float = 1.0) -> Array:
    """Develop a frame into an sRGB picture, with no auto-exposure or denoising.

    Parameters
    ----------
    frame : Frame
        Where it states no black, white balance or colour matrix, that step is left out.
    gain : float
        Multiplies the light.

    Returns
    -------
    (H, W, 3) uint8 array
        Unrotated, so that it lies as the mosaic does.

    Raises
    ------
    InputError
        If `frame` is no Frame, or is smaller than one tile of its CFA, or if `gain` is negative.

    Examples
    --------
    >>> grey = ss.Frame(np.full((48, 64), 180), "RGGB", white_dn=1000)
    >>> ss.render(grey)[0, 0].tolist()
    [118, 118, 118]
    """
    settings = IspSettings.of(need_frame(frame))
    gain = finite_number("gain", gain, 0, _MOST_GAIN)
    return render_mosaic(frame.mosaic, settings, gain if gain * _MOST_GAIN > 1 else 0.0)


def render_mosaic(mosaic: Array, settings: IspSettings, gain: float = 1.0) -> Array:
    """(H, W, 3) uint8 sRGB."""
    picture = np.empty((*mosaic.shape, 3), np.uint8)
    settings = settings.with_saturation_of(mosaic)
    for rows, planes in camera_rgb_strips(mosaic, settings, gain):
        whiten_saturated(planes, gain * settings.saturation)
        _develop(planes, settings.matrix, _CURVE, picture[rows].reshape(planes.shape[1], -1))
    return picture


def render_binned(mosaic: Array, settings: IspSettings, gain: float = 1.0) -> Array:
    """As `render_mosaic`, with one pixel for each CFA tile."""
    settings = settings.with_saturation_of(mosaic)
    planes = bin_colours(balance(mosaic, settings, gain), settings.cfa)
    whiten_saturated(planes, gain * settings.saturation)
    return develop(planes, settings.matrix)


def preview(mosaic: Array, settings: IspSettings, gain: float = 1.0, width: int = 480) -> Array:
    """A small uint8 sRGB picture, at least `width` wide where the mosaic allows.

    Red and blue are noisier than green once they are balanced. Clipping them at black and white
    would tint a noisy picture, so its colour noise is smoothed away first.
    """
    period = len(settings.cfa)
    mosaic, settings = settings.subsample(mosaic, _PREVIEW_TILES)
    settings = settings.with_saturation_of(mosaic)
    tiles = max(1, mosaic.shape[1] // period // width)
    planes = bin_colours(balance(mosaic, settings), settings.cfa, tiles) * np.float32(gain)
    planes = np.minimum(smooth_colours(planes), 1)
    whiten_saturated(planes, gain * settings.saturation)
    return develop(planes, settings.matrix)


def linear_picture(
    mosaic: Array,
    settings: IspSettings,
    gain: float,
    noise: float,
    binning: int = 1,
    demosaic_first: bool = False,
) -> Array:
    """(H / binning, W / binning, 3) float32 linear sRGB, in which the noise is not clipped.

    `noise` is the sigma of a mosaic pixel that `gain` brings to white, with white at 1.
    `demosaic_first` balances white after the demosaic, as the runs of format 1 were trained.
    """
    period, balanced = len(settings.cfa), balance(mosaic, settings)
    height, width = (max(side // binning, 1) for side in mosaic.shape)
    if binning >= 4 and binning % period == 0:  # a demosaic would add nothing at this size
        planes, binning_left = bin_colours(balanced, settings.cfa), binning // period
    elif demosaic_first:
        balanced /= tile_over(settings.colour_gains[colour_index(settings.cfa)], mosaic.shape)
        planes, binning_left = demosaic(balanced, settings.cfa, 0, len(mosaic)), binning
        planes *= settings.colour_gains[:, None, None]
    else:
        planes, binning_left = demosaic(balanced, settings.cfa, 0, len(mosaic)), binning
    if binning_left > 1:
        whole = planes[:, : height * binning_left, : width * binning_left]
        planes = np.stack(
            [cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in whole]
        )
    planes *= np.float32(gain)
    saturated = planes.min(axis=0) >= SATURATED * gain * settings.saturation
    whiten_saturated(planes, gain * settings.saturation)
    # A colour is interpolated from as few as a quarter of the pixels, which doubles its noise.
    clip_noisy_highlights(planes, noise * min(2 / binning, 1) * float(settings.colour_gains.max()))
    np.copyto(planes, 1, where=saturated)  # they have no noise to keep
    return np.asarray(cv2.transform(cv2.merge(list(planes)), settings.matrix))


def balance(mosaic: Array, settings: IspSettings, gain: float = 1.0) -> Array:
    """(H, W) float32: the first four steps, with white at 1. Values under black stay negative.

    All colours are clipped at the same level, or a saturated lamp would be pink.
    """
    black, width = settings.black_dn, mosaic.shape[1]
    gains = settings.colour_gains[colour_index(settings.cfa)] * (
        gain / (settings.white_dn - black.mean())
    )
    out = mosaic.astype(np.float32, order="C")
    black_rows, gain_rows = (
        tile_over(tile, (len(tile), width)).astype(np.float32, order="C") for tile in (black, gains)
    )
    if settings.gain_maps:  # then every row has gains of its own
        shading = shading_gains(settings.gain_maps, *_sensor_positions(settings.window_of(mosaic)))
        gain_rows = shading * tile_over(gains.astype(np.float32), mosaic.shape)
    _balance(out, black_rows, gain_rows, np.float32(min(gain * settings.saturation, 1)))
    return out


def _sensor_positions(window: Window) -> tuple[Array, Array]:
    """The sensor's x for each column of the window, and its y for each row."""

    def positions(start: int, count: int) -> Array:
        tile, place_in_tile = np.divmod(np.arange(count), window.period)
        return np.asarray(start + tile * window.step * window.period + place_in_tile)

    return positions(window.x, window.width), positions(window.y, window.height)


@kernel
def _balance(mosaic: Array, black_rows: Array, gain_rows: Array, ceiling: np.float32) -> None:
    for y in range(len(mosaic)):
        row, black, gain = mosaic[y], black_rows[y % len(black_rows)], gain_rows[y % len(gain_rows)]
        for x in range(len(row)):
            row[x] = min((row[x] - black[x]) * gain[x], ceiling)


def camera_rgb_strips(
    mosaic: Array, settings: IspSettings, gain: float = 1.0
) -> Iterator[tuple[slice, Array]]:
    """Demosaiced camera RGB, strip by strip: the rows, and their (3, rows, W) values."""
    height, margin = len(mosaic), max(REACH, len(settings.cfa))
    for top in range(0, height, _STRIP_ROWS):
        bottom, first = min(top + _STRIP_ROWS, height), max(top - margin, 0)
        rows, strip = settings.strip(mosaic, first, bottom + margin)
        balanced = balance(rows, strip, gain)
        yield slice(top, bottom), demosaic(balanced, strip.cfa, top - first, bottom - first)


def develop(planes: Array, matrix: Array) -> Array:
    """The last two steps: from (3, H, W) linear float32 to (H, W, 3) uint8 sRGB."""
    picture = np.empty((*planes.shape[1:], 3), np.uint8)
    _develop(planes, matrix, _CURVE, picture.reshape(len(picture), -1))
    return picture


@kernel
def _develop(planes: Array, matrix: Array, curve: Array, picture: Array) -> None:
    steps = np.empty(3 * planes.shape[2], np.uint16)
    top = np.float32(_CURVE_STEPS)
    to_red, to_green, to_blue = (
        _scaled(matrix[0], top),
        _scaled(matrix[1], top),
        _scaled(matrix[2], top),
    )
    for y in range(planes.shape[1]):
        red, green, blue, row = planes[0, y], planes[1, y], planes[2, y], picture[y]
        for x in range(len(red)):
            colour = red[x], green[x], blue[x]
            steps[3 * x] = _step(to_red, colour)
            steps[3 * x + 1] = _step(to_green, colour)
            steps[3 * x + 2] = _step(to_blue, colour)
        for i in range(len(steps)):
            row[i] = curve[steps[i]]


@inline
def _scaled(weights: Array, factor: np.float32) -> _Three:
    return weights[0] * factor, weights[1] * factor, weights[2] * factor


@inline
def _step(weights: _Three, colour: _Three) -> np.int32:
    """The nearest entry of the curve."""
    value = weights[0] * colour[0] + weights[1] * colour[1] + weights[2] * colour[2]
    return np.int32(min(max(value + np.float32(0.5), np.float32(0)), np.float32(_CURVE_STEPS)))


def grey_world(frames: Iterable[Frame]) -> Triple | None:
    """The white balance that makes the frames' unsaturated parts grey on average."""
    total = np.zeros(3)
    for frame in frames:
        if frame.cfa == MONO:
            return None
        settings = replace(IspSettings.of(frame), white_balance=None)
        few, settings = settings.subsample(frame.mosaic, _GREY_WORLD_TILES)
        planes = bin_colours(balance(few, settings), frame.cfa)
        total += planes[:, planes.max(axis=0) < _NEAR_WHITE].sum(axis=1, dtype=float)
    return as_balance(*(1 / total)) if total.min() > 0 else None


def upright(picture: Array, orientation: int, undo: bool = False) -> Array:
    """Turn an unrotated picture as its Exif orientation says, or with `undo` turn it back."""
    if undo:
        orientation = {6: 8, 8: 6}.get(orientation, orientation)
    if orientation > 4:
        picture = picture.swapaxes(0, 1)
    axes = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(picture, axes))
