"""What the provider would do wrong, or without a word, given the paths and what is on disk."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from trtstudio.build.job import Recipe
from trtstudio.cache.calibration import read_table
from trtstudio.cache.context import LARGEST_EMBEDDED
from trtstudio.cache.kinds import decode
from trtstudio.cache.layout import CALIBRATION_TABLE
from trtstudio.errors import InputError, translate_path_errors
from trtstudio.model.source import Source
from trtstudio.model.tensors import as_text
from trtstudio.options.findings import Finding, Fix, by_severity
from trtstudio.options.rules import check
from trtstudio.text import file_slug, listed, size_text

_CACHE_PATH = "trt_engine_cache_path"
_CONTEXT_PATH = "trt_ep_context_file_path"
_PREFIX = "trt_engine_cache_prefix"
_STRIPPED = "trt_weight_stripped_engine_enable"
_MODEL_FOLDER = "trt_onnx_model_folder_path"


@translate_path_errors()
def all_findings(recipe: Recipe) -> list[Finding]:
    try:
        situation = recipe.situation
    except InputError as error:
        return [Finding("error", "inputs", str(error))]
    findings = [*check(situation), *_check_samples(recipe), *_named_files(recipe), *_needs(recipe)]
    findings += _check_embedded_size(recipe)
    if recipe.settings.verbatim and recipe.target == "tensorrt":
        findings += [
            finding
            for rule in (_spellings, _folders, _cache, _context, _stripping, _shapes)
            for finding in rule(recipe)
        ]
    return by_severity(findings)


def _check_samples(recipe: Recipe) -> Iterator[Finding]:
    if recipe.converted_precision == "int8" and (
        sample := next((s for s in recipe.samples if s.non_finite_inputs), None)
    ):
        message = f"In {sample.files.path}, {sample.non_finite_inputs[0]!r} holds NaN or infinity."
        yield Finding("error", "inputs", f"{message} INT8 ranges cannot be measured on that. Correct the sample.")


def _needs(recipe: Recipe) -> Iterator[Finding]:
    settings, runtime = recipe.settings, recipe.runtime
    if recipe.converted_precision == "int8" and not recipe.job.inputs:
        message = "INT8 ranges are measured on real data. Give samples with --inputs, one .npz file for each batch."
        yield Finding("error", "precision", message)
    if recipe.converted_precision and "DequantizeLinear" in recipe.model.operators:
        yield Finding("error", "precision", "The model is already quantized. Leave the precision unset.")
    if settings.refittable and recipe.target == "rtx" and not runtime.gpus:
        yield Finding(
            "error", "refittable", "TensorRT-RTX needs a GPU driver for a refittable engine. Build where there is one."
        )
    elif settings.refittable and recipe.target == "tensorrt" and not runtime.has_tensorrt_api:
        message = "A refittable engine needs the tensorrt Python package in the runtime, at the provider's version."
        yield Finding("error", "refittable", message)


def _check_embedded_size(recipe: Recipe) -> Iterator[Finding]:
    settings, model = recipe.settings, recipe.model
    if not settings.embeds or recipe.is_stripped or (settings.verbatim and not recipe.layout.context_model):
        return
    # A lower bound, so that no engine that would fit is refused.
    source_bytes = 8 if "float64" in model.weight_types else 4 if "float32" in model.weight_types else 2
    is_half = settings.precision or settings["trt_fp16_enable"] or settings["trt_bf16_enable"]
    is_int8 = settings.precision == "int8" or settings["trt_int8_enable"]
    size = model.weight_bytes * min(source_bytes, 1 if is_int8 else 2 if is_half else 4) // source_bytes
    if size > LARGEST_EMBEDDED:
        message = f"The engine will hold {size_text(size)} of weights, and an ONNX file holds at most 2 GiB."
        fix = Fix("Turn off", lambda old: replace(old, embed=False).with_options({"trt_ep_context_embed_mode": None}))
        yield Finding("error", "embed", f"{message} Do not embed it.", fix)


def _named_files(recipe: Recipe) -> Iterator[Finding]:
    for option, _ in recipe.settings.chosen:
        for path in recipe.option_files(option.key) if option.type in ("file", "files") else ():
            if not path.is_file():
                yield Finding("error", option.key, f"{option.key} leads to {path}, which is missing. Check the path.")
            elif option.key == CALIBRATION_TABLE:
                yield from _table(recipe, path)


def _table(recipe: Recipe, path: Path) -> Iterator[Finding]:
    key = "trt_int8_use_native_calibration_table"
    try:
        table = read_table(path)
    except InputError as error:
        yield Finding("error", CALIBRATION_TABLE, str(error))
        return
    if table.is_native != recipe.settings[key]:
        message = f"{path.name} is in {table.format} format, so {key} must be {str(table.is_native).lower()}."
        yield Finding("error", key, message, Fix.setting("Set it", {key: table.is_native}))
    if lacking := table.lacking(recipe.model):
        message = f"{path.name} has no range for {len(lacking)} of the model's tensors: {listed(lacking, 3)}."
        yield Finding("note", CALIBRATION_TABLE, message + " Those stay in higher precision.")


def provider_would_start(recipe: Recipe) -> bool:
    """Otherwise Python falls back to the CPU, and nothing is written."""
    return not any(_spellings(recipe)) and not any(_folders(recipe))


def _spellings(recipe: Recipe) -> Iterator[Finding]:
    for key, spelt in recipe.settings.c_spellings.items():
        right = str(recipe.settings[key]).lower()
        message = f"From Python the provider rejects {key}={spelt} and the model runs on the CPU. Write {right}."
        yield Finding("error", key, message, Fix.setting(f"Use {right}", {key: right}))


def _folders(recipe: Recipe) -> Iterator[Finding]:
    layout = recipe.layout
    made = {layout.cwd, *layout.cwd.parents}
    for folder, key in layout.created.items():
        if folder.exists() and not folder.is_dir():
            yield Finding("error", key, f"{folder} is a file, and {key} needs a folder there. Choose another name.")
        elif folder not in made and folder.parent not in made and not folder.parent.is_dir():
            message = (
                f"The provider creates one folder level, and {folder.parent} is missing. Python would print a banner "
                "and run on the CPU. Create that folder first, or use a shorter path."
            )
            yield Finding("error", key, message)
        made.add(folder)


def can_name_engines(recipe: Recipe) -> bool:
    forbidden = "/" if recipe.versions.os == "linux" else '/\\:*?"<>|'
    graph = as_text(recipe.model.skeleton.graph.name)
    return bool(recipe.settings[_PREFIX]) or not set(graph) & set(forbidden)


def _cache(recipe: Recipe) -> Iterator[Finding]:
    settings, layout, key = recipe.settings, recipe.layout, "trt_engine_cache_enable"
    if not layout.caches_engines:
        if not layout.context_model:
            message = "No engine is saved, so every start builds it again. Turn on trt_engine_cache_enable."
            yield Finding("error", key, message, Fix.setting("Turn on the cache", {key: True}))
        elif not settings["trt_ep_context_embed_mode"]:
            message = f"ONNX Runtime {recipe.versions.ort} would write a context model and no engine. Turn on {key}."
            yield Finding("error", key, message, Fix.setting("Turn on the cache", {key: True}))
        if settings["trt_engine_hw_compatible"]:
            message = "trt_engine_hw_compatible needs the engine cache."
            yield Finding("warning", "trt_engine_hw_compatible", message, Fix.setting("Turn it on", {key: True}))
        return
    name_it = Fix.setting("Add a prefix", {_PREFIX: recipe.slug})
    graph = as_text(recipe.model.skeleton.graph.name)
    if not can_name_engines(recipe):
        message = f"The graph's name {graph!r} cannot be part of a file name, so saving fails silently. Set a prefix."
        yield Finding("error", _PREFIX, message, name_it)
    if recipe.model.source.is_blob and not settings[_PREFIX]:
        message = "A blob has no file name to hash: any other blob with these tensor names would get this engine."
        yield Finding("warning", _PREFIX, message, name_it)
    unnamed = [option.key for option, _ in settings.chosen if option.changes_engine and not option.in_file_name]
    unnamed = ["the weights", *(one for one in unnamed if "profile" not in one)]
    message = f"The name does not depend on {listed(unnamed)}. After a change, the provider keeps the old engine."
    yield Finding("note", key, message)
    message = "The provider overwrites cache files in place and takes no lock. Build once, before processes share them."
    yield Finding("note", key, message)


def _context(recipe: Recipe) -> Iterator[Finding]:
    settings, layout = recipe.settings, recipe.layout
    if not (context := layout.context_model):
        return
    embeds = settings["trt_ep_context_embed_mode"] == 1
    spelt = PureWindowsPath(str(settings[_CACHE_PATH]))
    if layout.caches_engines and not embeds and (spelt.anchor or ".." in spelt.parts):
        how = "is absolute" if spelt.anchor else "leads out of the context model's folder"
        message = f"{_CACHE_PATH} {how}. The files would be written, but the context model could not load."
        fix = Fix.setting("Make it relative", {_CACHE_PATH: file_slug(spelt.name)})
        yield Finding("error", _CACHE_PATH, f"{message} Use a relative path without '..'.", fix)
    if not layout.writes_context:
        message = f"{context.parent} is missing, so the provider would write no context model and say nothing."
        yield Finding("error", _CONTEXT_PATH, f"{message} Create it.")
    if context.name == "_ctx.onnx":
        message = "Every blob's context model is named _ctx.onnx, prefix or not, so the next blob overwrites it."
        path = (Path(str(settings[_CONTEXT_PATH])) / recipe.context_name).as_posix()
        yield Finding("warning", _CONTEXT_PATH, message, Fix.setting("Name the file", {_CONTEXT_PATH: path}))
    elif context.suffix != ".onnx":
        message = f"{context.name} has a dot and is no folder yet, so it becomes the context model itself."
        yield Finding("warning", _CONTEXT_PATH, f"{message} If you meant a folder, create it first.")
    if recipe.is_input_file(context):
        message = "The context model would overwrite the model, or a file that it needs. Choose another name."
        yield Finding("error", _CONTEXT_PATH, message)
    elif context.is_file() and context.stat().st_size and not _is_context_model(context):
        message = f"The context model would overwrite {context}, which is not one. Choose another name, or remove it."
        yield Finding("error", _CONTEXT_PATH, message)
    if not embeds and recipe.model.source.is_blob:
        message = "Loaded from bytes, this context model looks for its engine from the working directory."
        fix = Fix.setting("Embed the engine", {"trt_ep_context_embed_mode": 1})
        yield Finding("note", "trt_ep_context_embed_mode", message, fix)
    if layout.caches_engines:
        message = "The provider writes a context model only when it builds. On a cache hit it writes none."
        yield Finding("note", "trt_dump_ep_context_model", message)
    if layout.timing_folder not in (None, layout.engine_folder) and not settings["trt_timing_cache_path"]:
        message = f"The timing cache stays in {layout.timing_folder}; only engines follow the context model."
        yield Finding("note", "trt_timing_cache_path", message)


def _is_context_model(path: Path) -> bool:
    decoded = decode(Source.of(path))
    return decoded is not None and decoded.kind == "context"


def _stripping(recipe: Recipe) -> Iterator[Finding]:
    settings, layout, source = recipe.settings, recipe.layout, recipe.model.source
    if not settings[_STRIPPED]:
        return
    if layout.engine_folder == layout.cwd and layout.caches_engines:
        message = "After the refit, a full-size engine is written to the working directory, and used from then on."
    else:
        message = "At every start, the refit writes a full-size engine to the working directory, not to the cache."
    yield Finding("warning", _STRIPPED, message)
    yield Finding(
        "note", _STRIPPED, "A stripped engine fits only the weights it was built from, not a retrained model."
    )
    if source.is_blob and not (layout.cwd / str(settings[_MODEL_FOLDER])).is_file():
        message = f"From Python, a blob builds and then fails to refit. Set {_MODEL_FOLDER} to the .onnx file itself."
        fix = Fix.setting("Use this file", {_MODEL_FOLDER: str(source.path)}) if source.path else None
        yield Finding("error", _MODEL_FOLDER, message, fix)
    elif layout.context_model and source.path and not source.is_blob:
        wanted = layout.cwd / str(settings[_MODEL_FOLDER]) / source.path.name
        if not wanted.is_file():
            message = f"The context model will take its weights from {wanted}, which is missing."
            fix = Fix.setting("Use the model's folder", {_MODEL_FOLDER: str(source.path.parent)})
            yield Finding("warning", _MODEL_FOLDER, message, fix)


def _shapes(recipe: Recipe) -> Iterator[Finding]:
    try:
        profiles = recipe.profiles
    except InputError:
        return
    model, key = recipe.model, "trt_profile_min_shapes"
    if unused := [info.name for info in model.inputs if info.name in profiles and info.name not in model.used_names]:
        message = f"No node takes {listed(unused)}. Naming it in the profiles rebuilds the engine at every start."
        yield Finding("warning", key, message)
    if profiles:
        yield Finding("note", key, "An input outside its profile fails the run, and any change to one rebuilds.")
    if profiles or not recipe.shapes.ranged_inputs:
        return
    fix = Fix("Use the proposed ranges", lambda old: old.with_shapes(recipe.shapes.ranges))
    message = "With no profiles, the engine is built in the first run, and again whenever a shape leaves the range."
    if recipe.layout.context_model and not recipe.settings["trt_ep_context_embed_mode"]:
        message += " The context model is written before its engine exists."
    yield Finding("warning", key, message, fix)
    if recipe.settings[_STRIPPED]:
        message = "With dynamic shapes and no profiles, a cached stripped engine runs without its weights. Set shapes."
        yield Finding("error", _STRIPPED, message, fix)
