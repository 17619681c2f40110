from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.errors import CancelledError
from trtstudio.tune.search import tune

pytestmark = pytest.mark.gpu

ONE_IMAGE = "--shape=pixels=1x3x16x16"
PIXELS = np.random.default_rng(9).standard_normal((2, 3, 16, 16), np.float32)


@pytest.fixture
def command(cli, runtime):
    def run(name, model, *flags, status=0):
        done = cli(name, model, "--python", runtime.python, "--out=out", "--json", *flags, status=status)
        print(done.out)
        return done.json

    return run


@pytest.fixture
def assert_serves(application):
    def check(result, model):
        (right,) = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {"pixels": PIXELS})
        assert application(result["entry"], {"pixels": PIXELS.tolist()}) == pytest.approx(right.ravel(), abs=0.05)

    return check


@pytest.mark.parametrize("flags", [[], ["--precision=fp16", "--embed"]], ids=["fp32", "fp16-embedded"])
def test_a_retrained_model_is_refitted(command, assert_serves, flags):
    old, new, newer = (models.convnet(f"v{seed}/net.onnx", seed) for seed in range(3))
    first, second = command("compile", old, "--refittable", *flags), command("refit", new)
    third = command("compile", newer, "--refittable", *flags)
    for result, model in ((first, old), (second, new), (third, newer)):
        assert result["proven"] and ("refitted" in str(result["notes"])) == (model != old)
        assert_serves(result, model)


def test_weights_that_a_refit_cannot_reach_are_never_left_old(command, assert_serves):
    old, new = (models.convnet(f"v{seed}/net.onnx", seed, batch_norm=True) for seed in range(2))
    command("compile", old, "--refittable")
    assert_serves(command("compile", new, "--refittable"), new)


def test_a_converted_build_is_refitted(command):
    command("compile", models.lookup("v0/m.onnx"), "--refittable", "--narrow-inputs")
    result = command("refit", models.lookup("v1/m.onnx", seed=1))
    assert result["proven"] and "refitted" in str(result["notes"])


def test_a_cuda_graph_follows_narrowed_inputs(command):
    flags = "--narrow-inputs", "-otrt_cuda_graph_enable=true"
    _, replayed = command("bench", models.lookup("m.onnx"), *flags)["builds"]
    assert replayed["latency"]["error"] < 0.01


def test_a_partitioned_model_takes_narrowed_inputs(command):
    graph = """g (int64[n,2,2] X) => (float[n] Y) {
        f = Cast <to = 1> (X)  a = Add (f, f)  b = Det (a)  Y = Mul (b, b) }"""
    result = command("compile", models.write("m.onnx", graph), "--narrow-inputs", "--shape=X=1x2x2:2x2x2:4x2x2")
    assert result["proven"] and ort.InferenceSession(result["entry"]).get_inputs()[0].type == "tensor(int32)"


def test_int8_from_samples(command):
    np.savez("samples.npz", pixels=PIXELS)
    flags = "--precision=int8", "--inputs=samples.npz", "--shape=pixels=2x3x16x16"
    result = command("compile", models.convnet("net.onnx"), *flags)
    assert (
        result["proven"] and result["entry"].endswith("_ctx.onnx") and any("_int8" in path for path in result["files"])
    )


def test_a_plugin_builds_and_says_that_it_has_no_reference(command):
    result = command("compile", models.with_plugin("detector.onnx"))
    assert result["proof"]["status"] == "ran" and "no reference" in result["proof"]["reason"]


def test_the_provider_accepts_the_ranges_worked_out_for_a_boundary(command):
    model, flags = models.dynamic_split("split.onnx"), ["--verbatim", "--shape=X=1x2x2:2x2x2:4x2x2"]
    placed = command("placement", model, *flags)
    assert [node["operator"] for node in placed["left"]] == ["Det"] and placed["boundary_ranges"] == {"b": "1:2:4"}
    assert command("compile", model, *flags, "--shape=b=1:2:4")["proven"]


def test_check_lists_each_outputs_error(command):
    graph = "g (float[4,64] X) => (float[4,64] low, float[4,64] high) { low = MatMul (X, w) high = Mul (low, k) }"
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    checked = command("check", models.write("m.onnx", graph, w=weights, k=np.float32(1e4)), status=1)
    assert checked["passed"] and list(checked["cases"][0]["errors"]) == ["low", "high"]
    assert checked["overflow"]["tensor"] == "high"


def test_bench_times_each_level_of_caching(command):
    defaults, replayed = command("bench", models.convnet("net.onnx"), ONE_IMAGE, "-otrt_cuda_graph_enable=true")[
        "builds"
    ]
    assert defaults["folder"] == replayed["folder"] and replayed["latency"]["error"] < 0.01
    assert 0 < defaults["latency"]["p50_ms"] <= defaults["latency"]["p99_ms"]
    assert defaults["start_up_seconds"].keys() == {"context model", "engine cache"}


def test_bench_times_cold_starts(command):
    (defaults,) = command("bench", models.SCALE["v1"], "--cold")["builds"]
    assert len(defaults["start_up_seconds"]) == 4


def test_tuning_resumes_and_keeps_the_engine_that_won(command, runtime):
    model, monitor, seen = models.convnet("net.onnx"), Monitor(), []

    def interrupt(trials):
        seen[:] = trials
        if len(trials) == 2:
            monitor.cancelled.set()

    job = Job.of(trtstudio.Source.of(model), trtstudio.settings(shapes={"pixels": "1x3x16x16"}), "out", runtime.python)
    with pytest.raises(CancelledError):
        tune(job, 600, monitor, interrupt)
    tuned = command("tune", model, ONE_IMAGE)
    assert [trial["p50_ms"] for trial in tuned["trials"][:2]] == [trial.p50_ms for trial in seen]
    assert tuned["is_complete"] and "CUDA graph" in [trial["change"] for trial in tuned["trials"]]
    assert not any(trial["problem"] for trial in tuned["trials"])
    again = command("compile", model, "--preset", tuned["preset"])
    assert again["reused"] and again["folder"] == tuned["folder"] and not list(Path("out").glob(".*"))
