"""The cases that a build is validated on, with the CPU provider's outputs for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import OWN_PYTHON, WorkerError, plain_message, run_worker
from trtstudio.build.sessions import cpu_spec
from trtstudio.build.workspace import Workspace
from trtstudio.errors import BuildError, InputError
from trtstudio.model.weights import list_perturbable_weights
from trtstudio.shapes.profiles import format_shape
from trtstudio.text import listed, size_text
from trtstudio.validation.input_generation import Feed, InputGenerator
from trtstudio.validation.samples import Sample, read_feed
from trtstudio.validation.sensitivity import write_tie_breaking_model
from trtstudio.worker import cases
from trtstudio.worker.protocol import Json

_BOUND_CASES = {"smallest shapes": 0, "largest shapes": 2, "usual shapes": 1}


@dataclass
class ReferenceCase:
    name: str
    candidates: list[Callable[[], Feed]]
    """The feeds that have not been tried."""
    bound_indices: list[int]
    """Which of min, opt and max it runs at."""
    sample: Sample | None = None
    shapes: dict[str, list[int]] | None = None


@dataclass(frozen=True)
class Reference:
    recipe: Recipe
    workspace: Workspace
    cases: list[ReferenceCase]
    load_error: str = ""
    """Why the CPU provider cannot load the model, in which case there are no expected outputs."""

    @property
    def directory(self) -> Path:
        return get_case_directory(self.workspace)

    @property
    def optimal_index(self) -> int:
        return next((index for index, case in enumerate(self.cases) if 1 in case.bound_indices), 0)

    def create_request(self, session: Json, case_indices: Sequence[int]) -> Json:
        model = self.recipe.model
        names = {"inputs": [info.name for info in model.inputs], "outputs": [info.name for info in model.outputs]}
        return names | {"session": session, "directory": str(self.directory), "cases": list(case_indices)}

    def load_array(self, case_index: int, label: str, tensor_index: int) -> Any:
        path = cases.get_array_path(self.directory, case_index, label, tensor_index)
        return np.asarray(np.load(path, mmap_mode="r"))

    def run_on_cpu(self, task: str, request: Json, monitor: Monitor, cwd: Path | None = None) -> Json:
        python = self.recipe.runtime.python if self.recipe.runtime.ort else OWN_PYTHON
        return run_worker(python, task, request, monitor, cwd or self.workspace.cwd)

    def run_trials(
        self, case_indices: Sequence[int], amplitude: float, monitor: Monitor, *, breaks_ties: bool
    ) -> dict[int, int]:
        """Runs the model with its weights and inputs perturbed by `amplitude`. Returns each case's trial count."""
        model, workspace = self.recipe.model, self.workspace
        # Constant folding would use the stored weights, not the perturbed ones.
        session, data_directory = workspace.on_cpu("ORT_DISABLE_ALL"), None
        if breaks_ties:
            write_tie_breaking_model(model, workspace.model_file, path := self.directory / "ties.onnx", amplitude)
            data_directory = model.source.data_folder if model.external_files else None
            session = cpu_spec(path, level="ORT_DISABLE_ALL", data_folder=data_directory)
        float_inputs = [info for info in model.inputs if info.dtype.startswith("float") and info.dims != ()]
        request = self.create_request(session, case_indices) | {
            "amplitude": amplitude,
            "weights": list_perturbable_weights(model, workspace.model_file, self.directory / "small-weights"),
            "perturbed_inputs": [info.name for info in float_inputs if not info.is_mask],
        }
        counts = self.run_on_cpu("validation.run_trials", request, monitor, data_directory)["counts"]
        return dict(zip(case_indices, counts, strict=True))


def get_case_directory(workspace: Workspace) -> Path:
    return workspace.subfolder("cases")


def require_host_memory(recipe: Recipe) -> None:
    import psutil

    needed, available = recipe.shapes.peak_bytes, psutil.virtual_memory().total
    if needed > available:
        raise InputError(
            f"At the max shapes, running {recipe.model.name} on the CPU needs {size_text(needed)} of memory, "
            f"and this machine has {size_text(available)}. Its largest tensor is {recipe.shapes.largest_tensor[0]!r}.",
            "Lower the max shapes with --shape, or build on a machine with more memory.",
        )


def _plan_cases(recipe: Recipe) -> list[ReferenceCase]:
    solution, samples = recipe.shapes, recipe.samples
    has_profile = bool(recipe.profiles) or not solution.ranged_inputs
    planned: dict[str, ReferenceCase] = {}
    if has_profile or not samples:
        generator = InputGenerator(recipe.model, solution)
        for name, bound_index in _BOUND_CASES.items():
            case = ReferenceCase(name, generator.list_candidates(bound_index, samples[0] if samples else None), [])
            planned.setdefault(str(generator.get_shapes(bound_index)), case).bound_indices.append(bound_index)
    # An INT8 calibration batch may lie outside the ranges.
    runnable = [sample for sample in samples if not has_profile or solution.contains(sample.shapes)]
    generated = list(planned.values())
    if len(generated) == 1:
        generated = [] if runnable else [replace(generated[0], name="seeded inputs")]
    return generated + [
        ReferenceCase(sample.files.path.name, [partial(read_feed, sample, recipe.model)], [], sample)
        for sample in runnable
    ]


def compute_reference(
    recipe: Recipe, workspace: Workspace, monitor: Monitor, *, runs_model: bool = True, skips_maximum: bool = False
) -> Reference:
    """Writes each case's inputs and, with `runs_model`, its expected outputs."""
    if not skips_maximum:
        require_host_memory(recipe)
    planned = [case for case in _plan_cases(recipe) if not (skips_maximum and case.bound_indices == [2])]
    reference = Reference(recipe, workspace, planned)
    pending = dict(enumerate(reference.cases))
    while pending:
        for case_index, case in pending.items():
            monitor.check()
            feed = case.candidates.pop(0)()
            case.shapes = {name: list(array.shape) for name, array in feed.items()}
            cases.save_arrays(reference.directory, case_index, "input", feed.values())
        if not runs_model:
            break
        try:
            request = reference.create_request(workspace.on_cpu(), list(pending))
            results = reference.run_on_cpu("validation.run_reference", request, monitor)["results"]
        except WorkerError as error:
            if error.kind != "load":
                raise
            reference = replace(reference, load_error=error.cause)
            break
        for (case_index, case), result in zip(list(pending.items()), results, strict=True):
            if result["error"] and not case.candidates:
                raise _create_run_error(case, result["error"])
            if not (case.candidates and (result["error"] or result["has_nan"])):
                del pending[case_index]
    cases.announce_cases(reference.directory, len(reference.cases))
    return reference


def _create_run_error(case: ReferenceCase, message: str) -> InputError | BuildError:
    if case.sample:
        cause = f"The model itself fails on the CPU with {case.sample.files.path}: {plain_message(message)}"
        return InputError(cause, "Correct that sample, or leave it out.")
    shapes = listed(f"{name} {format_shape(tuple(shape))}" for name, shape in (case.shapes or {}).items())
    return BuildError(
        f"The model itself fails on the CPU with the {case.name} ({shapes}): {plain_message(message)}",
        "Set ranges that it supports with --shape, give real data with --inputs, or pass --no-proof.",
    )
