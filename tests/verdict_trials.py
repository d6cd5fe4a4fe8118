"""Datasets from one simulated camera's profile, verified against another's captures."""

from dataclasses import dataclass, fields, replace

import numpy as np

import sied_synth as ss
from sied_synth.frames.cfa import mosaic_of
from sied_synth.frames.chart import chart_reflectance
from tests.helpers import full_well_e, shoot_darks, shoot_flats, texture

CHART_ELECTRONS = (0.15, 1.5, 15, 150)
FLAT_LEVELS = (0.005, 0.02, 0.08, 0.25, 0.55, 1.6)


def calibrate(folder, camera, isos, darks=8, flat_levels=FLAT_LEVELS):
    shoot_darks(folder, camera, isos, darks)
    shoot_flats(folder, camera, isos[-1], flat_levels)
    return ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")


def shoot_scenes(folder, camera, iso, count=2):
    rng = np.random.default_rng([camera.seed, 12])
    for index in range(count):
        light = 0.1 * full_well_e(camera, iso) * texture(camera, index)
        ss.write_dng(camera.capture(light, iso, rng, 0.1), folder / f"{index}.dng")
    return folder


def shoot_standards(
    folder, camera, iso, electrons=CHART_ELECTRONS, seed=0, tint=(1, 1, 1), moved=0
):
    """A chart at these mean levels. Each folder's lux is a hundredth of its level."""
    rng, colours = np.random.default_rng([seed, 13]), chart_reflectance(camera.width, camera.height)
    chart = mosaic_of(np.roll(colours, moved, axis=1) * tint, camera.capture(0, iso, rng).cfa)
    for level in electrons:
        frame = camera.capture(level * chart / chart.mean(), iso, rng)
        ss.write_dng(frame, folder / f"{level / 100:g}" / "chart.dng")
    return folder


@dataclass(frozen=True, repr=False)
class EchoingCamera(ss.SimulatedCamera):
    """Adds noise that shows again three pixels on and one row down, where no comparison looks."""

    echo_e: float = 0.0

    def capture(self, electrons, iso, rng, *settings):
        frame = super().capture(electrons, iso, rng, *settings)
        switched = self.switch_iso and iso >= self.switch_iso
        sigma_dn = self.echo_e * self.gain_dn_per_e(iso) * (self.switched_share if switched else 1)
        noise = rng.normal(0, sigma_dn / 2**0.5, frame.mosaic.shape)
        echoed = frame.mosaic + noise + np.roll(noise, (1, 3), (0, 1))
        return replace(frame, mosaic=np.rint(echoed).clip(0, frame.white_dn).astype(np.uint16))


def with_echo(camera, share=0.25):
    """The same camera, with this share of its read variance turned into such noise."""
    left, values = (1 - share) ** 0.5, {f.name: getattr(camera, f.name) for f in fields(camera)}
    lines = {key: values[key] / left for key in ("row_share", "column_share")}
    changed = {"read_e": camera.read_e * left, "echo_e": camera.read_e * share**0.5}
    return EchoingCamera(**values | lines | changed)
