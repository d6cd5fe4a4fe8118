"""An output folder, as every command writes to it.

A command lists the files that it writes in a hidden file, `.sied-files-<command>`, before it writes
them. It replaces and deletes only files in that list, and never one of its own inputs.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sied_synth.errors import InputError
from sied_synth.storage import locks
from sied_synth.storage.files import PARTIAL, all_inside, write_bytes, write_text
from sied_synth.storage.identity import bytes_hash, file_hash
from sied_synth.storage.replacement import STAGE, finish_replacement, replace_result, staged_names

_SCRATCH = ".sied-scratch"


class OutputFolder:
    """`inputs` are the folders that the command was given, and the files that it reads."""

    def __init__(self, path: Path, command: str, inputs: Iterable[Path | None] = ()) -> None:
        self.path, self.command, self.stage = path, command, path / STAGE
        self._list_name = f".sied-files-{command}"
        self._real_path = path.resolve()
        self._input_files: set[Path] = set()
        self._input_folders: set[Path] = set()
        self._adopted: set[str] = set()
        self.protect(inputs)
        finish_replacement(path)
        self._listed = self._read_list()

    @property
    def names(self) -> set[str]:
        """Of the files that are ours, relative to the folder. Some may not be written yet."""
        return self._listed.keys() | self._adopted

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
                    f"{self.path} holds inputs of this command, so nothing is written into it. "
                    "Choose another --out."
                )

    def adopt(self, names: Iterable[str]) -> None:
        """Count these files as ours too: a result's own document names them, as in format 1."""
        self._adopted.update(names)

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse to write files that would land on an input, or on a file that is not ours."""
        names = list(names)
        self.check_no_inputs(names)
        unlisted = (name for name in names if not (name in self._listed or name in self._adopted))
        present = {name for name in unlisted if os.path.lexists(self.path / name)}
        if present:
            self._listed = self._read_list()  # another shard lists its files, then writes them
        for name in sorted(present - self._listed.keys()):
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
        self._listed = {name: set() for name in sorted(names)}
        write_text(self.path / self._list_name, "".join(map(_line, self._listed)))

    def is_as_written(self, name: str) -> bool:
        """Whether `write` gave the file its present bytes. One that was edited is the user's."""
        path = self.path / name
        return name in self._listed and path.is_file() and file_hash(path) in self._listed[name]

    def holds_other(self, name: str, data: bytes) -> bool:
        """Whether writing `data` under this name would replace something."""
        path = self.path / name
        return os.path.lexists(path) and not (path.is_file() and path.read_bytes() == data)

    def write(self, name: str, data: bytes, overwrite: bool) -> Path:
        """Write a file that is a result by itself, such as a picture. Returns its path."""
        path, digest = self.path / name, bytes_hash(data)
        self.check_no_inputs([name])
        if self.holds_other(name, data):
            if not self.is_as_written(name):
                raise InputError(
                    f"{path} is in the way, and is not ours: {self.command} didn't write it as it "
                    "is now. Move it, or choose another --out."
                )
            if not overwrite:
                raise InputError(f"{path} holds another result. Pass --overwrite to replace it.")
        elif path.exists():
            return path
        self.path.mkdir(parents=True, exist_ok=True)
        if digest not in self._listed.setdefault(name, set()):
            with (self.path / self._list_name).open("a", newline="\n") as lines:
                lines.write(_line(name, digest))
            self._listed[name].add(digest)
        write_bytes(path, data)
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
            yield path
        finally:
            _remove_folder(path)

    def clear_stage(self) -> None:
        _remove_folder(self.stage)

    def commit(self, renamed: Mapping[str, str] | None = None, kept: Iterable[str] = ()) -> None:
        """Replace our files by those in `stage`. Of the old ones, some are `renamed` or `kept`."""
        renamed = renamed or {}
        new = set(staged_names(self.stage)) - {self._list_name}
        self.check_free([*new, *renamed.values()])
        self.check_no_inputs(self.names)
        names = {*new, *kept, *renamed.values()}
        staged = OutputFolder(self.stage, self.command)
        staged.list_files({*staged.names, *names})
        replace_result(self.path, self.names - names - renamed.keys(), renamed)
        self._listed, self._adopted = self._read_list(), set()

    def _read_list(self) -> dict[str, set[str]]:
        """For each name, the hashes that it was written with. A damaged line claims nothing."""
        listed: dict[str, set[str]] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (self.path / self._list_name).read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    name, *hashes = map(str, json.loads(line))
                    listed.setdefault(name, set()).update(hashes)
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


def _line(name: str, *hashes: str) -> str:
    return json.dumps([name, *hashes]) + "\n"


def _remove_folder(path: Path) -> None:
    """It loses its name first: then nothing can write into it, or open it half deleted."""
    with suppress(OSError):
        path = path.rename(path.with_name(f"{_SCRATCH}-{uuid.uuid4().hex[:8]}"))
    shutil.rmtree(path, ignore_errors=True)
