"""The jobs of one command: each model for each GPU generation, all on one target."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from trtstudio.build.job import Job
from trtstudio.build.runtime import Runtime, load_runtime
from trtstudio.options.table import Target


def for_generations(jobs: Iterable[Job], generations: Sequence[int | None]) -> list[Job]:
    """Each job for each generation, and no pair twice. With no generation, each keeps its own."""
    pairs: list[Job] = []
    for job in jobs:
        for sm in generations or [None]:
            if (pair := replace(job, settings=replace(job.settings, sm=sm or job.settings.sm))) not in pairs:
                pairs.append(pair)
    return pairs


def list_local_runtimes(job: Job) -> list[Runtime]:
    return [load_runtime(job.python)]


def choose_target(jobs: Sequence[Job], list_runtimes: Callable[[Job], list[Runtime]] = list_local_runtimes) -> Target:
    """The provider if it suits every job on every runtime that may get it, and otherwise TensorRT-RTX."""
    if required := next(filter(None, (job.settings.required_target for job in jobs)), None):
        return required
    targets = {runtime.best_target(job.settings) for job in jobs for runtime in list_runtimes(job)}
    return "rtx" if "rtx" in targets else "tensorrt"


def assign_target(job: Job, target: Target) -> Job:
    return job if job.settings.required_target else replace(job, settings=replace(job.settings, target=target))
