"""Which frames of a scenes' folder are short exposures, and which are their references.

Folders named `short/` and `long/` say so. Other names only suggest partners: two files whose paths
differ in one folder, or in a usual word such as `gt`. A few such partners are then read, and what
they hold decides which side is the short one, since `low/` may as well mean low ISO.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from sied_synth.errors import InputError
from sied_synth.frames.pairs import check_pair
from sied_synth.frames.read import read_frame
from sied_synth.frames.thumbnails import mean_level

T = TypeVar("T")

_ROLES = ("short", "long", "srgb")
_SHORT_WORDS = "short|low|dark|dim|noisy|input|lq|under|underexposed"
_LONG_WORDS = "long|high|bright|normal|clean|gt|truth|groundtruth|ref|reference|target|label|hq"
_FILLERS = "exposures?|exp|light|raw|images?|frames?|ground"
_WORD = rf"(?:(?P<short>{_SHORT_WORDS})|{_LONG_WORDS})s?"
_FOLDER = re.compile(rf"(?:(?:{_FILLERS})[ _-]?)*{_WORD}(?:[ _-]?(?:{_FILLERS}))*", re.IGNORECASE)
_IN_STEM = re.compile(rf"[ _.-]?(?<![a-z]){_WORD}(?![a-z])", re.IGNORECASE)

_MOST_PARTNERS = 6  # more folders with one file name hold other scenes, not other exposures
_PROBES = 3  # pairs that are read, so that one faulty pair doesn't decide
_LESS_LIGHT = 1.5  # times, for folders whose names say that one is the darker
_FAR_DARKER = 4  # times in DN, where the names say nothing
_VERY_DARK = 0.02  # of white, where a metered frame has over 0.05


class Role(NamedTuple):
    name: str
    """One of short, long and srgb. Empty for a scene that stands alone."""
    key: str
    """The path without the suffix and without what gave the role."""


class _Side(NamedTuple):
    """What sets a file's path apart from its partners'."""

    name: str
    suggests: str
    """Either short or long. Empty where the name is no usual one."""


def stated_role(path: Path, root: Path) -> Role:
    *folders, _ = path.relative_to(root).parts
    role = next((name.lower() for name in reversed(folders) if name.lower() in _ROLES), "")
    return Role(role, _key([name for name in folders if name.lower() != role], path.stem))


def assign_roles(paths: Iterable[Path], root: Path) -> dict[Path, Role]:
    """Raises InputError where a folder seems to hold short exposures that can't be paired."""
    roles = {path: stated_role(path, root) for path in paths}
    frames = [path for path, role in roles.items() if role.name != "srgb"]
    if all(roles[path].name for path in frames):
        return roles
    for split in (_by_usual_word, _by_folder):
        sides: defaultdict[_Side, dict[str, Path]] = defaultdict(dict)
        keys = {}
        for path in frames:
            side, keys[path] = split(path.relative_to(root))
            sides[side].setdefault(keys[path].casefold(), path)
        for side, name in _decide(sides).items():
            for path in sides[side].values():
                if not roles[path].name:
                    roles[path] = Role(name, keys[path])
        frames = [path for path in frames if stated_role(path, root) == roles[path]]
    _refuse_unpaired(roles, root)
    return roles


def _key(folders: Iterable[str], stem: str) -> str:
    # macOS spells accents in two code points, and other systems in one.
    return unicodedata.normalize("NFC", "/".join(filter(None, [*folders, stem]))) or "scene"


def _side(match: re.Match[str] | None, name: str) -> _Side:
    return _Side(name.casefold(), "" if not match else "short" if match["short"] else "long")


def _by_usual_word(path: Path) -> tuple[_Side, str]:
    folders, in_stem = list(path.parts[:-1]), _IN_STEM.search(path.stem)
    stem = _IN_STEM.sub("", path.stem, count=1).strip(" _.-")
    for depth in reversed(range(len(folders))):
        if match := _FOLDER.fullmatch(folders[depth]):
            side = _side(match, folders.pop(depth) + "/")
            repeated = _side(in_stem, "").suggests == side.suggests  # as in low/low001.dng
            return side, _key(folders, stem if repeated else path.stem)
    return _side(in_stem, in_stem[0].strip(" _.-") if in_stem else ""), _key(folders, stem)


def _by_folder(path: Path) -> tuple[_Side, str]:
    return _Side(path.parent.name.casefold() + "/", ""), _key(path.parts[:-2], path.stem)


def _decide(sides: dict[_Side, dict[str, Path]]) -> dict[_Side, str]:
    """The role of each side that is one half of a pair."""
    by_key, shared = defaultdict(list), defaultdict(list)
    for side, files in sides.items():
        for key in files:
            by_key[key].append(side)
    for key, partners in by_key.items():
        for both in combinations(partners, 2) if len(partners) <= _MOST_PARTNERS else ():
            shared[both].append(key)
    decided: dict[_Side, str] = {}
    for (first, second), keys in shared.items():
        named = {first.suggests, second.suggests} == {"short", "long"}
        if {first.name, second.name} == {"short/", "long/"}:
            short: _Side | None = first if first.name.startswith("short") else second
        else:
            probes = [(sides[first][key], sides[second][key]) for key in _few(keys)]
            darker = _darker_of(probes, named)
            short = None if darker is None else (first, second)[darker]
        if short:
            decided.setdefault(first if short is second else second, "long")
            decided[short] = "short"
    return decided


def _few(items: list[T]) -> list[T]:
    return items[:: len(items) // _PROBES or 1][:_PROBES]


def _darker_of(probes: list[tuple[Path, Path]], named: bool) -> int | None:
    """0 or 1, if that file is a darker exposure of the other's scene in most of these pairs."""
    votes = [0, 0]
    for count, paths in enumerate(probes, 1):
        with suppress(InputError):  # whoever uses the file reports it
            frames = [read_frame(path) for path in paths]
            light = [mean_level(frame) / (frame.iso or 1 if named else 1) for frame in frames]
            dim = int(light[1] < light[0])
            short, long = frames[dim], frames[1 - dim]
            darker = light[1 - dim] > (_LESS_LIGHT if named else _FAR_DARKER) * light[dim]
            if darker and (short.size, short.cfa) == (long.size, long.cfa):
                fault = check_pair(short, long, long.white_dn)
                votes[dim] += not fault or fault.kind != "different"
        if 2 * max(votes) > len(probes):
            return int(np.argmax(votes))
        if 2 * (max(votes) + len(probes) - count) <= len(probes):
            break
    return None


def _refuse_unpaired(roles: dict[Path, Role], root: Path) -> None:
    """A folder that is named for short exposures, and holds dark frames, gives no references."""
    suspects, others = defaultdict(list), []
    for path, role in roles.items():
        side = _by_usual_word(path.relative_to(root))[0]
        if not role.name and side.suggests == "short" and side.name.endswith("/"):
            suspects[side].append(path)
        elif role.name in ("", "long"):
            others.append(path)
    for paths in suspects.values():
        if _usual_level(paths) < np.fmax(_usual_level(others) / _FAR_DARKER, _VERY_DARK):
            raise InputError(
                f"{paths[0].parent} holds dark frames, and no folder beside it shows the same "
                "scenes under the same names. Put the short exposures in short/ and their "
                "references in long/, with one name for both."
            )


def _usual_level(paths: list[Path]) -> float:
    levels = []
    for path in _few(paths):
        with suppress(InputError):
            levels.append(mean_level(read_frame(path)))
    return float(np.median(levels)) if levels else np.nan
