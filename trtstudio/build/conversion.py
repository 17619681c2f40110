"""Converts a copy of the graph: to a precision for which the builder has no flag, or to 32-bit inputs."""

from dataclasses import replace
from pathlib import Path

from trtstudio.build.draft import copy_model
from trtstudio.build.job import Recipe
from trtstudio.build.process import OWN_PYTHON, WorkerError, run_worker
from trtstudio.build.validator import Validator
from trtstudio.build.workspace import Workspace
from trtstudio.errors import BuildError
from trtstudio.model.reader import open_model
from trtstudio.validation.samples import read_feed
from trtstudio.worker.protocol import Json


def converted(validator: Validator) -> Validator:
    """The same proof, against the original's answers, for a build of the copy."""
    recipe, workspace, model = validator.recipe, validator.workspace, validator.recipe.model
    if not recipe.conversion:
        return validator
    validator.monitor.phase(f"Converting a copy to {recipe.conversion}")
    # The tools write beside their input, so they get a copy.
    copy = workspace.folder / copy_model(recipe, workspace.folder)
    try:
        if recipe.converted_precision:
            copy = _in_lower_precision(validator, copy)
        if types := recipe.settings.narrowed_inputs(model):
            request = {"model": str(copy), "types": types}
            run_worker(OWN_PYTHON, "convert.input_types", request, validator.monitor, copy.parent)
    except WorkerError as error:
        remedy = "Build it without that, or convert the model where it is exported."
        raise BuildError(f"{model.name} could not be converted to {recipe.conversion}: {error.cause}", remedy) from None
    lower = open_model(replace(model.source, content=copy, data_folder=copy.parent))
    converted_recipe = replace(recipe, model=lower, original_model=model)
    return replace(validator, recipe=converted_recipe, workspace=Workspace.prepare(lower, workspace.folder))


def _in_lower_precision(validator: Validator, original: Path) -> Path:
    recipe, precision = validator.recipe, validator.recipe.converted_precision
    lower = validator.workspace.subfolder("converted") / original.name
    request = {
        "model": str(original),
        "converted": str(lower),
        "external": bool(recipe.model.external_files),
        "opset": recipe.model.opsets.get("ai.onnx", 0),
        # The tools' temporary copies of the model must not outlive a killed worker.
        "temporary_directory": str(validator.workspace.subfolder("temporary")),
    }
    if precision == "int8":
        request |= _save_calibration_feeds(recipe, validator.workspace.subfolder("calibration"))
    run_worker(OWN_PYTHON, f"convert.{precision}", request, validator.monitor, lower.parent)
    return lower


def _save_calibration_feeds(recipe: Recipe, directory: Path) -> Json:
    from trtstudio.worker.cases import save_arrays

    for index, sample in enumerate(recipe.samples):
        save_arrays(directory, index, "input", read_feed(sample, recipe.model).values())
    names = [info.name for info in recipe.model.inputs]
    return {"directory": str(directory), "sample_count": len(recipe.samples), "inputs": names}
