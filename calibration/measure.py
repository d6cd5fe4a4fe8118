"""The order in which a camera is measured: readout, darks, flats, gain, and dark current."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from sied_synth.calibration import bank, filtering, realism
from sied_synth.calibration.captures import Captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.conditions import IsoDarks
from sied_synth.calibration.gain_checks import with_gains
from sied_synth.calibration.held_out import HeldOut, hold_out
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.readout import fit_readouts
from sied_synth.calibration.remembered import RememberedFits, middle_of
from sied_synth.calibration.scene_gain import gains_from_scenes
from sied_synth.calibration.steps import Steps
from sied_synth.calibration.switches import advice_on, unsupported_ranges
from sied_synth.calibration.transfer import Gain
from sied_synth.frames.clamping import is_clamped
from sied_synth.frames.frame import Frame
from sied_synth.frames.scenes import find_scenes
from sied_synth.progress import track
from sied_synth.sensor.calibrated import IsoArrays, SharedEffects, calibrated_state
from sied_synth.sensor.documents import IsoProfile, UnsupportedRange
from sied_synth.sensor.effects import CameraEffects, Unmodelled
from sied_synth.sensor.model import SensorModel

_CLAMPING = "clamping of each pixel to its neighbours' range"
_ROUNDING_SHOWS_DN = 4  # with less read noise, a second rounding shows in a histogram
_GOOD_GAIN_MARGIN = 0.02  # half of the 4% that a sample's variance may be off by
_MOST_NONLINEARITY = 0.05  # more than that 4% is worth a dimmer flat


@dataclass(frozen=True)
class Measured:
    entries: list[IsoProfile]
    arrays: dict[int, IsoArrays]
    shared: SharedEffects
    unsupported: list[UnsupportedRange]
    gains: list[Gain]
    needed_scenes: bool
    """Whether the flats gave no gain."""
    histograms: dict[int, realism.Histograms]
    held_out: HeldOut


def measure_camera(
    captures: Captures, reader: FrameReader, steps: Steps, findings: Findings
) -> Measured:
    """Large arrays are moved to disk as soon as they are made."""
    camera, fits = captures.camera, RememberedFits(captures, reader, steps, findings)
    readouts = fit_readouts({iso: each.base for iso, each in captures.darks.items()}, captures.lit)
    entries, arrays, histograms, smoothed = [], {}, {}, []
    for iso, darks in track(captures.darks.items(), "Fitting darks"):
        fitted, arrays[iso] = fits.darks(iso, readouts[iso].readout)
        entry, windows = fitted.entry, [middle_of(frame) for frame in reader.frames(darks.base[:2])]
        unmodelled = _find_clamping(iso, windows[0], darks, reader, findings)
        entry = entry.model_copy(
            update={"effects": entry.effects.model_copy(update={"unmodelled": unmodelled})}
        )
        if filtering.is_smoothed(windows[0].mosaic, windows[1].mosaic, windows[0].period):
            smoothed.append(iso)
        if fitted.histograms:
            histograms[iso] = fitted.histograms
        reader.forget(darks.base)
        entries.append(entry)
    unsupported = unsupported_ranges(entries, {iso: each.group for iso, each in readouts.items()})
    effects = CameraEffects(usable_area=captures.usable_area)

    def sensor_so_far() -> SensorModel:
        states = [
            calibrated_state(camera, e, arrays[e.iso], SharedEffects(effects)) for e in entries
        ]
        return SensorModel(states, unsupported)

    flats = fits.flats(sensor_so_far())
    effects = effects.model_copy(
        update={"gain_surface": flats.surface, "filter_taps": list(flats.filter_taps)}
    )
    if smoothed and not flats.filter_taps:
        findings.note(
            f"Neighbouring pixels move together in the darks at ISO {smoothed[0]}, as under noise "
            "reduction, but no flats show that filter, so shot noise is left unfiltered. Turn off "
            "noise reduction, or shoot flats with the darks' settings."
        )
    gains, scene_gains = flats.gains, []
    if not gains and captures.scenes:
        scenes, notes = find_scenes(captures.scenes)
        for note in notes:
            findings.note(note)
        gains = gains_from_scenes(scenes, sensor_so_far(), findings)
    elif not (flats.surface or flats.filter_taps):  # which a scene's gain doesn't allow for
        scaled = set(captures.darks) - {gain.iso for gain in gains}
        pairs = [
            scene for scene, seen in captures.glanced if seen[1:] and seen[1].frame.iso in scaled
        ]
        scene_gains = gains_from_scenes(pairs, sensor_so_far(), findings, pairs_only=True)
    entries = [
        _with_saturation(e, captures, gains)
        for e in with_gains(entries, captures.extended, gains, scene_gains, findings)
    ]

    current, rates = fits.dark_current(sensor_so_far(), entries, effects) if gains else (None, None)
    effects = effects.model_copy(update={"dark_current": current})
    findings.advice += [*filter(None, map(advice_on, unsupported)), *_advice(entries, gains)]
    coarse = [e.iso for e in entries if e.read_sigma_dn < _ROUNDING_SHOWS_DN]
    if flats.may_round_again and coarse and not entries[0].effects.readout:
        advised = min((e.iso for e in entries if e.iso > max(coarse)), default=None)
        effects = effects.model_copy(update={"lowest_advised_iso": advised})
        remedy = f"So generate starts at ISO {advised}, unless --iso says otherwise."
        findings.note(
            "The camera shades or filters its values. If it rounds them first, samples at ISO "
            f"{', '.join(map(str, coarse))} differ from its frames. "
            + (remedy if advised else "Shoot darks at a higher ISO.")
        )
    shared = SharedEffects(effects, rates)
    held_out = hold_out(captures, reader, sensor_so_far(), findings.rejected)
    return Measured(
        entries, arrays, shared, unsupported, gains, not flats.gains, histograms, held_out
    )


def _find_clamping(
    iso: int, base: Frame, darks: IsoDarks, reader: FrameReader, findings: Findings
) -> list[Unmodelled]:
    """Some cameras clamp only from some exposure time up, so each time's darks are looked at."""
    by_time = {dark.frame.exposure_s or 0: dark for dark in darks.others}
    longer = [by_time[time] for time in sorted(by_time) if time > (base.exposure_s or 0)]
    last_clean_s = 0.0
    for frame in chain([base], map(middle_of, reader.frames(longer))):
        if is_clamped(frame.mosaic, frame.period):
            findings.note(
                f"At ISO {iso}, {frame.name} shows {_CLAMPING}. That can't be modelled, so samples "
                "like it will fail verification. Turn off noise reduction, or expose for less time."
            )
            return [Unmodelled(name=_CLAMPING, from_exposure_s=1.01 * last_clean_s)]
        last_clean_s = frame.exposure_s or 0
    return []


def _with_saturation(entry: IsoProfile, captures: Captures, gains: list[Gain]) -> IsoProfile:
    """Where its own flats or scenes clip, or else those of the nearest ISO with the same white."""
    white = entry.effects.white_dn
    seen = {
        each.frame.need_iso(): each.clips_at
        for each in captures.lit
        if each.clips_at and each.frame.white_dn == white
    }
    whites = {iso: group.base[0].frame.white_dn for iso, group in captures.darks.items()}
    for gain in gains:
        if gain.saturation_dn and whites.get(gain.iso) == white and gain.saturation_dn != white:
            seen[gain.iso] = gain.saturation_dn
    if not (seen and white):
        return entry
    nearest = min(seen, key=lambda iso: max(iso / entry.iso, entry.iso / iso))
    # A full well is a number of electrons, so at a higher ISO it lies beyond the ADC's range.
    is_well = nearest not in {each.frame.iso for each in captures.lit if each.clips_at}
    saturation = white if is_well and nearest != entry.iso else min(seen[nearest], white)
    return entry.model_copy(update={"saturation_dn": saturation})


def _advice(entries: list[IsoProfile], gains: list[Gain]) -> Iterator[str]:
    if not gains:
        yield "The gain is unknown, and generate needs it. Shoot flat pairs into flats/."
    for gain in gains:
        share = gain.margin / gain.dn_per_e
        if gain.source == "scenes" or share > _GOOD_GAIN_MARGIN:
            yield (
                f"The gain at ISO {gain.iso} is known to {share:.0%}, from {gain.source}. Flat "
                "pairs at five levels, from 1% to 70% of white, usually measure it to 1%."
            )
        if (gain.nonlinearity or 0) > _MOST_NONLINEARITY:
            yield (
                f"At ISO {gain.iso} the variance leaves its line by {gain.nonlinearity:.0%}, so "
                "the gain must come from the shadows. Include a flat pair at about 1% of white."
            )
    varies_by = {kind for entry in entries for kind in entry.effects.noise_varies_by}
    if varies_by & {"area", "colour"} and gains and gains[0].source == "scenes":
        yield "The noise differs by colour or place. Shoot flats, in case the gain does too."
    if few := [str(entry.iso) for entry in entries if entry.darks < bank.MAX_DARKS]:
        yield (
            f"Shoot more darks at ISO {', '.join(few)}: samples draw their noise from up to "
            f"{bank.MAX_DARKS}, and every further one measures the fixed pattern better."
        )
