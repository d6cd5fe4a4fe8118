"""Pairing files into scenes, by name alone."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from sied_synth.errors import InputError
from sied_synth.frames.discover import MAX_FILES, find_files, need_frames
from sied_synth.frames.pictures import PICTURE_SUFFIXES
from sied_synth.frames.read import FRAME_SUFFIXES
from sied_synth.storage.text import read_text

Split = Literal["train", "test"]

_SID_NAME = re.compile(r"(.+)_(\d+)_(\d+(?:\.\d+)?)s", re.IGNORECASE)
_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(FRAME_SUFFIXES))
_PATH = rf'"?(.+?(?:{_SUFFIX}))"?'
_LIST_LINE = re.compile(rf"{_PATH}[\s,;]+{_PATH}(?:[\s,;].*)?", re.IGNORECASE)
_ROLES = ("short", "long", "srgb")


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

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.long, self.short, self.srgb) if path]

    def absolute(self) -> "Scene":
        short, srgb = (path and path.absolute() for path in (self.short, self.srgb))
        return replace(self, long=self.long.absolute(), short=short, srgb=srgb)


def parse_sid_name(stem: str) -> tuple[str, int, float] | None:
    """The id, burst and seconds of a name like 00001_00_0.1s."""
    match = _SID_NAME.fullmatch(stem)
    return (match[1], int(match[2]), float(match[3])) if match else None


def find_scenes(source: Path) -> tuple[list[Scene], list[str]]:
    """The scenes of a folder or a SID list file, and a note for each file without a partner."""
    scenes, notes = (_from_list(source), []) if source.is_file() else _from_folder(source)
    seen: dict[str, Scene] = {}
    for scene in scenes:
        if (other := seen.setdefault(scene.key.casefold(), scene)) is not scene:
            raise InputError(f"{other.long} and {scene.long} name the same scene. Rename one.")
    return sorted(scenes, key=lambda scene: scene.key), notes


def _role_and_key(path: Path, root: Path) -> tuple[str, str]:
    *folders, _ = path.relative_to(root).parts
    role = next((name.lower() for name in reversed(folders) if name.lower() in _ROLES), "")
    parts = [name for name in folders if name.lower() != role]
    # macOS spells accents in two code points, and other systems in one.
    return role, unicodedata.normalize("NFC", "/".join([*parts, path.stem]))


def _pair_key(key: str) -> str:
    path = PurePosixPath(key)
    sid = parse_sid_name(path.name)
    return (str(path.parent / sid[0]) + "_*" if sid else key).casefold()


def _best_short(paths: list[Path]) -> Path:
    """The longest of a scene's short exposures, and the first of its burst."""
    return min(paths, key=lambda path: (-(parse_sid_name(path.stem) or (0, 0, 0))[2], path))


def _from_folder(root: Path) -> tuple[list[Scene], list[str]]:
    shorts: defaultdict[str, list[Path]] = defaultdict(list)
    longs: defaultdict[str, list[tuple[str, str, Path]]] = defaultdict(list)
    for path in need_frames(root, "scenes"):
        role, key = _role_and_key(path, root)
        if role == "short":
            shorts[_pair_key(key)].append(path)
        elif role != "srgb":
            longs[_pair_key(key) if role else f"/{key}"].append((key, role, path))
    pictures = _srgb_pictures(root)
    scenes, notes = [], []
    for pair, bursts in longs.items():
        if "_*" in pair:  # bursts show one scene, and must not end up in both splits
            best = _best_short([path for _, _, path in bursts])
            notes += [f"{p} is not used: {best.name} shows it." for _, _, p in bursts if p != best]
            bursts = [burst for burst in bursts if burst[2] == best]
        for key, role, path in bursts:
            short = _best_short(shorts[pair]) if pair in shorts else None
            if role and shorts and not short:
                notes.append(f"{path} has no short exposure, so it is its own source.")
            scenes.append(Scene(key, path, short, pictures.get(key.casefold())))
    for pair in sorted(shorts.keys() - longs.keys()):
        notes += [f"{path} is skipped: it has no long exposure." for path in shorts[pair]]
    if not scenes:
        raise InputError(f"{root} holds no long exposures. Put the references in long/.")
    splits = [_sid_split(scene.long.stem) for scene in scenes]
    if set(splits) == {"train", "test"}:
        scenes = [replace(scene, split=split) for scene, split in zip(scenes, splits, strict=True)]
    return scenes, notes


def _srgb_pictures(root: Path) -> dict[str, Path]:
    found = ((_role_and_key(path, root), path) for path in find_files(root, PICTURE_SUFFIXES))
    return {key.casefold(): path for (role, key), path in found if role == "srgb"}


def _sid_split(stem: str) -> Split | None:
    """SID's ids start with 0 for training, 1 for testing and 2 for validation."""
    sid = parse_sid_name(stem)
    if not sid or not re.fullmatch(r"[012]\d{4}", sid[0]):
        return None
    return "train" if sid[0][0] == "0" else "test"


def _from_list(path: Path) -> list[Scene]:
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
        folder: _srgb_pictures(folder) if (folder / "srgb").is_dir() else {}
        for folder in {(path.parent / long).parent.parent for long in shorts}
    }
    scenes = []
    for (name, bursts), stem, split in zip(shorts.items(), stems, splits, strict=True):
        key, reference = unicodedata.normalize("NFC", stem), path.parent / name
        srgb = pictures[reference.parent.parent].get(key.casefold())
        scenes.append(Scene(key, reference, _best_short(bursts), srgb, split))
    return scenes
