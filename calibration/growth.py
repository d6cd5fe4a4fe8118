"""What has happened to a profile's frames since it was made: nothing, additions, or changes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from sied_synth.calibration.captures import scenes_to_glance_at
from sied_synth.calibration.steps import StepsDocument
from sied_synth.errors import InputError
from sied_synth.frames.discover import Listing
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.scenes import find_scenes
from sied_synth.frames.stacks import file_and_number
from sied_synth.sensor.documents import ProfileDocument
from sied_synth.storage.files import digest_of
from sied_synth.storage.identity import FileHash, file_hash, is_unchanged, sampled_hash

_MOST_UNLISTED_FRAMES = 2000  # the search for those of an old profile grows as their square


@dataclass(frozen=True)
class Inputs:
    """The frames that `calibrate` was given. Their kinds are darkframes, flats and scenes."""

    folders: dict[str, Path]
    listings: dict[str, Listing]
    """Of the darks and the flats."""

    def paths(self, kind: str) -> list[Path]:
        if kind == "scenes":
            return self._scene_paths
        return self.listings[kind].paths if kind in self.listings else []

    def fingerprints(self, kind: str, hash_file: FileHash = file_hash) -> list[str]:
        return [frame_fingerprint(path, hash_file) for path in self.paths(kind)]

    def digest(self, kind: str, hash_file: FileHash = file_hash) -> str:
        return digest_of(self.fingerprints(kind, hash_file))

    @cached_property
    def context(self) -> str:
        """As in `StepsDocument`."""
        names = [
            path.relative_to(self.folders[kind]).as_posix()
            for kind, listing in self.listings.items()
            for path in (*listing.paths, *sorted(each.path for each in listing.unused))
        ]
        scenes = scenes_to_glance_at(self.folders.get("scenes"))
        files = (path for scene in scenes for path in (scene.long, scene.short) if path)
        return digest_of(names, [frame_fingerprint(path) for path in files])

    @cached_property
    def _scene_paths(self) -> list[Path]:
        folder = self.folders.get("scenes")
        return [path for scene in find_scenes(folder)[0] for path in scene.files] if folder else []


def is_finished(
    out: Path, profile: ProfileDocument, steps: StepsDocument | None, inputs: Inputs
) -> bool:
    """True where nothing is new, and False where the profile can grow.

    Raises InputError where frames that it was made from have changed or are gone.
    """
    changed = [
        kind
        for kind, stored in profile.inputs.items()
        if not is_unchanged(stored, partial(inputs.digest, kind))
    ]
    gave_nothing = ("flats", "scenes") if profile.isos[0].gain_dn_per_e is None else ()
    for kind in (kind for kind in changed if kind not in gave_nothing):
        if steps:
            lost = Counter(steps.frames.get(kind)) - Counter(inputs.fingerprints(kind))
            has_only_grown = not lost
        else:
            has_only_grown = _oldest_frames_give(profile.inputs[kind], inputs.paths(kind))
        if not has_only_grown:
            raise InputError(
                f"{out} holds a profile from other {kind}: some of its frames have changed or are "
                "gone. Pass --overwrite to replace it, or choose another --out."
            )
    return not changed and (steps is None or steps.context == inputs.context)


def _oldest_frames_give(digest: str, paths: list[Path]) -> bool:
    """Format 1 kept one hash of all its frames. Those added since are taken to be the newest."""
    if len(paths) > _MOST_UNLISTED_FRAMES:
        return False
    times = [file_and_number(path)[0].stat().st_mtime_ns for path in paths]
    for hash_file in (sampled_hash, file_hash):
        prints = [frame_fingerprint(path, hash_file) for path in paths]
        for first_new in set(times):
            if digest == digest_of(
                [p for p, t in zip(prints, times, strict=True) if t < first_new]
            ):
                return True
    return False
