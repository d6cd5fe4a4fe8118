"""From folders of frames to a stored profile."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from sied_synth.arguments import as_path, optional_path
from sied_synth.calibration import checks, realism, store
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.darks import MAX_BANK_FRAMES, fit_darks
from sied_synth.calibration.flats import gain_from_flats
from sied_synth.calibration.reader import DarkReader
from sied_synth.calibration.scene_gain import gains_from_scenes
from sied_synth.calibration.survey import Survey, survey
from sied_synth.calibration.switches import advice_on, unsupported_ranges
from sied_synth.calibration.transfer import Gain
from sied_synth.errors import InputError
from sied_synth.frames.cfa import cfa_name
from sied_synth.frames.discover import need_frames
from sied_synth.frames.frame import MIN_SIDE, Frame
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.frames.read import frame_fingerprint, read_frame
from sied_synth.frames.scenes import find_scenes
from sied_synth.progress import track
from sied_synth.sensor.documents import Camera, IsoProfile, ProfileDocument
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.profile import Profile, load_profile
from sied_synth.sensor.state import calibrated_state
from sied_synth.storage.files import PathArgument, digest_of, relative_to
from sied_synth.threads import ahead

log = logging.getLogger(__name__)

_ISO_DOUBT = 0.03  # how far gain may be from proportional to ISO, as a 95% margin


def calibrate(
    darkframes: PathArgument = "darkframes",
    flats: PathArgument | None = None,
    scenes: PathArgument | None = None,
    out: PathArgument = "profile",
    overwrite: bool = False,
) -> Profile:
    """Measure a camera's noise, and store its profile.

    Frames that would spoil the profile are left out, and are named in the log and the report.

    Parameters
    ----------
    darkframes : path
        A folder of frames shot with the lens capped, at least two for each ISO.
    flats : path, optional
        A folder of pairs of smooth, lit frames, which give the gain.
    scenes : path, optional
        Ordinary scenes, which give the gain where there are no flats. With neither, the gain is
        unknown until a second call fills it in.
    out : path
        The profile's folder. It gets a `report.html` too.
    overwrite : bool
        Replace a profile that was made from other frames.

    Returns
    -------
    Profile

    Raises
    ------
    InputError
        If a frame can't be read, if no ISO has two good darks, or if `out` holds something else.

    Examples
    --------
    >>> profile = ss.calibrate("darkframes/ISO100", flats="flats/ISO100", out="base-iso")
    >>> round(profile.isos[0].gain_dn_per_e, 2)
    0.25
    """
    out, darkframes = as_path("out", out), as_path("darkframes", darkframes)
    flats, scenes = optional_path("flats", flats), optional_path("scenes", scenes)
    paths = {"darkframes": need_frames(darkframes, "dark frames")}
    if flats is not None:
        paths["flats"] = need_frames(flats, "flats")

    check_gain_settings(path for found in paths.values() for path in found)

    def digest(kind: str) -> str:
        if kind == "scenes" and scenes is not None:
            paths[kind] = [path for scene in find_scenes(scenes)[0] for path in scene.files]
        return digest_of([frame_fingerprint(path) for path in paths.get(kind, [])])

    if store.is_finished(out, digest, overwrite):
        log.info("%s is already calibrated from these frames: nothing to do.", out)
        return load_profile(out)
    findings = Findings([folder for folder in (darkframes, flats, scenes) if folder])
    with store.staging(out) as stage:
        reader = DarkReader(stage)
        camera, groups = _screen(_survey(paths["darkframes"], "darks", reader.keep), findings)
        flat_surveys = _survey(paths.get("flats", []), "flats")
        flat_groups = checks.usable(flat_surveys, camera.sensor, findings)
        entries, banks, histograms = [], {}, {}
        for iso, darks in track(groups.items(), "Fitting darks"):
            windows: list[Frame] = []
            entry, bank = fit_darks(darks, reader.again(darks, windows))
            checks.check_independence(iso, bank.pixels[0], len(camera.pattern), findings)
            bank = banks[iso] = store.stage_bank(stage, iso, bank)
            if len(windows) > 2:
                scores, histograms[iso] = realism.compare(windows, camera)
                entry = entry.model_copy(update={"realism": scores})
            entries.append(entry)

        gaps = unsupported_ranges(entries)
        darks_only = SensorModel([calibrated_state(camera, e, banks[e.iso]) for e in entries], gaps)
        fits = (gain_from_flats(group, darks_only, findings) for group in flat_groups.values())
        gains, kinds = [gain for gain in fits if gain], ["darkframes", "flats"]
        if not gains:
            kinds.append("scenes")
            if scenes is not None:
                gains = gains_from_scenes(find_scenes(scenes)[0], darks_only, findings)
        entries = [_with_gain(entry, gains) for entry in entries]
        findings.advice += [*filter(None, map(advice_on, gaps)), *_advice(entries, gains)]
        document = ProfileDocument(
            camera=camera,
            isos=entries,
            closed_gaps=gaps,
            left_out=findings.left_out,
            notes=findings.notes,
            advice=findings.advice,
            inputs={kind: digest(kind) for kind in kinds},
            darkframes=relative_to(darkframes, out),
        )
        store.commit(stage, out, Profile(document, banks), gains, histograms)
    return load_profile(out)


def _survey(
    paths: list[Path], what: str, keep: Callable[[Frame], None] | None = None
) -> list[Survey]:
    surveys = []
    for reading in track(ahead(read_frame, paths), f"Reading {what}", len(paths)):
        frame = reading.result()
        if min(frame.size) < MIN_SIDE:
            raise InputError(f"{frame.name} is too small: a frame needs {MIN_SIDE} pixels a side.")
        frame.need_iso()
        surveys.append(survey(frame))
        if keep:
            keep(frame)
    return surveys


def _screen(surveys: list[Survey], findings: Findings) -> tuple[Camera, dict[int, list[Survey]]]:
    """The camera, and for each ISO two or more good darks."""
    groups = {}
    for iso, darks in checks.usable(surveys, checks.main_sensor(surveys), findings).items():
        darks = checks.good_darks(iso, darks, findings)
        if len(darks) > 1:
            groups[iso] = darks
            continue
        findings.advice.append(f"ISO {iso} is not calibrated. Shoot 8 good darks at it.")
        for dark in darks:
            reason = f"it is the only good dark at ISO {iso}, and noise shows only between two"
            findings.leave_out(dark.frame.name, reason)
    if not groups:
        first = findings.left_out[0]
        raise InputError(
            f"No ISO has two good darks ({first.file}: {first.reason}). Shoot 8 at each ISO, with "
            "the lens capped."
        )
    frames = [dark.frame for darks in groups.values() for dark in darks]
    if len(names := sorted({frame.camera for frame in frames})) > 1:
        findings.note(f"The darks carry several camera names, {names}, but their sensors match.")
    first_frame = frames[0]
    camera = Camera(
        name=first_frame.camera,
        width=first_frame.size[0],
        height=first_frame.size[1],
        cfa=cfa_name(first_frame.cfa),
        white_dn=first_frame.white_dn,
        white_balance=first_frame.white_balance,
        color_matrix=first_frame.color_matrix,
        has_iso_speed=all(frame.gain_db is None for frame in frames),
    )
    return camera, groups


def _with_gain(entry: IsoProfile, gains: list[Gain]) -> IsoProfile:
    """Its own gain, or the nearest ISO's scaled in proportion."""
    if not gains:
        return entry
    gain = min(gains, key=lambda gain: abs(np.log(gain.iso / entry.iso)))
    value, share = gain.dn_per_e * entry.iso / gain.iso, gain.margin / gain.dn_per_e
    update: dict[str, object] = {"gain_source": f"{gain.source} at ISO {gain.iso}, scaled"}
    if gain.iso == entry.iso:
        update = {
            "gain_source": gain.source,
            "nonlinearity": gain.nonlinearity,
            "saturation_dn": gain.saturation_dn or entry.saturation_dn,
        }
    else:
        share = float(np.hypot(share, _ISO_DOUBT))
    interval = value * max(1 - share, 0), value * (1 + share)
    return entry.model_copy(update=update | {"gain_dn_per_e": value, "gain_ci": interval})


def _advice(entries: list[IsoProfile], gains: list[Gain]) -> Iterator[str]:
    if not gains:
        yield "The gain is unknown, and generate needs it. Shoot flat pairs into flats/."
    for gain in gains:
        share = gain.margin / gain.dn_per_e
        if gain.source == "scenes" or share > 0.02:
            yield (
                f"The gain at ISO {gain.iso} is known to {share:.0%}, from {gain.source}. Flat "
                "pairs at five levels, up to 70% of white, usually fix it to 1%."
            )
        if (gain.nonlinearity or 0) > 0.05:
            yield (
                f"At ISO {gain.iso} the variance leaves its line by {gain.nonlinearity:.0%}. "
                "Turn off compression, lens corrections and noise reduction, and shoot again."
            )
    if few := [str(entry.iso) for entry in entries if entry.darks < MAX_BANK_FRAMES]:
        yield (
            f"Shoot more darks at ISO {', '.join(few)}: {MAX_BANK_FRAMES} fill the bank, and more "
            "sharpen the fixed pattern."
        )
