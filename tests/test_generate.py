"""What `generate` writes."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rawpy

import sied_synth as ss
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.chart import chart_reflectance
from sied_synth.sensor.image import SensorImage
from sied_synth.synthesis.alignment import search_eta
from sied_synth.synthesis.chart import StandardChart
from sied_synth.synthesis.histogram import TILES
from sied_synth.synthesis.sample import Recipe, synthesise
from sied_synth.synthesis.source import Source
from sied_synth.synthesis.standards import load_standards
from tests.helpers import SMALL, contents, files_in, manifest, run, run_json

CHART = chart_reflectance(SMALL.width, SMALL.height)


def test_the_demo(tmp_path):
    assert "Passed" in run(tmp_path, "demo").stdout
    folder = tmp_path / "sied-demo"
    run(folder, "generate", "--crops-per-scene", 10, "--crop", "640x480", "--out", "more")
    samples = manifest(folder / "dataset") + manifest(folder / "more")
    print("on the edge:", sum(s["eta_on_edge"] for s in samples), "of", len(samples))
    assert np.mean([sample["eta_on_edge"] for sample in samples]) < 0.02
    assert np.mean([sample["eta"] != 0 for sample in samples]) > 0.1
    for sample in samples:
        low, high = map(float, sample["band"].split("-"))
        assert low <= sample["lux"] <= high
        assert sample["lux"] == pytest.approx(
            sample["lux_target"] * (1 + sample["eta"] / sample["ratio"])
        )
        assert not 1600 < sample["iso"] < 2000 and sample["iso"] <= (
            25_600 if high == 0.001 else 20_000
        )
    page = (folder / "dataset/report.html").read_text()
    assert "Passed" in page and page.count('src="data:') == page.count("src=") > 18


def test_files_agree_with_the_manifest_and_with_the_simulated_light(studio):
    true_e_per_lux = SMALL.electrons(CHART, 1, 1, 2).mean()
    for sample in manifest(studio / "dataset"):
        with rawpy.imread(str(studio / "dataset" / sample["low"])) as raw:
            assert (raw.other.iso_speed, raw.other.shutter_speed) == (sample["iso"], 1)
            level = (raw.raw_image_visible - SMALL.dark_level_dn(sample["iso"])).mean()
        electrons = level / SMALL.gain_dn_per_e(sample["iso"])
        assert electrons == pytest.approx(sample["lux"] * true_e_per_lux, rel=0.04, abs=0.06)
    assert len(list((studio / "dataset/reference").iterdir())) == 6
    for path in (*files_in(studio / "dataset").values(), *files_in(studio / "profile").values()):
        data = path.read_bytes()
        assert str(studio).encode() not in data


def test_a_scenes_crops_share_a_split_and_show_their_place(workspace):
    run(
        workspace,
        "generate",
        "--crop",
        "101x9999",
        "--crops-per-scene",
        3,
        "--test-fraction",
        0.5,
        "--no-eta",
    )
    samples = manifest(workspace / "dataset")
    splits = {(sample["scene"], sample["split"]) for sample in samples}
    assert sorted(split for _, split in splits) == ["test"] * 3 + ["train"] * 3
    assert len({sample["id"] for sample in samples}) == 54 and not any(s["eta"] for s in samples)
    for sample in samples[::9]:
        x, y, width, height = sample["crop"]
        whole = ss.read_frame(workspace / f"scenes/long/{sample['scene']}.dng")
        part = ss.read_frame(workspace / "dataset" / sample["reference_raw"])
        assert (width, height, part.origin) == (101, 264, (x, y))
        assert (part.mosaic == whole.mosaic[:, x : x + width]).all()


@pytest.mark.parametrize("planted", [1.4, 1 / 1.4, 1.0])
@pytest.mark.parametrize("lux", [0.003, 0.03])
def test_eta_recovers_a_planted_error(studio, lux, planted):
    profile = ss.load_profile(studio / "profile")
    standards, target = load_standards(studio / "standards", profile), profile.sensor.state_at(6400)
    chart = StandardChart(profile.sensor, standards, None, "calibrated")
    frame = SMALL.capture(SMALL.electrons(CHART, 10, 1, 2), 100, np.random.default_rng(0))
    source = Source(SensorImage.of(frame, profile.sensor.state_of(frame)))
    expo_dn = SMALL.electrons(CHART, lux, 1, 2).mean() * target.gain_dn_per_e
    ratio = planted * expo_dn / source.image.expo_dn

    def trial(factor):
        sample = synthesise(Recipe(target, ratio * factor, 2), source.subsample(TILES))
        return chart.histogram_of(sample.image, target, expo_dn)

    found = search_eta(trial, chart.histogram(target, expo_dn, 1), np.inf)
    assert found.factor * planted == pytest.approx(1, abs=0.05)
    assert planted != 1 or found.factor == 1


def test_modelled_lux_follows_iso_12232(workspace):
    shutil.rmtree(workspace / "standards")
    run(
        workspace,
        "generate",
        "--lux",
        "0.01",
        "--shutter",
        "1/2",
        "--f-number",
        "f/1.4",
        "--iso",
        400,
        "--no-eta",
    )
    sample = manifest(workspace / "dataset")[0]
    green_dn = 0.65 * 0.18 * 0.01 * 0.5 * 400 / (78 * np.pi * 1.4**2) * (16383 - 512)
    chart = SMALL.electrons(CHART, 1, 1, 1)
    level_dn = sample["electrons"] * sample["gain_dn_per_e"]
    assert level_dn == pytest.approx(green_dn * chart.mean() / chart[0::2, 1::2].mean(), rel=0.02)
    assert sample["lux_basis"] == "modelled"


def test_one_bright_standard_anchors_every_band(workspace):
    shutil.rmtree(workspace / "standards")
    frame = SMALL.capture(SMALL.electrons(CHART, 50, 0.1, 4), 400, np.random.default_rng(0), 0.1, 4)
    ss.write_dng(frame, workspace / "standards/25-100 lux/chart.dng")
    run(workspace, "generate")
    for sample in manifest(workspace / "dataset"):
        assert sample["lux_basis"] == "extrapolated"
        assert sample["electrons"] == pytest.approx(
            SMALL.electrons(CHART, sample["lux"], 1, 2).mean(), rel=0.02
        )


def test_one_dim_standard_serves_brighter_bands(workspace):
    for lux in ("0.05", "0.0005"):
        shutil.rmtree(workspace / "standards" / lux)
    run(workspace, "generate")
    verdict = run_json(workspace, "verify-kl")
    assert verdict["passed"] and "standards" not in {check["kind"] for check in verdict["real"]}


def test_equivalent_iso_holds_the_level_in_dn(workspace):
    run(workspace, "generate", "--lux", "0.01", "--equivalent-iso", 1600, "--no-eta")
    samples = manifest(workspace / "dataset")
    assert len({sample["iso"] for sample in samples}) > 3
    for sample in samples:
        assert sample["electrons"] * sample["gain_dn_per_e"] == pytest.approx(
            4 * SMALL.electrons(CHART, 0.01, 1, 2).mean(), rel=0.03
        )
        assert sample["exposure_s"] == pytest.approx(1600 / sample["iso"], rel=0.02)
    run(workspace, "verify-kl")


def test_the_short_exposure_is_used_only_where_it_qualifies(workspace):
    run(workspace, "generate", "--electrons", "0.1", "--electrons", "80", "--iso", 6400, "--no-eta")
    sources = {(s["band"], s["source"]) for s in manifest(workspace / "dataset")}
    assert sources == {("0.1-0.1", "short"), ("80-80", "long")}
    told = run(
        workspace,
        "generate",
        "--electrons",
        "90",
        "--iso",
        6400,
        "--source",
        "short",
        "--out",
        "b",
        code=1,
    )
    assert "too dim or noisy" in told.stderr and "is empty" in told.stderr


@pytest.mark.parametrize("cfa", ["mono", cfa_name(XTRANS)], ids=["mono", "x-trans"])
def test_other_mosaics_go_through_the_three_lines(tmp_path, cfa):
    ss.simulate(
        tmp_path, camera=replace(SMALL, cfa=cfa, width=482, height=334), isos=(100, 6400), darks=3
    )
    entry = run_json(tmp_path, "calibrate")["isos"][0]
    assert entry["gain_dn_per_e"] == pytest.approx(0.25, rel=0.01)
    run(tmp_path, "generate", "--crop", "400x301")
    bands = run_json(tmp_path, "verify-kl")["bands"]
    assert set(bands[0]["checks"].values()) == {"passed"}


def test_a_sensor_described_by_gain_db(tmp_path):
    ss.simulate(tmp_path, camera=SMALL, isos=(100,), darks=3)
    shutil.rmtree(tmp_path / "standards")
    for path in list(tmp_path.rglob("*.dng")):
        np.save(path.with_suffix(".npy"), ss.read_frame(path).mosaic)
        path.unlink()
    (tmp_path / "darkframes/ISO100").rename(tmp_path / "darkframes/0dB")
    (tmp_path / "flats/ISO100").rename(tmp_path / "flats/0dB")
    (tmp_path / "sensor.toml").write_text('cfa = "RGGB"\nbit_depth = 14\ngain_db = 0')
    run(tmp_path, "calibrate")
    assert "--electrons" in run(tmp_path, "generate", code=1).stderr
    run(tmp_path, "generate", "--electrons", "2-20")
    assert all(
        2 <= s["electrons"] <= 20 and s["lux"] is None for s in manifest(tmp_path / "dataset")
    )
    run(tmp_path, "verify-kl")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--lux", "0.001-0.0001"], 2, "reversed"),
        (["--lux", "0,001-0,01"], 2, "decimal points"),
        (["--lux", "1", "--electrons", "1"], 2, "not both"),
        (["--shard", "3/3"], 2, "from 0"),
        (["--iso", "50000"], 1, "doesn't cover ISO 50000"),
        (["--iso", "1800"], 1, "supports ISO 100-1600, 2000-6400"),
        (["--scenes", "profile/../empty"], 1, "holds no scenes"),
        (["--profile", "scenes"], 1, "no profile at scenes"),
        (["--layout", "sied"], 1, "at least 3840x2160"),
        (["--out", "profile"], 1, "in the way"),
    ],
)
def test_bad_requests_get_one_message_and_change_nothing(workspace, arguments, code, message):
    (workspace / "empty").mkdir()
    before = contents(workspace)
    result = run(workspace, "generate", "--overwrite", *arguments, code=code)
    assert message in result.stderr.splitlines()[-1]
    assert contents(workspace) == before


def test_names_stay_text_in_the_reports(workspace):
    name = "<img src=x onerror=f()>[red]"
    for role in ("long", "short"):
        (workspace / f"scenes/{role}/astronaut.dng").rename(workspace / f"scenes/{role}/{name}.dng")
    for path in (workspace / "darkframes").rglob("*.dng"):
        ss.write_dng(replace(ss.read_frame(path), camera="<script>f()</script>"), path)
    run(workspace, "calibrate", "--overwrite")
    assert name in run(workspace, "generate").stderr
    for folder in ("profile", "dataset"):
        page = (workspace / folder / "report.html").read_text()
        assert "&lt;script&gt;" in page and "<script" not in page and "<img src=x" not in page
    assert json.loads((workspace / "dataset/dataset.json").read_text())["scenes"][name]
    assert (
        cv2.imread(str(workspace / "dataset" / manifest(workspace / "dataset")[0]["reference"]))
        is not None
    )
