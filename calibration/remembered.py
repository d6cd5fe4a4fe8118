"""The three long steps of a calibration, each with all that it depends on. See `steps.py`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import partial

from sied_synth.calibration import bank, realism
from sied_synth.calibration.borders import with_borders
from sied_synth.calibration.captures import Captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.dark_current import fit_dark_current
from sied_synth.calibration.darks import fit_darks
from sied_synth.calibration.flats import FlatsFit, fit_flats
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.steps import Done, Steps
from sied_synth.compiled import Array
from sied_synth.frames.frame import Frame
from sied_synth.sensor.calibrated import IsoArrays
from sied_synth.sensor.documents import IsoProfile, Realism
from sied_synth.sensor.effects import CameraEffects, DarkCurrentFit
from sied_synth.sensor.model import SensorModel
from sied_synth.sensor.profile import DARK_CURRENT, array_name
from sied_synth.sensor.readout import Readout
from sied_synth.storage.identity import bytes_hash


@dataclass(frozen=True)
class DarksFit:
    entry: IsoProfile
    histograms: realism.Histograms | None


@dataclass(frozen=True)
class _DarkCurrent:
    fit: DarkCurrentFit | None


class RememberedFits:
    def __init__(
        self, captures: Captures, reader: FrameReader, steps: Steps, findings: Findings
    ) -> None:
        self._captures, self._reader, self._steps = captures, reader, steps
        self._findings = findings
        self._darks: dict[int, Done[DarksFit]] = {}

    def darks(self, iso: int, readout: Readout | None) -> tuple[DarksFit, IsoArrays]:
        captures, reader, base = self._captures, self._reader, self._captures.darks[iso].base

        def compare() -> tuple[dict[str, Realism], realism.Histograms]:
            windows = [middle_of(frame) for frame in reader.frames(base[: bank.MAX_DARKS])]
            return realism.compare(windows, captures.camera, readout)

        def measure() -> tuple[DarksFit, Mapping[str, Array]]:
            with ThreadPoolExecutor(1) as beside:
                comparing = beside.submit(compare) if len(base) > 2 else None
                entry, own = fit_darks(base, partial(reader.mosaics, base), readout)
            if area := captures.usable_area:
                entry, own = with_borders(entry, own, area, reader.whole_mosaic(base[0]))
            histograms = None
            if comparing:
                scores, histograms = comparing.result()
                entry = entry.model_copy(update={"realism": scores})
            named = {array_name(iso, field): array for field, array in own.present().items()}
            return DarksFit(entry, histograms), named

        values = readout and (bytes_hash(readout.rows.tobytes()), readout.summary.to_json())
        depends_on = captures.camera.to_json(), captures.usable_area, values
        done = self._steps.run(f"the darks at ISO {iso}", base, depends_on, DarksFit, measure)
        self._darks[iso] = done
        names = {each.name: array_name(iso, each.name) for each in fields(IsoArrays)}
        own = {field: done.arrays[name] for field, name in names.items() if name in done.arrays}
        return done.result, IsoArrays(**own)

    def flats(self, model: SensorModel) -> FlatsFit:
        by_iso = self._captures.flats
        if not by_iso:
            return FlatsFit([])

        def measure() -> tuple[FlatsFit, Mapping[str, Array]]:
            return fit_flats(by_iso, model, self._reader, self._findings), {}

        # Flats without darks of their own ISO and levels lean on all the others.
        has_own = all(
            iso in self._darks and model.state_of(group[0].frame).supported
            for iso, group in by_iso.items()
        )
        depends_on = [self._darks[iso].key for iso in (by_iso if has_own else self._darks)]
        depends_on += [] if has_own else [each.to_json() for each in model.unsupported]
        frames = [flat for group in by_iso.values() for flat in group]
        return self._steps.run("the flats", frames, depends_on, FlatsFit, measure).result

    def dark_current(
        self, model: SensorModel, entries: list[IsoProfile], effects: CameraEffects
    ) -> tuple[DarkCurrentFit | None, Array | None]:
        """`model` is made of these `entries` and `effects`."""
        darks = self._captures.darks
        others = [dark for each in darks.values() for dark in each.others]
        if not others:
            return None, None

        def measure() -> tuple[_DarkCurrent, Mapping[str, Array]]:
            fit, rates = fit_dark_current(others, model, self._reader, self._findings)
            return _DarkCurrent(fit), {} if rates is None else {DARK_CURRENT: rates}

        bases = [(self._darks[e.iso].key, e.to_json()) for e in entries if darks[e.iso].others]
        depends_on = bases, effects.to_json()
        done = self._steps.run("the dark current", others, depends_on, _DarkCurrent, measure)
        return done.result.fit, done.arrays.get(DARK_CURRENT)


def middle_of(frame: Frame) -> Frame:
    """A window that stands for a whole small sensor."""
    mosaic = frame.centre(*realism.WINDOW).mosaic.copy()
    return replace(frame, mosaic=mosaic, origin=(0, 0), cropped_from=None)
