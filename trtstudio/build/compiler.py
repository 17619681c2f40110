"""Runs a job: reuses the build that it asks for, or makes, proves and publishes it."""

import contextlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from trtstudio.build import direct, tensorrt, verbatim
from trtstudio.build.conversion import converted
from trtstudio.build.draft import load_spec
from trtstudio.build.job import Job, Recipe, Result
from trtstudio.build.monitor import Monitor
from trtstudio.build.provider import holding_gpu
from trtstudio.build.runtime import Runtime, load_runtime
from trtstudio.build.snapshot import start_from_snapshot
from trtstudio.build.staging import create_temporary_directory, flush, staging_folder, sweep
from trtstudio.build.traps import all_findings
from trtstudio.build.validator import OutputMismatchError, needs_validation
from trtstudio.cache.manifest import (
    FORMAT,
    MANIFEST,
    Manifest,
    Proof,
    altered_files,
    folder_digests,
    read_manifest,
    write_manifest,
)
from trtstudio.cache.records import record_source
from trtstudio.errors import InputError, explained, require_utf8
from trtstudio.files import bytes_digest, move, to_trash
from trtstudio.folders import cache_folder
from trtstudio.model.reader import open_model
from trtstudio.options.findings import refuse_errors
from trtstudio.options.presets import settings_document
from trtstudio.validation.samples import load_samples
from trtstudio.version import __version__


def prepare(job: Job, monitor: Monitor, runtime: Runtime | None = None) -> tuple[Recipe, list[str]]:
    """The job's recipe and its warnings, or an error if it cannot be built. `runtime` may be another machine's."""
    monitor.phase("Reading the model")
    recipe = Recipe.of(job, open_model(job.source), runtime or load_runtime(job.python, monitor))
    # Reading them here raises a sample's error with its own remedy.
    require_utf8([sample.files.files for sample in load_samples(job.inputs, recipe.model)])
    findings = all_findings(recipe)
    refuse_errors(findings)
    recipe.runtime.require(recipe.target, job.settings)
    is_quiet = job.settings.verbatim
    shown = (one for one in findings if one.severity == "warning" or not (is_quiet or one.option == "model"))
    return recipe, [finding.message for finding in shown]


def run_job(job: Job, monitor: Monitor | None = None) -> Result:
    monitor = monitor or Monitor()
    recipe, warnings = prepare(job, monitor)
    with explained(f"write to {job.out}"):
        result = (
            _run_verbatim(recipe, monitor) if job.settings.verbatim else result_of(recipe, *obtain(recipe, monitor))
        )
    return replace(result, notes=warnings + result.notes)


def obtain(recipe: Recipe, monitor: Monitor) -> tuple[Manifest, bool]:
    """The published build's manifest, and whether it was there already."""
    manifest, is_reused = _reuse_or_build(recipe, monitor)
    if (model_path := recipe.model.source.path) and str(model_path) != manifest.model_path:
        record_source(recipe.folder, model_path)
    return manifest, is_reused


def _reuse_or_build(recipe: Recipe, monitor: Monitor) -> tuple[Manifest, bool]:
    if existing := reusable_build(recipe):
        sweep(recipe.job.out)
        return existing, True
    lock = cache_folder() / "locks" / f"{bytes_digest(bytes(recipe.folder))[:24]}.lock"
    with monitor.holding(lock, "the same build in another process"):
        if not (existing := existing_build(recipe)):
            return _build(recipe, monitor), False
        if not recipe.job.is_check:
            existing.proof.require_not_failed(recipe.folder)
        if needs_validation(recipe, existing.proof):
            existing = _revalidate(recipe, existing, monitor)
        return existing, True


def reusable_build(recipe: Recipe) -> Manifest | None:
    if (existing := existing_build(recipe)) and not recipe.job.is_check:
        existing.proof.require_not_failed(recipe.folder)
    return existing if existing and not needs_validation(recipe, existing.proof) else None


def existing_build(recipe: Recipe) -> Manifest | None:
    with contextlib.suppress(InputError):
        manifest = read_manifest(recipe.folder / MANIFEST)
        if manifest.identity == recipe.identity and not altered_files(recipe.folder, manifest):
            return manifest
    return None


def _build(recipe: Recipe, monitor: Monitor) -> Manifest:
    gpu = holding_gpu(recipe, monitor) if recipe.target == "tensorrt" else contextlib.nullcontext()
    with gpu, staging_folder(recipe.job.out, recipe.folder.name) as staging:
        started = time.monotonic()
        folder = staging / "build"
        folder.mkdir()
        with start_from_snapshot(recipe, staging, monitor) as validator:
            draft = (tensorrt if recipe.uses_provider else direct).make(converted(validator), folder)
        monitor.phase("Publishing")
        # The caller would take the build for that of the files as they are now.
        recipe.require_unchanged()
        path = recipe.model.source.path
        manifest = Manifest(
            format=FORMAT,
            trtstudio=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - started, 1),
            identity=recipe.identity,
            model_path=str(path) if path else None,
            settings=settings_document(recipe.job.settings),
            files=folder_digests(folder),
            **vars(draft),
        )
        monitor.check()
        return publish(recipe, folder, manifest)


def publish(recipe: Recipe, folder: Path, manifest: Manifest) -> Manifest:
    flush(folder)
    write_manifest(folder, manifest)
    if recipe.folder.exists():
        # Another user or machine does not share our lock, and may have finished first.
        if theirs := reusable_build(recipe):
            return theirs
        to_trash(recipe.folder)
        manifest = replace(manifest, notes=[*manifest.notes, "An unusable build of this name was moved to the trash."])
    try:
        move(folder, recipe.folder)
    except OSError:
        if not (theirs := existing_build(recipe)):
            raise
        return theirs
    return manifest


def _revalidate(recipe: Recipe, manifest: Manifest, monitor: Monitor) -> Manifest:
    old_proof = manifest.proof
    try:
        with (
            explained("write temporary files"),
            create_temporary_directory() as directory,
            start_from_snapshot(recipe, directory, monitor) as validator,
        ):
            proof = validator.validate(load_spec(recipe, manifest, recipe.folder), validator.workspace.cwd)
    except OutputMismatchError as error:
        # One caller's strict tolerance does not make the build wrong for the others.
        if not error.is_within_default_limits:
            record_proof(recipe, manifest, error.proof)
        raise
    if old_proof.status == "failed" and not proof.is_as_strict_as(old_proof):
        return manifest
    if proof.status == "failed":
        return record_proof(recipe, manifest, proof)
    # A read-only directory still serves its builds.
    with contextlib.suppress(InputError):
        return record_proof(recipe, manifest, proof)
    return replace(manifest, proof=proof)


def record_proof(recipe: Recipe, manifest: Manifest, proof: Proof) -> Manifest:
    # A model that was rewritten meanwhile says nothing about this build.
    recipe.require_unchanged()
    write_manifest(recipe.folder, updated := replace(manifest, proof=proof))
    return updated


def _run_verbatim(recipe: Recipe, monitor: Monitor) -> Result:
    name = f"{recipe.slug}-{recipe.identity.fingerprint[:10]}"
    with holding_gpu(recipe, monitor), staging_folder(recipe.job.out, name) as staging:
        with start_from_snapshot(recipe, staging, monitor) as validator:
            draft = verbatim.make(validator)
        monitor.phase("Publishing")
        recipe.require_unchanged()
        monitor.check()
        return verbatim.publish(recipe, draft)


def result_of(recipe: Recipe, manifest: Manifest, reused: bool) -> Result:
    folder = recipe.folder
    files = [folder / name for name in (*manifest.files, MANIFEST)]
    entry, proof, shapes = folder / manifest.entry, manifest.proof, manifest.identity.shapes
    return Result(recipe.model.name, folder, reused, recipe.target, files, entry, proof, manifest.notes, shapes)
