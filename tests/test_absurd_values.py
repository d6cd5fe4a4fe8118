"""Absurd values in stored files give one clear error. Format 1 has no hashes to stop them first."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile

import sied_synth as ss
from sied_synth.sensor import array_checks
from sied_synth.storage import hash_cache
from sied_synth.storage.npy import map_npy
from tests.helpers import copy_of, manifest, run

FRAME = "dataset/reference_raw/chelsea_0.dng"


@pytest.fixture
def stored(tmp_path):
    return copy_of(Path(__file__).parent / "stored/version-1", tmp_path)


def changed(document, path, value):
    """`path` is keys and indices with dots between them."""
    *parents, last = (int(key) if key.isdecimal() else key for key in path.split("."))
    holder = document
    for key in parents:
        holder = holder[key]
    holder[last] = value
    return document


def change_json(file, path, value):
    file.write_text(json.dumps(changed(json.loads(file.read_text()), path, value)))


def change_checkpoint(file, change_tensor=lambda tensor: tensor, path=None, value=None):
    pytest.importorskip("torch")
    from safetensors import numpy, safe_open

    with safe_open(file, "np") as opened:
        description = json.loads(opened.metadata()["sied-synth"])
    tensors = {name: change_tensor(each) for name, each in numpy.load(file.read_bytes()).items()}
    description = changed(description, path, value) if path else description
    file.write_bytes(numpy.save(tensors, {"sied-synth": json.dumps(description)}))


def error_of(folder, *command):
    (line,) = (
        each for each in run(folder, *command, code=1).output.splitlines() if "Error" in each
    )
    return line


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("camera.width", 10**9, "camera.width"),
        ("camera.height", 1, "smaller than its tile"),
        ("camera.white_balance", [2, 0, 1], "camera.white_balance"),
        ("camera.color_matrix", [[0] * 3] * 3, "no inverse"),
        ("isos.0.gain_dn_per_e", 1e-300, "gain_dn_per_e"),
        ("isos.0.gain_ci", [0, 0], "gain_ci"),
        ("isos.0.black_dn.0", 20_000, "black_dn is not below"),
        ("isos.0.analog.pixel_sigma_dn", 1e300, "pixel_sigma_dn"),
        ("isos.0.tukey_lambda", 1000, "tukey_lambda"),
        ("arrays", {"../elsewhere": "0"}, "arrays"),
    ],
)
def test_in_a_profiles_document(stored, path, value, named):
    change_json(stored / "profile/profile.json", path, value)
    with pytest.raises(ss.InputError, match=rf"profile\.json is damaged: .*{named}"):
        ss.load_profile(stored / "profile")


@pytest.mark.parametrize("part", ["fixed", "pixels", "rows", "columns"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_in_a_profiles_array(stored, part, value):
    array = np.load(file := stored / f"profile/iso400-{part}.npy")
    array.flat[-1] = value
    np.save(file, array)
    with pytest.raises(ss.InputError, match=f"iso400-{part} .* damaged .it holds values"):
        ss.load_profile(stored / "profile")


def test_a_large_array_is_read_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(hash_cache, "has_settled", lambda status: True)
    np.save(tmp_path / "a.npy", array := np.zeros((1000, 1000), np.float16))
    array_checks.check_values("fixed", map_npy(tmp_path / "a.npy"))
    with monkeypatch.context() as patch:
        patch.delattr(array_checks, "_check_all")
        array_checks.check_values("fixed", map_npy(tmp_path / "a.npy"))
    array[-1, -1] = np.nan
    np.save(tmp_path / "b.npy", array)
    (tmp_path / "b.npy").replace(tmp_path / "a.npy")
    with pytest.raises(ValueError, match="not finite"):
        array_checks.check_values("fixed", map_npy(tmp_path / "a.npy"))


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("crop", [0, -2, 96, 64], "crop.1 = -2"),
        ("black_dn", [1, 2, 3], "black levels"),
        ("offset_dn", [0], "offsets differ"),
        ("sha256", {}, "sha256 needs"),
        ("id", "a" * 300, "over 255 characters"),
        ("saturated_share", 1, "saturated_share"),
    ],
)
def test_in_a_manifest(stored, key, value, named):
    lines = [json.dumps(sample | {key: value}) + "\n" for sample in manifest(stored / "dataset")]
    (stored / "dataset/manifest.jsonl").write_text("".join(lines))
    shutil.rmtree(stored / "dataset/records")  # they would give the change away
    assert named in run(stored, "verify-kl", code=1).output
    pytest.importorskip("torch")
    assert named in error_of(stored, "evaluate", "--no-lpips")


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("sensor", {"change_tensor": lambda t: t[:1]}, "iso400-fixed in run is missing or damaged"),
        ("sensor", {"change_tensor": lambda t: t * np.nan}, "not finite"),
        ("model", {"change_tensor": lambda t: t * np.nan}, "holds values that are not finite"),
        ("model", {"change_tensor": lambda t: t * 1e30}, "model gives values that are not finite"),
        ("model", {"path": "recipe.settings.blocks", "value": 10**7}, "blocks = 10000000"),
        ("model", {"path": "recipe.settings.widths", "value": [4096] * 6}, "don't fit this model"),
        ("model", {"path": "period", "value": 10**5}, "period = 100000"),
    ],
)
def test_in_a_run(stored, file, change, named):
    change_checkpoint(stored / f"run/{file}.safetensors", **change)
    assert named in error_of(stored, "restore", FRAME)
    assert not list(stored.glob("restored/*.png"))


def test_a_tiff_whose_page_leads_back_to_itself(tmp_path):
    tifffile.imwrite(file := tmp_path / "a.tif", np.zeros((8, 8), np.uint16))
    data = bytearray(file.read_bytes())
    first, tags = struct.unpack_from("<IH", data, 4)
    struct.pack_into("<I", data, first + 2 + 12 * tags, first)
    file.write_bytes(data)
    with pytest.raises(ss.InputError, match="leads back"):
        ss.read_frame(file)


@pytest.mark.parametrize(("keyword", "value"), [("NAXIS", 2**31), ("NAXIS1", -180)])
def test_a_fits_size_that_would_be_followed_without_end(tmp_path, keyword, value):
    fits = pytest.importorskip("astropy.io.fits")
    fits.writeto(file := tmp_path / "a.fits", np.zeros((8, 8), np.int16))
    data = bytearray(file.read_bytes())
    place = data.index(card := f"{keyword:8}= ".encode()) + len(card)
    data[place : place + 20] = f"{value:20}".encode()
    file.write_bytes(data)
    with pytest.raises(ss.InputError, match=f"its {keyword} is {value}"):
        ss.read_frame(file)
