"""From camera RGB to a picture: the ISP's last steps, and the look of a user's references."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TOE = 0.0031308
_UNDER_BLACK, _OVER_WHITE = 2.0, 0.05  # slopes that lead training back into the range


def developed(planes: Tensor, to_srgb: Tensor) -> Tensor:
    """(B, 3, H, W) camera RGB and (B, 3, 3) matrices -> sRGB, which may stray out of 0 to 1."""
    linear = (to_srgb[..., None, None] * planes[:, None]).sum(dim=2)
    curve = 1.055 * (linear.clamp(_TOE, 1).log() / 2.4).exp() - 0.055
    toe = 12.92 * (linear.clamp(0, _TOE) - _TOE)
    return curve + toe + _UNDER_BLACK * linear.clamp(max=0) + _OVER_WHITE * F.relu(linear - 1)


class Look(nn.Module):
    """A sharpening filter and a transform of colours, on sRGB. At first it changes nothing."""

    reach = 2
    is_fitted: Tensor

    def __init__(self) -> None:
        super().__init__()
        # The first bends are those of a tone curve for each colour. The others lie across colours.
        knots = torch.tensor([-0.1, 0.12, 0.35, 0.7]).repeat_interleave(3)
        across = torch.tensor([[1.0, -1, 0], [0, 1, -1], [-1, 0, 1], [0.3, 0.6, 0.1]])
        self.bends = nn.Parameter(torch.cat([torch.eye(3).repeat(4, 1), across]))
        self.knots = nn.Parameter(torch.cat([knots, torch.tensor([0, 0, 0, 0.5])]))
        self.colours = nn.Parameter(torch.zeros(3, len(self.bends)))
        self.sharpening = nn.Parameter(torch.zeros(self.reach))
        self.register_buffer("is_fitted", torch.tensor(False))

    def forward(self, picture: Tensor) -> Tensor:
        blurred = picture
        for step in range(self.reach):
            finer, blurred = blurred, F.avg_pool2d(blurred, 3, 1, 1, count_include_pad=False)
            picture = picture + self.sharpening[step] * (finer - blurred)
        bent = F.relu(F.conv2d(picture, self.bends[..., None, None], -self.knots), inplace=True)
        return picture + F.conv2d(bent, self.colours[..., None, None])
