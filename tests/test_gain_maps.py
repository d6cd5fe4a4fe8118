"""Lens shading: a planted vignette must vanish from every picture, and stay in the mosaic."""

import shutil
import struct
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest

import sied_synth as ss
from sied_synth.frames import isp
from sied_synth.frames.gain_map import shading_gains
from tests.dng_files import SHORT, UNDEFINED, build_dng
from tests.helpers import SMALL, run_json

HEIGHT, WIDTH, BLACK, WHITE = 240, 320, 64, 16_000
OPCODE_LIST_2 = 51009
POSITIONS = [(0, 0), (0, 1), (1, 0), (1, 1)]  # blue, green, green, red


def planted_gain(position, down, across):
    """At these shares of the height and width. It is bilinear, so any grid holds it exactly."""
    strength = 1 + sum(position) / 2
    return 1 + 0.5 * strength * across + 0.9 / strength * down + 0.4 * across * down


def opcode(number, parameters):
    return struct.pack(">4I", number, 0x01030000, 1, len(parameters)) + parameters


def gain_map_opcode(area, steps, gains, spacing, origin=(0, 0)):
    grid = struct.pack(">2I4dI", *np.shape(gains), *spacing, *origin, 1)
    values = np.array(gains, ">f4").tobytes()
    return opcode(9, struct.pack(">8I", *area, 0, 1, *steps) + grid + values)


def dng_with(path, pixels, opcodes):
    tags = {OPCODE_LIST_2: (UNDEFINED, struct.pack(">I", len(opcodes)) + b"".join(opcodes))}
    return build_dng(path, pixels, raw=tags | {50717: (SHORT, [WHITE])})


def phone_dng(path, height=HEIGHT, width=WIDTH):
    """A grey wall through a lens that darkens and tints it. Returns the wall without the lens."""
    wall = np.tile([[1600, 2000], [2000, 1000]], (height // 2, width // 2))
    down, across = np.meshgrid(
        (np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width, indexing="ij"
    )
    grid = np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 7), indexing="ij")
    shaded, opcodes = wall.astype(float), [opcode(99, b"unknown")]
    for y, x in POSITIONS:
        shaded[y::2, x::2] /= planted_gain((y, x), down, across)[y::2, x::2]
        gains = planted_gain((y, x), *grid)
        opcodes.append(gain_map_opcode((y, x, height, width), (2, 2), gains, (1 / 4, 1 / 6)))
    dng_with(path, np.rint(shaded + BLACK), opcodes)
    return wall + BLACK


@pytest.fixture
def frames(tmp_path):
    """The shaded frame, and the same wall without shading or gain maps."""
    wall = phone_dng(tmp_path / "phone.dng")
    shaded = ss.read_frame(tmp_path / "phone.dng")
    return shaded, replace(shaded, mosaic=wall, gain_maps=())


def difference(first, second):
    return abs(np.asarray(first, float) - second).max()


def test_the_maps_are_read_and_the_mosaic_is_left_alone(tmp_path, frames):
    shaded, wall = frames
    assert shaded.mosaic[-1, -1] < wall.mosaic[-1, -1] / 2
    x, y = np.arange(1, WIDTH, 2), np.arange(0, HEIGHT, 2)
    expected = planted_gain((0, 1), (y[:, None] + 0.5) / HEIGHT, (x + 0.5) / WIDTH)
    assert shading_gains(shaded.gain_maps, x, y) == pytest.approx(expected, rel=1e-6)
    assert run_json(tmp_path, "inspect", "phone.dng")[0]["gain_maps"] == 4


def test_maps_multiply_keep_to_their_area_and_hold_their_edge_values(tmp_path):
    everywhere = gain_map_opcode((0, 0, 0, 0), (1, 1), [[2]], (0, 0))
    lower_half = gain_map_opcode((2, 0, 4, 8), (1, 1), [[1, 3]], (0, 0.25), origin=(0, 0.25))
    frame = ss.read_frame(dng_with(tmp_path / "a.dng", np.ones((4, 8)), [everywhere, lower_half]))
    gains = shading_gains(frame.gain_maps, np.arange(8), np.arange(4))
    assert gains.tolist() == [[2] * 8] * 2 + [[2, 2, 3, 5, 6, 6, 6, 6]] * 2


PICTURES = {
    "render": isp.render_mosaic,
    "binned": isp.render_binned,
    "preview": lambda mosaic, settings: isp.preview(mosaic, settings, width=20),
    "linear": lambda mosaic, settings: 255 * isp.linear_picture(mosaic, settings, 4, 0),
    "linear, binned": lambda mosaic, settings: 255 * isp.linear_picture(mosaic, settings, 4, 0, 4),
}


@pytest.mark.parametrize("crop", [(0, 0, WIDTH, HEIGHT), (101, 33, 200, 200)])
@pytest.mark.parametrize("name", PICTURES)
def test_every_picture_is_free_of_shading(frames, name, crop):
    shaded, wall = (frame.crop(*crop) for frame in frames)
    corrected, expected, uncorrected = (
        PICTURES[name](frame.mosaic, isp.IspSettings.of(frame))
        for frame in (shaded, wall, replace(shaded, gain_maps=()))
    )
    assert difference(corrected, expected) <= 1 < 30 < difference(uncorrected, expected)


def test_grey_world_sees_the_corrected_colours(tmp_path):
    phone_dng(tmp_path / "a.dng", 1300, 1400)  # large enough to be subsampled
    assert isp.grey_world([ss.read_frame(tmp_path / "a.dng")]) == pytest.approx(
        (2, 1, 1.25), rel=1e-3
    )


def test_a_written_crop_keeps_its_part_of_the_maps(tmp_path, frames):
    shaded, wall = frames
    ss.write_dng(shaded.crop(101, 33, 200, 150), tmp_path / "crop.dng")
    back = ss.read_frame(tmp_path / "crop.dng")
    x, y = np.arange(101, 301), np.arange(33, 183)
    expected = shading_gains(shaded.gain_maps, x, y)
    assert shading_gains(back.gain_maps, x, y) == pytest.approx(expected, rel=1e-6)
    assert difference(ss.render(back), ss.render(wall.crop(101, 33, 200, 150))) <= 1


def test_a_darkened_crop_carries_the_maps(tmp_path, studio):
    phone_dng(tmp_path / "phone.dng", SMALL.height, SMALL.width)
    gain_maps = ss.read_frame(tmp_path / "phone.dng").gain_maps
    scene = replace(ss.read_frame(studio / "scenes/long/coffee.dng"), gain_maps=gain_maps)
    profile = ss.load_profile(studio / "profile")
    dark = ss.darken(scene.crop(100, 60, 200, 150), profile, scale=0.01, iso=6400, seed=0)
    ss.write_dng(dark, tmp_path / "dark.dng")
    back = ss.read_frame(tmp_path / "dark.dng")
    expected = ss.render(replace(back, gain_maps=gain_maps))
    assert difference(ss.render(back), expected) <= 1
    assert difference(ss.render(replace(back, gain_maps=())), expected) > 30


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
def test_darktable_removes_the_shading_from_our_crop(tmp_path, frames):
    ss.write_dng(frames[0].crop(101, 33, 200, 150), tmp_path / "a.dng")
    folders = ["--configdir", tmp_path, "--cachedir", tmp_path]
    options = ["--core", *folders, "--conf", "plugins/darkroom/workflow=none"]
    command = ["darktable-cli", tmp_path / "a.dng", tmp_path / "a.png", *options]
    subprocess.run(command, check=True, capture_output=True)
    inner = cv2.imread(str(tmp_path / "a.png"))[8:-8, 8:-8]
    assert np.ptp(inner, axis=(0, 1)).max() <= 2


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (gain_map_opcode((0, 0, 4, 8), (1, 1), [[1, np.nan]], (1, 1)), "corrupt: its gain map"),
        (gain_map_opcode((0, 0, 4, 8), (1, 1), [[1, 2]], (1, 0)), "corrupt: its gain map"),
        (gain_map_opcode((0, 0, 4, 8), (1, 1), [[1, 2]], (1, 1))[:-4], "corrupt"),
        (opcode(8, bytes(44)), "unsupported: an opcode puts its values on a curve"),
    ],
)
def test_opcodes_that_cannot_be_followed_are_refused(tmp_path, bad, why):
    with pytest.raises(ss.InputError, match=rf"a\.dng is .*{why}"):
        ss.read_frame(dng_with(tmp_path / "a.dng", np.ones((4, 8)), [bad]))
