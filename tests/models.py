"""Models for tests: small ones written here, and public ones downloaded when needed."""

import os
from pathlib import Path

import numpy as np
import onnx

SAMPLES = Path(__file__).parent / "samples"
H100 = SAMPLES / "h100"
ADD_STATIC = H100 / "models/add_static.onnx"
ADD_DYNAMIC = H100 / "models/add_dynamic.onnx"
SPLIT = H100 / "models/split.onnx"
SCALE = {version: H100 / f"models/{version}/scale.onnx" for version in ("v1", "v2", "v3")}


def write(path, graph, *, external=None, opsets='"" : 17', **weights):
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> {graph}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, str(path), "protobuf", save_as_external_data=bool(external), location=external)
    return Path(path).absolute()


def linear(path, size=64, seed=0, external=None):
    weights = np.random.default_rng(seed).standard_normal((size, size), np.float32)
    graph = f"linear (float[batch, {size}] x) => (float[batch, {size}] y) {{ y = MatMul (x, w) }}"
    return write(path, graph, external=external, w=weights)


def lookup(path, seed=0, external=None):
    random = np.random.default_rng(seed)
    weights = {name: random.standard_normal((64, 64), np.float32) for name in ("table", "w")}
    graph = "lookup (int64[1, 8] ids) => (float[1, 8, 64] y) { rows = Gather (table, ids)  y = MatMul (rows, w) }"
    return write(path, graph, external=external, **weights)


def rename(path, old, new):
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.name = new if value.name == old else value.name
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    onnx.save(model, path)
    return path


def download(repository, name):
    """TRTSTUDIO_TEST_MODELS names a folder of such files, for a machine that is offline."""
    if folder := os.environ.get("TRTSTUDIO_TEST_MODELS"):
        return Path(folder, Path(name).name)
    from huggingface_hub import constants, hf_hub_download

    # The HTTP client raises OverflowError when it reuses a connection with a timeout beyond 32 bits of milliseconds.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 3600)
    return Path(hf_hub_download(repository, name))


def minilm(name="model.onnx"):
    return download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}")


def resnet50(path, noise_seed=None):
    """microsoft/resnet-50's weights in an ONNX graph. With a seed they are perturbed, as retraining would."""
    from safetensors.numpy import load_file

    stored = load_file(download("microsoft/resnet-50", "model.safetensors"))
    random, lines, weights = np.random.default_rng(noise_seed), [], {}

    def node(operator, *inputs):
        lines.append(f"t{len(lines)} = {operator} ({', '.join(inputs)})")
        return f"t{len(lines) - 1}"

    def weight(array):
        noise = 1 if noise_seed is None else random.normal(1, 0.05, array.shape)
        weights[f"w{len(weights)}"] = (array * noise).astype(np.float32)
        return f"w{len(weights) - 1}"

    def convolve(x, name, stride=1):
        norm = {key: stored[f"{name}.normalization.{key}"] for key in ("weight", "bias", "running_mean", "running_var")}
        scale = norm["weight"] / np.sqrt(norm["running_var"] + 1e-5)
        kernel = stored[f"{name}.convolution.weight"] * scale[:, None, None, None]
        operator = f"Conv <pads = {[kernel.shape[-1] // 2] * 4}, strides = {[stride] * 2}>"
        return node(operator, x, weight(kernel), weight(norm["bias"] - norm["running_mean"] * scale))

    x = node("Relu", convolve("pixels", "resnet.embedder.embedder", 2))
    x = node("MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>", x)
    for stage, depth in enumerate((3, 4, 6, 3)):
        for layer in range(depth):
            name, stride = f"resnet.encoder.stages.{stage}.layers.{layer}", 2 if stage and not layer else 1
            y = node("Relu", convolve(x, f"{name}.layer.0"))
            y = convolve(node("Relu", convolve(y, f"{name}.layer.1", stride)), f"{name}.layer.2")
            x = node("Relu", node("Add", y, x if layer else convolve(x, f"{name}.shortcut", stride)))
    x = node("Flatten", node("GlobalAveragePool", x))
    head = f"logits = Gemm <transB = 1> ({x}, {weight(stored['classifier.1.weight'])}, "
    head += f"{weight(stored['classifier.1.bias'])})"
    signature = "resnet50 (float[batch, 3, 224, 224] pixels) => (float[batch, 1000] logits)"
    return write(path, f"{signature} {{ {' '.join(lines)} {head} }}", **weights)


def convnet(path, seed=0, *, batch_norm=False):
    random = np.random.default_rng(seed)
    shapes = {"kernel": (16, 3, 3, 3), "bias": (16,), "classes": (10, 16), "offset": (10,)}
    shapes |= dict.fromkeys(("scale", "shift", "mean", "variance"), (16,)) if batch_norm else {}
    weights = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {"variance": np.abs(weights["variance"]) + 1} if batch_norm else {}
    norm = "BatchNormalization (a, scale, shift, mean, variance)" if batch_norm else "Identity (a)"
    graph = f"""net (float[batch, 3, 16, 16] pixels) => (float[batch, 10] logits) {{
        a = Conv (pixels, kernel, bias)  b = {norm}  c = Relu (b)  d = GlobalAveragePool (c)  e = Flatten (d)
        logits = Gemm <transB = 1> (e, classes, offset) }}"""
    return write(path, graph, **weights)


def with_plugin(path):
    graph = """detector (float[1, 20, 4] boxes, float[1, 20, 3] scores) =>
        (int32[1, 1] count, float[1, 5, 4] kept, float[1, 5] confidences, int32[1, 5] classes) {
        count, kept, confidences, classes = trt.plugins.EfficientNMS_TRT <background_class = -1, box_coding = 0,
            iou_threshold = 0.5, max_output_boxes = 5, plugin_version = "1", score_activation = 0,
            score_threshold = 0.2> (boxes, scores) }"""
    return write(path, graph, opsets='"" : 17, "trt.plugins" : 1')


def dynamic_split(path):
    return write(path, "g (float[n,2,2] X) => (float[n] Y) { a = Add (X, X) b = Det (a) Y = Mul (b, b) }")
