"""Readers and writers, on files built from each format's specification."""

import io
import shutil
import struct
import subprocess
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rawpy
import tifffile
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import sied_synth as ss
from sied_synth.frames.cfa import BAYER, MONO, XTRANS, cfa_name, mosaic_of
from sied_synth.frames.chart import chart_reflectance
from sied_synth.frames.colour import camera_from_srgb, srgb_from_linear
from sied_synth.frames.demosaic import demosaic_weights
from sied_synth.frames.isp import IspSettings, camera_rgb_strips, preview, upright
from sied_synth.frames.pictures import encode_png
from sied_synth.simulation.camera import COLOR_MATRIX, WHITE_BALANCE
from tests.helpers import run, run_json

PIXELS = np.random.default_rng(0).integers(0, 4096, (48, 64)).astype(np.uint16)
CHART = chart_reflectance(360, 240)
PATCHES = np.s_[30::60, 30::60]


def chart_frame(cfa):
    linear = CHART @ camera_from_srgb(WHITE_BALANCE, COLOR_MATRIX).T
    mosaic = np.rint(mosaic_of(linear, cfa) * 15_000 + 1000).astype(np.uint16)
    colour = {} if cfa == MONO else {"white_balance": WHITE_BALANCE, "color_matrix": COLOR_MATRIX}
    black = np.full((len(cfa),) * 2, 1000.0)
    return ss.Frame(
        mosaic, cfa, 16_000, black, 6400, None, 1 / 200, 2.8, camera="Maker Body", **colour
    )


def describe(folder, text='cfa = "RGGB"\nbit_depth = 12\n'):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sensor.toml").write_text(text)
    return folder


WRITERS = {
    "a.tif": lambda path: tifffile.imwrite(path, PIXELS, byteorder=">"),
    "lzw.TIFF": lambda path: path.write_bytes(cv2.imencode(".tif", PIXELS)[1].tobytes()),
    "a.png": lambda path: cv2.imwrite(str(path), PIXELS),
    "a.pgm": lambda path: path.write_bytes(
        b"P5\n# note\n64 48\n4095\n" + PIXELS.astype(">u2").tobytes()
    ),
    "a.npy": lambda path: np.save(path, np.asfortranarray(PIXELS.astype(np.int32))),
    "a.fits": lambda path: fits.writeto(path, PIXELS),
    "a.dng": lambda path: ss.write_dng(ss.Frame(PIXELS, BAYER[0], 4095), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_values_are_read_unchanged(tmp_path, name):
    WRITERS[name](describe(tmp_path) / name)
    frame = ss.read_frame(tmp_path / name)
    assert frame.mosaic.dtype == np.uint16 and (frame.mosaic == PIXELS).all()
    assert (frame.white_dn, frame.iso) == (4095, None)


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_gets_a_clear_error(tmp_path, name, kept):
    WRITERS[name](path := describe(tmp_path) / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ss.InputError, match=name):
        ss.read_frame(path)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(sorted(WRITERS)),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), max_size=6),
)
def test_a_corrupt_header_is_read_or_refused(tmp_path_factory, name, changes):
    WRITERS[name](path := describe(tmp_path_factory.mktemp("corrupt")) / name)
    data = bytearray(path.read_bytes())
    for index, value in changes:
        data[index] = value
    path.write_bytes(data)
    try:
        assert ss.read_frame(path).mosaic.ndim == 2
    except ss.InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (97, 131)])
def test_our_png_holds_the_picture(shape):
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)[::-1, ::-1]
    data = encode_png(picture)
    Image.open(io.BytesIO(data)).verify()
    assert (cv2.imdecode(np.frombuffer(data, np.uint8), 1)[..., ::-1] == picture).all()


@pytest.mark.parametrize("cfa", [BAYER[2], XTRANS, ("RGBGR", "GBRGB", "BRGRG", "GGBBR", "RBGRG")])
def test_the_demosaic_is_its_weights_applied_pixel_by_pixel(cfa):
    period, mosaic = len(cfa), np.random.default_rng(0).integers(0, 1000, (199, 41), np.uint16)
    strips = camera_rgb_strips(mosaic, IspSettings.of(ss.Frame(mosaic, cfa, 1000)))
    found = np.concatenate([planes for _, planes in strips], axis=1)
    rows, columns = (
        np.r_[np.arange(-2, 0) + period, :side, np.arange(side, side + 2) - period]
        for side in mosaic.shape
    )
    around = np.lib.stride_tricks.sliding_window_view(mosaic[rows][:, columns] / 1000, (5, 5))
    y, x = np.indices(mosaic.shape) % period
    expected = np.einsum("yxij,yxcij->cyx", around, demosaic_weights(cfa)[y, x])
    assert found == pytest.approx(expected, abs=1e-5)


def test_an_amplified_preview_of_grey_in_deep_noise_is_grey():
    gains = mosaic_of(np.broadcast_to(1 / np.array(WHITE_BALANCE), (960, 960, 3)), BAYER[0])
    noisy = np.random.default_rng(0).normal(500 + 2 * gains, 10)
    frame = ss.Frame(np.rint(noisy).astype(np.uint16), BAYER[0], 1500, np.full((2, 2), 500.0))
    settings = IspSettings.of(replace(frame, white_balance=WHITE_BALANCE))
    picture = preview(frame.mosaic, settings, gain=100, width=10)
    assert picture.mean(axis=(0, 1)) == pytest.approx([255 * srgb_from_linear(0.2)] * 3, abs=5)


def pack(row, bits):
    """MIPI CSI-2: each group's high bytes, then a byte of low bits from the first pixel up."""
    per, out = 8 // (bits - 8), []
    row = [*row, *[0] * (-len(row) % per)]
    for start in range(0, len(row), per):
        group = row[start : start + per]
        low = sum((value % 2 ** (bits - 8)) << ((bits - 8) * i) for i, value in enumerate(group))
        out += [value >> (bits - 8) for value in group] + [low]
    return bytes(out)


def test_the_packer_against_worked_examples():
    assert pack([0x3FF, 0x000, 0x155, 0x2AA], 10) == bytes([0xFF, 0x00, 0x55, 0xAA, 0b10_01_00_11])
    assert pack([0xABC, 0x123], 12) == bytes([0xAB, 0x12, 0x3C])


ROW_FORMS = {
    'packing = "mipi10"\nbit_depth = 10': lambda row: pack([v % 1024 for v in row], 10),
    'packing = "MIPI12"\nbit_depth = 12': lambda row: pack(row, 12),
    'byte_order = "big"\nbit_depth = 12': lambda row: struct.pack(f">{len(row)}H", *row),
    "bit_shift = 4\nbit_depth = 12": lambda row: struct.pack(
        f"<{len(row)}H", *(v << 4 for v in row)
    ),
    "bit_depth = 8": lambda row: bytes(v % 256 for v in row),
}


@given(
    st.sampled_from(sorted(ROW_FORMS)), st.integers(1, 64), st.integers(0, 9), st.integers(0, 99)
)
def test_dumps_are_unpacked(tmp_path_factory, form, width, padding, offset):
    pixels, packing = PIXELS[:5, :width], '\npacking = "uint8"' * (form == "bit_depth = 8")
    rows = [ROW_FORMS[form](row) + b"\xff" * padding for row in pixels.tolist()]
    layout = f"width = {width}\nheight = 5\nstride = {len(rows[0])}\noffset = {offset}"
    folder = describe(tmp_path_factory.mktemp("dump"), f'cfa = "mono"\n{form}{packing}\n{layout}')
    (folder / "a.RAW").write_bytes(bytes(offset) + b"".join(rows))
    frame = ss.read_frame(folder / "a.RAW")
    assert (frame.mosaic == pixels % (frame.white_dn + 1)).all()
    (folder / "a.RAW").write_bytes(bytes(offset) + b"".join(rows)[:-1])
    with pytest.raises(ss.InputError, match="truncated"):
        ss.read_frame(folder / "a.RAW")


def test_a_dump_of_a_size_that_libraw_knows_is_not_guessed(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(1920 * 1080 * 2))
    with pytest.raises(ss.InputError, match="headerless dump"):
        ss.read_frame(tmp_path / "a.raw")


def test_a_frame_past_the_limit_is_refused_by_its_header(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 16, 0, 0, 0, 0)
    chunks = (
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c))
        for c in (header, b"IDAT")
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    (tmp_path / "a.raw").write_bytes(b"0")
    describe(tmp_path, 'cfa = "mono"\nwidth = 60000\nheight = 60000')
    for name in ("a.png", "a.raw"):
        with pytest.raises(ss.InputError, match="past the limit"):
            ss.read_frame(tmp_path / name)


def test_the_nearest_statement_wins_key_by_key(tmp_path):
    describe(tmp_path, 'cfa = "RGGB"\nbit_depth = 12\niso = 100\nblack_level = [1, 2, 3, 4]')
    inner = tmp_path / "ISO 800" / "été"
    inner.mkdir(parents=True)
    (inner / "sensor.TOML").write_bytes(b'\xef\xbb\xbfcfa = "bggr"\r\nexposure_s = "1/50"\r\n')
    np.save(inner / "a.npy", PIXELS)
    (found,) = run_json(tmp_path, "inspect", "ISO 800")
    assert (found["cfa"], found["iso"], found["exposure_s"], found["black_dn"]) == (
        "BGGR",
        800,
        0.02,
        [1, 2, 3, 4],
    )
    assert found["sources"]["iso"].endswith("ISO 800") and found["sources"]["cfa"].endswith(
        "été/sensor.TOML"
    )
    ss.write_dng(ss.Frame(PIXELS, BAYER[0], 4095, iso=3200), tmp_path / "tagged.dng")
    assert ss.read_frame(tmp_path / "tagged.dng").iso == 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bitdepth = 12", "Did you mean 'bit_depth'"),
        ("cfa = RGGB", "not valid TOML"),
        ('cfa = "RGBW"', "square tile"),
        ('cfa = "RGGB"', "doesn't state its bit_depth"),
        ('cfa = "RGGB"\nbit_depth = 10', "too large for bit_depth"),
        ('cfa = "RGGB"\nbit_depth = 12\nblack_level = [1, 2]', "2 black levels"),
        ("iso = 100\ngain_db = 6", "Keep one"),
    ],
)
def test_a_wrong_sensor_toml_is_explained(tmp_path, text, message):
    np.save(describe(tmp_path, text) / "a.npy", PIXELS)
    with pytest.raises(ss.InputError, match=message):
        ss.read_frame(tmp_path / "a.npy")


@pytest.mark.parametrize("cfa", [*BAYER, XTRANS, MONO], ids=cfa_name)
def test_a_cropped_dng_keeps_its_metadata_and_colours(tmp_path, cfa):
    frame = replace(chart_frame(cfa), iso=102_400, orientation=6).crop(1, 3, 350, 230)
    ss.write_dng(frame, tmp_path / "a.dng")
    back = ss.read_frame(tmp_path / "a.dng")
    for key in (
        "cfa",
        "sensor",
        "origin",
        "iso",
        "exposure_s",
        "f_number",
        "white_balance",
        "orientation",
    ):
        assert getattr(back, key) == getattr(frame, key)
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        theirs = raw.postprocess(
            demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            gamma=(2.4, 12.92),
        )
    ours = ss.render(back)
    assert abs(upright(theirs, 6, undo=True)[PATCHES] - ours[PATCHES].astype(int)).max() <= 2
    assert cfa == MONO or abs(ours[PATCHES] - 255 * srgb_from_linear(CHART[PATCHES])).max() <= 1.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_as_libraw_turns_them(tmp_path, orientation):
    ss.write_dng(replace(chart_frame(MONO), orientation=orientation), tmp_path / "a.dng")
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        turned, flat = raw.postprocess(), raw.postprocess(user_flip=0)
    assert ss.read_frame(tmp_path / "a.dng").orientation == orientation
    assert (upright(flat, orientation) == turned).all()
    assert (upright(turned, orientation, undo=True) == flat).all()


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_reads_our_dng(tmp_path):
    ss.write_dng(chart_frame(BAYER[1]), tmp_path / "a.dng")
    tags = ["-s3", "-Validate", "-ISO", "-BlackLevel", "-ExposureTime", "-CFAPattern"]
    out = subprocess.check_output(["exiftool", *tags, tmp_path / "a.dng"], text=True)
    assert out.splitlines() == ["OK", "6400", "1000", "1/200", "[Blue,Green][Green,Red]"]


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
@pytest.mark.parametrize("cfa", [BAYER[2], XTRANS, MONO], ids=cfa_name)
def test_darktable_renders_our_dng_in_the_same_colours(tmp_path, cfa):
    ss.write_dng(frame := chart_frame(cfa), tmp_path / "a.dng")
    options = [
        "--core",
        "--configdir",
        tmp_path,
        "--cachedir",
        tmp_path,
        "--conf",
        "plugins/darkroom/workflow=none",
        "--conf",
        "plugins/darkroom/chromatic-adaptation=legacy",
    ]
    subprocess.run(
        ["darktable-cli", tmp_path / "a.dng", tmp_path / "a.png", *options],
        check=True,
        capture_output=True,
    )
    theirs = cv2.imread(str(tmp_path / "a.png"))[..., ::-1]
    assert abs(theirs[PATCHES] - ss.render(frame)[PATCHES].astype(int)).mean() < 2


def test_preview_draws_each_frame(tmp_path):
    for name, cfa in (("one/a.dng", BAYER[0]), ("two/a.dng", MONO)):
        ss.write_dng(chart_frame(cfa), tmp_path / name)
    run(tmp_path, "inspect", "one", "two", "--preview")
    bayer, mono = (cv2.imread(str(tmp_path / "previews" / name)) for name in ("a.png", "a-2.png"))
    assert np.ptp(bayer, axis=2).mean() > 5 > np.ptp(mono, axis=2).mean()
