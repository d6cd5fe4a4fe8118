"""python -m benchmarks [NAME ...], with the names that ALL lists.

Inputs are simulated, in a temporary folder that needs about 10 GB, and 16 GB for `photos`.
SIED_BENCHMARK_COUNT sets how many items `fresh_noise` draws, how many pictures `photos` has, and
how many cases `fuzz` plays.
"""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

ALL = (
    "noise",
    "traits",
    "reading",
    "calibration",
    "generation",
    "small_jobs",
    "rerun",
    "photos",
    "fresh_noise",
    "restoration",
    "gpu",
    "everything",
    "accuracy",
    "fuzz",
    "verdicts",
)

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}")
    with TemporaryDirectory(prefix="sied-benchmark-") as folder:
        import_module(f"benchmarks.{name}").run(Path(folder))
