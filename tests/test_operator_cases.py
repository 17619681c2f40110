"""ONNX's own operator cases, against the shape rules and against validation."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import trtstudio
from trtstudio.model.reader import open_model
from trtstudio.shapes.expressions import evaluate
from trtstudio.shapes.ranges import find_violation
from trtstudio.shapes.variables import InputVariables

SHARD_COUNT = 4


@cache
def load_operator_cases():
    """Returns each case that ONNX Runtime runs on numeric inputs: its name, model, feed and outputs."""
    from onnx.backend.test.case.node import collect_testcases

    options, cases = ort.SessionOptions(), []
    options.log_severity_level = 4
    with warnings.catch_warnings(action="ignore"):
        all_cases = collect_testcases(None)
    for case in all_cases:
        arrays = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]]
        if all(
            isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" and x.dtype.isbuiltin == 1 for x in arrays
        ):
            feed = {value.name: np.asarray(array) for value, array in zip(case.model.graph.input, arrays, strict=True)}
            try:
                outputs = ort.InferenceSession(case.model.SerializeToString(), options, ["CPUExecutionProvider"]).run(
                    None, feed
                )
            except Exception:
                continue
            cases.append((case.name, case.model, feed, outputs))
    assert len(cases) > 1000
    return cases


def test_shape_rules_agree_with_the_runtime_when_every_dimension_is_dynamic():
    mismatches, compared_count = [], 0
    for name, original, feed, outputs in load_operator_cases():
        model = onnx.ModelProto.FromString(original.SerializeToString())
        for value in list(model.graph.input):
            if (
                feed[value.name].size <= 16
                and feed[value.name].ndim <= 1
                and value.name != original.graph.input[0].name
            ):
                model.graph.initializer.append(onnx.numpy_helper.from_array(feed[value.name], value.name))
            else:
                for dim in value.type.tensor_type.shape.dim:
                    dim.Clear()
        variables = InputVariables(open_model(trtstudio.Source.of(model.SerializeToString())), {})
        point = {
            key: int(feed[input_name].flat[index] if variables.is_value(key) else feed[input_name].shape[index])
            for key, ((input_name, index), *_) in variables.references.items()
        }
        if violation := find_violation(variables, point):
            mismatches.append((name, violation.node))
        for value, output in zip(model.graph.output, outputs, strict=True):
            dims = variables.graph.tensors[value.name].dims
            if dims is not None and isinstance(output, np.ndarray):
                known = [size if size is not None and variables.is_decided(size) else None for size in dims]
                shape = [None if size is None else evaluate(size, dict(point), {}) for size in known]
                compared_count += None not in shape
                if len(shape) != output.ndim or any(
                    a not in (None, b) for a, b in zip(shape, output.shape, strict=True)
                ):
                    mismatches.append((name, shape, output.shape))
    assert mismatches == [] and compared_count > 1000


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_every_operator_case_is_proven_on_its_inputs(fast_mock_gpu, shard):
    fast_mock_gpu.set_modes("all-operators")
    failures = []
    for name, model, feed, _ in load_operator_cases()[shard::SHARD_COUNT]:
        Path(f"{name}.onnx").write_bytes(model.SerializeToString())
        np.savez(name, **feed)
        try:
            proof = trtstudio.compile(f"{name}.onnx", out=name, inputs=[f"{name}.npz"]).proof
        except trtstudio.StudioError as error:
            proof = error
        if getattr(proof, "status", "") != "proven":
            failures.append(f"{name}: {proof}")
    assert failures == []
