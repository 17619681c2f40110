"""Operators that create tensors from shapes, or rearrange their dimensions."""

import itertools
import math
from typing import Any

from trtstudio.shapes.expressions import (
    Expression,
    Size,
    apply_function,
    combine_sizes,
    compare_equal,
    divide,
    is_nonnegative,
    multiply,
    select_size,
)
from trtstudio.shapes.operators.node import Dims, TracedNode, register_rule, require_known
from trtstudio.shapes.symbolic_tensor import FLOAT, INT32, INT64, MAX_VALUE_COUNT, SymbolicTensor


def count_elements(dims: Dims) -> Size | None:
    return None if None in dims else multiply(require_known(dims))


def is_small(dims: Dims) -> bool:
    """Whether a tensor of this shape has its values tracked."""
    sizes = [size for size in dims if isinstance(size, int)]
    return len(sizes) == len(dims) and 0 <= math.prod(sizes) <= MAX_VALUE_COUNT


def _with_dims(tensor: SymbolicTensor, dims: Dims) -> SymbolicTensor:
    return tensor._replace(dims=tuple(dims), values=tensor.values if is_small(dims) else None)


def take_values(tensor: SymbolicTensor, indices: Any, order: Any = None) -> tuple[Size | None, ...] | None:
    """Returns the elements at `indices`, which has a list for each axis, with the axes in `order`."""
    if tensor.values is None:
        return None
    dims: Any = tensor.dims
    offsets = [[index * math.prod(dims[axis + 1 :]) for index in indices[axis]] for axis in order or range(len(dims))]
    return tuple(tensor.values[sum(position)] for position in itertools.product(*offsets))


@register_rule("Shape")
def trace_shape(node: TracedNode) -> SymbolicTensor:
    dims = node.get_dims()[node.get_attribute("start", 0) : node.get_attribute("end")]
    for size in dims:
        if isinstance(size, Expression):
            size.is_nonnegative = True
    return SymbolicTensor((len(dims),), INT64, tuple(dims))


@register_rule("Size")
def trace_size(node: TracedNode) -> SymbolicTensor:
    return SymbolicTensor((), INT64, (count_elements(node.get_dims()),))


@register_rule("Range")
def trace_range(node: TracedNode) -> SymbolicTensor:
    start, limit, step = (node.get_shape_values(index)[0] for index in range(3))
    if start is None or limit is None or step is None:
        return node.create_output([None])
    if node.get_input().element_type not in (INT32, INT64):
        length = apply_function("ceil", apply_function("divide", apply_function("subtract", limit, start), step))
        return node.create_output([combine_sizes("max", length, 0)])
    length = limit - start if step == 1 else 0 - apply_function("floordiv", start - limit, step)
    output = node.create_output([length if is_nonnegative(length) else combine_sizes("max", length, 0)])
    if isinstance(length, int) and length <= MAX_VALUE_COUNT:
        return output._replace(values=tuple(start + step * index for index in range(length)))
    return output._replace(maximum=limit - 1 if step == 1 else None)


def _get_requested_dims(node: TracedNode, index: int) -> list[Size | None]:
    dims = node.get_shape_values(index)
    for size in dims:
        if size is not None and not is_nonnegative(size):
            node.require("at_most", 0, size)
    return dims


@register_rule("ConstantOfShape")
def trace_constant_of_shape(node: TracedNode) -> SymbolicTensor:
    dims: Any = tuple(_get_requested_dims(node, 0))
    fill = node.get_input(1) if node.has_input(1) else SymbolicTensor((), FLOAT, (0,))
    values = fill.values * math.prod(dims) if fill.values and is_small(dims) else None
    return SymbolicTensor(dims, fill.element_type, values, 1 if fill.values == (1,) and not values else None)


@register_rule("Expand")
def trace_expand(node: TracedNode) -> SymbolicTensor:
    tensor, dims = node.get_input(), node.broadcast(node.get_dims(), _get_requested_dims(node, 1))
    values: Any = None
    if tensor.values and is_small(dims) and len(tensor.values) in (1, count := count_elements(dims)):
        values = tensor.values if len(tensor.values) == count else tensor.values * count  # type: ignore[operator]
    return tensor._replace(dims=tuple(dims), values=values)


@register_rule("Tile")
def trace_tile(node: TracedNode) -> SymbolicTensor:
    pairs = zip(node.get_dims(), _get_requested_dims(node, 1), strict=True)
    return node.get_input()._replace(dims=tuple(map(count_elements, pairs)), values=None)


@register_rule("Reshape")
def trace_reshape(node: TracedNode) -> SymbolicTensor:
    tensor, requested = node.get_input(), node.get_shape_values(1)
    old_dims: Dims = [None] * len(requested) if tensor.dims is None else tensor.dims
    element_count = None if tensor.dims is None else count_elements(old_dims)
    dims = [_resolve_zero(node, size, old_dims[axis : axis + 1]) for axis, size in enumerate(requested)]
    if None in dims or element_count is None:
        return _with_dims(tensor, [None if size == -1 else size for size in dims])
    sizes = require_known(dims)
    wildcards = [compare_equal(size, -1) for size in sizes]
    other_count = multiply(select_size(flag, 1, size) for flag, size in zip(wildcards, sizes, strict=True))
    if not any(wildcards):
        node.require("equal", element_count, other_count)
        return _with_dims(tensor, sizes)
    # One input is often reshaped with another input's batch size.
    if old_dims and all(isinstance(size, Expression) and size.is_dimension for size in (old_dims[0], sizes[0])):
        node.require("equal", old_dims[0], sizes[0], is_required=False)
    quotient, remainder = divide(element_count, other_count)
    sizes = [select_size(flag, quotient, size) for flag, size in zip(wildcards, sizes, strict=True)]
    if 1 in wildcards:
        node.require("at_most", 1, other_count)
        node.require("equal", remainder, 0)
    else:
        node.require("equal", element_count, multiply(sizes))
    # Flattening feature maps to (-1, features) means to keep the batch, though other sizes would run.
    if wildcards == [1, 0] and len(old_dims) > 3 and remainder != 0:
        node.require("equal", quotient, old_dims[0], is_required=False)
    return _with_dims(tensor, sizes)


def _resolve_zero(node: TracedNode, size: Size | None, old_sizes: Dims) -> Size | None:
    """A requested 0 copies the input's size."""
    if size is None or not old_sizes or size == old_sizes[0] or node.get_attribute("allowzero"):
        return size
    if not isinstance(size, Expression):
        return size or old_sizes[0]
    if size.is_nonnegative:
        node.require("at_most", 1, size, is_required=False)
        return size
    return None if old_sizes[0] is None else select_size(compare_equal(size, 0), old_sizes[0], size)


@register_rule("Flatten")
def trace_flatten(node: TracedNode) -> SymbolicTensor:
    dims, axis = node.get_dims(), node.get_attribute("axis", 1)
    return _with_dims(node.get_input(), [count_elements(dims[:axis]), count_elements(dims[axis:])])


@register_rule("Squeeze")
def trace_squeeze(node: TracedNode) -> SymbolicTensor:
    dims, axes = node.get_dims(), node.get_constants(1, "axes")
    if not axes:
        # The output's rank then depends on whether a dynamic size is 1.
        if not all(isinstance(size, int) for size in dims):
            return node.create_output(None)
        axes = [axis for axis, size in enumerate(dims) if size == 1]
    for axis in axes:
        node.require("equal", dims[axis], 1)
    removed = {axis % len(dims) for axis in axes}
    return _with_dims(node.get_input(), [size for axis, size in enumerate(dims) if axis not in removed])


@register_rule("Unsqueeze")
def trace_unsqueeze(node: TracedNode) -> SymbolicTensor:
    dims, axes = node.get_dims(), node.get_constants(1, "axes") or []
    for axis in sorted(axis % (len(dims) + len(axes)) for axis in axes):
        dims.insert(axis, 1)
    return node.get_input()._replace(dims=tuple(dims))


@register_rule("Transpose")
def trace_transpose(node: TracedNode) -> SymbolicTensor:
    tensor = node.get_input()
    dims: Any = node.get_dims()
    order = list(node.get_attribute("perm") or reversed(range(len(dims))))
    values = tensor.values and take_values(tensor, list(map(range, dims)), order)
    return tensor._replace(dims=tuple(dims[axis] for axis in order), values=values)


@register_rule("Concat")
def trace_concat(node: TracedNode) -> SymbolicTensor:
    shapes = list(map(node.get_dims, range(len(node.inputs))))
    dims = list(shapes[0])
    axis = node.get_attribute("axis") % len(dims)
    for shape in shapes[1:]:
        for index, size in enumerate(shape):
            if index != axis:
                dims[index] = node.unify(dims[index], size)
    lengths = [shape[axis] for shape in shapes]
    dims[axis] = None if None in lengths else sum(require_known(lengths))
    node.record_usage(lengths[:1] if len(set(lengths)) > 1 else [], "concatenation")
    if not is_small(dims) or not all(map(is_small, shapes)):
        return node.create_output(dims)
    values: list[Size | None] = []
    for row in range(math.prod(dims[:axis])):  # type: ignore[arg-type]
        for index, shape in enumerate(shapes):
            width: Any = count_elements(shape[axis:])
            stored = node.get_input(index).values
            values += stored[row * width : (row + 1) * width] if stored else [None] * width
    return node.create_output(dims)._replace(values=tuple(values))


@register_rule("Split")
def trace_split(node: TracedNode) -> list[SymbolicTensor]:
    tensor, dims, count = node.get_input(), node.get_dims(), len(node.proto.output)
    axis = node.get_attribute("axis", 0) % len(dims)
    lengths: list[Any] = node.get_shape_values(1) if node.has_input(1) else list(node.get_attribute("split", ()))
    if lengths:
        node.require("equal", dims[axis], None if None in lengths else sum(lengths))
    elif (total := dims[axis]) is None:
        lengths = [None] * count
    elif node.get_attribute("num_outputs"):
        length = divide(total + (count - 1), count)[0]
        lengths = [*[length] * (count - 1), total - length * (count - 1)]
        node.require("at_most", 1, lengths[-1])
    else:
        length, remainder = divide(total, count)
        node.require("equal", remainder, 0)
        lengths = [length] * count
    outputs = [node.create_output([*dims[:axis], length, *dims[axis + 1 :]]) for length in lengths]
    if tensor.values and len(dims) == 1 and is_small(lengths):
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        return [
            output._replace(values=tensor.values[slice(*span)]) for output, span in zip(outputs, spans, strict=True)
        ]
    return outputs


@register_rule("Pad")
def trace_pad(node: TracedNode) -> SymbolicTensor:
    dims = node.get_dims()
    pads = node.get_shape_values(1) if node.has_input(1) else list(node.get_attribute("pads"))
    for index, axis in enumerate(node.get_constants(3) or range(len(dims))):
        size, before, after = dims[axis], pads[index], pads[index + len(pads) // 2]
        if size is None or before is None or after is None:
            dims[axis] = None
            continue
        if node.get_attribute("mode") == b"reflect" and (before != 0 or after != 0):
            node.require("at_most", combine_sizes("max", before, after) + 1, size)
        dims[axis] = size + before + after
        if not is_nonnegative(before + after):
            node.require("at_most", 0, dims[axis])
    return node.create_output(dims)


@register_rule("DepthToSpace SpaceToDepth")
def trace_block_rearrangement(node: TracedNode) -> SymbolicTensor:
    batch, channels, *sizes = require_known(node.get_dims())
    block_size = node.get_attribute("blocksize")
    node.record_usage(sizes, "window_2d")

    def divide_exactly(size: Size, divisor: int) -> Size:
        quotient, remainder = divide(size, divisor)
        node.require("equal", remainder, 0)
        return quotient

    if node.proto.op_type == "DepthToSpace":
        return node.create_output([batch, divide_exactly(channels, block_size**2), *(x * block_size for x in sizes)])
    return node.create_output([batch, channels * block_size**2, *(divide_exactly(x, block_size) for x in sizes)])
