"""Predicts the files of a build, names and all, before anything is built."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from trtstudio.build.draft import model_copy
from trtstudio.build.job import Job, Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import load_runtime
from trtstudio.build.tensorrt import cache_options
from trtstudio.build.traps import all_findings, can_name_engines, provider_would_start
from trtstudio.cache.graph import inputs_of
from trtstudio.cache.kinds import Kind
from trtstudio.cache.layout import CALIBRATION_TABLE
from trtstudio.cache.manifest import ENGINE_CACHE, MANIFEST, WEIGHT_LIST
from trtstudio.cache.names import LAST_PARSE_DUMP, CacheName, engine_name, provider_hash, timing_cache_name
from trtstudio.errors import InputError
from trtstudio.explain.analysis import Analysis, analyse
from trtstudio.explain.placement import Placement
from trtstudio.explain.plan_findings import analysis_findings, existing_findings
from trtstudio.files import shown_path
from trtstudio.model.reader import Model, open_model
from trtstudio.model.tensors import as_text
from trtstudio.options.findings import Finding, by_severity
from trtstudio.options.settings import Settings
from trtstudio.shapes.solution import Dimension
from trtstudio.text import version_tuple


@dataclass(frozen=True)
class PlannedFile:
    path: Path
    kind: Kind
    option: str
    """The option that puts it there; empty in a build, which lays itself out."""
    why: str
    written: Literal["at creation", "in the first run"] = "at creation"
    certain: bool = True
    """False where it depends on how the provider splits the model, and its own parser has not been asked."""

    @property
    def name_parts(self) -> list[tuple[str, str]]:
        name = CacheName.parse(self.path.name)
        return name.parts() if name else []


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    files: list[PlannedFile]
    findings: list[Finding]
    placement: Placement | None = None

    @property
    def dimensions(self) -> list[Dimension]:
        """Empty where the samples or the profile options cannot be read."""
        try:
            return self.recipe.shapes.dimensions
        except InputError:
            return []

    @property
    def needs_action(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings)

    @property
    def runtime_text(self) -> str:
        recipe = self.recipe
        return f"TensorRT-RTX {recipe.runtime.tensorrt_rtx}" if recipe.target == "rtx" else str(recipe.versions)

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.recipe.target,
            "runtime": self.runtime_text,
            "placement": self.placement,
            "dimensions": [dimension.to_json() for dimension in self.dimensions],
            "files": [vars(one) | {"path": shown_path(one.path), "name_parts": one.name_parts} for one in self.files],
            "findings": [{"severity": f.severity, "option": f.option, "message": f.message} for f in self.findings],
        }


def recipe_for(job: Job, assume: str, monitor: Monitor, model: Model | None = None) -> Recipe:
    model, runtime = model or open_model(job.source), load_runtime(job.python, monitor)
    target = (job.settings.target or "tensorrt") if assume else runtime.best_target(job.settings)
    versions = runtime.versions(job.settings)
    if job.settings.sm and assume:
        versions = replace(versions, sm=job.settings.sm)
    return Recipe(job, model, runtime, target, versions.assuming(assume))


def make_plan(recipe: Recipe, monitor: Monitor, *, is_assumed: bool = False) -> Plan:
    findings = all_findings(recipe)
    is_blocked = any(finding.severity == "error" for finding in findings)
    if recipe.settings.verbatim and recipe.target == "tensorrt":
        # The provider still writes files after most mistakes, and seeing them is the point.
        fatal = ("model", "shapes", "inputs", "trt_profile_min_shapes", CALIBRATION_TABLE, "trt_extra_plugin_lib_paths")
        is_blocked = any(f.severity == "error" and (f.option in fatal or _is_unknown_key(f, recipe)) for f in findings)
        is_blocked = is_blocked or not provider_would_start(recipe)
    if is_blocked:
        return Plan(recipe, [], findings)
    analysis = analyse(recipe.model, recipe.settings, recipe.runtime, monitor, parse=True)
    findings += analysis_findings(recipe, analysis, monitor, is_assumed=is_assumed)
    if not recipe.uses_provider:
        files = [] if analysis.refused else list(_direct_files(recipe))
    elif not analysis.engines(recipe.settings):
        files = []
    elif recipe.settings.verbatim:
        files = list(_verbatim_files(recipe, analysis))
        findings += existing_findings(recipe, [file.path for file in files if file.kind == "engine"])
    else:
        files = list(_build_files(recipe, analysis))
    return Plan(recipe, files, by_severity(findings), Placement.of(analysis, recipe.settings))


def _is_unknown_key(finding: Finding, recipe: Recipe) -> bool:
    return any(
        option.key == finding.option and (option.is_missing_in(recipe.versions.ort) or not option.serves("tensorrt"))
        for option, _ in recipe.settings.chosen
    )


def _engine_files(
    recipe: Recipe, settings: Settings, analysis: Analysis, folder: Path, option: str
) -> Iterator[PlannedFile]:
    model = recipe.model
    model_hash = provider_hash(analysis.seed(model.source.hashed_name), recipe.versions)
    is_exact = analysis.parser == f"TensorRT {recipe.versions.tensorrt}"
    engines = analysis.engines(settings)
    ranged = set(recipe.shapes.ranged_inputs)
    has_profiles = settings.verbatim and bool(recipe.profiles)
    for index, members in enumerate(engines):
        name = engine_name(settings, recipe.versions, as_text(model.skeleton.graph.name), model_hash, index)
        takes = inputs_of(analysis.nodes, members)
        is_inner = any(name in takes for node in analysis.nodes for name in node.outputs)
        is_dynamic = bool(takes & ranged) or (is_inner and bool(ranged))
        is_late = is_dynamic and settings.verbatim and not has_profiles
        engine = PlannedFile(
            folder / str(name),
            "engine",
            option,
            f"TensorRT's engine for {len(members):,} of {len(analysis.nodes):,} nodes",
            "in the first run" if is_late else "at creation",
            not analysis.doubt and not recipe.conversion and (is_exact or index == 0),
        )
        yield engine
        if is_dynamic or has_profiles:
            path = folder / str(replace(name, suffix=".profile"))
            why = "the shape ranges that the engine takes"
            yield replace(engine, path=path, kind="profile", why=why, certain=engine.certain and not is_inner)


def _verbatim_files(recipe: Recipe, analysis: Analysis) -> Iterator[PlannedFile]:
    settings, layout = recipe.settings, recipe.layout

    def first_set(*keys: str) -> str:
        return next((key for key in keys if settings[key]), "")

    option = first_set("trt_engine_cache_path", "trt_engine_cache_enable", "trt_dump_ep_context_model")
    files = list(_engine_files(recipe, settings, analysis, layout.engine_folder, option))
    engines = [file for file in files if file.kind == "engine"]
    if layout.caches_engines and can_name_engines(recipe):
        yield from files
    if layout.timing_folder:
        path = layout.timing_folder / timing_cache_name(recipe.versions.sm)
        why = "kernel timings, shared by every model on this GPU generation"
        option = first_set("trt_timing_cache_path", "trt_timing_cache_enable")
        yield PlannedFile(path, "timing-cache", option, why, engines[0].written)
    if layout.context_model and layout.writes_context:
        embeds = settings["trt_ep_context_embed_mode"] == 1
        why = "a context model that holds " + ("the engine itself" if embeds else "the engine's path")
        option = first_set("trt_ep_context_file_path", "trt_dump_ep_context_model")
        yield PlannedFile(layout.context_model, "context", option, why, engines[0].written if embeds else "at creation")
    for engine in engines:
        name = CacheName.parse(engine.path.name)
        if name and name.suffix == ".stripped.engine":
            path, option = layout.cwd / str(replace(name, suffix=".engine")), "trt_weight_stripped_engine_enable"
            yield replace(engine, path=path, option=option, why="a full-size copy, written after the refit")
        if name and settings["trt_dump_subgraphs"]:
            dump = CacheName(
                name.hash, name.index, graph=as_text(recipe.model.skeleton.graph.name), fused=name.index, suffix=".onnx"
            )
            why = "the piece of the model behind one engine"
            yield PlannedFile(layout.cwd / str(dump), "subgraph", "trt_dump_subgraphs", why, certain=engine.certain)
    if settings["trt_dump_subgraphs"]:
        why = "the last piece that the parser tried"
        yield PlannedFile(layout.cwd / LAST_PARSE_DUMP, "subgraph", "trt_dump_subgraphs", why)


def _build_files(recipe: Recipe, analysis: Analysis) -> Iterator[PlannedFile]:
    model, folder = recipe.model, recipe.folder
    settings = recipe.settings.with_options(cache_options(recipe))
    engines = analysis.engines(settings)
    # ONNX Runtime 1.17 lets no boolean into a context model.
    rejects = version_tuple(recipe.versions.ort) < (1, 18) and any(info.dtype == "bool" for info in model.inputs)
    if len(engines) == 1 and len(engines[0]) == len(analysis.nodes) and not rejects:
        yield _context_file(recipe)
        if not settings.embeds:
            yield from _engine_files(recipe, settings, analysis, folder, "")
    else:
        yield from _model_files(recipe, "a copy of the model, since no context model can stand for it")
        for table in recipe.option_files(CALIBRATION_TABLE):
            yield PlannedFile(
                folder / ENGINE_CACHE / table.name, "calibration", CALIBRATION_TABLE, "a copy of the table"
            )
        yield from _engine_files(recipe, settings, analysis, folder / ENGINE_CACHE, "")
    yield _manifest_file(recipe)


def _direct_files(recipe: Recipe) -> Iterator[PlannedFile]:
    yield _context_file(recipe)
    if not recipe.settings.embeds:
        yield PlannedFile(recipe.folder / recipe.direct_engine_name, "engine", "", "the engine for the whole model")
    if recipe.settings.refittable:
        yield PlannedFile(
            recipe.folder / WEIGHT_LIST, "manifest", "", "digests by which a retrained model is recognised"
        )
    if recipe.is_stripped and recipe.target == "tensorrt":
        yield from _model_files(recipe, "the model, from which the stripped engine takes its weights")
    yield _manifest_file(recipe)


def _model_files(recipe: Recipe, why: str) -> Iterator[PlannedFile]:
    entry = recipe.folder / model_copy(recipe)
    for path in (entry, *(entry.parent / name for name in recipe.model.external_files)):
        yield PlannedFile(path, "model", "", why)


def _context_file(recipe: Recipe) -> PlannedFile:
    why = "the file that your application opens; it holds the engine" + ("" if recipe.settings.embeds else "'s path")
    return PlannedFile(recipe.folder / recipe.context_name, "context", "", why)


def _manifest_file(recipe: Recipe) -> PlannedFile:
    return PlannedFile(recipe.folder / MANIFEST, "manifest", "", "what the build was made from, and its proof")
