"""The manual's examples run, and it names every option."""

import os
import re
import runpy
import shlex
import socket
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

pytest.importorskip("torch")

import sied_synth as ss
from sied_synth.cli.main import main
from sied_synth.dataset.documents import ManifestEntry
from sied_synth.restoration.settings import Settings, load_settings
from tests.helpers import linked, run

DOCS = Path(__file__).parents[1] / "docs"
WAYS_IN = runpy.run_path(str(DOCS.parent / ".ci/ways_in.py"))
CAPTURES = "darkframes", "flats", "scenes", "standards"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run_page(page, folder):
    """Its commands, with less time for training."""
    for line in "".join(blocks(page, "sh")).splitlines():
        run(folder, *shlex.split(line.replace("--minutes 5", "--minutes 0.02"), comments=True)[1:])


@pytest.mark.parametrize("way", WAYS_IN["WAYS"])
def test_the_readmes_ways_in(way, tmp_path):
    WAYS_IN["follow"](way, tmp_path, run)


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    readme = (DOCS.parent / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_restoration_page(bench):
    (bench / "night").mkdir()
    (bench / "night/a.dng").write_bytes((bench / "scenes/short/coffee.dng").read_bytes())
    run_page("restoration.md", bench)
    made = "restored/a.png", "better/a.png", "denoised/a.dng", "evaluation", "model.onnx"
    assert [name for name in made if not (bench / name).exists()] == []
    (bench / "mine.toml").write_text(blocks("restoration.md", "toml")[0])
    assert load_settings(bench / "mine.toml").patch == 128


def test_the_python_page(studio, tmp_path):
    with chdir(linked(studio, tmp_path, *CAPTURES)):
        exec("\n".join(blocks("python.md", "python")), {})
    assert len(list((tmp_path / "restored").iterdir())) == 6


def test_the_onnx_lines(workspace):
    pytest.importorskip("onnxruntime")
    with chdir(workspace):
        exec(blocks("restoration.md", "python")[0], names := {})
    assert names["picture"].shape == (1, 3, *names["frame"].mosaic.shape)


def test_the_page_on_your_own_network(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("astronaut", "coffee"):
        Image.fromarray(getattr(data, name)()[:200, :200]).save(tmp_path / f"photos/{name}.jpg")
    run_page("own-network.md", tmp_path)
    with chdir(tmp_path):
        exec("\n".join(blocks("own-network.md", "python")), names := {})
    (x, y), scene = names["item"]["corner"].tolist(), names["item"]["scene"]
    whole = ss.render(ss.read_frame(tmp_path / f"dataset/reference_raw/{scene}_0.dng"))
    difference = names["picture"].astype(int) - whole[y : y + 128, x : x + 128]
    assert abs(difference[4:-4, 4:-4]).mean() < 0.1  # only rounding differs


def test_the_walkthrough(studio, tmp_path):
    linked(studio, tmp_path, *CAPTURES)
    run_page("walkthrough.md", tmp_path)
    assert (tmp_path / "evaluation/report.html").exists()


def test_the_slurm_script(workspace):
    (script,) = blocks("commands.md", "slurm")
    script = script.replace("sied-synth", f"{shlex.quote(sys.executable)} -m sied_synth.cli")
    subprocess.run(["bash", "-c", f"SLURM_ARRAY_TASK_ID=3\n{script}"], cwd=workspace, check=True)
    assert len(list((workspace / "dataset/records").iterdir())) == 3


def test_the_dask_lines(workspace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        (script,), port = blocks("commands.md", "dask"), free.getsockname()[1]
    script = script.replace("8786", str(port)).replace("sied-synth", "python -m sied_synth.cli")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", f"trap 'kill $(jobs -p); wait' EXIT\n{script}"]
    subprocess.run(command, cwd=workspace, env=os.environ | path, check=True, timeout=300)
    assert len(list((workspace / "dataset/records").iterdir())) == 18


def test_the_sensor_toml(tmp_path):
    (tmp_path / "sensor.toml").write_text(blocks("formats.md", "toml")[0])
    np.zeros((1080, 1920), np.uint16).tofile(tmp_path / "a.raw")
    assert ss.read_frame(tmp_path / "a.raw").exposure_s == 1 / 30


def test_every_option_key_and_setting_is_documented():
    options = {
        name for c in main.commands.values() for p in c.params for name in p.opts if name[0] == "-"
    }
    for names, page in (
        (options, "commands"),
        (ManifestEntry.model_fields, "formats"),
        (Settings.model_fields, "restoration"),
    ):
        text = (DOCS / f"{page}.md").read_text()
        assert [name for name in names if f"`{name}" not in text] == []
