"""Simulated captures for the benchmarks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

import sied_synth as ss
from sied_synth.compiled import Array
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance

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
    """Darks, a flat pair and scene pairs. To save time, each is a shifted copy of the first."""
    rng, period = np.random.default_rng(camera.seed), max(len(camera.pattern), 2)

    def write(frame: ss.Frame, count: int, name: str) -> None:
        for index in range(count):
            mosaic = np.roll(frame.mosaic, (period * index, 7 * period * index), (0, 1))
            ss.write_dng(replace(frame, mosaic=mosaic), folder / name.format(index))

    plain = replace(camera, shading_e=0, hot_share=0, dsnu_e=0)  # a pattern can't be shifted
    for iso in isos:
        write(plain.capture(0, iso, rng), darks, f"darkframes/{iso}_{{}}.dng")
    for twin in "ab":
        ss.write_dng(plain.capture(9000.0, isos[0], rng), folder / f"flats/{twin}.dng")
    if scenes:
        light = scene_light(camera, 7000, photo)
        for role, share in (("long", 1), ("short", 0.02)):
            write(plain.capture(share * light, isos[0], rng), scenes, f"scenes/{role}/{{}}.dng")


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
