"""Makes a build with TensorRT-RTX's builder, or a refittable one with TensorRT's, and wraps it as a context model."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from trtstudio.build import refit
from trtstudio.build.draft import Draft, copy_model, load_spec, model_copy
from trtstudio.build.engine_files import require_complete_engines
from trtstudio.build.job import PLUGINS, Recipe
from trtstudio.build.process import WorkerError, run_worker
from trtstudio.build.tensorrt import plugin_options
from trtstudio.build.timing import shared_timing_cache
from trtstudio.build.validator import OutputMismatchError, Validator
from trtstudio.cache.context import PROVIDER_NAMES, shell_for, write_context
from trtstudio.errors import BuildError
from trtstudio.options.table import Value
from trtstudio.text import listed, size_text
from trtstudio.worker.protocol import Json

_COMPATIBILITY_BYTES = 64
_ZERO_POINT_REASON = re.compile(r"zero[ -]point|shiftIsAllZeros|symmetric quantization", re.IGNORECASE)
_TITLES = {"rtx": "TensorRT-RTX", "tensorrt": "TensorRT"}


def make(validator: Validator, folder: Path) -> Draft:
    recipe, workspace = validator.recipe, validator.workspace
    engine = (workspace.folder if recipe.settings.embeds else folder) / recipe.direct_engine_name
    request: Json = {
        "library": "tensorrt_rtx" if recipe.target == "rtx" else "tensorrt",
        "model": str(workspace.model_file),
        "data_anchor": str(workspace.data_anchor),
        "engine": str(engine),
        "options": recipe.settings.options,
        "plugins": list(map(str, recipe.option_files(PLUGINS))),
    }
    notes = []
    if recipe.settings.refittable:
        request["device"] = recipe.settings["device_id"]
        weights = refit.list_weights(recipe, folder)
        if donor := recipe.job.donor or refit.find_donor(recipe, weights.structure):
            try:
                refit.refit_engine(validator, donor, weights, request)
                return _finish(
                    validator, folder, engine, [f"Its engine is that of {donor.name}, refitted with the new weights."]
                )
            except (WorkerError, OutputMismatchError) as error:
                if recipe.job.donor:
                    raise BuildError(f"The refit failed. {error.cause}", "Compile the model instead.") from None
                notes = [f"A refit of {donor.name} failed, so the engine was built afresh. {error.cause}"]
    _build(validator, request)
    return _finish(validator, folder, engine, notes)


def _build(validator: Validator, request: Json) -> None:
    recipe, workspace, profiles = validator.recipe, validator.workspace, validator.recipe.profiles
    count, is_rtx = max(map(len, profiles.values()), default=0), recipe.target == "rtx"
    validator.monitor.phase(f"Starting {_TITLES[recipe.target]}")
    # TensorRT-RTX times no kernels while it builds.
    with contextlib.nullcontext() if is_rtx else shared_timing_cache(recipe, workspace.subfolder("timing")) as timing:
        request = request | {
            "sm": recipe.settings.wanted_sm if is_rtx else None,
            "refittable": recipe.settings.refittable,
            "timing": timing and str(timing),
            "profiles": [{name: ranges[at].shapes for name, ranges in profiles.items()} for at in range(count)],
        }
        try:
            run_worker(recipe.runtime.python, "builder.build", request, validator.monitor, workspace.folder)
        except WorkerError as error:
            raise (error if error.kind == "died" else _explain(error, recipe)) from None


def _finish(validator: Validator, folder: Path, engine: Path, notes: list[str]) -> Draft:
    recipe, settings = validator.recipe, validator.recipe.settings
    require_complete_engines([engine])
    shell = shell_for(
        recipe.model, recipe.target, recipe.arch, weights_from=model_copy(recipe).name * recipe.is_stripped
    )
    options: dict[str, Value] = {
        key: settings[key] for key in ["nv_weight_streaming_budget"] if key in settings.options
    }
    if recipe.target == "rtx":
        with engine.open("rb") as file:
            compatibility = file.read(_COMPATIBILITY_BYTES).hex()
        shell.metadata_props.add(key=f"ep_compatibility_info.{PROVIDER_NAMES['rtx']}", value=compatibility)
    options |= plugin_options(recipe)
    if recipe.is_stripped:
        size, weights = size_text(engine.stat().st_size), size_text(recipe.model.weight_bytes)
        notes = [*notes, f"The engine is {size}, and needs the model's {weights} of weights at every load."]
        where = copy_model(recipe, folder).parent.name
        options |= {"trt_weight_stripped_engine_enable": True, "trt_onnx_model_folder_path": where}
    write_context(folder / recipe.context_name, shell, engine, embed=settings.embeds)
    draft = Draft("context", recipe.context_name, options, {"TensorRT engines": 1}, notes=notes)
    return replace(
        draft, proof=validator.validate(load_spec(recipe, draft, folder), validator.workspace.subfolder("elsewhere"))
    )


def _explain(error: WorkerError, recipe: Recipe) -> BuildError:
    name, title = recipe.model.name, _TITLES[recipe.target]
    if error.kind == "parser":
        problems = {node["operator"]: _parser_problem(node) for node in reversed(error.details["nodes"])}
        if any(_ZERO_POINT_REASON.search(node["reason"]) for node in error.details["nodes"]):
            remedy = "Quantize it symmetrically, with zero points of 0, or use the float model."
        else:
            remedy = "Replace that in the export, or use the tensorrt target without refitting, which splits the model."
        return BuildError(f"{title} cannot take {name}: {listed(reversed(problems.values()), 4)}.", remedy)
    if error.kind == "OSError":
        return BuildError(f"The engine could not be saved: {error.cause}", "Free some space, or choose another disk.")
    said = error.error_lines[0][:400].rstrip(".") + "." if error.error_lines else error.cause
    remedy = "Check that the model supports every shape in its ranges; the log has the builder's own account."
    return BuildError(f"{title} could not build {name}: {said}", remedy)


def parser_reason(text: str) -> str:
    """Without the C++ assertion around it."""
    reason = " ".join(re.sub(r'^.*&& "|"$|^Assertion failed: .*?: | Please set k.*', "", text).split())
    return (
        "is not supported"
        if reason == "false" or "plugin" in reason.lower()
        else f"is refused: {reason[:200].rstrip('.')}"
    )


def _parser_problem(node: dict[str, str]) -> str:
    where = f" (node {node['node']!r})" if node["node"] else ""
    return (f"operator {node['operator']}{where} " if node["operator"] else "it ") + parser_reason(node["reason"])
