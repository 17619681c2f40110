"""Context models and engine files that the provider's samples do not cover."""

from pathlib import Path

import onnx
from onnx import helper

from tests.models import H100

(ENGINE_PATH,) = H100.glob("static_file/cache/*.engine")
ENGINE = ENGINE_PATH.read_bytes()
TRUNCATED_ENGINE = ENGINE[: len(ENGINE) // 2]
TENSORRT, RTX = "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider"


def write_files(directory, contents):
    for name, content in contents.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_bytes(content)


def serialize_context_model(payloads, source=RTX, initializers=(), **attributes):
    """A chain with one node per payload: bytes are embedded, a string is an engine's path, and None is a Relu."""
    nodes = []
    for index, payload in enumerate(payloads):
        names = [f"t{index}"], [f"t{index + 1}"]
        if payload is None:
            nodes.append(helper.make_node("Relu", *names))
        else:
            attributes |= {"embed_mode": int(isinstance(payload, bytes)), "ep_cache_context": payload, "source": source}
            nodes.append(helper.make_node("EPContext", *names, domain="com.microsoft", **attributes))
    inputs, outputs = (
        [helper.make_tensor_value_info(f"t{index}", onnx.TensorProto.FLOAT, [1])] for index in (0, len(nodes))
    )
    return helper.make_model(helper.make_graph(nodes, "context", inputs, outputs, initializers)).SerializeToString()
