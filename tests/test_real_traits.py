"""Two real sensors that are far from ideal: a cooled CCD, and an 8-bit CMOS with a bent curve."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.storage.documents import seal
from tests.helpers import copy_of, real_data


def calibrated(name, tmp_path_factory):
    folder = real_data(name)
    return ss.calibrate(folder / "darkframes", folder / "flats", out=tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def ccd(tmp_path_factory):
    return calibrated("sbig-ccd", tmp_path_factory)


@pytest.fixture(scope="module")
def cmos(tmp_path_factory):
    return calibrated("cmos-8-bit", tmp_path_factory)


def ccd_frame(name):
    return ss.read_frame(real_data(f"sbig-ccd/{name}.fit"))


def predicted(real, profile, seed=0):
    """A dark of the real one's time and temperature, made from a flat."""
    settings = {"exposure_s": real.exposure_s, "temperature_c": real.temperature_c}
    return ss.darken(ccd_frame("flats/flat_0"), profile, 0, seed=seed, **settings).mosaic


def ccd_bias(temperature):
    paths = real_data("sbig-ccd/darkframes").glob(f"bias_{temperature}_*")
    return np.mean([ss.read_frame(path).mosaic for path in paths])


def test_no_dark_of_the_ccd_is_left_out(ccd):
    assert not ccd.document.left_out
    assert ccd.isos[0].gain_dn_per_e == pytest.approx(0.52, rel=0.02)


@pytest.mark.parametrize("name", ["m10C_150s", "m5C_60s_0", "m5C_60s_1"])
def test_a_dark_that_the_fit_has_not_seen_is_predicted(ccd, name):
    real = ccd_frame(f"to-predict/dark_{name}")
    black = ccd_bias(name.split("_")[0])
    made, real = predicted(real, ccd) - black, real.mosaic - black
    # Warm pixels are chosen in another dark, so that the choice favours neither frame.
    other = ccd_frame("darkframes/dark_m5C_150s").mosaic
    warm = other > np.quantile(other, 0.99)
    print(f"mean {made.mean() / real.mean():.3f}, warm {made[warm].mean() / real[warm].mean():.3f}")
    assert made.mean() == pytest.approx(real.mean(), rel=0.05)
    assert made[warm].mean() == pytest.approx(real[warm].mean(), rel=0.05)


def test_a_predicted_dark_has_the_real_shot_noise(ccd):
    def robust_variance(first, second):
        """Of the central 95% of the differences, which cosmic rays don't reach."""
        difference = np.sort((first - second.astype(float)).ravel())
        return difference[len(difference) // 40 : -len(difference) // 40].var() / 2

    real = [ccd_frame(f"to-predict/dark_m5C_60s_{index}") for index in (0, 1)]
    made = [predicted(real[0], ccd, seed) for seed in (0, 1)]
    ratio = robust_variance(*made) / robust_variance(*(frame.mosaic for frame in real))
    print(f"variance {ratio:.3f}")
    assert ratio == pytest.approx(1, abs=0.05)


def test_a_long_sources_own_dark_current_is_taken_out(ccd):
    """A dark holds no light, so as a source it must add nothing to a bias frame."""
    source = ccd_frame("to-predict/dark_m5C_60s_0")
    assert source.mosaic.std() > 100
    made = ss.darken(source, ccd, 0.2, exposure_s=0).mosaic
    assert made.std() < 1.1 * ccd_frame("darkframes/bias_m5C_0").mosaic.std()
    mislabelled = ss.darken(replace(source, exposure_s=0), ccd, 0.2, exposure_s=0).mosaic
    assert mislabelled.std() > 2 * made.std()


STEPS = ("002", "005", "007", "009", "014", "024", "036", "048", "060")


@pytest.mark.parametrize("bright", STEPS[1:])
def test_a_flat_on_a_bent_curve_is_darkened_to_each_dimmer_ones_variance(cmos, bright):
    def pair(step):
        return [ss.read_frame(real_data(f"cmos-8-bit/flats/step{step}_{i}.png")) for i in (1, 2)]

    def level(frames):
        return np.mean([frame.mosaic for frame in frames]) - cmos.isos[0].analog.black_dn[0]

    def variance(frames):
        return (frames[0].mosaic - frames[1].mosaic.astype(float)).var() / 2

    sources = pair(bright)
    for dim in STEPS[: STEPS.index(bright)]:
        real = pair(dim)
        made = [ss.darken(f, cmos, level(real) / level([f]), seed=i) for i, f in enumerate(sources)]
        print(f"{bright} to {dim}: {variance(made) / variance(real):.3f}")
        assert variance(made) == pytest.approx(variance(real), rel=0.15 if dim == "002" else 0.08)


def test_only_the_saturated_flats_of_the_bent_sensor_are_left_out(cmos):
    assert all("step092" in each.file for each in cmos.document.left_out)


def verdict_with_gain(name, profile, times, folder, **settings):
    """Of a dataset made from two of the sensor's flats, with the profile's gain changed."""
    document = json.loads((copy_of(profile.path, folder / "profile") / "profile.json").read_text())
    document["isos"][0]["gain_dn_per_e"] *= times
    (folder / "profile/profile.json").write_text(seal(document))
    scenes, flats = folder / "scenes", sorted(real_data(f"{name}/flats").iterdir())
    scenes.mkdir()
    for path in (*flats[len(flats) // 2 :][:2], *real_data(name).glob("sensor.toml")):
        shutil.copy(path, scenes)
    ss.generate(
        scenes, folder / "profile", folder / "made", electrons=(1, 10), crop=128, **settings
    )
    return ss.verify(folder / "made", real=next(real_data(name).glob("to-predict"), None))


@pytest.fixture(scope="module", params=["basler-ccd", "imx296", "cmos-8-bit"])
def with_dim_flats(request, tmp_path_factory):
    return request.param, calibrated(request.param, tmp_path_factory)


@pytest.mark.parametrize("times", [1, 0.8, 1.2])
def test_real_flats_pass_a_profile_and_fail_it_with_another_gain(with_dim_flats, times, tmp_path):
    name, profile = with_dim_flats
    shutter = 0.003 if name == "imx296" else None  # between its darks' time and its flats'
    verdict = verdict_with_gain(name, profile, times, tmp_path, shutter=shutter)
    print(verdict.verdict)
    assert verdict.passed == verdict.checked_against_real_frames == (times == 1)
    assert (
        times == 1 or f"{'lower' if times > 1 else 'higher'} than the profile's" in verdict.verdict
    )


@pytest.mark.parametrize("times", [1, 0.8, 1.2])
def test_the_ccds_unfitted_darks_pass_but_its_flats_are_too_bright_to_tell(ccd, times, tmp_path):
    verdict = verdict_with_gain("sbig-ccd", ccd, times, tmp_path, shutter=60, temperature=-5)
    assert verdict.passed == (times == 1) and not verdict.checked_against_real_frames
    if times == 1:
        assert verdict.covered[0].startswith("darks at ISO 100, 60 s: all but gain")
    else:  # the dark current is held in electrons
        assert "dark current" in verdict.causes[0]
