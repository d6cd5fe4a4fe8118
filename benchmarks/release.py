"""The previous release, from this checkout's history, to be timed beside today's code."""

import io
import subprocess
import tarfile
from pathlib import Path

from benchmarks.common import CHECKOUT

_COMMIT = "480720e"


def previous_release(folder: Path) -> dict[str, str]:
    """Unpack it in `folder`, and return the environment variables that make Python import it."""
    archive = subprocess.check_output(["git", "archive", _COMMIT], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "release", filter="data")
    return {"PYTHONPATH": str(folder / "release")}
