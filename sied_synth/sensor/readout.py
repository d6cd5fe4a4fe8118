"""The values that a camera really emits, and the analog levels that give each.

One table serves for coarse ADCs, digital gain, scaled colours, lossy curves and clipping. Each
emitted value has a *cell*: the range of analog levels that are recorded as that value. The lowest
cell reaches down without end, and the highest reaches up.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sied_synth.compiled import Array
from sied_synth.sensor.effects import ReadoutSummary

LOOKUP_STEPS = 32
"""To a DN. A cell's width in the lookup table is then right to 2% of a DN."""


class Cells(NamedTuple):
    values: Array
    """(n,) rising."""
    edges: Array
    """(n - 1,): the analog levels between them."""

    @classmethod
    def whole_numbers(cls, white_dn: int) -> "Cells":
        return cls(np.arange(white_dn + 1), np.arange(white_dn) + 0.5)

    def as_row(self, white_dn: int) -> Array:
        """(white + 1,) float16: how far above each value its cell ends. NaN if not emitted."""
        row = np.full(white_dn + 1, np.nan, np.float16)
        row[self.values] = np.append(self.edges - self.values[:-1], 0)
        return row


@dataclass(frozen=True, eq=False)
class Readout:
    rows: Array
    """(p, p, white + 1): `Cells.as_row` for each CFA position."""
    summary: ReadoutSummary

    def cells(self, y: int, x: int) -> Cells:
        row = self.rows[y, x].astype(float)
        values = np.flatnonzero(np.isfinite(row))
        return Cells(values, np.maximum.accumulate((values + row[values])[:-1]))

    def widths_near(self, levels_dn: Array) -> Array:
        """How wide the cells are at these levels, in the first CFA position."""
        values, edges = self.cells(0, 0)
        return np.asarray(np.interp(levels_dn, values[1:-1], np.diff(edges)))

    def values_near(self, levels_dn: Array) -> Array:
        """(p, p): the value that each position records for its level."""
        table, starts = self.lookup
        return np.asarray(table[starts + (levels_dn.clip(0) * LOOKUP_STEPS).astype(int)], float)

    @cached_property
    def lowest_cells(self) -> tuple[Array, Array]:
        """(p, p) each: the lowest value, and the level at which its cell ends."""
        floor = np.isfinite(self.rows).argmax(axis=2)
        return floor, floor + np.take_along_axis(self.rows, floor[..., None], 2)[..., 0].astype(
            float
        )

    @cached_property
    def lookup(self) -> tuple[Array, Array]:
        """A flat uint16 table, and (p, p) where each position's part of it starts.

        A level from 0 to white is recorded as `table[start + floor(level x LOOKUP_STEPS)]`.
        """
        length = self.rows.shape[2] * LOOKUP_STEPS
        starts, start_of = np.empty(self.rows.shape[:2], np.int32), dict[bytes, int]()
        parts: list[Array] = []
        for y, x in np.ndindex(starts.shape):
            if (key := self.rows[y, x].tobytes()) not in start_of:
                values, edges = self.cells(y, x)
                ends = np.rint(edges * LOOKUP_STEPS).clip(0, length).astype(int)
                start_of[key] = len(parts) * length
                parts.append(
                    values.astype(np.uint16).repeat(np.diff(ends, prepend=0, append=length))
                )
            starts[y, x] = start_of[key]
        return np.concatenate(parts), starts


def step_dn_of(readout: Readout | None) -> float:
    """How far apart the camera's values lie near black. Without a readout, it emits them all."""
    return readout.summary.step_dn if readout else 1.0
