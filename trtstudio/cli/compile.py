"""`compile` and `demo`."""

import contextlib
import sys
from argparse import Namespace

from trtstudio.build.job import Job, Result
from trtstudio.build.matrix import assign_target, choose_target, for_generations
from trtstudio.build.queue import BuildQueue, Entry, Runner
from trtstudio.build.refit import refit_job
from trtstudio.cache.manifest import MANIFEST, read_manifest
from trtstudio.cli.arguments import generations_of, job_of, settings_of
from trtstudio.cli.output import report_error, say, say_json, say_table, say_wrapped, tell
from trtstudio.cli.sources import source_of
from trtstudio.cluster.connect import Cluster
from trtstudio.errors import InputError, StudioError
from trtstudio.files import absolute
from trtstudio.model.reader import open_model
from trtstudio.model.sample import write_sample
from trtstudio.model.source import Source
from trtstudio.options.presets import require_consent
from trtstudio.options.settings import Settings
from trtstudio.options.table import Target
from trtstudio.text import clock_text, printable, size_text


def compile_models(args: Namespace) -> int:
    if args.models.count("-") > 1:
        raise InputError("Standard input holds one model.", "Give '-' once.")
    settings = settings_of(args, takes_many_gpus=True)
    jobs = for_generations((job_of(path, settings, args) for path in args.models), generations_of(args))
    if not args.cluster:
        if len(jobs) > 1:
            _report_target(target := choose_target(jobs), jobs)
            jobs = [assign_target(job, target) for job in jobs]
        return _run(jobs, args.json, args.verbose)
    with contextlib.closing(Cluster(args.cluster, jobs)) as cluster:
        for job in jobs:
            cluster.connect().resources(job)
        if len(jobs) > 1:
            _report_target(cluster.get_target(), jobs)
        return _run(jobs, args.json, args.verbose, cluster.run)


def _report_target(target: Target, jobs: list[Job]) -> None:
    tell(f"All {len(jobs)} builds use the {target} target.")


def refit(args: Namespace) -> int:
    donor = absolute(args.donor) if args.donor else None
    if donor:
        read_manifest(donor / MANIFEST)  # A wrong path gets its own error, not that of a missing structure.
    settings = Settings(prove=not args.no_proof, tolerance=args.tolerance)
    job = Job.of(source_of(args.model, args), settings, args.out or (donor and donor.parent), args.python, args.inputs)
    if not (refitting := refit_job(job, open_model(job.source), donor)):
        raise InputError(
            f"{donor or job.out} holds no refittable build with the structure of {job.source.name}.",
            "Compile one model with --refittable first. Names, shapes and operators must stay the same.",
        )
    if not args.allow_libraries:
        require_consent(refitting.settings, "That build")
    return _run([refitting], args.json, args.verbose)


def demo(args: Namespace) -> int:
    from trtstudio.cli import window

    source = Source.of(write_sample())
    if not (args.no_window or args.json):
        if not (obstacle := window.obstacle()):
            return window.run([source], args.python, out=args.out, compile_at_once=True)
        tell(obstacle, "The demo runs here instead.")
    return _run([Job.of(source, Settings(), args.out, args.python)], args.json, verbose=False)


def _run(jobs: list[Job], as_json: bool, verbose: bool, remote: Runner | None = None) -> int:
    is_live = sys.stderr.isatty() and not verbose

    def progress(entry: Entry) -> str:
        return f"{entry.job.title}  {clock_text(entry.elapsed)}  {entry.phase}"

    def on_change(entry: Entry) -> None:
        if entry.state == "running" and not is_live:
            tell(progress(entry))

    queue = BuildQueue(on_change, tell if verbose else lambda _: None)
    status = 0
    try:
        for entry in [queue.submit(job, remote) for job in jobs]:
            while not entry.finished.wait(0.2):
                if is_live:
                    print(f"\r{printable(progress(entry))}\x1b[K", end="", file=sys.stderr, flush=True)
            if is_live:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            about = {"model": entry.job.source.name, "sm": entry.job.settings.sm}
            if isinstance(entry.error, StudioError):
                if len(jobs) > 1:
                    tell(f"{entry.job.title} failed.")
                status = max(status, report_error(entry.error, as_json, **about))
            elif entry.error:
                raise entry.error
            elif entry.result and as_json:
                say_json(about | entry.result.to_json())
            elif entry.result:
                _describe(entry.job.title, entry.result, entry.elapsed)
    finally:
        queue.close()
    return status


def _describe(title: str, result: Result, seconds: float) -> None:
    how = "unchanged, reused" if result.reused else f"built in {seconds:.1f} s"
    say(f"{title}: {how} (target {result.target})")
    say(f"  {result.folder}")
    names = [path.relative_to(result.folder) if path.is_relative_to(result.folder) else path for path in result.files]
    say_table([(name, size_text(path.stat().st_size)) for name, path in zip(names, result.files, strict=True)], "    ")
    say_table([(name, ", ".join(ranges)) for name, ranges in result.shapes.items()], "  ")
    say_wrapped(str(result.proof), "  ")
    for note in result.notes:
        say_wrapped(f"note: {note}", "  ")
