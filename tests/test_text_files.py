"""Text files as people's editors really save them."""

import codecs

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames.scenes import find_scenes

SAVED_AS = {
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old Mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
}
each_way = pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
SENSOR = 'cfa = "GRBG"  # at 20 °C\nbit_depth = 10\nblack_level = [[60, 61], [62, 63]]\n'


def frame_described_by(folder, data, name="sensor.toml"):
    np.save(folder / "a.npy", np.zeros((8, 8), np.uint16))
    (folder / name).write_bytes(data)
    return ss.read_frame(folder / "a.npy")


def is_as_described(frame):
    stated = frame.cfa, frame.white_dn, frame.black_dn.tolist()
    return stated == (("GR", "BG"), 1023, [[60, 61], [62, 63]])


@each_way
def test_a_sensor_toml(tmp_path, encode):
    assert is_as_described(frame_described_by(tmp_path, encode(SENSOR)))


def test_a_sensor_toml_from_notepad(tmp_path):
    assert is_as_described(frame_described_by(tmp_path, SENSOR.encode("cp1252"), "sensor.toml.txt"))


@each_way
def test_a_sid_list(tmp_path, encode):
    text = "./short/é.ARW ./long/é.ARW ISO200 F8\n./short/b.ARW ./long/b.ARW ISO200 F8\n"
    (tmp_path / "list.txt").write_bytes(encode(text))
    scenes = find_scenes(tmp_path / "list.txt")[0]
    assert {scene.long for scene in scenes} == {tmp_path / f"long/{name}.ARW" for name in "éb"}


@each_way
def test_a_preset(tmp_path, encode):
    pytest.importorskip("torch")
    from sied_synth.restoration.settings import load_settings

    (tmp_path / "mine.toml").write_bytes(encode("batch = 3\nsteps = 7\n"))
    settings = load_settings(tmp_path / "mine.toml")
    assert (settings.batch, settings.steps) == (3, 7)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SENSOR.encode("utf-16-le"), "UTF-16 without a byte order mark"),
        (b"{\\rtf1\\ansi cfa = 1}", "rich text"),
        ("iso = 100\ncfa = \u201cRGGB\u201d\n".encode(), "'cfa = .*curly quotes"),
        (b"exposure_s = 0,5\niso = 100", "'exposure_s = 0,5'.*decimals with a point"),
        (b"exposure_s = 1/200", "'exposure_s = 1/200'.*needs quotes"),
        (b"iso = " + b"[" * 5000, "not valid TOML"),
        (b"iso = " + b"9" * 5000, "not valid TOML"),
        (b"#" * 200_000, "the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_cause(tmp_path, data, cause):
    with pytest.raises(ss.InputError, match=f"sensor.toml .*{cause}"):
        frame_described_by(tmp_path, data)
