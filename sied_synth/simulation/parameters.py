"""The ranges of a simulated camera's parameters."""

from typing import TYPE_CHECKING

from sied_synth.errors import InputError
from sied_synth.frames.cfa import parse_cfa
from sied_synth.frames.fields import MIN_SIDE, check_size
from sied_synth.simulation.checks import check_number, check_positive, check_whole
from sied_synth.simulation.plan import ShootingPlan

if TYPE_CHECKING:
    from sied_synth.simulation.camera import SimulatedCamera


def check_parameters(camera: "SimulatedCamera") -> None:
    for name in ("width", "height"):
        check_whole(name, getattr(camera, name), low=MIN_SIDE)
    check_size(camera.width, camera.height, "The simulated camera")
    try:
        parse_cfa(camera.cfa if isinstance(camera.cfa, str) else "")
    except ValueError as error:
        raise InputError(f"cfa is {camera.cfa!r}: {error}.") from error
    check_whole("bit_depth", camera.bit_depth, 1, 16)  # a mosaic is uint16
    check_number("black_dn", camera.black_dn, high=camera.white_dn - 1)
    for name in ("gain_at_iso_100", "green_e_per_lux_s"):
        check_positive(name, getattr(camera, name))
    for name in ("read_e", "converter_dn", "shading_e", "dsnu_e", "hot_e"):
        check_number(name, getattr(camera, name))
    for name in ("switched_share", "row_share", "column_share", "offset_share"):
        check_number(name, getattr(camera, name))
    check_number("hot_share", camera.hot_share, high=1)
    check_number("prnu", camera.prnu, high=0.15)  # more would give some pixel a negative response
    if camera.switch_iso is not None:
        check_whole("switch_iso", camera.switch_iso, low=1)
    if camera.tail_dof is not None:
        check_positive("tail_dof", camera.tail_dof)
        if camera.tail_dof <= 2:
            raise InputError(
                f"tail_dof is {camera.tail_dof}. Expected over 2, or the variance is infinite."
            )
    check_whole("seed", camera.seed)
    if not isinstance(camera.plan, ShootingPlan):
        raise InputError(f"plan is {camera.plan!r}. Expected a ShootingPlan.")
    for trait in camera.traits:
        trait.check_fits(camera.grid, camera.bit_depth)
