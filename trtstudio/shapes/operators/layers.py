"""Convolutions, pooling, matrix products, normalization, resizing and recurrent layers."""

from typing import Any

from trtstudio.shapes.constraints import Usage
from trtstudio.shapes.expressions import Expression, Size, apply_function, compare_less, divide
from trtstudio.shapes.operators.node import Dims, TracedNode, UnknownShapeError, register_rule, require_known
from trtstudio.shapes.symbolic_tensor import INT64, SymbolicTensor

_WINDOW_USAGES: tuple[Usage, ...] = ("window_1d", "window_2d", "window_3d")


def _record_window(node: TracedNode, sizes: Dims) -> None:
    dynamic_count = sum(isinstance(size, Expression) for size in sizes)
    node.record_usage(sizes, _WINDOW_USAGES[min(dynamic_count, 3) - 1])


def _get_window(node: TracedNode, kernel: Any, axis: int) -> tuple[Size, int, int, int]:
    """Returns the extent of the dilated kernel, the stride, and the padding before and after."""
    rank = len(kernel)
    pads = node.get_attribute("pads") or [0] * 2 * rank
    dilation, stride = ((node.get_attribute(name) or [1] * rank)[axis] for name in ("dilations", "strides"))
    return (kernel[axis] - 1) * dilation + 1, stride, pads[axis], pads[axis + rank]


def _slide_window(node: TracedNode, sizes: Dims, kernel: Dims) -> list[Size | None]:
    _record_window(node, sizes)
    output_sizes: list[Size | None] = []
    for axis, size in enumerate(sizes):
        extent, stride, before, after = _get_window(node, require_known(kernel), axis)
        if size is None:
            output_sizes.append(None)
        elif node.get_attribute("auto_pad", b"").startswith(b"SAME"):
            # With dilation, ONNX Runtime's size differs from the specification's.
            output_sizes.append(divide(size + (stride - 1), stride)[0] if extent == kernel[axis] else None)
        elif node.get_attribute("ceil_mode"):
            count = divide(size + (before + after + stride - 1) - extent, stride)[0] + 1
            # A window that would start in the end padding is dropped.
            output_sizes.append(count - compare_less(size + before, (count - 1) * stride + 1))
            node.require("at_most", 1, output_sizes[-1])
        else:
            # ONNX Runtime rounds toward zero and so runs a pooling window that overhangs; TensorRT rejects it.
            node.require("at_most", extent - (before + after), size)
            output_sizes.append(divide(size + (before + after) - extent, stride)[0] + 1)
        node.require("at_most", 1, size)
    return output_sizes


@register_rule("Conv ConvInteger FusedConv")
def trace_convolution(node: TracedNode) -> SymbolicTensor:
    (batch, channels, *sizes), (filter_count, group_channels, *kernel) = node.get_dims(), node.get_dims(1)
    node.require("equal", channels, require_known([group_channels])[0] * node.get_attribute("group", 1))
    return node.create_output([batch, filter_count, *_slide_window(node, sizes, kernel)])


@register_rule("ConvTranspose")
def trace_transposed_convolution(node: TracedNode) -> SymbolicTensor:
    (batch, channels, *sizes), weight_dims = node.get_dims(), require_known(node.get_dims(1))
    node.require("equal", channels, weight_dims[0])
    _record_window(node, sizes)
    for axis, size in enumerate(sizes):
        extent, stride, before, after = _get_window(node, weight_dims[2:], axis)
        if output_shape := node.get_attribute("output_shape"):
            sizes[axis] = output_shape[axis - len(sizes)]
        elif size is not None and node.get_attribute("auto_pad", b"").startswith(b"SAME"):
            sizes[axis] = size * stride
        elif size is not None:
            extra = (node.get_attribute("output_padding") or [0] * len(sizes))[axis]
            sizes[axis] = (size - 1) * stride + extent + (extra - before - after)
            node.require("at_most", 1, sizes[axis])
    return node.create_output([batch, weight_dims[1] * node.get_attribute("group", 1), *sizes])


@register_rule("AveragePool LpPool MaxPool")
def trace_pooling(node: TracedNode) -> list[SymbolicTensor]:
    dims = node.get_dims()
    dims[2:] = _slide_window(node, dims[2:], list(node.get_attribute("kernel_shape")))
    return [node.create_output(dims), node.create_output(dims, INT64)]


@register_rule("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def trace_global_pooling(node: TracedNode) -> SymbolicTensor:
    dims = node.get_dims()
    return node.create_output([*dims[:2], *[1] * len(dims[2:])])


@register_rule("MatMul MatMulInteger")
def trace_matrix_product(node: TracedNode) -> SymbolicTensor:
    left, right = node.get_dims(), node.get_dims(1)
    node.require("equal", left[-1], right[-2] if len(right) > 1 else right[0])
    rows, columns = left[-2:-1], right[-1:] if len(right) > 1 else []
    if rows == columns:
        node.record_usage(rows, "attention")
    return node.create_output([*node.broadcast(left[:-2], right[:-2]), *rows, *columns])


@register_rule("Gemm")
def trace_general_matrix_product(node: TracedNode) -> SymbolicTensor:
    rows, left_inner = node.get_dims()[:: -1 if node.get_attribute("transA") else 1]
    right_inner, columns = node.get_dims(1)[:: -1 if node.get_attribute("transB") else 1]
    node.require("equal", left_inner, right_inner)
    return node.create_output(node.broadcast([rows, columns], node.get_dims(2) if node.has_input(2) else []))


@register_rule("Einsum")
def trace_einsum(node: TracedNode) -> SymbolicTensor:
    operands, arrow, result = node.get_attribute("equation").decode().replace(" ", "").partition("->")
    if not arrow:
        raise UnknownShapeError
    sizes: dict[str, Dims] = {}
    for index, term in enumerate(operands.replace("...", ".").split(",")):
        dims = node.get_dims(index)
        for position, letter in enumerate(term):
            count = len(dims) - len(term[position + 1 :]) if letter == "." else 1
            sizes[letter], dims = node.broadcast(sizes.get(letter, []), dims[:count]), dims[count:]
    return node.create_output([size for letter in result.replace("...", ".") for size in sizes[letter]])


@register_rule("BatchNormalization InstanceNormalization")
def trace_channel_normalization(node: TracedNode) -> SymbolicTensor:
    dims = node.get_dims()
    dims[1] = node.unify(dims[1], node.get_dims(1)[0])
    return node.create_output(dims)


@register_rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def trace_layer_normalization(node: TracedNode) -> SymbolicTensor:
    return node.create_output(node.broadcast(node.get_dims(), node.get_dims(1)))


@register_rule("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def trace_skip_layer_normalization(node: TracedNode) -> list[SymbolicTensor]:
    output = node.create_output(node.broadcast(node.broadcast(node.get_dims(), node.get_dims(1)), node.get_dims(2)))
    return [output, node.create_output(None), node.create_output(None), output]


@register_rule("Resize Upsample")
def trace_resize(node: TracedNode) -> SymbolicTensor:
    dims = node.get_dims()
    axes = list(node.get_attribute("axes") or range(len(dims)))
    if node.get_attribute("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise UnknownShapeError
    _record_window(node, [dims[axis] for axis in axes if axis % len(dims) > 1])
    if node.has_input(3):
        for axis, size in zip(axes, node.get_shape_values(3), strict=True):
            node.require("at_most", 1, size)
            dims[axis] = size
        return node.create_output(dims)
    scales: Any = node.get_shape_values(len(node.inputs[:3]) - 1) if node.inputs[1:] else node.get_attribute("scales")
    for axis, scale in zip(axes, scales, strict=True):
        if (size := dims[axis]) is None or scale is None:
            dims[axis] = None
        elif not isinstance(scale, Expression) and scale == int(scale):
            dims[axis] = size * int(scale)
        else:
            dims[axis] = apply_function("truncate", apply_function("float32", apply_function("multiply", size, scale)))
            node.require("at_most", 1, dims[axis])
    return node.create_output(dims)


@register_rule("GRU LSTM RNN")
def trace_recurrent_layer(node: TracedNode) -> list[SymbolicTensor]:
    if node.get_attribute("layout"):
        raise UnknownShapeError
    (length, batch, feature_count), (direction_count, _, weight_columns) = node.get_dims(), node.get_dims(1)
    state_dims = [direction_count, batch, node.get_dims(2)[2]]
    node.require("equal", feature_count, weight_columns)
    node.record_usage([length], "recurrence")
    node.record_usage([batch], "batch")
    for index, expected_dims in ((4, [batch]), (5, state_dims), (6, state_dims)):
        for actual, expected in zip(node.get_dims(index), expected_dims, strict=True) if node.has_input(index) else ():
            node.require("equal", actual, expected)
    return [node.create_output([length, *state_dims]), *[node.create_output(state_dims)] * 2]


@register_rule("STFT")
def trace_short_time_fourier_transform(node: TracedNode) -> SymbolicTensor:
    batch, length, *_ = require_known(node.get_dims())
    (step,) = node.get_constants(1) or []
    (frame_length,) = node.get_constants(3) or require_known(node.get_dims(2))
    node.record_usage([length], "window_1d")
    node.require("at_most", frame_length, length)
    bin_count = divide(frame_length, 2)[0] + 1 if node.get_attribute("onesided", 1) else frame_length
    return node.create_output([batch, divide(length - frame_length, step)[0] + 1, bin_count, 2])
