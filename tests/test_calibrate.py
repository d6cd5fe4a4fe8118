"""Calibration against planted parameters."""

from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.darks import fit_darks
from sied_synth.calibration.flats import fit_flats
from sied_synth.calibration.reader import FrameReader
from sied_synth.calibration.survey import survey
from sied_synth.sensor.calibrated import calibrated_state
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.model import SensorModel
from tests.helpers import (
    SMALL,
    calibrated,
    full_well_e,
    run,
    run_json,
    shoot_darks,
    shoot_flats,
    texture,
)


def random_camera(seed, **fixed):
    rng = np.random.default_rng(seed)
    bits = int(rng.choice([12, 14, 16]))
    drawn = {
        "cfa": str(rng.choice(["RGGB", "GBRG", "mono"])),
        "bit_depth": bits,
        "black_dn": 2 ** (bits - 4) + rng.uniform(),
        "gain_at_iso_100": 2**bits / rng.uniform(15_000, 60_000),
        "read_e": rng.uniform(2, 8),
        "converter_dn": rng.uniform(0.7, 2),
        "row_share": rng.uniform(0.1, 0.25),
        "offset_share": rng.uniform(0, 0.05),
        "tail_dof": rng.uniform(7, 30),
        "prnu": rng.uniform(0.002, 0.015),
    }
    return ss.SimulatedCamera(seed=seed, **drawn | fixed)


@pytest.mark.parametrize("seed", range(100, 105))
def test_parameters_are_recovered(tmp_path, seed):
    camera = random_camera(seed, width=512, height=768)
    profile = calibrated(tmp_path, camera, (200, 800))
    assert not profile.document.left_out and not profile.document.notes
    for entry in profile.isos:
        assert entry.gain_dn_per_e == pytest.approx(camera.gain_dn_per_e(entry.iso), rel=0.01)
        assert entry.read_sigma_dn == pytest.approx(camera.read_sigma_dn(entry.iso), rel=0.01)
        assert entry.row_sigma_dn == pytest.approx(camera.row_sigma_dn(entry.iso), rel=0.05)
        assert entry.hot_pixels == pytest.approx((camera.hot_map_e > 0).sum(), rel=0.1)
        assert entry.tukey_lambda < 0.14  # heavier than a Gaussian's tails
        assert entry.realism["calibrated"].kl < entry.realism["real"].kl + 0.002
    assert [e.gain_source for e in profile.isos] == ["flats", "flats at ISO 200, scaled"]


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("seed", range(200, 204))
def test_gain_from_scenes_alone(tmp_path, seed, paired):
    camera, rng = random_camera(seed, width=640, height=480), np.random.default_rng(seed)
    shoot_darks(tmp_path, camera, (100,))
    for index in range(4):
        light = 0.1 * full_well_e(camera, 100) * texture(camera, index)
        ss.write_dng(camera.capture(light, 100, rng), tmp_path / f"scenes/long/{index}.dng")
        if paired:
            ss.write_dng(
                camera.capture(light / 30, 100, rng), tmp_path / f"scenes/short/{index}.dng"
            )
    (entry,) = run_json(tmp_path, "calibrate")["isos"]
    assert entry["gain_dn_per_e"] == pytest.approx(camera.gain_dn_per_e(100), rel=0.05)
    assert entry["gain_ci"][0] < camera.gain_dn_per_e(100) < entry["gain_ci"][1]


def test_intervals_hold_the_truth_in_100_small_runs(tmp_path):
    held = []
    for seed in range(300, 400):
        camera, rng = (
            random_camera(seed, width=128, height=96, cfa="RGGB"),
            np.random.default_rng(seed),
        )
        frames = [camera.capture(0, 200, rng) for _ in range(8)]
        entry, bank = fit_darks([survey(f) for f in frames], [f.mosaic for f in frames].copy)
        described = Camera(name="", width=128, height=96, cfa="RGGB", white_dn=camera.white_dn)
        sensor = SensorModel([calibrated_state(described, entry, bank)])
        shoot_flats(tmp_path, camera, 200)
        flats = [survey(ss.read_frame(path)) for path in (tmp_path / "flats").iterdir()]
        (gain,) = fit_flats({200: flats}, sensor, FrameReader(tmp_path), Findings([])).gains
        truths = (
            ((gain.dn_per_e - gain.margin, gain.dn_per_e + gain.margin), camera.gain_dn_per_e(200)),
            (
                entry.black_ci[0],
                camera.dark_level_dn(200)[::2, ::2][camera.hot_map_e[::2, ::2] == 0].mean(),
            ),
            (entry.read_sigma_ci, camera.read_sigma_dn(200)),
            (entry.row_sigma_ci, camera.row_sigma_dn(200)),
        )
        held.append([low <= truth <= high for (low, high), truth in truths])
        assert (
            gain.margin < 0.1 * gain.dn_per_e
            and np.ptp(entry.read_sigma_ci) < 0.05 * entry.read_sigma_dn
        )
    print("held, of 100 (gain, black, read, row):", np.sum(held, axis=0))
    assert np.sum(held, axis=0).min() >= 90


@pytest.mark.parametrize(
    ("switch_iso", "isos", "gaps"),
    [
        (None, (100, 400, 1600, 6400), []),
        (None, (100, 200, 3200), []),
        (2000, (100, 400, 1600, 6400), [(1600, 6400, True)]),
        (640, (100, 800, 3200), [(100, 800, False)]),
        (2000, (100, 6400, 12800), [(100, 6400, False)]),
        (2000, (800, 6400), [(800, 6400, False)]),
    ],
)
def test_no_iso_is_served_across_a_switch(tmp_path, switch_iso, isos, gaps):
    profile = calibrated(tmp_path, replace(SMALL, switch_iso=switch_iso), isos, 2)
    assert [(g.below, g.above, g.switch_found) for g in profile.document.closed_gaps] == gaps
    assert sum("Shoot darks near ISO" in line for line in profile.document.advice) == len(gaps)


def test_a_sensor_that_saturates_below_white(tmp_path):
    shoot_darks(tmp_path, SMALL, (100,), 3)
    shoot_flats(tmp_path, SMALL, 100, (0.1, 0.3, 0.5, 0.8, 1.3))
    for path in (tmp_path / "flats").iterdir():
        frame = ss.read_frame(path)
        ss.write_dng(replace(frame, mosaic=frame.mosaic.clip(0, 12_000)), path)
    (entry,) = run_json(tmp_path, "calibrate")["isos"]
    assert entry["saturation_dn"] == 12_000
    assert entry["gain_dn_per_e"] == pytest.approx(SMALL.gain_dn_per_e(100), rel=0.01)


def test_non_linearity_is_reported(tmp_path):
    shoot_darks(tmp_path, SMALL, (100,), 3)
    shoot_flats(tmp_path, SMALL, 100)
    for path in (tmp_path / "flats").iterdir():
        frame = ss.read_frame(path)
        bent = frame.mosaic - (frame.mosaic - 512.0) ** 2 / 100_000
        ss.write_dng(replace(frame, mosaic=np.rint(bent).astype(np.uint16)), path)
    found = run_json(tmp_path, "calibrate")
    assert found["isos"][0]["nonlinearity"] > 0.05
    assert any("leaves its line" in line for line in found["advice"])


def test_without_gain_the_printed_command_fills_it_in(workspace):
    for name in ("profile", "flats", "scenes"):
        (workspace / name).rename(workspace / f"away-{name}")
    assert run_json(workspace, "calibrate")["isos"][0]["gain_dn_per_e"] is None
    (workspace / "away-scenes").rename(workspace / "scenes")
    command = run(workspace, "generate", code=1).stderr.partition("sied-synth ")[2].split()
    entry = run_json(workspace, *command)["isos"][0]
    assert entry["gain_dn_per_e"] == pytest.approx(SMALL.gain_dn_per_e(100), rel=0.05)


@pytest.mark.parametrize("lux", [0.0003, 0.003, 0.03, 2])
def test_estimate_lux(workspace, lux):
    from sied_synth.frames.chart import chart_reflectance

    chart, rng = chart_reflectance(SMALL.width, SMALL.height), np.random.default_rng(1)
    for name, light in (("lit", lux), ("unlit", 1e-7)):
        frame = SMALL.capture(SMALL.electrons(chart, light, 0.5, 1.4), 2000, rng, 0.5, 1.4)
        ss.write_dng(frame, workspace / "own" / f"{name}.dng")
    lit, unlit = run_json(workspace, "estimate-lux", "own")
    assert lit["lux"] == pytest.approx(lux, abs=max(0.1 * lux, lit["lux_error"]))
    assert (
        lit["band"] == {0.0003: "0.0001-0.001", 0.003: "0.001-0.01", 0.03: "0.01-0.1", 2: None}[lux]
    )
    assert unlit["too_dark"] and unlit["lux"] is None
    assert "too dark to tell" in run(workspace, "estimate-lux", "own/unlit.dng").stdout
