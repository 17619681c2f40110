"""What the file tree shows, worked out away from the window's thread."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from trtstudio.cache.kinds import kind_by_name
from trtstudio.cache.layout import STAGING_PREFIX
from trtstudio.cache.manifest import MANIFEST
from trtstudio.cache.scan import CacheFile, Listing
from trtstudio.cache.verdicts import VERDICTS, AuditedFile
from trtstudio.explain.plan import Plan
from trtstudio.explain.trace import model_label
from trtstudio.text import printable

BADGES = ("", "expected", "possible", "building", *VERDICTS)
"""A group shows the last of these that it holds."""
_UNTRACED, _SHARED = "No known model", "Shared by all models"


class Row(NamedTuple):
    name: str
    badge: str
    size: int | None = None
    modified: float | None = None


class Group(NamedTuple):
    row: Row
    files: dict[str, Row]
    """By path."""


def file_groups(
    root: Path, listing: Listing, audited: Mapping[CacheFile, AuditedFile], plan: Plan | None, wanted: str
) -> dict[str, Group]:
    """Keyed by a build's folder, a model's path, or a title."""
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    start = f"{root}{os.sep}"
    planned = {file.path.name: file for file in plan.files} if plan else {}
    plan_group = ""
    if plan and planned:
        plan_group = model_label(plan.recipe.model) if plan.recipe.settings.verbatim else str(plan.recipe.folder)
    builds = {
        file.folder for file in listing.values() if file.name == MANIFEST and not file.is_building and file.decoded
    }
    seen = set(listing)

    for location, file in listing.items():
        verdict = audited.get(file)
        badge: str = verdict.verdict if verdict else ""
        if file.is_building:
            folder, _, inner = location.partition(STAGING_PREFIX)[2].partition(os.sep)
            if not inner.startswith(("build", f"work{os.sep}mirror")) or file.name.endswith(".part"):
                continue
            group, badge = start + folder.rpartition("-")[0], "building"
            location = group + os.sep + inner.partition(os.sep)[2]
            if file.name in planned and plan and (plan.recipe.settings.verbatim or group == plan_group):
                group, location = plan_group, str(planned[file.name].path)
            seen.add(location)
        elif verdict:
            group = verdict.build or verdict.judgement.model or _untraced_group(file)
        elif file.folder in builds:
            group = file.folder
        elif file.cache_name or kind_by_name(file.name) or (file.decoded and file.decoded.kind != "model"):
            group = _untraced_group(file)
        else:
            continue
        name = location.removeprefix(group + os.sep).removeprefix(start)
        groups[group][location] = Row(printable(name), badge, file.size, file.modified)

    for one in plan.files if plan else ():
        if (location := str(one.path)) not in seen:
            name = location.removeprefix(plan_group + os.sep).removeprefix(start)
            groups[plan_group][location] = Row(printable(name), "expected" if one.certain else "possible")

    words = wanted.lower().split()
    shown = {}
    for key, files in groups.items():
        title = printable(key.rpartition(os.sep)[2])
        if words:
            files = {
                at: row
                for at, row in files.items()
                if all(w in f"{title} {row.name} {row.badge}".lower() for w in words)
            }
        if files:
            badge = max({row.badge for row in files.values()}, key=BADGES.index)
            size = sum(row.size or 0 for row in files.values())
            modified = max(row.modified or 0 for row in files.values())
            shown[key] = Group(Row(title, badge, size if modified else None, modified or None), files)
    return shown


def _untraced_group(file: CacheFile) -> str:
    if file.name.endswith(".timing"):
        return _SHARED
    name = file.cache_name
    return f"{name.prefix or name.graph} (no known model)" if name else _UNTRACED
