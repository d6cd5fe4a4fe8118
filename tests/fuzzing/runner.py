"""Playing cases in a child process, so that a crash or a hang is a finding like any other."""

import faulthandler
import itertools
import logging
import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2

import sied_synth as ss
from tests.fuzzing.formats import odd_file

MOST_ADDED_BYTES = 3 * 2**30  # of address space: room for one frame of the largest size we allow
MOST_CPU_S = 20  # a case takes milliseconds, unless numba has to compile for it
MOST_WAITING_S = 600  # for a hang that uses no CPU
_REPORT_EVERY = 5000  # cases
_modified_ns = itertools.count(10**18, 10**9)


@dataclass
class Outcome:
    played: Counter = field(default_factory=Counter)
    """Cases, by target."""
    worked: Counter = field(default_factory=Counter)
    """Those of them that were opened and used with no error."""
    cpu_s: Counter = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)


def play(sound, targets, cases, seed=0, most_cpu_s=MOST_CPU_S):
    """Play `cases`, a range of numbers, on a copy of the folder `sound`.

    Its number and the seed decide a case, so `range(n, n + 1)` plays one again.
    """
    outcome, context = Outcome(), multiprocessing.get_context("spawn")
    copy = sound.with_name("damaged")
    while cases:  # a child that dies is replaced
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(sound, copy)
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(
            target=_play_in_child, args=(copy, cases, seed, targets, most_cpu_s, sender)
        )
        child.start()
        sender.close()
        for number in cases:
            name = _case(number, seed, targets)[0].name
            outcome.played[name] += 1
            cases = cases[1:]
            if number and number % _REPORT_EVERY == 0:
                print(f"{number:,} cases so far, with the findings {outcome.findings}", flush=True)
            try:
                worked, finding, cpu_s = receiver.recv()
            except EOFError:
                child.join()
                if child.exitcode >= 0:
                    raise RuntimeError("The fuzzer failed. Its traceback is above.") from None
                outcome.findings.append(
                    f"case {number}, {name}: {signal.strsignal(-child.exitcode)}"
                )
                break
            outcome.worked[name] += worked
            outcome.cpu_s[name] += cpu_s
            outcome.findings += [f"case {number}, {name}: {finding}"] * bool(finding)
        child.join()
    return outcome


def _case(number, seed, targets):
    rng = random.Random(f"{seed} {number}")
    return rng.choices(targets, [target.share for target in targets])[0], rng


def _play_in_child(folder, cases, seed, targets, most_cpu_s, sender):
    os.chdir(folder)
    os.environ["SIED_SYNTH_CACHE"] = str(folder / "cache")
    faulthandler.enable()  # a crash or a hang prints where it was
    faulthandler.register(signal.SIGPROF, chain=True)
    logging.disable()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)  # it means that a NaN or an overflow got through
    files = {glob: sorted(Path().glob(glob)) for target in targets for glob in target.files}
    # Sound files must work in every use. This also loads the libraries, before the limits start.
    for target in {id(target.uses): target for target in targets}.values():
        for use, end in itertools.product(target.uses, (0, -1)):
            use(files[target.files[0]][end], random.Random(0))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MOST_ADDED_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in cases:
        start_s = time.process_time()
        target, rng = _case(number, seed, targets)
        path = rng.choice(files[rng.choice(target.files)])
        (use,) = rng.choices(list(target.uses), list(target.uses.values()))
        sound = path.read_bytes()
        with (
            _replaced({path: odd_file(path.name, sound, rng)}),
            _replaced(target.reseal(path, sound) if target.reseal else {}),
        ):
            worked, finding = _try(use, path, rng, most_cpu_s)
        sender.send((worked, finding, time.process_time() - start_s))


def _try(use, path, rng, most_cpu_s):
    """Whether it worked, and what was found. Either timer kills the process, even inside C code."""
    signal.setitimer(signal.ITIMER_PROF, most_cpu_s)
    signal.setitimer(signal.ITIMER_REAL, MOST_WAITING_S)
    try:
        use(path, rng)
    except ss.InputError:
        return False, None
    except Exception as error:
        places = traceback.extract_tb(error.__traceback__)
        ours = [place for place in places if "site-packages" not in place.filename][-1]
        return False, f"{path}: {error!r:.120} at {Path(ours.filename).name}:{ours.lineno}"
    return True, None


@contextmanager
def _replaced(contents):
    before = {path: path.read_bytes() for path in contents}
    _write(contents)
    yield
    _write(before)


def _write(contents):
    """New files, since old ones may be mapped, with new times, since readers remember by those."""
    for path, data in contents.items():
        path.unlink()
        path.write_bytes(data)
        os.utime(path, ns=(next(_modified_ns),) * 2)
