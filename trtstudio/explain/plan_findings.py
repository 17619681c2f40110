"""Findings that need the model's partitions, or the files that are already there."""

from collections.abc import Iterator
from pathlib import Path

from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.cache.engine import EngineHeader
from trtstudio.cache.graph import inputs_of
from trtstudio.cache.health import engine_problem
from trtstudio.cache.kinds import decode
from trtstudio.cache.names import engine_stem
from trtstudio.cache.profile import ProfileFile
from trtstudio.cache.records import recorded
from trtstudio.errors import StudioError
from trtstudio.explain.analysis import Analysis
from trtstudio.explain.inside import boundary_ranges
from trtstudio.model.source import Source
from trtstudio.options.findings import Finding, Fix
from trtstudio.options.settings import profile_keys
from trtstudio.text import counted, listed

_DUMP = "trt_dump_ep_context_model"
_CACHE = "trt_engine_cache_enable"


def analysis_findings(recipe: Recipe, analysis: Analysis, monitor: Monitor, *, is_assumed: bool) -> Iterator[Finding]:
    settings, nodes = recipe.settings, analysis.nodes
    left = listed(dict.fromkeys(f"{nodes[at].operator} {why}" for at, why in analysis.left_out(settings).items()), 3)
    if not recipe.uses_provider:
        if analysis.refused:
            yield Finding("error", "model", f"This build needs every node on TensorRT, and {left}.")
        return
    yield from _assumptions(recipe, analysis, is_assumed)
    engines = analysis.engines(settings)
    taken = sum(map(len, engines))
    if not engines:
        why = left or "every piece is smaller than trt_min_subgraph_size"
        yield Finding("error", "model", f"TensorRT takes no node, so the model would run on the CPU: {why}.")
    elif taken < len(nodes):
        split = f"TensorRT takes {taken:,} of {len(nodes):,} nodes, in {counted(len(engines), 'engine')}"
        tail = "" if settings.verbatim else " The build will hold the model and an engine cache, not a context model."
        yield Finding("note", "model", f"{split}{f': {left}' if left else ''}.{tail}")
        if settings.verbatim:
            yield from _split_traps(recipe, analysis, engines, monitor)


def _assumptions(recipe: Recipe, analysis: Analysis, is_assumed: bool) -> Iterator[Finding]:
    versions = recipe.versions
    if not is_assumed and not recipe.runtime.targets["tensorrt"].available:
        message = f"The provider does not load here, so the names are for {versions}. Change that with --assume."
        yield Finding("note", "target", message)
    if analysis.doubt:
        yield Finding("note", "model", f"The hash in the names may be off, because {analysis.doubt}.")
    if analysis.ort != versions.ort:
        message = (
            f"The graph was optimized by ONNX Runtime {analysis.ort}; if {versions.ort} differs, so does the hash."
        )
        yield Finding("note", "target", message)
    if analysis.parser != f"TensorRT {versions.tensorrt}":
        asked = f"{analysis.parser}'s parser stood in" if analysis.parser else "no parser could be asked"
        yield Finding("note", "target", f"The number of engines is known only after partitioning; {asked}.")


def _split_traps(recipe: Recipe, analysis: Analysis, engines: list[list[int]], monitor: Monitor) -> Iterator[Finding]:
    if recipe.layout.context_model:
        message = (
            "For a split model the provider writes a context model that is wrong, and loading it can abort the "
            "process. A verbatim build does not keep it. Use the engine cache alone."
        )
        yield Finding("warning", _DUMP, message, Fix.setting("Use the cache alone", {_DUMP: None, _CACHE: True}))
    if not recipe.profiles:
        return
    key = profile_keys("tensorrt")[0]
    takes = [inputs_of(analysis.nodes, members) for members in engines]
    if any(recipe.profiles.keys() - names for names in takes):
        message = (
            "The profiles name tensors that some engines do not take, so those are rebuilt at every start. "
            "Leave the shapes unset, and run the smallest and largest inputs once."
        )
        yield Finding("warning", key, message)
    try:
        lacking = {
            name: one for name, one in boundary_ranges(recipe, analysis, monitor).items() if name not in recipe.profiles
        }
    except StudioError as error:
        yield Finding("warning", key, f"The profiles must also cover the tensors between the engines. {error.cause}")
        return
    if lacking:
        flags = " ".join(f"--shape {name}={one}" for name, one in lacking.items())
        message = f"Session creation fails unless the profiles also cover the tensors between the engines: {flags}"
        yield Finding("warning", key, message, Fix("Add those ranges", lambda old: old.with_shapes(lacking)))


def existing_findings(recipe: Recipe, engines: list[Path]) -> Iterator[Finding]:
    """What the application would meet, starting with the folder as it is."""
    for engine in engines:
        if not engine.is_file():
            continue
        decoded = decode(Source.of(engine))
        if decoded and (
            decoded.problem or (isinstance(decoded.content, EngineHeader) and engine_problem(decoded.content))
        ):
            message = f"{engine.name} is there and damaged. The provider raises an error, and never rebuilds it."
            yield Finding("warning", _CACHE, f"{message} Delete it, or compile.")
            continue
        if differences := _profile_differences(recipe, engine):
            message = f"{engine.name} is there, and will be rebuilt: {differences}."
            yield Finding("note", profile_keys("tensorrt")[0], message)
            continue
        if recorded(engine) != recipe.identity:
            message = f"{engine.name} is there, and the provider would load it without checking whose it is."
            yield Finding("warning", _CACHE, f"{message} Audit it, or compile to replace it.")
        if recipe.layout.context_model and not recipe.layout.context_model.exists():
            message = "The engine is already cached, so your application would write no context model. Compile here."
            yield Finding("warning", _DUMP, message)


def _profile_differences(recipe: Recipe, engine: Path) -> str:
    if not recipe.profiles:
        return ""
    path = engine.with_name(f"{engine_stem(engine.name)}.profile")
    decoded = decode(Source.of(path)) if path.is_file() else None
    if decoded and isinstance(decoded.content, ProfileFile):
        return listed(decoded.content.differences(recipe.profiles), 2)
    return "its profile is missing or unreadable"
