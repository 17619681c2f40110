"""Operators that select elements by index."""

from typing import Any

from trtstudio.shapes.expressions import Expression, Size, clamp_size, combine_sizes, compare_less, divide, select_size
from trtstudio.shapes.operators.layout import is_small, take_values
from trtstudio.shapes.operators.node import TracedNode, UnknownShapeError, register_rule
from trtstudio.shapes.symbolic_tensor import INT64, SymbolicTensor

_END_OF_AXIS = 2**31 - 1
_TENSORRT_MAX_K = 3840


def _record_value_limits(node: TracedNode, value: Size | None, minimum: int, maximum: Size | None) -> None:
    # A variable that can be negative is the value of an input, not a dimension.
    if isinstance(value, Expression) and not (value.function or value.is_nonnegative or maximum is None):
        node.result.value_limits.setdefault(value, (minimum, maximum))


def _resolve_index(index: Size, size: Size, minimum: Size, maximum: Size) -> Size:
    if isinstance(index, int) and abs(index) >= _END_OF_AXIS:
        return maximum if index > 0 else minimum
    return clamp_size(select_size(compare_less(index, 0), index + size, index), minimum, maximum)


def _count_slice(size: Size, start: Size, end: Size, step: int) -> Size:
    if step > 0:
        distance = _resolve_index(end, size, 0, size) - _resolve_index(start, size, 0, size)
    else:
        distance = _resolve_index(start, size, 0, size - 1) - _resolve_index(end, size, -1, size - 1)
    return divide(clamp_size(distance, 0, combine_sizes("max", distance, 0)) + (abs(step) - 1), abs(step))[0]


@register_rule("Slice")
def trace_slice(node: TracedNode) -> SymbolicTensor:
    tensor = node.get_input()
    if node.has_input(1):
        starts, ends = node.get_shape_values(1), node.get_shape_values(2)
    else:
        starts, ends = list(node.get_attribute("starts")), list(node.get_attribute("ends"))
    dims = node.get_dims()
    axes, steps = node.get_constants(3, "axes") or range(len(starts)), node.get_constants(4) or [1] * len(starts)
    indices: Any = tensor.values and [range(size) for size in dims]  # type: ignore[arg-type]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if (size := dims[axis]) is None or start is None or end is None:
            dims[axis], indices = None, None
            continue
        if step > 0:
            _record_value_limits(node, start, 0, size - 1)
            _record_value_limits(node, end, 1, size)
        dims[axis] = _count_slice(size, start, end, step)
        if indices and isinstance(start, int) and isinstance(end, int):
            indices[axis] = indices[axis][start:end:step]
        else:
            indices = None
    keeps_last = all(isinstance(end, int) and end >= _END_OF_AXIS for end in ends) and set(steps) == {1}
    values = take_values(tensor, indices) if indices else None
    return SymbolicTensor(tuple(dims), tensor.element_type, values, tensor.maximum if keeps_last else None)


@register_rule("Gather")
def trace_gather(node: TracedNode) -> SymbolicTensor:
    table, indices, dims = node.get_input(), node.get_input(1), node.get_dims()
    axis = node.get_attribute("axis", 0) % len(dims)
    output = node.create_output([*dims[:axis], *node.get_dims(1), *dims[axis + 1 :]])
    if indices.maximum is not None:
        node.require("at_most", indices.maximum + 1, dims[axis])
    positions: Any = indices.values
    if positions is None and isinstance(size := dims[axis], Expression) and size.is_dimension:
        node.record_usage([size], "lookup")
    if positions is None or not all(isinstance(index, int) for index in positions):
        return output
    node.require("at_most", max((index + 1 if index >= 0 else -index for index in positions), default=0), dims[axis])
    if table.values is None or not is_small(output.dims or ()):
        return output
    ranges: list[Any] = [range(size) for size in dims]  # type: ignore[arg-type]
    ranges[axis] = [ranges[axis][index] for index in positions]
    return output._replace(values=take_values(table, ranges))


@register_rule("GatherElements")
def trace_gather_elements(node: TracedNode) -> SymbolicTensor:
    dims, index_dims = node.get_dims(), node.get_dims(1)
    for axis, (size, index_size) in enumerate(zip(dims, index_dims, strict=True)):
        if axis != node.get_attribute("axis", 0) % len(dims):
            node.require("at_most", index_size, size)
    return node.create_output(index_dims)


@register_rule("ScatterND")
def trace_scatter(node: TracedNode) -> SymbolicTensor:
    dims, (*index_dims, depth) = node.get_dims(), node.get_dims(1)
    if not isinstance(depth, int):
        raise UnknownShapeError
    for actual, expected in zip(node.get_dims(2), [*index_dims, *dims[depth:]], strict=True):
        node.require("equal", actual, expected)
    return node.create_output(dims)


@register_rule("TopK")
def trace_top_k(node: TracedNode) -> list[SymbolicTensor]:
    count = node.get_shape_values(1)[0] if node.has_input(1) else node.get_attribute("k")
    dims, axis = node.get_dims(), node.get_attribute("axis", -1)
    if (size := dims[axis]) is not None:
        _record_value_limits(node, count, 1, combine_sizes("min", size, _TENSORRT_MAX_K))
    node.require("at_most", count, size)
    node.require("at_most", 0, count)
    dims[axis] = count
    return [node.create_output(dims), node.create_output(dims, INT64)]


@register_rule("OneHot")
def trace_one_hot(node: TracedNode) -> SymbolicTensor:
    (depth,), dims = node.get_shape_values(1), node.get_dims()
    dims.insert(node.get_attribute("axis", -1) % (len(dims) + 1), int(depth) if isinstance(depth, float) else depth)
    return node.create_output(dims, node.get_input(2).element_type)
