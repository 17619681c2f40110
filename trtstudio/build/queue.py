"""Runs jobs in the background, in order, as many at once as the machine or the cluster has room for."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from trtstudio.build.compiler import run_job
from trtstudio.build.job import Job, Result
from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import load_runtime
from trtstudio.errors import CancelledError, StudioError, translate_path_errors
from trtstudio.model.reader import open_model

State = Literal["queued", "running", "done", "failed", "cancelled"]
Runner = Callable[[Job, Monitor], Result]
_MEMORY_A_BUILD = 2**29
_MEMORY_A_WEIGHT_BYTE = 6
_MOST_REMOTE_JOBS = 200


class Lane(NamedTuple):
    """Room for one build."""

    kind: Literal["gpu", "core", "remote"]
    number: int


@dataclass(eq=False)
class Entry:
    """Written by the queue's threads; any thread may read it."""

    job: Job
    state: State = "queued"
    phase: str = "Queued"
    started: float | None = None
    ended: float | None = None
    result: Result | None = None
    error: Exception | None = None
    log: list[str] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def elapsed(self) -> float:
        return (self.ended or time.monotonic()) - self.started if self.started else 0


def local_lanes(job: Job, monitor: Monitor) -> list[Lane]:
    runtime = load_runtime(job.python, monitor)
    if runtime.best_target(job.settings) == "tensorrt":
        return [Lane("gpu", device) for device in runtime.devices(job.settings)]
    import psutil

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    need = _MEMORY_A_BUILD + _MEMORY_A_WEIGHT_BYTE * open_model(job.source).weight_bytes
    return [Lane("core", number) for number in range(max(1, min(cores, psutil.virtual_memory().available // need)))]


class BuildQueue:
    def __init__(self, on_change: Callable[[Entry], object], on_log: Callable[[str], object] = lambda _: None) -> None:
        self.entries: list[Entry] = []
        self._on_change = on_change
        self._on_log = on_log
        self._sorting = ThreadPoolExecutor(1, "sorting")
        self._waiting: dict[Entry, tuple[list[Lane], Runner]] = {}
        self._taken: set[Lane] = set()
        self._lock = threading.RLock()

    @property
    def unfinished(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.finished.is_set()]

    def submit(self, job: Job, remote: Runner | None = None) -> Entry:
        """`remote` runs the job elsewhere, and does its own scheduling."""
        entry = Entry(job)
        self.entries.append(entry)
        self._on_change(entry)
        self._sorting.submit(self._sort, entry, remote)
        return entry

    def cancel(self, entry: Entry) -> None:
        with self._lock:
            entry.cancelled.set()
            if entry.state == "queued":
                self._waiting.pop(entry, None)
                self._finish(entry, "cancelled")

    def close(self) -> None:
        """Cancels everything, and returns when no worker is left."""
        with self._lock:
            for entry in self.unfinished:
                self.cancel(entry)
        self._sorting.shutdown()
        for entry in self.entries:
            entry.finished.wait()

    def _sort(self, entry: Entry, remote: Runner | None) -> None:
        lanes = [Lane("remote", number) for number in range(_MOST_REMOTE_JOBS)] if remote else [Lane("core", 0)]
        try:
            # A job that cannot be sorted fails in the same way when it runs, and is reported then.
            with contextlib.suppress(StudioError):
                lanes = lanes if remote else local_lanes(entry.job, self._monitor(entry))
        finally:
            with self._lock:
                if entry.state == "queued":
                    self._waiting[entry] = lanes, remote or run_job
                    self._start_what_fits()

    def _start_what_fits(self) -> None:
        for entry, (lanes, runner) in list(self._waiting.items()):
            if lane := next((lane for lane in lanes if lane not in self._taken), None):
                del self._waiting[entry]
                self._taken.add(lane)
                entry.state, entry.started = "running", time.monotonic()
                threading.Thread(target=self._run, args=(entry, lane, runner)).start()

    def _monitor(self, entry: Entry) -> Monitor:
        def phase(text: str) -> None:
            if text != entry.phase and not entry.finished.is_set():
                entry.phase = text
                entry.log.append(f"== {text}")
                self._on_change(entry)

        def log(line: str) -> None:
            entry.log.append(line)
            self._on_log(line)

        return Monitor(phase, log, entry.cancelled)

    def _run(self, entry: Entry, lane: Lane, runner: Runner) -> None:
        state: State = "done"
        try:
            job = replace(entry.job, device=lane.number) if lane.kind == "gpu" else entry.job
            with translate_path_errors():
                entry.result = runner(job, self._monitor(entry))
        except CancelledError:
            state = "cancelled"
        except Exception as error:
            entry.error, state = error, "failed"
        with self._lock:
            self._taken.remove(lane)
            self._finish(entry, state)
            self._start_what_fits()

    def _finish(self, entry: Entry, state: State) -> None:
        entry.state, entry.phase, entry.ended = state, state.title(), time.monotonic()
        entry.finished.set()
        self._on_change(entry)
