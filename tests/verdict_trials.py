"""Datasets from one simulated camera's profile, verified against another's captures."""

import numpy as np

import sied_synth as ss
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.cfa import mosaic_of
from tests.helpers import full_well_e, shoot_darks, shoot_flats, texture

CHART_ELECTRONS = (0.15, 1.5, 15, 150)
FLAT_LEVELS = (0.005, 0.02, 0.08, 0.25, 0.55, 1.6)


def calibrate(folder, camera, isos, darks=8):
    shoot_darks(folder, camera, isos, darks)
    shoot_flats(folder, camera, isos[-1], FLAT_LEVELS)
    return ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")


def shoot_scenes(folder, camera, iso, count=2):
    rng = np.random.default_rng([camera.seed, 12])
    for index in range(count):
        light = 0.1 * full_well_e(camera, iso) * texture(camera, index)
        ss.write_dng(camera.capture(light, iso, rng, 0.1), folder / f"{index}.dng")
    return folder


def shoot_standards(folder, camera, iso, electrons=CHART_ELECTRONS, seed=0, exposure_s=1.0):
    """A chart at these mean levels. Each folder's lux is a hundredth of its level."""
    rng, colours = np.random.default_rng([seed, 13]), chart_reflectance(camera.width, camera.height)
    chart = mosaic_of(colours, camera.capture(0, iso, rng).cfa)
    for level in electrons:
        frame = camera.capture(level * chart / chart.mean(), iso, rng, exposure_s)
        ss.write_dng(frame, folder / f"{level / 100:g}" / "chart.dng")
    return folder
