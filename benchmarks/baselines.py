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
BLACK, WHITE, GAIN = 512, 16383, 16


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
