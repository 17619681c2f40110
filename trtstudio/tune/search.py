"""Searches for the fastest settings within a time budget and an error tolerance."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from trtstudio.build.compiler import existing_build, obtain, prepare
from trtstudio.build.job import Job, Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.traps import all_findings
from trtstudio.build.validator import OutputMismatchError
from trtstudio.cache.layout import TUNING_PREFIX
from trtstudio.errors import BuildError, InputError, explained
from trtstudio.explain.description import Section
from trtstudio.files import bytes_digest, move, to_trash, write_whole
from trtstudio.folders import cache_folder
from trtstudio.model.hazards import DATA_DEPENDENT
from trtstudio.options.model_rules import CUDA_GRAPH, replay_findings
from trtstudio.options.presets import Preset, document_settings, settings_document
from trtstudio.options.settings import Settings
from trtstudio.tune.check import without_verbatim
from trtstudio.tune.measure import Meter, meter_for, replays

DEFAULT_TOLERANCE = 0.05
_NOISE = 0.02  # A change that gains less than this is not told apart from chance, and is not kept.


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    change: str
    settings: dict[str, Any]
    p50_ms: float | None = None
    error: float | None = None
    problem: str = ""


@dataclass(frozen=True)
class Tuning:
    trials: list[Trial]
    winner: Trial
    folder: Path
    tolerance: float
    is_complete: bool
    advice: str = ""

    @property
    def speed_up(self) -> float:
        return (self.trials[0].p50_ms or 0) / (self.winner.p50_ms or 1)

    @property
    def summary(self) -> str:
        rest = "" if self.is_complete else "The time ran out; tune again to go on."
        best = f"The best is {self.speed_up:.2f}× as fast as the start, with error {self.winner.error:.2g}."
        return " ".join(filter(None, (best, rest, self.advice)))

    @property
    def preset(self) -> Preset:
        winner = self.winner
        why = f"Tuned: {winner.p50_ms:.3f} ms with IO binding, {self.speed_up:.2f}× as fast, error {winner.error:.2g}."
        return Preset(document_settings(self.winner.settings), why)

    @property
    def sections(self) -> list[Section]:
        return [trials_section(self.trials, self.winner)]


def trials_section(trials: list[Trial], winner: Trial | None) -> Section:
    rows = [
        (
            f"{number}. {trial.change}",
            "-" if trial.p50_ms is None else f"{trial.p50_ms:.3f} ms",
            "-" if trial.error is None else f"{trial.error:.2g}",
            "best" if trial == winner else trial.problem,
        )
        for number, trial in enumerate(trials, 1)
    ]
    return Section("Trials, each on top of the best before it", rows, ("Change", "Latency", "Error", ""))


def _changes(recipe: Recipe, best: Callable[[], Settings]) -> Iterator[tuple[str, Settings]]:
    """Likeliest gain first. Each is made when its turn comes, from the best so far."""
    is_rtx, model = recipe.target == "rtx", recipe.model
    half = replace(best(), precision="fp16") if is_rtx else best().with_options({"trt_fp16_enable": True})
    if best().precision != "fp16":
        yield "FP16", half
    if not is_rtx and not best()["trt_fp16_enable"] and best().precision != "fp16":
        if model.hazards.layer_norms:
            yield "FP16, layer norms in FP32", half.with_options({"trt_layer_norm_fp32_fallback": True})
        if not best()["trt_fp16_enable"]:
            yield "BF16", best().with_options({"trt_bf16_enable": True})
    if is_rtx:
        is_enabled = best()["rtx.enable_cuda_graph"]
        yield f"{'no ' if is_enabled else ''}CUDA graph", best().with_options({"rtx.enable_cuda_graph": not is_enabled})
    elif _has_one_shape(recipe):
        yield "CUDA graph", best().with_options({CUDA_GRAPH: True})
    if not is_rtx and (dependent := [name for name in DATA_DEPENDENT if name in model.operators]):
        changes = {"trt_op_types_to_exclude": ",".join(dependent), CUDA_GRAPH: None}
        yield f"without {', '.join(dependent)}", best().with_options(changes)
    if recipe.job.inputs:
        yield "INT8", replace(best(), precision="int8")
    if not is_rtx:
        yield "optimization level 5", best().with_options({"trt_builder_optimization_level": 5})
        yield "no auxiliary streams", best().with_options({"trt_auxiliary_streams": 0})
    yield (
        "four auxiliary streams",
        best().with_options({"nv_length_aux_stream_array" if is_rtx else "trt_auxiliary_streams": 4}),
    )


def _has_one_shape(recipe: Recipe) -> bool:
    return all(ranges[0].min == ranges[0].max for ranges in recipe.profiles.values())


def _advice(winner: Recipe) -> str:
    """What the winner asks of the application, or what the application could change to go faster."""
    settings = winner.job.settings
    if winner.target == "rtx":
        return ""
    if replays(settings):
        return "It uses a CUDA graph, so run it with IO binding and the same buffers each time."
    if not _has_one_shape(winner):
        return "With fixed shapes, a CUDA graph could be tried too."
    if any(replay_findings(_with(winner, settings.with_options({CUDA_GRAPH: True})).situation)):
        return "With 32-bit inputs (--narrow-inputs), a CUDA graph could be tried too."
    return ""


def tune(
    job: Job, seconds: float, monitor: Monitor, on_trial: Callable[[list[Trial]], object] = lambda _: None
) -> Tuning:
    """Each trial is saved as it ends, so the same call goes on where an interrupted one stopped."""
    deadline = time.monotonic() + seconds
    allowed = DEFAULT_TOLERANCE if job.settings.tolerance is None else job.settings.tolerance
    start, _ = prepare(without_verbatim(replace(job, settings=replace(job.settings, tolerance=allowed))), monitor)
    key = bytes_digest(
        ascii([start.identity.fingerprint, start.settings, *(sample.digest for sample in start.samples)]).encode()
    )[:24]
    state, scratch = cache_folder() / "tunings" / f"{key}.json", job.out / f"{TUNING_PREFIX}{start.slug}-{key[:10]}"
    known: list[Trial] = []
    with contextlib.suppress(OSError, msgspec.DecodeError):
        known = msgspec.json.decode(state.read_bytes(), type=list[Trial])

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTimeError

    trials: list[Trial] = []
    is_complete = True

    def best_settings() -> Settings:
        return document_settings(_best(trials).settings)

    with monitor.holding(state.with_suffix(".lock"), "the same tuning"), explained(f"write to {job.out}"):
        with meter_for(start, monitor) as meter:
            for change, settings in chain([("start", start.job.settings)], _changes(start, best_settings)):
                recipe, document = _with(start, settings), settings_document(settings)
                is_possible = all(finding.severity != "error" for finding in all_findings(recipe))
                if not is_possible or any(one.settings == document for one in trials):
                    continue
                # The start is measured whatever it costs: without it there is no result at all.
                timed = (monitor.guarded(check_time) if trials else monitor).about(change)
                try:
                    trial = next((one for one in known if one.settings == document), None)
                    trials.append(trial or _try(change, recipe, scratch, meter, timed, is_start=not trials))
                except _OutOfTimeError:
                    is_complete = False
                    break
                write_whole(state, msgspec.json.encode([*trials, *(one for one in known if one not in trials)]))
                on_trial(list(trials))
        winner = _with(start, best_settings())
        folder = _keep(winner, scratch, monitor)
        shutil.rmtree(scratch, ignore_errors=True)
    return Tuning(trials, _best(trials), folder, allowed, is_complete, _advice(winner))


def _best(trials: list[Trial]) -> Trial:
    best = trials[0]
    for trial in trials:
        if trial.p50_ms and not trial.problem and trial.p50_ms < (best.p50_ms or 0) * (1 - _NOISE):
            best = trial
    return best


def _with(recipe: Recipe, settings: Settings, out: Path | None = None) -> Recipe:
    return replace(recipe, job=replace(recipe.job, settings=settings, out=out or recipe.job.out))


def _try(change: str, recipe: Recipe, scratch: Path, meter: Meter, monitor: Monitor, *, is_start: bool) -> Trial:
    """An option that leaves the engine alone leaves the fingerprint alone, so its build is found, not made."""
    trial = Trial(change, settings_document(recipe.job.settings))
    place = recipe if is_start or existing_build(recipe) else _with(recipe, recipe.job.settings, scratch)
    try:
        monitor.check()
        manifest, _ = obtain(place, monitor)
        if manifest.proof.status != "proven":
            raise InputError(f"Tuning needs a reference to judge by. {manifest.proof.reason}", "Use bench instead.")
        latency = meter.latency(place, manifest, place.folder, monitor)
    except BuildError as error:
        if is_start:
            raise
        worst = (error.proof.worst_error or None) if isinstance(error, OutputMismatchError) else None
        return replace(trial, error=worst, problem=error.cause)
    is_over = latency.error > (recipe.settings.tolerance or 0)
    return replace(trial, p50_ms=latency.p50_ms, error=latency.error, problem="over the tolerance" * is_over)


def _keep(winner: Recipe, scratch: Path, monitor: Monitor) -> Path:
    """The very engine that was timed, since another build of the same settings may pick other kernels."""
    tried = _with(winner, winner.job.settings, scratch)
    if not existing_build(winner) and existing_build(tried):
        if winner.folder.exists():
            to_trash(winner.folder)
        move(tried.folder, winner.folder)
    obtain(winner, monitor)
    return winner.folder
