"""`audit` executes an engine only on request, and a match does not make it `current`."""

import onnx
import onnxruntime as ort
import pytest

import trtstudio
from tests import models


@pytest.fixture
def model_path(mock_gpu):
    """A model whose engine an application has cached."""
    path = models.linear("m.onnx")
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
    ort.InferenceSession(str(path), providers=[("TensorrtExecutionProvider", options)])
    return path


def scale_weights(path, factor):
    model = onnx.load(path)
    (tensor,) = model.graph.initializer
    tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * factor, tensor.name))
    onnx.save(model, path)


def test_audit_loads_no_engine_by_default(cli, mock_gpu, model_path):
    events = mock_gpu.read_events()
    assert [file.verdict for file in trtstudio.audit("cache", [model_path])] == ["unverified"]
    for flags in ([], ["--no-run"]):
        assert cli("audit", "cache", "--model", model_path, *flags).out.startswith("unverified")
    assert mock_gpu.read_events() == events


@pytest.mark.parametrize("factor", [1, 1.00001])
def test_matching_run_leaves_engine_unverified(model_path, factor):
    scale_weights(model_path, factor)
    (file,) = trtstudio.audit("cache", [model_path], run=True)
    assert file.verdict == "unverified" and "matched" in file.judgement.reason


def test_run_does_not_call_engine_of_retrained_model_current(model_path):
    scale_weights(model_path, 1.009)
    (file,) = trtstudio.audit("cache", [model_path], run=True)
    assert file.verdict in ("unverified", "stale") and "A copy was run" in file.judgement.reason


def test_mismatching_run_proves_engine_stale(cli, model_path):
    scale_weights(model_path, 2)
    assert cli("audit", "cache", "--model", model_path, "--run", status=1).out.startswith("stale")


def test_run_without_model_reports_that_nothing_ran(cli, model_path):
    assert "No engine was run" in cli("audit", "cache", "--run").err
