"""Chooses cache files to throw away, and moves them to the trash."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from trtstudio.cache.dependencies import find_dependents, list_dependencies
from trtstudio.cache.names import ENGINE_SUFFIXES, engine_stem
from trtstudio.cache.scan import Stamp, stamp_of
from trtstudio.cache.verdicts import VERDICTS, AuditedFile, Verdict
from trtstudio.errors import InputError
from trtstudio.files import is_inside, to_trash

Unit = list[AuditedFile]
"""Files that are of use only together: a build, or an engine and its profile."""


@dataclass(frozen=True)
class Criteria:
    verdicts: Collection[Verdict] = ()
    older_than: float | None = None
    """In seconds."""
    budget: int | None = None
    """The bytes that may remain; the oldest go first."""
    locations: Collection[str] | None = None


@dataclass(frozen=True)
class Pruning:
    units: list[Unit]
    spared: list[tuple[AuditedFile, str]] = field(default_factory=list)

    @property
    def files(self) -> list[AuditedFile]:
        return [file for unit in self.units for file in unit]

    @property
    def size(self) -> int:
        return _size(self.files)


def choose(root: Path, audited: list[AuditedFile], criteria: Criteria) -> Pruning:
    # Context models go first among equals, so that they free their engines.
    candidates = sorted(
        (unit for unit in _group_into_units(audited) if _matches(unit, criteria)),
        key=lambda unit: (_modified(unit), unit[0].kind != "context"),
    )
    needed_by = find_dependents(root, audited) if candidates else {}
    chosen: list[Unit] = []
    gone: set[str] = set()
    excess = _size(audited) - criteria.budget if criteria.budget is not None else float("inf")
    # One round for each level of dependency: a context model frees its engine, which frees a shared profile.
    for _ in range(3):
        spared = []
        for unit in candidates:
            if excess <= 0:
                break
            if _obstacle(root, unit, needed_by, gone):
                spared.append(unit)
            else:
                chosen.append(unit)
                gone.update(one.file.location for one in unit)
                excess -= _size(unit)
        candidates = spared
    reasons = [_obstacle(root, unit, needed_by, gone) for unit in spared]
    return Pruning(chosen, [(file, reason) for unit, reason in zip(spared, reasons, strict=True) for file in unit])


def carry_out(pruning: Pruning) -> Pruning:
    """What was really moved. A file that changed since the preview stays: something may be writing it."""
    moved, spared = [], list(pruning.spared)
    staying: set[str] = set()
    for planned_unit in pruning.units:
        # A file that is gone was removed by another process, such as a concurrent prune.
        stamps = {member: stamp for member in planned_unit if (stamp := _read_stamp(member.file.path))}
        unit = list(stamps)
        if any(stamps[member] != member.file.stamp or os.path.realpath(member.file.path) in staying for member in unit):
            spared += [(file, "It, or a file that needs it, changed since the preview.") for file in unit]
            staying.update(path for member in unit for path in list_dependencies(member))
        elif unit and (moved_files := _move_to_trash(unit)):
            moved.append(moved_files)
    return Pruning(moved, spared)


def _move_to_trash(unit: Unit) -> Unit:
    """The files that this process moved. A build directory that holds nothing else is moved as a whole."""
    if unit[0].build and _list_files(Path(unit[0].build)) == {member.file.path for member in unit}:
        return unit if _trash_if_present(Path(unit[0].build)) else []
    return [member for member in unit if _trash_if_present(member.file.path)]


def _trash_if_present(path: Path) -> bool:
    try:
        to_trash(path)
    except InputError:
        if os.path.lexists(path):
            raise
        return False
    return True


def _list_files(directory: Path) -> set[Path]:
    try:
        return {path for path in directory.rglob("*") if not path.is_dir() or path.is_symlink()}
    except OSError:
        return set()


def _group_into_units(audited: list[AuditedFile]) -> list[Unit]:
    """A full and a stripped engine share one profile, but are separate units. That profile is then a unit too."""
    engine_locations = {member.file.location for member in audited if member.kind == "engine" and not member.build}
    units = defaultdict(list)
    for member in audited:
        key = member.build or member.file.location
        if member.kind == "profile" and not member.build:
            engines = engine_locations & {engine_stem(key) + suffix for suffix in ENGINE_SUFFIXES}
            key = engines.pop() if len(engines) == 1 else key
        units[key].append(member)
    return list(units.values())


def _matches(unit: Unit, criteria: Criteria) -> bool:
    if criteria.locations is not None and not any(one.file.location in criteria.locations for one in unit):
        return False
    # An engine is rebuilt if its profile is damaged, so the worst verdict speaks for the unit.
    if criteria.verdicts and max((one.verdict for one in unit), key=VERDICTS.index) not in criteria.verdicts:
        return False
    return criteria.older_than is None or time.time() - _modified(unit) > criteria.older_than


def _obstacle(root: Path, unit: Unit, needed_by: dict[str, list[str]], gone: set[str]) -> str:
    own = {one.file.location for one in unit}
    for one in unit:
        if one.file.path.is_symlink() or not is_inside(one.file.path, root):
            return "It is a link."
        if one.kind == "calibration" and not one.build:
            return "A calibration table is your own work, not a cache."
        if one.file.decoded and one.file.decoded.is_unsupported_manifest:
            return "Its manifest is not understood, so the build's files are unknown."
        for dependent in needed_by.get(os.path.realpath(one.file.path), ()):
            if dependent not in gone and dependent not in own:
                return f"The {'engine' if one.kind == 'profile' else 'context model'} {dependent} needs it."
    return ""


def _read_stamp(path: Path) -> Stamp | None:
    try:
        return stamp_of(path.lstat())
    except OSError:
        return None


def _modified(unit: Unit) -> float:
    return max(one.file.modified for one in unit)


def _size(files: Iterable[AuditedFile]) -> int:
    return sum(one.file.size for one in files)
