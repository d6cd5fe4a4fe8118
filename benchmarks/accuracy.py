"""How well calibration does on simulated cameras drawn at random."""

import json
import shutil
from pathlib import Path

import numpy as np

import sied_synth as ss


def run(folder: Path, cameras: int = 12) -> None:
    errors = []
    for seed in range(1000, 1000 + cameras):
        rng, home = np.random.default_rng(seed), folder / str(seed)
        bits = int(rng.choice([10, 12, 14, 16]))
        camera = ss.SimulatedCamera(
            width=512,
            height=480,
            cfa=str(rng.choice(["RGGB", "GBRG", "mono"])),
            bit_depth=bits,
            black_dn=2 ** (bits - 4) + rng.uniform(),
            gain_at_iso_100=2**bits / rng.uniform(20_000, 70_000),
            read_e=rng.uniform(2, 6),
            converter_dn=rng.uniform(0.5, 2),
            tail_dof=rng.uniform(6, 30),
            row_share=rng.uniform(0.1, 0.25),
            offset_share=rng.uniform(0, 0.03),
            prnu=rng.uniform(0.002, 0.015),
            switch_iso=None,
            seed=seed,
        )
        ss.simulate(home, camera=camera, isos=(100, 400, 1600))
        truth = json.loads((home / "truth.json").read_text())["isos"][0]
        profile = ss.calibrate(home / "darkframes", home / "flats", out=home / "profile")
        scenes = ss.calibrate(home / "darkframes/ISO100", None, home / "scenes", home / "other")
        found = [
            getattr(profile.isos[0], key) / truth[key]
            for key in ("gain_dn_per_e", "read_sigma_dn", "row_sigma_dn")
        ]
        errors.append([*found, (scenes.isos[0].gain_dn_per_e or np.nan) / truth["gain_dn_per_e"]])
        shutil.rmtree(home)
    worst = np.nanmax(abs(np.array(errors) - 1), axis=0)
    print("Gain from scenes, over the truth:", np.round(errors, 3)[:, -1])
    for name, error in zip(
        ("gain from flats", "read", "row", "gain from scenes"), worst, strict=True
    ):
        print(f"Worst error of {name}, in {cameras} cameras: {error:.2%}")
