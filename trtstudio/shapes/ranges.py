"""Chooses min, opt and max for every variable of one optimization profile."""

import contextlib
from collections.abc import Mapping, Sequence

from trtstudio.shapes.constraints import Constraint
from trtstudio.shapes.defaults import (
    DEFAULTS,
    TENSOR_BUDGET_BYTES,
    Kind,
    Occurrence,
    classify_dimension,
    generate_maximums,
)
from trtstudio.shapes.expressions import Assignment, Expression, evaluate
from trtstudio.shapes.profiles import INT32_MAX, INT32_MIN, Bounds
from trtstudio.shapes.search import MAX_SIZE, Limits, SizeSearch, ValidSizes
from trtstudio.shapes.solution import Dimension, Origin
from trtstudio.shapes.variables import InputVariables
from trtstudio.text import listed


class ProfileRanges:
    def __init__(
        self,
        variables: InputVariables,
        given: Mapping[Expression, Bounds],
        samples: Sequence[tuple[str, Assignment]],
    ) -> None:
        """`given` has the user's bounds. `samples` has each sample's name and sizes."""
        self._variables, self._given, self._samples = variables, given, samples
        self._search = search = SizeSearch(variables.constraints, given)
        self._free = [key for key in variables.references if key not in search.definitions and key not in given]
        self._kinds = {key: self._classify(key) for key in self._free if not variables.is_value(key)}
        search.batch_variables = [key for key, kind in self._kinds.items() if kind == "batch"]
        self.unbounded_values = [
            key for key in self._free if key not in self._kinds and key not in variables.graph.value_limits
        ]
        """Elements of shape inputs that only a sample or the user can give a range."""
        self._fixed: dict[Expression, int] = {}
        self._valid_sizes: dict[Expression, ValidSizes] = {}
        self._maximums = self._choose_maximums()
        self._default_points = self.points = self._solve_points([])
        if not search.find_violation(self.points[2]):
            self._find_valid_sizes()
        if samples:
            sizes = [sample for _, sample in samples]
            # Samples only widen the defaults, unless one long axis times the other defaults is far too large.
            if self._measure_largest_tensor(self._maximums, sizes) > 4 * TENSOR_BUDGET_BYTES:
                self._maximums = self._choose_maximums(sizes)
            self.points = self._solve_points(sizes)
        self.points = [self._complete(point) for point in self.points]
        """Every variable's value at min, opt and max."""
        for key in variables.references:
            sizes_seen = [point[key] for point in self.points] + [sample[key] for _, sample in samples]
            if key not in given:
                self.points[0][key], self.points[2][key] = min(sizes_seen), max(sizes_seen)

    def _classify(self, variable: Expression) -> Kind:
        variables, search = self._variables, self._search
        aliases = [key for key in variables.references if search.resolve_alias(key) is variable]
        occurrences = []
        for name, axis in (reference for alias in aliases for reference in variables.references[alias]):
            dims = [
                size if isinstance(size, int) else None for size in map(search.resolve_alias, variables.sizes[name])
            ]
            occurrences.append(Occurrence(variables.inputs[name].dtype, axis, dims))
        usages = {usage for alias in aliases for usage in variables.graph.usages.get(alias, ())}
        return classify_dimension(variables.names[variable], usages, occurrences)

    def _get_floor(self, variable: Expression) -> int:
        if self._variables.is_value(variable):
            return self._variables.graph.value_limits.get(variable, (1,))[0]
        return 0 if self._kinds.get(variable) == "past" else 1

    def _complete(self, point: Assignment) -> Assignment:
        values = dict(point)
        return {key: int(evaluate(key, values, self._search.definitions)) for key in self._variables.references}

    def _solve_point(
        self, bound_index: int, limits: Limits, maximums: Mapping[Kind, int], samples: Sequence[Assignment]
    ) -> Assignment:
        desired = {key: bounds[bound_index] for key, bounds in self._given.items()}
        for key, kind in self._kinds.items():
            name, default = self._variables.names[key], (*DEFAULTS[kind].bounds[:2], maximums[kind])
            desired[key] = self._fixed.get(key, int(name) if name.isdecimal() else default[bound_index])
        limits = {key: (size, size) for key, size in desired.items() if key in self._given} | dict(limits)
        for key in self._free:
            if key in self.unbounded_values and samples:
                sizes = [sample[key] for sample in samples]
                size = (min(sizes), sizes[0], max(sizes))[bound_index]
                limits |= {key: (size, size)}
            desired.setdefault(key, self._get_floor(key))
        point = self._search.solve(desired, limits)
        # A shape input's limit depends on the dimensions, so it is known only now.
        value_limits = {key: item for key, item in self._variables.graph.value_limits.items() if key in self._free}
        for key, (minimum, maximum) in value_limits.items():
            with contextlib.suppress(KeyError):
                limit = evaluate(maximum, dict(point), self._search.definitions)
                point[key] = (minimum, max(limit // 2, minimum) if minimum else 0, limit)[bound_index]
        return self._search.solve(point, limits) if value_limits else point

    def _solve_maximum(self, maximums: Mapping[Kind, int], samples: Sequence[Assignment]) -> Assignment:
        lows = {key: max([self._get_floor(key), *(sample[key] for sample in samples)]) for key in self._free}
        return self._solve_point(2, {key: (low, max(low, MAX_SIZE)) for key, low in lows.items()}, maximums, samples)

    def _measure_largest_tensor(self, maximums: Mapping[Kind, int], samples: Sequence[Assignment]) -> int:
        variables, values = self._variables, self._solve_maximum(maximums, samples)
        byte_counts = filter(variables.is_decided, {item.byte_count for item in variables.graph.tensor_sizes})
        return max((evaluate(count, values, self._search.definitions) for count in byte_counts), default=0)

    def _choose_maximums(self, samples: Sequence[Assignment] = ()) -> dict[Kind, int]:
        """Returns the first maximums that fit the budget, or else the first that give the smallest tensors."""
        attempts = []
        for maximums in generate_maximums():
            largest = self._measure_largest_tensor(maximums, samples)
            if largest <= TENSOR_BUDGET_BYTES:
                return maximums
            attempts.append((largest, maximums))
        return min(attempts, key=lambda attempt: attempt[0])[1]

    def _solve_points(self, samples: Sequence[Assignment]) -> list[Assignment]:
        maximum = self._solve_maximum(self._maximums, samples)
        highs = {key: min([maximum[key], *(sample[key] for sample in samples)]) for key in self._free}
        limits = {key: (min(self._get_floor(key), high), high) for key, high in highs.items()}
        minimum = self._solve_point(0, limits, self._maximums, samples)
        limits = {key: (minimum[key], maximum[key]) for key in self._free}
        return [minimum, self._solve_point(1, limits, self._maximums, samples), maximum]

    def _find_valid_sizes(self) -> None:
        for key in self._kinds:
            sizes = self._search.describe_valid_sizes(key, self.points[2], self._get_floor(key))
            self._valid_sizes[key], minimum = sizes, sizes.first_sizes[0]
            # Strides round down, so a fixed size shows as a short run: 224 to 239 for patches of 16.
            if sizes.maximum is not None and sizes.maximum - minimum < minimum / 4 and sizes.step == 1:
                self._fixed[key] = sizes.maximum - sizes.maximum % (sizes.maximum - minimum + 1)
        if self._fixed:
            self._default_points = self.points = self._solve_points([])

    def describe_dimension(self, variable: Expression) -> Dimension:
        minimum, optimal, maximum = (point[variable] for point in self.points)
        origin, reason = self._find_origin(variable, (minimum, optimal, maximum))
        name, references = self._variables.names[variable], self._variables.references[variable]
        is_derived = variable in self._search.definitions and bool(self._search.find_dependencies(variable))
        return Dimension(name, list(references), (minimum, optimal, maximum), origin, reason, is_derived)

    def _find_origin(self, variable: Expression, bounds: Bounds) -> tuple[Origin, str]:
        search = self._search
        if variable in self._given:
            return "user", ""
        if variable in search.definitions:
            sources = [name for key, name in self._variables.names.items() if key in search.find_dependencies(variable)]
            relation = f"follows {listed(sources)}, by" if sources else "fixed by"
            return "model", f"{relation} {search.defining_nodes[variable]}"
        default_range = range(self._default_points[0][variable], self._default_points[2][variable] + 1)
        for name, sample in self._samples:
            is_outside = sample[variable] not in default_range or variable in self.unbounded_values
            if is_outside and sample[variable] in (bounds[0], bounds[2]):
                return "sample", f"contains {name}"
        if variable not in self._kinds:
            return "model", "limited by the dimension that it indexes"
        sizes, kind = self._valid_sizes.get(variable), self._kinds[variable]
        if variable in self._fixed and sizes:
            return "model", f"fixed by {sizes.node}"
        restriction = f"{sizes}, by {sizes.node}" if sizes and sizes.node else ""
        if sizes and sizes.maximum is not None and sizes.maximum <= self._maximums[kind]:
            return "model", restriction
        return "default", "; ".join(filter(None, (DEFAULTS[kind].description, restriction)))


def find_violation(variables: InputVariables, point: Assignment) -> Constraint | None:
    return SizeSearch(variables.constraints, point).find_violation(point)


def explain_violation(
    variables: InputVariables, constraint: Constraint, point: Assignment, suspects: Sequence[Expression]
) -> tuple[Expression, str]:
    """Returns the variable at fault, among `suspects` if possible, and a sentence on its size and its valid sizes."""
    search, exact = SizeSearch(variables.constraints, ()), SizeSearch([], ())
    involved = exact.find_dependencies(constraint.left) | exact.find_dependencies(constraint.right)
    search.batch_variables = [key for key, references in variables.references.items() if references[0][1] == 0]
    floors = {key: INT32_MIN if variables.is_value(key) else min(size, 1) for key, size in point.items()}
    nearest = search.solve(point, {key: (floor, INT32_MAX) for key, floor in floors.items()})
    if search.find_violation(nearest):
        variable = next(key for key in (*suspects, *point) if key in involved)
        return variable, f"{variables.format_variable(variable)} is {point[variable]}, which {constraint.node} rejects."
    values = dict(nearest)
    changed = [key for key in point if evaluate(key, values, search.definitions) != point[key]]
    related = search.find_dependencies(constraint.left) | search.find_dependencies(constraint.right) | involved
    variable = max(point, key=lambda key: (key in related, key in changed, key in suspects))
    if variable in search.definitions and variable not in suspects:
        # The user's size is at fault, not the one that follows it.
        variable = next((key for key in suspects if key in search.find_dependencies(variable)), variable)
    sizes = search.describe_valid_sizes(variable, nearest, min(nearest.get(variable, 1), 1))
    others = [key for key in point if key in related and key is not variable and key not in search.definitions]
    context = f", with {listed(f'{variables.names[key]} = {nearest[key]}' for key in others)}" if others else ""
    return variable, (
        f"{variables.format_variable(variable)} is {point[variable]}, which {constraint.node} rejects. "
        f"Valid sizes{context}: {sizes}."
    )
