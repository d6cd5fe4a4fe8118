"""Restoring files and folders."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

from sied_synth.compiled import Array
from sied_synth.dataset.documents import DOCUMENT
from sied_synth.dataset.layouts import mirrored
from sied_synth.errors import InputError
from sied_synth.frames.discover import frames_in
from sied_synth.frames.frame import Frame
from sied_synth.frames.isp import upright
from sied_synth.frames.pictures import encode_png
from sied_synth.frames.read import read_frame
from sied_synth.noise.profile import Profile
from sied_synth.progress import track
from sied_synth.restoration.checkpoint import Checkpoint
from sied_synth.restoration.pairs import Pair, open_pairs, taken
from sied_synth.restoration.restore import restore_mosaic
from sied_synth.storage.files import PathArgument, write_bytes

log = logging.getLogger(__name__)


def restore(frame: Frame, model: Checkpoint, profile: Profile | None = None) -> Array:
    """(H, W, 3) uint8 sRGB, upright. `profile` replaces the one that the checkpoint carries."""
    if frame.sensor != model.run.sensor:
        named = f"{frame.name} is from another camera ({frame.sensor})"
        named += f" than the model's ({model.run.sensor})."
        if not profile:
            raise InputError(f"{named} To restore it all the same, give its own --profile.")
        log.warning(named)
    elif not frame.white_balance:
        frame = replace(frame, white_balance=model.run.white_balance)
    picture = restore_mosaic(*taken(frame, profile or model.profile), model)
    return upright(picture, frame.orientation)


def restore_files(
    paths: Iterable[PathArgument],
    model: Checkpoint,
    out: PathArgument = "restored",
    profile: Profile | None = None,
    overwrite: bool = False,
) -> dict[Path, Path | InputError]:
    """Write `<stem>.png` for each frame, and return its path or what went wrong.

    Frames that share a stem keep their folders.
    """
    frames = list(dict.fromkeys(frames_in(map(Path, paths))))
    stems = Counter(path.stem.casefold() for path in frames)
    root = Path(commonpath([path.resolve().parent for path in frames]))
    datasets: dict[Path, dict[Path, Pair]] = {}
    results: dict[Path, Path | InputError] = {}
    for path in track(frames, "Restoring"):
        below = path.resolve().parent.relative_to(root) if stems[path.stem.casefold()] > 1 else ""
        target = Path(out, below, f"{path.stem}.png")
        try:
            if target in results.values() or target.resolve() == path.resolve():
                raise InputError(f"{path} would be restored onto {target}, which is in use.")
            pair = _stored_pair(path.resolve(), profile or model.profile, datasets)
            picture = (
                _restore_stored(pair, model) if pair else restore(read_frame(path), model, profile)
            )
            data = encode_png(picture)
            if target.exists() and not overwrite and target.read_bytes() != data:
                raise InputError(f"{target} holds another picture. Pass --overwrite to replace it.")
            write_bytes(target, data)
            results[path] = target
        except InputError as error:
            results[path] = error
    return results


def _stored_pair(
    path: Path, profile: Profile | None, datasets: dict[Path, dict[Path, Pair]]
) -> Pair | None:
    """A frame of the `sied` layout means nothing without its line of the manifest."""
    if path.suffix != ".raw" or len(path.parents) < 3 or not (path.parents[2] / DOCUMENT).is_file():
        return None
    if (folder := path.parents[2]) not in datasets:
        datasets[folder] = {pair.path: pair for pair in open_pairs(folder, profile).pairs}
    return datasets[folder].get(path)


def _restore_stored(pair: Pair, model: Checkpoint) -> Array:
    frame, sensor = pair.low()
    if frame.sensor != model.run.sensor:
        raise InputError(
            f"{frame.name} is from another camera than the model's ({model.run.sensor})."
        )
    assert pair.sample
    return mirrored(restore_mosaic(frame, sensor, model), pair.sample.flip)
