"""Symbolic sizes. Equal expressions are one object, so a graph of thousands of nodes yields few distinct ones."""

import itertools
import math
import operator
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

_serial_numbers = itertools.count()
_interned: "WeakValueDictionary[tuple[str, tuple[Size, ...]], Expression]" = WeakValueDictionary()
_FLOAT32 = struct.Struct("f")


def _round_to_float32(value: float) -> float:
    return float(_FLOAT32.unpack(_FLOAT32.pack(value))[0])


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    # The operands of a sum are its constant, then a coefficient and a term in turn.
    "sum": lambda constant, *pairs: constant + sum(map(operator.mul, pairs[::2], pairs[1::2])),
    "product": lambda *factors: math.prod(factors),
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
    "min": min,
    "max": max,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "equal": lambda left, right: int(left == right),
    "less": lambda left, right: int(left < right),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": math.pow,
    "sqrt": math.sqrt,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "truncate": int,
    "float32": _round_to_float32,
}


class Expression:
    """A function of its operands, or a variable if `function` is empty."""

    __slots__ = ("__weakref__", "function", "hint", "is_nonnegative", "operands", "serial_number", "variables")

    def __init__(self, function: str, operands: tuple["Size", ...], hint: Any, is_nonnegative: bool) -> None:
        self.function, self.operands = function, operands
        self.hint = hint
        """The value when every variable is large. It tells a size that is always 1 from one that can be 1."""
        self.is_nonnegative = is_nonnegative
        self.serial_number = next(_serial_numbers)
        self.variables: frozenset[Expression] = (
            frozenset().union(*map(get_variables, operands)) if function else frozenset([self])
        )

    @property
    def is_dimension(self) -> bool:
        """Whether it is a variable for an input's dimension, not for an input's value."""
        return not self.function and self.is_nonnegative

    def __add__(self, other: "Size") -> "Size":
        return create_sum([(1, self), (1, other)])

    def __sub__(self, other: "Size") -> "Size":
        return create_sum([(1, self), (-1, other)])

    def __rsub__(self, other: "Size") -> "Size":
        return create_sum([(-1, self), (1, other)])

    def __mul__(self, other: "Size") -> "Size":
        return multiply([self, other])

    __radd__, __rmul__ = __add__, __mul__


Size = int | Expression
"""Constants of a floating-point tensor are floats, and reach only `apply_function`."""
Assignment = dict[Expression, int]


def create_variable(*, is_nonnegative: bool) -> Expression:
    return Expression("", (), 3840, is_nonnegative)


def get_variables(size: Size) -> frozenset[Expression]:
    return size.variables if isinstance(size, Expression) else frozenset()


def get_hint(size: Size) -> Any:
    return size.hint if isinstance(size, Expression) else size


def is_nonnegative(size: Size) -> bool:
    return size.is_nonnegative if isinstance(size, Expression) else size >= 0


def evaluate(size: Size, values: Assignment) -> int:
    """`values` has the value of each variable. Intermediate results are added to it."""
    if not isinstance(size, Expression):
        return size
    if size.function and size not in values:
        values[size] = _call_function(size.function, [evaluate(item, values) for item in size.operands])
    return values[size]


def _call_function(function: str, arguments: Iterable[Any]) -> Any:
    try:
        return _FUNCTIONS[function](*arguments)
    except (ArithmeticError, ValueError):
        # The sizes that divide by zero already violate another constraint.
        return 0


def apply_function(function: str, *operands: Size) -> Size:
    if not any(isinstance(item, Expression) for item in operands):
        constant: int = _call_function(function, operands)
        return constant
    if (expression := _interned.get((function, operands))) is None:
        if function == "max":
            has_no_sign = any(map(is_nonnegative, operands))
        else:
            has_no_sign = function != "subtract" and all(map(is_nonnegative, operands))
        expression = Expression(function, operands, _call_function(function, map(get_hint, operands)), has_no_sign)
        _interned[function, operands] = expression
    return expression


def _sort_operands(operands: Iterable[Expression]) -> list[Expression]:
    return sorted(operands, key=lambda item: item.serial_number)


def split_sum(size: Size) -> tuple[int, list[tuple[int, Expression]]]:
    """Returns the constant, and each term with its coefficient."""
    if not isinstance(size, Expression):
        return size, []
    operands: tuple[Any, ...] = size.operands
    if size.function == "sum":
        return operands[0], list(zip(operands[1::2], operands[2::2], strict=True))
    return 0, [(1, size)]


def create_sum(addends: Iterable[tuple[int, Size]]) -> Size:
    constant, coefficients = 0, Counter[Expression]()
    for factor, addend in addends:
        offset, terms = split_sum(addend)
        constant += factor * offset
        for coefficient, term in terms:
            coefficients[term] += factor * coefficient
    pairs: list[tuple[Size, Size]] = [
        (coefficients[term], term) for term in _sort_operands(coefficients) if coefficients[term]
    ]
    if not constant and len(pairs) == 1 and pairs[0][0] == 1:
        return pairs[0][1]
    return apply_function("sum", constant, *itertools.chain.from_iterable(pairs))


def _split_product(size: Size) -> tuple[int, list[Any]]:
    """Returns the constant factor and the symbolic factors. A sum stays one factor, so that it can cancel."""
    constant, terms = split_sum(size)
    if not terms:
        return constant, []
    if not constant and len(terms) == 1:
        coefficient, term = terms[0]
        return coefficient, list(term.operands) if term.function == "product" else [term]
    divisor = math.gcd(constant, *(coefficient for coefficient, _ in terms))
    return divisor, [create_sum([(1, constant // divisor), *((factor // divisor, term) for factor, term in terms)])]


def multiply(sizes: Iterable[Size]) -> Size:
    constant, factors = 1, []
    for size in sizes:
        coefficient, more_factors = _split_product(size) if isinstance(size, Expression) else (size, [])
        constant *= coefficient
        factors += more_factors
    if not factors:
        return constant
    product = factors[0] if len(factors) == 1 else apply_function("product", *_sort_operands(factors))
    return product if constant == 1 else create_sum([(constant, product)])


def divide(dividend: Size, divisor: Size) -> tuple[Size, Size]:
    """Returns the floor of the quotient, and a size that is 0 exactly when the division has no remainder."""
    (top, top_factors), (bottom, bottom_factors) = _split_product(dividend), _split_product(divisor)
    if not bottom:
        return 0, dividend
    common_factors, common = Counter(top_factors) & Counter(bottom_factors), math.gcd(top, bottom)
    dividend = multiply([top // common, *(Counter(top_factors) - common_factors).elements()])
    divisor = multiply([bottom // common, *(Counter(bottom_factors) - common_factors).elements()])
    if divisor == 1:
        return dividend, 0
    return apply_function("floordiv", dividend, divisor), apply_function("mod", dividend, divisor)


def combine_sizes(function: str, left: Size, right: Size) -> Size:
    """For min, max and broadcast, whose operands have no order and can repeat."""
    if function == "broadcast" and 1 in (left, right):
        return right if left == 1 else left
    operands: set[Size] = set()
    for size in (left, right):
        operands.update(size.operands if isinstance(size, Expression) and size.function == function else [size])
    constants = [item for item in operands if not isinstance(item, Expression)]
    merged: list[Size] = [*_sort_operands(item for item in operands if isinstance(item, Expression))]
    merged += [_FUNCTIONS[function](constants)] if len(constants) > 1 else constants
    return merged[0] if len(merged) == 1 else apply_function(function, *merged)


def clamp_size(size: Size, minimum: Size, maximum: Size) -> Size:
    if not is_nonnegative(size - minimum):
        size = combine_sizes("max", size, minimum)
    return size if is_nonnegative(maximum - size) else combine_sizes("min", size, maximum)


def compare_equal(left: Size, right: Size) -> Size:
    if left == right:
        return 1
    for constant, other in ((left, right), (right, left)):
        if not isinstance(constant, Expression) and constant < 0 and is_nonnegative(other):
            return 0
    return apply_function("equal", left, right)


def compare_less(left: Size, right: Size) -> Size:
    return 0 if right == 0 and is_nonnegative(left) else apply_function("less", left, right)


def select_size(condition: Size, if_true: Size, if_false: Size) -> Size:
    if not isinstance(condition, Expression) or if_true == if_false:
        return if_true if condition else if_false
    return apply_function("select", condition, if_true, if_false)
