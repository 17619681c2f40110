"""A small model of each kind that users bring. Each has two outputs of one shape, and ends in a bias."""

import numpy as np

from tests.models import write


def create_weights(seed=0, **shapes):
    generator = np.random.default_rng(seed)
    fan_ins = {name: np.prod(shape[1:]) if len(shape) > 2 else shape[0] for name, shape in shapes.items()}
    scales = {name: 0.5 if len(shapes[name]) == 1 else fan_ins[name] ** -0.5 for name in shapes}
    return {name: generator.normal(0, scales[name], shape).astype(np.float32) for name, shape in shapes.items()}


def int64(*values):
    return np.array(values, np.int64)


def write_classifier(path):
    graph = """g (float[batch, 3, 16, 16] pixels) => (float[batch, 10] logits, float[batch, 10] features) {
        a = Conv (pixels, kernel)  b = Relu (a)  c = Flatten (b)  features = MatMul (c, hidden)
        d = Relu (features)  e = MatMul (d, head)  logits = Add (e, bias) }"""
    return write(path, graph, **create_weights(kernel=(8, 3, 3, 3), hidden=(1568, 10), head=(10, 10), bias=(10,)))


def write_detector(path):
    """Rows 0 to 3 of `detections` are box coordinates in the hundreds, and rows 4 and 5 are scores below 1."""
    graph = """g (float[batch, 3, 32, 32] pixels) => (float[batch, 6, 64] detections, float[batch, 6, 64] raw) {
        a = Conv <strides = [4, 4]> (pixels, kernel)  b = Reshape (a, flat)  raw = Add (b, bias)
        c = Sigmoid (raw)  detections = Mul (c, scales) }"""
    scales = np.float32([640, 640, 640, 640, 1, 1]).reshape(6, 1)
    return write(path, graph, flat=int64(0, 6, -1), scales=scales, **create_weights(kernel=(6, 3, 4, 4), bias=(64,)))


_EMBEDDING = """shape = Shape <start = 1> (ids)  rows = Slice (positions, zero, shape, zero)
    words = Gather (vocabulary, ids)  x = Add (words, rows)"""
_ATTENTION = """query = MatMul (x, wq)  kt = Transpose <perm = [0, 2, 1]> (keys)  scores = MatMul (query, kt)
    weights = Softmax (scores)  context = MatMul (weights, keys)"""


def write_text_encoder(path):
    graph = f"""g (int64[batch, tokens] ids) => (float[batch, tokens, 16] hidden, float[batch, tokens, 16] context) {{
        {_EMBEDDING}  keys = MatMul (x, wk)  {_ATTENTION}
        sum = Add (x, context)  norm = LayerNormalization (sum, gain)  hidden = Add (norm, bias) }}"""
    weights = create_weights(vocabulary=(100, 16), positions=(48, 16), wq=(16, 16), wk=(16, 16), gain=(16,), bias=(16,))
    return write(path, graph, zero=int64(0), **weights)


def write_decoder(path):
    """The mask's length must be the past's plus the tokens', and the position table holds 64."""
    graph = f"""g (int64[batch, tokens] ids, float[batch, 1, past, 16] cache, float[batch, total] mask) =>
        (float[batch, tokens, 16] logits, float[batch, tokens, 16] context) {{
        start = Shape <start = 2, end = 3> (cache)  count = Shape <start = 1> (ids)  end = Add (start, count)
        rows = Slice (positions, start, end, zero)  words = Gather (vocabulary, ids)  x = Add (words, rows)
        new = MatMul (x, wk)  new_keys = Unsqueeze (new, one)  joined = Concat <axis = 2> (cache, new_keys)
        all_keys = Squeeze (joined, one)  column = Unsqueeze (mask, two)  keys = Mul (all_keys, column)
        {_ATTENTION}  out = MatMul (context, head)  logits = Add (out, bias) }}"""
    weights = create_weights(
        vocabulary=(100, 16), positions=(64, 16), wq=(16, 16), wk=(16, 16), head=(16, 16), bias=(16,)
    )
    return write(path, graph, zero=int64(0), one=int64(1), two=int64(2), **weights)


def write_speech_encoder(path):
    """Its two convolutions need 400 samples."""
    graph = """g (float[batch, length] wave) => (float[batch, frames, 8] logits, float[batch, frames, 8] features) {
        a = Unsqueeze (wave, one)  b = Conv <strides = [160]> (a, first)  c = Tanh (b)
        d = Conv <strides = [2]> (c, second)  features = Transpose <perm = [0, 2, 1]> (d)
        e = MatMul (features, head)  logits = Add (e, bias) }"""
    weights = create_weights(first=(4, 1, 240), second=(8, 4, 2), head=(8, 8), bias=(8,))
    return write(path, graph, one=int64(1), **weights)


def write_unet(path):
    """Its skip connection needs sides that are multiples of 8."""
    graph = """g (float[batch, channels, height, width] image) =>
        (float[batch, 2, height, width] labels, float[batch, 2, height, width] skip) {
        skip = Conv <pads = [1, 1, 1, 1]> (image, first)
        small = MaxPool <kernel_shape = [8, 8], strides = [8, 8]> (skip)
        large = Resize (small, , scales)  joined = Concat <axis = 1> (skip, large)
        mixed = Conv (joined, second)  labels = Add (mixed, bias) }"""
    weights = create_weights(first=(2, 3, 3, 3), second=(2, 4, 1, 1))
    return write(path, graph, scales=np.float32([1, 1, 8, 8]), bias=np.float32([[[0.5]], [[-0.3]]]), **weights)
