"""`ss.darken` on one 3840x2160 frame, against NumPy and SciPy in the same run."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import sied_synth as ss
from benchmarks.common import UHD, best_time, numpy_darken, scene_light, shoot
from sied_synth.compiled import Array


def run(folder: Path) -> None:
    shoot(folder, UHD, (100, 400), 3, 0)
    profile = ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")
    rng, gain, sigma = np.random.default_rng(0), UHD.gain_dn_per_e(400), UHD.read_sigma_dn(400)
    frame, dark = UHD.capture(scene_light(UHD, 7000), 100, rng), UHD.capture(0, 400, rng).mosaic

    def gaussian() -> Array:
        return 512 + sigma * rng.standard_normal(dark.shape, np.float32)

    def tukey() -> Array:
        rows = rng.normal(512, UHD.row_sigma_dn(400), (len(dark), 1))
        return stats.tukeylambda.rvs(0.05, rows, sigma, dark.shape, random_state=rng).astype(
            np.float32
        )

    print("| Noise | Mean electrons | Ours, ms | NumPy, ms | Ratio | Two threads over one |")
    for noise, read, means in (
        ("calibrated", lambda: dark, (0.03, 0.3, 3, 30, 300)),
        ("poisson-gaussian", gaussian, (0.03, 3, 30)),
        ("eld", tukey, (0.03, 3, 30)),
    ):
        for mean_e in means:
            scale = mean_e * gain / (frame.mosaic.mean() - 512)
            darken = partial(ss.darken, frame, profile, scale, 400, noise=noise)
            one, two = best_time(darken, 12), best_time(partial(darken, threads=2), 12)
            plain = best_time(
                lambda r=read, s=scale: numpy_darken(frame.mosaic, r(), s, gain, rng), 3
            )
            times = f"{one * 1e3:.1f} | {plain * 1e3:.0f}"
            print(f"| {noise} | {mean_e} | {times} | {plain / one:.1f} | {one / two:.2f} |")
