"""Each ISO's readout: its emitted values, and the analog cell of each."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sied_synth.calibration import emitted
from sied_synth.calibration.emitted import UNKNOWN, Floor
from sied_synth.calibration.survey import Survey
from sied_synth.compiled import Array
from sied_synth.sensor.effects import ReadoutSummary
from sied_synth.sensor.model import BLACK_STEP_DN
from sied_synth.sensor.readout import Cells, Readout

_SMOOTHED_CODES = 17  # over this many, the rounding of scaled codes averages out to 0.03 DN
_ROUNDING_REACH = 0.6  # rounding moves a value by at most 0.5 DN; more is a change of step
_NEAR_BLACK_CELLS = 8  # on either side


@dataclass(frozen=True)
class IsoReadout:
    readout: Readout | None
    """None where the camera emits every whole number, and doesn't clip."""
    group: int
    """The same for neighbouring ISOs that emit the same values."""


@dataclass
class _Evidence:
    codes: Array
    """(positions, white + 1), as `emitted.known_codes` gives them."""
    floors: list[Floor | None]
    black_dn: int

    def matches(self, other: "_Evidence") -> bool:
        if self.codes.shape != other.codes.shape:
            return False
        same_floor = self._floor_value == other._floor_value
        # Twice the limit, since a median moves by whole steps.
        same_black = abs(self.black_dn - other.black_dn) < 2 * BLACK_STEP_DN
        return same_floor and same_black and all(map(emitted.agree, self.codes, other.codes))

    @property
    def _floor_value(self) -> int:
        return max((floor.value for floor in self.floors if floor), default=0)


def fit_readouts(darks: dict[int, list[Survey]], lit: list[Survey]) -> dict[int, IsoReadout]:
    """`lit` are flats and scenes. Neighbouring ISOs that agree share what each has seen."""
    own = {iso: _evidence(group, lit) for iso, group in darks.items()}
    groups: list[tuple[_Evidence, list[int]]] = []
    for iso, evidence in own.items():
        if groups and (pooled := groups[-1][0]).matches(evidence):
            pooled.codes = np.where(pooled.codes == UNKNOWN, evidence.codes, pooled.codes)
            groups[-1][1].append(iso)
        else:
            groups.append((_Evidence(evidence.codes, evidence.floors, evidence.black_dn), [iso]))
    found: dict[int, IsoReadout] = {}
    for index, (pooled, isos) in enumerate(groups):
        uneven = bool(np.any((pooled.codes != UNKNOWN) & (pooled.codes != 1)))
        codes = [emitted.completed(each) for each in pooled.codes] if uneven else None
        found |= {iso: IsoReadout(_readout(own[iso], codes), index) for iso in isos}
    return found


def _evidence(darks: list[Survey], lit: list[Survey]) -> _Evidence:
    first = darks[0].frame
    alike = [s for s in lit if (s.frame.iso, s.frame.white_dn) == (first.iso, first.white_dn)]
    floors = [emitted.find_floor(each) for each in emitted.value_counts(darks, first.white_dn)]
    counts = emitted.value_counts(darks + alike, first.white_dn)
    # Saturated pixels pile up on a value that need not be in step with the rest.
    counts[:, min((each.clips_at for each in alike if each.clips_at), default=first.white_dn) :] = 0
    codes = np.array([emitted.known_codes(*each) for each in zip(counts, floors, strict=True)])
    return _Evidence(codes, floors, darks[0].median_dn)


def _readout(evidence: _Evidence, codes: list[Array] | None) -> Readout | None:
    floors, white_dn = evidence.floors, evidence.codes.shape[1] - 1
    if not (codes or any(floors)):
        return None
    rows, steps, variances = [], [], []
    for position, floor in enumerate(floors):
        values, edges = _cells(codes[position]) if codes else Cells.whole_numbers(white_dn)
        near = int(np.searchsorted(values, evidence.black_dn).clip(1, len(edges) - 1))
        inner = np.arange(
            max(near - _NEAR_BLACK_CELLS, 1), min(near + _NEAR_BLACK_CELLS, len(edges))
        )
        widths, centres = edges[inner] - edges[inner - 1], (edges[inner] + edges[inner - 1]) / 2
        steps.append(widths.mean())
        variances.append(
            np.average(widths**2 / 12 + (values[inner] - centres) ** 2, weights=widths)
        )
        first = int(np.searchsorted(values, floor.value, side="right")) - 1 if floor else 0
        values, edges = values[max(first, 0) :].copy(), edges[max(first, 0) :]
        values[0] = floor.value if floor else values[0]
        rows.append(Cells(values, edges).as_row(white_dn))
    summary = ReadoutSummary(
        step_dn=np.mean(steps),
        rounding_variance_dn2=np.mean(variances),
        has_uneven_values=bool(codes),
        floor_dn=max((floor.value for floor in floors if floor), default=0),
        clipped_share=np.mean([floor.share if floor else 0 for floor in floors]),
    )
    period = round(len(floors) ** 0.5)
    return Readout(np.reshape(rows, (period, period, -1)), summary)


def _cells(codes: Array) -> Cells:
    """An ADC's codes are evenly spaced. So where scaling and rounding have made their values
    uneven, a moving mean of the values gives each code's true level.
    """
    value_of_code = np.arange(len(codes)).repeat(codes).astype(float)
    reach = _SMOOTHED_CODES // 2

    continued = np.pad(value_of_code, reach, mode="reflect", reflect_type="odd")
    smooth = sliding_window_view(continued, _SMOOTHED_CODES).mean(axis=1)
    moved = np.pad(abs(smooth - value_of_code), reach, mode="edge")
    is_even = sliding_window_view(moved, _SMOOTHED_CODES).max(axis=1) <= _ROUNDING_REACH
    levels = np.where(is_even, smooth, value_of_code)
    last_codes = np.flatnonzero(np.diff(value_of_code))
    return Cells(np.flatnonzero(codes), (levels[last_codes] + levels[last_codes + 1]) / 2)
