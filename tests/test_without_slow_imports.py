"""`generate` does without SciPy, Matplotlib and numba's compiler. Its stand-ins must equal them."""

import base64
import csv
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import fft, stats
from scipy.interpolate import PchipInterpolator

from sied_synth.frames.patch_noise import cosine_transform, mean_of_lowest
from sied_synth.report.curves import Axis, Curve, plotted_curves
from sied_synth.sensor.monotone_cubic import MonotoneCubic


@pytest.mark.parametrize("points", [2, 3, 4, 9])
def test_the_monotone_cubic_is_scipys(points):
    rng = np.random.default_rng(points)
    x = np.cumsum(rng.lognormal(0, 2, points))
    y = np.hstack([rng.normal(size=(points, 200)), rng.integers(2, size=(points, 20))])
    ours, theirs = MonotoneCubic(x, y), PchipInterpolator(x, y)
    for at in (*x, *rng.uniform(x[0], x[-1], 20), *(x[1:] + x[:-1]) / 2):
        np.testing.assert_allclose(ours(at), theirs(at), atol=1e-9)


def test_the_cosine_transform_is_scipys():
    patches = np.random.default_rng(0).normal(size=(5, 4, 8, 8)).astype(np.float32)
    expected = fft.dctn(patches, axes=(2, 3), norm="ortho")
    np.testing.assert_allclose(cosine_transform(patches), expected, atol=1e-5)


@pytest.mark.parametrize("freedom", [15, 33, 100])
@pytest.mark.parametrize("share", [0.15, 0.2, 0.9])
def test_the_mean_of_a_chi_squares_lowest_share(freedom, share):
    law = stats.chi2(freedom)
    expected = law.expect(ub=law.ppf(share), conditional=True) / freedom
    assert mean_of_lowest(freedom, share) == pytest.approx(expected, rel=0.003)


def test_curves_lie_where_their_axes_say():
    curve = Curve("a <b>", np.array([0, 50, 200]), np.array([0, 0.02, 0.04]))
    picture = plotted_curves([curve], Axis("x", 256), Axis("y", 0.05), "")
    drawing, numbers = (
        base64.b64decode(uri.partition(",")[2]).decode() for uri in (picture.uri, picture.csv_uri)
    )
    root = ElementTree.fromstring(drawing)
    texts = {each.text: each for each in root.iterfind(".//{*}text")}
    points = root.find(".//{*}polyline").get("points").split()
    for point, x, y in zip(points[1:], ("50", "200"), ("0.02", "0.04"), strict=True):
        assert point == f"{texts[x].get('x')},{texts[y].get('y')}"
    assert "a <b>" in texts
    assert list(csv.reader(numbers.splitlines()))[-1] == ["a <b>", "x", "200", "y", "0.04"]


def test_generate_with_cached_kernels_imports_none_of_them(studio, tmp_path):
    code = (
        "import sys, sied_synth as ss\n"
        "assert ss.generate('scenes', out=sys.argv[1], standards='standards', crop=64).samples\n"
        "slow = 'scipy.special', 'scipy.interpolate', 'matplotlib', 'numba.np.arraymath'\n"
        "print(*(name for name in slow if name in sys.modules))"
    )
    for out in ("fills-the-cache", "uses-it"):
        command = [sys.executable, "-c", code, tmp_path / out]
        loaded = subprocess.check_output(command, cwd=studio, text=True).split()
    assert loaded == []
