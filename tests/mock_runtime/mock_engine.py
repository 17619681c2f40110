"""A mock engine is a TensorRT header, its profile as JSON, and the ONNX model that it executes on the CPU.

MOCK_MODES is a space-separated list of faults. These change the engine when it is built:

    dropped-layer     the last Add with a constant operand becomes an Identity
    retrained=0.01    each weight changes by this relative standard deviation
    reseeded          random operators get a seed that the CPU provider does not use
    rounding          the operands of Conv, Gemm and MatMul are rounded to 11 bits, as TF32 and FP16 do

These change the outputs of any engine when it runs:

    zeroed-channel=1:4   index 4 of axis 1 of the first output is zero
    swapped-outputs      the first two outputs are exchanged
    wrong-last-row       the last batch row of the first output repeats the first row
    reversed=1           axis 1 of every output is in reverse order
    outlier=0.05         one element of the first output is off by this share of the largest value
    scaled=1.03          the first output is multiplied by this factor
    wrong-when-large     the first output is doubled when an input exceeds 100
"""

import json
import os
import struct

_HEADER = struct.Struct("<4s12xQ4BI")


def get_modes():
    return dict(mode.partition("=")[::2] for mode in os.environ.get("MOCK_MODES", "").split())


def log_event(event):
    if path := os.environ.get("MOCK_LOG"):
        with open(path, "a") as log_file:  # noqa: PTH123
            print(event, file=log_file)


def serialize_engine(model_bytes, profile):
    profile_bytes = json.dumps(profile).encode()
    size = _HEADER.size + len(profile_bytes) + len(model_bytes)
    return _HEADER.pack(b"ftrt", size, 10, 16, 1, 0, len(profile_bytes)) + profile_bytes + model_bytes


def deserialize_engine(engine_bytes):
    """Returns the model's bytes and the profile."""
    log_event("deserialized")
    magic, size, *_, profile_size = _HEADER.unpack_from(engine_bytes.ljust(_HEADER.size))
    if magic != b"ftrt" or size != len(engine_bytes):
        raise RuntimeError("TensorRT EP could not deserialize engine from cache")
    model_offset = _HEADER.size + profile_size
    return engine_bytes[model_offset:], json.loads(engine_bytes[_HEADER.size : model_offset])


def build_engine(model, profile):
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    log_event("built")
    modes, graph = get_modes(), model.graph
    if "dropped-layer" in modes:
        constants = {tensor.name for tensor in graph.initializer}
        node = [node for node in graph.node if node.op_type == "Add" and node.input[1] in constants][-1]
        node.op_type = "Identity"
        del node.input[1]
    if "retrained" in modes:
        generator = np.random.default_rng(7)
        for tensor in graph.initializer:
            if tensor.data_type == TensorProto.FLOAT and np.prod(tensor.dims) > 5:
                array = numpy_helper.to_array(tensor) * generator.normal(1, float(modes["retrained"]), tensor.dims)
                tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float32), tensor.name))
    for node in graph.node if "reseeded" in modes else ():
        if node.op_type.startswith("Random"):
            node.attribute.append(helper.make_attribute("seed", 12345.0))
    if "rounding" in modes:
        nodes = []
        for node in graph.node:
            for index in range(2 if node.op_type in ("Conv", "Gemm", "MatMul") else 0):
                half, rounded = f"half{len(nodes)}", f"rounded{len(nodes)}"
                nodes.append(helper.make_node("Cast", [node.input[index]], [half], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [half], [rounded], to=TensorProto.FLOAT))
                node.input[index] = rounded
            nodes.append(node)
        graph.ClearField("node")
        graph.node.extend(nodes)
    return serialize_engine(model.SerializeToString(), profile)


def mutate_outputs(outputs, feed):
    import numpy as np

    modes, first = get_modes(), outputs[0]
    if "zeroed-channel" in modes:
        axis, index = map(int, modes["zeroed-channel"].split(":"))
        np.moveaxis(first, axis, 0)[index] = 0
    if "wrong-last-row" in modes:
        first[-1] = first[0]
    if "outlier" in modes:
        first.flat[first.size // 3] += float(modes["outlier"]) * np.abs(first).max()
    if "scaled" in modes:
        first *= float(modes["scaled"])
    if "wrong-when-large" in modes and any(np.abs(array).max() > 100 for array in feed.values()):
        first *= 2
    if "reversed" in modes:
        outputs = [np.flip(output, int(modes["reversed"])) for output in outputs]
    return [outputs[1], outputs[0], *outputs[2:]] if "swapped-outputs" in modes else outputs
