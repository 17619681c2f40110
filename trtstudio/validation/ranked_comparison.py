"""Compares the outputs of one case whose rows a right engine may order differently."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trtstudio.validation.comparison import Array, Comparison, compare_output
from trtstudio.validation.row_matching import MAX_ROW_COUNT, align_rows
from trtstudio.validation.tolerances import Tolerance


@dataclass(frozen=True)
class RankedOutput:
    actual: Array
    expected: Array
    trials: list[Array]
    axis: int
    """Along which its rows were selected."""
    is_unordered: bool


def compare_ranked_outputs(outputs: Mapping[int, RankedOutput], tolerance: Tolerance) -> dict[int, Comparison]:
    """Outputs that share their rows, such as boxes, scores and labels, must agree on one order."""
    groups: dict[tuple[int, ...], dict[int, RankedOutput]] = {}
    for key, output in outputs.items():
        shape = output.expected.shape
        if output.actual.shape == shape and output.expected.size and shape[output.axis] <= MAX_ROW_COUNT:
            groups.setdefault(shape[: output.axis + 1], {})[key] = output
    comparisons: dict[int, Comparison] = {}
    for group in groups.values():
        comparisons |= zip(group, _compare_group(list(group.values()), tolerance), strict=True)
    return comparisons


def _compare_group(outputs: Sequence[RankedOutput], tolerance: Tolerance) -> list[Comparison]:
    actual, expected, axis = [item.actual for item in outputs], [item.expected for item in outputs], outputs[0].axis
    shapes = [array.shape for array in expected]
    trials = [
        trial for trial in zip(*(item.trials for item in outputs), strict=True) if [x.shape for x in trial] == shapes
    ]
    alignment = align_rows(actual, expected, trials, axis, tolerance)
    is_order_wrong = not (alignment.is_order_plausible or any(item.is_unordered for item in outputs))
    comparisons = []
    for index, output in enumerate(outputs):
        aligned_trials = [trial[index] for trial in alignment.trials]
        comparison = compare_output(alignment.actual[index], output.expected, tolerance, aligned_trials, "ranked")
        if comparison.outcome == "failed" and output.trials and not trials:
            comparison = Comparison("inconclusive", 0.0, detail="changes its shape under rounding")
        elif comparison.outcome != "failed" and alignment.unstable_share > 0.5:
            comparison = _compare_distributions(output, tolerance)
        elif comparison.outcome == "passed" and is_order_wrong:
            comparison = replace(comparison, outcome="failed", detail="has its rows in another order than the CPU's")
        comparisons.append(comparison)
    return comparisons


def _compare_distributions(output: RankedOutput, tolerance: Tolerance) -> Comparison:
    """Where ties decide which rows are selected, sorted columns can still show a wrong engine, but not a right one."""
    arrays = (output.actual, output.expected, *(item for item in output.trials if item.shape == output.expected.shape))
    actual, expected, *trials = (np.sort(array, output.axis).astype(np.float64) for array in arrays)
    deviations = [float(np.sqrt(np.mean((array - expected) ** 2))) for array in (actual, *trials)]
    scale = float(np.sqrt(np.mean(expected**2)))
    if deviations[0] <= tolerance.relative * scale and expected.std(output.axis).max() <= tolerance.relative * scale:
        return Comparison("passed", deviations[0] / (scale or 1))
    if deviations[0] > 4 * max(deviations[1:], default=0) + max(0.1, tolerance.relative) * scale:
        detail = "has values that no order of its rows explains"
        return Comparison("failed", deviations[0] / (scale or 1), detail=detail)
    return Comparison("inconclusive", 0.0, detail="has rows that ties or rounding select")
