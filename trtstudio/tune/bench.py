"""Compares builds of one model: latency, start-up, memory and size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trtstudio.build.compiler import obtain, prepare
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.explain.description import Section
from trtstudio.options.settings import Settings
from trtstudio.shapes.profiles import format_shape
from trtstudio.text import size_text
from trtstudio.tune.check import without_verbatim
from trtstudio.tune.measure import Latency, at_defaults, meter_for

LEVELS = ("no cache", "timing cache", "engine cache", "context model")


@dataclass(frozen=True)
class Benched:
    name: str
    folder: str
    latency: Latency
    start_up_seconds: dict[str, float]
    bytes: int


@dataclass(frozen=True)
class Comparison:
    shapes: dict[str, list[int]]
    builds: list[Benched]

    @property
    def sections(self) -> list[Section]:
        first = self.builds[0].latency
        levels = [level for level in LEVELS if any(level in build.start_up_seconds for build in self.builds)]
        columns = [
            [
                *(f"{value:.3f} ms" for value in (build.latency.p50_ms, build.latency.p90_ms, build.latency.p99_ms)),
                f"{first.p50_ms / build.latency.p50_ms:.2f}×",
                f"{build.latency.runs_per_second:,.0f}",
                f"{build.latency.error:.2g}",
                size_text(build.latency.gpu_bytes),
                size_text(build.bytes),
                *(f"{build.start_up_seconds[at]:.2f} s" if at in build.start_up_seconds else "-" for at in levels),
            ]
            for build in self.builds
        ]
        titles = [
            "Median latency",
            "90th percentile",
            "99th percentile",
            "Speed",
            "Runs a second",
            "Error",
            "GPU memory",
        ]
        titles += ["Size on disk", *(f"Start with {level}" for level in levels)]
        shapes = ", ".join(f"{name} {format_shape(tuple(shape))}" for name, shape in self.shapes.items())
        header = ("", *(build.name for build in self.builds))
        return [Section(f"With IO binding, at {shapes}", list(zip(titles, *columns, strict=True)), header)]


def bench(job: Job, others: Mapping[str, Settings], monitor: Monitor, *, cold: bool = False) -> Comparison:
    """The provider's defaults, the job's settings and `others`, all with the job's shapes."""
    recipe, _ = prepare(without_verbatim(job), monitor)
    recipes = {"defaults": at_defaults(recipe)}
    if replace(job.settings, target=recipe.target) != recipes["defaults"].job.settings:
        recipes["these settings"] = recipe
    for name, settings in others.items():
        variant = replace(job, settings=replace(settings, shapes=job.settings.shapes))
        recipes[name] = prepare(without_verbatim(variant), monitor)[0]
    builds = []
    with meter_for(recipe, monitor) as meter:
        for name, one in recipes.items():
            named = monitor.about(name)
            manifest, _ = obtain(one, named)
            size = sum((one.folder / file).stat().st_size for file in manifest.files)
            latency = meter.latency(one, manifest, one.folder, named)
            builds.append(
                Benched(name, str(one.folder), latency, meter.start_ups(one, manifest, named, cold=cold), size)
            )
        return Comparison(meter.shapes, builds)
