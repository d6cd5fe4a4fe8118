"""What a release stored must open, whole, in every later one."""

from pathlib import Path

import cv2
import pytest

import sied_synth as ss
from tests.helpers import contents, copy_of, manifest, run, run_json

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_profile_dataset_and_run(stored, tmp_path):
    copy_of(stored, tmp_path)
    (entry,) = ss.load_profile(tmp_path / "profile").isos
    assert entry.gain_dn_per_e == pytest.approx(1.0, rel=0.05)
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
