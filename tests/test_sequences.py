"""Random sequences of commands, edits to inputs, users' own files and kills lose nothing.

After each step, no file of the user's has changed and every result that was finished still opens.
A command either gives what a run from scratch gives, or is refused with the reason.
`SIED_SYNTH_SEQUENCES=50 pytest tests/test_sequences.py` plays more of them.
"""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")

from click.testing import CliRunner
from safetensors.numpy import load_file

import sied_synth as ss
from sied_synth.cli.main import main
from sied_synth.dataset.reader import open_dataset
from tests.helpers import TINY, contents, manifest
from tests.mishaps import flip_byte, killed_after

STEPS = 20
SETTINGS = 'model = "unet"\nunet_widths = [8, 8]\npatch = 32\nbatch = 1\n'
INPUTS = "darkframes", "flats", "scenes", "standards"
OUTPUTS = {"calibrate": "profile", "generate": "dataset", "train": "run", "restore": "restored"}
OWN_FILES = (
    "profile/notes.txt",
    "profile/iso800-fixed.npy",
    "profile/earlier/notes.txt",
    "dataset/report.html",
    "dataset/low/0.01-0.1/mine.dng",
    "dataset/low/0.001-0.01/coffee_0_0.001-0.01.png",
    "dataset/records/notes.json",
    "run/model.safetensors",
    "run/tensorboard/events.out.tfevents.1.mine",
    "restored/coffee.png",
    "evaluation/report.html",
    "previews/coffee.png",
)
REASONS = "not ours", "another page", "has no model", "no test samples", "--standards", "missing"
"""Why a command may be refused even with --overwrite."""


def sied_synth(*words):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    return result.exit_code, result.output


def results_in(folder):
    """What must equal a run from scratch. Earlier versions and curves depend on the history."""
    if (folder / "model.safetensors").exists():
        return {k: v.tobytes() for k, v in load_file(folder / "model.safetensors").items()}
    return {
        name: digest
        for name, digest in contents(folder).items()
        if not name.startswith((".", "earlier/", "report.html"))
    }


class Player:
    """Plays in the current folder, which holds inputs, a profile and a dataset."""

    def __init__(self, seed):
        self.rng, self.own_files, self.inputs = np.random.default_rng(seed), {}, self.read_inputs()
        self.has_run = self.scenes_came_later = False
        self.new_frames = 0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def read_inputs(self):
        return {name: contents(Path(name)) for name in INPUTS}

    def step(self):
        self.pick(self.edit_input, self.add_own_file, *[self.command] * 4)()
        assert self.read_inputs() == self.inputs
        assert {path: path.read_bytes() for path in self.own_files} == self.own_files
        ss.load_profile("profile")
        dataset = open_dataset(Path("dataset"))
        dataset.check_files(dataset.entries)
        assert dataset.entries and dataset.profile
        assert not self.has_run or ss.load_checkpoint("run").run.progress == 1

    def edit_input(self):
        edit = self.pick("flip a bit", "flip a bit", "add a dark", "add a scene", "remove a scene")
        self.new_frames += 1
        longs = sorted(Path("scenes/long").iterdir())
        if edit == "flip a bit":
            path = self.pick(*sorted(Path(self.pick(*INPUTS)).rglob("*.dng")))
            size = path.stat().st_size
            flip_byte(path, (size - 2 * self.rng.integers(1, 5000) + 0.5) / size)  # a low byte
        elif edit == "add a dark":
            ss.write_dng(TINY.capture(0, 400, self.rng), f"darkframes/new{self.new_frames}.dng")
        elif edit == "add a scene":
            light = np.kron(self.rng.uniform(500, 12_000, (12, 16)), np.ones((8, 8)))
            frame = TINY.capture(light, 100, self.rng)
            ss.write_dng(frame, f"scenes/long/new{self.new_frames}.dng")
            self.scenes_came_later = True
        elif len(longs) > 3:
            longs[-1].unlink()
            self.scenes_came_later = True
        print(edit)
        self.inputs = self.read_inputs()

    def add_own_file(self):
        if not (path := Path(self.pick(*OWN_FILES))).exists():
            print("the user writes", path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self.own_files[path] = self.rng.bytes(20)
            path.write_bytes(self.own_files[path])

    def command(self):
        generate = ["generate", "--jobs", 1, "--seed", self.pick(0, 0, 1)]
        generate += ["--lux", self.pick("0.01-0.1", "0.001-0.01")]
        train = ["train", "--preset", "tiny.toml", "--steps", self.pick(1, 2)]
        looking = ["verify-kl"], ["evaluate", "--no-lpips"]
        looking += (["inspect", "--preview", "scenes/long/coffee.dng"],)
        restore = ["restore", "scenes/short"]
        words = self.pick(["calibrate"], generate, generate, train, restore, self.pick(*looking))
        overwrite = ["--overwrite"] * (words[0] in OUTPUTS and self.pick(False, True))
        if self.rng.random() < 0.35:
            changes = self.rng.integers(self.pick(5, 15, 35))
            print(*words, *overwrite, "killed after", changes)
            with killed_after(changes) as came:
                self.run(words, overwrite, compare=False)
            if came and self.pick(False, True):
                return
        self.run(words, overwrite)

    def run(self, words, overwrite, compare=True):
        code, told = sied_synth(*words, *overwrite)
        print(*words, *overwrite, "->", code, told.splitlines()[-1])
        if code:
            reasons = REASONS if overwrite else (*REASONS, "--overwrite")
            reasons += tuple(f"{path} is damaged" for path in self.own_files)  # it is not ours
            assert any(reason in told for reason in reasons), told
        elif compare and words[0] in OUTPUTS:
            self.has_run |= words[0] == "train"
            self.compare_with_scratch(words, bool(overwrite))

    def compare_with_scratch(self, words, overwritten):
        out, scratch = Path(OUTPUTS[words[0]]), Path("scratch")
        if words[0] == "generate":
            self.scenes_came_later &= not overwritten
            bands = {sample["band"] for sample in manifest(out)}
            words = [*words, *(word for band in bands for word in ("--lux", band))]
        shutil.rmtree(scratch, ignore_errors=True)
        assert sied_synth(*words, "--out", scratch)[0] == 0
        found, expected = results_in(out), results_in(scratch)
        for path in self.own_files:
            found.pop(path.as_posix().removeprefix(f"{out}/"), None)
        assert found.keys() == expected.keys()
        if words[0] == "generate" and self.scenes_came_later:
            # Scenes keep their splits, and so their darks, when others are added.
            splits = {sample["id"]: sample["split"] for sample in manifest(scratch)}
            same = [sample for sample in manifest(out) if sample["split"] == splits[sample["id"]]]
            names = [sample[key] for sample in same for key in ("low", "reference")]
            found, expected = ({name: each[name] for name in names} for each in (found, expected))
        assert found == expected


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIED_SYNTH_SEQUENCES", "2"))))
def test_a_random_sequence(bench, seed, monkeypatch):
    # Drawing the reports' plots and collecting garbage would take most of the time.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("gc.collect", int)
    (bench / "tiny.toml").write_text(SETTINGS)
    with chdir(bench):
        player = Player(seed)
        for _ in range(STEPS):
            player.step()
