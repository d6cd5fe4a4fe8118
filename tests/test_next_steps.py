"""A new user can follow the commands from one to the next, and is never left at a blank screen."""

import io
import shlex

import pytest
from rich.console import Console

from sied_synth import progress
from sied_synth.cli.main import main
from tests.helpers import linked, run


def advised(result):
    """The arguments of the command that the last line names."""
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Next, "), last
    return shlex.split(last.partition(": sied-synth ")[2])


def test_each_command_names_one_that_works(tiny_studio, tmp_path):
    pytest.importorskip("torch")
    linked(tiny_studio, tmp_path, "darkframes", "flats", "scenes")
    (tmp_path / "scenes").rename(tmp_path / "my scenes")
    command, taken = ["calibrate", "--scenes", "my scenes", "--out", "it's mine"], []
    while command:
        taken.append(command[0])
        quicker = {"train": ["--minutes", "0.01"], "evaluate": ["--no-lpips"]}.get(command[0], [])
        command = advised(run(tmp_path, *command, *quicker))
    assert taken == ["calibrate", "generate", "verify-kl", "train", "evaluate"]


@pytest.mark.parametrize(
    ("command", "following"),
    [
        ("inspect dataset", "verify-kl"),
        ("inspect profile", "generate"),
        ("estimate-lux standards", "generate"),
    ],
)
def test_a_look_at_something_names_a_command_that_works(bench, command, following):
    advice = advised(run(bench, *command.split()))
    assert advice[0] == following
    run(bench, *advice)


def test_without_a_gain_the_next_step_is_to_measure_it(tiny_studio, tmp_path):
    result = run(linked(tiny_studio, tmp_path, "darkframes"), "calibrate")
    assert not advised(result) and "flats/" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("calibrate", "Put your dark frames in it"),
        ("generate", "sied-synth calibrate"),
        ("verify-kl", "sied-synth generate"),
    ],
)
def test_in_an_empty_folder_a_command_says_what_it_lacks(tmp_path, command, remedy):
    assert remedy in run(tmp_path, command, code=1).stderr


def test_every_option_has_help():
    options = [each for command in main.commands.values() for each in command.params]
    assert [each.opts for each in options if each.opts[0][0] == "-" and not each.help] == []


def test_a_terminal_shows_the_work_and_its_parts(bench, monkeypatch):
    screen = io.StringIO()
    terminal = Console(file=screen, force_terminal=True, force_interactive=True, _environ={})
    monkeypatch.setattr(progress, "stderr", terminal)
    with progress.working("Whole"):
        for _ in progress.track([1], "Part"):
            terminal.print("during")
    assert "Whole" in screen.getvalue() and "Part" in screen.getvalue()
    run(bench, "verify-kl")
    assert "Verifying the dataset" in screen.getvalue()
