"""Restoring frames, files and folders."""

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sied_synth.arguments import as_path, output_folder
from sied_synth.compiled import Array
from sied_synth.dataset.capture import Capture
from sied_synth.dataset.documents import DOCUMENT, MANIFEST, ManifestEntry
from sied_synth.dataset.layouts.base import mirrored
from sied_synth.dataset.reader import Dataset, open_dataset
from sied_synth.errors import InputError
from sied_synth.frames.discover import frames_in
from sied_synth.frames.dng import encode_dng
from sied_synth.frames.frame import Frame, need_frame
from sied_synth.frames.isp import upright
from sied_synth.frames.pictures import encode_png
from sied_synth.frames.read import read_frame
from sied_synth.progress import track
from sied_synth.restoration.checkpoint import Checkpoint, as_checkpoint
from sied_synth.restoration.light.inference import denoise
from sied_synth.restoration.light.raw import denoised_frame
from sied_synth.restoration.measuring.frame import with_estimated_black
from sied_synth.restoration.restore import light_network, restore_capture
from sied_synth.sensor.profile import Profile, ProfileArgument, as_profile
from sied_synth.storage.files import PathArgument
from sied_synth.storage.output import OutputFolder

log = logging.getLogger(__name__)


def restore(
    frame: Frame,
    model: Checkpoint | PathArgument | None = None,
    profile: ProfileArgument | None = None,
) -> Array:
    """Restore one dark frame to a well exposed picture.

    Parameters
    ----------
    frame : Frame
    model : Checkpoint, path or "ready", optional
        As for `load_checkpoint`, or what that returned. Without a run, it is the ready model.
    profile : Profile or path, optional
        In place of the one that a run carries. Without any, the noise is measured in the frame.

    Returns
    -------
    (H, W, 3) uint8 array
        sRGB, turned upright.

    Raises
    ------
    InputError
        If the frame is from another camera than a run's, and no profile is given.

    Examples
    --------
    >>> frame = ss.read_frame("scenes/short/coffee.dng").crop(0, 0, 96, 64)
    >>> ss.restore(frame, "ready").shape
    (64, 96, 3)
    """
    capture, model = opened_arguments(frame, model, profile)
    return upright(restore_capture(capture, model), frame.orientation)


def restore_raw(
    frame: Frame,
    model: Checkpoint | PathArgument | None = None,
    profile: ProfileArgument | None = None,
) -> Frame:
    """Denoise one dark frame, and leave it a mosaic.

    Parameters
    ----------
    frame : Frame
    model : Checkpoint, path or "ready", optional
    profile : Profile or path, optional
        Both as for `restore`. The model must be a light one.

    Returns
    -------
    Frame
        For `write_dng`, with black at 0 and white at 65535. So that a signal under 1 DN keeps its
        precision, it is amplified by whole stops, and its ISO is raised by as many.

    Raises
    ------
    InputError
        As `restore` does, and if the model is not a light one.

    Examples
    --------
    >>> frame = ss.read_frame("scenes/short/coffee.dng").crop(0, 0, 96, 64)
    >>> clean = ss.restore_raw(frame, "ready")
    >>> clean.size, clean.white_dn
    ((96, 64), 65535)
    """
    capture, model = opened_arguments(frame, model, profile)
    return denoised_frame(denoise(capture, light_network(model, "restore_raw")), capture.tags)


def opened_arguments(
    frame: Frame, model: Checkpoint | PathArgument | None, profile: ProfileArgument | None
) -> tuple[Capture, Checkpoint]:
    """Check and open the arguments that the public functions on one frame share."""
    frame, model = need_frame(frame), as_checkpoint(model)
    return capture_for(frame, model, None if profile is None else as_profile(profile)), model


def capture_for(frame: Frame, model: Checkpoint, given: Profile | None) -> Capture:
    """The frame, with all that the model or a profile knows of its camera."""
    if _is_models_camera(frame, model, given) and not frame.white_balance:
        frame = replace(frame, white_balance=model.run.white_balance)
    profile = given or model.profile
    if frame.black_dn is None and not profile:
        frame = with_estimated_black(frame)
        log.warning(
            "%s states no black, so it is taken from the darkest part of the scene. For true "
            "shadows, give --profile, or black_level in a sensor.toml.",
            frame.name,
        )
    return Capture.of(frame, profile)


def restore_files(
    paths: PathArgument | Iterable[PathArgument],
    model: Checkpoint | PathArgument | None = None,
    out: PathArgument = "restored",
    profile: ProfileArgument | None = None,
    overwrite: bool = False,
    raw: bool = False,
) -> dict[Path, Path | InputError]:
    """Restore frames, or folders of them, to PNG files.

    Parameters
    ----------
    paths : path, or several
    model : Checkpoint, path or "ready", optional
        As for `restore`.
    out : path
        It gets a `<stem>.png` for each frame. Frames that share a stem keep their folders.
    profile : Profile or path, optional
        As for `restore`.
    overwrite : bool
        Replace pictures that were restored before. No other file is ever replaced.
    raw : bool
        Also write `restore_raw`'s denoised mosaic, as `<stem>.dng`.

    Returns
    -------
    dict
        For each frame's path, its picture's path, or the InputError that it gave.

    Raises
    ------
    InputError
        If there are no frames, or the model or profile can't be opened.

    Examples
    --------
    >>> [path.name for path in ss.restore_files("scenes/short/coffee.dng", "run").values()]
    ['coffee.png']
    """
    several = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    named, out = [as_path("paths", path) for path in several], output_folder("out", out)
    output = OutputFolder(out, "restore", named)
    frames = [path for path in dict.fromkeys(frames_in(named)) if not output.is_own_picture(path)]
    if not frames:
        raise InputError("There are no frames to restore.")
    model, given = as_checkpoint(model), None if profile is None else as_profile(profile)
    network = light_network(model, "--raw") if raw else None
    output.protect([*frames, given.path if given else None])
    stems = Counter(path.stem.casefold() for path in frames)
    root = Path(os.path.commonpath([path.resolve().parent for path in frames]))
    samples = _StoredSamples(given, model.profile)
    results: dict[Path, Path | InputError] = {}
    written: set[str] = set()
    for path in track(frames, "Restoring"):
        below = path.resolve().parent.relative_to(root) if stems[path.stem.casefold()] > 1 else ""
        name = Path(below, f"{path.stem}.png").as_posix()
        try:
            if name.casefold() in written:
                raise InputError(f"{path} would be restored onto {out / name}, which is in use.")
            if stored := samples.find(path):
                dataset, entry = stored
                low = dataset.low(entry)
                # A photograph's frame may be larger than the sensor that it stands for.
                if not model.run.is_for(dataset.document.camera.sensor):
                    _is_models_camera(low.tags, model, given)
            else:
                low = capture_for(read_frame(path), model, given)
            denoised = denoise(low, network) if network else None
            picture = denoised.picture() if denoised else restore_capture(low, model)
            picture = (
                mirrored(picture, entry.flip) if stored else upright(picture, low.tags.orientation)
            )
            if denoised:
                dng = b"".join(encode_dng(denoised_frame(denoised, low.tags)))
                output.write(f"{name.removesuffix('.png')}.dng", dng, overwrite)
            results[path] = output.write(name, encode_png(picture), overwrite)
            written.add(name.casefold())
        except InputError as error:
            results[path] = error
    return results


def _is_models_camera(frame: Frame, model: Checkpoint, own_profile: Profile | None) -> bool:
    """Another camera's frame is refused, unless it comes with its own profile."""
    if model.run.is_for(frame.sensor):
        return True
    named = f"{frame.name} is from another camera ({frame.sensor})"
    named += f" than the model's ({model.run.sensor})."
    if not own_profile:
        raise InputError(f"{named} Give --checkpoint ready, or its own --profile.")
    log.warning(named)
    return False


class _StoredSamples:
    """Finds a dark frame's line in its dataset's manifest, which says what was added to it."""

    def __init__(self, given: Profile | None, carried: Profile | None) -> None:
        self._given, self._carried = given, carried
        self._folders: dict[Path, dict[Path, tuple[Dataset, ManifestEntry]]] = {}

    def find(self, path: Path) -> tuple[Dataset, ManifestEntry] | None:
        path = path.resolve()
        for folder in path.parents:
            if (folder / DOCUMENT).is_file() and (folder / MANIFEST).is_file():
                if folder not in self._folders:
                    dataset = self._open(folder)
                    frames = (frame for entry in dataset.entries for frame in entry.frames())
                    self._folders[folder] = {folder / e.low: (dataset, e) for e in frames}
                return self._folders[folder].get(path)
        return None

    def _open(self, folder: Path) -> Dataset:
        dataset = open_dataset(folder, spare_profile=self._carried)
        profile = self._given or dataset.profile or self._carried
        if profile and profile.camera.sensor != dataset.document.camera.sensor:
            if self._given:
                raise InputError(f"{folder} is from another camera than the profile's.")
            profile = None
        return replace(dataset, profile=profile)
