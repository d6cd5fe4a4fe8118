"""From a measured mosaic of any size to its picture: what `restore` runs, and `export` writes.

ONNX is made by tracing this code, so sizes and the binning may be tensors as well as numbers.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from sied_synth.frames.cfa import Cfa
from sied_synth.restoration.light.look import developed
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.light.to_planes import ToPlanes
from sied_synth.restoration.tiles import Size


class Graph(nn.Module):
    def __init__(self, network: LightNetwork, cfa: Cfa) -> None:
        super().__init__()
        self.network, self.planes = network, ToPlanes(cfa, network.stride)
        self.has_look = bool(network.look.is_fitted)
        self.to(network.exposure.device)

    def forward(
        self,
        mosaic: Tensor,
        colour_gains: Tensor,
        ceiling: Tensor,
        conditions: Tensor,
        binning: Size,
        gains: Tensor,
        color_matrix: Tensor,
    ) -> Tensor:
        """The inputs that `docs/restoration.md` lists -> (1, 3, H, W) sRGB from 0 to 1."""
        noisy = self.planes(mosaic, colour_gains, ceiling, binning)
        clean = self.network.denoiser(noisy, conditions[None])
        return self.picture(self.enlarged(clean, binning, mosaic), gains, color_matrix)

    def enlarged(self, planes: Tensor, binning: Size, mosaic: Tensor) -> Tensor:
        """Back at the mosaic's size and place."""
        if self.planes.period == 1:  # or a monochrome picture would have a faint tint
            planes = planes.mean(dim=1, keepdim=True).repeat(1, 3, 1, 1)
        if isinstance(binning, Tensor) or binning > 1:
            size = [side * binning for side in planes.shape[2:]]
            planes = F.interpolate(planes.contiguous(), size, mode="bicubic")
        (x, y), (height, width) = self.planes.shift, mosaic.shape[2:]
        return planes[:, :, y : y + height, x : x + width]

    def picture(self, planes: Tensor, gains: Tensor, color_matrix: Tensor) -> Tensor:
        """All colours are clipped at the same level, or a saturated lamp would be pink."""
        picture = developed((planes * gains).clamp(max=1), color_matrix[None]).clamp(0, 1)
        return self.network.look.forward(picture).clamp(0, 1) if self.has_look else picture
