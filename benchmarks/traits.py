"""Cameras with real ones' traits: the speed of `ss.darken`, and how like their captures it is."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import best_time, print_head, print_row
from benchmarks.inputs import UHD, scene_light
from sied_synth.simulation import traits
from tests.likeness import Likeness, Trial
from tests.test_traits import CASES, alone

_EVERY_TRAIT = (
    traits.BlackSawtooth(),
    traits.EarlySaturation(),
    traits.LensShading(rounds_first=False),
    traits.DarkCurrent(),
    traits.WarmPixels(),
    traits.AmplifierGlow(),
    traits.FocusRows(),
    traits.NoisyPixels(),
    traits.NeighbourFilter(),
    traits.ColourScaling(),
    traits.LossyCurve(),
    traits.StuckPixels(),
    traits.JunkColumns(),
)


def run(folder: Path) -> None:
    _speed(folder / "speed")
    _likeness(folder)


def _speed(folder: Path) -> None:
    settings = {"calibrated": (100, 400), "darks": 4, "dark_times_s": (1.0, 30.0)}
    trial = Trial(alone("every trait", *_EVERY_TRAIT, camera=UHD, **settings), folder)
    camera, profile, rng = trial.camera, trial.profile, np.random.default_rng(0)
    frame = camera.capture(scene_light(camera, 7000), 100, rng, 0.1)
    dark, gain = camera.capture(0, 400, rng).mosaic, camera.gain_dn_per_e(400)
    print_head("Mean electrons", "Ours, ms", "Over NumPy", "At 10 s, ms", "Over NumPy")
    for mean_e in (0.03, 0.3, 3, 30, 300):
        scale = mean_e * gain / (frame.mosaic.mean() - 512)
        plain = best_time(partial(baselines.darken, frame.mosaic, dark, scale, gain, rng), 3)
        cells = []
        for seconds in (1, 10):
            ours = best_time(partial(ss.darken, frame, profile, scale, 400, exposure_s=seconds), 12)
            cells += [f"{ours * 1e3:.1f}", f"{plain / ours:.1f}"]
        print_row(mean_e, *cells)


def _likeness(folder: Path) -> None:
    """At every calibrated ISO too, which is more than the tests compare."""
    print_head("Camera", "Comparisons", "Variance", "Correlation", "Histogram", "Out of tolerance")
    for case in CASES:
        isos = tuple(sorted({*case.calibrated_isos, *case.compared_isos}))
        trial = Trial(replace(case, compared_isos=isos), folder / case.name)
        _print_worst(case.name, trial.synthetic_against_real())


def _print_worst(name: str, results: list[Likeness]) -> None:
    misses = [
        f"ISO {each.iso} at {each.mean_e:g} e ({', '.join(each.failures)})"
        for each in results
        if each.failures
    ]
    print_row(
        name,
        len(results),
        f"{max(abs(each.variance_error) for each in results):.1%}",
        f"{max(abs(each.correlation_error) for each in results):.3f}",
        f"{max(each.histogram_excess for each in results):.3f}",
        "; ".join(misses),
    )
