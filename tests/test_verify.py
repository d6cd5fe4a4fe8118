"""`verify-kl` passes right datasets, and fails faults planted in the generator."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.synthesis.backend import darkening
from tests.helpers import SMALL, contents, copy_of, manifest, run, run_json, texture

KEYS = "kl kl_mean kl_brighter kl_darker level_ratio level_se noise_ratio kl_same_scene"


def plant(monkeypatch, fault):
    """Pass the kernel's terms through `fault`. The manifest and the hashes stay consistent."""
    kernel = darkening.add_noise
    monkeypatch.setattr(
        darkening, "add_noise", lambda light, dark, *rest: kernel(*fault(light, dark), *rest)
    )


def failures(workspace, monkeypatch, *options):
    run(workspace, "generate", *options)
    monkeypatch.undo()
    bands = run_json(workspace, "verify-kl", code=1)["bands"]
    return {
        b["band"]: {key for key, status in b["checks"].items() if status == "failed"} for b in bands
    }


@pytest.mark.parametrize(
    "options",
    [
        ["--seed", 1],
        ["--seed", 2, "--source", "long"],
        ["--seed", 3, "--source", "short", "--iso", 100],
        ["--seed", 4, "--crop", "64x64", "--crops-per-scene", 8],
    ],
)
def test_right_datasets_pass(workspace, options):
    run(workspace, "generate", *options)
    verdict = run_json(workspace, "verify-kl")
    assert verdict["passed"] and len(verdict["bands"]) == 3
    assert all(band[key] is not None for band in verdict["bands"] for key in KEYS.split())
    assert verdict["bands"][0]["checks"]["level_ratio"] == "passed"


@pytest.mark.parametrize(
    ("noise", "lacks"), [("eld", "hot, warm or stuck pixels"), ("poisson-gaussian", "row noise")]
)
def test_simpler_models_have_the_claimed_level_and_noise_but_are_unlike_the_camera(
    workspace, noise, lacks
):
    run(workspace, "generate", "--noise", noise)
    verdict = run_json(workspace, "verify-kl", code=1)
    assert not any("failed" in band["checks"].values() for band in verdict["bands"])
    assert f"the {noise} noise model" in verdict["causes"][0] and lacks in verdict["verdict"]


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_level_20_percent_off_fails(workspace, monkeypatch, factor):
    plant(
        monkeypatch,
        lambda light, dark: (light._replace(keep=np.float32(light.keep * factor)), dark),
    )
    assert all("level_ratio" in failed for failed in failures(workspace, monkeypatch).values())


def test_doubled_read_noise_fails(workspace, monkeypatch):
    plant(
        monkeypatch,
        lambda light, dark: (light, dark._replace(pixel_share=np.float32(4 * dark.pixel_share))),
    )
    assert all(failed == {"noise_ratio"} for failed in failures(workspace, monkeypatch).values())


def test_missing_shot_noise_fails(workspace, monkeypatch):
    def finer_electrons(light, dark):
        light = light._replace(
            e_per_dn=np.float32(light.e_per_dn * 1000), pooling_sigma_e=np.float32(0)
        )
        return light, dark._replace(
            gain=np.float32(dark.gain / 1000), share_per_uncounted_e=np.float32(0)
        )

    plant(monkeypatch, finer_electrons)
    assert failures(workspace, monkeypatch, "--lux", "0.01-0.1") == {"0.01-0.1": {"noise_ratio"}}


def test_the_papers_recipe_fails_on_noise(workspace, monkeypatch):
    assert "noise_ratio" in failures(workspace, monkeypatch, "--noise", "paper")["0.0001-0.001"]


@pytest.mark.parametrize("clip", [None, "in the kernel", "on reading"])
def test_a_dim_source_clipped_at_black_fails(workspace, monkeypatch, clip):
    shutil.rmtree(workspace / "scenes")
    rng = np.random.default_rng(0)
    for index in range(4):
        short = SMALL.capture(0.8 * texture(SMALL, index), 6400, rng)  # read noise is 1.4 electrons
        if clip == "on reading":
            short = replace(short, mosaic=short.mosaic.clip(512))
        ss.write_dng(short, workspace / f"scenes/short/{index}.dng")
        ss.write_dng(
            SMALL.capture(8000 * texture(SMALL, index), 100, rng),
            workspace / f"scenes/long/{index}.dng",
        )
    options = "--lux", "0.0003-0.001", "--source", "short", "--iso", 6400
    if clip == "in the kernel":
        plant(
            monkeypatch,
            lambda light, dark: (
                light._replace(
                    source=light.source._replace(flat=frozen(light.source.flat.clip(512)))
                ),
                dark,
            ),
        )
    if clip == "on reading":  # the pair's two exposures then disagree on black
        assert "show a black +" in run(workspace, "generate", *options, code=1).stderr
    elif clip:
        assert "level_ratio" in failures(workspace, monkeypatch, *options)["0.0003-0.001"]
    else:
        run(workspace, "generate", *options)
        run(workspace, "verify-kl")


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.fixture
def copied(studio, workspace):
    return copy_of(studio / "dataset", workspace / "dataset")


def test_missing_and_damaged_samples_are_named(workspace, copied):
    samples = manifest(copied)
    (copied / samples[0]["low"]).unlink()
    (copied / samples[4]["low"]).write_bytes((copied / samples[4]["low"]).read_bytes()[:5000])
    flipped = bytearray((copied / samples[8]["low"]).read_bytes())
    flipped[9001] ^= 1
    (copied / samples[8]["low"]).write_bytes(flipped)
    (copied / "manifest.jsonl").write_text("".join(json.dumps(s) + "\n" for s in samples[:-1]))
    problems = run_json(workspace, "verify-kl", code=1)["problems"]
    assert [p["sample"] for p in problems] == [samples[i]["id"] for i in (0, 4, 8, -1)]
    assert samples[4]["id"] in (copied / "report.html").read_text()


def test_max_kl(workspace, copied):
    assert "failed" in run(workspace, "verify-kl", "--max-kl", 1e-6, code=1).stdout
    run(workspace, "verify-kl", "--max-kl", 5)


def test_a_moved_dataset_needs_its_own_profile(workspace, copied):
    moved = shutil.move(copied, workspace / "flats/moved")
    assert "--profile" in run(workspace, "verify-kl", moved, code=1).stderr
    run(workspace, "verify-kl", moved, "--profile", "profile", "--standards", "standards")
    run(workspace, "calibrate", "--darkframes", "darkframes/ISO100", "--out", "other")
    assert (
        "not the profile" in run(workspace, "verify-kl", moved, "--profile", "other", code=1).stderr
    )


@pytest.mark.parametrize("name", ["profile/profile.json", "dataset/dataset.json"])
def test_a_newer_format_is_refused_by_name(workspace, copied, name):
    (workspace / name).unlink()
    (workspace / name).write_text('{"format_version": 99}')
    assert "format_version 99" in run(workspace, "verify-kl", code=1).stderr


def test_stored_paths_cannot_reach_outside_the_dataset(workspace, copied):
    before = contents(workspace / "scenes")
    samples = manifest(copied)
    samples[0]["low"] = "../scenes/long/coffee.dng"
    (copied / "manifest.jsonl").write_text("".join(json.dumps(s) + "\n" for s in samples))
    assert "outside it" in run(workspace, "verify-kl", code=1).stderr
    document = json.loads((copied / "dataset.json").read_text())
    document["scenes"]["../../scenes/long/coffee"] = {"number": 9, "split": "train"}
    (copied / "dataset.json").write_text(json.dumps(document))
    run(workspace, "generate", "--overwrite")
    shutil.rmtree(copied / "reference_raw")
    (copied / "reference_raw").symlink_to(workspace / "scenes/long")
    assert "outside it" in run(workspace, "generate", "--overwrite", code=1).stderr
    assert contents(workspace / "scenes") == before
