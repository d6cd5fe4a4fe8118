"""What a release stored must open, whole, in every later one.

All of it is simulated. Version 2's camera has traits, so that its profile has every kind of array,
and its run is a very narrow light model. Reports, curves and the state for resuming are left out.
"""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.dataset.documents import load_document, load_manifest
from sied_synth.simulation import traits
from tests.helpers import contents, copy_of, files_in, manifest, run, run_json

STORED = sorted((Path(__file__).parent / "stored").iterdir())
TRUE_GAIN_DN_PER_E = {"version-1": 1.0, "version-2": (1.12 + 1 + 1 + 1.14) / 4}  # over the colours
CAMERA_2 = ss.SimulatedCamera(
    96,
    64,
    bit_depth=12,
    black_dn=256,
    traits=[
        traits.CoarseAdc(bits=11),
        traits.NoisyPixels(),
        traits.DarkCurrent(),
        traits.WarmPixels(),
        traits.ColourScaling(),
    ],
)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_profile_dataset_and_run(stored, tmp_path):
    copy_of(stored, tmp_path)
    (entry,) = ss.load_profile(tmp_path / "profile").isos
    assert entry.gain_dn_per_e == pytest.approx(TRUE_GAIN_DN_PER_E[stored.name], rel=0.05)
    (band,) = run_json(tmp_path, "verify-kl")["bands"]
    assert (band["samples"], band["checks"]["level_ratio"]) == (2, "passed")
    pytest.importorskip("torch")
    sample = manifest(tmp_path / "dataset")[0]
    run(tmp_path, "restore", f"dataset/{sample['low']}")
    restored, expected = (
        cv2.imread(str(tmp_path / name))
        for name in (f"restored/{sample['id']}.png", "restored.png")
    )
    assert abs(restored - expected.astype(int)).max() <= 1


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_profile_generates(stored, tmp_path):
    copy_of(stored, tmp_path)
    camera = ss.load_profile(tmp_path / "profile").camera
    for entry in manifest(tmp_path / "dataset"):
        scene = ss.read_frame(tmp_path / "dataset" / entry["reference_raw"])
        assert scene.sensor_size == (camera.width, camera.height)
        ss.write_dng(scene, tmp_path / f"scenes/long/{entry['scene']}.dng")
    run(tmp_path, "generate", "--lux", "0.05-0.1", "--out", "new")
    (band,) = run_json(tmp_path, "verify-kl", "new")["bands"]
    assert (band["samples"], band["checks"]["level_ratio"]) == (2, "passed")


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_is_finished_is_scored_and_can_be_fine_tuned(stored, tmp_path):
    pytest.importorskip("torch")
    from safetensors.torch import load_file

    copy_of(stored, tmp_path)
    dataset, old, new = (tmp_path / name for name in ("dataset", "run", "tuned"))
    recipe = ss.load_checkpoint(old).run.recipe
    ss.train(dataset, old, preset=recipe.settings, seed=recipe.seed)
    assert contents(stored / "run").items() <= contents(old).items()
    assert ss.evaluate(dataset, old, lpips=False).pictures

    # With next to no learning, fine-tuning must give back the same weights and the same picture.
    frozen = recipe.settings.model_copy(update={"learning_rates": (1e-12,) * 3})
    ss.train(dataset, new, preset=frozen, init=old, steps=1)
    before, after = (load_file(each / "model.safetensors") for each in (old, new))
    assert all(after[name].allclose(weight, atol=1e-6) for name, weight in before.items())
    frame = ss.read_frame(dataset / manifest(dataset)[0]["low"])
    assert abs(ss.restore(frame, new) - ss.restore(frame, old).astype(int)).max() <= 1


def lost(stored, opened, key=""):
    """The keys of stored JSON whose values are not in what was opened."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        kept = {
            name: value for name, value in stored.items() if name not in ("checksum", "tensors")
        }
        return [k for name in kept for k in lost(kept[name], opened.get(name, "missing"), name)]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        return [k for pair in zip(stored, opened, strict=True) for k in lost(*pair, key)]
    return [] if stored == opened else [key]


def test_version_2_loses_no_value_and_is_not_changed_by_reading(tmp_path):
    pytest.importorskip("torch")
    from safetensors import safe_open

    before, dataset = contents(copy_of(STORED[1], tmp_path)), tmp_path / "dataset"
    with safe_open(tmp_path / "run/model.safetensors", "pt") as file:
        (run_text,) = file.metadata().values()
    for text, opened in (
        (
            (tmp_path / "profile/profile.json").read_text(),
            ss.load_profile(tmp_path / "profile").document,
        ),
        ((dataset / "dataset.json").read_text(), load_document(dataset)),
        (run_text, ss.load_checkpoint(tmp_path / "run").run),
        *zip(map(json.dumps, manifest(dataset)), load_manifest(dataset), strict=True),
    ):
        assert lost(json.loads(text), json.loads(opened.to_json())) == []
    assert ss.FreshNoise(dataset, crop=32)[0]["low"].shape == (1, 32, 32)
    assert before.items() <= contents(tmp_path).items()


def test_version_2s_profile_still_has_its_cameras_traits():
    """Long synthetic darks against fresh ones from the simulated camera."""
    rng, profile = np.random.default_rng(0), ss.load_profile(STORED[1] / "profile")
    source = CAMERA_2.capture(500.0, 400, rng)
    real = np.array([CAMERA_2.capture(0, 400, rng, exposure_s=30).mosaic for _ in range(40)])
    made = np.array(
        [ss.darken(source, profile, 0, 400, seed=seed, exposure_s=30).mosaic for seed in range(40)]
    )
    assert np.corrcoef(real.mean(0).ravel(), made.mean(0).ravel())[0, 1] > 0.98  # warm pixels
    assert made.mean() - 256 == pytest.approx(real.mean() - 256, rel=0.03)  # dark current
    assert made.var(0).mean() == pytest.approx(real.var(0).mean(), rel=0.05)
    assert not (made[:, ::2, 1::2] % 2).any()  # green is not scaled, so its values stay even


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_nothing_stored_holds_an_absolute_path(stored):
    absolute = re.compile(rb'"(/[a-z]{3,}/|[A-Z]:\\\\[A-Z][a-z]{3})')
    assert [
        name for name, path in files_in(stored).items() if absolute.search(path.read_bytes())
    ] == []
