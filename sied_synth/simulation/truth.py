"""What `truth.json` holds: all that a perfect calibration of a simulated camera would report."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sied_synth.frames.cfa import cfa_name
from sied_synth.simulation.plan import ShootingPlan

if TYPE_CHECKING:
    from sied_synth.simulation.camera import SimulatedCamera


def truth_of(camera: "SimulatedCamera", isos: tuple[int, ...]) -> dict[str, Any]:
    truth = asdict(camera) | {
        "cfa": cfa_name(camera.pattern),
        "isos": [_truth_at(camera, iso) for iso in isos],
        "traits": {type(trait).__name__: asdict(trait) for trait in camera.traits},
    }
    if not camera.traits:
        del truth["traits"]
    if camera.plan == ShootingPlan():
        del truth["plan"]
    return truth


def _truth_at(camera: "SimulatedCamera", iso: int) -> dict[str, float]:
    truth = {
        "iso": iso,
        "gain_dn_per_e": camera.gain_dn_per_e(iso),
        "black_dn": float(camera.dark_level_dn(iso).mean()),
        "read_sigma_dn": camera.read_sigma_dn(iso),
        "row_sigma_dn": camera.row_sigma_dn(iso),
    }
    if camera.traits:
        levels = camera.levels(iso)
        truth |= {
            "digital_gain": camera.digital_gain(iso),
            "stated_black_dn": levels.stated_black_dn,
            "stated_white_dn": levels.stated_white_dn,
            "saturation_dn": levels.saturation_dn,
        }
    return truth
