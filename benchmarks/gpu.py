"""Build overhead, start-up, refit and tuning, against plain ONNX Runtime. It needs a GPU to itself."""

import argparse
import contextlib
import itertools
import json
import statistics
import sys
from pathlib import Path

import trtstudio
from benchmarks.timing import TRTSTUDIO, report, scratch, timed
from tests import models
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import load_runtime
from trtstudio.errors import CancelledError
from trtstudio.tune.search import tune

BARE_SESSION = Path(__file__).with_name("bare_session.py").absolute()
SECOND_START = """
import sys, time, onnxruntime
started = time.perf_counter()
import trtstudio
trtstudio.session(sys.argv[1], shapes={"pixels": sys.argv[2]}, out="out")
print(time.perf_counter() - started)
"""


def last_number(run):
    return float(run.output.split()[-1])


def builds(args):
    old, new = args.image_model("net.onnx", 0), args.image_model("retrained/net.onnx", 1)
    shape = f"1x{args.image_shape}"
    options = {f"trt_profile_{bound}_shapes": f"pixels:{shape}" for bound in ("min", "opt", "max")}
    options |= {"trt_engine_cache_path": "peer", "trt_timing_cache_enable": True}

    def bare(model, **changes):
        return timed(args.python, BARE_SESSION, model, json.dumps(options | changes))

    def ours(model, *flags):
        command = "compile", model, f"--shape=pixels={shape}", "--out=out", "--python", args.python, "--json"
        run = timed(*TRTSTUDIO, *command, *flags)
        assert json.loads(run.output)["proven"]
        return run

    cold, compiled = bare(old, trt_engine_cache_enable=True).seconds, ours(old)
    report("Cold build: bare session", f"{cold:.1f} s")
    report("Cold build: compile, proof included", f"{compiled.seconds:.1f} s, {compiled.seconds / cold - 1:+.1%}")

    hit = min(last_number(bare(old, trt_engine_cache_enable=True)) for _ in range(2))
    report("Second start: the provider's engine cache", f"{hit:.2f} s")
    entry = json.loads(compiled.output)["entry"]
    starts = {
        "the build's context model": (args.python, BARE_SESSION, entry, '{"device_id": 0}'),
        "trtstudio.session, its import included": (args.app_python, "-c", SECOND_START, old, shape),
    }
    for title, command in starts.items():
        seconds = min(last_number(timed(*command)) for _ in range(3))
        report(f"Second start: {title}", f"{seconds:.2f} s, {hit / seconds:.1f}x")

    warm = bare(new).seconds
    report("Retrained: bare session with a timing cache", f"{warm:.1f} s")
    report("Retrained: the refittable build, made once", f"{ours(old, '--refittable').seconds:.1f} s")
    refit = ours(new, "--refittable")
    assert "refitted" in refit.output
    ratios = f"{cold / refit.seconds:.1f}x the cold build, {warm / refit.seconds:.1f}x the one with a timing cache"
    report("Retrained: refit and proof", f"{refit.seconds:.1f} s, {ratios}")


def tuned(title, model, settings, trials, args):
    monitor = Monitor()
    job = Job.of(trtstudio.Source.of(model), settings, "out", args.python)
    with contextlib.suppress(CancelledError):
        tune(job, 3600, monitor, lambda done: len(done) >= trials and monitor.cancelled.set())
    result = tune(job, 0, Monitor())
    for one in result.trials:
        report(f"  {title}: {one.change}", f"{one.p50_ms or 0:.3f} ms, error {one.error or 0:.2g} {one.problem}")
    return result


def tuning(args):
    kinds = {
        "image": (args.image_model("net.onnx", 0), "pixels", args.image_shape),
        "minilm": (models.minilm(), "input_ids", "128"),
    }
    gains = {"as exported": [], "with 32-bit inputs": []}
    for kind, batch in itertools.product(args.models, args.batches):
        model, name, shape = kinds[kind]
        title, settings = f"{kind}, batch {batch}", trtstudio.settings(shapes={name: f"{batch}x{shape}"})
        wide = narrow = tuned(title, model, settings, args.trials, args)
        if "narrow-inputs" in wide.advice:
            settings = trtstudio.settings(wide.preset.settings, narrow_inputs=True)
            narrow = tuned(f"{title}, 32-bit inputs", model, settings, max(args.trials - 1, 2), args)
        # The peer of both is the model as it was exported, at the provider's defaults.
        for ratios, result in zip(gains.values(), (wide, narrow), strict=True):
            ratios.append(wide.trials[0].p50_ms / result.winner.p50_ms)
        report(f"Tuned: {title}", "; ".join(f"{ratios[-1]:.2f}x {how}" for how, ratios in gains.items()))
    means = (f"{statistics.geometric_mean(ratios):.2f}x {how}" for how, ratios in gains.items())
    report("Tuned: geometric mean", "; ".join(means))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("builds", "tuning"))
    parser.add_argument("--python", default=sys.executable, help="the runtime")
    parser.add_argument("--app-python", default=sys.executable, help="one with both the provider and TRT Studio")
    parser.add_argument("--trials", type=int, default=3, help="where each tuning is stopped")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--models", nargs="+", choices=("image", "minilm"), default=["image", "minilm"], help="to tune")
    parser.add_argument("--small", action="store_true", help="a tiny network in place of ResNet-50, to try the script")
    parser.add_argument("--keep", metavar="DIR", help="work here, so that `tuning` finds the build that `builds` made")
    args = parser.parse_args()
    args.image_shape = "3x16x16" if args.small else "3x224x224"
    args.image_model = models.convnet if args.small else lambda path, seed: models.resnet50(path, seed or None)
    with scratch(args.keep):
        print(load_runtime(args.python))
        for part in (builds, tuning):
            if args.only in (None, part.__name__):
                part(args)


if __name__ == "__main__":
    main()
