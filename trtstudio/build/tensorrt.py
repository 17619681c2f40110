"""Makes a build with the TensorRT provider: a context model where one works, else the model and its cache."""

import shutil
from dataclasses import replace
from pathlib import Path

from trtstudio.build.draft import Draft, copy_model, load_spec
from trtstudio.build.engine_files import require_complete_engines
from trtstudio.build.job import PLUGINS, Recipe
from trtstudio.build.process import WorkerError
from trtstudio.build.provider import PartitionedError, ProviderLog, profile_options, run_provider
from trtstudio.build.sessions import DATA_FOLDER, session_spec
from trtstudio.build.timing import shared_timing_cache
from trtstudio.build.validator import Validator
from trtstudio.cache.context import shell_for, write_context
from trtstudio.cache.layout import CALIBRATION_TABLE
from trtstudio.cache.manifest import ENGINE_CACHE
from trtstudio.cache.names import CacheName
from trtstudio.errors import BuildError
from trtstudio.options.table import Value
from trtstudio.shapes.profiles import Profiles, is_valid_profile_name
from trtstudio.text import version_tuple

_WORKSPACE = "trt_max_workspace_size"
_UNLIMITED_WORKSPACE_BYTES = 2**40


def explicit_profiles(recipe: Recipe) -> Profiles:
    """Empty where the provider's syntax cannot name an input; it then learns the ranges from being run."""
    model = recipe.model
    # Naming a tensor that the engine does not take would rebuild it at every start.
    names = [name for name in recipe.shapes.ranged_inputs if name in model.used_names]
    return {name: recipe.profiles[name] for name in names} if all(map(is_valid_profile_name, names)) else {}


def plugin_options(recipe: Recipe) -> dict[str, Value]:
    paths = recipe.option_files(PLUGINS)
    return {PLUGINS: ";".join(map(str, paths))} if paths else {}


def cache_options(recipe: Recipe) -> dict[str, Value]:
    """What the provider needs to find, or make, this build's engines."""
    options: dict[str, Value] = {
        option.key: value
        for option, value in recipe.settings.chosen
        if option.changes_engine and option.type != "shapes" and option.key != "device_id"
    }
    options |= plugin_options(recipe)
    if CALIBRATION_TABLE in options:
        options[CALIBRATION_TABLE] = recipe.option_files(CALIBRATION_TABLE)[0].name
    prefix = recipe.settings["trt_engine_cache_prefix"] or recipe.slug
    return options | {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": ENGINE_CACHE,
        "trt_engine_cache_prefix": prefix,
    }


def get_workspace_options(recipe: Recipe) -> dict[str, Value]:
    """Through 1.18, ONNX Runtime limits the workspace to 1 GiB by default; later releases allow the whole GPU."""
    if recipe.settings[_WORKSPACE] or version_tuple(recipe.versions.ort) >= (1, 19):
        return {}
    gpu = recipe.runtime.gpu(recipe.settings)
    return {_WORKSPACE: (gpu and gpu.memory_bytes) or _UNLIMITED_WORKSPACE_BYTES}


def make(validator: Validator, folder: Path) -> Draft:
    recipe = validator.recipe
    cache = folder / ENGINE_CACHE
    options = cache_options(recipe)
    profiles = profile_options(explicit_profiles(recipe))
    try:
        log = _build(validator, cache, options | profiles, stop_if_partitioned=bool(profiles))
    except PartitionedError:
        # Explicit profiles would have to name tensors inside the model, and would rebuild at every start.
        profiles = {}
        log = _build(validator, cache, options, stop_if_partitioned=False)
    engines = sorted(cache.glob("*.engine"))
    require_complete_engines(engines, log.engines)
    if log.is_whole:
        try:
            return _context_build(validator, folder, engines[0], log)
        except WorkerError as error:
            why = f"ONNX Runtime {recipe.runtime.ort} cannot use a context model for this model: {error.cause}"
    else:
        why = f"{log.split_text()} A context model cannot hold that."
    notes = [f"{why} So this build holds the model and an engine cache; load it with the options in its manifest."]
    if recipe.profiles and not profiles:
        notes.append("Its ranges come from running the smallest and largest shapes. A shape outside them rebuilds.")
    return _cache_build(validator, folder, Draft("model-and-cache", "", options | profiles, log.placement, notes=notes))


def _build(validator: Validator, cache: Path, options: dict[str, Value], *, stop_if_partitioned: bool) -> ProviderLog:
    recipe, workspace = validator.recipe, validator.workspace
    cache.mkdir(exist_ok=True)
    for table in recipe.option_files(CALIBRATION_TABLE):
        shutil.copyfile(recipe.get_snapshot_path(table), cache / table.name)
    others = {
        option.key: value
        for option, value in recipe.settings.chosen
        if option.reaches_worker and not option.derived and option.type != "shapes" and "embed" not in option.key
    }
    with shared_timing_cache(recipe, workspace.subfolder("timing")) as timing:
        # The shared cache is for one model of card, so timings from its twin in another slot are good.
        others |= {
            "trt_timing_cache_enable": True,
            "trt_timing_cache_path": str(timing.parent),
            "trt_force_timing_cache": True,
        }
        options = others | options | get_workspace_options(recipe) | workspace.data_options
        options |= {"trt_engine_cache_path": str(cache)}
        blob, cuda = recipe.model.source.is_blob, recipe.settings.uses_cuda
        session = session_spec(workspace.model_file, options, "tensorrt", blob=blob, cuda=cuda)
        return run_provider(validator, session, workspace.cwd, stop_if_partitioned=stop_if_partitioned)


def _context_build(validator: Validator, folder: Path, engine: Path, log: ProviderLog) -> Draft:
    recipe, cache = validator.recipe, engine.parent
    name = CacheName.parse(engine.name)
    # The cache waits out of reach, so that the proof sees only what will be published.
    aside = cache.rename(validator.workspace.folder / ENGINE_CACHE)
    kept = [] if recipe.settings.embeds else [engine.name, *(path.name for path in aside.glob("*.profile"))]
    for file_name in kept:
        (aside / file_name).rename(folder / file_name)
    shell = shell_for(recipe.model, "tensorrt", name.arch if name else "")
    write_context(folder / recipe.context_name, shell, (folder if kept else aside) / engine.name, embed=not kept)
    draft = Draft("context", recipe.context_name, plugin_options(recipe), log.placement)
    try:
        return replace(
            draft,
            proof=validator.validate(load_spec(recipe, draft, folder), validator.workspace.subfolder("elsewhere")),
        )
    except WorkerError:
        (folder / recipe.context_name).unlink()
        for file_name in kept:
            (folder / file_name).rename(aside / file_name)
        aside.rename(cache)
        raise


def _cache_build(validator: Validator, folder: Path, draft: Draft) -> Draft:
    recipe = validator.recipe
    entry = copy_model(recipe, folder)
    options = draft.load_options | ({DATA_FOLDER: "model"} if validator.workspace.data_folder else {})
    draft = replace(draft, entry=entry.as_posix(), load_options=options)

    def engine_times() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in (folder / ENGINE_CACHE).glob("*.engine")}

    before = engine_times()
    cwd = folder / "model" if validator.workspace.data_folder else validator.workspace.subfolder("elsewhere")
    proof = validator.validate(load_spec(recipe, draft, folder), cwd)
    if engine_times() != before:
        raise BuildError(
            "Loading the build made the provider compile again, so its cache is of no use.",
            "Fix the model's input shapes, or exclude the operators whose output size depends on the data.",
        )
    return replace(draft, proof=proof)
