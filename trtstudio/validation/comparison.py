"""Compares one output of an engine with the CPU's: as a whole, and each index of each axis on its own scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from trtstudio.validation.tolerances import OUTLIER_TOLERANCE, Tolerance

Array = np.ndarray[Any, Any]
Variation = Literal["random", "ranked"] | None
"""Why two right engines can differ entirely."""
_NOISE_FACTOR = 2
_MAX_RELATIVE_NOISE = 0.35
"""Above this, a wrong engine would pass."""
_MAX_RELATIVE_LIMIT = 0.6
_MIN_COUNT_FOR_OUTLIER = 32
_MASK_MAGNITUDE = 1e4


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["passed", "failed", "inconclusive"]
    error: float | str
    """The largest difference over the largest expected value; for integers, the share that differ; or what is wrong."""
    limit_ratio: float = 0
    """The worst RMS error as a share of its limit."""
    detail: str = ""
    """Completes a sentence that starts with the output's name."""
    outlier_tolerance: float = OUTLIER_TOLERANCE


def _fail(detail: str) -> Comparison:
    return Comparison("failed", detail, math.inf, detail)


def compare_output(
    actual: Array, expected: Array, tolerance: Tolerance, trials: Sequence[Array] = (), variation: Variation = None
) -> Comparison:
    """`trials` are the CPU's outputs with perturbed weights and inputs. Their spread is the noise floor."""
    if actual.dtype.kind == "f" and not np.isnan(expected).any() and np.isnan(actual).any():
        return _fail("holds NaN")
    stable_trials = [trial for trial in trials if trial.shape == expected.shape]
    if actual.shape != expected.shape:
        if len(stable_trials) < len(trials):
            return Comparison("inconclusive", 0.0, detail="changes its shape under rounding")
        return _fail(f"has shape {list(actual.shape)} where the CPU gives {list(expected.shape)}")
    if np.array_equal(actual, expected):
        return Comparison("passed", 0.0)
    # 8-bit integers are quantized magnitudes. Wider ones are labels or indices.
    if expected.dtype.kind == "f" or expected.dtype in (np.int8, np.uint8):
        comparison = _compare_magnitudes(actual, expected, tolerance, stable_trials, variation)
    else:
        comparison = _compare_labels(actual, expected, tolerance, stable_trials)
    if comparison.outcome == "failed" and trials and not stable_trials:
        return Comparison("inconclusive", comparison.error, detail="changes its shape under rounding")
    return comparison


def compare_unordered(actual: Array, expected: Array, tolerance: Tolerance, trials: Sequence[Array]) -> Comparison:
    """Returns the best comparison after sorting along one axis."""
    comparisons = [
        compare_output(
            np.sort(actual, axis),
            np.sort(expected, axis),
            tolerance,
            [np.sort(trial, axis) for trial in trials if trial.ndim == expected.ndim],
            "ranked",
        )
        for axis in range(min(actual.ndim, expected.ndim))
    ]
    return min(
        comparisons or [compare_output(actual, expected, tolerance, trials, "ranked")],
        key=lambda item: (("passed", "inconclusive", "failed").index(item.outcome), item.limit_ratio),
    )


def measure_error(actual: Array, expected: Array, tolerance: Tolerance) -> float | str:
    return compare_output(actual, expected, tolerance).error


def _compare_labels(actual: Array, expected: Array, tolerance: Tolerance, trials: Sequence[Array]) -> Comparison:
    differs, is_unstable = actual != expected, np.zeros(expected.shape, bool)
    for trial in trials:
        is_unstable |= trial != expected
    error, unstable_share = float(np.mean(differs)), float(np.mean(is_unstable))
    limit = tolerance.relative + unstable_share / 4
    ratio = float(np.mean(differs & ~is_unstable)) / limit
    if ratio > 1:
        return Comparison("failed", error, ratio, f"differs from the CPU's in {error:.1%} of its values")
    if unstable_share > 0.5:
        return Comparison("inconclusive", error, ratio, "changes under rounding, as ties and random values do")
    return Comparison("passed", error, ratio, outlier_tolerance=max(OUTLIER_TOLERANCE, error))


def _find_masked(expected: Array) -> Array:
    """Masked positions hold infinity or one huge negative value, and would hide every real difference."""
    is_masked: Array = ~(np.abs(expected) < np.finfo(np.float32).max / 2)
    if (lowest := expected.min(where=~is_masked, initial=0)) <= -_MASK_MAGNITUDE:
        is_lowest = expected <= 0.99 * lowest
        if 0 < np.abs(expected).max(where=~(is_masked | is_lowest), initial=0) < -lowest / 100:
            return is_masked | is_lowest  # type: ignore[no-any-return]
    return is_masked


def _compare_magnitudes(
    actual: Array, expected: Array, tolerance: Tolerance, trials: Sequence[Array], variation: Variation
) -> Comparison:
    is_integer, dtype = expected.dtype.kind != "f", np.promote_types(expected.dtype, np.float32)
    actual, expected = (np.atleast_1d(np.asarray(array, dtype)) for array in (actual, expected))
    if (is_masked := _find_masked(expected)).any():
        if (np.isnan(actual) != np.isnan(expected)).any():
            return _fail("holds NaN at other positions than the CPU's")
        if (actual[is_masked] * np.sign(expected[is_masked]) < 0.99 * _MASK_MAGNITUDE).any():
            return _fail("is small where the CPU's is infinite or masked")
        actual, expected = np.where(is_masked, 0, actual), np.where(is_masked, 0, expected)
    if not np.isfinite(actual).all():
        return _fail("overflows to infinity")
    peak = float(np.abs(expected).max()) or 1

    def square_difference(array: Array) -> Array:
        with np.errstate(all="ignore"):
            difference = np.subtract(array, expected, dtype=dtype)
            difference /= peak
            difference[is_masked] = 0
            return np.asarray(np.fmin(np.square(difference, out=difference), 1e30, out=difference))

    noise, noise_peak = np.zeros_like(expected), 0.0
    for trial in trials:
        deviations = square_difference(trial)
        # A trial that leaves the model's domain says nothing about rounding.
        deviations[deviations >= 1e30] = 0
        noise += deviations
        noise_peak = max(noise_peak, math.sqrt(deviations.max()))
    noise /= max(len(trials), 1)
    resolution = 1 / peak if is_integer else tolerance.resolution * min(1 / peak, 1)
    squares = _Squares(square_difference(actual), square_difference(np.zeros_like(expected)), noise)
    comparison = _apply_limits(squares, tolerance, resolution, noise_peak, len(trials), variation)
    return replace(comparison, outlier_tolerance=max(OUTLIER_TOLERANCE, _NOISE_FACTOR * noise_peak))


@dataclass(frozen=True)
class _Squares:
    """Elementwise, in units of the largest expected value."""

    error: Array
    signal: Array
    noise: Array


def _apply_limits(
    squares: _Squares,
    tolerance: Tolerance,
    resolution: float,
    noise_peak: float,
    trial_count: int,
    variation: Variation,
) -> Comparison:
    shape, error = squares.error.shape, math.sqrt(squares.error.max())
    outlier_limit = max(OUTLIER_TOLERANCE, _NOISE_FACTOR * noise_peak, tolerance.explicit or 0, resolution)
    worst = (0.0, "")
    for axis in (None, *(axis for axis, size in enumerate(shape) if size > 1 and variation != "random")):
        others = tuple(other for other in range(len(shape)) if other != axis)
        count = math.prod(shape[other] for other in others)
        signal, noise = (
            np.sqrt(np.atleast_1d(array.sum(others, np.float64)) / count) for array in (squares.signal, squares.noise)
        )
        # Few values estimate the noise poorly.
        noise_limit = _NOISE_FACTOR * (1 + 24 / (count * max(trial_count, 1))) * noise
        if axis is None:
            is_noise_dominated = noise[0] > _MAX_RELATIVE_NOISE * signal[0] > 0
            if is_noise_dominated and variation:
                reason = "depends on random values" if variation == "random" else "is reordered by rounding or ties"
                return Comparison("inconclusive", error, detail=reason)
            limit = np.minimum(tolerance.relative * signal + noise_limit, _MAX_RELATIVE_LIMIT * signal)
            limit = np.maximum(limit, tolerance.relative * signal) if signal[0] else noise_limit
            allowance: Any = 0
        else:
            limit = max(min(4 * tolerance.relative, 0.3), tolerance.relative) * signal + noise_limit
            # A value that a ReLU holds at zero shows no noise, so it gets that of the quietest other values.
            quiet_noise = np.quantile(noise[noise > 0], 0.1, method="lower") if noise.any() else 0
            allowance = 0.25 * np.sqrt(squares.signal.max(others)) + 3 * _NOISE_FACTOR * quiet_noise
        largest = np.sqrt(np.atleast_1d(squares.error.max(others)), dtype=np.float64)
        kept = np.maximum(largest - (outlier_limit if count >= _MIN_COUNT_FOR_OUTLIER else allowance), 0)
        totals = np.atleast_1d(squares.error.sum(others, np.float64))
        errors = np.sqrt((np.maximum(totals - largest**2, 0) + kept**2) / count)
        index = int((ratios := errors / (limit + resolution)).argmax())
        if (ratio := float(ratios[index])) > worst[0]:
            location = "" if axis is None else f" at index {index} of axis {axis}"
            scale = float(signal[index]) or 1
            measured, allowed = math.sqrt(totals[index] / count) / scale, (limit[index] + resolution) / scale
            figures = f"{measured:.2g}, over the limit of {allowed:.2g}"
            worst = ratio, f"has a relative RMS error{location} of {figures} for {tolerance.precision}"
    if worst[0] > 1:
        return Comparison("failed", error, *worst)
    if is_noise_dominated:
        return Comparison("inconclusive", error, detail=f"is too sensitive to rounding in {tolerance.precision}")
    if error > outlier_limit:
        detail = f"has a value that is off by {error:.2g} of the largest, over the limit of {outlier_limit:.2g}"
        return Comparison("failed", error, error / outlier_limit, detail)
    return Comparison("passed", error, worst[0])
