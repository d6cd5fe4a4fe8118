"""Simulated cameras in the manner of common kinds. None is a measurement of a real camera."""

from typing import Any

from sied_synth.simulation import traits
from sied_synth.simulation.plan import ShootingPlan

# The dimmest flat shows the gain in the shadows, and the overexposed one shows saturation.
_FLAT_LEVELS = (0.01, 0.03, 0.12, 0.3, 0.55, 1.6)

# For each name, the arguments of SimulatedCamera.
NAMED_CAMERAS: dict[str, dict[str, Any]] = {
    "plain": {},
    "canon": {
        "gain_at_iso_100": 0.35,
        "read_e": 2.2,
        "switch_iso": None,
        "converter_dn": 2.5,
        "traits": (
            traits.LevelSteps(((1, 512, 11892), (320, 2048, 14338))),
            traits.EarlySaturation(below_white_dn=120),
            traits.BlackSawtooth(),
            traits.ThirdStops(),
        ),
        # Both sides of the step in black, and one third stop of each kind.
        "plan": ShootingPlan((100, 200, 400, 1600, 2000, 5000, 6400), flat_levels=_FLAT_LEVELS),
    },
    "nikon": {
        "black_dn": 600.0,
        "gain_at_iso_100": 0.3,
        "read_e": 2.6,
        "switch_iso": None,
        "traits": (
            traits.EarlySaturation(),
            traits.DigitalGain(above_iso=1600),
            traits.ColourScaling(),
            traits.ClipAtBlack(),
            traits.LossyCurve(),
        ),
        # Every stop of digital gain has its own set of values.
        "plan": ShootingPlan((100, 400, 1600, 3200, 6400), flat_levels=_FLAT_LEVELS),
    },
    "sony": {
        "gain_at_iso_100": 0.1,
        "read_e": 4.1,
        "switch_iso": 2000,
        "switched_share": 0.3,
        "traits": (
            traits.EarlySaturation(below_white_dn=11),
            traits.BlackSawtooth(),
            traits.FocusRows(),
            traits.CoarseAdc(bits=13),
            traits.NeighbourClamp(from_exposure_s=4.0),
            traits.JunkColumns(),
        ),
        # ISO 1600 and 2000 lie on either side of the gain switch.
        "plan": ShootingPlan((100, 400, 1600, 2000, 6400, 25600), flat_levels=_FLAT_LEVELS),
    },
    "phone": {
        "cfa": "BGGR",
        "bit_depth": 10,
        "black_dn": 64.0,
        "gain_at_iso_100": 0.2,
        "read_e": 2.0,
        "switch_iso": None,
        "converter_dn": 0.6,
        "green_e_per_lux_s": 2500.0,
        "traits": (
            traits.NoisyPixels(share=0.04),
            traits.StuckPixels(share=1e-4),
            traits.LensShading((2.2, 1.9, 2.0)),
            traits.NeighbourFilter(),
        ),
        # At ISO 6400 the noise reaches below 0, and the darks are clipped.
        "plan": ShootingPlan((100, 400, 1600, 3200, 6400), flat_levels=_FLAT_LEVELS),
    },
    "cooled-ccd": {
        "cfa": "mono",
        "bit_depth": 16,
        "black_dn": 1000.0,
        "gain_at_iso_100": 0.5,
        "read_e": 9.0,
        "switch_iso": None,
        "tail_dof": None,
        "row_share": 0.05,
        "hot_share": 0.0,  # its hot pixels are dark current, so they grow with time
        "green_e_per_lux_s": 60_000.0,
        "traits": (
            traits.DarkCurrent(rate_e_per_s=16.0),
            traits.WarmPixels(rate_e_per_s=200.0, share=0.04),
            traits.AmplifierGlow(rate_e_per_s=30.0),
        ),
        # It has one gain, for which "ISO 100" is a label.
        "plan": ShootingPlan((100,), (1.0, 60.0), (-10.0, 0.0), _FLAT_LEVELS),
    },
}
