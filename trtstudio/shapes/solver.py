"""Solves a model's shape ranges, given the user's ranges and samples."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from trtstudio.model.reader import Model
from trtstudio.shapes.expressions import Assignment, Expression, evaluate
from trtstudio.shapes.profiles import BOUND_NAMES, Bounds, Profiles, ShapeRange, format_shape
from trtstudio.shapes.ranges import ProfileRanges
from trtstudio.shapes.search import find_violation
from trtstudio.shapes.solution import Dimension, SampleShapes, ShapeProblem, ShapeSolution
from trtstudio.shapes.variables import InputVariables
from trtstudio.shapes.violations import explain_violation


class _ProblemError(Exception):
    def __init__(self, problem: ShapeProblem) -> None:
        self.problem = problem


def solve_shapes(model: Model, given: Profiles, samples: Sequence[SampleShapes]) -> ShapeSolution:
    """Ranges for tensors that are not inputs pass through. A range or sample with a problem is left out."""
    ranks = {name: len(shape) for sample in samples[:1] for name, shape in sample.shapes.items()}
    variables = InputVariables(model, ranks | {name: len(ranges[0].min) for name, ranges in given.items()})
    problems: list[ShapeProblem] = []
    sample_points = []
    for sample in samples:
        try:
            sample_points.append((sample.name, _read_sample(variables, sample)))
        except _ProblemError as error:
            problems.append(error.problem)
    profile_count = max(map(len, given.values()), default=1)
    solutions = [
        _solve_profile(variables, {name: ranges[index] for name, ranges in given.items()}, points)
        for index, points in enumerate([sample_points, *[[]] * (profile_count - 1)])
    ]
    first = solutions[0]
    problems += [problem for solution in solutions for problem in solution.problems]
    if not problems:
        problems += _find_samples_out_of_range(first, samples)
    names = [name for name in first.profiles if all(name in solution.profiles for solution in solutions)]
    return replace(
        max(solutions, key=lambda solution: solution.peak_bytes),
        profiles={name: [solution.ranges[name] for solution in solutions] for name in names},
        dimensions=first.dimensions,
        problems=problems,
    )


def _read_sample(variables: InputVariables, sample: SampleShapes) -> Assignment:
    point: Assignment = {}
    for name, sizes in variables.sizes.items():
        shape = (sample.values if name in variables.shape_inputs else sample.shapes)[name]
        if len(shape) != len(sizes):
            message = f"In {sample.name}, {name!r} has rank {len(shape)}, and its range has rank {len(sizes)}."
            raise _ProblemError(ShapeProblem("sample", name, message))
        for variable, size in zip(sizes, shape, strict=True):
            if isinstance(variable, Expression) and point.setdefault(variable, size) != size:
                message = (
                    f"In {sample.name}, {variables.format_variable(variable)} is {point[variable]}, and it is {size} "
                    f"in {name!r}. TensorRT requires dimensions of one name to be equal. Correct the sample, or "
                    "export the model with two names."
                )
                raise _ProblemError(ShapeProblem("sample", name, message))
    if constraint := find_violation(variables.constraints, point):
        variable, explanation = explain_violation(variables, constraint, point, list(point))
        message = f"The model cannot run {sample.name}: {explanation}"
        raise _ProblemError(ShapeProblem("sample", variables.references[variable][0][0], message))
    return point


def _find_range_error(variables: InputVariables, name: str, shape_range: ShapeRange) -> str:
    info, sizes = variables.inputs[name], variables.sizes[name]
    for axis, (minimum, optimal, maximum) in enumerate(shape_range.bounds):
        if not minimum <= optimal <= maximum:
            return f"has {minimum}, {optimal}, {maximum} in dimension {axis}. Keep min ≤ opt ≤ max."
    if name in variables.shape_inputs:
        is_valid = len(sizes) == len(shape_range.min)
        return "" if is_valid else f"holds a shape. Give {len(sizes)} values, not its own dimensions."
    if len(sizes) != len(shape_range.min):
        return f"is {info.shape_text}, and its range has {len(shape_range.min)} dimensions. List all {len(sizes)}."
    for axis, (size, bounds) in enumerate(zip(sizes, shape_range.bounds, strict=True)):
        if isinstance(size, int) and set(bounds) != {size}:
            return f"is fixed at {size} in dimension {axis}. Give {size} there, or export the model with it dynamic."
        if bounds[0] < 0:
            return f"has the negative size {bounds[0]} in dimension {axis}. Give the smallest size that it takes."
    return ""


def _read_given_ranges(
    variables: InputVariables, given: Mapping[str, ShapeRange]
) -> tuple[dict[Expression, Bounds], list[ShapeProblem]]:
    pinned: dict[Expression, Bounds] = {}
    first_inputs: dict[Expression, str] = {}
    problems = []
    for name in (name for name in variables.sizes if name in given):
        if error := _find_range_error(variables, name, given[name]):
            problems.append(ShapeProblem("range", name, f"Input {name!r} {error}"))
            continue
        for variable, bounds in zip(variables.sizes[name], given[name].bounds, strict=True):
            if isinstance(variable, Expression):
                other_name = first_inputs.setdefault(variable, name)
                if pinned.setdefault(variable, bounds) != bounds:
                    message = f"Inputs {other_name!r} and {name!r} share dimension {variables.names[variable]!r}."
                    problems.append(ShapeProblem("range", name, f"{message} Give it one range."))
    return pinned, problems


def _solve_profile(
    variables: InputVariables, given: Mapping[str, ShapeRange], samples: Sequence[tuple[str, Assignment]]
) -> ShapeSolution:
    pinned, problems = _read_given_ranges(variables, given)
    ranges = ProfileRanges(variables, pinned, samples)
    ranged_inputs = [
        name for name, info in variables.inputs.items() if info.is_dynamic or name in variables.shape_inputs
    ]
    unbounded = [] if samples else [variables.references[key][0][0] for key in ranges.unbounded_values]
    missing = [name for name in ranged_inputs if name in unbounded or name not in variables.sizes]
    for name in missing:
        need = (
            "holds a shape, so TensorRT needs the range of its values" if name in unbounded else "has no declared shape"
        )
        message = f"Input {name!r} {need}. Give it as --shape {name}=MIN:OPT:MAX, or give samples with --inputs."
        problems.append(ShapeProblem("missing_range", name, message))
    if not problems:
        problems += itertools.islice(_find_invalid_points(variables, ranges.points, list(pinned), samples), 1)
    solved = {
        name: ShapeRange(*(tuple(evaluate(size, point) for size in sizes) for point in map(dict, ranges.points)))
        for name, sizes in variables.sizes.items()
        if name in ranged_inputs and name not in missing
    }
    dimensions = [
        ranges.describe_dimension(key) for key, items in variables.references.items() if items[0][0] not in missing
    ]
    dimensions += [Dimension(name, [(name, None)], None, "user", "needs a range or a sample") for name in missing]
    largest_tensor, peak_bytes = _measure_tensors(variables, ranges.points[2])
    return ShapeSolution(
        {name: [shape_range] for name, shape_range in (solved | dict(given)).items()},
        dimensions,
        problems,
        ranged_inputs,
        variables.shape_inputs,
        variables.graph.is_complete or not ranged_inputs,
        largest_tensor,
        peak_bytes,
    )


def _find_invalid_points(
    variables: InputVariables,
    points: list[Assignment],
    pinned: list[Expression],
    samples: Sequence[tuple[str, Assignment]],
) -> Iterator[ShapeProblem]:
    for bound_name, point in zip(BOUND_NAMES, points, strict=True):
        if constraint := find_violation(variables.constraints, point):
            variable, explanation = explain_violation(variables, constraint, point, pinned)
            name = variables.references[variable][0][0]
            if pinned:
                message = f"The model cannot run its {bound_name} shapes: {explanation}"
            else:
                cause = "No range contains all the samples" if samples else "No default range suits the model"
                message = f"{cause}. At the {bound_name} shapes, {explanation} Give --shape {name}=MIN:OPT:MAX."
            yield ShapeProblem("range", name, message)


def _find_samples_out_of_range(solution: ShapeSolution, samples: Sequence[SampleShapes]) -> Iterator[ShapeProblem]:
    for sample in samples:
        for name in solution.ranged_inputs:
            shape, shape_range = solution.get_sample_shape(sample, name), solution.ranges[name]
            if not shape_range.contains(shape):
                message = (
                    f"In {sample.name}, {name!r} is {format_shape(shape)}, outside its range of "
                    f"{format_shape(shape_range.min)} to {format_shape(shape_range.max)}. Widen the range."
                )
                yield ShapeProblem("sample_out_of_range", name, message)
                break


def _measure_tensors(variables: InputVariables, point: Assignment) -> tuple[tuple[str, int], int]:
    """Returns the largest tensor's name and byte count, and the peak byte count of the live tensors."""
    values, largest = dict(point), ("", 0)
    changes: Any = []
    for tensor in variables.graph.tensor_sizes:
        # A size that depends on an index, not on a range, is unknown.
        with contextlib.suppress(KeyError):
            byte_count = int(evaluate(tensor.byte_count, values))
            changes += [(tensor.first_step, byte_count), (tensor.last_step + 0.5, -byte_count)]
            largest = (tensor.name, byte_count) if byte_count > largest[1] else largest
    return largest, max(itertools.accumulate(change for _, change in sorted(changes)), default=0)
