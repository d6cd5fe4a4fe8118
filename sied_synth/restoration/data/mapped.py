"""Memory maps of a dataset's pixels, so that a crop reads only its own part of a file."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from os import getpid
from pathlib import Path
from typing import Any

import numpy as np

from sied_synth.compiled import Array
from sied_synth.storage.files import atomic, digest_of
from sied_synth.storage.npy import map_npy

_OPEN_MAPS = 200  # each holds a file open, and some systems allow a process only 256


class MappedArrays:
    """Arrays that can't be mapped where they lie are decoded once, into a temporary folder."""

    def __init__(self, scratch: Path | None = None) -> None:
        """Whoever gives a `scratch` folder removes it, once nothing maps its files."""
        self._scratch = Path(tempfile.mkdtemp(prefix="sied-crops-", dir=scratch))
        self._maps: dict[str, Array] = {}
        if not scratch:
            weakref.finalize(self, _remove, self._scratch, getpid(), self._maps)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_maps": {}}

    def get(
        self,
        key: str,
        decode: Callable[[], Array],
        map_in_place: Callable[[], Array | None] = lambda: None,
    ) -> Array:
        if key in self._maps:
            return self._maps[key]
        mapped = map_in_place()
        if mapped is None:
            if not (path := self._scratch / f"{digest_of(key)}.npy").exists():
                with atomic(path) as file:
                    np.save(file, decode())
            mapped = map_npy(path)
        if len(self._maps) >= _OPEN_MAPS:
            del self._maps[next(iter(self._maps))]
        return self._maps.setdefault(key, np.asarray(mapped))


def _remove(folder: Path, owner: int, maps: dict[str, Array]) -> None:
    maps.clear()  # Windows can't delete a file that is mapped
    if getpid() == owner:  # a forked worker inherits the finaliser
        shutil.rmtree(folder, ignore_errors=True)
