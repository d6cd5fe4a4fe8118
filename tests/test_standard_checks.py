"""Standards that contradict each other or the profile: the odd ones go, and a tie is refused."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.chart import chart_reflectance
from sied_synth.simulation.traits import NeighbourClamp
from tests.helpers import SMALL, calibrated, manifest, run, texture

CHART = chart_reflectance(SMALL.width, SMALL.height)
TRUE_SLOPE = SMALL.electrons(CHART, 1, 1, 1).mean()
TWIN, OTHER = replace(SMALL, seed=1), replace(SMALL, seed=2, gain_at_iso_100=0.75)


def standard(lux, label=None, iso=2000, camera=SMALL, **tags):
    return lux, label or lux, iso, camera, tags


def shoot(folder, *standards):
    rng = np.random.default_rng(0)
    for index, (lux, label, iso, camera, tags) in enumerate(standards):
        chart = chart_reflectance(camera.width, camera.height)
        frame = camera.capture(camera.electrons(chart, lux, 1, 2), iso, rng)
        ss.write_dng(replace(frame, **tags), folder / f"{label}/{index}.dng")
    return folder


def retagged(lux, iso, tag):
    return lux, lux, iso, SMALL, {"iso": tag}


GOOD = [standard(0.005), standard(0.5)]
ODD = {
    "label too low": ([*GOOD, standard(0.05, 0.02)], "2.5 times the light"),
    "label too high": ([*GOOD, standard(0.05, 0.075)], "0.67 times the light"),
    "a dark": ([*GOOD, standard(0, 0.05)], "times the light"),
    "exposure time": ([*GOOD, standard(0.05, exposure_s=0.5)], "2 times the light"),
    "one frame of a folder": ([standard(0.5), standard(0.5), standard(1, 0.5)], "2 times"),
    "ISO, against one other": ([standard(0.5), retagged(0.05, 400, 1600)], "ISO tag is wrong"),
    "ISO, by a stop": ([*GOOD, retagged(0.05, 4000, 2000)], "ISO tag is wrong"),
    "ISO, too dim for the line": ([*GOOD, retagged(1e-4, 6400, 2000)], "ISO tag is wrong"),
    "another camera": ([standard(0.5), standard(0.05, camera=OTHER)], "camera"),
    "the same model": ([*GOOD, standard(0.05, camera=TWIN)], "another camera"),
    "another size": ([*GOOD, standard(0.05, camera=replace(SMALL, width=300))], "another camera"),
}


@pytest.mark.parametrize("name", ODD)
def test_the_odd_standard_is_named_and_left_out(studio, tmp_path, name):
    standards, words = ODD[name]
    line = ss.light_line(studio / "profile", shoot(tmp_path, *standards))
    (left_out,) = line.left_out
    assert left_out.file.endswith(f"/{len(standards) - 1}.dng") and words in left_out.reason
    assert line.slope == pytest.approx(TRUE_SLOPE, rel=0.02)


def test_a_mislabelled_folder_has_one_vote_however_many_frames_it_holds(studio, tmp_path):
    line = ss.light_line(studio / "profile", shoot(tmp_path, *GOOD, *4 * [standard(0.05, 0.1)]))
    assert {each.file[:4] for each in line.left_out} == {"0.1/"} and len(line.points) == 2


REFUSED = {
    "another black": ([standard(lux + 0.1, lux) for lux in (0.005, 0.05, 0.5)], "if black were"),
    "one against one": ([standard(0.005), standard(0.05, 0.02)], "no majority"),
    "a third too dim": ([standard(1e-5), standard(0.005), standard(0.05, 0.02)], "no majority"),
    "three lines": ([standard(0.05), standard(0.2, 0.1), standard(1, 0.2)], "no majority"),
    "all at a wrong ISO": ([retagged(0.005, 800, 400), retagged(0.5, 800, 400)], "ISO tag"),
    "all of another camera": ([standard(lux, camera=OTHER) for lux in (0.005, 0.05)], "camera"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_without_a_majority_the_standards_are_refused(studio, tmp_path, name):
    standards, words = REFUSED[name]
    with pytest.raises(ss.InputError, match=words):
        ss.light_line(studio / "profile", shoot(tmp_path, *standards))


def test_clamped_standards_are_left_for_verification_to_name(studio, tmp_path):
    clamping = replace(SMALL, traits=[NeighbourClamp()])
    shoot(tmp_path, *(standard(lux, camera=clamping) for lux in (0.02, 0.05)))
    assert ss.light_line(studio / "profile", tmp_path).left_out == []


def test_generate_names_what_it_does_not_use(workspace):
    shutil.rmtree(workspace / "standards")
    shoot(workspace / "standards", *GOOD, standard(0.05, 0.02), standard(0.05, ".05"))
    (workspace / "standards/notes.txt").touch()
    told = run(workspace, "generate", "--lux", "0.01-0.1", "--no-eta").stderr
    assert "Left out the standard 0.02/2.dng" in told and "notes.txt" in told
    assert "measured on 3 standards" in told
    assert "0.02/2.dng" in (workspace / "dataset/report.html").read_text()
    for sample in manifest(workspace / "dataset"):
        assert sample["electrons"] == pytest.approx(TRUE_SLOPE * sample["lux"] / 4, rel=0.03)


@pytest.mark.parametrize("name", ["canon", "nikon", "sony", "phone", "cooled-ccd"])
def test_no_good_standard_is_left_out(tmp_path, name):
    camera, rng = ss.SimulatedCamera.named(name, width=256, height=192), np.random.default_rng(1)
    isos = camera.plan.isos[:1] + camera.plan.isos[-1:]
    profile = calibrated(tmp_path, camera, sorted(set(isos)), 4)
    for iso in isos:
        for electrons in (0.1, 3, 20):
            frame = camera.capture(electrons * texture(camera), iso, rng)
            ss.write_dng(frame, tmp_path / f"standards/{electrons}/{iso}.dng")
    assert ss.light_line(profile, tmp_path / "standards").left_out == []
