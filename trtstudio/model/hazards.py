"""Things in a graph that are known to go badly on TensorRT."""

import math
import struct
from dataclasses import dataclass

from trtstudio.model.schema import pb
from trtstudio.model.tensors import all_graphs, as_text
from trtstudio.model.wire import skipped_span

FP16_LARGEST = 65504
DATA_DEPENDENT = ("NonMaxSuppression", "NonZero", "RoiAlign")
_KNOWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
PLUGIN_DOMAIN = "trt.plugins"


@dataclass(frozen=True)
class Hazards:
    huge_constants: list[str]
    """Among the small constants; weights are not read."""
    layer_norms: int
    zero_points: list[str]
    plugins: list[str]
    custom_operators: list[str]


def find_hazards(model: "pb.ModelProto") -> Hazards:
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    functions = {(function.domain, function.name) for function in model.functions}
    squares: set[str] = set()
    layer_norms, zero_points = 0, set()
    foreign: dict[str, str] = {}
    for graph in all_graphs(model):
        for node in graph.node:
            operator = node.op_type
            if node.domain not in _KNOWN_DOMAINS:
                foreign |= {} if (node.domain, operator) in functions else {as_text(operator): node.domain}
            elif operator == "Constant" and node.attribute and node.output:
                constants[node.output[0]] = node.attribute[0].t
            elif operator == "Pow":
                squares.update(node.output)
            elif operator == "ReduceMean":
                layer_norms += not squares.isdisjoint(node.input)
            elif operator in ("QuantizeLinear", "DequantizeLinear"):
                zero_points.update(node.input[2:3])
    return Hazards(
        [as_text(name) for name, tensor in constants.items() if _is_huge(tensor)],
        layer_norms,
        sorted(as_text(name) for name in zero_points if name in constants and _is_nonzero(constants[name])),
        [operator for operator, domain in foreign.items() if domain == PLUGIN_DOMAIN],
        [operator for operator, domain in foreign.items() if domain != PLUGIN_DOMAIN],
    )


def _small_data(tensor: "pb.TensorProto") -> bytes:
    return b"" if skipped_span(tensor.raw_data) else tensor.raw_data


def _is_huge(tensor: "pb.TensorProto") -> bool:
    if tensor.data_type != pb.TensorProto.FLOAT:
        return False
    data = _small_data(tensor)
    values = tensor.float_data or struct.unpack_from(f"<{len(data) // 4}f", data)
    return any(FP16_LARGEST < abs(value) < math.inf for value in values)


def _is_nonzero(tensor: "pb.TensorProto") -> bool:
    return any(tensor.int32_data) or any(_small_data(tensor))
