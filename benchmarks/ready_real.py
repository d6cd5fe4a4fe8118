"""python -m benchmarks.ready_real DATA: the ready model with no profile, on real sensors.

DATA is the folder that `docs/validation.md` describes. A restored dim frame is scored against a
real bright one. BM3D is given the sensor's measured gain, read noise and black.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sied_synth as ss
from benchmarks import denoisers
from benchmarks.common import print_head, print_row
from sied_synth.frames.colour import linear_from_srgb, matrix_or_identity
from sied_synth.frames.isp import grey_world

_KEPT = Path("real-baselines.json")


class Case(NamedTuple):
    name: str
    dim: ss.Frame
    bright: ss.Frame
    dark: ss.Frame
    gain_dn_per_e: float


def cases(data: Path) -> Iterator[Case]:
    def read(name: str, width: int = 384, height: int = 256) -> ss.Frame:
        return ss.read_frame(data / name).centre(width, height)

    for sensor, dim, bright, dark, gain in (
        ("basler-ccd", "step000", "step028", "dark_0_1", 0.2808),
        ("cmos-8-bit", "step002", "step060", "dark_10_1", 0.025),
    ):
        flats = (read(f"{sensor}/flats/{name}_1.png") for name in (dim, bright))
        yield Case(f"{sensor}, flat", *flats, read(f"{sensor}/darkframes/{dark}.png"), gain)
    board, dark = (read(f"imx296/{name}.dng", 768, 512) for name in _IMX296)
    board, gain = replace(board, white_balance=grey_world([board])), 0.093
    electrons = np.rint((board.mosaic - dark.mosaic.mean()).clip(0) / gain).astype(int)
    for level_e in (15, 1.5):
        rng = np.random.default_rng(0)
        kept = rng.binomial(electrons, level_e / electrons.mean())
        # Rounding at random keeps the mean of a signal that is under one DN.
        mosaic = dark.mosaic + np.floor(gain * kept + rng.random(kept.shape))
        name = f"imx296, checkerboard at {level_e} electrons on a real dark"
        yield Case(name, replace(board, mosaic=mosaic), board, dark, gain)


_IMX296 = "scenes/checkerboard", "darkframes/dark_1"


def scores(case: Case) -> tuple[float, ...]:
    black_dn, gain = float(case.dark.mosaic.mean()), case.gain_dn_per_e
    bright = replace(case.bright, black_dn=black_dn)
    reference = ss.render(bright, 0.15 * bright.white_dn / (bright.mosaic.mean() - black_dn))
    electrons, matrix = (case.dim.mosaic - black_dn) / gain, matrix_or_identity(bright.color_matrix)
    kept = json.loads(_KEPT.read_text()) if _KEPT.exists() else {}
    if case.name not in kept:
        kept[case.name] = denoisers.best_bm3d(
            electrons,
            bright.cfa,
            np.array(bright.white_balance or (1, 1, 1)),
            lambda rgb: denoisers.psnr(rgb @ matrix.T, reference),
            float(case.dark.mosaic.std()) / gain,
        )
        _KEPT.write_text(json.dumps(kept, indent=1))
    # A file of these industrial cameras states no black, which a user would give in sensor.toml.
    dim = case.dim if case.dim.black_dn is not None else replace(case.dim, black_dn=black_dn)
    ours = denoisers.psnr(linear_from_srgb(ss.restore(dim, "ready") / 255), reference)
    return electrons.mean(), ours, kept[case.name]


if __name__ == "__main__":
    print_head("Frame", "Electrons", "Ready model", "BM3D")
    for each in cases(Path(sys.argv[1])):
        print_row(each.name, *(f"{value:.2f}" for value in scores(each)))
