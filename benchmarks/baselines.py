"""Each job as a careful researcher would script it. Nothing here imports sied_synth.

The simulated cameras have black 512, white 16383, and a gain of 16 at ISO 6400.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rawpy
from numpy.typing import NDArray

Array = NDArray[Any]
BLACK, WHITE, GAIN, READ_SIGMA = 512, 16383, 16, 20
BALANCE = np.array([2.0, 1.0, 1.6], np.float32)
MATRIX = np.array([[1.7, -0.6, -0.1], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]], np.float32)


def read(path: str | Path) -> Array:
    with rawpy.imread(str(path)) as raw:
        return raw.raw_image_visible.copy()


def level(path: str | Path) -> float:
    return float(read(path).mean() - BLACK)


def darken(
    mosaic: Array, dark: Array, scale: float, gain: float, rng: np.random.Generator
) -> Array:
    """The NumPy baseline: subtract black, scale, Poisson, add a dark, round, clip, in float32."""
    electrons = mosaic.astype(np.float32)
    electrons -= BLACK
    electrons *= np.float32(scale / gain)
    noisy = rng.poisson(np.maximum(electrons, 0, out=electrons)).astype(np.float32)
    noisy *= np.float32(gain)
    noisy += dark
    return np.clip(np.rint(noisy, out=noisy), 0, WHITE, out=noisy).astype(np.uint16)


def fresh_crop(
    raw: Array, dark: Array, picture: Array, mean_dn: float, side: int, index: int
) -> tuple[Array, Array]:
    """A training crop at a random place and level, from arrays in memory."""
    rng = np.random.default_rng(index)
    (y, x), (v, u) = 6 * rng.integers((np.array(raw.shape) - side) // 6, size=(2, 2))
    crop, scale = np.s_[y : y + side, x : x + side], 0.045 * 1000 ** rng.random() * GAIN / mean_dn
    low = darken(raw[crop], dark[v : v + side, u : u + side], scale, GAIN, rng)
    return (low - np.float32(BLACK)) / np.float32(WHITE - BLACK), picture[crop].copy()


def fresh_item(
    raw: Array,
    dark: Array,
    fixed: Array,
    picture: Array,
    mean_dn: float,
    side: int,
    packed: bool,
    index: int,
) -> dict[str, Any]:
    """As `fresh_crop`, with every key of FreshNoise. `fixed` is the mean dark."""
    rng = np.random.default_rng(index)
    (y, x), (v, u) = 6 * rng.integers((np.array(raw.shape) - side) // 6, size=(2, 2))
    crop, noise = np.s_[y : y + side, x : x + side], np.s_[v : v + side, u : u + side]
    electrons, span = 0.045 * 1000 ** rng.random(), WHITE - BLACK
    scale = electrons * GAIN / mean_dn

    def planes(mosaic: Array) -> Array:
        if not packed:
            return mosaic[None]
        return np.stack([mosaic[row::2, column::2] for row, column in np.ndindex(2, 2)])

    low = darken(raw[crop], dark[noise], scale, GAIN, rng)
    return {
        "low": planes((low - fixed[noise]) / np.float32(span)),
        "clean": planes((raw[crop] - np.float32(BLACK)) * np.float32(scale / span)),
        "amplification": 1 / scale,
        "shot_scale": GAIN / span,
        "read_variance": (READ_SIGMA / span) ** 2,
        "reference": picture[crop].copy().transpose(2, 0, 1),
        "iso": 6400,
        "electrons": electrons,
        "scene": "0",
        "corner": np.array((x, y)),
        "origin": np.array((x, y)),
        "cfa": "RGGB",
        "white_balance": BALANCE.copy(),
        "color_matrix": MATRIX.copy(),
    }


def photos(folder: str, out: str) -> None:
    """One process: OpenCV's read and PNG, unprocessing by a table, and three Poisson-Gaussians."""
    Path(out).mkdir()
    rng, coded = np.random.default_rng(0), np.arange(256, dtype=np.float32) / 255
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    to_camera = (np.linalg.inv(MATRIX) / BALANCE[:, None])[:, ::-1] * (WHITE - BLACK)
    for path in sorted(Path(folder).iterdir()):
        picture = cv2.imread(str(path))
        assert picture is not None
        colours = linear[picture] @ to_camera.T
        mosaic = np.empty(picture.shape[:2], np.float32)
        for (y, x), colour in zip(np.ndindex(2, 2), (0, 1, 1, 2), strict=True):
            mosaic[y::2, x::2] = colours[y::2, x::2, colour]
        raw = np.rint(mosaic.clip(0) + BLACK).astype(np.uint16)
        cv2.imwrite(f"{out}/{path.stem}.png", picture)
        np.save(f"{out}/{path.stem}.npy", raw)
        mean_dn = raw.mean() - BLACK
        for least_e in (15, 1.5, 0.15):
            dark = BLACK + READ_SIGMA * rng.standard_normal(raw.shape, np.float32)
            scale = least_e * 10 ** rng.random() * GAIN / mean_dn
            np.save(f"{out}/{path.stem}_{least_e}.npy", darken(raw, dark, scale, GAIN, rng))


def calibrate() -> None:
    """Each ISO's mean dark, its bank and its noise, and the gain from a flat pair. No checks."""
    Path("plain").mkdir(exist_ok=True)
    for iso in sorted({path.stem.split("_")[0] for path in Path("darkframes").iterdir()}):
        darks = np.array([read(path) for path in Path("darkframes").glob(f"{iso}_*")], np.float32)
        fixed = darks.mean(axis=0)
        darks -= fixed
        print(iso, darks.std(), darks.mean(axis=2).std(), darks.mean(axis=1).std())
        np.savez(f"plain/{iso}.npz", fixed=fixed, bank=darks)
    a, b = (read(path).astype(np.float32) for path in Path("flats").iterdir())
    print((a - b).var() / 2 / (a.mean() - BLACK))


def generate(scenes: Path, dark_path: Path, out: Path) -> None:
    """One process and no eta search: rawpy's read and render, the NumPy baseline, OpenCV's PNG."""
    out.mkdir(exist_ok=True)
    rng, crop = np.random.default_rng(0), np.s_[:2160, :3840]
    dark = read(dark_path)[crop]
    for path in sorted((scenes / "long").iterdir()):
        with rawpy.imread(str(path)) as raw:
            np.save(out / f"{path.stem}.npy", raw.raw_image_visible[crop])
            picture = raw.postprocess(use_camera_wb=True, no_auto_bright=True)[crop]
        cv2.imwrite(str(out / f"{path.stem}.png"), picture[..., ::-1])
        with rawpy.imread(str(scenes / "short" / path.name)) as raw:
            short = raw.raw_image_visible[crop].copy()
        for mean_e in (15, 1.5, 0.15):
            low = darken(short, dark, mean_e * GAIN / (short.mean() - BLACK), GAIN, rng)
            np.save(out / f"{path.stem}_{mean_e}.npy", low)


def evaluate() -> None:
    """PSNR and SSIM of the restored pictures, with no classical baseline and no page."""
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    for path in Path("restored").iterdir():
        result = cv2.imread(str(path))
        reference = cv2.imread(f"dataset/reference/{path.stem.rpartition('_')[0]}.png")
        options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
        print(peak_signal_noise_ratio(reference, result))
        print(structural_similarity(reference, result, **options))
