"""python -m benchmarks.tuning TRAIN TEST: what `train` adds to the ready model, beside `small`.

TRAIN and TEST are folders of PNG photographs. A simulated camera shoots them, and the runs are
scored by `evaluate` on the second folder's. All is kept in the current folder, so it resumes.
"""

import sys
from pathlib import Path

import numpy as np

import sied_synth as ss
from benchmarks.common import print_head, print_row
from benchmarks.ready import CAMERA, ISO, LEVELS_E, calibrated, read_photos
from sied_synth.compiled import Array
from sied_synth.frames.colour import linear_from_srgb
from sied_synth.frames.pictures import encode_png

_WHITE_E = 60_000  # in a white surface's green pixels, at ISO 100


def another_look(picture: Array) -> Array:
    """More contrast, stronger colours and a warmer light, as a camera's own JPEG might have."""
    toned = picture / 255
    toned = 0.4 * toned + 0.6 * (0.5 - 0.5 * np.cos(np.pi * toned))
    toned += 0.3 * (toned - toned.mean(axis=2, keepdims=True))
    return np.rint(255 * toned.clip(0, 1) ** [0.8, 0.87, 0.98]).astype(np.uint8)


def make_dataset(name: str, train: Path, test: Path) -> None:
    """Scenes are named as in SID, whose first digit gives the split."""
    rng = np.random.default_rng(0)
    for digit, folder in enumerate((train, test)):
        for index, photo in enumerate(read_photos(folder).values()):
            light = CAMERA.electrons(linear_from_srgb(photo / 255), 1, 1, 1)
            frame = CAMERA.capture(light * (_WHITE_E / CAMERA.green_e_per_lux_s), 100, rng)
            stem = f"{digit}{index + 1:04}_00_10s"
            ss.write_dng(frame, f"{name}-scenes/long/{stem}.dng")
            if name == "look":
                Path(f"{name}-scenes/srgb").mkdir(exist_ok=True)
                Path(f"{name}-scenes/srgb/{stem}.png").write_bytes(
                    encode_png(another_look(ss.render(frame)))
                )
    bands = [f"{0.8 * level:g}-{1.25 * level:g}" for level in LEVELS_E]
    ss.generate(f"{name}-scenes", profile="camera/profile", out=name, electrons=bands, iso=ISO)


def score(dataset: str, checkpoint: str, label: str) -> None:
    bands = ss.evaluate(dataset, checkpoint, lpips=False).bands
    psnrs = [band.psnr for band in sorted(bands, key=lambda band: -band.classical.psnr)]
    print_row(dataset, label, *(f"{psnr:.2f}" for psnr in (*psnrs, np.mean(psnrs))))


def main(train: Path, test: Path) -> None:
    if not Path("camera").exists():
        calibrated(CAMERA, Path("camera"))
    print_head("References", "Model", *map(str, LEVELS_E), "Mean")
    for dataset, preset, minutes in (
        ("plain", "light", 5),
        ("look", "light", 5),
        ("plain", "small", 20),
    ):
        if not Path(dataset).exists():
            make_dataset(dataset, train, test)
        if preset == "light":
            score(dataset, "ready", "ready")
        run = ss.train(dataset, f"{dataset}-{preset}", preset=preset, minutes=minutes)
        score(dataset, f"{dataset}-{preset}", f"{preset}, {minutes} minutes, {run.step} steps")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
