"""Simulated captures for the benchmarks."""

from pathlib import Path

import numpy as np
import tifffile

import sied_synth as ss
from sied_synth.compiled import Array
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance
from sied_synth.threads import ahead

SMALL = ss.SimulatedCamera(1456, 1088, tail_dof=None, seed=3)
UHD = ss.SimulatedCamera(3840, 2160, tail_dof=None, seed=1)
MP24 = ss.SimulatedCamera(6000, 4000, tail_dof=None, seed=2)


def scene_light(camera: ss.SimulatedCamera, mean_e: float, photo: int = 2) -> Array:
    light = camera.electrons(photo_reflectance(bundled_photos()[photo], camera), 1, 1, 1)
    return light * np.float32(mean_e / light.mean())


def shoot(
    folder: Path,
    camera: ss.SimulatedCamera,
    isos: tuple[int, ...],
    darks: int,
    scenes: int,
    photo: int = 2,
) -> None:
    """Darks, a flat pair and scene pairs. Each scene is the photograph, rolled further."""

    def write(shot: tuple[int, tuple[str, int, float, int | None]]) -> None:
        seed, (name, iso, mean_e, scene) = shot
        light_e: Array | float = mean_e
        if scene is not None:
            shift = [12 * (scene * side // scenes // 12) for side in light.shape]
            light_e = np.roll(light, shift, (0, 1)) * np.float32(mean_e)
        rng = np.random.default_rng([camera.seed, seed])
        ss.write_dng(camera.capture(light_e, iso, rng), folder / f"{name}.dng")

    light = scene_light(camera, 1, photo)
    shots: list[tuple[str, int, float, int | None]] = [
        *((f"darkframes/{iso}_{index}", iso, 0, None) for iso in isos for index in range(darks)),
        *((f"flats/{twin}", isos[0], 9000, None) for twin in "ab"),
        *((f"scenes/long/{index}", isos[0], 7000, index) for index in range(scenes)),
        *((f"scenes/short/{index}", isos[0], 140, index) for index in range(scenes)),
    ]
    for writing in ahead(write, enumerate(shots)):
        writing.result()


def compress(path: Path) -> None:
    """Rewrite one of our DNGs in tiles of lossless JPEG, as Adobe's converter does."""
    frame = ss.read_frame(path)
    with tifffile.TiffFile(path) as tiff:
        own = (tag for tag in tiff.pages.first.tags if tag.code > 33000 and tag.code != 34665)
        kept = [(tag.code, tag.dtype, tag.count, tag.value) for tag in own]
    exif = [
        (33434, "2I", 1, (1, 1)),
        (33437, "2I", 1, (2, 1)),
        (34855, "H", 1, frame.iso),
        (271, "s", 0, frame.camera),
    ]
    tifffile.imwrite(
        path,
        frame.mosaic,
        photometric="cfa",
        tile=(256, 256),
        compression="jpeg",
        compressionargs={"lossless": True, "bitspersample": 16},
        bitspersample=16,
        metadata=None,
        extratags=kept + exif,
    )
