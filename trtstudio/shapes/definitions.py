"""Eliminates the variables that a graph's equalities express in terms of the others."""

import functools
from collections.abc import Collection, Iterable, Iterator

from trtstudio.shapes.constraints import Constraint
from trtstudio.shapes.expressions import (
    Expression,
    Size,
    apply_function,
    combine_sizes,
    create_sum,
    divide,
    get_variables,
    is_nonnegative,
    multiply,
    select_size,
    split_sum,
)


class Definitions:
    def __init__(self, constraints: Iterable[Constraint], pinned: Collection[Expression]) -> None:
        """A variable in `pinned` has the user's range, and gets no definition."""
        self.sizes: dict[Expression, Size] = {}
        self.nodes: dict[Expression, str] = {}
        """The node whose constraint defines each variable."""
        self._pinned, self._substituted = frozenset(pinned), dict[Expression, Size]()
        constraints, previous_count = list(constraints), -1
        # A required constant outranks a broadcast, which could also be satisfied with 1.
        for constraint in constraints:
            if constraint.relation == "equal" and len(constraint.variables) == 1:
                self._add_definition(constraint)
        # One definition can simplify an earlier constraint into another.
        while previous_count < len(self.sizes):
            previous_count = len(self.sizes)
            for constraint in (item for item in constraints if item.relation != "at_most"):
                self._add_definition(constraint)
        self.sizes = {variable: self.substitute(variable) for variable in self.sizes}
        """In terms of the variables that have no definition."""
        constraints += [
            Constraint("at_most", 1, variable, self.nodes[variable])
            for variable, size in self.sizes.items()
            if variable.is_nonnegative and isinstance(size, Expression) and size.function
        ]
        remaining: dict[object, Constraint] = {}
        for item in constraints:
            if not _is_satisfied(item, left := self.substitute(item.left), right := self.substitute(item.right)):
                remaining.setdefault(
                    (item.relation, left, right, item.is_required), item._replace(left=left, right=right)
                )
        self.constraints = list(remaining.values())
        """Those that the definitions do not already satisfy."""

    def substitute(self, size: Size) -> Size:
        """Returns `size` with each defined variable replaced, and simplified again."""
        if not isinstance(size, Expression) or not (size.function or size in self.sizes):
            return size
        if size not in self._substituted:
            operands = list(map(self.substitute, size.operands))
            if not size.function:
                self._substituted[size] = self.substitute(self.sizes[size])
            elif size.function == "broadcast" and 1 not in operands and not size.variables <= self._pinned:
                # Its own constraint makes the operands equal, so the earliest stands for all.
                self._substituted[size] = operands[0]
            else:
                self._substituted[size] = _rebuild(size, operands)
        return self._substituted[size]

    def _add_definition(self, constraint: Constraint) -> None:
        left, right = self.substitute(constraint.left), self.substitute(constraint.right)
        if _is_satisfied(constraint, left, right):
            return
        for difference in _list_differences(left, right):
            if solutions := [item for item in _isolate_variables(difference) if item[0] not in self._pinned]:
                # A total is defined by its parts, and a later input by an earlier one.
                variable, size = max(solutions, key=lambda item: (is_nonnegative(item[1]), item[0].serial_number))
                self.sizes[variable], self.nodes[variable] = size, constraint.node
                self._substituted.clear()
                return


def _is_satisfied(constraint: Constraint, left: Size, right: Size) -> bool:
    return left == right or (constraint.relation == "broadcast" and 1 in (left, right))


def _list_differences(left: Size, right: Size) -> Iterator[Size]:
    yield left - right
    # A mask that is sliced to the needed length may be longer, and by default has exactly that length.
    for side, other in ((left, right), (right, left)):
        if isinstance(side, Expression) and side.function == "min":
            yield from (item - other for item in side.operands if isinstance(item, Expression))


def _isolate_variables(difference: Size) -> Iterator[tuple[Expression, Size]]:
    """Yields each variable for which `difference` = 0 can be solved exactly, with its solution."""
    for coefficient, term in split_sum(difference)[1]:
        if not term.function and abs(coefficient) == 1:
            solution = term - difference * coefficient
            if term not in get_variables(solution):
                yield term, solution


def _rebuild(expression: Expression, operands: list[Size]) -> Size:
    function = expression.function
    if function == "sum":
        return operands[0] + create_sum(zip(operands[1::2], operands[2::2], strict=True))  # type: ignore[arg-type]
    if function == "product":
        return multiply(operands)
    if function in ("floordiv", "mod") and all(map(is_nonnegative, expression.operands)):
        return divide(*operands)[function == "mod"]
    if function in ("min", "max", "broadcast"):
        return functools.reduce(functools.partial(combine_sizes, function), operands)
    return select_size(*operands) if function == "select" else apply_function(function, *operands)
