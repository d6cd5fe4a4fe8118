"""What a release stored must open, whole, in every later one."""

from pathlib import Path

import cv2
import pytest

import sied_synth as ss
from tests.helpers import copy_of, manifest, run, run_json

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
