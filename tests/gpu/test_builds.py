import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from tests import models
from trtstudio.build.job import Job
from trtstudio.build.queue import BuildQueue
from trtstudio.model.source import Source
from trtstudio.options.settings import Settings

pytestmark = pytest.mark.gpu
ONE_TO_SIX = [[[1, 2], [3, 4], [5, 6]]]


def manifest(result):
    return json.loads(Path(result["folder"], "manifest.json").read_text())


def case_shapes(result, name):
    return [case["shapes"][name] for case in result["proof"]["cases"]]


def test_resnet50_is_proven(build):
    result = build(models.resnet50("resnet50.onnx"), "-o", "trt_builder_optimization_level=1")
    print(result["proof"])
    assert result["proven"] and manifest(result)["layout"] == "context"
    assert case_shapes(result, "pixels") == [[1, 3, 224, 224], [8, 3, 224, 224]]


@pytest.mark.parametrize("fp16", [False, True])
def test_minilm_is_proven(build, fp16):
    result = build(models.minilm(), "-o", f"trt_fp16_enable={fp16}")
    print(result["proof"])
    assert result["proven"] and manifest(result)["layout"] == "context"
    assert case_shapes(result, "input_ids") == [[1, 1], [8, 512], [1, 128]]
    assert build(models.minilm(), "-o", f"trt_fp16_enable={fp16}")["reused"]


@pytest.mark.parametrize("as_blob", [False, True])
def test_models_of_one_name_each_give_their_own_answers(build, application, as_blob):
    right = {"v1": [2, 4, 6, 8, 10, 12], "v2": [5, 10, 15, 20, 25, 30], "v3": [3, 4, 5, 6, 7, 8]}
    results = {key: build(path, *["--as-blob", "--embed"] * as_blob) for key, path in models.SCALE.items()}
    assert all(result["proven"] and not result["reused"] for result in results.values())
    answers = {key: application(one["entry"], {"X": ONE_TO_SIX}, as_blob=as_blob) for key, one in results.items()}
    assert answers == right
    assert Path(results["v1"]["entry"]).name == "scale_ctx.onnx"


def test_a_dynamic_build_can_be_moved_and_takes_its_whole_range(build, application, home):
    result = build(models.ADD_DYNAMIC, "--shape", "X=1x1x1:1x2x3:1x6x6")
    assert result["proven"] and case_shapes(result, "Z") == [[1, 1, 1], [1, 6, 6], [1, 2, 3]]
    moved = Path(shutil.move(result["folder"], "moved"))
    assert application(moved / "add_dynamic_ctx.onnx", dict.fromkeys("XYZ", ONE_TO_SIX)) == [3, 6, 9, 12, 15, 18]
    assert len(list(home.glob("cache/timing/*/*.timing"))) == 1


@pytest.mark.parametrize("as_blob", [False, True])
def test_a_partitioned_model_gets_a_cache_and_no_context_model(build, as_blob):
    result = build(models.SPLIT, *["--as-blob"] * as_blob)
    assert result["proven"] and manifest(result)["layout"] == "model-and-cache"
    assert sum(path.endswith(".engine") for path in result["files"]) == 2
    assert not any("_ctx" in path for path in result["files"])
    assert "2 TensorRT engines and 1 Det on the CPU" in result["notes"][0]


def test_a_partitioned_model_with_dynamic_shapes(build):
    result = build(models.dynamic_split("split.onnx"))
    assert result["proven"] and case_shapes(result, "X") == [[1, 2, 2], [8, 2, 2]]
    assert sum(path.endswith(".profile") for path in result["files"]) == 2


def test_boolean_inputs(build):
    graph = "g (bool[n,4] keep, float[n,4] X) => (float[n,4] Y) { minus = Neg (X) Y = Where (keep, X, minus) }"
    result = build(models.write("choose.onnx", graph))
    print(result["notes"])
    assert result["proven"]


def test_names_that_the_profile_syntax_cannot_hold(build, application):
    path = models.rename(models.linear("tf model é.onnx", size=4), "x", "input:0")
    result = build(path)
    assert result["proven"] and manifest(result)["layout"] == "context"
    assert len(application(result["entry"], {"input:0": [[1, 2, 3, 4]] * 5})) == 20


def test_an_unused_input_can_still_be_fed(build, application):
    result = build(models.write("unused.onnx", "g (float[n] X, float[n] spare) => (float[n] Y) { Y = Add (X, X) }"))
    assert result["proven"]
    assert application(result["entry"], {"X": [1, 2], "spare": [0, 0]}) == [2, 4]


def test_a_constant_output(build):
    graph = "g (float[4] X) => (float[4] Y, int64[1] S) { Y = Add (X, X) S = Shape (X) }"
    assert build(models.write("constant.onnx", graph))["proven"]


@pytest.mark.parametrize("as_blob", [False, True])
def test_external_data(build, as_blob):
    assert build(models.linear("m/linear.onnx", external="w.bin"), *["--as-blob"] * as_blob)["proven"]


def test_the_users_own_inputs(build):
    np.savez("real.npz", x=np.ones((3, 64)))
    result = build(models.linear("linear.onnx"), "--inputs", "real.npz")
    assert result["proven"] and case_shapes(result, "x") == [[1, 64], [8, 64], [3, 64]]


def test_an_engine_that_is_too_far_off_is_not_published(build):
    model = models.linear("linear.onnx", size=2048)
    error = build(model, "-o", "trt_fp16_enable=true", "--tolerance", "1e-9", status=1)["error"]
    assert "failed its proof" in error["cause"] and list(Path("out").iterdir()) == []


def test_a_model_that_tensorrt_takes_none_of_fails(build):
    error = build(models.write("det.onnx", "g (float[2,2] X) => (float Y) { Y = Det (X) }"), status=1)["error"]
    assert "took no part" in error["cause"] and "Det" in error["cause"]


def test_an_operator_that_nothing_knows_is_named(build):
    graph = "g (float[2] X) => (float[2] Y) { Y = shop.Magic (X) }"
    error = build(models.write("custom.onnx", graph, opsets='"" : 17, "shop" : 1'), status=1)["error"]
    assert "Magic" in error["cause"] and "plugin" in error["remedy"]


def test_verbatim_never_passes_off_the_old_engine(build, application, trashed):
    flags = ("--verbatim", "-o", "trt_engine_cache_enable=true", "-o", "trt_engine_cache_path=cache")
    first, second = build(models.SCALE["v1"], *flags), build(models.SCALE["v2"], *flags)
    assert first["files"] == second["files"] and second["proven"]
    assert trashed() == [Path(first["files"][0]).name]
    written = Path(second["files"][0]).stat().st_mtime_ns
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
    assert application(models.SCALE["v2"], {"X": ONE_TO_SIX}, options) == [5, 10, 15, 20, 25, 30]
    assert Path(second["files"][0]).stat().st_mtime_ns == written


def test_verbatim_drops_the_context_model_of_a_split_model(build):
    result = build(
        models.SPLIT, "--verbatim", "-o", "trt_dump_ep_context_model=true", "-o", "trt_engine_cache_enable=true"
    )
    assert result["proven"] and [Path(path).suffix for path in result["files"]] == [".engine"] * 2


def test_cancel_in_the_middle_of_a_build(runtime):
    queue = BuildQueue(lambda _: None)
    entry = queue.submit(Job.of(Source.of(models.minilm()), Settings(), "out", runtime.python))
    while not entry.phase.startswith("Building") and not entry.finished.wait(0.1):
        pass
    time.sleep(2)
    asked = time.monotonic()
    queue.close()
    print(f"cancelled in {time.monotonic() - asked:.2f} s")
    assert entry.state == "cancelled" and list(Path("out").iterdir()) == []
