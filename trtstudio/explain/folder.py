"""Audits a folder once, from start to finish."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import load_runtime
from trtstudio.cache.manifest import MANIFEST
from trtstudio.cache.scan import CacheFile, Listing, scan
from trtstudio.cache.verdicts import AuditedFile
from trtstudio.errors import InputError, explained
from trtstudio.explain.audit import Auditor
from trtstudio.explain.settle import can_settle, settle
from trtstudio.model.reader import Model, open_model
from trtstudio.model.source import Source


def audit_folder(
    folder: Path, sources: Sequence[Source], python: str | None, assume: str, monitor: Monitor, *, run: bool
) -> list[AuditedFile]:
    """With `run`, engines are run, and only against models that the user named."""
    with explained(f"list {folder}"):
        next(folder.iterdir(), None)
    listing = scan(folder)
    models = list(map(open_model, sources))
    discovered = [] if models else open_model_files(find_model_files(listing))
    auditor = Auditor(models, load_runtime(python, monitor), assume, monitor=monitor, discovered=discovered)
    audited = auditor.audit(listing)
    if not run:
        return audited
    if not models or not can_settle(auditor):
        requirement = "a GPU and runtime that match the audited versions" if models else "a model, given with --model"
        monitor.phase(f"No engine was run: that requires {requirement}.")
        return audited
    auditor.accept(settle(auditor, audited, monitor))
    return auditor.audit(listing)


def find_model_files(listing: Listing) -> list[CacheFile]:
    """The models that lie in the directory itself, outside any build."""
    files = [file for file in listing.values() if not file.is_building]
    builds = {file.folder for file in files if file.name == MANIFEST and file.decoded}
    model_files = [file for file in files if file.decoded and file.decoded.kind == "model"]
    return [file for file in model_files if str(file.path.parent.parent) not in builds]


def open_model_files(files: Iterable[CacheFile]) -> list[Model]:
    models = []
    for file in files:
        with contextlib.suppress(InputError):
            models.append(open_model(Source.of(file.path)))
    return models
