"""Compiles each NAME.onnx of a directory with no shape flag, and runs it on its NAME.npz."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.timing import TRTSTUDIO, report, scratch, timed

_SESSION = """
import sys, numpy as np, onnxruntime as ort, trtstudio
model, sample, build = sys.argv[1:]
feed = dict(np.load(sample))
expected = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feed)
actual = trtstudio.session(build).run(None, feed)
print(max(float(np.abs(a - e).max() / np.abs(e).max()) for a, e in zip(actual, expected)))
"""
_SOLVE = """
import sys, time, trtstudio.api
from trtstudio.model.reader import open_model
from trtstudio.shapes.solution_cache import get_shape_solution
model = open_model(trtstudio.Source.of(sys.argv[1]))
start_time = time.perf_counter()
get_shape_solution(model, {})
print(time.perf_counter() - start_time)
"""


def measure_solver(model):
    """The solver's share of a first command, its imports included, and of every later command."""

    def measure_seconds(is_cold):
        if is_cold:
            shutil.rmtree(Path(os.environ["TRTSTUDIO_HOME"], "cache/shapes"), ignore_errors=True)
        return float(timed(sys.executable, "-c", _SOLVE, model).output)

    cold, warm = (statistics.median(measure_seconds(is_cold) for _ in range(5)) for is_cold in (True, False))
    report(model.stem, f"first solve {cold * 1000:.0f} ms, cached {warm * 1000:.1f} ms")


def compile_and_run(model, flags):
    # Each model has a home of its own, so that builds can share the GPU.
    environment = os.environ | {"TRTSTUDIO_HOME": str(Path(f"home-{model.stem}").absolute())}

    def run_command(*command):
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)

    start_time, sample = time.monotonic(), model.with_suffix(".npz")
    result = json.loads(run_command(*TRTSTUDIO, "compile", model, "--json", *flags).stdout)
    if "error" in result:
        report(model.stem, result["error"]["cause"])
        return
    seconds, proof, is_contained = time.monotonic() - start_time, result["proof"], True
    for name, (text,) in result["shapes"].items():
        minimum, _, maximum = (np.array(shape.split("x"), int) for shape in text.split(":"))
        shape = np.load(sample)[name].shape
        is_contained &= bool((minimum <= shape).all() and (shape <= maximum).all())
    columns = [f"{seconds:.0f} s", next(iter(result["shapes"].values()))[0], f"contains its input: {is_contained}"]
    if proof["status"] != "not-run":
        error = max(value for case in proof["cases"] for value in case["errors"].values())
        session = run_command(sys.executable, "-c", _SESSION, model, sample, result["folder"])
        columns += [f"{proof['status']}, error {error:.2g}"]
        columns += [f"session error {(session.stdout or session.stderr).splitlines()[-1]}", *result["notes"]]
    report(model.stem, "; ".join(columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `compile`.", allow_abbrev=False)
    parser.add_argument("directory", type=lambda text: Path(text).absolute())
    parser.add_argument("--solver", action="store_true", help="only time the shape solver")
    parser.add_argument("--jobs", type=int, default=1)
    arguments, compile_flags = parser.parse_known_args()
    paths = sorted(arguments.directory.glob("*.onnx"))
    with scratch(), ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(measure_solver if arguments.solver else lambda path: compile_and_run(path, compile_flags), paths))
