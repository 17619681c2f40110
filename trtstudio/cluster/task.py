"""What a Dask worker does for one job. It asks the client for each file in pieces, so a retry needs no stored state."""

import asyncio
import os
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from distributed import Queue, get_client, get_worker

from trtstudio.build.compiler import run_job
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import load_runtime
from trtstudio.build.staging import create_temporary_directory
from trtstudio.errors import BuildError, CancelledError
from trtstudio.options.table import all_options
from trtstudio.options.values import split_list
from trtstudio.version import __version__

PIECE_BYTES = 2**23
WAIT_SECONDS = 0.2
MOST_WAITING = 3
_PYTHON_VARIABLE = "TRTSTUDIO_PYTHON"


def patiently(attempt: Callable[[], Any], check: Callable[[], object]) -> Any:
    """Repeats a queue operation that times out, for as long as `check` lets it."""
    while True:
        check()
        try:
            return attempt()
        except TimeoutError:
            continue


class _Line:
    """Questions go to the job's one queue. Answers come on a queue of this attempt's own."""

    def __init__(self, name: str) -> None:
        self._worker, self._task = get_worker(), get_worker().get_current_task()
        self._questions = Queue(name, get_client(), MOST_WAITING)
        self._answers = Queue(f"{name}-{uuid.uuid4().hex}", get_client())

    def check(self) -> None:
        # Dask cannot stop a running task; it only marks one that its client has cancelled, or left by dying.
        if self._worker.state.tasks[self._task].state == "cancelled":
            raise CancelledError

    def tell(self, *message: object) -> None:
        patiently(lambda: self._questions.put((self._answers.name, *message), WAIT_SECONDS), self.check)

    def ask(self, *message: object) -> Any:
        self.tell(*message)
        return patiently(lambda: self._answers.get(WAIT_SECONDS), self.check)

    def close(self) -> None:
        for queue in (self._questions, self._answers):
            queue.close()


async def describe_runtime() -> bytes:
    """Runs on the worker's event loop, so that it does not wait for a build to end."""
    return msgspec.json.encode(await asyncio.to_thread(load_runtime, os.environ.get(_PYTHON_VARIABLE)))


def build(job: Job, files: list[str], queue_name: str, version: str) -> None:
    """`job`'s paths, like `files`, start from a folder that is made here."""
    if version != __version__:
        raise BuildError(f"A worker has TRT Studio {__version__}, and the client {version}.", "Install one version.")
    line, log = _Line(queue_name), list[str]()

    def report(phase: str) -> None:
        line.tell("phase", f"{phase} on {get_worker().name}", log[:])
        log.clear()

    monitor = Monitor(report, log.append, guards=(line.check,))
    try:
        runtime = load_runtime(os.environ.get(_PYTHON_VARIABLE), monitor)
        if not line.ask("is-wanted", msgspec.json.encode(runtime)):
            return
        with create_temporary_directory(Path(get_worker().local_directory)) as scratch:
            report("Receiving the model")
            for name in files:
                _receive(line, name, scratch / name)
            result = run_job(_settled_in(scratch, replace(job, python=runtime.python)), monitor)
            report("Sending the build")
            for path in result.files:
                _send(line, path.relative_to(result.folder).as_posix(), path)
        line.ask("is-whole")
    except BuildError:
        report("Failed")
        raise
    finally:
        line.close()


def _settled_in(folder: Path, job: Job) -> Job:
    model = folder / str(job.source.content)
    named = {
        key: ";".join(str(folder / name) for name in split_list(value, ";"))
        for key, value in job.settings.options.items()
        if all_options()[key].type in ("file", "files")
    }
    return replace(
        job,
        source=replace(job.source, content=model, data_folder=model.parent),
        settings=job.settings.with_options(named),
        out=folder / "out",
        inputs=tuple(folder / path for path in job.inputs),
    )


def _receive(line: _Line, name: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        while file.write(line.ask("read", name, file.tell())) == PIECE_BYTES:
            pass


def _send(line: _Line, name: str, path: Path) -> None:
    with path.open("rb") as file:
        for _ in range(0, path.stat().st_size or 1, PIECE_BYTES):
            line.tell("write", name, file.read(PIECE_BYTES))
