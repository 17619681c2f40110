"""Settles an unverified engine by running a copy of it against the model. This loads the engine, in a worker."""

import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from trtstudio.build.job import Job, Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError
from trtstudio.build.provider import holding_gpu
from trtstudio.build.sessions import session_spec
from trtstudio.build.validator import OutputMismatchError, start_validation
from trtstudio.build.workspace import Workspace
from trtstudio.cache.context import Context
from trtstudio.cache.names import CacheName
from trtstudio.cache.profile import ProfileFile
from trtstudio.cache.scan import CacheFile
from trtstudio.cache.verdicts import AuditedFile, Judgement
from trtstudio.errors import BuildError, InputError
from trtstudio.explain.audit import Auditor
from trtstudio.explain.trace import Trace, model_label
from trtstudio.model.reader import Model
from trtstudio.options.settings import Settings
from trtstudio.options.table import Value
from trtstudio.shapes.profiles import ShapeRange
from trtstudio.shapes.solution_cache import get_shape_solution


def can_settle(auditor: Auditor) -> bool:
    runtime = auditor.runtime
    return runtime.targets["tensorrt"].available and auditor.here == runtime.versions(Settings())


def settle(auditor: Auditor, audited: list[AuditedFile], monitor: Monitor) -> dict[CacheFile, Judgement]:
    """A new judgement for each unverified engine or embedded context model."""
    groups: dict[object, list[CacheFile]] = defaultdict(list)
    for one in audited:
        name, content = one.file.cache_name, one.file.decoded and one.file.decoded.content
        if one.verdict != "unverified":
            continue
        if isinstance(content, Context) and content.embedded:
            groups[one.file].append(one.file)
        elif name and name.suffix in (".engine", ".profile"):
            groups[one.file.folder, replace(name, index=0, fused=0, suffix="")].append(one.file)
    settled: dict[CacheFile, Judgement] = {}
    for files in groups.values():
        engines = [file for file in files if not file.name.endswith(".profile")]
        if engines and (traces := auditor.traces(engines[0])):
            monitor.phase(f"Running a copy of {engines[0].name}")
            verdict = _run_copy(auditor, files, len(engines), traces[0], monitor)
            settled |= dict.fromkeys(engines, replace(verdict, model=model_label(traces[0].model)))
    return settled


def _run_copy(auditor: Auditor, files: list[CacheFile], engines: int, trace: Trace, monitor: Monitor) -> Judgement:
    model, name = trace.model, files[0].cache_name
    options = _options_in(name) if name else {}
    # A context model's name does not tell its precision, so it gets half precision's tolerance.
    settings = Settings("tensorrt", options or {"trt_fp16_enable": True}, _ranges(model, files))
    with Workspace.temporary(model) as workspace:
        recipe = Recipe(
            Job(model.source, settings, workspace.folder), model, auditor.runtime, "tensorrt", trace.versions
        )
        copy = workspace.subfolder("copy")
        for file in files:
            shutil.copyfile(file.path, copy / file.name)
        before = _times(copy)
        if name:
            options |= {"trt_engine_cache_path": str(copy)} | workspace.data_options
            session = session_spec(workspace.model_file, options, "tensorrt", blob=trace.as_blob, cuda=False)
        else:
            session = session_spec(copy / files[0].name, {}, "tensorrt", blob=False, cuda=False)
        try:
            with holding_gpu(recipe, monitor), start_validation(recipe, workspace, monitor) as validator:
                proof = validator.validate(session, workspace.cwd)
        except OutputMismatchError as error:
            return Judgement("stale", f"A copy was run against {model.name}, and its {error.proof.reason}.")
        except (BuildError, InputError) as error:
            # With several engines, the application may have split the model by options that we cannot see.
            if isinstance(error, WorkerError) and engines == 1 and _is_mismatch(error):
                return Judgement("stale", f"The provider loads it for {model.name}, and then fails: {error.cause}")
            return Judgement("unverified", f"The name fits {model.name}, but a copy could not be run. {error.cause}")
        if _times(copy) != before:
            return Judgement("unverified", "The name fits, but the provider built a new engine instead of running it.")
    if proof.status != "proven":
        return Judgement("unverified", f"The name fits {model.name}. {proof.reason}")
    return Judgement(
        "unverified",
        f"A copy was run against {model.name} and matched it, with an error of {proof.worst_error:.2g}. "
        "An engine of a slightly retrained model would match too.",
    )


def _is_mismatch(error: WorkerError) -> bool:
    return any(sign in error.cause for sign in ("setInputShape", "enqueue failed", "Shape mismatch"))


def _times(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def _options_in(name: CacheName) -> dict[str, Value]:
    options: dict[str, Value] = {
        f"trt_{flag}_enable": True for flag in ("fp16", "bf16", "int8") if flag in name.precision
    }
    options |= {"trt_engine_cache_prefix": name.prefix} if name.prefix else {}
    options |= {"trt_engine_hw_compatible": True} if "+" in name.arch else {}
    return options | {"trt_engine_cache_enable": True}


def _ranges(model: Model, files: list[CacheFile]) -> dict[str, ShapeRange]:
    """Shapes within what the engines were built for, or the provider would rebuild them."""
    stored = {
        (one.input, one.dim): (one.min, one.opt or one.max, one.max)
        for file in files
        if file.decoded and isinstance(file.decoded.content, ProfileFile)
        for one in file.decoded.content.ranges
        if one.profile == 0
    }
    names = {name for name, _ in stored}
    return {
        name: ShapeRange.of([stored.get((name, dim), bounds) for dim, bounds in enumerate(proposed.bounds)])
        for name, proposed in get_shape_solution(model, {}).ranges.items()
        if name in names
    }
