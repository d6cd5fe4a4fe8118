"""python -m benchmarks.ready PHOTOS [CHECKPOINT]: a light model against BM3D and the best blur.

The photographs are shot by a simulated camera at 15, 1.5 and 0.15 electrons. The baselines take
minutes for each photograph, so their scores are kept in `baselines.json` in the current folder.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sied_synth as ss
from benchmarks import denoisers
from benchmarks.common import print_head, print_row
from sied_synth.compiled import Array
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.pictures import read_picture
from sied_synth.simulation.camera import COLOR_MATRIX, WHITE_BALANCE

LEVELS_E, ISO = (15, 1.5, 0.15), 6400
SIZE = 768, 512
CAMERA = ss.SimulatedCamera(*SIZE, cfa="GRBG", gain_at_iso_100=0.2, seed=2718)
_KEPT = Path("baselines.json")
_DRAWS = 8  # of the noise: now and then it misleads the estimate of black, and one draw can't tell


@dataclass(frozen=True)
class Shot:
    name: str
    picture: Array
    level_e: float
    camera: ss.SimulatedCamera = CAMERA
    draw: int = 0

    def frame(self, black_e: float = 0, warm_share: float = 0, read: float = 1) -> ss.Frame:
        """The same shot, on a day when black, the warm pixels or the read noise are otherwise."""
        seed = [*f"{self.name}{self.level_e}".encode(), *[0, self.draw] * bool(self.draw)]
        usual, rng = self.camera, np.random.default_rng(seed)
        camera = replace(usual, read_e=usual.read_e * read, converter_dn=usual.converter_dn * read)
        light = camera.electrons(linear_from_srgb(self.picture / 255), 1, 1, 1)
        frame = camera.capture(light * (self.level_e / light.mean()), ISO, rng)
        added_e = black_e + 40 * (rng.random(light.shape) < warm_share)
        added_dn = np.floor(added_e * camera.gain_dn_per_e(ISO) + rng.random(light.shape))
        return replace(frame, mosaic=(frame.mosaic + added_dn).clip(0, frame.white_dn))

    def score(self, restored: Array) -> float:
        return denoisers.psnr(linear_from_srgb(restored / 255), self.picture)

    def baseline(self, method: str) -> float:
        """All but the last are given the true black, pattern and hot pixels."""
        kept, key = json.loads(_KEPT.read_text()) if _KEPT.exists() else {}, f"{self!s} {method}"
        if key not in kept:
            frame, gain = self.frame(), self.camera.gain_dn_per_e(ISO)
            black = frame.black_dn.mean() if "stated" in method else self.camera.dark_level_dn(ISO)
            denoiser = denoisers.best_blur
            if "BM3D" in method:
                read_e = self.camera.read_sigma_dn(ISO) / gain
                denoiser = partial(denoisers.best_bm3d, read_e=read_e)
            kept[key] = denoiser(
                (frame.mosaic - black) / gain,
                frame.cfa,
                np.array(WHITE_BALANCE),
                lambda rgb: denoisers.psnr(rgb @ np.array(COLOR_MATRIX).T, self.picture),
            )
            _KEPT.write_text(json.dumps(kept, indent=1))
        return kept[key]

    def __str__(self) -> str:
        return f"{self.name} at {self.level_e} e by {self.camera!r}"


BASELINES = (
    "BM3D, planes jointly",
    "Best blur",
    "Best blur, with the file's stated black",
)
CHANGES = {
    "Black 0.1 electrons higher": {"black_e": 0.1},
    "Black 0.1 electrons lower": {"black_e": -0.1},
    "0.1% new warm pixels of 40 electrons": {"warm_share": 0.001},
    "Read noise 3% higher": {"read": 1.03},
    "Read noise 3% lower": {"read": 0.97},
}


def read_photos(folder: Path) -> dict[str, Array]:
    """Turned to landscape, and cut to the sensor's size."""
    photos = {path.name: read_picture(path) for path in sorted(folder.glob("*.png"))}
    turned = {name: np.rot90(each, len(each) > each.shape[1]) for name, each in photos.items()}
    return {name: each[: SIZE[1], : SIZE[0]] for name, each in turned.items()}


def calibrated(camera: ss.SimulatedCamera, folder: Path) -> ss.Profile:
    ss.simulate(folder, camera=camera, isos=(100, ISO), darks=16)
    return ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")


def main(photos: Path, checkpoint: str = "ready") -> None:
    pictures, model = read_photos(photos), ss.load_checkpoint(checkpoint)
    shots = [[Shot(name, each, level) for name, each in pictures.items()] for level in LEVELS_E]

    def row(name: str, score: Callable[[Shot], float]) -> None:
        means = [np.mean([score(shot) for shot in level]) for level in shots]
        print_row(name, *(f"{mean:.2f}" for mean in (*means, np.mean(means))))

    print_head("Mean electrons a pixel", *map(str, LEVELS_E), "Mean")
    with TemporaryDirectory() as folder:
        profile = calibrated(CAMERA, Path(folder))

        def score(shot: Shot, **change: float) -> float:
            return shot.score(ss.restore(shot.frame(**change), model, profile))

        row("With a profile", score)
        row("With no profile", lambda shot: shot.score(ss.restore(shot.frame(), model)))
        for method in BASELINES:
            row(method, partial(Shot.baseline, method=method))

        print_head("Mean loss (and the worst frame's)", *map(str, LEVELS_E))
        redrawn = [[replace(s, draw=d) for s in level for d in range(_DRAWS)] for level in shots]
        usual = np.array([[score(shot) for shot in level] for level in redrawn])
        for name, change in CHANGES.items():
            losses = usual - [[score(shot, **change) for shot in level] for level in redrawn]
            print_row(name, *(f"{level.mean():.2f} ({level.max():.2f})" for level in losses))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
