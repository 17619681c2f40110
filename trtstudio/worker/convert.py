"""Converts a copy of a model to lower precision or to 32-bit inputs. It runs in TRT Studio's interpreter."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from . import cases
from .protocol import Json


def fp16(request: Json) -> Json:
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # Sums of squares overflow first, so the pieces of a spelled-out layer norm stay in FP32.
    kept = [*DEFAULT_OP_BLOCK_LIST, "Pow", "ReduceMean", "Sqrt"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = OnnxModel(convert_float_to_float16(request["model"], keep_io_types=True, op_block_list=kept))
    model.save_model_to_file(request["converted"], use_external_data_format=request["external"])
    return {}


def int8(request: Json) -> Json:
    from onnxruntime import quantization

    directory = Path(request["directory"])
    feeds = (cases.load_feed(directory, index, request["inputs"]) for index in range(request["sample_count"]))

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Any:
            return next(feeds, None)

    # TensorRT takes only signed, symmetric ranges, and wants biases left as floats.
    needs = {"ActivationSymmetric": True, "WeightSymmetric": True, "QuantizeBias": False}
    # The form that has been run on TensorRT 8: float weights behind a QDQ pair, and a pair for each node.
    needs |= {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}
    operators = ["Conv", "MatMul", "Gemm"]
    with _editing(request["model"]) as graph:
        _state_kernel_shapes(graph)
    quantization.quantize_static(
        request["model"],
        request["converted"],
        Samples(),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=operators,
        per_channel=request["opset"] >= 13,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
        use_external_data_format=request["external"],
        extra_options=needs | {"OpTypesToExcludeOutputQuantization": operators},
    )
    return {}


def _state_kernel_shapes(graph: onnx.GraphProto) -> None:
    """The attribute is optional, but TensorRT refuses a Conv without it once the weights come from a QDQ pair."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in _nodes_within(graph):
        is_stated = any(attribute.name == "kernel_shape" for attribute in node.attribute)
        if node.op_type == "Conv" and not is_stated and node.input[1] in shapes:
            node.attribute.append(onnx.helper.make_attribute("kernel_shape", shapes[node.input[1]][2:]))


def input_types(request: Json) -> Json:
    """Each named input gets its new type, and a Cast back to the old one."""
    # ONNX Runtime's change_graph_input_type would drop the Casts that an input already feeds.
    types, used = request["types"], set[str]()
    widened = {name: f"trtstudio/widened/{name}" for name in types}
    with _editing(request["model"]) as graph:
        for node in _nodes_within(graph):
            used.update(node.input)
            node.input[:] = [widened.get(name, name) for name in node.input]
        for value in (value for value in graph.input if value.name in types):
            name, tensor = value.name, value.type.tensor_type
            if name in used:
                graph.node.insert(0, onnx.helper.make_node("Cast", [name], [widened[name]], to=tensor.elem_type))
            tensor.elem_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(types[name]))
        for value in graph.value_info:
            value.name = widened.get(value.name, value.name)
    return {}


@contextmanager
def _editing(path: str) -> Iterator[onnx.GraphProto]:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    yield model.graph
    onnx.save(model, path, format="protobuf")


def _nodes_within(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes_within(attribute.g)
