"""The ready model, and what is made with it: pictures, denoised RAW and ONNX."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rawpy
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

pytest.importorskip("torch")

import torch

import sied_synth as ss
from sied_synth.dataset.capture import Capture
from sied_synth.frames.cfa import XTRANS, cfa_name
from sied_synth.frames.colour import linear_from_srgb, srgb_from_linear
from sied_synth.frames.gain_map import GainMap
from sied_synth.restoration import checkpoint
from sied_synth.restoration.data.exposure import amplified, exposure_of
from sied_synth.restoration.ready import pictures
from sied_synth.restoration.ready.retrain import retrain
from sied_synth.restoration.restore import restore_capture
from tests.helpers import run

torch.set_num_threads(1)
PHOTO = data.chelsea()[:264, 40:424]
CAMERA = ss.SimulatedCamera(width=384, height=264, shading_e=0, seed=21)
CFAS = {"bayer": "GRBG", "mono": "mono", "x-trans": cfa_name(XTRANS)}


@pytest.fixture(scope="module")
def ready():
    return ss.load_checkpoint("ready")


def light_of(camera, level_e):
    light = camera.electrons(linear_from_srgb(PHOTO / 255), 1, 1, 1)
    return light * (level_e / light.mean())


def shot(level_e, cfa="RGGB", iso=6400, **changes):
    camera = replace(CAMERA, cfa=cfa, **changes)
    return camera.capture(light_of(camera, level_e), iso, np.random.default_rng(0))


def psnr(picture, reference):
    """After one brightness factor."""
    light, wanted = (linear_from_srgb(each / 255) for each in (picture, reference))
    matched = srgb_from_linear((light * wanted.mean() / light.mean()).clip(0, 1))
    return peak_signal_noise_ratio(reference / 255, matched)


def test_it_is_small_and_finished(ready):
    assert (checkpoint.READY_FOLDER / checkpoint.MODEL).stat().st_size < 6e6
    assert ready.run.progress == 1


@pytest.mark.parametrize("kind", CFAS)
@pytest.mark.parametrize(("level_e", "margin_db"), [(15, 1.0), (1.5, 0.5)])
def test_it_beats_the_best_blur_on_any_mosaic_without_a_profile(ready, kind, level_e, margin_db):
    frame = shot(level_e, CFAS[kind])
    clean = replace(frame, mosaic=np.rint(512 + light_of(replace(CAMERA, cfa=CFAS[kind]), 1500)))
    reference = ss.render(clean)
    noisy = amplified(Capture.of(frame, None), exposure_of(Capture.of(frame, None)), 1.0)
    blurs = (cv2.GaussianBlur(noisy, (0, 0), sigma).clip(0) for sigma in 1.3 ** np.arange(10))
    best_blur = max(psnr(255 * srgb_from_linear(blur), reference) for blur in blurs)
    assert psnr(ss.restore(frame, ready), reference) > best_blur + margin_db


def test_restore_needs_no_run_and_no_profile(tmp_path, tiny_studio):
    ss.write_dng(shot(5), tmp_path / "a.dng")
    assert "Used the ready model" in run(tmp_path, "restore", "a.dng").stderr
    picture = cv2.imread(str(tmp_path / "restored/a.png"))[..., ::-1]
    assert psnr(picture, PHOTO) > 25 and 90 < picture.mean() < 140
    run(tmp_path, "train", tiny_studio / "dataset", "--preset", "small", "--steps", 1)
    assert "--checkpoint ready" in run(tmp_path, "restore", "a.dng", code=1).stderr
    run(tmp_path, "restore", "a.dng", "--checkpoint", "ready", "--out", "named")
    assert (tmp_path / "named/a.png").read_bytes() == (tmp_path / "restored/a.png").read_bytes()
    for arguments in (("restore", "a.dng", "--raw"), ("export",)):
        assert "needs a light model" in run(tmp_path, *arguments, code=1).stderr


@pytest.mark.parametrize("level_e", [15, 0.3])
def test_tiles_leave_no_trace(ready, level_e):
    frame = shot(level_e, "GBRG")
    wide = Capture.of(replace(frame, mosaic=np.tile(frame.mosaic[:70], 4)[:, :1531]), None)
    tiled, whole = (restore_capture(wide, ready, tile) for tile in (16, 4096))
    assert whole.shape == (70, 1531, 3) and abs(tiled - whole.astype(int)).max() <= 1


@pytest.mark.parametrize("size", [(6, 6), (31, 7), (13, 40)])
@pytest.mark.parametrize("kind", CFAS)
def test_tiny_and_blank_frames(ready, kind, size):
    frame = shot(1.5, CFAS[kind]).crop(1, 1, *size)
    assert ss.restore(frame, ready).shape == (*size[::-1], 3)
    saturated = replace(frame, mosaic=np.full(size[::-1], frame.white_dn))
    assert ss.restore(saturated, ready).min() >= 254
    assert ss.restore(replace(frame, mosaic=np.full(size[::-1], 512)), ready).mean() < 70


def test_a_saturated_lamp_is_white_and_leaves_the_dark_scene_alone(ready):
    frame = shot(3)
    without = ss.restore(frame, ready)
    frame.mosaic[100:160, 150:230] = frame.white_dn
    picture = ss.restore(frame, ready)
    assert picture[103:157, 153:227].min() >= 254
    assert (
        psnr(picture[166:], without[166:]) > 32
        and picture[166:].mean() > 0.9 * without[166:].mean()
    )


def test_lens_shading_is_corrected(ready):
    frame = CAMERA.capture(np.linspace(40, 20, 384), 6400, np.random.default_rng(0))
    gains = 40 / np.linspace(40, 20, 9)[None]
    shading = GainMap(gains, (0, 0), (383 / 8, 1), range(384), range(264))
    picture = ss.restore(replace(frame, gain_maps=[shading], white_balance=(1, 1, 1)), ready)
    assert picture[:, :40].mean() == pytest.approx(picture[:, -40:].mean(), abs=2)


@pytest.mark.parametrize("kind", CFAS)
def test_raw_keeps_a_signal_under_one_dn_and_opens_in_libraw(tmp_path, kind):
    frame = shot(3, CFAS[kind], iso=100, read_e=1.5, converter_dn=0.4)
    true_dn = 0.25 * light_of(replace(CAMERA, cfa=CFAS[kind]), 3)
    ss.write_dng(replace(frame, orientation=6), tmp_path / "a.dng")
    run(tmp_path, "restore", "a.dng", "--raw")
    with rawpy.imread(str(tmp_path / "restored/a.dng")) as raw:
        mosaic = raw.raw_image_visible.copy()
        assert raw.postprocess(half_size=True).shape[:2] in ((192, 132), (384, 264))
    stated = ss.read_frame(tmp_path / "restored/a.dng")
    denoised_dn = mosaic / 65535 / (stated.iso / frame.iso) * (frame.white_dn - 512)
    assert stated.cfa == frame.cfa and len(np.unique(mosaic)) > 1000 and true_dn.mean() < 1
    assert denoised_dn.mean() == pytest.approx(true_dn.mean(), rel=0.05)
    assert np.std(denoised_dn - true_dn) < 0.2 * np.std(frame.mosaic - true_dn)


def test_raw_never_replaces_its_input(tmp_path):
    ss.write_dng(shot(5).crop(0, 0, 64, 64), tmp_path / "a.dng")
    before = (tmp_path / "a.dng").read_bytes()
    run(tmp_path, "restore", "a.dng", "--raw", "--out", ".", "--overwrite", code=1)
    assert (tmp_path / "a.dng").read_bytes() == before


@pytest.mark.parametrize("kind", CFAS)
def test_onnx_runtime_gives_the_same_picture(tmp_path, ready, kind):
    onnxruntime = pytest.importorskip("onnxruntime")
    run(tmp_path, "export", "--out", "a.onnx", "--cfa", CFAS[kind])
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    binnings = []
    for level_e, size in ((15, (384, 264)), (15, (101, 77)), (0.3, (379, 251))):
        frame = shot(level_e, CFAS[kind]).crop(0, 0, *size)
        inputs = ss.onnx_inputs(frame, ready)
        (picture,) = session.run(None, inputs)
        assert abs(picture[0].transpose(1, 2, 0) * 255 - ss.restore(frame, ready)).max() <= 1
        binnings.append(inputs["binning"])
    assert binnings[0] == 1 < binnings[2]


def test_export_replaces_only_its_own_file(tmp_path):
    (tmp_path / "mine.onnx").write_bytes(b"\x08mine")
    assert "not ours" in run(tmp_path, "export", "--out", "mine.onnx", "--overwrite", code=1).stderr
    run(tmp_path, "export", "--cfa", "mono")
    assert "--overwrite" in run(tmp_path, "export", code=1).stderr
    run(tmp_path, "export", "--overwrite")


def test_without_the_extra_one_line_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from sied_synth.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "restore", "a.dng"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and 'pip install ".[train]"' in line


def test_the_retraining_command(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "PHOTOGRAPHS", ("a.jpg",))
    cv2.imwrite(str(tmp_path / "a.jpg"), cv2.resize(PHOTO, (900, 700)))
    options = "--out", tmp_path / "out", "--share", tmp_path, "--leaves", 2, "--minutes", 0.005
    try:
        retrain.main(list(map(str, options)), standalone_mode=False)
    finally:
        torch.set_flush_denormal(False)
    assert ss.restore(shot(5), tmp_path / "out").shape == (264, 384, 3)
