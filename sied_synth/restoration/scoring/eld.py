"""ELD's test set as it is downloaded: `<camera>/scene-<n>/IMG_0001` to `IMG_0016`."""

import re
from collections import defaultdict
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.frames.discover import find_files
from sied_synth.frames.read import FRAME_SUFFIXES
from sied_synth.frames.scenes import Scene

_REFERENCES = 1, 6, 11, 16
# The frames that published scores are for. Shutter times are rounded, so the ratio of their tags
# may be a few percent off the name of their band.
_PUBLISHED = {4: "x100", 9: "x100", 14: "x100", 5: "x200", 10: "x200", 15: "x200"}
_NAME = re.compile(r"scene-\d+/IMG_(\d{4})", re.IGNORECASE)


def eld_scenes(folder: Path) -> dict[Scene, str]:
    """Each published pair with its band. Empty unless the folder is laid out as ELD's.

    `folder` is a scene's, a camera's, or the one above the cameras. Each camera has its own bands.
    """
    scenes: defaultdict[Path, dict[int, Path]] = defaultdict(dict)
    own_name = folder.resolve().name
    for path in find_files(folder, FRAME_SUFFIXES) if folder.is_dir() else ():
        parent = own_name if path.parent == folder else path.parent.name
        if name := _NAME.fullmatch(f"{parent}/{path.stem}"):
            other = scenes[path.parent].setdefault(int(name[1]), path)
            if other != path:
                raise InputError(f"{other} and {path} have the same number. Move one away.")
    has_cameras = len({scene.parent for scene in scenes}) > 1
    found = {}
    for scene, frames in scenes.items():
        for number, band in _PUBLISHED.items():
            nearest = min(_REFERENCES, key=lambda each: abs(each - number))
            for missing in sorted({number, nearest} - frames.keys()):
                raise InputError(
                    f"{scene} is laid out as ELD's scenes are, but has no IMG_{missing:04d}. "
                    "Download it again, or put pairs of your own in short/ and long/."
                )
            key = frames[number].relative_to(folder).with_suffix("").as_posix()
            pair = Scene(key, frames[nearest], frames[number], split="test")
            found[pair] = f"{scene.parent.name} {band}" if has_cameras else band
    return found
