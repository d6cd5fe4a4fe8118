"""Follow the README's three ways in, each in an empty folder, with the installed package.

    python .ci/ways_in.py

It needs the `train` extra. It fails if `sied_synth` is imported from this checkout.
"""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from skimage import data

import sied_synth as ss

CHECKOUT = Path(__file__).resolve().parents[1]
CAMERA = ss.SimulatedCamera(width=192, height=128)


def a_dark_photo(folder: Path) -> str:
    """Each of these puts in `folder` what the user has, and names the file that they should get."""
    light_e = np.tile(np.linspace(0, 6, CAMERA.width), (CAMERA.height, 1))
    ss.write_dng(CAMERA.capture(light_e, 6400, np.random.default_rng(0)), folder / "night.dng")
    return "restored/night.png"


def photographs(folder: Path) -> str:
    (folder / "photos").mkdir()
    for name in ("astronaut", "coffee"):
        Image.fromarray(getattr(data, name)()[:200, :200]).save(folder / f"photos/{name}.jpg")
    return "dataset/low/0.0001-0.001/coffee_0_0.0001-0.001.dng"


def a_camera(folder: Path) -> str:
    ss.simulate(folder, camera=CAMERA, isos=(100, 400), darks=4)
    shutil.rmtree(folder / "standards")  # the README asks for none
    return "dataset/low/0.0001-0.001/coffee_0_0.0001-0.001.dng"


WAYS = {
    "I have a dark photo": a_dark_photo,
    "I have photographs and no camera": photographs,
    "I have a camera": a_camera,
}


def follow(way: str, folder: Path, run: Callable[..., object]) -> None:
    """`run(folder, *arguments)` runs sied-synth, and raises if that fails."""
    section = (CHECKOUT / "README.md").read_text().split(f"# {way}\n")[1]
    result = WAYS[way](folder)
    for line in re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[0].splitlines():
        program, *arguments = shlex.split(line)
        assert program == "sied-synth", line
        run(folder, *arguments)
    assert (folder / result).is_file(), f"{way}: there is no {result}"


def run_installed(folder: Path, *arguments: str) -> None:
    print("$ sied-synth", *arguments, flush=True)
    subprocess.run(["sied-synth", *arguments], cwd=folder, check=True)


if __name__ == "__main__":
    if Path(ss.__file__).resolve().parents[1] == CHECKOUT:
        sys.exit("sied_synth is imported from the checkout. Install it elsewhere first.")
    for way in WAYS:
        print(f"\n## {way}", flush=True)
        with TemporaryDirectory() as empty:
            follow(way, Path(empty), run_installed)
