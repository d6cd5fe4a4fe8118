"""Files that hold one plane of pixels and nothing about the sensor: PNG, PGM and .npy."""

from pathlib import Path

import cv2
import numpy as np
from PIL import PngImagePlugin, PpmImagePlugin

from sied_synth.compiled import Array
from sied_synth.errors import InputError
from sied_synth.frames.fields import check_size
from sied_synth.storage.npy import map_npy


def check_mosaic_shape(shape: tuple[int, ...], path: Path) -> None:
    """Refuse what is not one plane of a size that we allow. Call it before reading the pixels."""
    if len(shape) != 2 or 0 in shape:
        raise InputError(
            f"{path} holds no mosaic: its shape is {shape}, and a frame is one plane of sensor "
            "values. Use the camera's RAW file, or save the data before it is demosaiced."
        )
    check_size(shape[1], shape[0], path)


def read_png(path: Path) -> Array:
    with PngImagePlugin.PngImageFile(path) as image:
        colours = () if image.mode in ("L", "I;16") else (3,)
        check_mosaic_shape((image.height, image.width, *colours), path)
        return np.asarray(image)


def read_pgm(path: Path) -> Array:
    with PpmImagePlugin.PpmImageFile(path) as image:
        check_mosaic_shape((image.height, image.width), path)
    # OpenCV decodes it, because Pillow would stretch the values to the full 16 bits.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels can't be decoded")
    check_mosaic_shape(pixels.shape, path)
    return pixels


def read_npy(path: Path) -> Array:
    pixels = map_npy(path)
    check_mosaic_shape(pixels.shape, path)
    return np.array(pixels)
