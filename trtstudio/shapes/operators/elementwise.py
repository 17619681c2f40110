"""Elementwise operators and reductions, with the arithmetic that exporters do on shapes."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from trtstudio.shapes.expressions import (
    Size,
    apply_function,
    combine_sizes,
    compare_equal,
    compare_less,
    divide,
    is_nonnegative,
    multiply,
    select_size,
)
from trtstudio.shapes.operators.node import Dims, TracedNode, register_rule
from trtstudio.shapes.symbolic_tensor import BOOL, DOUBLE, FLOAT, INT32, INT64, MAX_VALUE_COUNT, SymbolicTensor

_PREDICATES = "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor"
_BROADCASTING = "Add BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul PRelu Pow Sub Sum Where"
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt
    Swish Tan Tanh ThresholdedRelu BiasGelu FastGelu QuickGelu"""


def _divide_toward_zero(dividend: Size, divisor: Size) -> Size:
    if is_nonnegative(dividend) and is_nonnegative(divisor):
        return divide(dividend, divisor)[0]
    return apply_function("truncate", apply_function("divide", dividend, divisor))


_COMMON_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "Equal": compare_equal,
    "Less": compare_less,
    "Greater": lambda left, right: compare_less(right, left),
    "LessOrEqual": lambda left, right: 1 - compare_less(right, left),
    "GreaterOrEqual": lambda left, right: 1 - compare_less(left, right),
    "Where": select_size,
    "Min": lambda *sizes: functools.reduce(partial(combine_sizes, "min"), sizes),
    "Max": lambda *sizes: functools.reduce(partial(combine_sizes, "max"), sizes),
    "Neg": partial(apply_function, "subtract", 0),
}
_INTEGER_ARITHMETIC: dict[str, Callable[..., Size]] = _COMMON_ARITHMETIC | {
    "Add": lambda left, right: left + right,
    "Sub": lambda left, right: left - right,
    "Mul": lambda left, right: left * right,
    "Div": _divide_toward_zero,
    "Mod": partial(apply_function, "mod"),
    "Abs": lambda size: size if is_nonnegative(size) else combine_sizes("max", size, 0 - size),
    "Not": lambda flag: 1 - flag,
    "And": partial(combine_sizes, "min"),
    "Or": partial(combine_sizes, "max"),
    "Xor": lambda left, right: 1 - compare_equal(left, right),
}
_FLOAT_FUNCTIONS = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Pow": "power"}
_FLOAT_FUNCTIONS |= {"Sqrt": "sqrt", "Floor": "floor", "Ceil": "ceil", "Round": "round"}
_FLOAT_ARITHMETIC: dict[str, Callable[..., Size]] = _COMMON_ARITHMETIC | {
    operator: partial(apply_function, function) for operator, function in _FLOAT_FUNCTIONS.items()
}


@register_rule(f"{_PREDICATES} {_BROADCASTING} {_UNARY}")
def trace_elementwise(node: TracedNode) -> SymbolicTensor:
    operator, tensors = node.proto.op_type, [tensor for tensor in node.inputs if tensor is not None]
    operand_type = tensors[operator == "Where"].element_type
    element_type = BOOL if operator in _PREDICATE_SET else operand_type
    # Before opset 7, an `axis` attribute aligns the second operand.
    if any(tensor.dims is None for tensor in tensors) or (node.opset < 7 and node.get_attribute("broadcast")):
        return SymbolicTensor(None if node.opset >= 7 else tensors[0].dims, element_type)
    dims = functools.reduce(node.broadcast, map(node.get_dims, range(1, len(tensors))), node.get_dims())
    values = None
    if all(tensor.values is not None for tensor in tensors) and not node.get_attribute("fmod"):
        values = _compute_values(operator, tensors, dims, operand_type)
    if values and element_type == FLOAT:
        values = tuple(None if value is None else apply_function("float32", value) for value in values)
    maximum = _compute_maximum(operator, tensors) if element_type in (INT32, INT64) else None
    return SymbolicTensor(tuple(dims), element_type, values, maximum)


_PREDICATE_SET = frozenset(_PREDICATES.split())


def _compute_values(
    operator: str, tensors: list[SymbolicTensor], dims: Any, operand_type: int
) -> tuple[Size | None, ...] | None:
    function = (_FLOAT_ARITHMETIC if operand_type in (FLOAT, DOUBLE) else _INTEGER_ARITHMETIC).get(operator)
    count, columns = math.prod(dims), [tensor.values or () for tensor in tensors]
    if not function or count > MAX_VALUE_COUNT or any(len(column) not in (1, count) for column in columns):
        return None
    rows = zip(*(column if len(column) == count else column * count for column in columns), strict=True)
    return tuple(None if None in row else function(*row) for row in rows)


def _get_maximum(tensor: SymbolicTensor) -> Size | None:
    return tensor.values[0] if tensor.values and len(tensor.values) == 1 else tensor.maximum


def _compute_maximum(operator: str, tensors: list[SymbolicTensor]) -> Size | None:
    if operator not in ("Add", "Sub", "Mul") or all(tensor.maximum is None for tensor in tensors):
        return None
    left, right = map(_get_maximum, tensors)
    if left is None or right is None:
        return None
    if operator == "Sub":
        return left - right if tensors[1].maximum is None else None
    if operator == "Add":
        return left + right
    return left * right if is_nonnegative(left) and is_nonnegative(right) else None


@register_rule("Cast CastLike")
def trace_cast(node: TracedNode) -> SymbolicTensor:
    tensor = node.get_input()
    element_type = node.get_input(1).element_type if node.has_input(1) else node.get_attribute("to")
    is_integer, was_float = element_type in (INT32, INT64), tensor.element_type in (FLOAT, DOUBLE)

    def cast_value(value: Size | None) -> Size | None:
        if value is None or (element_type not in (FLOAT, DOUBLE, BOOL) and not is_integer):
            return None
        if element_type == BOOL:
            return 1 - compare_equal(value, 0)
        return apply_function("truncate", value) if is_integer and was_float else value

    values = None if tensor.values is None else tuple(map(cast_value, tensor.values))
    maximum = 1 if tensor.element_type == BOOL and values is None else tensor.maximum
    return SymbolicTensor(tensor.dims, element_type, values, maximum if is_integer else None)


@register_rule("Identity")
def trace_identity(node: TracedNode) -> SymbolicTensor:
    return node.get_input()


@register_rule("""Bernoulli Clip Dropout Hardmax LRN LogSoftmax LpNormalization MeanVarianceNormalization
    RandomNormalLike RandomUniformLike Softmax Trilu""")
def trace_shape_preserving(node: TracedNode) -> list[SymbolicTensor]:
    output = node.create_output(node.get_input().dims, node.get_attribute("dtype", 0))
    return [output, output._replace(element_type=BOOL)]


@register_rule("QuantizeLinear DequantizeLinear")
def trace_quantization(node: TracedNode) -> SymbolicTensor:
    dims, scale_dims = node.get_dims(), node.get_dims(1)
    if len(scale_dims) == 1 and scale_dims != [1] and not node.get_attribute("block_size"):
        node.require("equal", dims[node.get_attribute("axis", 1)], scale_dims[0])
    return node.create_output(dims, node.get_input(1).element_type)


@register_rule("CumSum")
def trace_cumulative_sum(node: TracedNode) -> SymbolicTensor:
    tensor, axes = node.get_input(), node.get_input(1).values
    output = node.create_output(tensor.dims)
    if tensor.maximum is None or not axes or not isinstance(axes[0], int) or node.get_attribute("exclusive"):
        return output
    length = node.get_dims()[axes[0]]
    # Only a sum of flags is known to reach the product.
    return output._replace(maximum=length if tensor.maximum == 1 else None)


def _reduce_dims(dims: Dims, axes: list[int], keeps_dims: bool) -> list[Size | None]:
    reduced = {axis % len(dims) for axis in axes} if dims else set()
    return [1 if axis in reduced else size for axis, size in enumerate(dims) if keeps_dims or axis not in reduced]


@register_rule("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare""")
def trace_reduction(node: TracedNode) -> SymbolicTensor:
    tensor, dims, axes = node.get_input(), node.get_dims(), node.get_constants(1, "axes")
    if not axes and not node.get_attribute("noop_with_empty_axes"):
        axes = list(range(len(dims)))
    output = node.create_output(_reduce_dims(dims, axes or [], node.get_attribute("keepdims", 1)))
    values: Any = tensor.values
    if not axes or len(dims) != 1 or not values or None in values or tensor.element_type not in (INT32, INT64):
        return output
    reductions: dict[str, Callable[[Any], Size]] = {
        "ReduceProd": multiply,
        "ReduceSum": sum,
        "ReduceMin": lambda sizes: _COMMON_ARITHMETIC["Min"](*sizes),
        "ReduceMax": lambda sizes: _COMMON_ARITHMETIC["Max"](*sizes),
    }
    reduction = reductions.get(node.proto.op_type)
    return output._replace(values=(reduction(values),)) if reduction else output


@register_rule("ArgMax ArgMin")
def trace_index_reduction(node: TracedNode) -> SymbolicTensor:
    axes, keeps_dims = [node.get_attribute("axis", 0)], node.get_attribute("keepdims", 1)
    return node.create_output(_reduce_dims(node.get_dims(), axes, keeps_dims), INT64)
