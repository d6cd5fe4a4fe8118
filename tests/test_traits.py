"""Synthetic frames match a simulated camera's own: for each trait alone, and each named camera.

The sizes keep sampling error well inside the tolerances. A variance measured from n independent
values is off by sqrt(2 / n) of itself, or sqrt(3 / n) with heavy tails. The smallest ordinary
region is a ninth of 384x256 pixels, so with 12 frames on each side and 8 darks the ratio is good
to 0.8%, a fifth of its tolerance. Rarer pixels get more frames and darks.
"""

from dataclasses import replace

import pytest

import sied_synth as ss
from sied_synth.simulation import traits
from tests.likeness import MEAN_ELECTRONS, OTHER_REAL, Case, Trial, table

SIZE = {"width": 384, "height": 256}
# It has little read noise, so that neither shot noise nor the ADC's steps are drowned.
BASE = ss.SimulatedCamera(**SIZE, read_e=1.5, switch_iso=None, tail_dof=None)
ISOS = (100, 400, 1600)
RARE_PIXELS = {"frames": 20, "darks": 16}


def alone(name, *trait, calibrated=ISOS, compared=(1600, 800), camera=BASE, **settings):
    """By default, compared at one calibrated ISO and at one between two."""
    return Case(name, replace(camera, traits=trait), calibrated, compared, **settings)


def named(name, calibrated, compared, **settings):
    return Case(name, ss.SimulatedCamera.named(name, **SIZE), calibrated, compared, **settings)


# An ISO between two is compared only where all three have the same levels and the same steps.
CASES = [
    named("plain", ISOS, (1600, 800)),
    alone("level-steps", traits.LevelSteps()),
    alone("early-saturation", traits.EarlySaturation()),
    alone("black-sawtooth", traits.BlackSawtooth(tooth_iso=1700)),
    alone("coarse-adc", traits.CoarseAdc(), compared=(400, 800)),
    alone(
        "digital-gain",
        traits.DigitalGain(above_iso=800),
        calibrated=(100, 200, 800, 1600, 3200),
        compared=(1600, 3200, 400),
    ),
    alone(
        "third-stops",
        traits.ThirdStops(),
        calibrated=(100, 200, 800, 1000, 1250),
        compared=(1000, 1250, 400),
    ),
    alone("colour-scaling", traits.ColourScaling(), compared=(100, 1600, 800)),
    alone("lossy-curve", traits.LossyCurve(knee_dn=16)),  # a knee that dim frames reach
    alone("clip-at-zero", camera=replace(BASE, black_dn=4.0)),  # a quarter of the ISO 1600 darks
    alone("clip-at-black", traits.ClipAtBlack()),
    alone("lens-shading", traits.LensShading(rounds_first=False), compared=(100, 1600, 800)),
    # Gaps that differ by pixel are not modelled, and show where read noise is under 6 DN.
    alone(
        "rounded-shading",
        traits.LensShading(),
        calibrated=(100, 1600, 6400),
        compared=(6400, 3200),
    ),
    alone("amplifier-glow", traits.AmplifierGlow()),
    alone("warm-pixels", traits.WarmPixels(share=0.05), **RARE_PIXELS),
    alone("focus-rows", traits.FocusRows()),
    alone("noisy-pixels", traits.NoisyPixels(share=0.05), **RARE_PIXELS),
    alone("neighbour-filter", traits.NeighbourFilter()),
    alone("junk-columns", traits.JunkColumns()),
    alone("stuck-pixels", traits.StuckPixels()),
    alone(
        "dark-current",
        traits.DarkCurrent(),
        darks=4,
        dark_times_s=(1.0, 30.0),
        dark_temperatures_c=(14.0, 26.0),
        exposure_s=10.0,
        temperature_c=20.0,
    ),
    alone("bent-curve", traits.BentCurve()),
    named("canon", (100, 400, 1600, 2000), (2000, 800)),
    named("nikon", (100, 400, 1600, 6400), (6400, 800)),
    named("sony", (100, 400, 1600, 2000, 6400), (6400, 3200), frames=16, darks=12),
    named("phone", (100, 400, 1600, 6400), (6400, 3200), frames=32, darks=24),
    named(
        "cooled-ccd",
        (100,),
        (100,),
        frames=24,
        dark_times_s=(1.0, 60.0),
        dark_temperatures_c=(-10.0, 0.0),
        exposure_s=20.0,
        temperature_c=-5.0,
    ),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.name)
def trial(request, tmp_path_factory):
    """pytest runs all the tests of one case together, so they share its frames."""
    return Trial(request.param, tmp_path_factory.mktemp(request.param.name))


def test_real_frames_match_real_frames(trial):
    """Each case is one that a right model can pass."""
    iso = trial.case.compared_isos[0]
    results = [trial.real_against_real(iso, mean_e) for mean_e in MEAN_ELECTRONS]
    assert not any(result.failures for result in results), table(results)


def test_synthetic_frames_match_real_frames(trial):
    results = trial.synthetic_against_real()
    assert not any(result.failures for result in results), "\n" + table(results)


@pytest.mark.parametrize("defect", [traits.JunkColumns(), traits.StuckPixels()], ids=repr)
def test_defects_leave_the_stated_black_alone(defect, tmp_path):
    """The pixels can be right while black is wrong, if the fixed pattern makes up for it."""
    trial = Trial(alone("defect", defect, calibrated=(100,), frames=1), tmp_path)
    (frame,) = trial.darkened(100, 15.0)
    assert frame.black_dn == pytest.approx(BASE.black_dn, abs=0.5)  # a file rounds it to whole DN


def test_clamping_is_told_from_an_unclamped_camera(tmp_path):
    """No noise model is expected to reproduce clamping, but the comparison must notice it."""
    trial = Trial(alone("neighbour-clamp", traits.NeighbourClamp()), tmp_path)
    assert not trial.real_against_real(1600, 1.5).failures
    unclamped = Trial(alone("unclamped"), tmp_path).real_frames(1600, 1.5, OTHER_REAL)
    assert {"variance", "correlation"} <= set(trial.compare(unclamped, 1600, 1.5).failures)


@pytest.fixture(scope="module")
def plain_trial(tmp_path_factory):
    return Trial(alone("planted"), tmp_path_factory.mktemp("planted"))


@pytest.mark.parametrize(
    ("fault", "mean_e", "figure", "place"),
    [
        ({"gain_at_iso_100": 0.25 * 1.03}, 15.0, "level", ""),
        ({"black_dn": 512.3}, 0.15, "level", ""),
        ({"read_e": 1.5 * 1.04}, 0.15, "variance", ""),
        ({"traits": [traits.LensShading((1.2, 1.2, 1.2))]}, 15.0, "variance", "corner"),
        ({"traits": [traits.ColourScaling(1.0, 1.04)]}, 15.0, "variance", "blue"),
        ({"traits": [traits.NeighbourFilter(0.02)]}, 15.0, "correlation", " 2 "),
        ({"row_share": 0.25}, 0.15, "correlation", "across"),
        ({"traits": [traits.CoarseAdc(13)]}, 15.0, "histogram", ""),
    ],
)
def test_a_small_planted_fault_is_found_and_named(plain_trial, fault, mean_e, figure, place):
    faulty = Trial(replace(plain_trial.case, camera=replace(BASE, **fault)), plain_trial.folder)
    result = plain_trial.compare(faulty.real_frames(1600, mean_e, OTHER_REAL), 1600, mean_e)
    assert figure in result.failures, table([result])
    assert place in result.row()


def test_special_pixels_are_judged_on_their_own_and_junk_is_left_out(tmp_path):
    trial = Trial(alone("planted", traits.FocusRows(), traits.JunkColumns()), tmp_path)
    frames = trial.real_frames(1600, 1.5, OTHER_REAL)
    frames[:, :, -26:] = 0
    assert not trial.compare(frames, 1600, 1.5).failures
    without_rows = Trial(alone("planted"), tmp_path).real_frames(1600, 1.5, OTHER_REAL)
    assert trial.compare(without_rows, 1600, 1.5).variance_in == "FocusRows"
