"""What a profile has found of its sensor, in plain words."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from sied_synth.frames.cfa import colour_index, tile_means
from sied_synth.sensor.calibrated import drift_sigma_dn
from sied_synth.sensor.documents import IsoProfile
from sied_synth.sensor.effects import NoiseVariation
from sied_synth.sensor.profile import Profile

_NOISE_SENTENCES: dict[NoiseVariation, str] = {
    "colour": "Read noise differs by colour",
    "area": "Read noise differs over the field",
    "rows": "Some rows are noisier than the rest, as focus-pixel rows are",
    "columns": "Some columns are noisier than the rest",
    "warm pixels": "Warm pixels have shot noise of their own",
    "noisy pixels": "Single pixels are noisier than the rest",
}
_NOTABLE_DRIFT = 0.05  # of the read noise: every sensor drifts by less
_NOTABLE_GAIN = 0.02  # half of the 4% that a sample's variance may be off by


def describe_traits(profile: Profile) -> list[str]:
    """One sentence for each way in which the sensor departs from an ideal one."""
    at_isos = defaultdict(list)
    for entry in profile.isos:
        for sentence in _of_iso(entry, profile):
            at_isos[sentence].append(entry.iso)
    by_iso = [
        f"{sentence}."
        if len(isos) == len(profile.isos)
        else f"{sentence}, at ISO {', '.join(map(str, isos))}."
        for sentence, isos in at_isos.items()
    ]
    return [*_levels(profile), *_gain(profile), *by_iso, *_border(profile), *_dark_current(profile)]


def _of_iso(entry: IsoProfile, profile: Profile) -> Iterator[str]:
    effects, readout = entry.effects, entry.effects.readout
    if readout and readout.has_uneven_values:
        if readout.step_dn == 1:
            yield "The steps between values widen with the level"
        else:
            yield f"Values near black lie {readout.step_dn:.3g} DN apart on average"
    if readout and readout.clipped_share:
        yield f"Darks are clipped at {readout.floor_dn} DN"
    if effects.white_dn and entry.saturation_dn < effects.white_dn:
        yield f"Pixels saturate at {entry.saturation_dn} DN, under the stated {effects.white_dn}"
    if entry.gain_source and entry.gain_source.startswith("dim flats"):
        yield "The transfer curve bends, so the gain is that of the shadows"
    yield from (_NOISE_SENTENCES[kind] for kind in effects.noise_varies_by)
    if effects.dead_pixels > _border_pixels(profile):
        yield "Some pixels are stuck"
    if drift_sigma_dn(profile.camera, entry) > _NOTABLE_DRIFT * entry.read_sigma_dn:
        yield "Black drifts a little from frame to frame"
    yield from (f"There is {each.name}, which can't be modelled" for each in effects.unmodelled)


def _levels(profile: Profile) -> Iterator[str]:
    stated: dict[str, Callable[[IsoProfile], float | None]] = {
        "Black": lambda entry: entry.effects.stated_black_dn,
        "White": lambda entry: entry.effects.white_dn,
    }
    for name, level_of in stated.items():
        levels = [level for entry in profile.isos if (level := level_of(entry))]
        if levels and max(levels) - min(levels) >= 1:
            yield f"{name} changes with ISO, between {min(levels):g} and {max(levels):g} DN."


def _gain(profile: Profile) -> Iterator[str]:
    state, colours = profile.calibrated_states[0], colour_index(profile.camera.pattern)
    if state.filter_taps:
        mixed = sum(weight for x, y, weight in state.filter_taps if x or y)
        yield f"The camera filters its pixels: {mixed:.0%} of each comes from its neighbours."
    if state.gain_map is None:
        return
    period, by_position = state.period, tile_means(state.gain_map.astype(np.float32), state.period)
    green = by_position[colours == 1].mean()
    for colour, name in ((0, "Red"), (2, "Blue")):
        own = by_position[colours == colour]
        if own.size and abs(own.mean() / green - 1) > _NOTABLE_GAIN:
            yield f"{name} has {own.mean() / green:.2f} times the gain of green."
    one_colour = state.gain_map[::period, ::period].astype(np.float32)
    if (spread := float(one_colour.max() / one_colour.min())) > 1 + _NOTABLE_GAIN:
        yield f"The gain varies {spread:.2f} times over the field."


def _border_pixels(profile: Profile) -> int:
    area, camera = profile.calibrated_states[0].usable_area, profile.camera
    return camera.width * camera.height - area.width * area.height


def _border(profile: Profile) -> Iterator[str]:
    if area := profile.document.effects.usable_area:
        x, y, width, height = area
        yield f"The border holds junk. New crops stay in the {width}x{height} pixels at ({x}, {y})."


def _dark_current(profile: Profile) -> Iterator[str]:
    fit = profile.document.effects.dark_current
    if not (fit and fit.mean_e_per_s):
        return
    where = "" if fit.temperature_c is None else f" at {fit.temperature_c:.3g} °C"
    doubling = f", and doubles every {fit.doubling_c:.1f} °C" if fit.doubling_c else ""
    yield f"Dark current is {fit.mean_e_per_s:.2g} electrons a second{where}{doubling}."
    if fit.cancelled_e_per_s:
        yield "The camera subtracts the dark current's mean, and its shot noise stays."
