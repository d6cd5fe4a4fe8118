"""The noise models. Each is a function from the sensor's measured state to `NoiseTerms`.

To add one, write its file here and name it in `NOISE_MODELS`.
"""

from collections.abc import Callable

from sied_synth.arguments import one_of
from sied_synth.sensor.state import SensorState
from sied_synth.synthesis.noise_models.calibrated import calibrated
from sied_synth.synthesis.noise_models.eld import eld
from sied_synth.synthesis.noise_models.paper import paper
from sied_synth.synthesis.noise_models.poisson_gaussian import poisson_gaussian
from sied_synth.synthesis.terms import NoiseTerms

NoiseModel = Callable[[SensorState], NoiseTerms]

NOISE_MODELS: dict[str, NoiseModel] = {
    "calibrated": calibrated,
    "poisson-gaussian": poisson_gaussian,
    "eld": eld,
    "paper": paper,
}


def noise_model(name: str) -> NoiseModel:
    return NOISE_MODELS[one_of("noise", name, NOISE_MODELS)]
