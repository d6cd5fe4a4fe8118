"""`generate` leaves out a scene whose noise or black is not the profile's, and no other."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.dataset.cross_checks import cross_check
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.scenes import Scene
from sied_synth.frames.screening import screen_scene
from sied_synth.frames.window import Window
from sied_synth.sensor.documents import Camera
from sied_synth.sensor.image import SensorImage
from sied_synth.sensor.model import SensorModel, with_measured_black
from sied_synth.simulation.named import NAMED_CAMERAS
from sied_synth.simulation.workspace import bundled_photos, photo_reflectance
from tests.helpers import SMALL, full_well_e, manifest, real_data, run, run_json, texture

ONE_BAND = "generate", "--lux", "0.001-0.01", "--no-eta"


def disagreement(model, long, short=None):
    image = SensorImage.of(long, model.state_of(long))
    scene, box = Scene("a", long.name), image.usable_box()
    measured = with_measured_black(long, image.sensor)
    screening = screen_scene(scene, measured, short, image.sensor.saturation_dn, box)
    return screening.first("black", "shifted", "different") or cross_check(model, long, short, box)


def with_gain(model, factor):
    states = [replace(each, gain_dn_per_e=each.gain_dn_per_e * factor) for each in model.calibrated]
    return replace(model, calibrated=states)


def defocused(camera, seed):
    return cv2.GaussianBlur(texture(camera, seed), (0, 0), 10)


def shoot(camera, light, seed, iso=100):
    rng, electrons = np.random.default_rng(seed), 0.11 * full_well_e(camera, iso) * light
    return camera.capture(electrons, iso, rng, 0.1), camera.capture(electrons / 50, iso, rng, 0.002)


@pytest.fixture(scope="module")
def model(studio):
    return ss.load_profile(studio / "profile").sensor


@pytest.mark.parametrize("factor", [1 / 3, 1 / 2, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_another_camera_of_the_same_size_is_given_away_by_its_noise(model, factor, seed):
    other = replace(SMALL, gain_at_iso_100=factor * SMALL.gain_at_iso_100)
    found = disagreement(model, *shoot(other, texture(SMALL, seed), seed))
    assert "--foreign-scenes" in found.text and not found.short_only


@pytest.mark.parametrize(("true_iso", "stated_iso"), [(400, 100), (100, 400), (1600, 400)])
def test_a_wrong_iso_tag_shows_in_a_smooth_lone_frame(model, true_iso, stated_iso):
    long, _ = shoot(SMALL, defocused(SMALL, 1), 1, true_iso)
    assert disagreement(model, long) is None
    assert "ISO tag is wrong" in disagreement(model, replace(long, iso=stated_iso)).text


def raised(frame, by_dn, where=np.s_[:]):
    mosaic = frame.mosaic.astype(int)
    mosaic[where] += by_dn
    return replace(frame, mosaic=mosaic.clip(0, frame.white_dn))


def test_a_black_that_is_not_the_profiles(model):
    long, short = shoot(SMALL, texture(SMALL), 0)
    found = disagreement(model, long, raised(short, 8, np.s_[::2, ::2]))
    assert "+8 DN from the profile's in red" in found.text and found.short_only
    found = disagreement(model, raised(long, 100), raised(short, 100))
    assert "black" in found.text and not found.short_only
    assert "states a black of 1024" in disagreement(model, replace(long, black_dn=1024)).text
    shadowed, _ = shoot(SMALL, texture(SMALL) * (np.arange(384) > 60), 0)
    found = disagreement(model, raised(shadowed, -64, np.s_[1::2, 1::2]))
    assert "under the profile's black in blue" in found.text


def test_a_reference_that_averages_many_frames_is_vouched_for_by_its_short_exposure(model):
    shots = [shoot(SMALL, defocused(SMALL, 1), seed) for seed in range(6)]
    mean = np.rint(np.mean([long.mosaic for long, _ in shots], axis=0))
    assert disagreement(model, replace(shots[0][0], mosaic=mean), shots[0][1]) is None


def test_generate_leaves_out_the_odd_scene_and_refuses_where_all_are_odd(workspace):
    def mislabel(pattern):
        for path in (workspace / "scenes").glob(pattern):
            ss.write_dng(replace(ss.read_frame(path), iso=400), path)

    mislabel("*/coffee.dng")
    notes = run_json(workspace, *ONE_BAND)["notes"]
    assert any(note.startswith("coffee: skipped") and "ISO tag" in note for note in notes)
    assert len({sample["scene"] for sample in manifest(workspace / "dataset")} - {"coffee"}) == 5
    assert len(manifest(workspace / "dataset")) == 5
    mislabel("*/*.dng")
    told = run(workspace, *ONE_BAND, "--out", "other", code=1).stderr
    assert "fits the profile" in told and "--foreign-scenes" in told
    assert not (workspace / "other").exists()


@pytest.mark.parametrize("name", NAMED_CAMERAS)
def test_no_good_scene_is_left_out_even_where_the_gain_is_a_quarter_off(name, tmp_path):
    camera = ss.SimulatedCamera.named(name, width=288, height=192)
    isos, celsius = camera.plan.isos[:2], camera.plan.temperatures_c[0]
    ss.simulate(tmp_path, camera=camera, isos=isos, darks=3)
    model = ss.calibrate(tmp_path / "darkframes", tmp_path / "flats", out=tmp_path / "p").sensor
    rng, smooth = np.random.default_rng(0), defocused(camera, 0)
    lights = [camera.electrons(photo_reflectance(p, camera), 1, 1, 1) for p in bundled_photos()]
    lights += [texture(camera), smooth, np.ones_like(smooth)]
    lights += [smooth * rng.uniform(1 - grain, 1 + grain, smooth.shape) for grain in (0.03, 0.7)]
    for light in lights:
        iso, level, seconds = int(rng.choice(isos)), rng.choice([0.02, 0.11]), rng.choice([0.1, 10])
        electrons = level * full_well_e(camera, iso) * light / light.mean()
        long, short = (
            camera.capture(electrons * share, iso, rng, seconds * share, temperature_c=celsius)
            for share in (1, 0.02)
        )
        rendered = camera.levels(iso).black_dn + electrons * camera.gain_dn_per_e(iso)
        noiseless = replace(long, mosaic=np.rint(rendered).clip(0, long.white_dn))
        for factor in (0.75, 1.25):
            for exposures in ((long, short), (long,), (noiseless,)):
                assert disagreement(with_gain(model, factor), *exposures) is None


@pytest.mark.parametrize("sensor", ["imx296", "basler-ccd", "cmos-8-bit", "sbig-ccd"])
def test_no_real_frame_is_left_out(sensor, tmp_path):
    folder = real_data(sensor)
    model = ss.calibrate(folder / "darkframes", folder / "flats", out=tmp_path).sensor
    frames = [ss.read_frame(path) for path in sorted(folder.glob("[fs]*/*.[dpf][ni][gt]*"))]
    assert frames
    for frame in frames:
        for factor in (0.75, 1, 1.25):
            assert disagreement(with_gain(model, factor), frame) is None, frame.name


@pytest.mark.parametrize("side", [32, 48, 300])
def test_x_trans_frames_of_any_size(model, side):
    camera = replace(SMALL, cfa=cfa_name(XTRANS), width=side, height=side)
    fields = model.camera.model_dump() | {"cfa": camera.cfa, "width": side, "height": side}
    state = model.calibrated[0].uniform().on_plain_black(np.full((6, 6), 512.0))
    state = replace(state, camera=Camera(**fields), usable_area=Window(0, 0, side, side, 6))
    own, light = SensorModel([state]), defocused(camera, 0)
    assert disagreement(own, *shoot(camera, light, 0)) is None
    other = replace(camera, gain_at_iso_100=3 * camera.gain_at_iso_100)
    assert bool(disagreement(own, *shoot(other, light, 0))) == (
        side == 300
    )  # small ones can't tell
