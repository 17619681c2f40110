"""The Python API. The window and the command line run the same code underneath."""

import shutil
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtstudio.build.compiler import obtain, prepare, run_job
from trtstudio.build.draft import build_spec, run_time_options
from trtstudio.build.job import Job, Result
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import plain_message
from trtstudio.build.runtime import format_python, load_runtime
from trtstudio.build.shipped import pick_build
from trtstudio.build.staging import create_temporary_directory
from trtstudio.cache.manifest import ENGINE_CACHE, Manifest
from trtstudio.errors import BuildError, InputError, explained, require_utf8, translate_path_errors
from trtstudio.files import StrPath, absolute
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.options.findings import Situation, refuse_errors
from trtstudio.options.model_rules import CUDA_GRAPH, replay_findings
from trtstudio.options.presets import differences, load_preset, require_consent
from trtstudio.options.settings import Precision, Settings
from trtstudio.options.table import Target, Value
from trtstudio.shapes.profiles import ShapeRange
from trtstudio.text import listed
from trtstudio.worker.devices import wake

if TYPE_CHECKING:
    from trtstudio.cache.verdicts import AuditedFile
    from trtstudio.explain.description import Description
    from trtstudio.explain.plan import Plan

__all__ = ["Settings", "Source", "audit", "compile", "inspect", "plan", "session", "settings"]

ModelLike = StrPath | bytes | Source
PresetLike = StrPath | Settings | None


@translate_path_errors()
def settings(
    preset: PresetLike = None,
    *,
    options: Mapping[str, Value] | None = None,
    shapes: Mapping[str, str] | None = None,
    target: Target | None = None,
    sm: int | None = None,
    precision: Precision | None = None,
    narrow_inputs: bool | None = None,
    embed: bool | None = None,
    refittable: bool | None = None,
    verbatim: bool | None = None,
    cuda_fallback: bool | None = None,
    prove: bool | None = None,
    tolerance: float | None = None,
    allow_libraries: bool = False,
) -> Settings:
    """A preset (a name, a file or Settings) with changes. Shapes read `{"ids": "1x1:8x128:32x512"}`."""
    if not isinstance(preset, Settings):
        preset = load_preset(preset, allow_libraries=allow_libraries).settings if preset else Settings()
    given: dict[str, Any] = {"target": target, "sm": sm, "embed": embed, "verbatim": verbatim}
    given |= {"precision": precision, "narrow_inputs": narrow_inputs, "refittable": refittable}
    given |= {"cuda_fallback": cuda_fallback, "prove": prove, "tolerance": tolerance}
    changed = replace(preset, **{name: value for name, value in given.items() if value is not None})
    return changed.with_options(options or {}).with_shapes(
        {name: ShapeRange.parse(one) for name, one in (shapes or {}).items()}
    )


def _source(model: ModelLike) -> Source:
    return model if isinstance(model, Source) else Source.of(model)


def _monitor(progress: Callable[[str], object] | None) -> Monitor:
    return Monitor(progress) if progress else Monitor()


@translate_path_errors()
def compile(
    model: ModelLike,
    preset: PresetLike = None,
    *,
    out: StrPath | None = None,
    python: StrPath | None = None,
    inputs: Iterable[StrPath] = (),
    progress: Callable[[str], object] | None = None,
    **changes: Any,
) -> Result:
    """Builds and proves a model, or reuses the build that is there. `changes` are those of `settings`."""
    return run_job(Job.of(_source(model), settings(preset, **changes), out, python, inputs), _monitor(progress))


@translate_path_errors()
def session(
    model: ModelLike,
    preset: PresetLike = None,
    *,
    name: str | None = None,
    out: StrPath | None = None,
    inputs: Iterable[StrPath] = (),
    sess_options: Any = None,
    progress: Callable[[str], object] | None = None,
    **changes: Any,
) -> Any:
    """An `onnxruntime.InferenceSession` on TensorRT. It compiles if it must, and raises rather than fall back.

    `model` may be a folder of builds, in which `name` chooses among several models. Nothing is compiled then.
    """
    source, chosen, monitor = _source(model), settings(preset, **changes), _monitor(progress)
    if chosen.verbatim:
        raise InputError(
            "A verbatim preset leaves caching to the provider, which can serve a stale engine.", "Pass verbatim=False."
        )
    # The driver takes as long to wake as the model takes to digest, so the two overlap.
    threading.Thread(target=wake, args=(int(chosen["device_id"]),), daemon=True).start()
    runtime = load_runtime(None, monitor)
    extra = run_time_options(chosen, with_addresses=True) | {"device_id": runtime.devices(chosen)[0]}
    if source.path and source.path.is_dir():
        if unheeded := [what for what, _, _ in differences(chosen, Settings()) if what not in extra]:
            raise InputError(
                f"A folder's builds are already made, so {listed(unheeded)} cannot act.", "Leave that out."
            )
        shipped = pick_build(source.path, name, runtime, chosen)
        if not changes.get("allow_libraries"):
            require_consent(Settings(options=shipped.manifest.load_options), shipped.folder.name)
        if chosen[CUDA_GRAPH]:
            entry = open_model(Source.of(shipped.folder / shipped.manifest.entry))
            refuse_errors(replay_findings(Situation(chosen, "tensorrt", entry, runtime.versions(chosen))))
        return _open(shipped.folder, shipped.manifest, extra, sess_options)
    if not chosen.required_target and not runtime.runs_rtx.available:
        chosen = replace(chosen, target="tensorrt")
    recipe, _ = prepare(Job.of(source, chosen, out, None, inputs), monitor, runtime)
    if recipe.target == "rtx" and not runtime.runs_rtx.available:
        raise BuildError(f"An RTX engine cannot run here. {runtime.runs_rtx.problem}", "Use the tensorrt target.")
    with explained(f"write to {recipe.job.out}"):
        manifest, _ = obtain(recipe, monitor)
    return _open(recipe.folder, manifest, extra, sess_options)


def _open(folder: Path, manifest: Manifest, extra: dict[str, Value], sess_options: Any) -> Any:
    from trtstudio.worker.sessions import open_session

    with ExitStack() as cleanup:
        if manifest.layout == "model-and-cache" and any(name.endswith(".profile") for name in manifest.files):
            # A shape outside the ranges makes the provider rewrite its cache, which must not happen to a shared build.
            scratch = cleanup.enter_context(create_temporary_directory())
            extra["trt_engine_cache_path"] = str(shutil.copytree(folder / ENGINE_CACHE, scratch / ENGINE_CACHE))
        spec = build_spec(manifest.identity, manifest, folder, extra)
        if manifest.has_external_stripped_engine:
            from trtstudio.explain.engines import embed

            scratch = cleanup.enter_context(create_temporary_directory())
            (embedded_path,) = embed(folder / manifest.entry, scratch / manifest.entry)
            spec |= {"model": str(embedded_path), "blob": True}
        require_utf8(spec)
        try:
            opened = open_session(spec, sess_options)
        except Exception as error:
            raise BuildError(
                f"The build in {folder} did not load: {plain_message(str(error))}", "Run `trtstudio doctor`."
            ) from error
        weakref.finalize(opened, cleanup.pop_all().close)
    return opened


@translate_path_errors()
def plan(
    model: ModelLike,
    preset: PresetLike = None,
    *,
    out: StrPath | None = None,
    python: StrPath | None = None,
    assume: str = "",
    inputs: Iterable[StrPath] = (),
    **changes: Any,
) -> "Plan":
    """The files that `compile` would write, and the findings."""
    from trtstudio.explain.plan import make_plan, recipe_for

    recipe = recipe_for(Job.of(_source(model), settings(preset, **changes), out, python, inputs), assume, Monitor())
    return make_plan(recipe, Monitor(), is_assumed=bool(assume))


@translate_path_errors()
def inspect(file: ModelLike) -> "Description":
    """What a model or cache file holds. Nothing is loaded into a runtime."""
    from trtstudio.explain.inspect import describe

    return describe(_source(file))


@translate_path_errors()
def audit(
    folder: StrPath,
    models: Iterable[ModelLike] = (),
    *,
    python: StrPath | None = None,
    assume: str = "",
    run: bool = False,
) -> list["AuditedFile"]:
    """A verdict for each cache file. `run=True` executes unverified engines against `models`, which needs a GPU."""
    from trtstudio.explain.folder import audit_folder

    sources = list(map(_source, models))
    return audit_folder(absolute(folder), sources, format_python(python), assume, Monitor(), run=run)
