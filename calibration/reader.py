"""Darks are needed twice: to screen them, and to fit the good ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sied_synth.calibration.darks import MAX_BANK_FRAMES
from sied_synth.calibration.realism import WINDOW
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.frames.read import read_frame
from sied_synth.threads import ahead


class DarkReader:
    """Keeps each ISO's first darks decoded: a few in memory, and the rest on disk, where they
    take no more space than the banks will.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._kept: dict[str, Array | Path] = {}
        self._counts: Counter[int | None] = Counter()

    def keep(self, frame: Frame) -> None:
        self._counts[frame.iso] += 1
        if len(self._kept) < MAX_BANK_FRAMES:
            self._kept[frame.name] = frame.mosaic
        elif self._counts[frame.iso] <= MAX_BANK_FRAMES:
            self._kept[frame.name] = file = self._scratch / f"{len(self._kept)}.dark"
            frame.mosaic.tofile(file)

    def again(self, darks: list[Survey], windows: list[Frame]) -> Iterator[Array]:
        """One mosaic at a time. The middles of the first few are added to `windows`."""
        frames = [dark.frame for dark in darks]
        for frame, reading in zip(frames, ahead(self._mosaic, frames), strict=True):
            mosaic = reading.result()
            if len(windows) < MAX_BANK_FRAMES:
                middle = replace(frame, mosaic=mosaic).centre(*WINDOW).mosaic.copy()
                windows.append(replace(frame, mosaic=middle, origin=(0, 0), cropped_from=None))
            yield mosaic

    def _mosaic(self, frame: Frame) -> Array:
        kept = self._kept.pop(frame.name, None)
        if not isinstance(kept, Path):
            return read_frame(frame.name).mosaic if kept is None else kept
        mosaic = np.fromfile(kept, np.uint16).reshape(frame.mosaic.shape)
        kept.unlink()
        return mosaic
