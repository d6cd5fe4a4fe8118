"""`evaluate --raw`, against closed forms, scikit-image, and the layouts of SID and ELD."""

import csv
import dataclasses
import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

pytest.importorskip("torch")

import sied_synth as ss
from sied_synth.report.page import Table
from sied_synth.restoration.scoring.pairs import open_raw_pairs
from sied_synth.restoration.scoring.predictions import read_mosaic
from sied_synth.restoration.scoring.tables import as_latex, as_markdown
from tests.helpers import TINY, manifest, run, run_json, texture

RNG = np.random.default_rng
MANUAL = Path(__file__).parents[1] / "docs/experiments.md"


def shot(scene, seconds, iso=100, camera=TINY, long_s=10.0, mean_e=8000):
    light = mean_e * texture(camera, scene) * seconds / long_s
    return camera.capture(light, iso, RNG([scene, iso, round(seconds * 1e4)]), seconds)


def unit(frame):
    """Black at 0 and white at 1."""
    black = frame.black_dn.mean()
    return ((frame.mosaic - black) / (frame.white_dn - black)).clip(0, 1)


def planes(mosaic, period=2):
    return np.dstack([mosaic[y::period, x::period] for y, x in np.ndindex(period, period)])


def predict(path, values, like, black=1000, white=61000, **tags):
    """With levels that are not the camera's."""
    mosaic = np.rint(black + values * (white - black)).clip(0, 65535)
    ss.write_dng(replace(like, mosaic=mosaic, black_dn=black, white_dn=white, **tags), path)


def one_pair(folder, camera=TINY, **options):
    long, short = (shot(0, seconds, camera=camera, **options) for seconds in (10, 0.1))
    ss.write_dng(long, folder / "pairs/long/a.dng")
    ss.write_dng(short, folder / "pairs/short/a.dng")
    return long, short


def scored(folder, source="pairs", **options):
    return ss.evaluate(folder / source, predictions=folder / "mine", raw=True, **options)


def test_a_known_error_gets_its_closed_form_psnr(tmp_path):
    long, _ = one_pair(tmp_path)
    predict(tmp_path / "mine/a.dng", unit(long) + 0.01, long)
    assert scored(tmp_path).pictures[0].psnr == pytest.approx(40, abs=0.001)
    predict(tmp_path / "mine/a.dng", 0.8 * unit(long), long)
    (picture,) = scored(tmp_path).pictures
    assert picture.psnr == pytest.approx(-10 * np.log10(np.mean((0.2 * unit(long)) ** 2)), abs=1e-3)
    assert picture.psnr_scaled > 90 and picture.ssim_scaled == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("cfa", "centre"),
    [
        ("GBRG", None),
        ("RGGB", 21),
        ("mono", None),
        ("GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG", None),
    ],
)
def test_both_scores_agree_with_scikit_image_on_the_planes(tmp_path, cfa, centre):
    long, _ = one_pair(tmp_path, replace(TINY, cfa=cfa, width=126), mean_e=25_000)
    assert 0.01 < (unit(long) == 1).mean() < 0.2  # so the factor's mask matters
    values = 0.85 * unit(long) ** 0.8 + RNG(1).normal(0, 0.03, long.mosaic.shape)
    predict(tmp_path / "mine/a.dng", values, long, black=9000)
    (picture,) = scored(tmp_path, centre=centre).pictures
    true, ours = (planes(each, long.period) for each in (unit(long), values.clip(0, 1)))
    if centre:
        true, ours = (each[14:35, 21:42] for each in (true, ours))
    factor = np.linalg.lstsq(ours[true < 1][:, None], true[true < 1])[0]
    for result, psnr, ssim in (
        (ours, picture.psnr, picture.ssim),
        ((factor * ours).clip(0, 1), picture.psnr_scaled, picture.ssim_scaled),
    ):
        assert psnr == pytest.approx(peak_signal_noise_ratio(true, result, data_range=1), abs=1e-3)
        expected = structural_similarity(true, result, data_range=1, channel_axis=2)
        assert ssim == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("gain", "tags"),
    [
        (1, {"exposure_s": 10}),
        (1 / 100, {}),
        (32 / 100, {"iso": 3200}),
        (1, {"iso": None, "exposure_s": None}),
        (1 / 100, {"iso": None, "exposure_s": None}),
    ],
)
def test_a_prediction_is_at_the_exposure_that_it_states(tmp_path, gain, tags):
    long, short = one_pair(tmp_path)
    predict(tmp_path / "mine/a.dng", (unit(long) + 0.02) * gain, short, **tags)
    assert scored(tmp_path).pictures[0].psnr == pytest.approx(-20 * np.log10(0.02), abs=0.02)


def test_a_stated_exposure_is_believed_and_an_odd_one_is_named(tmp_path):
    long, short = one_pair(tmp_path)
    predict(tmp_path / "mine/a.dng", unit(long), short)
    said = run(tmp_path, "evaluate", "pairs", "--raw", "--predictions", "mine").stderr
    assert "100 times as bright" in said and scored(tmp_path).pictures[0].psnr < 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.crop(0, 0, 64, 64), "is 64x64, and its dark frame 128x96"),
        (lambda frame: replace(frame, cfa="BGGR"), "has the CFA BGGR"),
    ],
)
def test_a_prediction_that_does_not_fit_is_refused(tmp_path, change, message):
    ss.write_dng(change(one_pair(tmp_path)[0]), tmp_path / "mine/a.dng")
    with pytest.raises(ss.InputError, match=message):
        scored(tmp_path)


@pytest.fixture
def sid(tmp_path):
    """As SID is downloaded. The second test scene's short exposure shows another scene."""
    lines = {"train": [], "test": []}
    for number, (scene, shorts) in enumerate(
        {
            "00001": ["00_0.1"],
            "10003": ["00_0.1", "01_0.1", "00_0.04", "00_0.033"],
            "10006": ["00_0.1"],
        }.items()
    ):
        long, long_name = shot(number, 10), f"Sony/long/{scene}_00_10s.dng"
        ss.write_dng(long, tmp_path / long_name)
        for name in shorts:
            seconds = {"0.033": 1 / 30}.get(name[3:], float(name[3:]))
            short, name = shot(9 if scene == "10006" else number, seconds), f"{scene}_{name}s.dng"
            ss.write_dng(short, tmp_path / "Sony/short" / name)
            lines["train" if number == 0 else "test"].append(
                f"./Sony/short/{name} ./{long_name} ISO100 F9\r\n"
            )
            if number:
                predict(tmp_path / "mine" / name, (unit(long) + 0.1) * seconds / 10, short)
    for split, own in lines.items():
        (tmp_path / f"Sony_{split}_list.txt").write_text("".join(own), newline="")
    return tmp_path


def test_a_sid_list_is_scored_exactly_and_its_doubted_pairs_are_named(sid):
    options = "evaluate", "Sony_test_list.txt", "--raw", "--predictions", "mine"
    scores = run_json(sid, *options)
    bands = [(each["band"], each["pictures"]) for each in scores["bands"]]
    assert bands == [("x100", 3), ("x250", 1), ("x300", 1)]
    assert [each["psnr"] for each in scores["pictures"]] == pytest.approx([20] * 5, abs=0.01)
    assert list(scores["doubted"]) == ["10006_00_0.1s"] and not scores["left_out"]
    assert {"psnr", "ssim", "lpips", "classical"} <= scores["bands"][0].keys()
    said = run(sid, *options).stderr
    assert "10006_00_0.1s" in said and "is used" not in said
    assert "raw-scores.md" in said.splitlines()[-1]
    rows = list(csv.reader((sid / "evaluation/raw-scores.csv").read_text().splitlines()))
    assert rows[2][:3] == ["x250", "1", "20.00"]
    assert "| x250 | 1 | 20.00 |" in (sid / "evaluation/raw-scores.md").read_text()
    assert "x250 & 1 & 20.00 &" in (sid / "evaluation/raw-scores.tex").read_text()


def test_a_folder_leaves_out_its_training_pairs_and_its_faulty_ones(sid):
    (sid / "mine/10006_00_0.1s.dng").unlink()
    found = scored(sid, "Sony")
    assert len(found.pictures) == 4 and list(found.left_out) == ["10006_00_0.1s"]
    with pytest.raises(ss.InputError, match=r"Name it 10006_00_0\.1s\.dng"):
        scored(sid, "Sony_test_list.txt")
    with pytest.raises(ss.InputError, match="no test pairs"):
        scored(sid, "Sony_train_list.txt")


def test_elds_folders_give_its_published_pairs(tmp_path):
    camera, error = replace(TINY, width=64, height=48), {}
    for place, scene in enumerate(["A/scene-1", "A/scene-10", "B/scene-1"]):
        # Each reference has noise of its own, and the dark frames have higher ISOs.
        for number in range(1, 17):
            group, step = divmod(number - 1, 5)
            iso = 100 if step == 0 else 800 << group
            seconds = 320 / iso / (1, 1, 10, 102.4, 200)[step]
            light = 8000 * texture(camera, place) * seconds / 3.2
            frame = camera.capture(light, iso, RNG([place, number]), seconds)
            ss.write_dng(frame, tmp_path / f"ELD/{scene}/IMG_{number:04d}.dng")
        for number, reference in {4: 6, 5: 6, 9: 11, 10: 11, 14: 16, 15: 16}.items():
            name = f"{scene}/IMG_{number:04d}"
            long = ss.read_frame(tmp_path / f"ELD/{scene}/IMG_{reference:04d}.dng")
            short = ss.read_frame(tmp_path / f"ELD/{name}.dng")
            error[name], ratio = 0.004 * (place + 1), 200 if number % 5 == 0 else 102.4
            values = (unit(long) + error[name]) * 64 / ratio
            predict(tmp_path / f"mine/{name}.dng", values, short, iso=64 * short.iso)
    found = scored(tmp_path, "ELD")
    bands = [(each.band, each.pictures) for each in found.bands]
    assert bands == [("A x100", 6), ("A x200", 6), ("B x100", 3), ("B x200", 3)]
    expected = {name: -20 * np.log10(each) for name, each in error.items()}
    assert {each.id: each.psnr for each in found.pictures} == pytest.approx(expected, abs=0.01)
    of_b = scored(tmp_path, "ELD/B")
    assert [each.band for each in of_b.bands] == ["x100", "x200"]
    assert of_b.bands[0].psnr == found.bands[2].psnr
    (tmp_path / "mine/B/scene-1/IMG_0004.dng").unlink()
    for source in "ELD", "ELD/B":  # another camera's prediction must not stand in
        with pytest.raises(ss.InputError, match="no one prediction"):
            scored(tmp_path, source)
    (tmp_path / "ELD/B/scene-1/IMG_0011.dng").unlink()
    with pytest.raises(ss.InputError, match="has no IMG_0011"):
        scored(tmp_path, "ELD/B")


@pytest.mark.parametrize("states_iso", [True, False])
def test_the_ready_model_beats_a_blur_and_its_written_mosaics_score_alike(tmp_path, states_iso):
    one_pair(tmp_path, mean_e=3000)
    for path in () if states_iso else list((tmp_path / "pairs").rglob("*.dng")):
        ss.write_dng(replace(ss.read_frame(path), iso=None), path)
    (own,) = run_json(tmp_path, "evaluate", "pairs", "--raw", "--checkpoint", "ready")["pictures"]
    run(tmp_path, "restore", "pairs/short", "--raw", "--out", "mine")
    assert own["psnr"] > own["classical"]["psnr"]
    assert scored(tmp_path).pictures[0].psnr == pytest.approx(own["psnr"], abs=0.01)


@pytest.mark.parametrize("level", [("--lux", "0.01-0.1"), ("--amplification", "100")])
def test_a_datasets_samples_are_brought_to_their_references_level(bench, level):
    run(bench, "generate", *level, "--overwrite")
    (sample,) = (each for each in manifest(bench / "dataset") if each["split"] == "test")
    (band,) = run_json(bench, "evaluate", "--raw", "--checkpoint", "ready")["bands"]
    assert band["band"] == ("x100" if "100" in level else level[1])
    assert band["psnr_scaled"] - band["psnr"] < 0.3 and band["psnr"] > band["classical"]["psnr"]
    run(bench, "restore", f"dataset/{sample['low']}", "--raw", "--out", "mine")
    assert scored(bench, "dataset").bands[0].psnr == pytest.approx(band["psnr"], abs=0.01)
    written = bench / f"mine/{sample['id']}.dng"
    written.write_bytes((bench / "dataset" / sample["reference_raw"]).read_bytes())
    assert scored(bench, "dataset").bands[0].psnr > 90


def test_a_run_is_not_scored_on_its_own_scenes_and_one_without_raw_says_so(bench):
    run(bench, "train", "--steps", 1)
    scores = run_json(bench, "evaluate", "scenes", "--raw")
    assert len(scores["pictures"]) == 1 and len(scores["left_out"]) == 2
    run(bench, "train", "--preset", "small", "--steps", 2, "--out", "small")
    said = run(bench, "evaluate", "--raw", "--checkpoint", "small", code=1).stderr
    assert "evaluate --raw needs a light model" in said


def test_a_users_table_is_not_replaced(tmp_path):
    predict(tmp_path / "mine/a.dng", unit(long := one_pair(tmp_path)[0]), long)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/raw-scores.csv").write_text("mine")
    with pytest.raises(ss.InputError, match="is not ours"):
        scored(tmp_path, out=tmp_path / "out")
    assert (tmp_path / "out/raw-scores.csv").read_text() == "mine"


def test_tables_escape_what_their_language_would_misread():
    table = Table(["Band", "PSNR"], [["a_b|50% & c", "1.0 ± 0.1"]])
    assert r"a\_b|50\% \& c & 1.0 $\pm$ 0.1 \\" in as_latex(table)
    assert r"| a_b\|50% & c | 1.0 ± 0.1 |" in as_markdown(table)


def test_the_manuals_lines_write_a_prediction(bench):
    (lines,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    for path in bench.glob("scenes/*/*"):
        if path.stem != "coffee":
            path.unlink()
    reference = ss.read_frame(bench / "scenes/long/coffee.dng")
    names = {"np": np, "ss": ss, "dataclasses": dataclasses, "reference": reference}
    with chdir(bench):
        exec(lines, names | {"denoised": unit(reference)})
        assert ss.evaluate("scenes", predictions="my-method", raw=True).bands[0].psnr > 90


def test_a_prediction_may_be_mirrored_as_a_layout_stores_its_frame(tiny_studio, tmp_path):
    each = open_raw_pairs(tiny_studio / "dataset", None, None, []).pairs[0]
    flipped = replace(each.pair, entry=each.pair.entry.model_copy(update={"flip": (True, False)}))
    reference = each.reference().clip(0, 1)
    predict(tmp_path / "a.dng", reference[:, ::-1], each.reference_tags, cfa="GRBG")
    read = read_mosaic(tmp_path / "a.dng", replace(each, pair=flipped), reference)
    assert abs(read - reference).max() < 1e-4
