"""Models that are large in one way each, written without holding their weights in memory where that is possible."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from tests import models


def _signature(size):
    return f"wide (float[1, {size}] t0) => (float[1, {size}] y)"


def _layers(count):
    return " ".join(f"m{n} = MatMul (t{n}, w{n}) t{n + 1} = Tanh (m{n})" for n in range(count)) + f" y = Neg (t{count})"


def _weights(size, seed):
    return (np.random.default_rng(seed).random((size, size), np.float32) - 0.5) / size**0.5


def heavy(path, size=2150, layers=100):
    """1.85 GB of weights, inside the file."""
    weights = {f"w{n}": _weights(size, n) for n in range(layers)}
    return models.write(path, f"{_signature(size)} {{ {_layers(layers)} }}", **weights)


def external(path, gigabytes, size=5000):
    """Each layer is 100 MB, in a data file beside the model."""
    layers = round(gigabytes * 10)
    model = onnx.load(models.write(path, f"{_signature(size)} {{ {_layers(layers)} }}"))
    with Path(f"{path}.data").open("wb") as data:
        for n in range(layers):
            tensor = model.graph.initializer.add(name=f"w{n}", dims=(size, size), data_type=onnx.TensorProto.FLOAT)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": Path(data.name).name, "offset": data.tell(), "length": data.write(_weights(size, n))}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
    Path(path).write_bytes(model.SerializeToString())
    return Path(path).absolute()


def long(path, nodes):
    operators = ("Tanh", "Sigmoid", "Neg", "Abs")
    chain = [helper.make_node(operators[n % 4], [f"t{n}"], [f"t{n + 1}"], f"node{n}") for n in range(nodes)]
    first, last = (helper.make_tensor_value_info(f"t{n}", onnx.TensorProto.FLOAT, ["batch", 8]) for n in (0, nodes))
    graph = helper.make_graph(chain, "long", [first], [last])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return Path(path).absolute()


def cache_folder(folder, files, engine_bytes=None):
    """Copies of a real engine and its profile, under the names of 100 models. A larger engine is a sparse file."""
    engine, profile = (path.read_bytes() for path in sorted((models.H100 / "dynamic_explicit/cache").iterdir()))
    header = engine[:16] + (engine_bytes or len(engine)).to_bytes(8, "little") + engine[24:256]
    Path(folder).mkdir()
    for n in range(files // 2):
        stem = f"{folder}/TensorrtExecutionProvider_TRTKernel_graph_net{n % 100}_{7618053185438879642 + n}_0_0_sm90"
        Path(f"{stem}.profile").write_bytes(profile)
        with Path(f"{stem}.engine").open("wb") as file:
            file.write(header)
            file.truncate(engine_bytes or len(engine))
    return Path(folder).absolute()
