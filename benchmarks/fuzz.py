"""Fuzzing our own readers. It fails if a case gives anything but a result or an InputError."""

import os
from pathlib import Path

from benchmarks.common import print_head, print_row
from tests.fuzzing.readers import fuzz


def run(folder: Path) -> None:
    outcome = fuzz(folder, range(int(os.environ.get("SIED_BENCHMARK_COUNT", 100_000))))
    print_head("Damaged file", "Cases", "Opened and used", "CPU")
    for name, count in outcome.played.most_common():
        print_row(name, f"{count:,}", f"{outcome.worked[name]:,}", f"{outcome.cpu_s[name]:.0f} s")
    print(f"\n{len(outcome.findings)} findings in {outcome.played.total():,} cases.")
    if outcome.findings:
        raise SystemExit("\n".join(outcome.findings))
