"""From folders of frames to a stored profile."""

import logging
from pathlib import Path

from pydantic import ValidationError

from sied_synth.arguments import as_path, optional_path, output_folder
from sied_synth.calibration import store
from sied_synth.calibration.captures import screen_captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.growth import Inputs, is_finished
from sied_synth.calibration.measure import measure_camera
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.report import profile_page
from sied_synth.calibration.steps import Steps, StepsDocument, load_steps
from sied_synth.errors import InputError, explain
from sied_synth.frames.discover import find_frames, list_frames
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.kept_frames import KEPT_WINDOWS
from sied_synth.sensor.profile import Profile, load_profile
from sied_synth.sensor.versions import DOCUMENT
from sied_synth.storage import documents
from sied_synth.storage.files import PathArgument, digest_of, relative_to

log = logging.getLogger(__name__)


def calibrate(
    darkframes: PathArgument = "darkframes",
    flats: PathArgument | None = None,
    scenes: PathArgument | None = None,
    out: PathArgument = "profile",
    overwrite: bool = False,
) -> Profile:
    """Measure a camera's noise, and store its profile.

    Frames that would spoil the profile are left out, and are named in the log and the report.
    Where frames have only been added since `out` was made, the profile grows: only what they
    affect is measured again, and the result is that of a run from scratch.

    Parameters
    ----------
    darkframes : path
        A folder of frames shot with the lens capped, at least two for each ISO. Darks of a
        second exposure time give the dark current.
    flats : path, optional
        A folder of pairs of smooth, lit frames, which give the gain.
    scenes : path, optional
        Ordinary scenes, which give the gain where there are no flats. With neither, the gain is
        unknown until a second call fills it in.
    out : path
        The profile's folder. It gets a `report.html` too.
    overwrite : bool
        Measure everything again, and replace a profile whose frames have changed or are gone.
        Datasets and runs that were made with it keep working.

    Returns
    -------
    Profile

    Raises
    ------
    InputError
        If a frame can't be read, if no ISO has two good darks, if frames contradict each other
        and no majority settles it, or if `out` holds something else.

    Examples
    --------
    >>> profile = ss.calibrate("darkframes/ISO100", flats="flats/ISO100", out="base-iso")
    >>> round(profile.isos[0].gain_dn_per_e, 2)
    0.25
    """
    out, darkframes = output_folder("out", out), as_path("darkframes", darkframes)
    flats, scenes = optional_path("flats", flats), optional_path("scenes", scenes)
    given = {"darkframes": darkframes, "flats": flats, "scenes": scenes}
    output = store.open_output(out, list(given.values()))
    listings = {"darkframes": list_frames(darkframes, "dark frames")}
    if flats is not None:
        listings["flats"] = list_frames(flats, "flats")
    inputs = Inputs({kind: folder for kind, folder in given.items() if folder}, listings)
    frames = inputs.paths("darkframes") + inputs.paths("flats")
    check_gain_settings(frames)
    output.protect(frames)
    if scenes is not None and scenes.is_dir() and scenes.resolve() in out.resolve().parents:
        output.protect(find_frames(scenes))
    findings = Findings(list(inputs.folders.values()))
    for listing in listings.values():
        for note in listing.notes():
            findings.note(note)

    earlier = None
    if not overwrite and (out / DOCUMENT).exists():
        stored = documents.load(ProfileDocument, out / DOCUMENT)
        earlier = load_steps(out, stored)
        if is_finished(out, stored, earlier, inputs):
            finished = load_profile(out)
            log.info("%s is already calibrated from these frames: nothing to do.", out)
            return finished
    with store.staging(output) as stage, output.scratch() as scratch:
        steps = Steps(stage, findings, out, earlier)
        try:
            _measure_into(stage, out, inputs, FrameReader(scratch), steps, findings)
        except ValidationError as error:
            raise InputError(
                f"These frames give figures that no camera has ({explain(error)}). Check with "
                "`sied-synth inspect --preview` that they are read right."
            ) from error
    return load_profile(out)


def _measure_into(
    stage: Path, out: Path, inputs: Inputs, reader: FrameReader, steps: Steps, findings: Findings
) -> None:
    """A function of its own, so that the arrays that it maps are let go when it ends."""
    darks, flats = inputs.paths("darkframes"), inputs.paths("flats")
    captures = screen_captures(darks, flats, inputs.folders.get("scenes"), reader, findings)
    measured = measure_camera(captures, reader, steps, findings)
    kinds = ["darkframes", "flats", *(["scenes"] if measured.needed_scenes else [])]
    fingerprints = {kind: inputs.fingerprints(kind) for kind in kinds}
    kept = {KEPT_WINDOWS: store.stage_array(stage, KEPT_WINDOWS, measured.held_out.pixels)}
    document = ProfileDocument(
        camera=captures.camera,
        isos=measured.entries,
        closed_gaps=measured.unsupported,
        effects=measured.shared.figures,
        left_out=findings.left_out,
        notes=findings.notes,
        advice=findings.advice,
        inputs={kind: digest_of(each) for kind, each in fingerprints.items()},
        darkframes=relative_to(inputs.folders["darkframes"], out),
        arrays=store.staged_arrays(stage),
        kept_frames=measured.held_out.frames,
        fitted_frames=measured.held_out.fitted,
    )
    rates = measured.shared.dark_current_e_per_s
    profile = Profile(document, measured.arrays, rates, other_arrays=kept)
    page = profile_page(profile, measured.gains, measured.histograms)
    done = StepsDocument(frames=fingerprints, context=inputs.context, steps=steps.done)
    store.stage_document(stage, document, page, done)
