"""The `sied` layout, read as the paper's loader reads it."""

from importlib.util import find_spec

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.simulation.camera import WHITE_BALANCE
from tests.helpers import manifest, run, run_json


@pytest.mark.parametrize(
    ("cfa", "bits", "black", "extra"),
    [
        ("RGGB", 14, 511.6, 0),
        ("BGGR", 12, 255.7, 0),
        ("GRBG", 14, 2048.0, 4),
        ("GBRG", 16, 1000.0, 3),
    ],
)
def test_black_scale_and_colours(tmp_path, cfa, bits, black, extra):
    camera = ss.SimulatedCamera(
        3840 + extra, 2160 + extra, cfa, bits, black, 2**bits / 30_000, tail_dof=None, prnu=0
    )
    rng = np.random.default_rng(0)
    for index in range(2):
        ss.write_dng(camera.capture(0, 100, rng), tmp_path / f"darkframes/{index}.dng")
    scene = np.full((camera.height, camera.width, 3), 0.1, np.float32)
    scene[:1000, :1000] = 0.6, 0.05, 0.05
    scene[-1000:, -1000:] = 0
    light = camera.electrons(scene, 2, 1, 1)
    for name, share in (("long", 1), ("short", 0.1)):
        ss.write_dng(camera.capture(share * light, 100, rng), tmp_path / f"scenes/{name}/a.dng")
    run(tmp_path, "calibrate")
    run(tmp_path, "generate", "--layout", "sied", "--lux", "0.01-0.1", "--no-eta")
    root, (sample,) = tmp_path / "dataset", manifest(tmp_path / "dataset")

    assert (
        root / "train_simulated_0.01.txt"
    ).read_text() == "./Simulated/0.01/1.raw ./Simulated/gt/1.jpg\n"
    picture = cv2.imread(str(root / "Simulated/gt/1.jpg"))[::2, ::2, ::-1].astype(int)
    red, unlit = picture[..., 0] > picture[..., 2] + 80, picture.max(axis=2) < 8
    grey = ~red & ~unlit
    for name, level_dn in (
        ("gt_raw", light.mean() * camera.gain_at_iso_100),
        ("0.01", sample["electrons"] * sample["gain_dn_per_e"]),
    ):
        stored = np.fromfile(root / f"Simulated/{name}/1.raw", np.uint16).reshape(2160, 3840)
        value = (stored - 512.0) / (16383 - 512)
        r, g, b = value[::2, ::2], value[::2, 1::2], value[1::2, 1::2]
        assert value.mean() == pytest.approx(level_dn / (camera.white_dn - black), rel=0.02)
        assert [g[grey].mean() / plane[grey].mean() for plane in (r, g, b)] == pytest.approx(
            WHITE_BALANCE, rel=0.05
        )
        assert r[red].mean() > 3 * b[red].mean()
    assert abs(g[unlit].mean()) < 0.02 * value.mean() + camera.shading_e / 30_000
    assert ss.read_frame(root / sample["low"]).sensor == "3840x2160 RGGB"
    (band,) = run_json(tmp_path, "verify-kl")["bands"]
    assert (band["level_ratio"], band["noise_ratio"]) == pytest.approx((1, 1), abs=0.03)
    if cfa == "BGGR" and find_spec("torch"):  # mirrored and rescaled
        run(tmp_path, "train", "--steps", 2)
        run(tmp_path, "restore", root / sample["low"])
        restored = cv2.imread(str(tmp_path / "restored/1.png"))[::2, ::2, ::-1].astype(int)
        assert np.mean((restored[..., 0] > restored[..., 2] + 60) == red) > 0.97
