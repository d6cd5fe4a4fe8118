"""FITS headers, and TIFF and FITS files that hold many frames."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits

import sied_synth as ss
from sied_synth.frames.discover import find_frames, frames_in, need_frames
from sied_synth.frames.read import frame_fingerprint
from sied_synth.frames.sidecar import sidecar_of
from tests.helpers import real_data, run_json

FRAMES = np.random.default_rng(0).integers(0, 65536, (5, 48, 64)).astype(np.uint16)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sensor.toml").write_text('cfa = "mono"\nbit_depth = 16\n')
    return tmp_path


def write_fits(path, header, pixels=FRAMES[0]):
    path.parent.mkdir(exist_ok=True)
    fits.writeto(path, pixels, fits.Header(header))
    return path


def add_to_toml(folder, text):
    with (folder / "sensor.toml").open("a") as file:
        file.write(text)


def test_real_headers_give_time_temperature_and_camera():
    found = run_json(real_data("sbig-ccd"), "inspect", "darkframes")
    assert len(found) == 15
    for facts in found:  # the names, such as dark_m5C_150s.fit, tell the truth
        kind, cooling, last = facts["path"].removeprefix("darkframes/").split("_")
        assert facts["exposure_s"] == (0 if kind == "bias" else float(last.removesuffix("s.fit")))
        assert facts["temperature_c"] == pytest.approx(-float(cooling[1:-1]), abs=0.3)
        assert (facts["camera"], facts["iso"]) == ("SBIG STL-1001 3 CCD Camera", 100)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({"EXPTIME": 0.0}, {"exposure_s": 0.0}),
        ({"EXPOSURE": "2.5", "CCD_TEMP": 0}, {"exposure_s": 2.5, "temperature_c": 0.0}),
        ({"EXPTIME": -1, "CCD-TEMP": -999}, {"exposure_s": None, "temperature_c": None}),
        ({"SET-TEMP": -10, "EGAIN": 0.5}, {"temperature_c": None, "iso": None, "gain_db": None}),
        ({"ISOSPEED": 1600}, {"iso": 1600, "gain_db": None}),
        ({"INSTRUME": "ZWO ASI2600MM Pro", "GAIN": 200}, {"iso": 1000, "gain_db": 20}),
        ({"INSTRUME": "ZWO ASI2600MM Pro", "GAIN": 0}, {"iso": 100, "gain_db": 0}),
        ({"INSTRUME": "QHY600M", "GAIN": 56}, {"iso": None, "camera": "QHY600M"}),
    ],
)
def test_header_keywords(folder, header, expected):
    frame = ss.read_frame(write_fits(folder / "a.fits", header))
    assert {key: getattr(frame, key) for key in expected} == expected


@pytest.mark.parametrize("rows", [46, 47])
@pytest.mark.parametrize("order", ["TOP-DOWN", "BOTTOM-UP", None])
@pytest.mark.parametrize(("x", "y"), [(0, 0), (1, 0), (0, 1)])
def test_the_bayer_pattern_names_the_stored_pixels(tmp_path, x, y, order, rows):
    (tmp_path / "sensor.toml").write_text("bit_depth = 8")
    sensor = np.tile(np.frombuffer(b"GRBG", np.uint8).reshape(2, 2), (24, 32))
    stored = sensor[y : y + rows, x:][:: -1 if order == "BOTTOM-UP" else 1]
    header = {"BAYERPAT": "GRBG", "XBAYROFF": x, "YBAYROFF": y, "ROWORDER": order}
    frame = ss.read_frame(write_fits(tmp_path / "a.fits", header, stored))
    assert np.array_equal(frame.mosaic, stored)
    assert frame.cfa == tuple(row.tobytes().decode() for row in stored[:2, :2])


def test_the_folders_override_a_header(folder):
    add_to_toml(folder, "exposure_s = 3\ntemperature_c = -20\n")
    header = {"BAYERPAT": "RGGB", "EXPTIME": 1, "CCD-TEMP": 5, "INSTRUME": "ZWO ASI", "GAIN": 60}
    frame = ss.read_frame(write_fits(folder / "ISO800" / "a.fits", header))
    assert (frame.cfa, frame.exposure_s, frame.temperature_c) == (("M",), 3, -20)
    assert (frame.iso, frame.gain_db) == (800, None)


def test_two_gain_settings_are_not_pooled_under_one_label(folder):
    for gain in (0, 100):
        write_fits(folder / f"darks/{gain}.fits", {"INSTRUME": "ZWO ASI", "GAIN": gain})
    assert [ss.read_frame(path).iso for path in need_frames(folder, "darks")] == [100, 316]
    add_to_toml(folder, "iso = 100")
    with pytest.raises(ss.InputError, match=r"GAIN = 0 and .* GAIN = 100, but .* both ISO 100"):
        ss.calibrate(folder / "darks", out=folder / "profile")
    assert len(run_json(folder, "inspect", "darks")) == 2


def tiff_with_thumbnails(path, frames):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1)
        for frame in frames:
            tiff.write(frame, compression="lzw")
        tiff.write(frames[0][::4, ::4])


def fits_with_a_unit_each(path, frames):
    units = [fits.PrimaryHDU(header=fits.Header({"INSTRUME": "Camera", "EXPTIME": 99}))]
    for index, frame in enumerate(frames):
        units.append(fits.ImageHDU(frame, fits.Header({"EXPTIME": index}), name="SCI"))
        units.append(fits.ImageHDU(frame * 0, name="DQ"))
    fits.HDUList(units).writeto(path)


def compressed_cube(path, frames):
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(frames)]).writeto(path)


STACK_WRITERS = {
    "pages.tif": lambda path, frames: tifffile.imwrite(path, frames, photometric="minisblack"),
    "thumbnails.tiff": tiff_with_thumbnails,
    "imagej.tif": lambda path, frames: tifffile.imwrite(
        path, frames, imagej=True, truncate=True, byteorder=">", metadata={"axes": "TYX"}
    ),
    "cube.fits": fits.writeto,
    "compressed.fits": compressed_cube,
    "units.FIT": fits_with_a_unit_each,
}


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_each_frame_of_a_stack_has_a_path_of_its_own(folder, name):
    STACK_WRITERS[name](stack := folder / name, FRAMES)
    paths = find_frames(folder)
    assert paths == frames_in([stack]) and paths[2].name == name.replace(".", "@0003.")
    assert frames_in(paths[2:3]) == paths[2:3]
    frames = [ss.read_frame(path) for path in paths]
    assert np.array_equal([frame.mosaic for frame in frames], FRAMES)
    assert np.array_equal(ss.read_frame(frames[3].name).mosaic, FRAMES[3])
    assert len({frame_fingerprint(path) for path in paths}) == 5
    with pytest.raises(ss.InputError, match=r"is a stack of 5 frames.*@0001"):
        ss.read_frame(stack)
    with pytest.raises(ss.InputError, match="has no frame 6"):
        ss.read_frame(stack.with_stem(f"{stack.stem}@6"))


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_a_stack_of_one_is_a_plain_frame(folder, name):
    STACK_WRITERS[name](folder / name, FRAMES[:1])
    assert find_frames(folder) == [folder / name]
    assert np.array_equal(ss.read_frame(folder / name).mosaic, FRAMES[0])


def test_a_units_own_header_comes_before_the_files(folder):
    fits_with_a_unit_each(folder / "a.fits", FRAMES)
    frame = ss.read_frame(folder / "a@0003.fits")
    assert (frame.exposure_s, frame.camera) == (2, "Camera")


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("name", ["imagej.tif", "cube.fits"])
def test_only_the_frame_that_is_asked_for_is_read(folder, name):
    STACK_WRITERS[name](stack := folder / name, FRAMES)
    stack.write_bytes(stack.read_bytes()[:-5000])
    first, *_, last = find_frames(folder)
    assert np.array_equal(ss.read_frame(first).mosaic, FRAMES[0])
    with pytest.raises(ss.InputError, match=f"{name} is truncated"):
        ss.read_frame(last)


def test_a_tiff_that_lost_its_later_pages_is_not_taken_for_one_frame(folder):
    STACK_WRITERS["pages.tif"](stack := folder / "a.tif", FRAMES)
    stack.write_bytes(stack.read_bytes()[:20_000])
    assert find_frames(folder) == [stack]
    with pytest.raises(ss.InputError, match="breaks off after page 1"):
        ss.read_frame(stack)


def test_a_missing_strip_is_not_filled_with_zeros(folder):
    tifffile.imwrite(folder / "a.tif", FRAMES[0], rowsperstrip=24, compression="zlib")
    with tifffile.TiffFile(folder / "a.tif", mode="r+") as tiff:
        counts = tiff.pages.first.tags["StripByteCounts"]
        counts.overwrite((counts.value[0], 0))
    with pytest.raises(ss.InputError, match="pixels are missing"):
        ss.read_frame(folder / "a.tif")


def test_colour_pictures_are_not_stacks(folder):
    tifffile.imwrite(folder / "a.tif", np.moveaxis(FRAMES[:3], 0, 2), photometric="rgb")
    tifffile.imwrite(folder / "b.tif", FRAMES[:3], photometric="rgb", planarconfig="separate")
    tifffile.imwrite(folder / "c.tif", FRAMES[:3], imagej=True, metadata={"mode": "composite"})
    write_fits(folder / "d.fits", {}, FRAMES[:3])
    paths = find_frames(folder)
    assert len(paths) == 4
    for path in paths:
        with pytest.raises(ss.InputError, match="holds no mosaic"):
            ss.read_frame(path)
    for name, header in (("e.fits", {"IMAGETYP": "Dark Frame"}), ("f.fits", {"CTYPE3": "TIME"})):
        assert len(frames_in([write_fits(folder / name, header, FRAMES[:3])])) == 3


def test_a_real_file_keeps_a_name_that_looks_numbered(folder):
    tifffile.imwrite(folder / "a@0002.tif", FRAMES[4])
    STACK_WRITERS["pages.tif"](folder / "a.tif", FRAMES)
    assert np.array_equal(ss.read_frame(folder / "a@0002.tif").mosaic, FRAMES[4])
    with pytest.raises(ss.InputError, match="has the name of a frame of the stack"):
        find_frames(folder)


def test_a_linked_stack_is_described_where_it_lies(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/sensor.toml").write_text("iso = 400")
    fits.writeto(tmp_path / "data/a.fits", FRAMES)
    (tmp_path / "link.fits").symlink_to(tmp_path / "data/a.fits")
    assert sidecar_of(tmp_path / "link@0002.fits").iso == 400


@pytest.mark.parametrize("name", ["pages.tif", "cube.fits"])
def test_calibration_from_stacks_finds_the_planted_sensor(folder, name):
    add_to_toml(folder, "iso = 100")
    rng, gain_dn_per_e, read_sigma_dn = np.random.default_rng(0), 2.5, 6.0
    for kind, levels_e in (("darks", [0] * 12), ("flats", np.repeat([500, 2000, 6000, 12000], 2))):
        electrons = rng.poisson(np.reshape(levels_e, (-1, 1, 1)), (len(levels_e), 192, 256))
        values = gain_dn_per_e * electrons + rng.normal(1000, read_sigma_dn, electrons.shape)
        (folder / kind).mkdir()
        STACK_WRITERS[name](folder / kind / name, np.rint(values).astype(np.uint16))
    (entry,) = ss.calibrate(folder / "darks", folder / "flats", out=folder / "profile").isos
    # A variance from n values has a relative error of sqrt(2 / n). Both limits are 5 of those.
    assert entry.gain_dn_per_e == pytest.approx(gain_dn_per_e, rel=5 * np.sqrt(2 / 4 / 192 / 256))
    assert entry.read_sigma_dn**2 == pytest.approx(
        read_sigma_dn**2 + 1 / 12, rel=5 * np.sqrt(2 / 11 / 192 / 256)
    )
    assert entry.darks == 12
