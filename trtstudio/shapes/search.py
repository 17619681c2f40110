"""Finds sizes that satisfy a graph's constraints and lie near the desired sizes."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtstudio.shapes.constraints import Constraint
from trtstudio.shapes.expressions import Assignment, Expression, Size, evaluate, get_variables

Limits = Mapping[Expression, tuple[int, int]]
MAX_SIZE = 2**26
_NEAR_RADIUS, _WIDE_RADIUS = 64, 4096


@dataclass(frozen=True)
class ValidSizes:
    first_sizes: list[int]
    """The smallest valid sizes: enough to show their spacing."""
    maximum: int | None
    node: str
    """The node behind the tightest restriction; empty if there is none."""

    @property
    def step(self) -> int | None:
        """None if the sizes are not evenly spaced."""
        gaps = {right - left for left, right in itertools.pairwise(self.first_sizes)} or {1}
        return gaps.pop() if len(gaps) == 1 else None

    def __str__(self) -> str:
        minimum, step = self.first_sizes[0], self.step
        if minimum == self.maximum:
            return f"only {minimum}"
        interval = f"{minimum} or more" if self.maximum is None else f"{minimum} to {self.maximum}"
        if step == 1:
            return interval
        if step and minimum % step == 0:
            return f"multiples of {step}, {interval}"
        runs = [
            [size for _, size in run]
            for _, run in itertools.groupby(enumerate(self.first_sizes), lambda x: x[1] - x[0])
        ]
        listing = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        if self.maximum in self.first_sizes:
            return listing
        return f"{listing} and so on" + ("" if self.maximum is None else f", up to {self.maximum}")


class SizeSearch:
    """A variable that a constraint equates with other sizes is defined by them, unless it is pinned."""

    def __init__(self, constraints: Iterable[Constraint], pinned: Collection[Expression]) -> None:
        self.constraints, self.pinned = list(constraints), pinned
        self.definitions: dict[Expression, Size] = {}
        self.defining_nodes: dict[Expression, str] = {}
        self.batch_variables: Collection[Expression] = ()
        """These move only if nothing else satisfies a constraint."""
        for relation in ("equal", "broadcast"):
            for constraint in [item for item in self.constraints if item.relation == relation and item.is_required]:
                self._add_definition(constraint)
        self._dependencies = {
            item: self.find_dependencies(item.left) | self.find_dependencies(item.right) for item in self.constraints
        }

    def _add_definition(self, constraint: Constraint) -> None:
        sides: list[Any] = [self.resolve_alias(constraint.left), self.resolve_alias(constraint.right)]
        candidates = [(side, other) for side, other in (sides, sides[::-1]) if _is_variable(side)]
        candidates.sort(key=lambda pair: -pair[0].serial_number)
        # A mask that is sliced to the needed length may be longer, and by default has exactly that length.
        for side, other in (sides, sides[::-1]):
            if isinstance(side, Expression) and side.function == "min":
                candidates += [(self.resolve_alias(item), other) for item in side.operands if _is_variable(item)]
        for variable, other in candidates:
            if not _is_variable(variable):
                continue
            if variable in self.pinned or variable in self.definitions or variable in self.find_dependencies(other):
                continue
            self.definitions[variable], self.defining_nodes[variable] = other, constraint.node
            if variable.is_nonnegative and isinstance(other, Expression) and other.function:
                self.constraints.append(Constraint("at_most", 1, variable, constraint.node))
            return

    def resolve_alias(self, size: Size) -> Size:
        """Follows definitions for as long as they are plain variables or constants."""
        while isinstance(size, Expression) and size in self.definitions:
            definition = self.definitions[size]
            if isinstance(definition, Expression) and definition.function:
                break
            size = definition
        return size

    def find_dependencies(self, size: Size) -> frozenset[Expression]:
        """Returns the variables without a definition on which `size` depends."""
        return frozenset().union(
            *(
                self.find_dependencies(self.definitions[variable]) if variable in self.definitions else [variable]
                for variable in get_variables(size)
            )
        )

    def _compare_sides(self, constraint: Constraint, values: Assignment) -> int:
        """Returns 0 if the constraint holds without broadcasting, and otherwise the sign of left minus right."""
        left = evaluate(constraint.left, values, self.definitions)
        right = evaluate(constraint.right, values, self.definitions)
        return int(left > right) - int(left < right and constraint.relation != "at_most")

    def _is_runnable(self, constraint: Constraint, values: Assignment) -> bool:
        if not constraint.is_required or not self._compare_sides(constraint, values):
            return True
        sides = (evaluate(side, values, self.definitions) for side in (constraint.left, constraint.right))
        return constraint.relation == "broadcast" and 1 in sides

    def find_violation(self, point: Assignment) -> Constraint | None:
        values = dict(point)
        return next((item for item in self.constraints if not self._is_runnable(item, values)), None)

    def _find_mismatch(self, constraints: Iterable[Constraint], point: Assignment) -> Constraint | None:
        values = dict(point)
        return next((item for item in constraints if self._compare_sides(item, values)), None)

    def solve(self, desired: Assignment, limits: Limits) -> Assignment:
        """Satisfies the constraints in graph order. The result has a violation if one cannot be satisfied."""
        point = {key: _clamp(size, limits[key]) for key, size in desired.items() if key not in self.definitions}
        values, satisfied = dict(point), list[Constraint]()
        for constraint in self.constraints:
            if self._compare_sides(constraint, values):
                if (repaired := self._repair(constraint, satisfied, point, limits)) is None:
                    continue
                point, values = repaired, dict(repaired)
            satisfied.append(constraint)
        return point

    def _repair(
        self, constraint: Constraint, satisfied: list[Constraint], point: Assignment, limits: Limits
    ) -> Assignment | None:
        movable = [key for key in point if key in self._dependencies[constraint] and limits[key][0] < limits[key][1]]
        preferred = [key for key in movable if key not in self.batch_variables]
        groups = [preferred] if len(preferred) > 1 else []
        groups += [[key] for key in (*preferred, *(key for key in movable if key not in preferred))]
        fallback = None
        for group in groups:
            affected = [item for item in satisfied if not self._dependencies[item].isdisjoint(group)]
            if repaired := self._move_group(group, [constraint, *affected], point, limits):
                # Sizes that all shrink to 1 satisfy nearly anything, and make a useless range.
                if any(repaired[key] > 1 for key in group):
                    return repaired
                fallback = fallback or repaired
        return fallback

    def _move_group(
        self, group: Sequence[Expression], constraints: list[Constraint], point: Assignment, limits: Limits
    ) -> Assignment | None:
        """Scales the variables of `group` together until `constraints` hold. Only the first is violated at `point`."""
        leader = max(group, key=point.__getitem__)
        start = point[leader]
        low, high = limits[leader] if len(group) == 1 else (0, MAX_SIZE)

        def move_to(size: int) -> Assignment:
            return point | {key: _clamp(point[key] * size // start if start else size, limits[key]) for key in group}

        centers = _find_sign_changes(lambda size: self._compare_sides(constraints[0], move_to(size)), start, low, high)
        # A multiple lies near the start, and bisection could find a distant one. A bound is found by bisection.
        radius = _NEAR_RADIUS if constraints[0].relation == "at_most" else _WIDE_RADIUS
        for center in itertools.chain([start], centers):
            for size in _spiral(center, radius if center == start else _WIDE_RADIUS, low, high):
                if not self._find_mismatch(constraints, candidate := move_to(size)):
                    return candidate
        return None

    def describe_valid_sizes(self, variable: Expression, point: Assignment, minimum: int) -> ValidSizes:
        """Returns the valid sizes of `variable`, from `minimum` up, with the other variables as in valid `point`."""
        if variable in self.definitions:
            size = evaluate(variable, dict(point), self.definitions)
            return ValidSizes([size], size, self.defining_nodes[variable])
        values = dict(point)
        constraints = [
            item
            for item in self.constraints
            if variable in self._dependencies[item] and not self._compare_sides(item, values)
        ]
        search = SizeSearch([], ())
        search.constraints, search.definitions, search._dependencies = constraints, self.definitions, self._dependencies

        def find_mismatch(size: int) -> Constraint | None:
            return self._find_mismatch(constraints, point | {variable: size})

        def find_extreme(desired: int) -> int:
            limits = {key: (size, size) for key, size in point.items()} | {variable: (minimum, MAX_SIZE)}
            size = search.solve(point | {variable: desired}, limits)[variable]
            return point[variable] if find_mismatch(size) else size

        low, high = min(find_extreme(minimum), point[variable]), max(find_extreme(MAX_SIZE), point[variable])
        candidates = range(low, min(high, low + 4 * _WIDE_RADIUS) + 1)
        first_sizes = list(itertools.islice((size for size in candidates if not find_mismatch(size)), 4))
        # After a stride, runs of valid sizes alternate with gaps, so the first four can mislead.
        if len(first_sizes) == 4 and first_sizes[3] == low + 3 and any(map(find_mismatch, candidates[:_NEAR_RADIUS])):
            valid = [size for size in candidates[: 4 * _NEAR_RADIUS] if not find_mismatch(size)]
            gap_index = next((index for index, size in enumerate(valid) if size != low + index), len(valid) - 1)
            first_sizes = valid[: gap_index + 2]
        is_bounded = high < MAX_SIZE // 2
        probes = [*([high + 1] if is_bounded else []), *candidates[1:_NEAR_RADIUS], max(low - 1, minimum)]
        mismatch = next(filter(None, map(find_mismatch, probes)), None)
        return ValidSizes(first_sizes, high if is_bounded else None, mismatch.node if mismatch else "")


def _is_variable(size: Size) -> bool:
    return isinstance(size, Expression) and not size.function


def _clamp(size: int, limits: tuple[int, int]) -> int:
    return max(limits[0], min(size, limits[1]))


def _spiral(center: int, radius: int, low: int, high: int) -> Iterator[int]:
    for distance in range(radius + 1):
        yield from (size for size in dict.fromkeys((center + distance, center - distance)) if low <= size <= high)


def _find_sign_changes(get_sign: Callable[[int], int], start: int, low: int, high: int) -> Iterator[int]:
    """Yields, below and above `start`, the nearest size at which the sign differs, if it changes monotonically."""
    initial_sign = get_sign(start)
    for end in (low, high):
        if get_sign(end) != initial_sign:
            near, far = start, end
            while abs(far - near) > 1:
                middle = (near + far) // 2
                near, far = (middle, far) if get_sign(middle) == initial_sign else (near, middle)
            yield far
