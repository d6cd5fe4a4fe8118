"""`calibrate` on 24 MP darks: CPU time a dark beyond decoding it once, and peak memory."""

import shutil
from pathlib import Path

from benchmarks.common import cost_of, print_head, print_row
from benchmarks.inputs import MP24, shoot

_READ = """
import glob, sied_synth as ss
ss.calibrate
for path in glob.glob("some/*"):
    ss.read_frame(path)
"""
_CALIBRATE = "import sied_synth as ss; ss.calibrate('some', overwrite=True)"


def run(folder: Path) -> None:
    shoot(folder, MP24, (100,), 80, 0)
    print_head("Darks", "Seconds", "CPU s a dark beyond decoding", "Peak GB", "Profile MB")
    for count in (8, 80):
        shutil.rmtree(folder / "some", ignore_errors=True)
        (folder / "some").mkdir()
        for index in range(count):
            (folder / f"some/{index}.dng").hardlink_to(folder / f"darkframes/100_{index}.dng")
        reading, whole = cost_of(folder, _READ), cost_of(folder, _CALIBRATE)
        size = sum(path.stat().st_size for path in (folder / "profile").iterdir()) / 1e6
        figures = whole.wall_s, (whole.cpu_s - reading.cpu_s) / count, whole.peak_gb
        print_row(count, *(f"{figure:.2f}" for figure in figures), f"{size:.0f}")
