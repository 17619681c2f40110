"""Validates a build: a fresh process loads it, and its outputs are compared with the CPU provider's."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError, run_worker
from trtstudio.build.workspace import Workspace
from trtstudio.cache.manifest import Proof
from trtstudio.errors import BuildError
from trtstudio.text import listed, version_tuple
from trtstudio.validation.samples import NUMPY_TYPES
from trtstudio.validation.tolerances import VALIDATION_REVISION, get_tolerance
from trtstudio.worker.protocol import Json

if TYPE_CHECKING:
    from trtstudio.build.reference import Reference


class OutputMismatchError(BuildError):
    """The engine runs, and its outputs are not the model's."""

    def __init__(self, proof: Proof, remedy: str = "", is_within_default_limits: bool = False) -> None:
        super().__init__(f"The engine failed its proof: {proof.reason}.", remedy)
        self.proof = proof
        self.is_within_default_limits = is_within_default_limits
        # A cluster worker's error is pickled, and unpickling calls the class with `args`.
        self.args = proof, remedy, is_within_default_limits


def get_skip_reason(recipe: Recipe) -> str:
    """Returns why the build cannot be validated here; empty if it can."""
    if recipe.target == "rtx":
        state, gpu = recipe.runtime.runs_rtx, recipe.runtime.gpu(recipe.settings)
        if not state.available:
            return f"{state.problem} {state.remedy}"
        if not gpu or recipe.settings.wanted_sm not in (None, gpu.sm):
            return f"The engine is for sm{recipe.settings.wanted_sm}, and this machine's GPU is not."
    return _describe_unsupported_input(recipe) or ("" if recipe.settings.prove else "The proof was turned off.")


def _describe_unsupported_input(recipe: Recipe) -> str:
    for info in recipe.model.inputs:
        if info.dtype not in NUMPY_TYPES:
            return f"Input {info.name!r} is {info.dtype}, for which no test values can be made."
    return ""


def needs_validation(recipe: Recipe, proof: Proof) -> bool:
    """Whether `proof`, from an existing build, shows less than `recipe` asks for."""
    if get_skip_reason(recipe):
        return False
    tolerance = recipe.settings.tolerance
    return (
        recipe.job.is_check
        or proof.status == "not-run"
        or proof.revision < VALIDATION_REVISION
        or (proof.is_tolerance_explicit and (tolerance is None or tolerance < proof.tolerance))
        or (tolerance is not None and proof.worst_error > tolerance)
        or not {sample.digest for sample in recipe.samples} <= set(proof.inputs)
    )


@dataclass(frozen=True)
class Validator:
    recipe: Recipe
    workspace: Workspace
    monitor: Monitor
    """It stops the build as soon as the reference fails."""
    reference: "Future[Reference] | None" = None
    case_directory: Path | None = None

    def validate(self, session: Json, cwd: Path) -> Proof:
        """Raises WorkerError if the build does not load or run, and OutputMismatchError if its outputs are wrong.

        A check returns a failed proof instead, so that it is recorded with the build.
        """
        recipe, reason = self.recipe, get_skip_reason(self.recipe)
        if reason and recipe.target == "rtx":
            return Proof("not-run", reason)
        self.monitor.phase("Loading the build" if reason else "Proving")
        if reason or not self.reference:
            request = {"session": session, "directory": "", "cases": []}
            run_worker(recipe.runtime.python, "validation.run_engine", request, self.monitor, cwd)
            return Proof("not-run", reason)
        from trtstudio.build.verdict import compare_with_reference

        reference = self.reference.result()
        request = reference.create_request(session, range(len(reference.cases)))
        try:
            run_worker(recipe.runtime.python, "validation.run_engine", request, self.monitor, cwd)
        except WorkerError as error:
            error.remedy = _get_shape_input_remedy(recipe) or error.remedy
            raise
        tolerance = get_tolerance(recipe.settings, recipe.model)
        proof, is_within_default_limits = compare_with_reference(reference, tolerance, self.monitor)
        if proof.status != "failed" or recipe.job.is_check:
            return proof
        remedies = {
            "use higher precision (`trtstudio check` finds where FP16 overflows)": tolerance.precision != "fp32",
            "prove it on real data with --inputs": not recipe.samples,
            "set --tolerance if that error is acceptable": proof.worst_error > 0,
            "keep the operator at fault off TensorRT": True,
        }
        remedy = ", or ".join(text for text, applies in remedies.items() if applies)
        raise OutputMismatchError(
            proof, _get_shape_input_remedy(recipe) or f"You can {remedy}.", is_within_default_limits
        )


def _get_shape_input_remedy(recipe: Recipe) -> str:
    """Not a refusal before the build, because the node that reads a shape input may run on the CPU."""
    names = recipe.shapes.shape_inputs
    if not names or recipe.target != "tensorrt" or version_tuple(recipe.versions.ort) >= (1, 18):
        return ""
    return (
        f"The values of {listed(names)} decide a shape, and such engines are known to fail on ONNX Runtime 1.17. "
        "Export the model with constants in their place, or try a newer runtime."
    )


@contextmanager
def start_validation(recipe: Recipe, workspace: Workspace, monitor: Monitor) -> Iterator[Validator]:
    """Computes the reference on the CPU while the caller builds, or first if only a run can confirm the ranges."""
    must_confirm = recipe.settings.prove and not recipe.shapes.is_confirmed
    # Without explicit profiles the provider learns its ranges by being run, so it needs the inputs in any case.
    is_unused = get_skip_reason(recipe) and not must_confirm and not recipe.uses_provider
    if is_unused or _describe_unsupported_input(recipe):
        yield Validator(recipe, workspace, monitor)
        return
    from trtstudio.build.reference import compute_reference, get_case_directory, require_host_memory

    require_host_memory(recipe)
    background = Monitor(log=monitor.log, guards=(monitor.check,))
    with ThreadPoolExecutor(1) as pool:
        reference = pool.submit(compute_reference, recipe, workspace, background, runs_model=recipe.settings.prove)
        try:
            if must_confirm:
                monitor.phase("Confirming the shape ranges on the CPU")
                reference.result()
            guarded = monitor.guarded(lambda: reference.done() and reference.result())
            yield Validator(recipe, workspace, guarded, reference, get_case_directory(workspace))
        finally:
            background.cancelled.set()
