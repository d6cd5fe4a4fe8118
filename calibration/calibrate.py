"""From folders of frames to a stored profile."""

import gc
import logging

from sied_synth.arguments import as_path, optional_path, output_folder
from sied_synth.calibration import store
from sied_synth.calibration.captures import screen_captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.measure import measure_camera
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.report import profile_page
from sied_synth.frames.discover import need_frames
from sied_synth.frames.gain_settings import check_gain_settings
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.scenes import find_scenes
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.sensor.profile import Profile, load_profile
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
    out, darkframes = output_folder("out", out), as_path("darkframes", darkframes)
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
        reader = FrameReader(stage)
        captures = screen_captures(
            paths["darkframes"], paths.get("flats", []), scenes, reader, findings
        )
        measured = measure_camera(captures, reader, stage, findings)
        kinds = ["darkframes", "flats", *(["scenes"] if measured.needed_scenes else [])]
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
        )
        profile = Profile(document, measured.arrays, measured.shared.dark_current_e_per_s)
        page = profile_page(profile, measured.gains, measured.histograms)
        del profile, measured  # Windows can't rename a file that is mapped
        gc.collect()
        store.commit(stage, out, document, page)
    return load_profile(out)
