"""How the CPU time of `prune` and `audit` grows with the number of files and models."""

import argparse
import os
import resource
import struct
from pathlib import Path

from benchmarks.timing import TRTSTUDIO, report, scratch, timed
from tests import models
from trtstudio.cache.names import graph_seed, provider_hash
from trtstudio.options.versions import Versions

ASSUMED = "ort=1.32.0,cuda=13000,tensorrt=10.16.1,sm=86,os=linux"
TENSORRT_VERSIONS = ((10, 4, 0), (10, 8, 0), (10, 9, 0), (10, 14, 1), (10, 16, 1))
ENGINE_HEADER = struct.Struct("<4s12xQ4B")


def measure_command(title, *arguments, expected_text):
    """Reports user plus system time, worker processes included, which depends little on the machine's load."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = timed(*TRTSTUDIO, *arguments, "--assume", ASSUMED, statuses=(0, 1))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if expected_text not in result.output:
        raise SystemExit(f"{title}: expected {expected_text!r}, and got:\n{result.output[-500:]}")
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    report(title, f"{cpu_seconds:.2f} s of CPU, {result.peak_megabytes:.0f} MB")


def measure_prune(file_count):
    for index in range(file_count):
        Path(f"cache/{index}").mkdir(parents=True)
        Path(f"cache/{index}/model.engine").write_bytes(ENGINE_HEADER.pack(b"ftrt", 1000, 10, 16, 1, 0))
    title, expected_text = f"prune, {file_count:,} files of equal name", f"Moved to the trash: {file_count:,} files"
    measure_command(title, "prune", "cache", "--yes", expected_text=expected_text)


def measure_audit(model_count):
    model_paths = []
    for index in range(model_count):
        graph = f"g (float[1] x{index}) => (float[1] y) {{ y = Neg (x{index}) }}"
        model_paths.append(models.write(f"cache/m{index}.onnx", graph))
        seed = graph_seed(f"m{index}.onnx", [f"x{index}", "y"])
        for version in TENSORRT_VERSIONS:
            versions = Versions().assuming(f"{ASSUMED},tensorrt={'.'.join(map(str, version))}")
            path = Path(f"cache/m{index}_{provider_hash(seed, versions):011}_0_sm86.engine")
            path.write_bytes(ENGINE_HEADER.pack(b"ftrt", ENGINE_HEADER.size, *version, 0))
    for run_name in ("first", "repeated"):
        title, expected_text = f"audit, {model_count} models, {run_name}", f"{model_count} unverified"
        measure_command(title, "audit", "cache", "--model", *model_paths, expected_text=expected_text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="*", default=[1250, 2500, 5000])
    parser.add_argument("--models", type=int, nargs="*", default=[25, 50, 100])
    arguments = parser.parse_args()
    for measure, sizes in ((measure_prune, arguments.files), (measure_audit, arguments.models)):
        for size in sizes:
            with scratch() as directory:
                # The trash must be the scratch directory's, not the user's.
                os.environ["HOME"] = os.environ["XDG_DATA_HOME"] = str(directory)
                timed(*TRTSTUDIO, "doctor", statuses=(0, 1))
                measure(size)
