"""The check against real frames. "Real" is another simulated camera, or the profile's own."""

import base64
import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.sensor.kept_frames import held_out_windows
from sied_synth.simulation import traits
from tests.helpers import copy_of, linked, run, run_json, shoot_darks, texture
from tests.verdict_trials import (
    calibrate,
    shoot_scenes,
    shoot_standards,
    with_echo,
)

CAMERA = ss.SimulatedCamera(384, 256, read_e=1.5, switch_iso=None)
ISO = 1600
SETTINGS = {"electrons": (1, 10), "crop": 64}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A profile of CAMERA, and a dataset without standards."""
    folder = tmp_path_factory.mktemp("lab")
    calibrate(folder, CAMERA, (100, ISO))
    shoot_scenes(folder / "scenes", CAMERA, 100)
    ss.generate(folder / "scenes", folder / "profile", folder / "dataset", iso=ISO, **SETTINGS)
    return folder


def against(lab, folder, camera, **chart):
    return ss.verify(lab / "dataset", standards=shoot_standards(folder, camera, ISO, **chart))


def standards_in(verdict):
    return next(check for check in verdict.real if check.kind == "standards")


def test_the_cameras_own_standards_pass_every_comparison(lab, tmp_path):
    verdict = against(lab, tmp_path, CAMERA)
    assert verdict.passed and verdict.checked_against_real_frames
    assert re.match(r"Passed: checked against real frames .* at ISO 1600 \(0\.0", verdict.verdict)
    assert verdict.not_covered == ["saturated highlights"]
    assert standards_in(verdict).auc <= 0.55


def with_gain(times):
    """The read noise in DN stays as it is."""
    return {"gain_at_iso_100": 0.25 * times, "read_e": 1.5 / times}


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        (with_gain(1 / 1.1), r"gain (8|9|10)% lower"),
        (with_gain(1 / 0.9), r"gain (10|11|12)% higher"),
        (with_gain(1 / 4), r"gain 7\d% lower"),
        ({"read_e": 1.5 / 1.1}, "read noise is . ?% lower"),
        ({"read_e": 1.5 / 0.9}, r"read noise is 1\d% higher"),
        ({"row_share": 0.28}, "more row noise"),
        ({"row_share": 0.07}, "less row noise"),
        ({"black_dn": 4.0}, "stated black level is 508 DN lower"),
        ({"traits": [traits.LevelSteps()]}, "stated black level is 1536 DN higher"),
        ({"traits": [traits.CoarseAdc()]}, "fewer bits"),
        ({"traits": [traits.DigitalGain(above_iso=800)]}, "digital gain"),
        ({"traits": [traits.ColourScaling()]}, "scaled colours"),
        ({"traits": [traits.LossyCurve(knee_dn=16)]}, "lossy curve"),
        ({"traits": [traits.ClipAtBlack()]}, "clipping"),
        ({"traits": [traits.LensShading()]}, "lens shading"),
        ({"traits": [traits.AmplifierGlow()]}, "top left.*amplifier glow"),
        ({"traits": [traits.DarkCurrent(rate_e_per_s=2)]}, "dark current"),
        ({"traits": [traits.WarmPixels()]}, "warm"),
        ({"traits": [traits.StuckPixels()]}, "stuck"),
        ({"traits": [traits.FocusRows()]}, "focus pixels"),
        ({"traits": [traits.NoisyPixels()]}, "single pixels are noisy"),
        ({"traits": [traits.NeighbourFilter()]}, "filter mixes"),
        ({"traits": [traits.NeighbourClamp()]}, "clamps"),
    ],
    ids=lambda value: re.sub(r"\W+", "-", value) if isinstance(value, str) else "",
)
def test_a_camera_that_differs_in_one_way_fails_and_that_is_named_first(
    lab, tmp_path, truth, cause
):
    verdict = against(lab, tmp_path, replace(CAMERA, **truth), electrons=(0.15, 4, 40))
    assert not verdict.passed and not verdict.checked_against_real_frames
    assert re.search(cause, verdict.causes[0]), verdict.causes
    assert verdict.verdict.startswith("Failed: in the standards at ISO 1600")


def test_junk_columns_that_the_profile_lacks_are_named(lab, tmp_path):
    junk = replace(CAMERA, traits=[traits.JunkColumns()])
    verdict = against(lab, tmp_path, junk, electrons=(0.15, 15, 400))
    assert re.search("right is .* junk border", verdict.verdict)


def test_the_classifier_catches_what_the_list_misses(lab, tmp_path):
    verdict = against(lab, tmp_path, with_echo(CAMERA), electrons=(0.15, 0.5, 15))
    assert standards_in(verdict).terms("failed") == ["classifier"]
    assert standards_in(verdict).auc >= 0.8 and "a classifier tells" in verdict.causes[0]


@pytest.mark.parametrize("noise", ["poisson-gaussian", "paper"])
def test_a_published_noise_model_fails_by_its_name(lab, tmp_path, noise):
    ss.generate(lab / "scenes", lab / "profile", tmp_path / "made", noise=noise, **SETTINGS)
    causes = ss.verify(tmp_path / "made").causes
    assert f"the {noise} noise model" in causes[0]
    assert ("more row noise" if noise != "paper" else "read noise is 2") in " ".join(causes)


def test_a_fault_that_bright_frames_hide_is_named_as_not_covered(lab, tmp_path):
    truth = replace(CAMERA, row_share=0.07, read_e=1.5 / 1.1)
    verdict = against(lab, tmp_path, truth, electrons=(100, 600))
    assert verdict.passed
    not_covered = verdict.verdict.partition("Not covered")[2]
    assert all(term in not_covered for term in ("read noise", "row noise", "levels under"))


def test_isos_and_times_that_no_real_frame_has_are_named(lab, tmp_path):
    standards = shoot_standards(tmp_path / "standards", CAMERA, ISO)

    def verdict(name, **settings):
        out = tmp_path / name
        ss.generate(
            lab / "scenes", lab / "profile", out, standards=standards, **SETTINGS, **settings
        )
        return ss.verify(out)

    assert verdict("both").not_covered[0] == "ISO 100"
    low = verdict("low", iso=100)
    assert "self-consistent only" in low.verdict and "ISO 100" in low.not_covered
    long = verdict("long", shutter=30)
    assert (
        "self-consistent only" in long.verdict and "the exposure time of 30 s" in long.not_covered
    )
    assert not (low.checked_against_real_frames or long.checked_against_real_frames)


@pytest.fixture(scope="module")
def bright_lab(lab, tmp_path_factory):
    """As `lab`, with flats at ISO 100 that are all far from dim."""
    folder = linked(lab, tmp_path_factory.mktemp("bright"), "scenes")
    calibrate(folder, CAMERA, (ISO, 100), flat_levels=(0.1, 0.3, 0.5))
    ss.generate(folder / "scenes", folder / "profile", folder / "dataset", iso=ISO, **SETTINGS)
    return folder


def test_fitted_darks_earn_no_pass_even_when_they_are_given_again(bright_lab):
    verdict = ss.verify(bright_lab / "dataset", real=bright_lab / "darkframes")
    assert verdict.passed and "self-consistent only" in verdict.verdict
    assert "checked against real frames" not in verdict.verdict and "To shoot" in verdict.verdict
    assert verdict.real and not verdict.covered


@pytest.mark.parametrize("electrons", [(15,), (0.002, 15)], ids=["one frame", "too little light"])
def test_too_few_real_frames_leave_it_self_consistent(bright_lab, tmp_path, electrons):
    verdict = against(bright_lab, tmp_path, CAMERA, electrons=electrons)
    assert verdict.passed and "self-consistent only" in verdict.verdict


def test_other_frames_are_sorted_by_what_they_show(bright_lab, tmp_path):
    rng = np.random.default_rng(1)
    light = {"a": 0, "b": 0, "c": 10, "d": 300}
    for name, level in light.items():
        frame = CAMERA.capture(level * np.outer(np.linspace(0.2, 1.8, 256), np.ones(384)), ISO, rng)
        ss.write_dng(frame, tmp_path / f"{name}.dng")
    ss.write_dng(CAMERA.capture(30 * texture(CAMERA), ISO, rng), tmp_path / "unrelated.dng")
    ss.write_dng(ss.SimulatedCamera(128, 96).capture(0, ISO, rng), tmp_path / "other camera.dng")
    result = run(bright_lab, "verify-kl", "--real", tmp_path)
    assert "unrelated.dng was not compared: no frame that is at least twice" in result.stderr
    assert "other camera.dng was not compared: it is from another camera" in result.stderr
    verdict = run_json(bright_lab, "verify-kl", "--real", tmp_path)
    used = {
        check["kind"]: sorted(check["frames"]) for check in verdict["real"] if check["can_pass"]
    }
    assert used == {"darks": ["a.dng", "b.dng"], "other frames": ["c.dng"]}
    assert verdict["checked_against_real_frames"]


def test_standards_whose_lamp_changed_colour_or_whose_chart_moved_dont_fail(lab, tmp_path):
    shoot_standards(tmp_path, CAMERA, ISO, electrons=(0.15, 150))
    shoot_standards(tmp_path, CAMERA, ISO, electrons=(15,), tint=(1.15, 1, 0.85))
    shoot_standards(tmp_path, CAMERA, ISO, electrons=(40,), moved=100)
    verdict = ss.verify(lab / "dataset", standards=tmp_path)
    assert not standards_in(verdict).terms("failed")
    assert [each.file for each in verdict.unused_frames] == ["0.4/chart.dng"]


def test_a_standard_of_another_camera_is_left_out_and_fails_nothing(lab, tmp_path):
    shoot_standards(tmp_path, replace(CAMERA, seed=1, read_e=2.5), ISO, electrons=(0.5,))
    assert against(lab, tmp_path, CAMERA).checked_against_real_frames


@pytest.mark.parametrize(("gain", "passed"), [(1, True), (1.12, False)])
def test_the_scenes_short_exposures_are_real_frames_too(bright_lab, tmp_path, gain, passed):
    truth, rng = replace(CAMERA, **with_gain(gain)), np.random.default_rng(3)
    for index in range(3):
        light = texture(CAMERA, index)
        ss.write_dng(truth.capture(6000 * light, 100, rng, 10), tmp_path / f"s/long/{index}.dng")
        ss.write_dng(truth.capture(8 * light, ISO, rng, 1), tmp_path / f"s/short/{index}.dng")
    # A short exposure with a wrong ISO tag is left out by generate, and must fail nothing.
    mislabelled = replace(truth.capture(300 * light[::-1], ISO // 4, rng, 1), iso=ISO)
    ss.write_dng(mislabelled, tmp_path / "s/short/00.dng")
    ss.write_dng(truth.capture(6000 * light[::-1], 100, rng, 10), tmp_path / "s/long/00.dng")
    ss.generate(tmp_path / "s", bright_lab / "profile", tmp_path / "made", **SETTINGS)
    verdict = ss.verify(tmp_path / "made")
    assert verdict.passed == verdict.checked_against_real_frames == passed
    assert "short exposures at ISO 1600" in (verdict.covered if passed else verdict.causes)[0]


def test_the_fit_never_sees_the_held_out_windows_of_flats(lab, tmp_path):
    """So twice the noise in them leaves the profile as it was, and fails it."""
    rng, profile = np.random.default_rng(2), ss.load_profile(lab / "profile")
    for path in sorted((lab / "flats").iterdir()):
        frame = ss.read_frame(path)
        mosaic = frame.mosaic.copy()
        for part in (window.cut(mosaic) for window in held_out_windows(profile.camera.whole)):
            sigma = np.sqrt(4 * max(part.mean() - 512, 0))
            part[:] = np.rint(part + rng.normal(0, sigma, part.shape)).clip(0, frame.white_dn)
        ss.write_dng(replace(frame, mosaic=mosaic), tmp_path / "flats" / path.name)
    other = ss.calibrate(lab / "darkframes", tmp_path / "flats", out=tmp_path / "profile")
    assert other.isos == profile.isos
    assert "Failed: in the flats at ISO 1600" in (tmp_path / "profile/report.html").read_text()


def test_the_check_travels_with_the_profile(lab, tmp_path):
    for name in ("profile", "dataset"):
        copy_of(lab / name, tmp_path / name)
    verdict = ss.verify(tmp_path / "dataset")
    assert verdict.checked_against_real_frames and verdict.covered[0].startswith(
        "flats at ISO 1600"
    )


def test_the_reports_answer_first_and_their_plots_can_be_saved(lab, tmp_path):
    against(lab, tmp_path, CAMERA)
    for name in ("dataset", "profile"):
        html = (lab / name / "report.html").read_text()
        first_screen = html.partition("<figure>")[0]
        for words in ("checked against real", "frames have shown", "not covered", "to shoot next"):
            assert words in first_screen
        drawings, tables = (
            [
                base64.b64decode(each)
                for each in re.findall(f'href="data:{kind};base64,([^"]+)', html)
            ]
            for kind in (r"image/svg\+xml", "text/csv")
        )
        assert len(drawings) == len(tables) >= 4
        assert all(ElementTree.fromstring(each).tag.endswith("svg") for each in drawings)
        rows = [row for each in tables for row in csv.DictReader(io.StringIO(each.decode()))]
        curve = [r for r in rows if (r["series"], r["y_label"]) == ("real", "Variance, DN²")]
        signal, variance = np.array([[float(row[key]) for row in curve] for key in "xy"])
        assert np.polyfit(signal, variance, 1)[0] == pytest.approx(4, rel=0.12)  # the true gain


def test_a_bent_curve_shows_in_frames_that_reach_its_bend(lab, tmp_path):
    bent = replace(CAMERA, traits=[traits.BentCurve()])
    assert against(lab, tmp_path / "dim", bent, electrons=(0.15, 4, 40)).passed
    causes = against(lab, tmp_path / "bright", bent, electrons=(250, 700)).causes
    assert re.search(r"gain \d+% lower", causes[0])


@pytest.mark.parametrize(
    ("trait", "iso", "cause"),
    [
        (traits.BlackSawtooth(), 100, "black has drifted"),
        (traits.ThirdStops(), 1000, "digital gain"),
    ],
    ids=repr,
)
def test_darks_show_a_trait_at_the_iso_where_it_matters(tmp_path, trait, iso, cause):
    calibrate(tmp_path, CAMERA, (iso,))
    shoot_scenes(tmp_path / "scenes", CAMERA, iso)
    ss.generate(tmp_path / "scenes", tmp_path / "profile", tmp_path / "made", **SETTINGS)
    shoot_darks(tmp_path / "real", replace(CAMERA, traits=[trait]), (iso,), 2)
    assert cause in ss.verify(tmp_path / "made", real=tmp_path / "real").causes[0]
