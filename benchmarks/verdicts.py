"""How often `verify-kl` fails right data, and how well its classifier sees a planted fault."""

import logging
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

import sied_synth as ss
from sied_synth.verification.verdict import Verdict
from tests import verdict_trials as trials
from tests.helpers import full_well_e

PROFILES, TRIALS_A_PROFILE = 60, 5
_SIZES = (384, 256), (480, 360), (640, 400), (800, 600)
_XTRANS = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"
# For each camera: its changes, and the ISOs that it is calibrated at. Samples get the last.
_CAMERAS = [
    ("plain", {}, (100, 6400)),
    ("canon", {}, (100, 1600)),
    ("nikon", {}, (100, 3200)),
    ("sony", {}, (100, 2000)),
    ("phone", {}, (100, 3200)),
    ("cooled-ccd", {}, (100,)),
    ("plain", {"cfa": _XTRANS}, (100, 2000)),
    ("plain", {"cfa": "mono", "bit_depth": 12, "black_dn": 128.0}, (100, 800)),
    ("plain", {"cfa": "GBRG", "dsnu_e": 1.0, "row_share": 0.3}, (400,)),
]
_BANDS = (0.03, 0.3), (0.3, 3), (3, 30)


def _trial(folder: Path, camera: ss.SimulatedCamera, iso: int, seed: int) -> Verdict:
    """Fresh standards, from under the band's level up to 150 electrons at most."""
    low, high = _BANDS[seed % len(_BANDS)]
    brightest = min(150, full_well_e(camera, iso) / 6)  # a chart's white is 4.5 times its mean
    levels = [float(f"{level:.2g}") for level in np.geomspace(low / 3, brightest, 4)]
    standards = trials.shoot_standards(folder / f"standards-{seed}", camera, iso, levels, seed)
    settings = {"electrons": (low, high), "iso": iso, "seed": seed, "crop": 192}
    out = folder / f"dataset-{seed}"
    ss.generate(folder / "scenes", folder / "profile", out, standards=standards, **settings)
    return ss.verify(out)


def _auc(verdict: Verdict) -> list[float]:
    return [each.auc for each in verdict.real if each.kind == "standards" and each.auc]


def run(folder: Path) -> None:
    logging.disable(logging.WARNING)
    outcomes, right, planted = Counter[str](), list[float](), list[float]()
    for number in range(PROFILES):
        name, changes, isos = _CAMERAS[number % len(_CAMERAS)]
        width, height = _SIZES[number % len(_SIZES)]
        camera = ss.SimulatedCamera.named(name, width=width, height=height, seed=number, **changes)
        own = folder / str(number)
        trials.calibrate(own, camera, isos)
        trials.shoot_scenes(own / "scenes", camera, isos[0])
        for seed in range(TRIALS_A_PROFILE * number, TRIALS_A_PROFILE * (number + 1)):
            verdict = _trial(own, camera, isos[-1], seed)
            checked = "checked" if verdict.checked_against_real_frames else "self-consistent only"
            outcomes[checked if verdict.passed else "failed"] += 1
            right += _auc(verdict)
            if not verdict.checked_against_real_frames or max(_auc(verdict), default=0) > 0.55:
                print(f"{seed}: {name}, {width}x{height}, AUC {_auc(verdict)}. {verdict.verdict}")
        if name == "plain" and not changes:
            echoing = trials.with_echo(camera)
            charts = trials.shoot_standards(
                own / "echo", echoing, isos[-1], (0.15, 0.5, 15), number
            )
            verdict = ss.verify(own / f"dataset-{seed}", real=charts)
            check = next(each for each in verdict.real if each.kind == "other frames")
            planted.append(check.auc or 0.5)
            print(f"Planted echo, {width}x{height}: {', '.join(check.terms('failed'))} failed")
        shutil.rmtree(own)
    print(f"{outcomes.total()} trials on right data, simulated: {dict(outcomes)}")
    for title, aucs in (("right data", right), ("the planted echo", planted)):
        low, middle, high = np.quantile(aucs, [0, 0.5, 1])
        print(f"AUC on {title}, {len(aucs)} times: {low:.3f} to {high:.3f}, median {middle:.3f}")
