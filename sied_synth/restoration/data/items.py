"""The dicts that `FreshNoise` and `Pairs` give to a user's own training loop."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from sied_synth.compiled import Array, kernel
from sied_synth.dataset.capture import Capture
from sied_synth.errors import InputError
from sied_synth.frames.cfa import BAYER, MONO, Cfa, cfa_name, shift_cfa
from sied_synth.frames.colour import matrix_or_identity
from sied_synth.frames.fields import Matrix, Triple
from sied_synth.frames.gain_map import shading_gains
from sied_synth.restoration.data.pairs import PairSet
from sied_synth.synthesis.moments import NoiseLaw, varies_by_place

Item = dict[str, Any]


@dataclass(frozen=True)
class ItemFormat:
    """What all items of a dataset have in common, so that a DataLoader can stack them."""

    packed: bool
    noise_maps: bool
    """Whether the noise law is given for each pixel."""
    lens_shading: bool

    @classmethod
    def of(cls, pairs: PairSet, packed: object) -> "ItemFormat":
        if not isinstance(packed, bool | np.bool_):
            raise InputError(f"packed is {packed!r:.80}. Expected True or False.")
        real = (
            pair for pair in pairs.pairs if not (pair.entry and pair.entry.has_noiseless_source)
        )
        tags = next(real, pairs.pairs[0]).reference_raw().tags
        if packed and tags.cfa not in BAYER:
            side = tags.period
            kind = "mono" if tags.cfa == MONO else "X-Trans" if side == 6 else f"{side}x{side}"
            raise InputError(
                f"packed=True gives a Bayer mosaic's R, G, G and B planes, and {pairs.folder} is "
                f"of a camera whose sensor is {kind}. Leave out packed."
            )
        states = pairs.profile.sensor.calibrated if pairs.profile else []
        return cls(bool(packed), any(map(varies_by_place, states)), bool(tags.gain_maps))

    def item(
        self,
        lows: list[Capture],
        clean: Array,
        law: NoiseLaw,
        reference: Array,
        corner: tuple[int, int],
        **figures: object,
    ) -> Item:
        """`corner` is where the first pixel lies in the stored pair."""
        tags, window = lows[0].tags, lows[0].window
        cfa = shift_cfa(tags.cfa, window.x - tags.origin[0], window.y - tags.origin[1])
        frames = [self._planes(low.signal(), cfa) for low in lows]
        balance, matrix = _colours(tags.white_balance, tags.color_matrix)
        arrays = {
            "low": frames[0] if len(frames) == 1 else np.stack(frames),
            "clean": self._planes(clean, cfa),
            "shot_scale": self._law(law.shot_scale, clean, cfa),
            "read_variance": self._law(law.read_variance, clean, cfa),
            "reference": reference.copy().transpose(2, 0, 1),
            "origin": np.array((window.x, window.y)),
            "corner": np.array(corner),
            "white_balance": balance.copy(),
            "color_matrix": matrix.copy(),
        }
        if self.lens_shading:
            columns, rows = window.x + np.arange(window.width), window.y + np.arange(window.height)
            gains = shading_gains(tags.gain_maps, columns, rows)
            arrays["lens_shading"] = self._planes(gains.astype(np.float32), cfa)
        tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
        return {**tensors, "cfa": cfa_name(cfa), **figures}

    def _planes(self, mosaic: Array, cfa: Cfa) -> Array:
        """Packed, they are red, the green of red's rows, the green of blue's rows, and blue."""
        if not self.packed:
            return mosaic[None]
        y, x = divmod("".join(cfa).index("R"), 2)
        planes = np.empty((4, len(mosaic) // 2, mosaic.shape[1] // 2), np.float32)
        _pack(np.ascontiguousarray(mosaic, np.float32), x, y, planes)
        return planes

    def _law(self, values: Array | float, clean: Array, cfa: Cfa) -> Array:
        if isinstance(values, np.ndarray):
            return self._planes(values.astype(np.float32, copy=False), cfa)
        shape = (4, *(side // 2 for side in clean.shape)) if self.packed else (1, *clean.shape)
        return np.full(shape if self.noise_maps else (1, 1, 1), values, np.float32)


@kernel
def _pack(mosaic: Array, red_x: int, red_y: int, planes: Array) -> None:
    for y in range(2 * planes.shape[1]):
        row, first = mosaic[y], 2 * (y % 2 ^ red_y)
        even, odd = planes[first + red_x, y // 2], planes[first + 1 - red_x, y // 2]
        for x in range(len(even)):
            even[x], odd[x] = row[2 * x], row[2 * x + 1]


@lru_cache(maxsize=256)
def _colours(white_balance: Triple | None, color_matrix: Matrix | None) -> tuple[Array, Array]:
    balance = np.array(white_balance or (1, 1, 1), np.float32)
    return balance, matrix_or_identity(color_matrix).astype(np.float32)
