"""A noise model or a layout from outside works through the commands, once it is in its list."""

import io
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.dataset.layouts import LAYOUTS
from sied_synth.dataset.layouts.base import Layout, SamplePaths, StoredMosaic
from sied_synth.synthesis.noise_models import NOISE_MODELS
from sied_synth.synthesis.terms import NoiseTerms
from tests.helpers import manifest, run, run_json

GENERATE = "generate", "--lux", "0.001-0.01", "--iso", 6400


@pytest.mark.parametrize("times_too_noisy", [1, 2])
def test_a_made_up_noise_model(workspace, monkeypatch, times_too_noisy):
    def gaussian_pixels(sensor):
        sigma_dn = times_too_noisy * sensor.pixel_sigma_dn
        return NoiseTerms(replace(sensor, darks=None), gaussian_sigma_dn=sigma_dn)

    monkeypatch.setitem(NOISE_MODELS, "made-up", gaussian_pixels)
    run(workspace, *GENERATE, "--noise", "made-up", "--jobs", 2)
    verdict = run_json(workspace, "verify-kl", code=1)  # the camera's noise is not Gaussian
    (band,) = verdict["bands"]
    assert "the made-up noise model is unlike" in verdict["causes"][0]
    assert band["samples"] == 6
    assert band["checks"]["noise_ratio"] == ("passed" if times_too_noisy == 1 else "failed")


def test_a_made_up_layout(workspace, monkeypatch):
    class TransposedArrays(Layout):
        def paths(self, crop_name, crop_number, band):
            return SamplePaths(
                f"x/{band.name}/{crop_number}.npy", f"y/{crop_number}.png", f"z/{crop_number}.npy"
            )

        def encode_mosaic(self, frame, flip, seed):
            file = io.BytesIO()
            np.save(file, frame.mosaic.T)
            return (file.getvalue(),)

        def read_mosaic(self, path, _, flip):
            return StoredMosaic(np.ascontiguousarray(np.load(path).T))

    monkeypatch.setitem(LAYOUTS, "made-up", TransposedArrays)
    run(workspace, *GENERATE, "--layout", "made-up", "--jobs", 2)
    run(workspace, *GENERATE, "--out", "native")
    ours, native = manifest(workspace / "dataset"), manifest(workspace / "native")
    assert len(ours) == 6
    for made_up, usual in zip(ours, native, strict=True):
        expected = ss.read_frame(workspace / "native" / usual["low"]).mosaic
        assert np.array_equal(np.load(workspace / "dataset" / made_up["low"]).T, expected)
    verdict = run_json(workspace, "verify-kl")
    assert verdict["bands"] == run_json(workspace, "verify-kl", "native")["bands"]
    assert "Nothing to do" in run(workspace, *GENERATE, "--layout", "made-up").stderr
