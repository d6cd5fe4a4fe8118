"""From folders of frames to a stored profile."""

import logging
from pathlib import Path

from sied_synth.arguments import as_path, optional_path, output_folder
from sied_synth.calibration import store
from sied_synth.calibration.captures import screen_captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.measure import measure_camera
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.report import profile_page
from sied_synth.frames.discover import find_frames, list_frames
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.scenes import find_scenes
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.kept_frames import KEPT_WINDOWS
from sied_synth.sensor.profile import Profile, load_profile
from sied_synth.storage.files import PathArgument, digest_of, relative_to
from sied_synth.storage.identity import FileHash, file_hash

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
        Replace a profile that was made from other frames. Datasets and runs that were made with it
        keep working.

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
    paths = {kind: listing.paths for kind, listing in listings.items()}
    unused = [note for listing in listings.values() for note in listing.notes()]
    check_gain_settings(path for found in paths.values() for path in found)
    output.protect(path for found in paths.values() for path in found)
    if scenes is not None and scenes.is_dir() and scenes.resolve() in out.resolve().parents:
        output.protect(find_frames(scenes))

    def digest(kind: str, hash_file: FileHash = file_hash) -> str:
        if kind == "scenes" and scenes is not None:
            paths[kind] = [path for scene in find_scenes(scenes)[0] for path in scene.files]
        return digest_of([frame_fingerprint(path, hash_file) for path in paths.get(kind, [])])

    def measure_into(stage: Path, scratch: Path) -> None:
        """A function of its own, so that the arrays that it maps are let go when it ends."""
        findings = Findings([folder for folder in given.values() if folder])
        for note in unused:
            findings.note(note)
        reader = FrameReader(scratch)
        captures = screen_captures(
            paths["darkframes"], paths.get("flats", []), scenes, reader, findings
        )
        measured = measure_camera(captures, reader, stage, findings)
        kinds = ["darkframes", "flats", *(["scenes"] if measured.needed_scenes else [])]
        kept = {KEPT_WINDOWS: store.stage_array(stage, KEPT_WINDOWS, measured.held_out.pixels)}
        document = ProfileDocument(
            camera=captures.camera,
            isos=measured.entries,
            closed_gaps=measured.unsupported,
            effects=measured.shared.figures,
            left_out=findings.left_out,
            notes=findings.notes,
            advice=findings.advice,
            inputs={kind: digest(kind) for kind in kinds},
            darkframes=relative_to(darkframes, out),
            arrays=store.staged_arrays(stage),
            kept_frames=measured.held_out.frames,
            fitted_frames=measured.held_out.fitted,
        )
        rates = measured.shared.dark_current_e_per_s
        profile = Profile(document, measured.arrays, rates, other_arrays=kept)
        page = profile_page(profile, measured.gains, measured.histograms)
        store.stage_document(stage, document, page)

    if not overwrite and store.is_finished(out, digest):
        finished = load_profile(out)
        for note in unused:
            log.warning(note)
        log.info("%s is already calibrated from these frames: nothing to do.", out)
        return finished
    with store.staging(output) as stage, output.scratch() as scratch:
        measure_into(stage, scratch)
    return load_profile(out)
