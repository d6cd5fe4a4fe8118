"""python -m benchmarks [noise] [calibration] [generation] [restoration] [everything] [accuracy]

Inputs are simulated, in a temporary folder that needs about 10 GB.
"""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

ALL = ("noise", "calibration", "generation", "restoration", "everything", "accuracy")

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}")
    with TemporaryDirectory(prefix="sied-benchmark-") as folder:
        import_module(f"benchmarks.{name}").run(Path(folder))
