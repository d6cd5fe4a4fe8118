"""`data.exposure.amplified` in torch: from a dark frame to a noisy linear picture."""

import math
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sied_synth.frames import highlights
from sied_synth.frames.cfa import MONO, Cfa, colour_index
from sied_synth.frames.gain_map import shading_gains
from sied_synth.frames.isp import SATURATED, IspSettings
from sied_synth.restoration import images
from sied_synth.restoration.device.capture import DeviceCapture
from sied_synth.restoration.light.to_planes import ToPlanes


@cache
def planes_maker(cfa: Cfa, device: torch.device) -> ToPlanes:
    return ToPlanes(cfa, 1).to(device)


def amplified_on_device(
    capture: DeviceCapture,
    isp: IspSettings,
    gain: float,
    noise: float,
    binning: int,
    demosaic_first: bool,
) -> Tensor:
    """(H / binning, W / binning, 3). The arguments are those of `isp.linear_picture`."""
    planes = gain * _camera_rgb(capture, isp, binning, demosaic_first)
    saturation, weakest = gain * isp.saturation, planes.amin(dim=2, keepdim=True)
    if saturation < 1:
        start = highlights.WHITENING_STARTS
        planes += ((weakest / saturation - start) / (1 - start)).clamp(0, 1) * (1 - planes)

    sigma = noise * min(2 / binning, 1) * float(isp.colour_gains.max())
    planes = planes.clamp(max=1 + highlights.NOISE_SIGMAS * sigma)
    side = min(math.ceil(sigma / highlights.UNSEEN_NOISE), *planes.shape[:2]) | 1
    planes = planes / images.box_blurred(planes, side, side, cv2.BORDER_DEFAULT).clamp(min=1)
    planes = torch.where(weakest >= SATURATED * saturation, 1, planes)
    linear: Tensor = images.transformed(planes, isp.matrix)
    return linear


def _camera_rgb(
    capture: DeviceCapture, isp: IspSettings, binning: int, demosaic_first: bool
) -> Tensor:
    window, arrays, colours = capture.window, capture.arrays, colour_index(isp.cfa)
    gains = capture.tiled(isp.colour_gains[colours])
    balanced = capture.saturating_signal_dn(isp) * gains / capture.sensor.span_dn
    if isp.gain_maps:
        x, y = window.x + np.arange(window.width), window.y + np.arange(window.height)
        balanced *= arrays.array(shading_gains(isp.gain_maps, x, y).astype(np.float32))
    balanced = balanced.clamp(max=isp.saturation)

    if binning >= 4 and binning % window.period == 0:  # a demosaic would add nothing at this size
        sampled = (colours == c if isp.cfa != MONO else np.ones((1, 1)) for c in range(3))
        planes = torch.stack([balanced * capture.tiled(each / each.mean()) for each in sampled])
    elif demosaic_first:
        planes = _demosaiced(balanced / gains, isp.cfa)
        planes = planes * arrays.array(isp.colour_gains)[:, None, None]
    else:
        planes = _demosaiced(balanced, isp.cfa)
    height, width = images.binned_shape(window.shape, binning)
    whole = planes[:, : height * binning, : width * binning]
    return F.adaptive_avg_pool2d(whole, (height, width)).permute(1, 2, 0)


def _demosaiced(mosaic: Tensor, cfa: Cfa) -> Tensor:
    """(3, H, W). Past an edge it takes the nearest pixel of the same CFA phase, as the ISP does."""
    period, (height, width) = len(cfa), mosaic.shape
    mosaic = torch.cat([mosaic[:period], mosaic, mosaic[-period:]])
    mosaic = torch.cat([mosaic[:, :period], mosaic, mosaic[:, -period:]], dim=1)
    to_planes = planes_maker(cfa, mosaic.device)
    planes = to_planes.forward(
        mosaic[None, None], mosaic.new_ones(3), mosaic.new_full((), math.inf), 1
    )
    left, top = (period + shift for shift in to_planes.shift)
    return planes[0, :, top : top + height, left : left + width]
