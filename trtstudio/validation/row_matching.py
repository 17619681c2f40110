"""Aligns the rows of outputs that a TopK or a NonMaxSuppression selected, with one permutation for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtstudio.validation.tolerances import Tolerance

Array = np.ndarray[Any, Any]
MAX_ROW_COUNT = 8192


@dataclass(frozen=True)
class Alignment:
    actual: list[Array]
    trials: list[list[Array]]
    """In the expected order. A row that some trial does not select holds the expected values."""
    unstable_share: float
    is_order_plausible: bool
    """Whether the engine's rows moved no further than ties and rounding move them."""


def _to_rows(array: Array, axis: int) -> Array:
    """Returns the shape (group, row, column), where a group is one index of the axes before `axis`."""
    return array.reshape(int(np.prod(array.shape[:axis])), array.shape[axis], -1)


def _match_rows(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Returns, for each expected row, the index of an actual row and the RMS distance to it."""
    distances = (expected**2).sum(1)[:, None] + (actual**2).sum(1) - 2 * expected @ actual.T
    # Among equal rows, the one that moved least.
    positions = np.arange(len(expected))
    distances += 1e-9 * np.abs(positions[:, None] - positions) / len(expected)
    order = np.empty(len(expected), int)
    for index in np.argsort(distances.min(1), kind="stable"):
        order[index] = distances[index].argmin()
        distances[:, order[index]] = np.inf
    return order, np.sqrt(((expected - actual[order]) ** 2).mean(1))


def align_rows(
    actual: Sequence[Array],
    expected: Sequence[Array],
    trials: Sequence[Sequence[Array]],
    axis: int,
    tolerance: Tolerance,
) -> Alignment:
    """Each argument has one array for each output. The arrays agree in their sizes up to and including `axis`."""

    def stack_columns(arrays: Sequence[Array]) -> Array:
        columns = np.concatenate([_to_rows(array, axis) for array in arrays], 2, dtype=np.float64)
        return np.clip(np.nan_to_num(columns), -1e30, 1e30)

    target = stack_columns(expected)
    scales = np.sqrt((target**2).mean((0, 1)))
    scales[scales == 0] = 1
    is_label = np.concatenate([[item.dtype.kind != "f"] * _to_rows(item, axis).shape[2] for item in expected])
    # Neighboring labels are different rows, however large the labels are.
    scales[is_label] = np.minimum(scales[is_label], 1)
    target /= scales

    def match_all(arrays: Sequence[Array]) -> tuple[Array, Array]:
        orders, distances = zip(*map(_match_rows, target, stack_columns(arrays) / scales), strict=True)
        return np.array(orders), np.array(distances)

    (actual_order, _), trial_matches = match_all(actual), list(map(match_all, trials))
    is_unstable = np.zeros(actual_order.shape, bool)
    for _, distances in trial_matches:
        is_unstable |= distances > max(0.02, 4 * tolerance.relative)

    def reorder(arrays: Sequence[Array], order: Array) -> list[Array]:
        results = []
        for array, reference in zip(arrays, expected, strict=True):
            rows = np.take_along_axis(_to_rows(array, axis), order[..., None], 1)
            results.append(np.where(is_unstable[..., None], _to_rows(reference, axis), rows).reshape(reference.shape))
        return results

    def measure_displacement(order: Array) -> float:
        return float(np.abs(order - np.arange(order.shape[1])).mean())

    allowed_displacement = 2 * max((measure_displacement(order) for order, _ in trial_matches), default=0)
    return Alignment(
        reorder(actual, actual_order),
        [reorder(trial, order) for trial, (order, _) in zip(trials, trial_matches, strict=True)],
        float(is_unstable.mean()),
        measure_displacement(actual_order) <= allowed_displacement + 2 / actual_order.shape[1],
    )
