"""What calibration makes of single traits of simulated cameras, against their known truth."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration.traits import describe_traits
from sied_synth.simulation import traits
from tests.helpers import SMALL, calibrated, shoot_darks, shoot_flats

RNG = np.random.default_rng(5)


def with_traits(*each, **changes):
    return replace(SMALL, traits=each, **changes)


def calibrate(folder):
    return ss.calibrate(folder / "darkframes", folder / "flats", out=folder / "profile")


@pytest.mark.parametrize(
    ("changes", "darks"),
    [
        ({}, 8),
        ({"seed": 1}, 2),
        ({"seed": 2, "cfa": "mono", "tail_dof": None}, 4),
        ({"seed": 3, "tail_dof": 5.0}, 16),
        ({"seed": 4, "bit_depth": 12, "black_dn": 256.0, "gain_at_iso_100": 0.06}, 8),
    ],
)
def test_no_trait_is_found_on_a_plain_camera(tmp_path, changes, darks):
    profile = calibrated(tmp_path, replace(SMALL, **changes), (100, 1600), darks)
    assert describe_traits(profile) == []
    assert not list(profile.path.glob("*noise.npy")) + list(profile.path.glob("*readout.npy"))


@pytest.mark.parametrize(
    ("trait", "words"),
    [
        (traits.LevelSteps(), "Black changes with ISO, between 512 and 2048 DN"),
        (traits.CoarseAdc(), "lie 4 DN apart"),
        (traits.ColourScaling(), "Red has 1.1"),
        (traits.ClipAtBlack(), "clipped at 512 DN"),
        (traits.LensShading(), "times over the field"),
        (traits.FocusRows(), "Some rows are noisier"),
        (traits.NeighbourFilter(), "24% of each"),
        (traits.NeighbourClamp(), "clamping"),
        (traits.JunkColumns(), "358x264"),
        (traits.StuckPixels(), "stuck"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_report_names_each_trait(tmp_path, trait, words):
    profile = calibrated(tmp_path, with_traits(trait), (100, 1600), 4)
    assert words in (profile.path / "report.html").read_text()


@pytest.mark.parametrize("tail_dof", [None, 10.0])
@pytest.mark.parametrize("clipping", [{"traits": [traits.ClipAtBlack()]}, {"black_dn": 0.0}])
def test_black_and_read_noise_are_right_from_half_clipped_darks(tmp_path, clipping, tail_dof):
    camera = replace(SMALL, tail_dof=tail_dof, **clipping)
    assert np.mean(camera.capture(0, 400, RNG).mosaic == camera.black_dn) > 0.5
    (entry,) = calibrated(tmp_path, camera, (400,)).isos
    sigma_dn, black_dn = camera.read_sigma_dn(400), np.mean(entry.black_dn)
    print(f"black {black_dn - camera.black_dn:+.3f}, noise {entry.read_sigma_dn / sigma_dn:.4f}")
    assert black_dn == pytest.approx(camera.black_dn, abs=0.03 * sigma_dn)
    assert entry.read_sigma_dn == pytest.approx(sigma_dn, rel=0.02)


def test_stuck_pixels_move_neither_black_nor_noise_and_make_no_border(tmp_path):
    shoot_darks(tmp_path, SMALL, (400,), 4)
    shoot_flats(tmp_path, SMALL, 400)
    (clean,) = ss.calibrate(tmp_path / "darkframes", out=tmp_path / "clean").isos
    stuck = RNG.random(SMALL.grid.shape) < 1e-3
    stuck[5, 0] = stuck[-1, 9] = True
    values = RNG.choice([0, SMALL.white_dn], stuck.shape).astype(np.uint16)
    values[5, 0] = values[-1, 9] = SMALL.white_dn
    for path in tmp_path.rglob("*.dng"):
        frame = ss.read_frame(path)
        ss.write_dng(replace(frame, mosaic=np.where(stuck, values, frame.mosaic)), path)
    profile = calibrate(tmp_path)
    assert profile.isos[0].black_dn == pytest.approx(clean.black_dn, abs=0.01)
    assert profile.isos[0].read_sigma_dn == pytest.approx(clean.read_sigma_dn, rel=0.002)
    assert profile.document.effects.usable_area is None
    made = ss.darken(SMALL.capture(3000.0, 400, RNG), profile, 0.01).mosaic
    assert (made[stuck] == values[stuck]).all()


@pytest.mark.parametrize("rate_e_per_s", [0.05, 0.5, 5.0])
def test_darks_of_several_times_give_the_dark_current(tmp_path, rate_e_per_s):
    camera = with_traits(traits.DarkCurrent(rate_e_per_s=rate_e_per_s))
    for index, seconds in enumerate(4 * (0.01, 1, 30)):
        ss.write_dng(camera.capture(0, 400, RNG, seconds), tmp_path / f"darkframes/{index}.dng")
    shoot_flats(tmp_path, camera, 400)
    document = calibrate(tmp_path).document
    assert not document.left_out
    assert (document.isos[0].exposure_s, document.isos[0].darks) == (0.01, 4)
    assert document.effects.dark_current.mean_e_per_s == pytest.approx(rate_e_per_s, rel=0.05)


def test_a_cosmic_ray_is_neither_a_leak_nor_a_hot_pixel(tmp_path):
    shoot_darks(tmp_path, SMALL, (400,), 4)
    shoot_flats(tmp_path, SMALL, 400)
    frame = ss.read_frame(path := tmp_path / "darkframes/400_1.dng")
    struck = frame.mosaic.copy()
    struck[100, 100:110] = 12_000
    ss.write_dng(replace(frame, mosaic=struck), path)
    profile = calibrate(tmp_path)
    assert not profile.document.left_out
    assert abs(profile.arrays[400].fixed[100, 100:110]).max() < 20
    assert profile.isos[0].read_sigma_dn == pytest.approx(SMALL.read_sigma_dn(400), rel=0.02)


def test_an_extended_iso_gets_its_neighbours_gain(tmp_path):
    shoot_darks(tmp_path, SMALL, (100, 400), 4)
    shoot_flats(tmp_path, SMALL, 100)
    for index in range(4):
        dark = replace(SMALL.capture(0, 100, RNG), iso=50)
        ss.write_dng(dark, tmp_path / f"darkframes/50_{index}.dng")
    gains = [entry.gain_dn_per_e for entry in calibrate(tmp_path).isos]
    assert gains == pytest.approx([0.25, 0.25, 1], rel=0.02)


@pytest.mark.parametrize(
    ("trait", "isos", "between"),
    [
        (traits.LevelSteps(), (100, 400), 200),
        (traits.DigitalGain(above_iso=800), (800, 1600), 1200),
    ],
)
def test_no_iso_is_inferred_across_a_step(tmp_path, trait, isos, between):
    camera = with_traits(trait, converter_dn=0.1)
    profile = calibrated(tmp_path, camera, isos, 4)
    with pytest.raises(ss.InputError, match=f"doesn't cover ISO {between}"):
        ss.darken(camera.capture(500.0, isos[0], RNG), profile, 0.01, iso=between)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's map of memory")
def test_no_file_is_renamed_while_it_is_mapped(tmp_path, monkeypatch):
    """Windows refuses that."""
    rename = Path.replace

    def as_on_windows(path, target):
        if f"{path}\n" in Path("/proc/self/maps").read_text():
            raise PermissionError(path)
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert calibrated(tmp_path, with_traits(traits.FocusRows()), (100,), 3).isos
