"""What no manifest holds: each verbatim engine's identity, and the model files that share a build or an engine."""

import contextlib
import os
from pathlib import Path

import msgspec

from trtstudio.cache.manifest import Identity
from trtstudio.errors import InputError
from trtstudio.files import bytes_digest, file_digest, write_whole
from trtstudio.folders import cache_folder


def _record_path(file: Path, digest: str) -> Path:
    return cache_folder() / "records" / str(file.stat().st_size) / f"{digest}.json"


def record(file: Path, identity: Identity) -> None:
    write_whole(_record_path(file, file_digest(file)), msgspec.json.encode(identity))


def recorded(file: Path) -> Identity | None:
    try:
        # Filed by size first, so that engines from elsewhere are ruled out without being read.
        if not _record_path(file, "").parent.is_dir():
            return None
        return msgspec.json.decode(_record_path(file, file_digest(file)).read_bytes(), type=Identity)
    except (OSError, InputError, msgspec.DecodeError):
        return None


def _get_sources_directory(artifact: Path) -> Path:
    return cache_folder() / "records" / "sources" / bytes_digest(os.fsencode(os.path.realpath(artifact)))


def record_source(artifact: Path, model_path: Path) -> None:
    """Notes that the model at `model_path` uses `artifact`, a build directory or a verbatim file."""
    content = os.fsencode(model_path)
    # A read-only cache directory must not fail a build.
    with contextlib.suppress(OSError, InputError):
        if not (path := _get_sources_directory(artifact) / bytes_digest(content)).exists():
            write_whole(path, content)


def list_sources(artifact: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.fsdecode(path.read_bytes()) for path in _get_sources_directory(artifact).glob("[!.]*"))
    return []
