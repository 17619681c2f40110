"""Compares an engine's saved outputs with the reference, and states the result."""

from dataclasses import replace

import numpy as np

from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError
from trtstudio.build.reference import Reference
from trtstudio.cache.manifest import Case, Proof
from trtstudio.validation.comparison import Comparison, compare_output, compare_unordered, measure_error
from trtstudio.validation.sensitivity import OutputSensitivity
from trtstudio.validation.tolerances import OUTLIER_TOLERANCE, VALIDATION_REVISION, Tolerance

Comparisons = dict[tuple[int, int], Comparison]
"""By case index and output index."""
_MAX_RECORDED_CASES = 100
_REORDERING_ERROR = 0.05


def compare_with_reference(reference: Reference, tolerance: Tolerance, monitor: Monitor) -> tuple[Proof, bool]:
    """Returns the proof, and whether it failed only by the user's tolerance."""
    names = [info.name for info in reference.recipe.model.outputs]
    comparisons = _compare_outputs(reference, tolerance, monitor)
    failures = {key: item.detail for key, item in comparisons.items() if item.outcome == "failed"}
    is_within_default_limits = not failures
    for key, item in comparisons.items() if tolerance.explicit is not None else ():
        if item.outcome == "passed" and float(item.error) > (tolerance.explicit or 0):
            failures[key] = f"differs from the CPU's by {item.error:.3g}, over the tolerance of {tolerance.explicit:g}"
    cases = [Case(case.name, case.shapes or {}, {}) for case in reference.cases]
    for (case_index, output_index), item in comparisons.items():
        if item.outcome != "inconclusive":
            cases[case_index].errors[names[output_index]] = item.error
    passed = [item for item in comparisons.values() if item.outcome == "passed"]
    default_tolerance = max((item.outlier_tolerance for item in passed), default=OUTLIER_TOLERANCE)
    proof = Proof(
        "proven",
        tolerance=default_tolerance if tolerance.explicit is None else tolerance.explicit,
        inputs=[sample.digest for sample in reference.recipe.samples],
        cases=sorted(cases, key=lambda case: -case.worst_error)[:_MAX_RECORDED_CASES]
        if len(cases) > _MAX_RECORDED_CASES
        else cases,
        revision=VALIDATION_REVISION,
        is_tolerance_explicit=tolerance.explicit is not None,
    )
    if failures:
        (case_index, output_index), detail = next(iter(failures.items()))
        reason = f"output {names[output_index]!r} {detail} ({cases[case_index].name})"
        return replace(proof, status="failed", reason=reason), is_within_default_limits
    if reference.load_error:
        reason = f"The CPU provider cannot load the model, so it has no reference. {reference.load_error}"
    else:
        reason = _describe_uncompared_outputs(reference, comparisons, names)
    return (replace(proof, status="ran", reason=reason) if reason else proof), False


def _compare_outputs(reference: Reference, tolerance: Tolerance, monitor: Monitor) -> Comparisons:
    model, comparisons = reference.recipe.model, {}
    for key in np.ndindex(len(reference.cases), len(model.outputs)):
        monitor.check()
        actual = reference.load_array(key[0], "actual", key[1])
        if not reference.load_error:
            comparisons[key] = compare_output(actual, reference.load_array(key[0], "expected", key[1]), tolerance)
        elif actual.dtype.kind == "f" and np.isnan(actual).any():
            comparisons[key] = Comparison("failed", "holds NaN", detail="holds NaN")
    # The noise floor takes several more runs on the CPU, so it is measured only where it can change the outcome.
    doubtful = [key for key, item in comparisons.items() if item.outcome == "failed"]
    if not doubtful or reference.load_error:
        return comparisons
    monitor.phase("Measuring the model's sensitivity to rounding")
    sensitivity, case_indices = OutputSensitivity(model), sorted({case_index for case_index, _ in doubtful})
    try:
        breaks_ties = bool(sensitivity.ranked_outputs)
        trial_counts = reference.run_trials(case_indices, tolerance.perturbation, monitor, breaks_ties=breaks_ties)
    except WorkerError as error:
        cause = f"The outputs differ from the CPU's, and the model's noise floor could not be measured: {error.cause}"
        raise type(error)(error.kind, cause, error.details, error.error_lines, error.remedy) from None
    for case_index, output_index in doubtful:
        monitor.check()
        name = model.outputs[output_index].name
        labels = ["actual", "expected", *(f"trial{index}" for index in range(trial_counts[case_index]))]
        actual, expected, *trials = (reference.load_array(case_index, label, output_index) for label in labels)
        comparison = compare_output(actual, expected, tolerance, trials, sensitivity.get_variation(name))
        if comparison.outcome != "passed" and name in sensitivity.ranked_outputs:
            errors = [measure_error(trial, expected, tolerance) for trial in trials]
            is_reordered = any(isinstance(error, str) or error > _REORDERING_ERROR for error in errors)
            if is_reordered or name in sensitivity.unordered_outputs:
                unordered = compare_unordered(actual, expected, tolerance, trials)
                comparison = comparison if unordered.outcome == "failed" else unordered
        comparisons[case_index, output_index] = comparison
    return comparisons


def _describe_uncompared_outputs(reference: Reference, comparisons: Comparisons, names: list[str]) -> str:
    case_indices, reasons, trivial_count = range(len(reference.cases)), [], 0
    for output_index, name in enumerate(names):
        items = [comparisons[case_index, output_index] for case_index in case_indices]
        conclusive = [index for index, item in enumerate(items) if item.outcome == "passed"]
        if not conclusive:
            reasons.append(f"Output {name!r} was not compared: it {items[-1].detail}.")
        elif not reference.recipe.samples:
            arrays = [reference.load_array(case_index, "expected", output_index) for case_index in conclusive]
            trivial_count += all(array.dtype.kind != "U" and not np.nan_to_num(array).any() for array in arrays)
            if not any(array.size for array in arrays):
                reasons.append(f"Output {name!r} was not compared: it is empty on seeded inputs. Give --inputs.")
    if trivial_count == len(names) and not reasons:
        return "The outputs were not compared: all are zero or NaN on seeded inputs. Give --inputs."
    return " ".join([*reasons, "The other outputs match the CPU's."] if 0 < len(reasons) < len(names) else reasons)
