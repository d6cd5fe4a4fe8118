"""The layout that the paper's training code reads: headerless RGGB frames of one size and range."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sied_synth.compiled import Array
from sied_synth.dataset.documents import Flip, ManifestEntry
from sied_synth.dataset.layouts.base import Box, Layout, Parts, SamplePaths, StoredMosaic, mirrored
from sied_synth.errors import InputError
from sied_synth.frames.cfa import BAYER, shift_cfa, tile_over
from sied_synth.frames.frame import Frame
from sied_synth.frames.pictures import encode_jpeg
from sied_synth.frames.read import read_frame
from sied_synth.synthesis.bands import Band, parse_band

SIZE, BLACK, WHITE = (3840, 2160), 512, 16383
_RGGB = BAYER[0]
_FINE_SCALE = 2  # stored steps this much finer than the sensor's give its values back exactly


class SiedLayout(Layout):
    picture_bytes_a_pixel = 0.8

    def paths(self, crop_name: str, crop_number: int, band: Band) -> SamplePaths:
        root = self._camera_folder
        return SamplePaths(
            low=f"{root}/{_band_folder(band)}/{crop_number}.raw",
            reference=f"{root}/gt/{crop_number}.jpg",
            reference_raw=f"{root}/gt_raw/{crop_number}.raw",
        )

    @property
    def _camera_folder(self) -> str:
        """The paper's loader replaces "gt" anywhere in a path, so the name must not hold it."""
        camera = self.document.camera.name.replace("gt", "g").replace("GT", "G")
        name = word[0].capitalize() if (word := re.match(r"[A-Za-z0-9]+", camera)) else ""
        return name if name and "gt" not in name and name != "Records" else "Camera"

    def check(self) -> None:
        camera, bands = self.document.camera, self.document.bands
        if camera.pattern not in BAYER or camera.width < SIZE[0] or camera.height < SIZE[1]:
            raise InputError(
                f"--layout sied needs a Bayer camera of at least 3840x2160, and this one is "
                f"{camera.sensor}. Use --layout native."
            )
        if self.document.settings.crop != SIZE:
            raise InputError("--layout sied holds only 3840x2160 frames. Leave out --crop.")
        if len({band.low for band in bands}) < len(bands):
            raise InputError(
                "--layout sied names a band by its lower end, and two bands share one."
            )

    def choose_crop(self, frame: Frame, rng: np.random.Generator) -> tuple[Box, Flip]:
        """It starts at a red pixel. A side with no pixel to spare for that is mirrored instead."""
        if frame.size[0] < SIZE[0] or frame.size[1] < SIZE[1]:
            raise InputError(f"{frame.name} is smaller than the 3840x2160 of --layout sied.")
        red = next((x, y) for x, y in np.ndindex(2, 2) if shift_cfa(frame.cfa, x, y) == _RGGB)
        spare = np.subtract(frame.size, SIZE) - red
        x, y = np.where(spare < 0, 0, red + 2 * rng.integers(spare.clip(0) // 2 + 1)).tolist()
        return (x, y, *SIZE), (bool(spare[0] < 0), bool(spare[1] < 0))

    def black_shift_dn(self, black_dn: Array, white_dn: int) -> Array:
        """The paper's loader subtracts 512 exactly.

        Where the stored steps are about as coarse as the sensor's, a fraction of black can't be
        taken out afterwards without a second rounding. So it is taken out before the first.
        """
        coarse = _scale(black_dn, white_dn) < _FINE_SCALE
        return np.rint(black_dn) - black_dn if coarse else np.zeros_like(black_dn)

    def encode_mosaic(self, frame: Frame, flip: Flip, seed: int) -> Parts:
        scaled = frame.mosaic - self._black_under(frame)
        if (scale := _scale(frame.black_dn, frame.white_dn)) != 1:
            scaled *= np.float32(scale)  # rounded at random, which keeps the mean of a faint signal
            scaled += np.random.default_rng(seed).random(scaled.shape, np.float32)
        stored = (np.floor(scaled) + BLACK).clip(0, WHITE).astype("<u2")
        return (mirrored(stored, flip).tobytes(),)

    def read_mosaic(self, path: Path, tags: Frame, flip: Flip) -> StoredMosaic:
        scale = _scale(tags.black_dn, tags.white_dn)
        stored = read_frame(path).mosaic
        if stored.shape != tags.mosaic.shape:
            return StoredMosaic(stored)  # the reader names it
        signal = (mirrored(stored, flip) - np.float32(BLACK)) / np.float32(scale)
        values = signal + self._black_under(tags)
        if scale >= _FINE_SCALE:
            return StoredMosaic(np.rint(values))
        # Rounding a fraction f at random adds a variance of f (1 - f), which is 1/6 on average.
        fraction = np.rint(signal[::7, ::7]) * scale % 1
        added = float(np.mean(fraction * (1 - fraction))) if scale >= 1 else 1 / 6
        return StoredMosaic(values, added_variance_dn2=added / scale**2)

    def encode_picture(self, picture: Array) -> bytes:
        return encode_jpeg(picture)

    def index_files(self, entries: Iterable[ManifestEntry]) -> dict[str, str]:
        """A list for each split and band, and a sensor.toml that describes the frames."""
        document, lines = self.document, defaultdict(list)
        for entry in entries:
            lines[entry.split, parse_band(entry.band)].append(
                f"./{entry.low} ./{entry.reference}\n"
            )
        camera = self._camera_folder.lower()
        files = {
            f"{split}_{camera}_{_band_folder(band)}.txt": "".join(lines[split, band])
            for split in ("train", "test")
            for band in document.bands
        }
        sensor = f'cfa = "RGGB"\nwidth = {SIZE[0]}\nheight = {SIZE[1]}\nbit_depth = 14\n'
        sensor += f"black_level = {BLACK}\nwhite_level = {WHITE}\n"
        if document.white_balance:
            sensor += f"white_balance = {list(document.white_balance)}\n"
        if document.camera.color_matrix:
            sensor += f"color_matrix = {[list(row) for row in document.camera.color_matrix]}\n"
        return files | {"sensor.toml": sensor}

    def _black_under(self, frame: Frame) -> Array:
        assert frame.black_dn is not None
        black = frame.black_dn + self.black_shift_dn(frame.black_dn, frame.white_dn)
        return tile_over(black.astype(np.float32), frame.mosaic.shape)


def _scale(black_dn: Array | None, white_dn: int) -> float:
    """Stored steps for each of the sensor's."""
    assert black_dn is not None
    return (WHITE - BLACK) / (white_dn - round(float(black_dn.mean())))


def _band_folder(band: Band) -> str:
    return band.name.partition("-")[0]
