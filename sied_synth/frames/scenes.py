"""Pairing files into scenes. `roles.py` says which of them are short and which are long."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from sied_synth.errors import InputError
from sied_synth.frames.discover import (
    MAX_FILES,
    Unused,
    describe_unused,
    find_files,
    first_few,
    list_frames,
)
from sied_synth.frames.pictures import PICTURE_SUFFIXES
from sied_synth.frames.read import FRAME_SUFFIXES
from sied_synth.frames.roles import Role, assign_roles, stated_role
from sied_synth.storage.text import read_text

Split = Literal["train", "test"]

_SID_NAME = re.compile(r"(.+)_(\d+)_(\d+(?:\.\d+)?)s", re.IGNORECASE)
_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(FRAME_SUFFIXES))
_PATH = rf'"?(.+?(?:{_SUFFIX}))"?'
_LIST_LINE = re.compile(rf"{_PATH}[\s,;]+{_PATH}(?:[\s,;].*)?", re.IGNORECASE)
_SID_LEAST_RATIO = 10  # SID's long exposures are 100 to 300 times its short ones
_NEIGHBOURS = 2  # on each side. ELD shoots a reference for every fifth frame
_OTHER_SHORT = "another short exposure of its scene is used"


@dataclass(frozen=True)
class Scene:
    key: str
    """The reference's path below the scenes' folder, without `long/` and the suffix."""
    long: Path
    short: Path | None = None
    srgb: Path | None = None
    split: Split | None = None
    """SID's own split, where there is one."""
    is_photo: bool = False
    """Whether `long` is an sRGB photograph, and no frame."""
    neighbours: tuple[Path, ...] = ()
    """For a scene with no short exposure, the frames next to it. One may show it brighter."""
    other_shorts: tuple[Path, ...] = ()
    """Its short exposures besides `short`. Only scoring on RAW uses them."""

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.long, self.short, self.srgb) if path]

    def absolute(self) -> "Scene":
        short, srgb = (path and path.absolute() for path in (self.short, self.srgb))
        neighbours = tuple(path.absolute() for path in self.neighbours)
        long = self.long.absolute()
        return replace(self, long=long, short=short, srgb=srgb, neighbours=neighbours)


def parse_sid_name(stem: str) -> tuple[str, int, float] | None:
    """The id, burst and seconds of a name like 00001_00_0.1s."""
    match = _SID_NAME.fullmatch(stem)
    return (match[1], int(match[2]), float(match[3])) if match else None


def find_scenes(source: Path, every_short: bool = False) -> tuple[list[Scene], list[str]]:
    """The scenes of a folder or a SID list file, and notes on the files that are not used.

    With `every_short`, the scenes' `other_shorts` count as used.
    """
    scenes, notes = _from_list(source) if source.is_file() else _from_folder(source)
    if not every_short:
        others = (Unused(path, _OTHER_SHORT) for scene in scenes for path in scene.other_shorts)
        notes = describe_unused(dict.fromkeys(others)) + notes
    seen: dict[str, Scene] = {}
    for scene in scenes:
        if (other := seen.setdefault(scene.key.casefold(), scene)) is not scene:
            raise InputError(f"{other.long} and {scene.long} name the same scene. Rename one.")
    return sorted(scenes, key=lambda scene: scene.key), notes


def _pair_key(key: str) -> str:
    path = PurePosixPath(key)
    sid = parse_sid_name(path.name)
    return (str(path.parent / sid[0]) + "_*" if sid else key).casefold()


def _seconds(path: Path) -> float:
    """0 unless the name is like SID's."""
    sid = parse_sid_name(path.stem)
    return sid[2] if sid else 0


def _longest(paths: list[Path]) -> Path:
    """The longest of a scene's exposures, and the first of its burst."""
    return min(paths, key=lambda path: (-_seconds(path), path))


def _all_but_best(paths: list[Path], reason: str) -> list[Unused]:
    best = _longest(paths)
    return [Unused(path, reason) for path in paths if path != best]


def _from_folder(root: Path) -> tuple[list[Scene], list[str]]:
    listing = list_frames(root, "scenes")
    roles = _with_sid_roles(assign_roles(listing.paths, root))
    shorts: defaultdict[str, list[Path]] = defaultdict(list)
    longs: defaultdict[str, list[Path]] = defaultdict(list)
    for path, (role, key) in roles.items():
        if role == "short":
            shorts[_pair_key(key)].append(path)
        elif role != "srgb":
            longs[_pair_key(key) if role else f"/{key}"].append(path)
    pictures = _srgb_pictures(root)
    by_key = {key: path for path, key in pictures.items()}
    scenes, unused, alone = [], [], []
    for pair, references in longs.items():
        if "_*" in pair:  # bursts show one scene, and must not end up in both splits
            unused += _all_but_best(references, "another long exposure of its scene is used")
            references = [_longest(references)]
        short = _longest(shorts[pair]) if pair in shorts else None
        for path in references:
            role, key = roles[path]
            alone += [str(path)] if role and shorts and not short else []
            others = tuple(each for each in shorts.get(pair, ()) if each != short)
            scenes.append(Scene(key, path, short, by_key.get(key.casefold()), other_shorts=others))
    if not scenes:
        raise InputError(f"{root} holds no long exposures. Put the references in long/.")
    for pair, paths in shorts.items():
        if pair not in longs:
            unused += [Unused(path, "it has no long exposure") for path in paths]
    in_srgb = {*pictures, *(path for path, role in roles.items() if role.name == "srgb")}
    unused += [each for each in listing.unused if each.path not in in_srgb]
    unmatched = in_srgb - {scene.srgb for scene in scenes}
    unused += [Unused(path, "it is not the picture of any long exposure") for path in unmatched]
    notes = describe_unused(unused)
    if alone:
        notes.append(f"With no short exposure, and so their own source: {first_few(alone)}.")
    splits = [_sid_split(scene.long.stem) for scene in scenes]
    if set(splits) == {"train", "test"}:
        scenes = [replace(scene, split=split) for scene, split in zip(scenes, splits, strict=True)]
    return _with_neighbours(scenes), notes


def _with_sid_roles(roles: dict[Path, Role]) -> dict[Path, Role]:
    """SID's names give the times, so they pair files that lie in one folder too."""
    by_id: defaultdict[str, list[Path]] = defaultdict(list)
    for path, (role, key) in roles.items():
        if not role and parse_sid_name(path.stem):
            by_id[_pair_key(key)].append(path)
    found = {}
    for paths in by_id.values():
        longest_s = max(map(_seconds, paths))
        is_short = {path: _SID_LEAST_RATIO * _seconds(path) <= longest_s for path in paths}
        for path in paths if any(is_short.values()) else ():
            found[path] = Role("short" if is_short[path] else "long", roles[path].key)
    return roles | found


def _with_neighbours(scenes: list[Scene]) -> list[Scene]:
    def beside(place: int) -> tuple[Path, ...]:
        near = scenes[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        return tuple(scene.long for scene in near if scene is not scenes[place])

    return [
        scene if scene.short else replace(scene, neighbours=beside(place))
        for place, scene in enumerate(scenes)
    ]


def _srgb_pictures(root: Path) -> dict[Path, str]:
    """Each picture with the key of the scene that it is named for."""
    found = ((stated_role(path, root), path) for path in find_files(root, PICTURE_SUFFIXES))
    return {path: key.casefold() for (role, key), path in found if role == "srgb"}


def _sid_split(stem: str) -> Split | None:
    """SID's ids start with 0 for training, 1 for testing and 2 for validation."""
    sid = parse_sid_name(stem)
    if not sid or not re.fullmatch(r"[012]\d{4}", sid[0]):
        return None
    return "train" if sid[0][0] == "0" else "test"


def _from_list(path: Path) -> tuple[list[Scene], list[str]]:
    """Lines of `short long [ISO F]`, with paths relative to the list."""
    try:
        lines = read_text(path, most_bytes=1000 * MAX_FILES).splitlines()
    except InputError as error:
        raise InputError(f"{error} --scenes takes a folder, or a SID list.") from error
    if len(lines) > MAX_FILES:
        raise InputError(f"{path} has over {MAX_FILES:,} lines, the limit. Split it.")
    shorts: defaultdict[str, list[Path]] = defaultdict(list)
    for number, line in enumerate((line.strip() for line in lines), 1):
        if not line or line.startswith("#"):
            continue
        if len(line) > 4096 or not (match := _LIST_LINE.fullmatch(line)):
            raise InputError(
                f"{path}, line {number}: expected a short and a long exposure's paths, "
                f"but found {line[:80]!r}."
            )
        short, long = (PurePosixPath(name.replace("\\", "/")) for name in match.groups())
        shorts[str(long)].append(path.parent / short)
    if not shorts:
        raise InputError(f"{path} lists no scenes.")
    words = set(re.split(r"[^a-z]+", path.stem.lower()))
    named: Split | None = "test" if words & {"test", "val"} else None
    named = "train" if "train" in words else named
    stems = [PurePosixPath(long).stem for long in shorts]
    splits = [_sid_split(stem) for stem in stems]
    if set(splits) != {"train", "test"}:
        splits = [named] * len(splits)
    pictures = {
        (folder, key): picture
        for folder in {(path.parent / long).parent.parent for long in shorts}
        if (folder / "srgb").is_dir()
        for picture, key in _srgb_pictures(folder).items()
    }
    scenes = []
    for (name, bursts), stem, split in zip(shorts.items(), stems, splits, strict=True):
        key, reference = unicodedata.normalize("NFC", stem), path.parent / name
        srgb = pictures.get((reference.parent.parent, key.casefold()))
        best = _longest(bursts)
        others = tuple(each for each in dict.fromkeys(bursts) if each != best)
        scenes.append(Scene(key, reference, best, srgb, split, other_shorts=others))
    return scenes, []
