"""Every trait that a simulated camera can have. Import them from here."""

from sied_synth.errors import InputError
from sied_synth.simulation.dark_current import AmplifierGlow, DarkCurrent, WarmPixels
from sied_synth.simulation.defects import JunkColumns, StuckPixels
from sied_synth.simulation.filters import NeighbourClamp, NeighbourFilter
from sied_synth.simulation.gain import (
    BentCurve,
    ColourScaling,
    DigitalGain,
    LensShading,
    ThirdStops,
)
from sied_synth.simulation.levels import BlackSawtooth, ClipAtBlack, EarlySaturation, LevelSteps
from sied_synth.simulation.quantisation import CoarseAdc, LossyCurve
from sied_synth.simulation.read_noise import FocusRows, NoisyPixels
from sied_synth.simulation.stages import Trait

__all__ = [
    "AmplifierGlow",
    "BentCurve",
    "BlackSawtooth",
    "ClipAtBlack",
    "CoarseAdc",
    "ColourScaling",
    "DarkCurrent",
    "DigitalGain",
    "EarlySaturation",
    "FocusRows",
    "JunkColumns",
    "LensShading",
    "LevelSteps",
    "LossyCurve",
    "NeighbourClamp",
    "NeighbourFilter",
    "NoisyPixels",
    "StuckPixels",
    "ThirdStops",
    "WarmPixels",
]

# Traits that act at the same stage of a capture do so in this order.
PHYSICAL_ORDER: tuple[type[Trait], ...] = (
    # The camera's settings for an ISO
    LevelSteps,
    EarlySaturation,
    BlackSawtooth,
    ThirdStops,
    DigitalGain,
    # The sensor and its ADC
    DarkCurrent,
    WarmPixels,
    AmplifierGlow,
    BentCurve,
    FocusRows,
    NoisyPixels,
    CoarseAdc,
    StuckPixels,
    # The processor
    ColourScaling,
    LensShading,
    NeighbourFilter,
    NeighbourClamp,
    ClipAtBlack,
    LossyCurve,
    JunkColumns,
)


def in_physical_order(traits: object) -> tuple[Trait, ...]:
    """The traits sorted as they act. Refuses what is not a trait, and a kind given twice."""
    if not isinstance(traits, list | tuple) or any(type(t) not in PHYSICAL_ORDER for t in traits):
        raise InputError(
            f"traits is {traits!r}. Expected a list of objects from {__name__}, "
            "such as [FocusRows()]."
        )
    if len({type(trait) for trait in traits}) < len(traits):
        raise InputError(f"traits is {traits!r}, which has one kind twice. Give each kind once.")
    return tuple(sorted(traits, key=lambda trait: PHYSICAL_ORDER.index(type(trait))))
