import shutil
from pathlib import Path

import numpy as np
import pytest

from tests import models
from tests.models import ADD_DYNAMIC, ADD_STATIC, SCALE, SPLIT

pytestmark = pytest.mark.gpu
CACHE = ["trt_engine_cache_enable=true", "trt_engine_cache_path=cache"]
DUMP = "trt_dump_ep_context_model=true"
CACHE_OPTIONS = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
FEED = {"X": [[[1, 2], [3, 4], [5, 6]]]}


@pytest.fixture
def as_planned(cli, build, runtime):
    """Builds, and checks that exactly the planned files appeared."""

    def run(model, options, *flags):
        arguments = (*(part for option in options for part in ("-o", option)), *flags)
        out = () if "--verbatim" in flags else ("--out", "out")
        plan = cli("plan", model, "--python", runtime.python, "--json", *out, *arguments, status=None).json
        before = set(Path().rglob("*"))
        assert build(model, *arguments)["proven"]
        written = sorted(str(path) for path in set(Path().rglob("*")) - before if path.is_file())
        assert written == sorted(file["path"] for file in plan["files"])
        return written

    return run


@pytest.fixture
def audit(cli, runtime):
    def run(folder, *arguments, reason=""):
        files = cli("audit", folder, "--python", runtime.python, "--json", *arguments, status=None).json["files"]
        print(*(file["reason"] for file in files), sep="\n")
        assert all(reason in file["reason"] for file in files)
        return [file["verdict"] for file in files]

    return run


def ranges(cli):
    (profile,) = Path().rglob("*.profile")
    return [
        (r["min"], r["opt"], r["max"]) for r in cli("inspect", profile, "--json").json["ranges"] if r["input"] == "X"
    ]


@pytest.mark.parametrize(
    ("model", "options", "flags", "count"),
    [
        pytest.param(ADD_STATIC, CACHE, [], 1, id="static"),
        pytest.param(ADD_STATIC, [*CACHE, "trt_engine_cache_prefix=shop", "trt_fp16_enable=true"], [], 1, id="prefix"),
        pytest.param(SCALE["v1"], [*CACHE, "trt_timing_cache_enable=true"], [], 2, id="timing"),
        pytest.param(ADD_STATIC, [DUMP, CACHE[0]], [], 2, id="context-here"),
        pytest.param(
            ADD_STATIC,
            [*CACHE, DUMP, "trt_ep_context_file_path=out", "trt_timing_cache_enable=true"],
            ["--as-blob"],
            3,
            id="context-in-folder",
        ),
        pytest.param(ADD_STATIC, [DUMP, "trt_ep_context_embed_mode=1"], [], 1, id="embedded"),
        pytest.param(SPLIT, [*CACHE, "trt_dump_subgraphs=true"], [], 5, id="subgraphs"),
    ],
)
def test_verbatim_builds_write_what_was_planned(as_planned, model, options, flags, count):
    assert len(as_planned(model, options, "--verbatim", *flags)) == count


def test_ranges_grow_with_the_shapes_that_are_run(as_planned, cli):
    for name, shape in (("first", (1, 3, 2)), ("second", (1, 1, 6))):
        np.savez(name, **dict.fromkeys("XYZ", np.ones(shape)))
    as_planned(ADD_DYNAMIC, CACHE, "--verbatim", "--inputs", "first.npz", "--inputs", "second.npz")
    assert [(low, high) for low, _, high in ranges(cli)] == [(1, 3), (2, 6)]


def test_explicit_ranges_are_kept_exactly(as_planned, cli):
    as_planned(ADD_DYNAMIC, CACHE, "--verbatim", "--shape", "X=1x1x1:1x2x3:1x6x6")
    assert ranges(cli) == [(1, 2, 6), (1, 3, 6)]


@pytest.mark.parametrize(
    "graph",
    [
        "g (float16[4] X) => (float16[4] Y) { a = Sin (X) b = Cos (X) c = Relu (a) Y = Sub (c, b) }",
        "g (float[4] X) => (float[4] Y) { i = Identity (X) a = Sin (i) b = Cos (X) c = HardSwish (a) Y = Sub (c, b) }",
        "g (float[2,2] X) => (float[2,2] Y, float D) { a = Add (X, X) D = Det (a) Y = Relu (a) }",
    ],
    ids=["half", "function", "side-branch"],
)
def test_builds_of_awkward_graphs_are_what_was_planned(as_planned, graph):
    as_planned(models.write("m.onnx", graph), [])


def test_minilm_is_what_was_planned(as_planned):
    as_planned(models.minilm(), ["trt_builder_optimization_level=0"])


def test_the_audit_convicts_another_models_cache(application, audit):
    application(SCALE["v1"], FEED, CACHE_OPTIONS)
    (engine,) = Path("cache").iterdir()
    written = engine.stat().st_mtime_ns
    assert audit("cache", "--model", SCALE["v2"], "--run") == ["stale"]
    assert audit("cache", "--model", SCALE["v1"], "--run", reason="matched") == ["unverified"]
    assert audit("cache", "--model", SCALE["v2"], reason="says nothing about the weights") == ["unverified"]
    assert engine.stat().st_mtime_ns == written


def test_the_audit_runs_a_dynamic_blob_cache_within_its_ranges(application, audit):
    application(ADD_DYNAMIC, dict.fromkeys("XYZ", FEED["X"]), CACHE_OPTIONS, as_blob=True)
    assert audit("cache", "--model", ADD_DYNAMIC, "--run", reason="matched") == ["unverified", "unverified"]


def test_engines_survive_extracting_embedding_and_wrapping(build, cli, application, runtime):
    result = build(SCALE["v2"])
    cli("embed", result["entry"], "one.onnx")
    cli("extract", "one.onnx", "two/two.onnx")
    shutil.copy("two/two.engine", "bare.plan")
    cli("wrap", "bare.plan", "three/three.onnx", "--model", SCALE["v2"])
    for path in ("one.onnx", "two/two.onnx", "three/three.onnx"):
        assert application(path, FEED) == [5, 10, 15, 20, 25, 30]
    loaded = cli("inspect", "one.onnx", "--load", "--python", runtime.python, "--json").json["loaded"]
    assert [tensor["name"] for tensor in loaded["tensors"]] == ["X", "Y"] and loaded["layers"]
