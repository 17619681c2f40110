"""What a cluster adds to a job, and each process's peak memory for a 2 GB model. All of it runs on loopback."""

import json
import re
from pathlib import Path

from benchmarks import large_models
from benchmarks.timing import TRTSTUDIO, report, scratch, timed
from tests import models
from tests.dask_cluster import local_cluster


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def both_ways(paths, cluster):
    """One command for each way, confined to one core like the cluster's one worker, so both build one at a time."""
    command = (*TRTSTUDIO, "compile", *paths, "--target=rtx", "--sm=89", "--json")
    runs = (
        timed("taskset", "-c", "0", *command, "--out=local"),
        timed(*command, "--out=far", "--cluster", cluster.address),
    )
    assert not any(json.loads(line)["reused"] for run in runs for line in run.output.splitlines())
    return runs


with scratch() as folder, local_cluster(folder, ["sm89=1"]) as cluster:
    both_ways([models.linear("warm-up.onnx")], cluster)
    small = [models.linear(f"small-{n}.onnx", seed=n) for n in range(21)]
    (one_here, one_far), (many_here, many_far) = both_ways(small[:1], cluster), both_ways(small[1:], cluster)
    here, far = ((many.seconds - one.seconds) / 19 for many, one in ((many_here, one_here), (many_far, one_far)))
    report("A tiny job, locally and on the cluster", f"{here:.2f} s, {far:.2f} s: {far - here:+.2f} s")
    report("A command with one such job", f"{one_here.seconds:.2f} s, {one_far.seconds:.2f} s")
    for title, path in {"MiniLM": models.minilm(), "A 2 GB model": large_models.external("big.onnx", 2)}.items():
        here, far = both_ways([path], cluster)
        report(title, f"{here.seconds:.1f} s, {far.seconds:.1f} s: {far.seconds - here.seconds:+.1f} s")
    peaks = {"client": far.peak_megabytes, "scheduler": peak_megabytes(cluster.scheduler)}
    peaks |= {"Dask worker": peak_megabytes(cluster.workers[0]), "the builder, measured locally": here.peak_megabytes}
    report("Its peak memory", ", ".join(f"{name} {size:.0f} MB" for name, size in peaks.items()))
