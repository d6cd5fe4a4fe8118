"""A short run of the fuzzer. `python -m benchmarks fuzz` is the long one."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import sied_synth as ss

if sys.platform != "linux":
    pytest.skip("The fuzzer limits memory as Linux does", allow_module_level=True)

from tests.fuzzing.runner import play
from tests.fuzzing.target import Target


def test_no_damaged_file_gives_a_crash_a_hang_or_a_traceback(tmp_path):
    pytest.importorskip("torch")
    from tests.fuzzing.readers import TARGETS, fuzz

    outcome = fuzz(tmp_path, range(2000))
    assert outcome.findings == []
    assert set(outcome.played) == {target.name for target in TARGETS}
    # Damage that never gets past a hash or a header would try nothing behind it.
    common = [name for name, count in outcome.played.items() if count >= 30]
    assert all(0.1 < outcome.worked[name] / outcome.played[name] < 0.9 for name in common)


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def hang():
    sum(range(10**15))


def use_too_much_memory():
    np.empty(4 * 2**30, np.uint8)


def overflow():
    np.float32(1e30) * np.float32(1e30)


def refuse():
    raise ss.InputError("It is damaged.")


FAULTS = crash, hang, use_too_much_memory, overflow, refuse


def faulty_reader(path, rng):
    """Has the next of the faults each time that the file is damaged."""
    if path.read_bytes() != b"sound" * 10:
        with Path("../count").open("ab") as count:
            index = count.tell()
            count.write(b".")
        FAULTS[index]()


def test_the_fuzzer_finds_each_kind_of_fault(tmp_path):
    (tmp_path / "sound").mkdir()
    (tmp_path / "sound/a.bin").write_bytes(b"sound" * 10)
    target = Target("faulty", 1, ("a.bin",), {faulty_reader: 1})
    outcome = play(tmp_path / "sound", [target], range(len(FAULTS)), most_cpu_s=0.5)
    expected = "Segmentation fault", "timer expired", "MemoryError", "overflow"
    assert all(words in found for words, found in zip(expected, outcome.findings, strict=True))
