"""Photographs as scenes, and the built-in cameras."""

import csv
import io
import math
import shutil
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image, ImageCms
from skimage import data

import sied_synth as ss
from sied_synth.frames.photos import read_photo
from sied_synth.sensor.built_in import BUILT_IN
from sied_synth.simulation import traits
from tests.helpers import calibrated, manifest, real_data, run, run_json

PHOTO = data.astronaut()[:201, 100:363]
TINY = "widths = [8, 8, 8]\ndiffusion_widths = [8, 8]\npatch = 32\nbatch = 1"
SMALL = ss.SimulatedCamera(width=192, height=144)


def folder_of(parent, **pictures):
    (parent / "photos").mkdir()
    for name, picture in pictures.items():
        Image.fromarray(picture).save(parent / f"photos/{name}.png")
    return parent / "photos"


def test_photographs_alone_are_enough(tmp_path):
    folder_of(tmp_path, a=PHOTO, b=data.coffee()[:150, :131], c=data.camera()[:160, :160])
    run(tmp_path, "generate", "--profile", "sony-a7s2", "--photos", "photos")
    verdict = run_json(tmp_path, "verify-kl")["verdict"]
    assert verdict.startswith("Passed: self-consistent only")
    assert "no real darks" in verdict and "PMN" in verdict
    assert "no real darks" in (tmp_path / "dataset/report.html").read_text()
    first = manifest(tmp_path / "dataset")[0]
    assert (first["scene"], first["source"]) == ("a", "photo")
    assert np.array_equal(Image.open(tmp_path / "dataset" / first["reference"]), PHOTO)
    again = run(tmp_path, "generate", "--profile", "sony-a7s2", "--photos", "photos")
    assert "Nothing to do" in again.output

    pytest.importorskip("torch")
    (tmp_path / "tiny.toml").write_text(TINY)
    run(tmp_path, "train", "--preset", "tiny.toml", "--steps", 2)
    run(tmp_path, "restore", f"dataset/{first['low']}")
    assert Image.open(next((tmp_path / "restored").iterdir())).size == (263, 201)
    scored = run(tmp_path, "evaluate", "--no-lpips")
    assert "another camera" not in scored.output
    assert len({item["low"].shape for item in ss.FreshNoise(tmp_path / "dataset", length=9)}) == 1


def smooth_picture():
    """Soft colours, and a white patch."""
    colours = np.random.default_rng(0).uniform(40, 215, (4, 5, 3)).astype(np.float32)
    picture = cv2.GaussianBlur(cv2.resize(colours, (320, 240)), None, 8).round()  # with no creases
    picture[:40, :40] = 255
    return picture.astype(np.uint8)


def colour_error(picture, smooth):
    """The worst over 5x5 pixels, since a demosaic spreads the photograph's own 8-bit steps."""
    return abs(cv2.blur(picture.astype(np.float32) - smooth, (5, 5)))[52:-8, 8:-8].max()


@pytest.mark.parametrize("camera", ["sony-a7s2", "canon-5d4", "sony-imx686"])
def test_a_bright_capture_renders_back_to_the_photograph(tmp_path, camera):
    smooth, out = smooth_picture(), tmp_path / "dataset"
    photos, iso = folder_of(tmp_path, a=smooth, b=PHOTO), ss.load_profile(camera).isos[0].iso
    assert ss.generate(None, camera, out, photos=photos, amplification=1, iso=iso, frames=16).ok

    def rendered(entry):
        """Even a full well has shot noise of several levels, so a burst is averaged."""
        frames = [ss.read_frame(out / each["low"]) for each in (entry, *entry["burst"])]
        mean = np.mean([frame.mosaic for frame in frames], axis=0).round()
        return ss.render(replace(frames[0], mosaic=mean))

    colours, detail = map(rendered, manifest(out))
    assert colour_error(colours, smooth) <= 2
    assert colours[8:32, 8:32].mean(axis=(0, 1)).min() >= 253  # and white is not pink
    for colour in range(3):
        shift, _ = cv2.phaseCorrelate(*(np.float32(x[:200, :256, colour]) for x in (detail, PHOTO)))
        assert math.hypot(*shift) < 0.1


def test_libraw_develops_the_photographs_colours_too(tmp_path):
    smooth, out = smooth_picture(), tmp_path / "dataset"
    ss.generate(None, "sony-a7s2", out, photos=folder_of(tmp_path, a=smooth), electrons=1)
    with rawpy.imread(str(out / manifest(out)[0]["reference_raw"])) as raw:
        options = {"no_auto_bright": True, "gamma": (2.4, 12.92), "adjust_maximum_thr": 0}
        developed = raw.postprocess(use_camera_wb=True, **options)
    assert colour_error(developed, smooth) <= 2


@pytest.mark.parametrize(
    "camera",
    [
        replace(SMALL, cfa="GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"),
        replace(SMALL, cfa="mono"),
        replace(SMALL, traits=(traits.LensShading((2.2, 1.9, 2.0)), traits.JunkColumns())),
    ],
    ids=["x-trans", "mono", "shaded, with a junk border"],
)
def test_photographs_larger_and_smaller_than_the_sensor(tmp_path, camera):
    profile, out = calibrated(tmp_path, camera, (100, 1600)), tmp_path / "dataset"
    pictures = {"large": data.astronaut()[:401, :499], "small": PHOTO[:77, :95]}
    options = {"electrons": 8, "iso": (400, 1600), "test_fraction": 0}
    assert ss.generate(None, profile, out, photos=folder_of(tmp_path, **pictures), **options).ok
    verdict = ss.verify(out)
    assert verdict.passed and verdict.bands[0].checks["noise_ratio"] == "passed"
    for entry in manifest(out):
        photo, reference = pictures[entry["scene"]], np.array(Image.open(out / entry["reference"]))
        assert ss.read_frame(out / entry["low"]).mosaic.shape == photo.shape[:2]
        if camera.cfa == "mono":
            assert abs(reference[..., 0] - photo @ [0.21, 0.72, 0.07]).mean() < 4
        else:
            assert np.array_equal(reference, photo)

    pytest.importorskip("torch")
    for items in (ss.Pairs(out), ss.FreshNoise(out, crop=180, length=6)):
        for item in items:
            variance = item["shot_scale"] * item["clean"] + item["read_variance"]
            noise = ((item["low"] - item["clean"]) ** 2 / variance).mean()
            assert noise == pytest.approx(1, abs=0.08)  # 4 standard errors of the small one


def test_a_crop_says_where_it_lies_in_the_photograph(tmp_path):
    photos, out = folder_of(tmp_path, a=PHOTO), tmp_path / "dataset"
    ss.generate(None, "nikon-d850", out, photos=photos, electrons=1, crop=64, crops_per_scene=3)
    for entry in manifest(out):
        x, y = entry["photo_origin"]
        assert np.array_equal(Image.open(out / entry["reference"]), PHOTO[y : y + 64, x : x + 64])


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
@pytest.mark.parametrize("orientation", [2, 3, 6, 7, 8])
def test_exif_orientation_is_honoured(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(PHOTO).save(path, exif=exif, lossless=True)
    turned = {2: PHOTO[:, ::-1], 3: PHOTO[::-1, ::-1], 6: np.rot90(PHOTO, -1), 8: np.rot90(PHOTO)}
    wanted = PHOTO[::-1, ::-1].swapaxes(0, 1) if orientation == 7 else turned[orientation]
    assert abs(read_photo(path).astype(int) - wanted).mean() <= (5 if suffix == "jpg" else 0)


def test_grey_deep_and_transparent_files(tmp_path):
    deep = np.random.default_rng(0).integers(2**16, size=(40, 50, 4), dtype=np.uint16)
    over_black = np.rint(deep[..., :3] * (deep[..., 3:] / 65535))
    cv2.imwrite(str(tmp_path / "colour.png"), deep[..., 2::-1])
    cv2.imwrite(str(tmp_path / "grey.png"), deep[..., 0])
    cv2.imwrite(str(tmp_path / "alpha.png"), deep[..., [2, 1, 0, 3]])
    turned = [(274, 3, 1, 6, True)]
    tifffile.imwrite(tmp_path / "turned.tif", deep[..., :3], photometric="rgb", extratags=turned)
    palette = Image.fromarray(PHOTO).quantize(16)
    palette.save(tmp_path / "palette.png", transparency=0)
    for name, wanted in {
        "colour.png": deep[..., :3],
        "grey.png": deep[..., [0, 0, 0]],
        "alpha.png": over_black,
        "turned.tif": np.rot90(deep[..., :3], -1),
        "palette.png": np.array(palette.convert("RGB")) * (np.array(palette) != 0)[..., None],
    }.items():
        assert abs(read_photo(tmp_path / name) - wanted.astype(float)).max() <= 1, name
    out = tmp_path / "dataset"
    assert ss.generate(None, "canon-70d", out, photos=tmp_path, electrons=5).samples == 5
    assert np.array_equal(Image.open(out / "reference/colour_0.png"), np.rint(deep[..., :3] / 257))


@pytest.mark.parametrize("bits", [8, 16])
def test_an_embedded_colour_profile_is_honoured(tmp_path, bits):
    smooth, path = smooth_picture(), tmp_path / "a.tif"
    linear = np.where(smooth <= 10, smooth / 255 / 12.92, ((smooth / 255 + 0.055) / 1.055) ** 2.4)
    # From linear sRGB to Adobe RGB (1998), whose gamma is 563/256.
    to_adobe = np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]])
    adobe = np.rint((linear @ to_adobe.T) ** (256 / 563) * (2**bits - 1)).astype(f"uint{bits}")
    tifffile.imwrite(path, adobe, iccprofile=imagecodecs.cms_profile("adobergb"))
    assert abs(adobe * (255 / (2**bits - 1)) - smooth).max() > 20
    assert abs(read_photo(path) * (255 / (2**bits - 1)) - smooth).max() <= (3 if bits == 8 else 1)

    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(PHOTO).save(tmp_path / "b.png", icc_profile=srgb)
    assert np.array_equal(read_photo(tmp_path / "b.png"), PHOTO)


def test_no_file_is_dropped_in_silence_and_copies_share_a_split(tmp_path):
    photos = folder_of(tmp_path, a=PHOTO, b=PHOTO[::-1], tiny=PHOTO[:8], black=0 * PHOTO)
    for index in range(6):
        shutil.copy(photos / "a.png", photos / f"copy{index}.png")
    Image.fromarray(PHOTO).save(whole := io.BytesIO(), "jpeg")
    (photos / "cut.jpg").write_bytes(whole.getvalue()[:3000])
    (photos / "text.tif").write_text("no picture")
    (photos / "phone.heic").write_text("")
    options = "--profile sony-a7s2 --photos photos --electrons 1 --test-fraction 0.5"
    said = run(tmp_path, "generate", *options.split(), code=1).output
    for words in ("cut.jpg", "text.tif", "phone.heic", "tiny.png is 263x8", "black: skipped"):
        assert words in " ".join(said.split())
    splits = {entry["scene"]: entry["split"] for entry in manifest(tmp_path / "dataset")}
    assert len(splits) == 8
    assert {split for scene, split in splits.items() if scene != "b"} == {"train", "test"} - {
        splits["b"]
    }


def published_figures():
    """(name, ISO, gain, pixel sigma, row sigma), from the published tables themselves."""
    with real_data("sony-a7s2-parameters.csv").open() as file:
        for row in csv.DictReader(file):
            keys = "gain_dn_per_e", "gaussian_sigma_dn", "row_sigma_dn"
            yield "sony-a7s2", int(row["iso"]), *(float(row[key]) for key in keys)
    with real_data("published-noise-laws.csv").open() as file:
        for row in csv.DictReader(file):
            (name,) = (n for n, each in BUILT_IN.items() if row["camera"].startswith(each.model))
            for iso in (100, 140, 800, 3000, 6400):
                gain = float(row["gain_at_iso_100"]) * iso / 100
                pixel, rows = (
                    gain ** float(row[f"{kind}_slope"]) * math.exp(float(row[f"{kind}_bias"]))
                    for kind in ("gaussian", "row")
                )
                yield name, iso, gain, pixel, rows


def test_built_in_cameras_have_their_published_gain_and_noise():
    seen = set()
    for name, iso, gain, pixel, rows in published_figures():
        profile = ss.load_profile(name)
        camera, lowest = profile.camera, profile.isos[0]
        black, level = lowest.black_dn[0], (camera.white_dn - lowest.black_dn[0]) // 2
        flat = ss.Frame(
            np.full((2800, 384), black + level), "RGGB", camera.white_dn, black, lowest.iso,
            cropped_from=(camera.width, camera.height),
        )  # fmt: skip
        darks = np.vstack([ss.darken(flat, profile, 0, iso, seed).mosaic for seed in range(6)])
        own_pixel = darks.var(axis=1, ddof=1).mean() ** 0.5
        own_rows = (darks.mean(axis=1).var() - own_pixel**2 / 384) ** 0.5
        # The flat has no shot noise of its own, so thinning it gives 1 - keep of a real frame's.
        scale = min(0.4 * gain / lowest.gain_dn_per_e, 0.4)
        lit, keep = ss.darken(flat, profile, scale, iso).mosaic, scale * lowest.gain_dn_per_e / gain
        own_gain = (lit.var() - darks.var()) / (lit.mean() - black) / (1 - keep)
        errors = abs(np.array([own_gain / gain, own_pixel / pixel, own_rows / rows]) - 1)
        assert errors.max() < 0.03, (name, iso, errors)
        seen.add(name)
    assert seen == set(BUILT_IN)


def test_the_list_of_cameras_and_a_folder_of_the_same_name(studio, tmp_path, monkeypatch):
    listed = {each["name"]: each["source"] for each in run_json(tmp_path, "cameras")}
    assert "PMN" in listed["sony-a7s2"] and "ELD" in listed["nikon-d850"]
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ss.InputError, match="sony-a7s2"):
        ss.load_profile("sony-a7")
    with pytest.raises(ss.InputError, match="ISO 1800"):  # inside its gain switch
        ss.load_profile("sony-a7s2").sensor.state_at(1800)
    shutil.copytree(studio / "profile", "sony-a7s2")
    assert ss.load_profile("sony-a7s2").camera.name == "Simulated camera"
