"""Each trait of the simulated camera, against a closed form or its defining property."""

import doctest
import hashlib
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.cli.demo import CAMERAS
from sied_synth.simulation import camera as camera_module
from sied_synth.simulation import traits, workspace
from sied_synth.simulation.named import NAMED_CAMERAS
from sied_synth.simulation.plan import ShootingPlan
from tests.helpers import run

# Only shot noise and Gaussian read noise, so that every figure has a closed form.
IDEAL = ss.SimulatedCamera(
    width=192,
    height=144,
    read_e=2.0,
    switch_iso=None,
    converter_dn=1.0,
    tail_dof=None,
    row_share=0,
    column_share=0,
    offset_share=0,
    shading_e=0,
    dsnu_e=0,
    hot_share=0,
    prnu=0,
)
BLACK_DN = 512
ISO, GAIN = 800, 2.0  # a gain of 1 would hide a unit mistake
READ_VARIANCE = (2.0 * GAIN) ** 2 + 1.0**2 + 1 / 12  # before the amplifier, after it, rounding
RED, GREEN, BLUE = np.s_[..., ::2, ::2], np.s_[..., ::2, 1::2], np.s_[..., 1::2, 1::2]
DOCS = Path(__file__).parents[1] / "docs"


def having(*chosen, **changes):
    return replace(IDEAL, traits=chosen, **changes)


def signal_dn(camera, electrons, iso=ISO, frames=1, **settings):
    """(frames, H, W) above the usual black. Every call draws the same random numbers."""
    rng = np.random.default_rng(1)
    stack = [camera.capture(electrons, iso, rng, **settings).mosaic for _ in range(frames)]
    return np.array(stack, float) - BLACK_DN


def assert_mean(samples, expected):
    assert samples.mean() == pytest.approx(expected, abs=5 * samples.std() / samples.size**0.5)


def assert_temporal_variance(stack, expected):
    """The first axis is time. `expected` is one number, or one for each pixel."""
    assert_mean(stack.var(axis=0, ddof=1) / expected, 1)


def test_a_plain_camera_keeps_its_pixels_for_a_seed():
    """Stored datasets and published figures were made from these very numbers."""
    camera, rng, digest = ss.SimulatedCamera(96, 64), np.random.default_rng(5), hashlib.sha256()
    ramp = np.linspace(0, 9e4, 96, dtype=np.float32)
    for electrons, iso in ((0, 100), (3.5, 6400), (ramp, 125)):
        digest.update(camera.capture(electrons, iso, rng).mosaic.tobytes())
    assert digest.hexdigest().startswith("3a8eef12dcdf3a4a")


@pytest.mark.parametrize(("iso", "black", "white"), [(250, 512, 16383), (320, 2048, 14338)])
def test_levels_step_with_iso_and_the_file_states_them(tmp_path, iso, black, white):
    camera = having(traits.LevelSteps())
    ss.write_dng(camera.capture(0, iso, np.random.default_rng(0)), tmp_path / "dark.dng")
    dark = ss.read_frame(tmp_path / "dark.dng")
    assert (dark.black_dn.mean(), dark.white_dn) == (black, white)
    assert dark.mosaic.mean() == pytest.approx(black, abs=0.1)  # the CFA positions' own offsets
    assert np.all(signal_dn(camera, 1e6, iso) + BLACK_DN == white)


def test_saturation_lies_under_the_stated_white():
    frame = having(traits.EarlySaturation(238)).capture(1e6, ISO, np.random.default_rng(0))
    assert frame.white_dn == 16383
    assert np.all(frame.mosaic == 16145)


@pytest.mark.parametrize(("iso", "offset_dn"), [(100, 0.32), (900, -0.32), (1100, 0.32)])
def test_the_real_black_saws_around_the_stated_one(iso, offset_dn):
    camera = having(traits.BlackSawtooth(peak_dn=0.4, tooth_iso=1000))
    assert_mean(signal_dn(camera, 0, iso) - signal_dn(IDEAL, 0, iso), offset_dn)
    assert camera.levels(iso).stated_black_dn == BLACK_DN


def test_a_12_bit_adc_gives_every_fourth_value_and_its_rounding_noise():
    camera = having(traits.CoarseAdc(12))
    darks = signal_dn(camera, 0, frames=8)
    assert set(np.diff(np.unique(darks))) == {4}
    assert_temporal_variance(darks, READ_VARIANCE - 1 / 12 + 4**2 / 12)
    assert_temporal_variance(darks, camera.read_sigma_dn(ISO) ** 2)
    assert signal_dn(camera, 1e6).max() + BLACK_DN == 16380


@pytest.mark.parametrize("factor", [1, 2, 4])
def test_digital_gain_multiplies_the_highest_analog_iso(factor):
    camera = having(traits.DigitalGain(above_iso=ISO))
    assert np.array_equal(signal_dn(camera, 9.0, ISO * factor), factor * signal_dn(IDEAL, 9.0))
    assert camera.read_sigma_dn(ISO * factor) == pytest.approx(factor * READ_VARIANCE**0.5)
    assert camera.dark_level_dn(ISO * factor) - BLACK_DN == pytest.approx(
        factor * (IDEAL.dark_level_dn(ISO) - BLACK_DN)
    )


def test_third_stops_leave_gaps_above_a_whole_stop_and_saturate_early_below_one():
    camera, ramp = having(traits.ThirdStops()), np.linspace(0, 200, IDEAL.width)
    assert np.array_equal(signal_dn(camera, ramp, 800), signal_dn(IDEAL, ramp, 800))
    assert set(signal_dn(camera, ramp, 1000).ravel() % 5) == {0, 1, 3, 4}
    assert signal_dn(camera, 1e6, 640).max() == round(0.8 * (16383 - BLACK_DN))
    assert signal_dn(camera, 1000.0, 640).mean() == pytest.approx(1600, abs=1.5)  # 5 errors


def test_red_and_blue_are_scaled_after_conversion():
    ramp = np.linspace(0, 200, IDEAL.width)
    scaled, plain = signal_dn(having(traits.ColourScaling()), ramp), signal_dn(IDEAL, ramp)
    assert np.array_equal(scaled[GREEN], plain[GREEN])
    for colour, factor in ((RED, 1.12), (BLUE, 1.14)):
        assert np.abs(scaled[colour] - factor * plain[colour]).max() <= 0.5 + 1e-9
        used = np.isin(np.arange(300), scaled[colour])
        assert used.sum() == pytest.approx(300 / factor, abs=1)


def test_a_lossy_curve_doubles_its_step_at_four_times_the_signal():
    ramp = np.geomspace(1, 7000, IDEAL.width)
    lossy, plain = signal_dn(having(traits.LossyCurve(128)), ramp), signal_dn(IDEAL, ramp)
    for low, high, step in ((0, 128, 1), (128, 512, 2), (512, 2048, 4), (8192, 14000, 16)):
        inside = (plain >= low) & (plain < high)
        assert np.diff(np.unique(lossy[inside])).min() == step
        assert np.abs(lossy - plain)[inside].max() == step // 2


def test_darks_clip_at_zero_under_a_small_black_or_at_black():
    plain = signal_dn(IDEAL, 0)
    small_black = signal_dn(having(black_dn=4.0), 0) + BLACK_DN
    assert np.array_equal(small_black, np.maximum(plain + 4, 0))
    assert np.array_equal(signal_dn(having(traits.ClipAtBlack()), 0), np.maximum(plain, 0))


@pytest.mark.parametrize(("colour", "corner_gain"), [(RED, 2.0), (GREEN, 1.5), (BLUE, 3.0)])
def test_corrected_shading_is_even_in_level_and_noisier_outwards(colour, corner_gain):
    flats = signal_dn(having(traits.LensShading((2.0, 1.5, 3.0))), 400.0, frames=8)[colour]
    y, x = np.ogrid[-71.5:72, -95.5:96]
    gain = (1 + (corner_gain - 1) * (x**2 + y**2) / (95.5**2 + 71.5**2))[colour]
    assert_mean(flats[:, :10, :10], 400 * GAIN)
    assert_temporal_variance(flats, gain * 400 * GAIN**2 + gain**2 * READ_VARIANCE)


@pytest.mark.parametrize(
    ("seconds", "temperature_c", "mean_e"), [(1, None, 20), (8, 20, 160), (8, 8, 40), (1, 26, 40)]
)
def test_dark_current_grows_with_time_and_doubles_with_temperature(seconds, temperature_c, mean_e):
    camera = having(traits.DarkCurrent(20.0, doubling_c=6.0))
    relative = camera.dark_current_e_per_s() / 20
    assert_mean(relative, 1)
    assert np.log(relative).std() == pytest.approx(0.4, rel=5 / (2 * relative.size) ** 0.5)
    darks = signal_dn(camera, 0, frames=4, exposure_s=seconds, temperature_c=temperature_c)
    above_offset = darks + BLACK_DN - IDEAL.dark_level_dn(ISO)
    assert_mean(above_offset / relative, GAIN * mean_e)
    assert_temporal_variance(darks, GAIN**2 * mean_e * relative + READ_VARIANCE)


def test_a_frame_states_the_temperature_only_if_it_is_given():
    rng = np.random.default_rng(0)
    assert IDEAL.capture(0, ISO, rng).temperature_c is None
    assert IDEAL.capture(0, ISO, rng, temperature_c=-5.0).temperature_c == -5


def test_warm_pixels_keep_their_shot_noise_to_themselves():
    trait = traits.WarmPixels(15.0, share=0.05)
    warm, darks = trait.pixels(IDEAL.grid), signal_dn(having(trait), 0, frames=8, exposure_s=2)
    assert warm.sum() == round(0.05 * warm.size)
    assert_mean(darks[:, warm].mean(axis=0), GAIN * 30)
    assert_temporal_variance(darks[:, warm], GAIN**2 * 30 + READ_VARIANCE)
    assert_temporal_variance(darks[:, ~warm], READ_VARIANCE)


def test_amplifier_glow_has_shot_noise_and_fades_from_its_corner():
    darks = signal_dn(having(traits.AmplifierGlow(50.0, reach=0.25)), 0, frames=8)
    y, x = np.ogrid[0:1:144j, 0:1:192j]
    glow_e = 50 * np.exp(-(x**2 + y**2) / (2 * 0.25**2))
    assert_mean((darks - GAIN * glow_e)[:, :24, :24], 0)
    assert_temporal_variance(darks, GAIN**2 * glow_e + READ_VARIANCE)


@pytest.mark.parametrize(
    ("trait", "share"), [(traits.FocusRows(), 1 / 12), (traits.NoisyPixels(0.05), 0.05)]
)
def test_special_pixels_have_more_read_noise_and_the_same_shot_noise(trait, share):
    special, flats = trait.pixels(IDEAL.grid), signal_dn(having(trait), 3.0, frames=8)
    assert special.mean() == pytest.approx(share, abs=1 / special.size)
    assert special.all(axis=1).any() == isinstance(trait, traits.FocusRows)
    read_variance = trait.sigma_factor**2 * (READ_VARIANCE - 1 / 12) + 1 / 12
    assert_temporal_variance(flats[:, special], 3 * GAIN**2 + read_variance)
    assert_temporal_variance(flats[:, ~special], 3 * GAIN**2 + READ_VARIANCE)


@pytest.mark.parametrize(("cfa", "period"), [("RGGB", 2), ("mono", 1)])
def test_the_linear_filter_correlates_shot_noise_within_a_colour(cfa, period):
    flats = signal_dn(having(traits.NeighbourFilter(0.1), cfa=cfa), 500.0, frames=4)
    noise, variance = flats - 500 * GAIN, 500 * GAIN**2 + READ_VARIANCE
    assert_temporal_variance(flats[:, 2:-2, 2:-2], (0.6**2 + 4 * 0.1**2) * variance)
    for image in (noise, noise.transpose(0, 2, 1)):
        assert_mean(image[:, period:] * image[:, :-period], 2 * 0.6 * 0.1 * variance)
        assert_mean(image[:, 3:] * image[:, :-3], 0)


def test_clamping_removes_a_star_in_long_exposures_only():
    camera, light = having(traits.NeighbourClamp(from_exposure_s=4)), np.full((144, 192), 900.0)
    light[50, 50] = 5000
    plain = signal_dn(IDEAL, light)[0]
    assert np.array_equal(signal_dn(camera, light, exposure_s=2)[0], plain)
    clamped = signal_dn(camera, light, exposure_s=4)[0]
    assert clamped[50, 50] == np.sort(plain[48:53:2, 48:53:2], axis=None)[-2]
    # One pixel in nine is the highest of its nine. Ties, at a sigma of 60 DN, are 1 in 100.
    assert (clamped < plain)[2:-2, 2:-2].mean() == pytest.approx(1 / 9, abs=0.01)


@pytest.mark.parametrize(
    ("trait", "count"), [(traits.StuckPixels(0.01), 276), (traits.JunkColumns(26), 26 * 144)]
)
def test_defects_ignore_light_and_leave_other_pixels_alone(trait, count):
    bad = trait.pixels(IDEAL.grid)
    dark, lit = (signal_dn(having(trait), electrons)[0] for electrons in (0, 500.0))
    assert bad.sum() == count
    assert np.array_equal(dark[bad], lit[bad])
    assert np.array_equal(lit[~bad], signal_dn(IDEAL, 500.0)[0][~bad])
    if isinstance(trait, traits.StuckPixels):
        assert sorted(dark[bad] + BLACK_DN) == [0] * 138 + [16383] * 138
    else:
        assert bad[:, -26:].all()


@pytest.mark.parametrize("electrons", [20.0, 1000.0, 7000.0])
def test_a_bent_curve_scales_shot_noise_by_its_local_slope(electrons):
    flats = signal_dn(having(traits.BentCurve(0.76, 0.15)), electrons, frames=8)
    linear_dn = np.linspace(0, GAIN * electrons, 1000)
    slope = 0.76 + 0.24 * np.exp(-linear_dn / (0.15 * (16383 - BLACK_DN)))
    assert_mean(flats + BLACK_DN - IDEAL.dark_level_dn(ISO), np.trapezoid(slope, linear_dn))
    assert_temporal_variance(flats, (slope[-1] * GAIN) ** 2 * electrons + READ_VARIANCE)


def test_traits_act_in_their_physical_order_however_they_are_given():
    camera = having(traits.LossyCurve(16), traits.ColourScaling())
    assert not np.any(signal_dn(camera, 70.0) % 4)  # scaling last would break the curve's steps
    assert {kind.__name__ for kind in traits.PHYSICAL_ORDER} == set(traits.__all__)


@pytest.mark.parametrize("name", CAMERAS)
def test_a_named_cameras_workspace_follows_its_plan_and_records_its_traits(tmp_path, name):
    camera = ss.SimulatedCamera.named(name, width=96, height=64)
    plan = camera.plan
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.png").write_bytes(workspace.bundled_photos()[1].read_bytes())
    ss.simulate(tmp_path, tmp_path / "photos", camera, darks=1)
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert list(truth.get("traits", [])) == [type(trait).__name__ for trait in camera.traits]
    darks = [ss.read_frame(path) for path in (tmp_path / "darkframes").rglob("*.dng")]
    assert sorted((dark.iso, dark.exposure_s) for dark in darks) == sorted(
        (iso, seconds)
        for iso in plan.isos
        for seconds in plan.dark_times_s
        for _ in plan.temperatures_c
    )
    scene, levels = ss.read_frame(tmp_path / "scenes/long/a.dng"), camera.levels(plan.isos[0])
    share = (scene.mosaic[:, :64].mean() - levels.black_dn) / (scene.white_dn - levels.black_dn)
    assert 0.08 < share < 0.14  # metered at 0.11 over the whole frame


def test_the_command_offers_every_camera_and_shoots_the_ccds_darks(tmp_path, monkeypatch):
    assert tuple(NAMED_CAMERAS) == CAMERAS
    monkeypatch.setitem(NAMED_CAMERAS["cooled-ccd"], "width", 64)
    monkeypatch.setitem(NAMED_CAMERAS["cooled-ccd"], "height", 48)
    run(tmp_path, "simulate", "--camera", "cooled-ccd")
    ss.simulate(tmp_path, camera="cooled-ccd")  # would be refused if it were another simulation
    cold, warm = (
        ss.read_frame(tmp_path / f"darkframes/ISO100/dark_60s_{label}_0.dng").mosaic.mean() - 1000
        for label in ("-10C", "0C")
    )
    assert warm / cold == pytest.approx(2 ** (10 / 6), rel=0.05)  # row noise moves `cold` by 0.5%


def test_help_imports_no_numpy():
    code = "import sys, sied_synth.cli.main; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def capture(electrons=0, camera=IDEAL, **changes):
    return camera.capture(electrons, **{"iso": ISO, "rng": np.random.default_rng(0)} | changes)


@pytest.mark.parametrize(
    ("named_in_message", "attempt"),
    [
        ("width", lambda: having(width=0)),
        ("height", lambda: having(height=64.5)),
        ("cfa", lambda: having(cfa="RGB")),
        ("bit_depth", lambda: having(bit_depth=17)),
        ("black_dn", lambda: having(bit_depth=8)),
        ("gain_at_iso_100", lambda: having(gain_at_iso_100=0)),
        ("read_e", lambda: having(read_e=float("nan"))),
        ("tail_dof", lambda: having(tail_dof=2)),
        ("seed", lambda: having(seed=-1)),
        ("plan", lambda: having(plan=(100,))),
        ("dark_times_s", lambda: ShootingPlan(dark_times_s=())),
        ("traits", lambda: having(traits.FocusRows)),
        ("twice", lambda: having(traits.FocusRows(), traits.FocusRows(6))),
        ("CoarseAdc.bits", lambda: having(traits.CoarseAdc(16))),
        ("JunkColumns.count", lambda: having(traits.JunkColumns(192))),
        ("WarmPixels.share", lambda: traits.WarmPixels(share=2)),
        ("corner_gains", lambda: traits.LensShading(1.5)),
        ("bit_depth", lambda: capture(camera=having(traits.LevelSteps(), bit_depth=12))),
        ("cooled-ccd", lambda: ss.SimulatedCamera.named("leica")),
        ("wide", lambda: ss.SimulatedCamera.named("sony", wide=64)),
        ("electrons", lambda: capture(-1.0)),
        ("electrons", lambda: capture(-1e-3, having(traits.DarkCurrent()))),
        ("electrons", lambda: capture(np.nan)),
        ("electrons", lambda: capture(np.ones((3, 3)))),
        ("electrons", lambda: capture("bright")),
        ("iso", lambda: capture(iso=0)),
        ("rng", lambda: capture(rng=0)),
        ("exposure_s", lambda: capture(exposure_s=-1)),
        ("f_number", lambda: capture(f_number=0)),
        ("temperature_c", lambda: capture(temperature_c=293)),
        ("camera", lambda: ss.simulate("out", camera=3)),
        ("isos", lambda: ss.simulate("out", isos=())),
        ("ISO", lambda: ss.simulate("out", isos=(100, -1))),
        ("darks", lambda: ss.simulate("out", darks=-1)),
        ("photos", lambda: ss.simulate("out", photos=3)),
        ("out", lambda: ss.simulate(None)),
    ],
)
def test_bad_arguments_are_refused_by_name(named_in_message, attempt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ss.InputError, match=named_in_message):
        attempt()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("module", [camera_module, workspace])
def test_the_docstrings_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(module, globs={"ss": ss, "np": np})
    assert attempted and not failed


def test_the_manual_names_every_trait_and_camera_and_its_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "simulator.md").read_text()
    assert [name for name in (*traits.__all__, *CAMERAS) if f"`{name}" not in page] == []
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert (tmp_path / "small-sony/truth.json").exists()
