"""Whole processes, timed from outside."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TRTSTUDIO = (sys.executable, "-m", "trtstudio")
# A child inherits its parent's peak memory, so a small process starts the command.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss, file=sys.stderr)
"""


class Timed(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_megabytes:.0f} MB"


def timed(*command, statuses=(0,)):
    """The peak is that of the largest process, the command's own or a child's."""
    done = subprocess.run([sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)], capture_output=True, text=True)
    errors, _, figures = done.stderr.rstrip().rpartition("\n")
    status, seconds, kilobytes = map(float, figures.split())
    if status not in statuses:
        raise SystemExit(f"{command} ended with {status:g}:\n{errors[-2000:]}")
    return Timed(seconds, kilobytes * 1024 / 1e6, done.stdout)


def medians(commands, rounds=5):
    """The commands take turns, after one round to warm up, so that a change in the machine's load hits all alike."""
    runs = [[timed(*command) for command in commands] for _ in range(rounds + 1)][1:]
    return [
        Timed(statistics.median(run.seconds for run in one), max(run.peak_megabytes for run in one), one[-1].output)
        for one in zip(*runs, strict=True)
    ]


@contextlib.contextmanager
def scratch(kept=None):
    """An empty working directory, with TRT Studio's own folders inside it."""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path.cwd())]))
    # An installed package has its bytecode, and so have the peers.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(kept or temporary).absolute()).mkdir(exist_ok=True)
        os.environ["TRTSTUDIO_HOME"] = str(folder / "home")
        with contextlib.chdir(folder):
            yield folder


def report(title, text):
    print(f"{title:<58}{text}", flush=True)
