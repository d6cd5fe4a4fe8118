"""Changing one value of a document or an array into one that a reader may not expect."""

import math

import numpy as np

WHOLE_NUMBERS = (
    *(0, 1, -1, 2, -2, 3, 5, 7, 8, 9, 16, 17, 31, 64, 255, 256, 1000, 4096, 19_999, 65_535, 65_536),
    *(10**7, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**63, 10**30, 10**400),
)
FRACTIONS = 0.5, -0.5, 0.999, 1e-6, 1e-30, 1e-300, 1e6, 1e30, 1e300, -1e300, math.inf, math.nan
TEXTS = (
    *("", " ", "a", "0", "1/0", "nan", "0-0", "1e-300-1e300", "mono", "BGGR", "RGBGBRBRG"),
    *(".", "..", "../profile", "a/b", "\0", "é\udce9", "a" * 300),
    *("photo", "short", "foreign", "sied", "paper", "eld", "unet", "sony-a7s2", "amplification"),
)
OTHER_KINDS = None, True, False, [], {}, [[]], [0], "a", 1, 0.5


def odd_number(number, rng):
    nearby = number + 1, number - 1, number * 2, number * 1000, -number, number // 2
    return rng.choice(rng.choice((nearby, WHOLE_NUMBERS, FRACTIONS)))


def odd_value(value, rng):
    """Mostly of the same kind, since a value of another kind seldom gets past the first check."""
    if rng.random() < 0.1:
        return _copy(rng.choice(OTHER_KINDS))
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return odd_number(value, rng) if abs(value) < 1e300 else 0
    if isinstance(value, str):
        return rng.choice(TEXTS)
    if isinstance(value, list):
        changed = value[1:], value + value[:1], value * 2, value[::-1], [], [0] * len(value)
        return _copy(rng.choice(changed))
    if isinstance(value, dict):
        dropped = rng.choice([*value, None])
        return {key: each for key, each in value.items() if key != dropped}
    return _copy(rng.choice(rng.choice((WHOLE_NUMBERS, FRACTIONS, TEXTS, ([1, 2], [2, 1, 2])))))


def odd_document(document, rng):
    """A copy of nested dicts and lists, with one to three values changed."""
    root = [_copy(document)]
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        # Each key is as likely as any other, however many items its lists have.
        places = {}
        _find_places(root, (), places)
        holder, key = rng.choice(rng.choice(list(places.values())))
        holder[key] = odd_value(holder[key], rng)
    return root[0]


def _find_places(holder, keys, places):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        path = (*keys, key if isinstance(holder, dict) else "*")
        places.setdefault(path, []).append((holder, key))
        if isinstance(value, dict | list):
            _find_places(value, path, places)


def _copy(value):
    if isinstance(value, dict):
        return {key: _copy(each) for key, each in value.items()}
    return [_copy(each) for each in value] if isinstance(value, list) else value


def odd_array(array, rng):
    """Of another shape or type, or with odd values in one place, in a row or everywhere."""
    array = np.array(array, ndmin=1)
    with np.errstate(all="ignore"):
        if rng.random() < 0.3:
            shapes = array[:1], array[..., :-1], array[None], array.T, array.ravel(), array[:0]
            return rng.choice(shapes)
        if rng.random() < 0.2:
            return array.astype(rng.choice(("f2", "f4", "f8", "i2", "i8", "u1", "?")))
        value = rng.choice((0, -1, 1e-7, 1000, 60_000, -60_000, 3e38, math.inf, math.nan))
        place = tuple(rng.randrange(side) for side in array.shape if side)
        array[place[: rng.randint(0, len(place))]] = np.array(value).astype(array.dtype)
    return array


def odd_bytes(data, rng):
    """Cut short, lengthened, or with a few bytes changed. Headers lie at either end."""
    data = bytearray(data)
    kind = rng.random()
    if kind < 0.15 or not data:
        return bytes(data[: rng.choice((0, 1, 8, len(data) - 1, rng.randint(0, len(data))))])
    if kind < 0.2:
        return bytes(data + rng.randbytes(rng.choice((1, 100))))
    for _ in range(rng.choice((1, 1, 2, 8))):
        near_an_end = rng.randrange(min(len(data), 300))
        place = rng.choice((near_an_end, len(data) - 1 - near_an_end, rng.randrange(len(data))))
        data[place] = rng.choice((0, 255, ord("9"), data[place] ^ 1 << rng.randrange(8)))
    return bytes(data)
