"""Names in folders and in sensor.toml, and the fingerprint that covers them."""

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.sidecar import sidecar_of
from sied_synth.storage.identity import sampled_hash


@pytest.mark.parametrize(
    ("name", "iso"),
    [
        ("ISO 12 800", 12_800),
        ("ISO_25_600", 25_600),
        ("iso 1,250", 1250),
        ("ISO 6\u202f400", 6400),
        ("ISO_102_400_darks", 102_400),
        ("ISO 1 638 400", 1_638_400),
        ("ISO_12_800_001", 12_800),
        ("ISO_800_001", 800),
        ("ISO100_300", 100),
        ("ISO 25 300s", 25),
        ("iso6400-2024", 6400),
        ("isolated", None),
    ],
)
def test_a_folders_name_gives_the_iso(tmp_path, name, iso):
    assert sidecar_of(tmp_path / name / "a.dng").folder_iso == iso


def test_quad_bayer_by_name(tmp_path):
    (tmp_path / "sensor.toml").write_text('cfa = "Quad GRBG"\nbit_depth = 10')
    np.save(tmp_path / "a.npy", np.zeros((8, 8), np.uint16))
    assert ss.read_frame(tmp_path / "a.npy").cfa == ("GGRR", "GGRR", "BBGG", "BBGG")


def test_the_fingerprint_is_the_one_that_datasets_of_format_1_hold(tmp_path):
    (tmp_path / "ISO800").mkdir()
    (tmp_path / "sensor.toml").write_text('cfa = "rggb"\nexposure_s = 2\nwhite_balance = [2, 1, 2]')
    (tmp_path / "ISO800/a.tif").write_bytes(b"pixels")
    assert frame_fingerprint(tmp_path / "ISO800/a.tif", sampled_hash).startswith("bc17ad57f5bbf69b")
