"""Darks of one ISO, time and temperature must agree on their sensor, their noise and their black.

A minority that doesn't is left out. Where there is no majority, calibration is refused.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from sied_synth.calibration.checks import Findings
from sied_synth.calibration.fingerprint import sides_by_sensor
from sied_synth.calibration.majority import has_majority, named, sides_by_range
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.cfa import colour_index

_SAME_NOISE = 1.08  # a third of a stop changes it by up to 1.26, and warming up by a few percent
_SAME_NOISE_WHEN_LONG = 1.25  # a few degrees change the noise of dark current this much
_LIT_SIGMAS = 0.5  # light that adds a clear part of the noise lifts the level by more
_LEAST_JUMP_DN, _LEAST_JUMP_SIGMAS = 0.75, 0.15  # less is a frame offset, which is modelled
_SURE_JUMP_SIGMAS = 1.5  # no sound camera's black scatters as far as its noise
_JUMP_CHANCE = 1e-5  # that a black which only scatters leaves such a gap
_JUMP_WANDERS = 10  # times the scatter at the other ISOs, which is known to a factor of two


def of_one_sensor(darks: list[Survey], findings: Findings) -> list[Survey]:
    found = sides_by_sensor(darks)
    if not has_majority(found):
        raise _no_majority(found, "their hot pixels", lambda _: "", "Keep one camera's darks")
    for side in found[1:]:
        findings.leave_all_out(
            side,
            "it is of another camera: its hot pixels and fixed pattern are not the other darks'",
        )
    return found[0]


def of_one_noise(darks: list[Survey], findings: Findings, is_long: bool) -> list[Survey]:
    ratio = _SAME_NOISE_WHEN_LONG if is_long else _SAME_NOISE
    found = sides_by_range(darks, [dark.noise_range_dn for dark in darks], ratio)
    if not has_majority(found):  # light only adds, so it needs no majority to be told
        for side in [side for side in found if any(_is_lit(side, other) for other in found)]:
            findings.leave_all_out(side, _describe_leak(side, min(found, key=_noise_dn)))
            found.remove(side)
    if not has_majority(found) or _stated_black_objects(found):
        raise _no_majority(
            found,
            "their noise",
            lambda side: f" with {_noise_dn(side):.3g} DN",
            "Some have a wrong ISO tag or folder, hold light, or are another camera's. Remove them",
        )
    for side in found[1:]:
        reason = (
            f"its noise is {_noise_dn(side):.3g} DN, and that of the other darks at ISO "
            f"{darks[0].frame.iso} is {_noise_dn(found[0]):.3g}. Its ISO tag or folder is wrong, "
            "or it is of another camera"
        )
        is_lit = _is_lit(side, found[0])
        findings.leave_all_out(side, _describe_leak(side, found[0]) if is_lit else reason)
    return found[0]


def of_one_black(darks: list[Survey], wander: float | None, findings: Findings) -> list[Survey]:
    """`wander` is `black_wander` at the camera's other ISOs."""
    found, waiting = [], [darks]
    while waiting:
        side = waiting.pop()
        if halves := _split_at_jump(side, wander):
            waiting += halves
        else:
            found.append(side)
    found.sort(key=len, reverse=True)
    if not has_majority(found) or _stated_black_objects(found):
        raise _no_majority(
            found,
            "black",
            lambda side: f" with {_listed(_black_dn(side), '.1f')} DN",
            "It jumped during the run. Shoot these darks again, or keep only those whose black "
            "the flats and scenes have",
        )
    for side in found[1:]:
        jump = _listed(_black_dn(side) - _black_dn(found[0]), "+.1f")
        findings.leave_all_out(
            side, f"its black has jumped by {jump} DN from that of the other darks at its ISO"
        )
    return found[0]


def black_wander(groups: list[list[Survey]]) -> float | None:
    """How far black usually scatters between darks, as a share of their noise."""
    groups = [group for group in groups if len(group) > 1 and _noise_dn(group)]
    if sum(len(group) - 1 for group in groups) < 3:
        return None
    scatters = [np.std([d.tile for d in g], axis=0, ddof=1).mean() / _noise_dn(g) for g in groups]
    return float(np.median(scatters))


def _split_at_jump(darks: list[Survey], wander: float | None) -> list[list[Survey]]:
    """At the widest gap in black that scatter doesn't explain, or else nothing.

    It looks at the mean, each colour, and each colour less the mean, which no drift blurs.
    """
    tiles, sigma = np.array([dark.tile.ravel() for dark in darks]), _noise_dn(darks)
    least = max(_LEAST_JUMP_DN, _LEAST_JUMP_SIGMAS * sigma)
    freedom, widest, halves = len(darks) - 2, 0.0, []
    means = tiles.mean(axis=1, keepdims=True)
    for levels in np.hstack([means, tiles, tiles - means]).T:
        order = np.argsort(levels)
        for cut in np.flatnonzero(np.diff(levels[order]) > least) + 1:
            low, high = levels[order[:cut]], levels[order[cut:]]
            limits, scatter = [_SURE_JUMP_SIGMAS * sigma], 0.0
            if freedom:
                scatter = math.sqrt((low.var() * len(low) + high.var() * len(high)) / freedom)
                limits.append(stdtrit(freedom, 1 - _JUMP_CHANCE) * scatter)
            if wander is not None:
                limits.append(_JUMP_WANDERS * max(wander * sigma, scatter))
            if (gap := high.min() - low.max()) > max(min(limits), widest):
                widest = gap
                halves = [[darks[i] for i in sorted(part)] for part in np.split(order, [cut])]
    return halves


def _stated_black_objects(found: list[list[Survey]]) -> bool:
    """Whether two or more darks lie on the black that the files state, and the majority doesn't."""

    def miss_dn(side: list[Survey]) -> float:
        return float(abs(np.mean([dark.tile - dark.stated_black_dn for dark in side], 0)).max())

    least = max(_LEAST_JUMP_DN, _LEAST_JUMP_SIGMAS * _noise_dn(found[0]))
    return any(
        len(side) > 1 and side[0].stated_black_dn and miss_dn(found[0]) > 2 * miss_dn(side) + least
        for side in found[1:]
    )


def _is_lit(side: list[Survey], other: list[Survey]) -> bool:
    brighter = _light_dn(side, other) > _LIT_SIGMAS * _noise_dn(other)
    return brighter and _noise_dn(side) > _noise_dn(other)


def _light_dn(side: list[Survey], other: list[Survey]) -> float:
    own, others = (np.mean([d.level_dn - d.stated_black_dn for d in g]) for g in (side, other))
    return float(own - others)


def _describe_leak(side: list[Survey], other: list[Survey]) -> str:
    return (
        f"it has a light leak, or is a flat: it is {_light_dn(side, other):.3g} DN above the other "
        "darks, and noisier. Cap the lens and cover the viewfinder"
    )


def _noise_dn(darks: list[Survey]) -> float:
    return float(np.median([dark.sigma_dn for dark in darks]))


def _black_dn(darks: list[Survey]) -> Array:
    """For each colour."""
    tile, colours = np.mean([dark.tile for dark in darks], axis=0), colour_index(darks[0].frame.cfa)
    return np.array([tile[colours == colour].mean() for colour in np.unique(colours)])


def _listed(by_colour: Array, style: str) -> str:
    names = ("R ", "G ", "B ") if len(by_colour) == 3 else ("",) * len(by_colour)
    return ", ".join(f"{name}{value:{style}}" for name, value in zip(names, by_colour, strict=True))


def _no_majority(
    found: list[list[Survey]], what: str, detail: Callable[[list[Survey]], str], remedy: str
) -> InputError:
    listed = "; ".join(named(side) + detail(side) for side in found[:4])
    return InputError(
        f"The darks at ISO {found[0][0].frame.iso} disagree on {what}, and no majority settles "
        f"it: {listed}. {remedy}."
    )
