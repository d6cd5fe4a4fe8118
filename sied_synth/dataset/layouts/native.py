"""Our own layout: a DNG for each mosaic, and a PNG for each reference."""

from dataclasses import replace
from pathlib import Path

import tifffile

from sied_synth.compiled import Array
from sied_synth.dataset.documents import Flip
from sied_synth.dataset.layouts.base import Layout, Parts, SamplePaths, StoredMosaic
from sied_synth.frames.dng import encode_dng
from sied_synth.frames.frame import Frame
from sied_synth.frames.read import read_frame
from sied_synth.synthesis.bands import Band


class NativeLayout(Layout):
    def paths(self, crop_name: str, crop_number: int, band: Band) -> SamplePaths:
        return SamplePaths(
            low=f"low/{band.name}/{crop_name}_{band.name}.dng",
            reference=f"reference/{crop_name}.png",
            reference_raw=f"reference_raw/{crop_name}.dng",
        )

    def encode_mosaic(self, frame: Frame, flip: Flip, seed: int) -> Parts:
        # The reference picture is unrotated, and every tool must show the two alike.
        return encode_dng(replace(frame, orientation=1))

    def read_mosaic(self, path: Path, tags: Frame, flip: Flip) -> StoredMosaic:
        frame = read_frame(path)
        return StoredMosaic(frame.mosaic, frame.color_matrix, gain_maps=frame.gain_maps)

    def map_mosaic(self, path: Path) -> Array:
        return tifffile.memmap(path, mode="r")
