"""`ss.darken` on frames of 8.3 and 1.6 MP, against NumPy, SciPy and getframes in the same run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import getframes
import numpy as np
from scipy import stats

import sied_synth as ss
from benchmarks import baselines
from benchmarks.common import best_time, print_head, print_row
from benchmarks.inputs import SMALL, UHD, scene_light, shoot
from sied_synth.compiled import Array


def run(folder: Path) -> None:
    for camera in (UHD, SMALL):
        _compare(folder / str(camera.width), camera)


def _compare(folder: Path, camera: ss.SimulatedCamera) -> None:
    shoot(folder, camera, (100, 400), 3, 0)
    profile = ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")
    rng, gain, sigma = (
        np.random.default_rng(0),
        camera.gain_dn_per_e(400),
        camera.read_sigma_dn(400),
    )
    frame, dark = (
        camera.capture(scene_light(camera, 7000), 100, rng),
        camera.capture(0, 400, rng).mosaic,
    )

    def gaussian() -> Array:
        return 512 + sigma * rng.standard_normal(dark.shape, np.float32)

    def tukey() -> Array:
        rows = rng.normal(512, camera.row_sigma_dn(400), (len(dark), 1))
        drawn = stats.tukeylambda.rvs(0.05, rows, sigma, dark.shape, random_state=rng)
        return drawn.astype(np.float32)

    def numpy(read: Callable[[], Array], scale: float) -> Array:
        return baselines.darken(frame.mosaic, read(), scale, gain, rng)

    print_head(
        f"Noise, {camera.width}x{camera.height}",
        "Mean electrons",
        "Ours, ms",
        "Over NumPy",
        "Over getframes",
        "Two threads over one",
    )
    peer = _getframes(camera, gain, sigma)
    for noise, read, means in (
        ("calibrated", lambda: dark, (0.03, 0.3, 3, 30, 300)),
        ("poisson-gaussian", gaussian, (0.03, 3, 30)),
        ("eld", tukey, (0.03, 3, 30)),
    ):
        for mean_e in means:
            scale = mean_e * gain / (frame.mosaic.mean() - 512)
            darken = partial(ss.darken, frame, profile, scale, 400, noise=noise)
            one, two = best_time(darken, 12), best_time(partial(darken, threads=2), 12)
            light = (frame.mosaic - np.float32(512)).clip(0) * np.float32(scale / gain)
            others = (
                partial(numpy, read, scale),
                partial(peer.expose, light, 1, include_truth=False),
            )
            ratios = (f"{best_time(other, 3) / one:.1f}" for other in others)
            print_row(noise, mean_e, f"{one * 1e3:.1f}", *ratios, f"{one / two:.2f}")


def _getframes(camera: ss.SimulatedCamera, gain: float, sigma_dn: float) -> getframes.Camera:
    """In its fastest form: float32, with shot and Gaussian read noise alone."""
    config = getframes.CameraConfig(
        name="benchmark",
        sensor_type="CMOS",
        resolution=(camera.height, camera.width),
        pixel_size_um=4,
        quantum_efficiency=1,
        full_well_e=60_000,
        bit_depth=14,
        gain_e_per_adu=1 / gain,
        bias_offset_adu=512,
        read_noise_e=sigma_dn / gain,
        dark_current_e_per_s=0,
    )
    return getframes.Camera(config, seed=0, precision="float32")
