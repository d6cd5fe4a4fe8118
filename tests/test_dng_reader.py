"""The DNG reader, against planted values and against LibRaw."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import sied_synth as ss
from sied_synth.frames.cfa import MONO, XTRANS
from sied_synth.frames.formats.libraw import read_libraw
from tests.dng_files import (
    BYTE,
    LONG,
    PIXELS,
    RATIONAL,
    SHORT,
    SRATIONAL,
    build_dng,
    cfa_tags,
    deflate,
    jpeg,
    jpeg_xl,
    plain,
)
from tests.helpers import real_data

TILES = {"tile": (64, 96)}
ACTIVE_AREA, BLACK_PATTERN, BLACK, DELTA_H, DELTA_V = 50829, 50713, 50714, 50715, 50716
LAYOUTS_THAT_LIBRAW_READS = {
    "one strip": {},
    "big-endian": {"order": ">"},
    "in a SubIFD": {"in_sub_ifd": True},
    "strips": {"strip_rows": 7},
    "tiles": TILES | {"order": ">"},
    "10 bits": {"bits": 10},
    "12 bits, big-endian": {"bits": 12, "order": ">"},
    "14 bits in strips": {"bits": 14, "strip_rows": 16},
    "JPEG": jpeg() | TILES,
    "JPEG as Adobe's": jpeg(components=2) | TILES | {"in_sub_ifd": True, "backwards": True},
    "JPEG of 12 bits in one strip": jpeg(components=2) | {"bits": 12},
    "JPEG of 3 components": jpeg(components=3) | TILES,
    "JPEG of 4 components": jpeg(components=4) | TILES | {"bits": 14},
    "JPEG with joined rows": jpeg(rows_joined=2, predictor=6) | TILES,
}
LAYOUTS = LAYOUTS_THAT_LIBRAW_READS | {
    "strips out of order": {"strip_rows": 7, "backwards": True},
    "packed tiles whose rows end inside a byte": {"bits": 10, "tile": (32, 50)},
    "JPEG in strips": jpeg(components=2) | {"strip_rows": 16},
    "JPEG tiles without padding": jpeg(components=2) | TILES | {"pad_tiles": False},
    "Deflate": deflate(1) | {"strip_rows": 16},
    "Deflate of differences": deflate(2) | TILES | {"order": ">"},
    "Deflate of differences 2 apart": deflate(34892) | TILES,
    "Deflate of differences 4 apart": deflate(34893) | {"bits": 12},
    "JPEG XL": jpeg_xl() | TILES,
    "JPEG XL in strips": jpeg_xl() | {"strip_rows": 64},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dng"


def assert_same_as_libraw(path):
    frame = ss.read_frame(path)
    theirs = read_libraw(path)
    for key in ("color_matrix", "white_balance"):  # LibRaw rounds them to float32
        expected = theirs.pop(key, None)
        assert getattr(frame, key) == (expected and pytest.approx(np.array(expected), abs=1e-5))
    np.testing.assert_equal({key: getattr(frame, key) for key in theirs}, theirs)


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_planted_pixels(path, name):
    mosaic = ss.read_frame(build_dng(path, **LAYOUTS[name])).mosaic
    assert mosaic.dtype == np.uint16 and np.array_equal(mosaic, PIXELS)
    if name in LAYOUTS_THAT_LIBRAW_READS:
        assert_same_as_libraw(path)


def test_a_picture_of_several_batches_of_tiles(path):
    pixels = np.tile(PIXELS, (9, 9))
    build_dng(path, pixels, tile=(256, 256), **jpeg(components=2))
    assert np.array_equal(ss.read_frame(path).mosaic, pixels)


@pytest.mark.parametrize(
    "name", ["files/canon-no-iso", "imx296/scenes/lamp", "imx296/scenes/checkerboard"]
)
def test_real_files_are_read_as_libraw_reads_them(name):
    assert_same_as_libraw(real_data(f"{name}.dng"))


def test_interleaved_rows_and_columns_are_put_back(path):
    stored = np.vstack([PIXELS[first::4] for first in range(4)])  # fields of unequal height
    stored = np.hstack([stored[:, 0::2], stored[:, 1::2]])
    tags = {50975: (SHORT, [4]), 52547: (SHORT, [2]), ACTIVE_AREA: (SHORT, [2, 4, 140, 200])}
    build_dng(path, stored, raw=tags, **jpeg_xl())
    assert np.array_equal(ss.read_frame(path).mosaic, PIXELS[2:140, 4:200])


@pytest.mark.parametrize("layout", [{}, jpeg(components=2) | TILES], ids=["plain", "JPEG"])
def test_a_linearization_table_is_applied_and_its_last_entry_repeats(path, layout):
    table = np.arange(200) ** 2 // 4
    tags = {50712: (SHORT, table), 50717: (SHORT, [9900])}
    build_dng(path, PIXELS // 4, raw=tags, bits=8, **layout)
    assert np.array_equal(ss.read_frame(path).mosaic, table[np.minimum(PIXELS // 4, 199)])
    assert_same_as_libraw(path)


@pytest.mark.parametrize(("top", "left"), [(0, 0), (6, 12), (3, 5)])
@pytest.mark.parametrize("cfa", [("GR", "BG"), XTRANS], ids=["Bayer", "X-Trans"])
def test_both_patterns_start_at_the_corner_of_the_active_area(path, cfa, top, left):
    tags = cfa_tags(cfa) | {ACTIVE_AREA: (SHORT, [top, left, 140, 200])}
    tags |= {BLACK_PATTERN: (SHORT, [2, 2]), BLACK: (SHORT, [60, 61, 62, 63])}
    frame = ss.read_frame(build_dng(path, raw=tags))
    assert np.array_equal(frame.mosaic, PIXELS[top:140, left:200])
    assert frame.cfa == cfa
    assert np.array_equal(frame.black_dn, np.tile([[60, 61], [62, 63]], (len(cfa) // 2,) * 2))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ([[64.25, 64.5], [63.75, 64]], [[64.25, 64.5], [63.75, 64]]),
        (np.tile([[60, 62], [66, 68]], (2, 2)), [[60, 62], [66, 68]]),
        ([[60, 62]], [[60, 62], [60, 62]]),
        (np.arange(16).reshape(4, 4), np.arange(16).reshape(4, 4)),
        ([[1], [2], [3]], np.tile([[1], [2], [3]], (2, 6))),
    ],
)
def test_black_is_read_as_stated(path, pattern, expected):
    tags = {BLACK_PATTERN: (SHORT, np.shape(pattern)), BLACK: (RATIONAL, pattern)}
    assert np.array_equal(ss.read_frame(build_dng(path, raw=tags)).black_dn, expected)


def test_black_offsets_of_rows_and_columns_are_averaged_by_position(path):
    pixels = np.tile(PIXELS, (1, 6))  # tifffile reads over 1024 fractions in another way
    rng = np.random.default_rng(0)
    down, across = (rng.integers(-8, 20, side) / 4 for side in pixels.shape)
    build_dng(path, pixels, raw={DELTA_V: (SRATIONAL, down), DELTA_H: (SRATIONAL, across)})
    of_every_pixel = 64 + down[:, None] + across
    expected = of_every_pixel.reshape(75, 2, -1, 2).mean(axis=(0, 2))
    assert ss.read_frame(path).black_dn == pytest.approx(expected)


def test_unstated_levels_take_the_specifications_defaults(path):
    frame = ss.read_frame(build_dng(path, bits=12, raw={BLACK: None, 50717: None}))
    assert (frame.black_dn.max(), frame.white_dn) == (0, 4095)


def test_monochrome(path):
    build_dng(path, raw={262: (SHORT, [34892]), 33421: None, 33422: None}, **jpeg() | TILES)
    frame = ss.read_frame(path)
    assert (frame.cfa, frame.white_balance) == (MONO, None)
    assert np.array_equal(frame.mosaic, PIXELS)


def test_a_cfa_is_reduced_to_its_period_and_its_planes_are_named(path):
    tags = cfa_tags(["RG", "GB", "RG", "GB"]) | {50710: (BYTE, [2, 1, 0])}  # plane 0 is blue
    assert ss.read_frame(build_dng(path, raw=tags)).cfa == ("BG", "GR")


TUNGSTEN = np.array([[0.87, -0.41, 0.04], [-0.46, 1.24, 0.25], [-0.03, 0.09, 0.72]])
DAYLIGHT = np.array([[0.74, -0.24, -0.06], [-0.54, 1.32, 0.25], [-0.10, 0.18, 0.66]])
CORRECTION = np.array([[1.05, 0.02, 0], [0, 1, 0.03], [0.01, 0, 0.92]])
ANALOG_BALANCE = np.array([1.2, 1, 0.9])


def colour_tags(first_illuminant, second_illuminant):
    return {
        50721: (SRATIONAL, TUNGSTEN),
        50722: (SRATIONAL, DAYLIGHT),
        50723: (SRATIONAL, np.eye(3)),
        50724: (SRATIONAL, CORRECTION),
        50727: (RATIONAL, ANALOG_BALANCE),
        50778: (SHORT, [first_illuminant]),
        50779: (SHORT, [second_illuminant]),
    }


@pytest.mark.parametrize("illuminants", [(17, 21), (21, 17), (23, 21), (20, 17), (17, 2)])
def test_the_colour_matrix_is_the_one_that_libraw_chooses(path, illuminants):
    assert ss.read_frame(build_dng(path, main=colour_tags(*illuminants))).color_matrix
    assert_same_as_libraw(path)


@pytest.mark.parametrize(
    ("x", "y", "kelvin"), [(0.4476, 0.4074, 2856), (0.3457, 0.3585, 5003), (0.3127, 0.329, 6504)]
)
def test_white_balance_from_the_lights_chromaticity(path, x, y, kelvin):
    build_dng(path, main=colour_tags(17, 21) | {50728: None, 50729: (RATIONAL, [x, y])})
    share = (1 / kelvin - 1 / 6504) / (1 / 2856 - 1 / 6504)
    matrix = share * TUNGSTEN + (1 - share) * CORRECTION @ DAYLIGHT
    neutral = ANALOG_BALANCE * (matrix @ [x, y, 1 - x - y])
    assert ss.read_frame(path).white_balance == pytest.approx(neutral[1] / neutral, rel=1e-3)


SETTINGS = {33434: (RATIONAL, [0.004]), 33437: (RATIONAL, [2.8]), 34855: (SHORT, [800])}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"main": SETTINGS}, (800, 0.004, 2.8)),
        ({"exif": SETTINGS, "order": ">"}, (800, 0.004, 2.8)),
        ({"exif": {34855: (SHORT, [65535]), 34867: (LONG, [204_800])}}, (204_800, None, None)),
        ({"exif": {37377: (SRATIONAL, [3]), 37378: (RATIONAL, [4])}}, (None, 1 / 8, 4)),
        ({"exif": {33434: (RATIONAL, [0]), 37377: (SRATIONAL, [0])}}, (None, None, None)),
    ],
)
def test_the_shots_settings(path, tags, expected):
    frame = ss.read_frame(build_dng(path, **tags))
    assert (frame.iso, frame.exposure_s, frame.f_number) == expected


@pytest.mark.parametrize(
    ("tags", "why"),
    [
        ({262: (SHORT, [34892]), 277: (SHORT, [3])}, "holds no mosaic: it is demosaiced"),
        ({262: (SHORT, [1])}, "holds no mosaic"),
        ({339: (SHORT, [3])}, "is unsupported: it holds floating-point"),
        ({259: (SHORT, [34892])}, "is unsupported: its pixels are lossy JPEG"),
        ({33422: (BYTE, [0, 1, 2, 3]), 50710: (BYTE, [1, 3, 4, 5])}, "is unsupported: its filters"),
        ({50711: (SHORT, [2])}, "is unsupported: its pixels are staggered"),
        ({256: (LONG, [60_000]), 257: (LONG, [60_000])}, "is 60000x60000, past the limit"),
        ({257: (LONG, [300])}, "is truncated or corrupt: it lists 1 of its 2 strips"),
        ({279: (LONG, [0])}, "is truncated or corrupt: pixels are missing"),
        ({273: (LONG, [5000])}, "is truncated or corrupt: pixels are missing"),
        ({ACTIVE_AREA: (SHORT, [0, 0, 151, 204])}, "is truncated or corrupt: its active area"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(path, tags, why):
    with pytest.raises(ss.InputError, match=f"a.dng {why}"):
        ss.read_frame(build_dng(path, raw=tags))


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut", "cut and closed"])
@pytest.mark.parametrize("layout", [{"encode": plain}, jpeg(components=2), deflate(2), jpeg_xl()])
def test_a_tile_that_ends_early_is_not_filled_in(path, layout, ending):
    def half_of(*arguments):
        data = layout["encode"](*arguments)
        return data[: len(data) // 2] + ending

    with pytest.raises(ss.InputError, match=r"a\.dng is truncated or corrupt"):
        ss.read_frame(build_dng(path, **layout | TILES | {"encode": half_of}))


def test_a_jpeg_that_is_mid_grey_has_not_ended_early(path):
    build_dng(path, np.full((64, 64), 512), bits=10, **jpeg())
    assert (ss.read_frame(path).mosaic == 512).all()


def test_a_lost_tag_matters_only_if_it_is_needed_and_tifffile_keeps_quiet(path, caplog):
    def with_a_tag_past_the_end(code):
        build_dng(path, raw={code: (RATIONAL, [64])})
        with tifffile.TiffFile(path) as tiff:
            pointer = tiff.pages.first.tags[code].offset + 8
        data = path.read_bytes()
        path.write_bytes(data[:pointer] + b"\xff\xff\xff\x00" + data[pointer + 4 :])
        return path

    caplog.set_level(logging.WARNING)
    with pytest.raises(ss.InputError, match="its BlackLevel tag runs past its end"):
        ss.read_frame(with_a_tag_past_the_end(BLACK))
    assert ss.read_frame(with_a_tag_past_the_end(282)).white_dn == 1000  # XResolution
    assert not caplog.records
    tifffile.TiffFile(path).close()
    assert caplog.records  # others who use tifffile still hear from it


@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.lists(st.tuples(st.integers(-600, 60), st.integers(0, 255)), max_size=5),
)
def test_a_damaged_dng_is_read_or_refused(tmp_path_factory, name, changes):
    path = tmp_path_factory.mktemp("damaged") / "a.dng"
    data = bytearray(build_dng(path, main=colour_tags(17, 21), **LAYOUTS[name]).read_bytes())
    for index, value in changes:
        data[index] = value
    path.write_bytes(data)
    try:
        assert ss.read_frame(path).mosaic.ndim == 2
    except ss.InputError as error:
        assert "a.dng" in str(error)


def test_a_dng_is_read_without_importing_libraw(path):
    script = "import sys, sied_synth as ss; ss.read_frame(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, build_dng(path)]
    modules = subprocess.check_output(command, text=True).split()
    assert "tifffile" in modules and rawpy.__name__ not in modules
