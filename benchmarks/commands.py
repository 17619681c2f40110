"""Commands and API calls as whole processes, on small and large inputs. The peer needs `pip install polygraphy`."""

import argparse
import sys
from pathlib import Path

from benchmarks import large_models
from benchmarks.timing import TRTSTUDIO, medians, report, scratch, timed
from tests import models

POLYGRAPHY = (Path(sys.executable).with_name("polygraphy"), "inspect", "model")
ASSUMED = "--assume=ort=1.32.0,cuda=13000,tensorrt=101601,sm=86"


def peers():
    heavy, minilm, long = large_models.heavy("heavy.onnx"), models.minilm(), large_models.long("long.onnx", 100_000)
    compile_ = ("compile", minilm, "--target=rtx")
    timed(*TRTSTUDIO, *compile_)
    cases = {
        "inspect, 1.85 GB model": (("inspect", heavy), heavy),
        "inspect, MiniLM": (("inspect", minilm), minilm),
        "inspect, 100,000 nodes": (("inspect", long), long),
        "compile, unchanged MiniLM": (compile_, minilm),
    }
    for title, (command, model) in cases.items():
        ours, peer = medians([(*TRTSTUDIO, *command), (*POLYGRAPHY, model)])
        ratios = f"{peer.seconds / ours.seconds:.1f}x, {peer.peak_megabytes / ours.peak_megabytes:.1f}x less memory"
        report(title, f"{ours} against {peer}: {ratios}")


def sizes():
    inputs = {
        "MiniLM": models.minilm(),
        "10,000 nodes": large_models.long("shorter.onnx", 10_000),
        "100,000 nodes": large_models.long("long.onnx", 100_000),
        "10 GB of external data": large_models.external("external.onnx", 10),
    }
    folder = large_models.cache_folder("cache", 10_000)
    timed(*TRTSTUDIO, "doctor")
    for title, model in inputs.items():
        commands = {
            "inspect": (*TRTSTUDIO, "inspect", model),
            "plan": (*TRTSTUDIO, "plan", model, ASSUMED),
            "plan again": (*TRTSTUDIO, "plan", model, ASSUMED),
            "trtstudio.plan again": (sys.executable, "-c", f"import trtstudio; trtstudio.plan({str(model)!r})"),
            "placement": (*TRTSTUDIO, "placement", model),
            "check": (*TRTSTUDIO, "check", model),
            "audit of 10,000 files": (*TRTSTUDIO, "audit", folder, "--model", model),
        }
        for name, command in commands.items():
            report(f"{name}, {title}", timed(*command, statuses=(0, 1)))
    report("prune, a preview of 10,000 files", timed(*TRTSTUDIO, "prune", folder, "--max-size=1MB"))
    for command in (("doctor",), ("options",), ("export", "fast-inference", "--to=cpp")):
        report(command[0], timed(*TRTSTUDIO, *command))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("peers", "sizes"))
    only = parser.parse_args().only
    for part in (peers, sizes):
        if only in (None, part.__name__):
            with scratch():
                part()
