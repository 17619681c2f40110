"""Which cache files need which others: a context model needs its engines, and an engine needs its profile."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from trtstudio.cache.context import Context
from trtstudio.cache.kinds import decode
from trtstudio.cache.names import engine_stem
from trtstudio.cache.scan import scan
from trtstudio.cache.verdicts import AuditedFile
from trtstudio.errors import InputError
from trtstudio.model.source import Source


def list_dependencies(audited: AuditedFile) -> list[str]:
    """The real paths of the files that this one needs. They may not exist."""
    if audited.kind == "engine":
        return [os.path.realpath(f"{engine_stem(audited.file.location)}.profile")]
    return _list_engines(audited.file.path) if audited.kind == "context" else []


def find_dependents(root: Path, audited: Sequence[AuditedFile]) -> dict[str, list[str]]:
    """For each real path, the locations of the files that need it."""
    dependents = defaultdict(list)
    for member in audited:
        for path in list_dependencies(member):
            dependents[path].append(member.file.location)
    # An audit omits the context models of other providers, and those in the directories above `root`.
    audited_locations = {member.file.location for member in audited}
    unaudited = [Path(path) for path in scan(root) if path.endswith(".onnx") and path not in audited_locations]
    for directory in root.parents:
        with contextlib.suppress(OSError):
            unaudited += directory.glob("*.onnx")
    for context_path in unaudited:
        for path in _list_engines(context_path):
            dependents[path].append(str(context_path))
    # A damaged profile is of no use to any engine.
    for member in audited:
        if member.kind == "profile" and member.verdict == "damaged" and not member.build:
            dependents.pop(os.path.realpath(member.file.path), None)
    return dependents


def _list_engines(context_path: Path) -> list[str]:
    with contextlib.suppress(InputError):
        decoded = decode(Source.of(context_path))
        if decoded and isinstance(decoded.content, Context):
            paths = (node.engine_path(context_path.parent) for node in decoded.content.nodes)
            return [os.path.realpath(path) for path in paths if path]
    return []
