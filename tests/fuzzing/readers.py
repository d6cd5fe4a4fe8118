"""Fuzzing all our readers."""

from tests.fuzzing import frame_targets, stored_targets
from tests.fuzzing.runner import play

TARGETS = *frame_targets.TARGETS, *stored_targets.TARGETS


def fuzz(folder, cases, seed=0):
    """Play `cases`, a range of numbers, in an empty folder. Returns their `Outcome`."""
    write_sound_files(folder / "sound")
    return play(folder / "sound", TARGETS, cases, seed)


def write_sound_files(folder):
    frame_targets.write_frames(folder / "frames")
    stored_targets.write_workspaces(folder)
