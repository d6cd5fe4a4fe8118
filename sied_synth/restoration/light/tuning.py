"""What `train` does for the light model, besides its steps."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from sied_synth.restoration.data.batches import stacked
from sied_synth.restoration.data.crops import Crops
from sied_synth.restoration.data.pairs import PairSet
from sied_synth.restoration.light.items import training_item
from sied_synth.restoration.light.network import LightNetwork

_HELD_BACK = 6  # one training scene in this many judges the result
_SHARES = (0, 0.25, 0.5, 0.75, 1)  # of the way from the first weights to the last
_UNJUDGED_SHARE = 0.25  # one scene can't teach much that holds for others
_JUDGING_STEPS = 40  # for each crop: judging must not take longer than training did
_CROPS, _CROP_SIDE = (8, 128), 128


def hold_back(pairs: PairSet) -> tuple[PairSet, PairSet]:
    """The pairs to train on, and those to judge by. With one scene, the second has none."""
    scenes = sorted({pair.scene for pair in pairs.pairs})
    held = set(scenes[1::_HELD_BACK])
    return pairs.only(lambda p: p.scene not in held), pairs.only(lambda p: p.scene in held)


@torch.no_grad()
def keep_what_helps(
    network: LightNetwork, first: Mapping[str, Tensor], held: Crops, steps: int
) -> float:
    """Move the denoiser back towards its `first` weights, as far as that helps on unseen scenes.

    Returns the share of its change that is kept.
    """
    last = {name: weight.clone() for name, weight in network.denoiser.state_dict().items()}

    def blend(share: float) -> None:
        weights = {name: first[name].to(end).lerp(end, share) for name, end in last.items()}
        network.denoiser.load_state_dict(weights)

    best = _UNJUDGED_SHARE
    if held.pairs.pairs:
        rng, device = np.random.default_rng(0), network.exposure.device
        side = -(-_CROP_SIDE // network.stride) * network.stride
        crops = [
            stacked([training_item(held, side, False, rng, augment=False)])
            for _ in range(int(np.clip(steps // _JUDGING_STEPS, *_CROPS)))
        ]
        losses = []
        for share in _SHARES:
            blend(share)
            on_device = ({key: value.to(device) for key, value in crop.items()} for crop in crops)
            losses.append([float(network.loss(crop)) for crop in on_device])
        changes = np.array(losses) - losses[0]
        # A gain counts only as far as it is beyond chance.
        bounds = changes.mean(axis=1) + 2 * changes.std(axis=1) / len(crops) ** 0.5
        best = _SHARES[int(np.nanargmin(bounds))]
    blend(best)
    return best
