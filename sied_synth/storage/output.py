"""An output folder, as every command writes to it.

A command lists the files that it writes in a hidden file, `.sied-files-<command>`, before it writes
them. It replaces and deletes only files in that list, and never one of its own inputs. A picture
or a page is not listed, but carries a mark (see `marks.py`).
"""

import gc
import json
import os
import shutil
import traceback
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.storage import locks
from sied_synth.storage.files import PARTIAL, all_inside, delete_files, write_bytes, write_text
from sied_synth.storage.marks import has_mark, marked
from sied_synth.storage.replacement import STAGE, finish_replacement, replace_result, staged_names

_SCRATCH = ".sied-scratch"


class OutputFolder:
    """`inputs` are the folders that the command was given, and the files that it reads.

    `keeps_list` is False for a result whose own document lists its files: see `adopt`.
    """

    def __init__(
        self, path: Path, command: str, inputs: Iterable[Path | None] = (), keeps_list: bool = True
    ) -> None:
        self._keeps_list = keeps_list
        self.path, self.command, self.stage = path, command, path / STAGE
        self._list_name = f".sied-files-{command}"
        self._real_path = path.resolve()
        self._input_files: set[Path] = set()
        self._input_folders: set[Path] = set()
        self._adopted: set[str] = set()
        self._disowned: set[str] = set()
        self.protect(inputs)
        finish_replacement(path)
        self._listed = self._read_list()

    @property
    def names(self) -> set[str]:
        """Of the files that are ours, relative to the folder. Some may not be written yet."""
        return (self._listed | self._adopted) - self._disowned

    def protect(self, inputs: Iterable[Path | None]) -> None:
        """Add inputs. The output may lie below an input folder only in a folder of its own."""
        real_folder = cache(Path.resolve)
        for given in filter(None, inputs):
            if given.is_dir():
                self._input_folders.add(given.resolve())
            elif given.is_symlink():
                self._input_files.add(given.resolve())
            else:
                self._input_files.add(real_folder(given.parent) / given.name)
        out, parents = self._real_path, {file.parent for file in self._input_files}
        holds_inputs = any(parent.is_relative_to(out) for parent in parents)
        for folder in self._input_folders:
            if out == folder or (holds_inputs and out.is_relative_to(folder)):
                raise InputError(
                    f"{self.path} holds inputs of this command, and they are in the way. "
                    "Choose another --out."
                )

    def adopt(self, names: Iterable[str]) -> None:
        """Count these files as ours too: a result's own document names them, as in format 1."""
        self._adopted.update(names)

    def disown(self, name: str) -> None:
        """The file of this name is not the one that we listed: the user has put another there."""
        self._disowned.add(name)

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to write files that would land on an input, or on a file that is not ours."""
        names = list(names)
        self.check_no_inputs(names)
        unlisted = (name for name in names if not (name in self._listed or name in self._adopted))
        present = {name for name in unlisted if os.path.lexists(self.path / name)}
        if present:
            self._listed = self._read_list()  # another shard lists its files, then writes them
        for name in sorted((present - self._listed) | self._disowned.intersection(names)):
            raise InputError(
                f"{self.path / name} is in the way, and is not ours: {self.command} has no record "
                "of writing it. Move it, or choose another --out."
            )

    def check_no_inputs(self, names: Iterable[str]) -> None:
        """Refuse to write or delete files among the inputs, or outside the folder."""
        out = self._real_path
        within = [folder for folder in self._input_folders if folder.is_relative_to(out)]
        is_input = cache(lambda parent: any(parent.is_relative_to(each) for each in within))
        for path in all_inside(out, names):
            if path in self._input_files or (within and is_input(path.parent)):
                raise InputError(
                    f"{self.path / path.relative_to(out)} is among the inputs of this command, so "
                    "it can't be written or replaced. Choose another --out."
                )

    def list_files(self, names: Iterable[str]) -> None:
        """Make these the files that are ours. Call `check_free` first."""
        self._listed = set(names)
        lines = (json.dumps(name) + "\n" for name in sorted(self._listed))
        write_text(self.path / self._list_name, "".join(lines))

    def delete_files(self) -> None:
        """Delete our files, where they are no result that is worth keeping."""
        self.check_no_inputs(self.names)
        delete_files(self.path, self.names)
        self._listed, self._adopted = set(), set()

    def has_written(self, name: str) -> bool:
        """Whether `write` made this file, and nobody has edited it since."""
        path = self.path / name
        return name in self._adopted or (
            path.is_file() and has_mark(path.read_bytes(), self.command)
        )

    def is_own_picture(self, path: Path) -> bool:
        """Such a file is found among the inputs where the output lies below an input folder."""
        if path.suffix not in (".png", ".dng") or not path.resolve().is_relative_to(
            self._real_path
        ):
            return False
        return self.has_written(path.resolve().relative_to(self._real_path).as_posix())

    def holds_other(self, name: str, data: bytes) -> bool:
        """Whether writing `data` under this name would replace something else."""
        path, same = self.path / name, (marked(data, self.command), data)
        return os.path.lexists(path) and not (path.is_file() and path.read_bytes() in same)

    def write(self, name: str, data: bytes, overwrite: bool) -> Path:
        """Write a PNG, DNG or HTML file that is a result by itself. Returns its path."""
        path = self.path / name
        self.check_no_inputs([name])
        if self.holds_other(name, data):
            if not self.has_written(name):
                raise InputError(
                    f"{path} is in the way, and is not ours: {self.command} didn't write it as it "
                    "is now, so even --overwrite leaves it. Move it, or choose another --out."
                )
            if not overwrite:
                raise InputError(f"{path} holds another result. Pass --overwrite to replace it.")
        elif path.exists():
            return path
        write_bytes(path, marked(data, self.command))
        return path

    @contextmanager
    def writing(self, shard: locks.Shard = (0, 1)) -> Iterator[None]:
        """Hold the folder against other writers, and clear away what killed ones left."""
        is_new = not self.path.exists()
        try:
            with locks.writing(self.path, shard):
                self._remove_leftovers(shard)
                yield
                self._remove_leftovers(shard)
        finally:
            if is_new and {path.name for path in self.path.glob("*")} <= {locks.GATE}:
                shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for temporary files, with a name that no later run will use."""
        path = self.path / f"{_SCRATCH}-{uuid.uuid4().hex[:8]}"
        path.mkdir()
        try:
            with _letting_go():
                yield path
        finally:
            _remove_folder(path)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty stage, for work that can't resume. It is removed if the work fails."""
        self.clear_stage()
        self.stage.mkdir()
        try:
            with _letting_go():
                yield self.stage
                self.check_free(staged_names(self.stage))
        except BaseException:
            self.clear_stage()
            raise

    def clear_stage(self) -> None:
        _remove_folder(self.stage)

    def commit(self, renamed: Mapping[str, str] | None = None, kept: Iterable[str] = ()) -> None:
        """Replace our files by those in `stage`. Of the old ones, some are `renamed` or `kept`."""
        gc.collect()  # arrays that are no longer used may still map the files
        renamed = renamed or {}
        new = set(staged_names(self.stage)) - {self._list_name}
        self.check_free([*new, *renamed.values()])
        self.check_no_inputs(self.names)
        names = {*new, *kept, *renamed.values()}
        if self._keeps_list:
            staged = OutputFolder(self.stage, self.command)
            staged.list_files({*staged.names, *names})
        replace_result(self.path, self.names - names - renamed.keys(), renamed)
        self._listed, self._adopted = self._read_list(), set()

    def _read_list(self) -> set[str]:
        """A damaged line claims nothing."""
        listed = set()
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.path / self._list_name).read_bytes().splitlines():
                with suppress(ValueError, RecursionError):
                    listed.add(str(json.loads(line)))
        return listed

    def _remove_leftovers(self, shard: locks.Shard) -> None:
        with locks.gate(self.path):
            if locks.other_writers(self.path, shard):
                return
            for path in list(self.path.glob(f"{_SCRATCH}-*")):
                _remove_folder(path)
            for folder in {name.rpartition("/")[0] for name in self.names} | {""}:
                for path in (self.path / folder).glob(f".*{PARTIAL}"):
                    if path.is_file() and path.resolve().is_relative_to(self._real_path):
                        path.unlink()


@contextmanager
def _letting_go() -> Iterator[None]:
    """An error holds the arrays of the functions that it left, and so keeps their files mapped."""
    try:
        yield
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        gc.collect()
        raise


def _remove_folder(path: Path) -> None:
    """It loses its name first: then nothing can write into it, or open it half deleted."""
    with suppress(OSError):
        path = path.rename(path.with_name(f"{_SCRATCH}-{uuid.uuid4().hex[:8]}"))
    shutil.rmtree(path, ignore_errors=True)
