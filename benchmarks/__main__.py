"""python -m benchmarks [noise] [calibration] [generation] [restoration] [accuracy]

Inputs are simulated, in a temporary folder that needs about 6 GB. Memory is read as Linux gives it.
"""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

for name in sys.argv[1:] or ("noise", "calibration", "generation", "restoration", "accuracy"):
    print(f"\n## {name}")
    with TemporaryDirectory(prefix="sied-benchmark-") as folder:
        import_module(f"benchmarks.{name}").run(Path(folder))
