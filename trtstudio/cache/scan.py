"""Lists the cache files under a folder. Links to folders are not followed."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trtstudio.cache.kinds import Decoded, decode, kind_by_name
from trtstudio.cache.layout import STAGING_PREFIX, TUNING_PREFIX
from trtstudio.cache.names import CacheName
from trtstudio.errors import InputError
from trtstudio.files import file_digest
from trtstudio.model.source import Source

Stamp = tuple[int, int, int]
_SKIPPED_FOLDERS = (".git", "__pycache__", "node_modules", "site-packages")


@dataclass(frozen=True, eq=False)
class CacheFile:
    """One version of one file: a change makes a new CacheFile, so what is worked out from it can be kept."""

    location: str
    stamp: Stamp
    is_building: bool

    @cached_property
    def path(self) -> Path:
        return Path(self.location)

    @cached_property
    def name(self) -> str:
        return self.location.rpartition(os.sep)[2]

    @cached_property
    def folder(self) -> str:
        return self.location.rpartition(os.sep)[0]

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def modified(self) -> float:
        return self.stamp[1] / 1e9

    @cached_property
    def cache_name(self) -> CacheName | None:
        return CacheName.parse(self.name)

    @cached_property
    def decoded(self) -> Decoded | None:
        try:
            return decode(Source(self.path, self.name, False, None))
        except InputError as error:
            kind = kind_by_name(self.name)
            return Decoded(kind, problem=error) if kind else None

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)


Listing = dict[str, CacheFile]


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def scan(root: Path, previous: Listing | None = None) -> Listing:
    """Every file, unread as yet. Those that have not changed since `previous` are the same objects."""
    previous, listing = previous or {}, {}
    for entry, is_building in _walk(str(root)):
        try:
            stamp = stamp_of(entry.stat())
        except OSError:
            continue
        known = previous.get(entry.path)
        listing[entry.path] = known if known and known.stamp == stamp else CacheFile(entry.path, stamp, is_building)
    return listing


def _walk(root: str) -> Iterator[tuple[os.DirEntry[str], bool]]:
    pending = [(root, STAGING_PREFIX in root)]
    while pending:
        folder, is_building = pending.pop()
        # Folders come and go during a scan; the next one will see the outcome.
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():
                    yield entry, is_building
                elif entry.is_dir(follow_symlinks=False) and not entry.name.startswith(
                    (*_SKIPPED_FOLDERS, ".Trash", TUNING_PREFIX)
                ):
                    pending.append((entry.path, is_building or entry.name.startswith(STAGING_PREFIX)))
