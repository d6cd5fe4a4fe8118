"""Dead leaves: pictures of random overlapping shapes (Achddou et al. 2021).

Their sizes follow a power law, which gives them the edges and the spectrum of photographs. Stripes,
grids and letters are added for what people build, which photographs of nature lack.
"""

import string

import cv2
import numpy as np

from sied_synth.compiled import Array

_SUPERSAMPLING = 2  # shapes are drawn larger and then shrunk, so that their edges are smooth
_MOST_LEAVES = 900
_SMALLEST_TEXTURED = 14  # pixels of radius: a smaller leaf has no room for a texture


def dead_leaves(side: int, photos: list[Array], rng: np.random.Generator) -> Array:
    """(side, side, 3) uint8 sRGB. Its colours and some textures come from one of the photos."""
    size, photo = side * _SUPERSAMPLING, photos[rng.integers(len(photos))]
    smallest = np.exp(rng.uniform(np.log(10), np.log(90)))
    count = min(int(0.4 * (size / smallest) ** 2), _MOST_LEAVES)  # they cover it several times
    palette = photo[rng.integers(len(photo), size=count), rng.integers(photo.shape[1], size=count)]
    palette = (palette * rng.uniform(0.7, 1.25, (count, 1))).clip(0, 255).astype(np.float32)
    picture: Array = np.full((size, size, 3), palette[0], np.uint8)
    radii = np.minimum(smallest * rng.uniform(0, 1, count) ** -0.6, size / 2)
    # Few large leaves come last, or they would hide all the others.
    order = np.argsort(-np.log(radii) + rng.normal(0, 2, count))
    built = rng.random() < 0.6  # then most shapes are boxes that share one direction
    direction = rng.normal(0, 0.05) if rng.random() < 0.6 else rng.uniform(0, np.pi)
    for radius, colour in zip(radii[order], palette, strict=True):
        aligned = built and rng.random() < 0.85
        angle = direction + np.pi / 2 * rng.integers(2) if aligned else rng.uniform(0, np.pi)
        corners = _outline(radius, angle, aligned, rng) + rng.uniform(0, size, 2)
        left, top = np.floor(corners.min(axis=0)).clip(0).astype(int)
        right, bottom = np.ceil(corners.max(axis=0)).astype(int) + 1
        under = picture[top:bottom, left:right]
        if not under.size:
            continue
        mask = np.zeros(under.shape[:2], np.uint8)
        cv2.fillPoly(mask, [np.rint(corners - (left, top)).astype(np.int32)], 1)
        shade = _shade(mask.shape, angle, photo, rng) if radius > _SMALLEST_TEXTURED else mask
        paint = cv2.merge([cv2.convertScaleAbs(shade, alpha=each) for each in colour.tolist()])
        cv2.copyTo(paint, mask, under)
        if rng.random() < 0.02:
            word = "".join(rng.choice(list(string.ascii_letters + string.digits), 8))
            ink = (colour * rng.choice([0.3, 1.8])).clip(0, 255).tolist()
            height = rng.uniform(0.6, 2.5)
            cv2.putText(picture, word, (left, top), 0, height, ink, int(2 * height) + 1)
    if rng.random() < 0.5:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 2.0))
    return np.asarray(cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA))


def _outline(radius: float, angle: float, box: bool, rng: np.random.Generator) -> Array:
    """(corners, 2) around the origin: a box, an ellipse or a polygon, often a long thin one."""
    if box:
        turns = np.pi / 4 + np.arange(4) * np.pi / 2
    elif rng.random() < 0.5:
        turns = np.linspace(0, 2 * np.pi, 40)
    else:
        turns = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 8)))
    stretch = np.exp(abs(rng.normal(0, 0.9)))
    points = radius * (np.cos(turns) * stretch + 1j * np.sin(turns) / stretch) * np.exp(1j * angle)
    return np.column_stack([points.real, points.imag])


def _shade(shape: tuple[int, ...], angle: float, photo: Array, rng: np.random.Generator) -> Array:
    """(h, w) factors about 1: a gradient, and perhaps stripes, a grid or a photo's texture."""
    y, x = (axis.astype(np.float32) for axis in np.ogrid[: shape[0], : shape[1]])
    across, down = rng.normal(0, 0.15, 2).tolist()
    shade = 1 + (x / shape[1] - 0.5) * across + (y / shape[0] - 0.5) * down
    kind = rng.random()
    if kind < 0.25:
        period = float(np.exp(rng.uniform(np.log(6), np.log(60))))
        for turn in (angle, angle + np.pi / 2)[: 1 + (rng.random() < 0.4)]:
            wave = np.sin(
                (x * float(np.cos(turn)) + y * float(np.sin(turn))) * (2 * np.pi / period)
            )
            wave = (wave * rng.uniform(1, 5) + rng.uniform(0, 3)).clip(-1, 1)
            shade *= 1 + rng.uniform(0.05, 0.3) * (wave - 0.5)
    elif kind < 0.75:
        rows = (rng.integers(len(photo)) + np.arange(shape[0]) // 2) % len(photo)
        columns = (rng.integers(photo.shape[1]) + np.arange(shape[1]) // 2) % photo.shape[1]
        texture = photo[rows, :, 1][:, columns] + np.float32(30)
        shade *= (texture / texture.mean()) ** rng.uniform(0.3, 1)
    return np.asarray(shade, np.float32)
