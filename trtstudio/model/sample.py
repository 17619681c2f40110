"""A small image classifier with seeded weights, to try the tool on."""

from pathlib import Path

from trtstudio.files import write_whole
from trtstudio.folders import data_folder

_NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
sample (float[batch, 3, 64, 64] images) => (float[batch, 10] scores) {
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (images, first)
    b = Relu (a)
    c = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (b, second)
    d = Relu (c)
    e = GlobalAveragePool (d)
    f = Flatten (e)
    g = MatMul (f, classes)
    scores = Softmax (g)
}
"""
_WEIGHTS = {"first": (16, 3, 3, 3), "second": (32, 16, 3, 3), "classes": (32, 10)}


def write_sample() -> Path:
    import numpy as np
    import onnx

    model = onnx.parser.parse_model(_NETWORK)
    random = np.random.default_rng(0)
    for name, shape in _WEIGHTS.items():
        weights = random.normal(scale=0.15, size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = data_folder() / "sample.onnx"
    write_whole(path, model.SerializeToString())
    return path
