"""Checks shape ranges against the model's inputs and the provider's syntax."""

from collections.abc import Iterator

from trtstudio.errors import InputError
from trtstudio.model.reader import Model
from trtstudio.options.findings import Finding, Fix, Situation
from trtstudio.options.settings import Settings, profile_keys
from trtstudio.shapes.profiles import is_valid_profile_name
from trtstudio.shapes.solution import ShapeProblem, ShapeSolution
from trtstudio.shapes.solution_cache import get_shape_solution
from trtstudio.text import closest, listed, size_text

_LARGEST_GPU_BYTES = {"rtx": 96 * 2**30, "tensorrt": 288 * 2**30}


def shape_findings(situation: Situation) -> Iterator[Finding]:
    settings, model, target = situation.settings, situation.model, situation.target
    keys = profile_keys(target)
    try:
        given = settings.given_profiles(target)
    except InputError as error:
        yield Finding("error", keys[0], str(error), Fix.setting("Clear all three", dict.fromkeys(keys)))
        return
    if target == "tensorrt" and any(len(ranges) > 1 for ranges in given.values()):
        yield Finding("warning", keys[0], "ONNX Runtime builds every profile, and only ever uses the first.")
    if model is None:
        return
    input_names = {info.name for info in model.inputs}
    yield from (_describe_unknown_input(name, model, situation) for name in given if name not in input_names)
    solution = get_shape_solution(model, given, situation.samples)
    has_profiles = bool(given) or not settings.verbatim
    for problem in solution.problems:
        if has_profiles or problem.kind == "sample":
            yield _describe_problem(problem, settings)
    if has_profiles and not solution.problems:
        yield from _check_memory(solution, situation)
    yield from _check_provider_syntax(solution, situation) if has_profiles else ()


def _create_reset_fix(name: str) -> Fix:
    return Fix("Reset", lambda settings: settings.with_shapes({name: None}))


def _describe_problem(problem: ShapeProblem, settings: Settings) -> Finding:
    if problem.kind == "sample_out_of_range" and settings.precision == "int8":
        return Finding("note", "shapes", f"{problem.message} Until then it is used only for calibration.")
    if problem.kind == "sample":
        return Finding("error", "inputs", problem.message)
    fix = _create_reset_fix(problem.input_name) if problem.input_name in settings.shapes else None
    return Finding("error", "shapes", problem.message, fix)


def _describe_unknown_input(name: str, model: Model, situation: Situation) -> Finding:
    names = [info.name for info in model.inputs]
    guess = closest(name, names)
    if situation.settings.verbatim and not guess and any(name in node.output for node in model.skeleton.graph.node):
        message = (
            f"{name!r} is a tensor inside the model. Each engine that does not take every tensor named in the "
            "profiles is rebuilt at every start."
        )
        return Finding("warning", "shapes", message)
    remedy = f"Did you mean {guess!r}?" if guess else f"Its inputs are {listed(names)}."
    fix = _create_reset_fix(name)
    if guess and name in situation.settings.shapes:
        fix = Fix(f"Use {guess}", lambda old: old.with_shapes({name: None, guess: old.shapes[name]}))
    return Finding("error", "shapes", f"The model has no input {name!r}. {remedy}", fix)


def _check_memory(solution: ShapeSolution, situation: Situation) -> Iterator[Finding]:
    (name, byte_count), capacity = solution.largest_tensor, situation.gpu_memory_bytes
    limit = capacity or _LARGEST_GPU_BYTES[situation.target]
    # A lower precision can halve the tensor.
    is_reduced = situation.settings.precision or situation.settings["trt_fp16_enable"]
    if byte_count > (2 * limit if is_reduced else limit):
        owner = "the GPU has" if capacity else "the largest GPU for this target has"
        message = (
            f"At the max shapes, tensor {name!r} needs {size_text(byte_count)} of memory, and {owner} "
            f"{size_text(limit)}. Lower the max shapes."
        )
        yield Finding("error", "shapes", message)


def _check_provider_syntax(solution: ShapeSolution, situation: Situation) -> Iterator[Finding]:
    settings = situation.settings
    for name in solution.ranged_inputs if situation.target == "tensorrt" and not settings.refittable else ():
        if not is_valid_profile_name(name):
            message = f"The provider's profile syntax cannot hold the name {name!r}. " + (
                "Leave the shapes unset, or rename the input."
                if settings.verbatim
                else "The range is set by running the smallest and largest shapes, so opt will equal max."
            )
            yield Finding("error" if settings.verbatim else "note", "shapes", message)
