"""Real sensor files: a Basler CCD (EMVA 1288 reference set 001) and a Sony IMX296."""

import csv
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image

import sied_synth as ss
from tests.helpers import calibrated, copy_of, manifest, real_data, run, run_json

PHOTONS = {"000": 120, "001": 961, "004": 3546, "010": 8716}


@pytest.fixture(scope="module")
def basler(tmp_path_factory):
    folder = copy_of(real_data("basler-ccd"), tmp_path_factory.mktemp("basler"))
    for path in sorted((folder / "flats").iterdir()):
        step = path.name[4:7]
        place = f"standards/{PHOTONS[step] / 100_000}" if step in PHOTONS else "scenes"
        if step <= "034":
            (folder / place).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / place)
    run(folder, "calibrate", "--darkframes", "darkframes/")
    return folder


@pytest.fixture(scope="module")
def imx296(tmp_path_factory):
    folder = copy_of(real_data("imx296"), tmp_path_factory.mktemp("imx296"))
    run(folder, "calibrate", "--darkframes", "darkframes/")
    return folder


@pytest.mark.parametrize("sensor", ["basler", "imx296"])
def test_the_three_lines(request, sensor):
    folder = request.getfixturevalue(sensor)
    told = run(folder, "generate", "--lux", "0.0001-0.001").stderr
    verdict = run_json(folder, "verify-kl")
    samples = manifest(folder / "dataset")
    assert {sample["split"] for sample in samples} == {"train", "test"}
    for sample in samples:
        with rawpy.imread(str(folder / "dataset" / sample["low"])) as raw:
            assert raw.other.iso_speed == 100
            assert raw.postprocess().shape[:2] == tuple(sample["crop"][:1:-1])
    if sensor == "basler":
        assert verdict["verdict"].startswith("Passed: checked against real frames at ISO 100")
        assert verdict["bands"][0]["kl_same_scene"] <= 0.005
    else:
        assert "self-consistent only" in verdict["verdict"]
        assert "lamp: skipped, because its mean is mostly saturated" in told
        assert {sample["lux_basis"] for sample in samples} == {"modelled"}


def test_published_values_on_the_basler(basler):
    profile = ss.load_profile(basler / "profile")
    assert profile.isos[0].gain_dn_per_e == pytest.approx(0.2808, rel=0.01)
    assert profile.isos[0].read_sigma_dn == pytest.approx(3.073, rel=0.01)
    assert profile.isos[0].black_dn == pytest.approx([14.73], abs=0.01)
    assert {each.file[6:13] for each in profile.document.left_out} == {"step040", "step046"}


def test_measured_values_on_the_imx296(imx296, tmp_path):
    profile = ss.load_profile(imx296 / "profile")
    assert profile.isos[0].gain_dn_per_e == pytest.approx(0.093, rel=0.03)
    assert not profile.document.left_out
    from_scenes = ss.calibrate(imx296 / "darkframes", scenes=imx296 / "scenes", out=tmp_path)
    assert from_scenes.isos[0].gain_dn_per_e == pytest.approx(0.093, rel=0.1)


@pytest.mark.parametrize(
    ("sensor", "bright", "dim"),
    [
        ("basler", "step034_{}.png", "step000_{}.png"),
        ("basler", "step016_{}.png", "step001_{}.png"),
        ("basler", "step001_{}.png", "step000_{}.png"),
        ("basler", "step010_{}.png", "step004_{}.png"),
        ("imx296", "bright_{}.dng", "dim_{}.dng"),
    ],
)
def test_a_darkened_frame_has_a_real_frames_mean_and_variance(request, sensor, bright, dim):
    folder = request.getfixturevalue(sensor)
    profile = ss.load_profile(folder / "profile")
    black = np.mean(profile.isos[0].black_dn)
    sources, real = (
        [ss.read_frame(folder / "flats" / n.format(i)) for i in (1, 2)] for n in (bright, dim)
    )

    def level(frames):
        return np.mean([frame.mosaic for frame in frames]) - black

    def variance(frames):
        return (frames[0].mosaic - frames[1].mosaic.astype(float)).var() / 2

    made = [ss.darken(f, profile, level(real) / level([f]), seed=i) for i, f in enumerate(sources)]
    print(f"mean {level(made) / level(real):.4f}, variance {variance(made) / variance(real):.4f}")
    assert level(made) == pytest.approx(level(real), rel=0.02)
    assert variance(made) == pytest.approx(variance(real), rel=0.05)


@pytest.mark.parametrize("sensor", ["basler", "imx296"])
def test_synthetic_darks_are_as_near_as_real_ones(request, sensor):
    scores = ss.load_profile(request.getfixturevalue(sensor) / "profile").isos[0].realism
    print(scores)
    for other in ("real", "poisson-gaussian", "eld"):
        assert scores["calibrated"].kl <= scores[other].kl + 0.002


@dataclass(frozen=True)
class TabulatedCamera(ss.SimulatedCamera):
    table: dict = None

    def gain_dn_per_e(self, iso):
        return self.table[iso]["gain_dn_per_e"]

    def pixel_sigma_dn(self, iso):
        return self.table[iso]["gaussian_sigma_dn"]

    def row_sigma_dn(self, iso):
        return self.table[iso]["row_sigma_dn"]


def test_the_sony_a7s2s_switch_is_found_and_isos_between_are_served(tmp_path):
    with real_data("sony-a7s2-parameters.csv").open() as file:
        table = {int(r["iso"]): {k: float(v) for k, v in r.items()} for r in csv.DictReader(file)}
    camera = TabulatedCamera(width=256, height=1024, table=table)
    profile = calibrated(tmp_path, camera, (100, 400, 1600, 2000, 3200, 12800), 4)
    assert [(g.below, g.above, g.switch_found) for g in profile.document.closed_gaps] == [
        (1600, 2000, True)
    ]
    source = camera.capture(5000.0, 100, np.random.default_rng(0))
    for iso in (200, 800, 2500):  # the table is itself uneven by more than 5% at some others
        a, b = (ss.darken(source, profile, 0, iso, seed=s).mosaic.astype(float) for s in (0, 1))
        assert (a - b).var() / 2 == pytest.approx(camera.read_sigma_dn(iso) ** 2, rel=0.05)


def test_a_saturated_frame_is_skipped_as_a_scene_and_as_a_flat(imx296, tmp_path):
    for name in ("scenes", "flats"):
        shutil.copy(
            real_data("files/imx296-saturated.dng"), copy_of(imx296 / name, tmp_path / name)
        )
    told = run(tmp_path, "calibrate", "--darkframes", imx296 / "darkframes").stderr
    assert "imx296-saturated.dng: it is saturated" in told
    told = run(tmp_path, "generate", "--lux", "0.01-0.1").stderr
    assert "imx296-saturated: skipped, because its mean is mostly saturated" in told


def test_a_chart_without_iso_renders_as_libraw_does():
    path = real_data("files/canon-no-iso.dng")
    frame = ss.read_frame(path)
    assert (frame.iso, frame.exposure_s, frame.f_number) == (None, None, None)
    with pytest.raises(ss.InputError, match=r"ISO6400.*sensor\.toml"):
        frame.need_iso()
    with rawpy.imread(str(path)) as raw:
        theirs = raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, adjust_maximum_thr=0, gamma=(2.4, 12.92)
        )
    assert ss.render(frame).mean(axis=(0, 1)) == pytest.approx(theirs.mean(axis=(0, 1)), abs=1.5)


def test_a_demosaiced_dng_is_refused(tmp_path):
    refusal = run(tmp_path, "inspect", real_data("files/linear-no-mosaic.dng"), code=1).stderr
    assert "linear-no-mosaic.dng holds no mosaic" in refusal


def test_an_interleaved_jpeg_xl_dng_shows_what_its_preview_shows():
    frame = ss.read_frame(path := real_data("files/sony-lossy.dng"))
    assert (frame.sensor, frame.iso) == ("6048x4024 RGGB", 125)
    assert frame.mosaic.mean() == pytest.approx(1154, abs=0.5)
    theirs = tifffile.imread(path, key=0)
    ours = np.asarray(Image.fromarray(ss.render(frame)).resize(theirs.shape[1::-1]))
    # The preview has a tone curve and lens corrections, so the two agree only in their shapes.
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def test_dumps_are_read_by_sensor_toml_and_the_clipped_dark_is_caught(tmp_path):
    folder = copy_of(real_data("files/dumps-12bit"), tmp_path / "darkframes")
    assert ss.read_frame(folder / "chart.raw").sensor == "1920x1080 BGGR"
    (folder / "chart.raw").unlink()
    assert "it is clipped: 32% of its pixels sit at 0" in run(tmp_path, "calibrate", code=1).stderr


def test_four_bayer_orders_give_one_picture():
    pictures = []
    for order in ("rggb", "bggr", "grbg", "gbrg"):
        frame = ss.read_frame(real_data(f"files/dumps-four-patterns/{order}/scene.raw"))
        means = {frame.cfa[y][x]: frame.mosaic[y::2, x::2].mean() for y, x in np.ndindex(2, 2)}
        assert [means[colour] for colour in "RGB"] == pytest.approx([2140, 1740, 1153], rel=0.01)
        pictures.append(ss.render(frame).mean(axis=(0, 1)))
    assert np.ptp(pictures, axis=0).max() < 0.5 < np.ptp(pictures[0])
