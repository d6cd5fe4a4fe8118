"""The networks and the inputs that settings can name."""

import torch

from sied_synth.arguments import one_of
from sied_synth.restoration.light.network import LightNetwork
from sied_synth.restoration.models.diffusion_restorer import DiffusionRestorer
from sied_synth.restoration.models.guided_input import GuidedInput
from sied_synth.restoration.models.mosaic_input import MosaicInput
from sied_synth.restoration.models.network import Network, Restorer
from sied_synth.restoration.models.network_input import NetworkInput
from sied_synth.restoration.models.unet import UNet
from sied_synth.restoration.settings import Settings

NETWORKS: dict[str, type[Restorer]] = {
    "light": LightNetwork,
    "diffusion": DiffusionRestorer,
    "unet": UNet,
}
"""By the setting `model`."""
INPUTS: dict[bool, type[NetworkInput]] = {True: GuidedInput, False: MosaicInput}
"""By the setting `guide`."""


def network_class(settings: Settings) -> type[Restorer]:
    return NETWORKS[one_of("model", settings.model, NETWORKS)]


def build(settings: Settings, period: int, demosaic_first: bool = False) -> Restorer:
    kind, network_input = network_class(settings), INPUTS[settings.guide]
    if issubclass(kind, Network):
        network: Restorer = kind(settings, network_input(settings, period, demosaic_first))
    else:
        network = kind(settings)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
