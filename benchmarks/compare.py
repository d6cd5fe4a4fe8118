"""The noise models side by side: the tables of docs/experiments.md.

    python -m benchmarks.compare FOLDER sony|phone|basler [STEPS]

It resumes in FOLDER. SIED_SYNTH_TEST_DATA names the folder with `kodak/` and `basler-ccd/`.
On a simulated camera there is one more row, whose training frames the camera itself takes.
"""

import os
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import sied_synth as ss
from sied_synth.restoration.comparing.compare import USUAL_NOISES, open_experiment
from sied_synth.restoration.comparing.crops import ByNoiseModel, Shot
from sied_synth.restoration.comparing.results import Comparison
from sied_synth.restoration.comparing.training import PRESETS
from sied_synth.restoration.scoring.tables import as_markdown
from sied_synth.sensor.image import SensorImage
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance
from sied_synth.storage.output import OutputFolder

SIZE = {"width": 512, "height": 384}
# At these ISOs, a pixel of the dark frames has about as many electrons as it has read noise.
DARK_ISO = {"sony": 6400, "phone": 400}
RATIOS, SEEDS = (100, 250, 300), 3
REFERENCE_ISO, REFERENCE_S, METERED = 100, 1.0, 0.11
CROPS_OF_A_CAPTURE = 8  # they cover under half of it, so hardly any noise is seen twice


class TrueCamera:
    """The scenes of a simulated camera, and its own fresh captures of them."""

    def __init__(self, camera: ss.SimulatedCamera, photos: list[Path]) -> None:
        levels = camera.levels(REFERENCE_ISO)
        mean_e = METERED * (levels.saturation_dn - levels.black_dn)
        mean_e /= camera.gain_dn_per_e(REFERENCE_ISO)
        self.camera, self.light_e, self._captures = camera, {}, {}
        for path in photos:
            light = camera.electrons(photo_reflectance(path, camera), 1.0, 1.0, 1.0)
            self.light_e[path.stem] = light * (mean_e / light.mean())

    def shoot(self, scene: str, iso: int, ratio: float, rng: np.random.Generator) -> ss.Frame:
        share = REFERENCE_ISO / iso / ratio
        return self.camera.capture(self.light_e[scene] * share, iso, rng, REFERENCE_S * share)

    def __call__(self, shot: Shot) -> SensorImage:
        """The crop that a noise model would have made. The profile's pattern is removed from it."""
        key = shot.pair.scene, shot.condition
        frame, uses = self._captures.get(key, (None, CROPS_OF_A_CAPTURE))
        if uses == CROPS_OF_A_CAPTURE:
            rng = np.random.default_rng(shot.recipe.seed)
            frame, uses = self.shoot(key[0], shot.condition.iso, shot.condition.ratio, rng), 0
        self._captures[key] = frame, uses + 1
        window = shot.source.image.window
        return SensorImage(window.cut(frame.mosaic), window, shot.recipe.target)


def training_photos(folder: Path) -> list[Path]:
    """scikit-image's six, each also upside down with red and blue swapped."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in bundled_photos():
        picture = np.asarray(Image.open(path).convert("RGB"))
        Image.fromarray(picture).save(folder / f"{path.stem}.png")
        Image.fromarray(picture[::-1, ::-1, ::-1]).save(folder / f"{path.stem}-turned.png")
    return sorted(folder.iterdir())


def simulated(folder: Path, name: str, data: Path, steps: int) -> Comparison:
    camera, iso = ss.SimulatedCamera.named(name, **SIZE), DARK_ISO[name]
    training, tested = training_photos(folder / "photos"), sorted((data / "kodak").glob("*.png"))
    truth, rng = TrueCamera(camera, training + tested), np.random.default_rng(0)
    if not (folder / "dataset").exists():
        ss.simulate(folder / "captures", camera=camera)
        ss.calibrate(
            *(folder / "captures" / x for x in ("darkframes", "flats")), out=folder / "profile"
        )
        for path in training:
            long = truth.shoot(path.stem, REFERENCE_ISO, 1, rng)
            ss.write_dng(long, folder / f"scenes/{path.stem}.dng")
        for path in tested:
            long = truth.shoot(path.stem, REFERENCE_ISO, 1, rng)
            for ratio in RATIOS:
                short = truth.shoot(path.stem, iso, ratio, rng)
                ss.write_dng(long, folder / f"test/long/{path.stem}-{ratio}.dng")
                ss.write_dng(short, folder / f"test/short/{path.stem}-{ratio}.dng")
        options = {"amplification": RATIOS[0], "iso": iso, "test_fraction": 0, "jobs": 1}
        ss.generate(folder / "scenes", folder / "profile", folder / "dataset", **options)
    schedule = PRESETS["small"].model_copy(update={"steps": steps})
    experiment = open_experiment(folder / "dataset", folder / "test", schedule, device="cpu")
    arms = {"true-camera": truth} | {noise: ByNoiseModel(noise) for noise in USUAL_NOISES}
    return experiment.run(arms, SEEDS, OutputFolder(folder / "comparison", "compare"), True)


def basler(folder: Path, data: Path, steps: int) -> Comparison:
    """Its only pairs are flats. Those that are tested are left out of the calibration."""
    source, shorts, long = data / "basler-ccd", ("step000", "step001"), "step010"
    if not (folder / "dataset").exists():
        tested = shutil.ignore_patterns(*(f"{name}*" for name in (*shorts, long)))
        shutil.copytree(source, folder / "captures", ignore=tested, dirs_exist_ok=True)
        profile = ss.calibrate(
            *(folder / "captures" / x for x in ("darkframes", "flats")), out=folder / "profile"
        )
        black_dn = profile.sensor.calibrated[0].mean_black_dn
        for short, twin in product(shorts, (1, 2)):
            for role, name in ("short", short), ("long", long):
                # The files state no times, so each level's mean stands for its time.
                twins = [ss.read_frame(source / f"flats/{name}_{n}.png") for n in (1, 2)]
                seconds = (np.mean([each.mosaic for each in twins]) - black_dn) / 1000
                frame = replace(twins[twin - 1], exposure_s=seconds, black_dn=black_dn)
                ss.write_dng(frame, folder / f"test/{role}/{short}_{twin}.dng")
        training_photos(folder / "photos")
        options = {"photos": folder / "photos", "amplification": 100, "test_fraction": 0}
        ss.generate(None, profile, folder / "dataset", jobs=1, **options)
    paths = (folder / name for name in ("dataset", "test", "comparison"))
    return ss.compare(*paths, seeds=SEEDS, steps=steps, overwrite=True)


if __name__ == "__main__":
    root, camera_name, *more = sys.argv[1:]
    place, test_data = Path(root, camera_name), Path(os.environ["SIED_SYNTH_TEST_DATA"])
    step_count = int(more[0]) if more else PRESETS["small"].steps
    if camera_name == "basler":
        comparison = basler(place, test_data, step_count)
    else:
        comparison = simulated(place, camera_name, test_data, step_count)
    print(as_markdown(comparison.table()), comparison.summary(), sep="\n")
