"""Frames are needed more than once: to screen them, and then to fit the good ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sied_synth.calibration.bank import MAX_DARKS
from sied_synth.calibration.borders import Box
from sied_synth.calibration.survey import Survey, survey
from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.fields import MAX_SIDE, MIN_SIDE
from sied_synth.frames.frame import Frame
from sied_synth.frames.read import read_frame
from sied_synth.progress import track
from sied_synth.sensor.kept_frames import UsedAs, capture_mark, with_windows_hidden
from sied_synth.storage.npy import map_npy
from sied_synth.threads import ahead


class FrameReader:
    """Keeps each ISO's first darks decoded: a few in memory, and the rest in a scratch folder."""

    def __init__(self, scratch: Path) -> None:
        self.area: Box | None = None
        """Once this is set, only that part of each frame is given."""
        self.marks: dict[str, UsedAs] = {}
        """Of every frame that was surveyed."""
        self._flats: set[str] = set()
        self._scratch = scratch
        self._kept: dict[str, Array | Path] = {}
        self._counts: Counter[int | None] = Counter()

    def survey(self, paths: list[Path], what: str, keep: bool = False) -> list[Survey]:
        def read(path: Path) -> tuple[Frame, Survey]:
            frame = read_frame(path)
            if min(frame.size) < MIN_SIDE:
                raise InputError(
                    f"{frame.name} is too small: a frame needs {MIN_SIDE} pixels a side."
                )
            frame.need_iso()
            if what == "flats":
                self._flats.add(frame.name)
            return frame, survey(self._as_fitted(frame))

        surveys = []
        for reading in track(ahead(read, paths), f"Reading {what}", len(paths)):
            frame, surveyed = reading.result()
            self.marks[capture_mark(frame)] = "flats" if what == "flats" else "darks"
            surveys.append(surveyed)
            if keep:
                self._keep(frame)
        return surveys

    def survey_again(self, surveys: list[Survey]) -> list[Survey]:
        """Of the usable area alone."""
        if not self.area:
            return surveys
        parts = (each.frame.crop(*self.area) for each in surveys)
        both = zip(parts, self.mosaics(surveys), strict=True)
        return [survey(replace(part, mosaic=mosaic)) for part, mosaic in both]

    def mosaics(self, surveys: list[Survey]) -> Iterator[Array]:
        x, y, width, height = self.area or (0, 0, MAX_SIDE, MAX_SIDE)
        for reading in ahead(self.whole_mosaic, surveys):
            yield reading.result()[y : y + height, x : x + width]

    def frames(self, surveys: list[Survey]) -> Iterator[Frame]:
        for each, mosaic in zip(surveys, self.mosaics(surveys), strict=True):
            yield replace(each.frame, mosaic=mosaic)

    def whole_mosaic(self, surveyed: Survey) -> Array:
        frame = surveyed.frame
        kept = self._kept.get(frame.name)
        if isinstance(kept, Path):
            return np.array(map_npy(kept))
        return self._as_fitted(read_frame(frame.name)).mosaic if kept is None else kept

    def forget(self, surveys: list[Survey]) -> None:
        for each in surveys:
            if isinstance(kept := self._kept.pop(each.frame.name, None), Path):
                kept.unlink()

    def _as_fitted(self, frame: Frame) -> Frame:
        return with_windows_hidden(frame) if frame.name in self._flats else frame

    def _keep(self, frame: Frame) -> None:
        self._counts[frame.iso] += 1
        if len(self._kept) < MAX_DARKS:
            self._kept[frame.name] = frame.mosaic
        elif self._counts[frame.iso] <= MAX_DARKS:
            self._kept[frame.name] = path = self._scratch / f"{len(self._kept)}.dark"
            with path.open("wb") as file:
                np.save(file, frame.mosaic)
