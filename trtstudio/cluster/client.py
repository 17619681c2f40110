"""Sends jobs to a Dask scheduler, and publishes the builds that come back."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from distributed import Client, KilledWorker, Queue

from trtstudio.build.compiler import prepare, publish, result_of, reusable_build
from trtstudio.build.job import Job, Recipe, Result
from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import Runtime
from trtstudio.build.snapshot import create_snapshot
from trtstudio.build.staging import staging_folder, sweep
from trtstudio.build.tensorrt import plugin_options
from trtstudio.cache.manifest import MANIFEST, folder_digests, read_manifest
from trtstudio.cluster import task
from trtstudio.cluster.parcel import Parcel
from trtstudio.cluster.queues import QueueCleanupPlugin, create_queue_name
from trtstudio.errors import BuildError, InputError, StudioError, explained
from trtstudio.files import is_inside, reading
from trtstudio.options.presets import settings_document
from trtstudio.text import listed
from trtstudio.version import __version__

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 30  # For a worker that has died to be started again.


@contextlib.contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    try:
        yield
    except StudioError:
        raise
    except KilledWorker:
        raise BuildError("Each worker that tried this job died.", "Check their memory and their logs.") from None
    except Exception as error:
        raise BuildError(
            f"The cluster failed: {type(error).__name__}: {error}",
            "Check that the scheduler runs, and that it and every worker have this TRT Studio installed.",
        ) from error


class Connection:
    def __init__(self, address: str) -> None:
        # Failures reach the user as one message each.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="trtstudio")
        except Exception as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {str(error).rstrip('.')}.",
                "Check the address, like tcp://host:8786, and the certificates if it starts with tls://.",
            ) from None

    def close(self) -> None:
        self._client.close()

    def run(self, job: Job, monitor: Monitor) -> Result:
        parcel, name = Parcel.of(job), create_queue_name(self._client.id)
        with _translate_cluster_errors():
            resources = self.resources(job)
            self._client.register_plugin(QueueCleanupPlugin())
            questions = Queue(name, self._client, task.MOST_WAITING)
            arguments = parcel.job, list(parcel.files), name, __version__
            future = self._client.submit(task.build, *arguments, key=name, resources=resources)
            monitor.phase("Waiting for a worker")
            with contextlib.ExitStack() as cleanup:
                cleanup.callback(questions.close)
                cleanup.callback(future.release)
                return self._serve(_Exchange(job, parcel, monitor, cleanup), questions, future)

    def list_runtimes(self, job: Job) -> list[Runtime]:
        """Those of the workers that may get `job`."""
        with _translate_cluster_errors():
            required, workers = self.resources(job), self._client.scheduler_info(n_workers=-1)["workers"]
            addresses = [address for address, info in workers.items() if required.keys() <= info["resources"].keys()]
            # A worker that fails here fails its job too, which reports the cause.
            reports = self._client.run(task.describe_runtime, workers=addresses, on_error="ignore")
            return [msgspec.json.decode(report, type=Runtime) for report in reports.values()]

    def resources(self, job: Job) -> dict[str, int]:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        offered = sorted({key for one in workers for key, count in one["resources"].items() if count >= 1})
        have = f"The workers offer {listed(offered, 20)}." if offered else "No worker offers one."
        if not (sm := job.settings.wanted_sm):
            if workers and job.settings.required_target == "rtx":
                return {}
            raise InputError(f"A cluster job needs a GPU generation. {have}", "Name it with --sm.")
        if f"sm{sm}" not in offered:
            raise InputError(f"No worker has sm{sm}. {have}", f"Start one with --resources sm{sm}=1, or change --sm.")
        return {f"sm{sm}": 1}

    def _serve(self, exchange: "_Exchange", questions: Queue, future: Any) -> Result:
        staffed = looked = time.monotonic()

        def check() -> None:
            nonlocal staffed, looked
            exchange.monitor.check()
            if time.monotonic() > looked + 2:
                looked = time.monotonic()
                try:
                    self.resources(exchange.job)
                    staffed = looked
                except InputError as error:
                    if looked > staffed + _GRACE_SECONDS:
                        raise BuildError(f"The job lost its workers. {error.cause}", error.remedy) from None
            if future.done() and not questions.qsize():
                future.result()
                raise BuildError("The worker ended without a build.", "Check its log.")

        while not exchange.result:
            attempt, kind, *details = task.patiently(lambda: questions.get(task.WAIT_SECONDS), check)
            with explained(f"write to {exchange.job.out}"):
                answer = exchange.answer(attempt, kind, details)
            if answer is not None:
                answers = Queue(attempt, self._client)
                answers.put(answer)
                answers.close()
        return exchange.result


class _Exchange:
    """The client's side of one job. An attempt that Dask starts after a worker's death begins it afresh."""

    def __init__(self, job: Job, parcel: Parcel, monitor: Monitor, cleanup: contextlib.ExitStack) -> None:
        self.job, self.monitor = job, monitor
        self.result: Result | None = None
        self._parcel, self._cleanup = parcel, cleanup
        self._attempts: dict[str, tuple[Recipe, list[str], Path]] = {}

    def answer(self, attempt: str, kind: str, details: list[Any]) -> bool | bytes | None:
        match kind, details:
            case "phase", [phase, lines]:
                for line in lines:
                    self.monitor.log(line)
                self.monitor.phase(phase)
            case "is-wanted", [runtime]:
                return self._is_wanted(attempt, msgspec.json.decode(runtime, type=Runtime))
            case "read", [name, offset]:
                recipe, source = self._attempts[attempt][0], self._parcel.files[name]
                with reading(recipe.get_snapshot_path(source.path)) if source.path else source.open() as file:
                    file.seek(offset)
                    return file.read(task.PIECE_BYTES)
            case "write", [name, piece]:
                folder = self._attempts[attempt][2]
                if not is_inside(folder / name, folder):
                    raise BuildError(f"A worker sent {name!r}, which is outside its build.", "Check the cluster.")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("ab") as out:
                    out.write(piece)
            case "is-whole", []:
                self._publish(*self._attempts[attempt])
                return True
        return None

    def _is_wanted(self, attempt: str, runtime: Runtime) -> bool:
        """The fingerprint depends on the worker's runtime, so only now can a finished build be recognised."""
        recipe, warnings = prepare(self.job, self.monitor, runtime)
        if existing := reusable_build(recipe):
            sweep(self.job.out)
            self._conclude(result_of(recipe, existing, True), warnings)
            return False
        staging = self._cleanup.enter_context(staging_folder(self.job.out, recipe.folder.name))
        self._attempts[attempt] = create_snapshot(recipe, staging / "inputs"), warnings, staging / "build"
        return True

    def _publish(self, recipe: Recipe, warnings: list[str], folder: Path) -> None:
        self.monitor.phase("Publishing")
        manifest, path = read_manifest(folder / MANIFEST), self.job.source.path
        recipe.require_unchanged()
        if manifest.identity != recipe.identity or folder_digests(folder) != manifest.files:
            raise BuildError("The build that came back is not the one asked for, or was damaged.", "Compile it again.")
        manifest = replace(
            manifest,
            model_path=str(path) if path else None,
            settings=settings_document(self.job.settings),
            load_options=manifest.load_options | plugin_options(recipe),
        )
        self._conclude(result_of(recipe, publish(recipe, folder, manifest), False), warnings)

    def _conclude(self, result: Result, warnings: list[str]) -> None:
        self.result = replace(result, notes=warnings + result.notes)
