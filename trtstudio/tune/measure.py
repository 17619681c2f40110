"""Latency and start-up time of a build, each in a fresh process that has the GPU to itself."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from trtstudio.build.draft import load_spec, run_time_options
from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import run_worker
from trtstudio.build.provider import holding_gpu, profile_options
from trtstudio.build.reference import Reference, compute_reference
from trtstudio.build.sessions import session_spec
from trtstudio.build.tensorrt import cache_options, explicit_profiles, get_workspace_options
from trtstudio.build.validator import get_skip_reason
from trtstudio.build.workspace import Workspace
from trtstudio.cache.manifest import Manifest
from trtstudio.errors import BuildError
from trtstudio.options.settings import Settings
from trtstudio.options.table import Value
from trtstudio.validation.comparison import measure_error
from trtstudio.validation.tolerances import get_tolerance
from trtstudio.worker.protocol import Json

_SECONDS = 1.0


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p90_ms: float
    p99_ms: float
    runs_per_second: float
    gpu_bytes: int
    error: float
    """The worst over the proof's cases and the timed runs."""


@dataclass(frozen=True)
class Meter:
    """Holds the inputs, at the usual shapes, on which every variant of one model is timed."""

    reference: Reference

    @property
    def workspace(self) -> Workspace:
        return self.reference.workspace

    @property
    def shapes(self) -> dict[str, list[int]]:
        return self.reference.cases[self.reference.optimal_index].shapes or {}

    def _run(self, recipe: Recipe, task: str, request: Json, monitor: Monitor) -> Json:
        request = self.reference.create_request(request["session"], [self.reference.optimal_index]) | request
        with holding_gpu(recipe, monitor):
            return run_worker(recipe.runtime.python, f"measure.{task}", request, monitor, self.workspace.cwd)

    def _measure_errors(self, recipe: Recipe) -> list[float | str]:
        reference, tolerance = self.reference, get_tolerance(recipe.settings, recipe.model)
        load_array = partial(reference.load_array, reference.optimal_index)
        indices = range(0 if reference.load_error else len(recipe.model.outputs))
        return [
            measure_error(load_array("actual", index), load_array("expected", index), tolerance) for index in indices
        ]

    def latency(self, recipe: Recipe, manifest: Manifest, folder: Path, monitor: Monitor) -> Latency:
        monitor.phase("Timing")
        request = {
            "session": load_spec(recipe, manifest, folder, run_time_options(recipe.settings, with_addresses=False)),
            "device": recipe.settings["device_id"],
            "replays": replays(recipe.settings),
            "seconds": _SECONDS,
        }
        timed = self._run(recipe, "latency", request, monitor)
        errors = self._measure_errors(recipe)
        if wrong := next((error for error in errors if isinstance(error, str)), None):
            raise BuildError(f"With IO binding, an output {wrong}.", "Turn CUDA graphs off.")
        p50, p90, p99 = timed["milliseconds"]
        return Latency(
            p50,
            p90,
            p99,
            timed["per_second"],
            timed["gpu_bytes"],
            max([manifest.proof.worst_error, *map(float, errors)]),
        )

    def start_ups(self, recipe: Recipe, manifest: Manifest, monitor: Monitor, *, cold: bool) -> dict[str, float]:
        """Seconds to the first answer at each level of caching. The two `cold` levels each build the engine again."""
        own = "context model" if manifest.layout == "context" else "engine cache"
        levels = {own: load_spec(recipe, manifest, recipe.folder)}
        if recipe.uses_provider and not recipe.conversion:
            scratch = self.workspace.subfolder(recipe.folder.name)
            options = cache_options(recipe) | self.workspace.data_options | {"trt_engine_cache_path": str(scratch)}
            options |= get_workspace_options(recipe)
            options |= profile_options(explicit_profiles(recipe)) if manifest.layout == "context" else {}
            kept = [recipe.folder / name for name in manifest.files if name.endswith((".engine", ".profile"))]
            for path in (*kept, *recipe.option_files("trt_int8_calibration_table_name")):
                shutil.copy(path, scratch)
            variants: dict[str, dict[str, Value]] = {"engine cache": {}} if kept and own != "engine cache" else {}
            if cold:
                # The first of these fills the timing cache that the second finds.
                timing: dict[str, Value] = {"trt_engine_cache_enable": False, "trt_timing_cache_enable": True}
                variants |= {"no cache": timing, "timing cache": timing}
            for level, changes in variants.items():
                blob, cuda = recipe.model.source.is_blob, recipe.settings.uses_cuda
                levels[level] = session_spec(
                    self.workspace.model_file, options | changes, "tensorrt", blob=blob, cuda=cuda
                )
        seconds = {}
        for level, session in levels.items():
            monitor.phase(f"Timing a start with {level}")
            seconds[level] = self._run(recipe, "start_up", {"session": session}, monitor)["seconds"]
        return seconds


def replays(settings: Settings) -> bool:
    """TensorRT-RTX's own CUDA graph, which is on by default, asks nothing of the application and does not count."""
    return bool(settings["trt_cuda_graph_enable"] or settings["cuda.enable_cuda_graph"])


@contextmanager
def meter_for(recipe: Recipe, monitor: Monitor) -> Iterator[Meter]:
    if reason := get_skip_reason(recipe):
        raise BuildError(
            f"Timing needs to run the engine. {reason.partition('. ')[0].rstrip('.')}.",
            "Use the machine that will run it.",
        )
    with Workspace.temporary(recipe.model) as workspace:
        yield Meter(compute_reference(recipe, workspace, monitor, skips_maximum=True))


def at_defaults(recipe: Recipe) -> Recipe:
    """The peer of every comparison: the same model, shapes and GPU, and no other option."""
    given = recipe.job.settings
    kept = {o.key: value for o, value in given.chosen if o.type in ("shapes", "files") or o.key == "device_id"}
    settings = Settings(
        recipe.target, kept, given.shapes, given.sm, cuda_fallback=given.uses_cuda, tolerance=given.tolerance
    )
    return replace(recipe, job=replace(recipe.job, settings=settings))
