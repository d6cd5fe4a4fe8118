"""The Muon optimiser (Jordan et al. 2024), with Adam for the weights that it doesn't suit."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sied_synth.restoration.light.precision import has_fast_bfloat16

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # five steps bring all singular values near 1


class Muon(torch.optim.AdamW):
    """A hidden convolution moves along its momentum, with all singular values set to 1.

    Each group's learning rate is the schedule's times its `rate_factor`.
    """

    def __init__(
        self,
        weights: Iterable[nn.Parameter],
        hidden: list[nn.Parameter],
        adam_rate_factor: float,
        weight_decay: float,
    ) -> None:
        """Adam takes the `weights` that are not among the `hidden` ones."""
        others = [each for each in weights if all(each is not own for own in hidden)]
        groups = [
            {"params": hidden, "weight_decay": weight_decay, "rate_factor": 1.0},
            {"params": others, "rate_factor": adam_rate_factor},
        ]
        super().__init__(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)
            change = _orthogonalised(ahead.flatten(1))
            rate = group["lr"] * max(1, change.shape[0] / change.shape[1]) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.permute(0, 2, 3, 1).sub_(change.reshape(ahead.shape), alpha=rate)
            weight.grad = None  # so Adam leaves it alone
        super().step()


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if has_fast_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
