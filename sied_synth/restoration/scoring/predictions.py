"""Another method's results: which file is whose, and at which exposure a mosaic is."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from sied_synth.compiled import Array
from sied_synth.dataset.layouts.base import mirrored
from sied_synth.errors import InputError
from sied_synth.frames.cfa import cfa_name, tile_means
from sied_synth.frames.discover import find_files
from sied_synth.frames.frame import Frame
from sied_synth.frames.read import read_frame
from sied_synth.restoration.data.pairs import Pair
from sied_synth.restoration.scoring.pairs import RawPair
from sied_synth.restoration.scoring.protocol import normalised

log = logging.getLogger(__name__)

_SAME_EXPOSURE = 0.02  # a time of 1/30 s may be written as 0.033
_SUSPECT_FACTOR = 4  # no denoiser is this far off in brightness, and a wrong tag is further


def find_predictions(
    folder: Path, pairs: Sequence[Pair], suffixes: Collection[str], usual_suffix: str
) -> dict[str, Path]:
    """Each pair's file, by its id.

    A file is named as the id or as the dark frame. Where names repeat, it lies in folders that are
    named as the dark frame's are, or as its band.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the predictions.")
    by_name: defaultdict[str, list[Path]] = defaultdict(list)
    found = {path.relative_to(folder) for path in find_files(folder, suffixes)}
    for path in sorted(found):
        # `restore --raw` writes a picture beside each mosaic.
        if path.suffix == usual_suffix or path.with_suffix(usual_suffix) not in found:
            for name in {path.stem, path.with_suffix("").as_posix()}:
                by_name[name].append(path)
    stems, owners = Counter(pair.path.stem for pair in pairs), dict[Path, Pair]()
    for pair in pairs:
        paths = by_name.get(pair.id) or by_name.get(pair.path.stem, [])
        shared = {path: _shared_folders(path, pair) for path in paths}
        is_plain = len(paths) == 1 and (pair.id in by_name or stems[pair.path.stem] == 1)
        best = max([0 if is_plain else 1, *shared.values()])
        paths = [path for path in paths if shared[path] == best]
        if len(paths) != 1 or paths[0] in owners:
            raise InputError(
                f"{folder} has no one prediction for {pair.path}. Name it {pair.id}{usual_suffix}."
            )
        owners[paths[0]] = pair
    return {pair.id: folder / path for path, pair in owners.items()}


def _shared_folders(prediction: Path, pair: Pair) -> int:
    """How many of a prediction's folders are named as the dark frame's are, from the lowest up.

    It is -1 where they lead to another dark frame, such as another camera's.
    """
    names = prediction.parent.parts[::-1]
    for count, (name, own) in enumerate(zip(names, pair.path.absolute().parents, strict=False)):
        if name != own.name:
            other = own.parent.joinpath(*names[count::-1], pair.path.name)
            is_anothers = other.exists() and not any(other.samefile(each) for each in pair.files)
            return -1 if is_anothers else max(count, int(name == pair.band))
    return len(names)


def read_mosaic(path: Path, pair: RawPair, reference: Array) -> Array:
    """(H, W) float32 at the reference's exposure, with black at 0 and white at 1."""
    frame, dark, entry = read_frame(path), pair.dark_tags, pair.pair.entry
    if frame.black_dn is None:
        raise InputError(f"{path} states no black. Give black_level in a sensor.toml beside it.")
    if any(
        own not in (side, side - side % dark.period)  # packing drops a partial tile
        for own, side in zip(frame.size, dark.size, strict=True)
    ):
        sizes = ("{}x{}".format(*each.size) for each in (frame, dark))
        raise InputError("{} is {}, and its dark frame {}. Give all of it.".format(path, *sizes))
    mosaic = normalised(frame.mosaic, frame.black_dn, frame.white_dn)
    if frame.cfa != dark.cfa:
        if not (entry and any(entry.flip)):  # a layout may store its frames mirrored
            raise InputError(
                f"{path} has the CFA {cfa_name(frame.cfa)}, and its dark frame "
                f"{cfa_name(dark.cfa)}. Keep the pixels where they were, and state that CFA."
            )
        mosaic = mirrored(mosaic, entry.flip)
    own, wanted = (max(tile_means(each, dark.period).mean(), 1e-9) for each in (mosaic, reference))
    # Where the tags allow both exposures, the nearer is meant: they lie a whole ratio apart.
    gain = min(_stated_gains(frame, pair), key=lambda gain: abs(math.log(gain * own / wanted)))
    if not 1 / _SUSPECT_FACTOR < gain * own / wanted < _SUSPECT_FACTOR:
        log.warning(
            "At the exposure that it states, %s is %.3g times as bright as its reference. Check "
            "its ISO, time, black and white.",
            path,
            gain * own / wanted,
        )
    mosaic *= gain
    return mosaic


def _stated_gains(frame: Frame, pair: RawPair) -> list[float]:
    """What may bring a prediction to the reference's exposure, going by its tags."""
    iso, time, aperture = _ratios(frame, pair.dark_tags)
    # `restore --raw` amplifies by whole stops, and states the dark frame's time at a higher ISO.
    from_dark = pair.ratio / (iso * time * aperture)
    if set(_ratios(frame, pair.reference_tags)) == {1}:
        return [1.0, from_dark] if time == 1 else [1.0]
    return [1.0, from_dark] if iso == 1 and not frame.exposure_s else [from_dark]


def _ratios(frame: Frame, other: Frame) -> tuple[float, ...]:
    """Of ISO, time and aperture. Each is 1 unless both frames state it."""
    stated = (
        (frame.iso, other.iso, 1),
        (frame.exposure_s, other.exposure_s, 1),
        (frame.f_number, other.f_number, -2),
    )
    ratios = ((own / theirs) ** power if own and theirs else 1.0 for own, theirs, power in stated)
    return tuple(1.0 if abs(ratio - 1) < _SAME_EXPOSURE else ratio for ratio in ratios)
