"""Colour filter arrays of any period. A pattern is its rows: `("RG", "GB")`, or `("M",)`."""

import math
from functools import lru_cache

import numpy as np

from sied_synth.compiled import Array
from sied_synth.errors import InputError

Cfa = tuple[str, ...]

LONGEST_PERIOD = 8  # X-Trans has 6
MONO: Cfa = ("M",)
XTRANS: Cfa = ("GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG")
BAYER: tuple[Cfa, ...] = (("RG", "GB"), ("BG", "GR"), ("GR", "BG"), ("GB", "RG"))


@lru_cache(maxsize=256)
def parse_cfa(text: str) -> Cfa:
    """From "mono", or the tile's letters row by row: "RGGB", or 36 for X-Trans."""
    letters = "".join(text.upper().split())
    if letters in ("MONO", "MONOCHROME"):
        return MONO
    period = math.isqrt(len(letters))
    if set(letters) != set("RGB") or period**2 != len(letters) or period > LONGEST_PERIOD:
        raise ValueError('expected "mono" or a square tile of R, G and B, such as "RGGB"')
    return tuple(letters[row * period : (row + 1) * period] for row in range(period))


def as_cfa(given: str | Cfa, owner: str) -> Cfa:
    """From a pattern's name or its rows. Raises InputError, which names `owner`."""
    try:
        letters = "".join("".join(row) for row in given)
        return MONO if (letters,) == MONO else parse_cfa(letters)
    except (TypeError, ValueError) as error:
        raise InputError(f"{owner} has the cfa {given!r:.80}: {error}.") from error


def cfa_name(cfa: Cfa) -> str:
    return "mono" if cfa == MONO else "".join(cfa)


def colour_index(cfa: Cfa) -> Array:
    """(p, p) of 0, 1, 2 for red, green, blue. A monochrome pixel counts as green."""
    return np.array([[{"R": 0, "B": 2}.get(letter, 1) for letter in row] for row in cfa])


def shift_cfa(cfa: Cfa, x: int, y: int) -> Cfa:
    """The pattern as seen from pixel (x, y)."""
    x, y = x % len(cfa), y % len(cfa)
    return tuple(row[x:] + row[:x] for row in cfa[y:] + cfa[:y])


def shift_tile(tile: Array, x: int, y: int) -> Array:
    """Per-position values as seen from pixel (x, y)."""
    return np.roll(tile, (-y, -x), (0, 1)) if x % len(tile) or y % len(tile) else tile


def tile_over(tile: Array, shape: tuple[int, ...]) -> Array:
    """Repeat a (p, p) tile to cover `shape`."""
    period = len(tile)
    across = tile[:, None].repeat(-(-shape[1] // period), axis=1).reshape(period, -1)[:, : shape[1]]
    if shape[0] == period:
        return across
    return across[None].repeat(-(-shape[0] // period), axis=0).reshape(-1, shape[1])[: shape[0]]


def whole_tiles(image: Array, period: int) -> Array:
    """(H, W) -> (H // p, p, W // p, p), without the partial tiles at the far edges."""
    rows, columns = image.shape[0] // period, image.shape[1] // period
    return image[: rows * period, : columns * period].reshape(rows, period, columns, period)


def tile_means(image: Array, period: int) -> Array:
    """(p, p): the mean of each CFA position over whole tiles."""
    tiles = whole_tiles(image, period)
    sums = tiles.sum(axis=0, dtype=np.uint32 if image.dtype == np.uint16 else None)
    return np.asarray(sums.mean(axis=1, dtype=float) / len(tiles))


def mosaic_of(rgb: Array, cfa: Cfa) -> Array:
    """(H, W, 3) -> (H, W): what each pixel's filter passes."""
    index = tile_over(colour_index(cfa).astype(np.uint8), rgb.shape)
    return np.take_along_axis(rgb, index[..., None], axis=2)[..., 0]
