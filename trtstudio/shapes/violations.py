"""Explains a violated constraint: which dimension is at fault, and which sizes are valid."""

from collections.abc import Sequence

from trtstudio.shapes.constraints import Constraint
from trtstudio.shapes.definitions import Definitions
from trtstudio.shapes.expressions import Assignment, Expression, evaluate, get_variables
from trtstudio.shapes.profiles import INT32_MAX, INT32_MIN
from trtstudio.shapes.search import SizeSearch, find_violation
from trtstudio.shapes.variables import InputVariables
from trtstudio.text import listed


def explain_violation(
    variables: InputVariables, constraint: Constraint, point: Assignment, suspects: Sequence[Expression]
) -> tuple[Expression, str]:
    """Returns the variable at fault, among `suspects` if possible, and a sentence on its size and its valid sizes."""
    definitions = Definitions(variables.constraints, ())
    free = {key: size for key, size in point.items() if key not in definitions.sizes}
    search = SizeSearch(definitions.constraints, [key for key in free if variables.references[key][0][1] == 0])
    limits = {key: (INT32_MIN if variables.is_value(key) else min(size, 1), INT32_MAX) for key, size in free.items()}
    nearest = search.solve(free, limits)
    values = dict(nearest)
    valid_point = {key: evaluate(definitions.substitute(key), values) for key in point}
    related = constraint.variables.union(*(get_variables(definitions.substitute(key)) for key in constraint.variables))
    variable = max(point, key=lambda key: (key in related, valid_point[key] != point[key], key in suspects))
    if variable not in suspects:
        # The user's size is at fault, not the one that follows it.
        variable = next((key for key in suspects if key in get_variables(definitions.substitute(variable))), variable)
    sentence = f"{variables.format_variable(variable)} is {point[variable]}, which {constraint.node} rejects."
    if find_violation(definitions.constraints, nearest):
        return variable, sentence
    if variable in free:
        valid_sizes = str(search.describe_valid_sizes(variable, nearest, min(nearest[variable], 1)))
    else:
        valid_sizes = f"only {valid_point[variable]}"
    others = [f"{variables.names[key]} = {nearest[key]}" for key in free if key in related and key is not variable]
    return variable, f"{sentence} Valid sizes{f', with {listed(others)}' if others else ''}: {valid_sizes}."
