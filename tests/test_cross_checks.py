"""Darks, flats and scenes that contradict each other: the odd ones go, and a tie is refused."""

from dataclasses import replace

import numpy as np
import pytest

import sied_synth as ss
from sied_synth.calibration.captures import screen_captures
from sied_synth.calibration.checks import Findings
from sied_synth.calibration.reader import FrameReader
from sied_synth.simulation import traits
from tests.helpers import full_well_e, texture

CAMERA = ss.SimulatedCamera(width=256, height=192)
TWIN = replace(CAMERA, seed=1)  # the same model, with its own hot pixels
OTHER = replace(CAMERA, seed=2, gain_at_iso_100=0.4)
SMOOTH = replace(CAMERA, hot_share=0, dsnu_e=0)  # with no fingerprint to go by
ISOS = (100, 400, 1600)


class Shoot:
    """Writes frames. Those that should be left out have names that begin with "odd"."""

    def __init__(self, folder):
        self.folder, self.rng, self.count = folder, np.random.default_rng(0), 0

    def write(self, place, frame, odd=False, **tags):
        self.count += 1
        name = f"{place}/{'odd' if odd else 'good'}{self.count:03}.dng"
        ss.write_dng(replace(frame, **tags), self.folder / name)

    def darks(self, *isos, count=4, camera=CAMERA, seconds=1.0, light=0, jump=0, **rest):
        for iso in isos * count:
            frame = camera.capture(light, iso, self.rng, seconds)
            step = np.tile(np.broadcast_to(jump, (2, 2)), (camera.height // 2, camera.width // 2))
            mosaic = (frame.mosaic + step).astype(np.uint16)
            self.write("darkframes", frame, mosaic=mosaic, **self._tags(rest))
        return self

    def flats(self, *isos, levels=(0.03, 0.2, 0.5), camera=CAMERA, **rest):
        for iso in isos:
            for level in 2 * levels:
                frame = camera.capture(level * full_well_e(camera, iso), iso, self.rng, level)
                self.write("flats", frame, **self._tags(rest))
        return self

    def scenes(self, camera=CAMERA):
        for index in range(2):
            light = 0.1 * full_well_e(camera, 100) * texture(camera, index)
            for role, share in (("long", 1), ("short", 0.03)):
                frame = camera.capture(share * light, 100, self.rng, share / 10)
                ss.write_dng(frame, self.folder / f"scenes/{role}/{index}.dng")
        return self

    def _tags(self, given):
        return {{"named": "camera"}.get(key, key): value for key, value in given.items()}

    def folders(self):
        return [p if (p := self.folder / n).exists() else None for n in ("flats", "scenes")]

    def calibrate(self):
        return ss.calibrate(self.folder / "darkframes", *self.folders(), self.folder / "profile")

    def screen(self):
        """The checks alone, which take a tenth of the time."""
        findings, scenes = Findings([]), self.folders()[1]
        darks, flats = (sorted(self.folder.glob(f"{n}/**/*.dng")) for n in ("darkframes", "flats"))
        screen_captures(darks, flats, scenes, FrameReader(self.folder), findings)
        return findings

    def check(self, left_out, words):
        odd = sorted(path.name for path in self.folder.rglob("odd*"))
        assert odd and sorted(each.file.rpartition("/")[2] for each in left_out) == odd
        assert all(words in each.reason for each in left_out), left_out[0].reason


@pytest.fixture
def shoot(tmp_path):
    return Shoot(tmp_path)


def assert_true_profile(profile, isos=ISOS):
    assert [entry.iso for entry in profile.isos] == list(isos)
    for entry in profile.isos:
        true_iso = max(entry.iso, 100)
        assert entry.gain_dn_per_e == pytest.approx(CAMERA.gain_dn_per_e(true_iso), rel=0.025)
        assert entry.read_sigma_dn == pytest.approx(CAMERA.read_sigma_dn(true_iso), rel=0.02)


def test_flats_that_a_sidecar_gives_a_wrong_iso_are_left_out(shoot):
    shoot.darks(*ISOS).flats(100).scenes()
    for level in 2 * (100.0, 3000.0):
        shoot.write("flats/more", CAMERA.capture(level, 400, shoot.rng), odd=True)
    (shoot.folder / "flats/more/sensor.toml").write_text("iso = 1600")
    profile = shoot.calibrate()
    shoot.check(profile.document.left_out, "ISO tag or folder is wrong")
    assert_true_profile(profile)


def test_one_dark_with_a_wrong_iso_is_left_out(shoot):
    profile = shoot.darks(*ISOS).flats(100).darks(400, count=1, iso=100, odd=True).calibrate()
    shoot.check(profile.document.left_out, "ISO tag or folder is wrong")
    assert_true_profile(profile)


ODD = {"odd": True}
RED, BLUE = [[1, 0], [0, 0]], [[0, 0], [0, 1]]
# Each adds to good darks at ISO 100, 400 and 1600, and good flats at ISO 100.
MINORITIES = {
    "quieter dark": (lambda s: s.darks(400, count=1, iso=1600, **ODD), "ISO tag"),
    "a third of a stop": (lambda s: s.darks(1250, count=2, iso=1600, **ODD), "ISO tag"),
    "long dark, quieter": (lambda s: s.darks(100, count=1, seconds=30, iso=400, **ODD), "ISO tag"),
    "an ISO too high": (lambda s: s.darks(200, iso=800, **ODD), "about ISO 200"),
    "an ISO too low": (lambda s: s.darks(800, iso=200, **ODD), "filed as ISO 200"),
    "a neighbour's ISO": (lambda s: s.darks(400, iso=800, **ODD), "about ISO 400"),
    "the top ISO": (lambda s: s.darks(6400, iso=3200, **ODD), "filed as ISO 3200"),
    "the lowest ISO": (lambda s: s.darks(800, iso=50, **ODD), "filed as ISO 50"),
    "darks and flats alike": (
        lambda s: s.darks(200, iso=800, **ODD).flats(200, iso=800, **ODD),
        "ISO tag",
    ),
    "black up": (lambda s: s.darks(100, count=3, jump=3, **ODD), "R +3.0, G +3.0, B +3.0"),
    "black down": (lambda s: s.darks(1600, count=2, jump=-4, **ODD), "black has jumped by R -"),
    "black in red": (lambda s: s.darks(400, count=1, jump=2 * np.array(RED), **ODD), "jumped"),
    "black in blue": (lambda s: s.darks(100, count=3, jump=-np.array(BLUE), **ODD), "B -1.0"),
    "a twin's dark": (lambda s: s.darks(400, count=1, camera=TWIN, **ODD), "another camera"),
    "a twin's darks": (lambda s: s.darks(100, count=3, camera=TWIN, **ODD), "another camera"),
    "a twin's ISO": (lambda s: s.darks(800, camera=TWIN, **ODD), "another camera"),
    "a twin's long darks": (
        lambda s: s.darks(400, count=2, seconds=30, camera=TWIN, **ODD),
        "another camera",
    ),
    "short flats without a stated black": (
        lambda s: s.darks(400, count=2, seconds=0.01, light=900.0, black_dn=None, **ODD),
        "not dark",
    ),
    "a long flat": (lambda s: s.darks(400, count=1, seconds=2, light=900.0, **ODD), "not dark"),
    "a pair at a wrong ISO": (lambda s: s.flats(200, levels=(0.1,), iso=100, **ODD), "ISO tag"),
    "another camera's pair": (
        lambda s: s.flats(100, levels=(0.35,), camera=OTHER, **ODD),
        "another camera",
    ),
    "flats outvoted by flats": (lambda s: s.flats(400).flats(800, iso=1600, **ODD), "ISO tag"),
    "flats outvoted by scenes": (
        lambda s: s.scenes().flats(400, camera=OTHER, **ODD),
        "another camera",
    ),
    "flats that name another camera": (
        lambda s: s.flats(400, camera=OTHER, named="Other", **ODD),
        "'Other'",
    ),
}


@pytest.mark.parametrize("name", MINORITIES)
def test_a_minority_is_named_and_left_out(shoot, name):
    add, words = MINORITIES[name]
    shoot.check(add(shoot.darks(*ISOS).flats(100)).screen().left_out, words)


def test_scenes_and_darks_together_outvote_all_the_flats(shoot):
    profile = shoot.darks(100, 400).flats(100, 400, camera=OTHER, **ODD).scenes().calibrate()
    shoot.check(profile.document.left_out, "another camera")
    assert profile.isos[0].gain_dn_per_e == pytest.approx(CAMERA.gain_dn_per_e(100), rel=0.05)


def test_another_cameras_scenes_are_named_and_cost_no_flat(shoot):
    findings = shoot.darks(100, 400).flats(100, 400).scenes(OTHER).screen()
    assert not findings.left_out and "The scenes may have" in findings.notes[0]


def test_noise_alone_tells_a_wrong_iso_where_there_are_no_hot_pixels(shoot):
    shoot.darks(100, 200, 1600, camera=SMOOTH).darks(1000, camera=SMOOTH, iso=400, **ODD)
    shoot.check(shoot.screen().left_out, "filed as ISO 400")


@pytest.mark.parametrize(("true_iso", "tag"), [(200, 100), (12800, 25600)])
def test_the_first_and_last_isos_are_checked_across_a_gain_switch(shoot, true_iso, tag):
    shoot.darks(400, 1600, 2000, 6400).darks(true_iso, iso=tag, **ODD)
    shoot.check(shoot.screen().left_out, f"filed as ISO {tag}")


def test_odd_hot_pixels_alone_cost_no_dark(shoot, tmp_path_factory):
    findings = shoot.darks(100, 1600).darks(400, camera=replace(CAMERA, hot_e=120)).screen()
    assert not findings.left_out and "suggest ISO 800" in findings.advice[0]
    offsets = np.where(CAMERA.hot_map_e > 0, 200, 0).astype(np.uint16)
    other = Shoot(tmp_path_factory.mktemp("offsets"))
    for iso in 3 * ISOS:
        dark = SMOOTH.capture(0, iso, other.rng)
        other.write("darkframes", dark, mosaic=dark.mosaic + offsets)
    assert not other.screen().left_out


def test_a_dark_and_a_scene_among_the_flats_are_left_out(shoot):
    shoot.darks(100).flats(100)
    for light in (0, 5000 * texture(CAMERA)):
        shoot.write("flats", CAMERA.capture(light, 100, shoot.rng), odd=True)
    profile = shoot.calibrate()
    shoot.check(profile.document.left_out, "flat")
    assert_true_profile(profile, (100,))


TIES = {
    "no flat or scene is": lambda s: s.darks(100, camera=TWIN, named="Other").flats(100).scenes(),
    "their noise": lambda s: s.darks(400).darks(800, iso=400),
    "disagree on black": lambda s: s.darks(400).darks(400, jump=3),
    "on black, and no": lambda s: s.darks(400, count=3).darks(400, count=5, jump=-3),
    "on black, and no majority": lambda s: s.darks(100, count=1).darks(100, count=1, jump=4),
    "their hot pixels,": lambda s: s.darks(400).darks(400, camera=TWIN),
    "several cameras": lambda s: s.darks(100).darks(400, camera=TWIN),
    "contradict each other": lambda s: s.darks(100).darks(400, iso=1600),
    "The ISO grows 2 times": lambda s: s.darks(400, camera=SMOOTH).darks(
        1600, camera=SMOOTH, iso=800
    ),
    "flats at ISO 100 disagree": lambda s: (
        s.darks(100).flats(100, levels=(0.1,)).flats(200, levels=(0.3,), iso=100)
    ),
    "captures disagree on the gain": lambda s: (
        s.darks(*ISOS, camera=SMOOTH).flats(100, camera=SMOOTH).flats(400, camera=SMOOTH, iso=1600)
    ),
}


@pytest.mark.parametrize("words", TIES)
def test_without_a_majority_calibration_is_refused(shoot, words):
    with pytest.raises(ss.InputError, match=words) as refusal:
        TIES[words](shoot).calibrate()
    assert ".dng" in str(refusal.value) and not (shoot.folder / "profile/profile.json").exists()


@pytest.mark.parametrize(
    ("camera", "others", "flats"),
    [
        (CAMERA, (100, 400), [(100, 50)]),
        (CAMERA, (100, 400), [(100, 50), (400, 400)]),
        (SMOOTH, (100, 400), [(400, 400)]),
        (replace(CAMERA, hot_share=2e-3), (400, 1600), [(400, 400)]),
    ],
)
def test_an_extended_iso_is_kept_with_the_gain_that_it_repeats(shoot, camera, others, flats):
    shoot.darks(100, camera=camera, iso=50).darks(*others, camera=camera)
    for true_iso, tag in flats:
        shoot.flats(true_iso, camera=camera, iso=tag)
    profile = shoot.calibrate()
    assert not profile.document.left_out and "ISO 50 is extended" in profile.document.notes[0]
    assert_true_profile(profile, (50, *others))


GOOD_CAMERAS = {
    **{name: {} for name in ("plain", "canon", "nikon", "sony", "phone", "cooled-ccd")},
    **{kind.__name__: {"traits": [kind()]} for kind in traits.PHYSICAL_ORDER},
    "drifting black": {"offset_share": 0.3},
    "noisy ADC": {"converter_dn": 8.0},
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(GOOD_CAMERAS)))
def test_no_good_frame_is_left_out(shoot, seed, name):
    changes = GOOD_CAMERAS[name] | {"width": 256, "height": 128, "seed": seed}
    camera = ss.SimulatedCamera.named("plain" if GOOD_CAMERAS[name] else name, **changes)
    isos = camera.plan.isos[::2]
    for seconds in camera.plan.dark_times_s:
        shoot.darks(*isos, count=2 + seed % 3, camera=camera, seconds=seconds)
    findings = shoot.flats(*isos[:2], camera=camera).scenes(camera).screen()
    assert findings.left_out + findings.notes + findings.advice == []


@pytest.mark.parametrize(
    ("trait", "seconds"),
    [(traits.StuckPixels(share=2e-3), 1), (traits.DarkCurrent(rate_e_per_s=3, spread=0.01), 30)],
)
def test_what_lifts_the_darks_sets_no_scene_against_the_flats(shoot, trait, seconds):
    camera = replace(CAMERA, traits=[trait])
    shoot.darks(100, camera=camera, seconds=seconds).flats(100, camera=camera).scenes(camera)
    findings = shoot.screen()
    assert findings.left_out + findings.notes == []


def test_a_bent_curve_sets_no_scene_against_bright_flats(shoot):
    camera = replace(CAMERA, traits=[traits.BentCurve()])
    shoot.darks(100, camera=camera).flats(100, levels=(0.1, 0.4), camera=camera).scenes(camera)
    assert not shoot.screen().left_out


def test_every_file_is_used_or_named(shoot, caplog):
    shoot.darks(100, 400).flats(100)
    darks = shoot.folder / "darkframes"
    (darks / "profile.json").write_text("{}")
    (darks / "ISO800").symlink_to("../unplugged")
    for index in range(20):
        (shoot.folder / f"flats/{index:02}.jpg").touch()
    profile = shoot.calibrate()
    notes = " ".join(profile.document.notes)
    assert [entry.darks for entry in profile.isos] == [4, 4]
    assert all(words in notes for words in ("ISO800", "profile.json", "00.jpg", "and 15 more"))
    caplog.clear()
    shoot.calibrate()
    assert "ISO800" in caplog.text
