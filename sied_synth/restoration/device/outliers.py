"""`measuring.outliers.replace_outliers` in torch, for all pixels at once."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sied_synth.frames.cfa import colour_index
from sied_synth.frames.isp import IspSettings
from sied_synth.restoration.device.capture import DeviceCapture
from sied_synth.restoration.measuring import outliers


def without_outliers(signal_dn: Tensor, capture: DeviceCapture, isp: IspSettings) -> Tensor:
    """Each warm or dead pixel gets the mean of its neighbours of that colour."""
    offsets, sensor = outliers.nearest_offsets(isp.cfa), capture.sensor
    if min(signal_dn.shape) <= 2 * (abs(offsets).max() + len(isp.cfa)):
        return signal_dn

    def sigma_at(level_dn: Tensor) -> Tensor:
        return (sensor.gain_dn_per_e * level_dn.clamp(min=0) + sensor.read_variance_dn2).sqrt()

    neighbours = _neighbours(signal_dn, capture.arrays.array(offsets))
    middle = neighbours.sort().values[..., 1:-1]
    mean, low, high = middle.mean(dim=2), middle[..., 0], middle[..., -1]
    sigma = sigma_at(mean)
    is_warm = signal_dn > high.maximum(outliers.CONTRAST * high) + outliers.SIGMAS * sigma
    is_dead = signal_dn < low.minimum(low / outliers.DEAD_CONTRAST) - outliers.SIGMAS * sigma

    # Where a pixel that touches it stands out the same way, it is a detail of the scene.
    excess = signal_dn - mean
    is_clear = excess.abs() > outliers.SHARED_SIGMAS * sigma
    excess *= capture.tiled(isp.colour_gains[colour_index(isp.cfa)])
    around = F.unfold((excess * is_clear)[None], 3, padding=1).view(9, *excess.shape)
    around[4] = 0  # the pixel itself
    is_shared = (around / excess > outliers.SHARED).any(dim=0)
    return torch.where((is_warm | is_dead) & ~is_shared, mean, signal_dn)


def _neighbours(signal_dn: Tensor, offsets: Tensor) -> Tensor:
    """(H, W, neighbours). A place past an edge is moved two CFA tiles inward."""
    period, (height, width) = len(offsets), signal_dn.shape
    y = torch.arange(height, device=offsets.device)[:, None]
    x = torch.arange(width, device=offsets.device)
    down, right = offsets[y % period, x % period].unbind(3)

    def inside(place: Tensor, length: int) -> Tensor:
        return place + 2 * period * ((place < 0).long() - (place >= length).long())

    return signal_dn[inside(y[..., None] + down, height), inside(x[:, None] + right, width)]
