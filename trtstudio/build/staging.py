"""Working directories that the next run removes if their process is killed."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trtstudio.cache.layout import STAGING_PREFIX
from trtstudio.errors import explained

_TEMPORARY_PREFIX = "trtstudio-temporary-"
_LOCK_SUFFIX = ".lock"


@contextmanager
def staging_folder(out: Path, name: str) -> Iterator[Path]:
    """The hidden directory in which a build is made, so that it can appear whole, by rename."""
    with contextlib.ExitStack() as stack:
        with explained(f"write to {out}"):
            out.mkdir(parents=True, exist_ok=True)
            sweep(out)
            directory = stack.enter_context(_create_locked_directory(out, f"{STAGING_PREFIX}{name}-", 0o777))
        yield directory


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Only this user can read it. `parent` defaults to the system's temporary directory."""
    with contextlib.ExitStack() as stack:
        with explained("write temporary files"):
            parent = parent or Path(tempfile.gettempdir())
            sweep(parent, _TEMPORARY_PREFIX)
            directory = stack.enter_context(_create_locked_directory(parent, _TEMPORARY_PREFIX, 0o700))
        yield directory


@contextmanager
def _create_locked_directory(parent: Path, prefix: str, mode: int) -> Iterator[Path]:
    from filelock import FileLock

    directory = parent / f"{prefix}{secrets.token_hex(4)}"
    # The lock comes first and goes last, so a directory whose lock is free has been abandoned.
    # A session's directory is released by whichever thread collects the session.
    with FileLock(_get_lock_path(directory), thread_local=False):
        try:
            directory.mkdir(mode)
            yield directory
        finally:
            _remove_locked_directory(directory)


def sweep(parent: Path, prefix: str = STAGING_PREFIX) -> None:
    """Removes what killed processes left behind."""
    for lock_path in parent.glob(f"{prefix}*{_LOCK_SUFFIX}"):
        from filelock import FileLock

        with contextlib.suppress(OSError), FileLock(lock_path, timeout=0):
            _remove_locked_directory(lock_path.with_suffix(""))


def _remove_locked_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    # If a file is still in use, the lock file stays, so that the next sweep tries again.
    if not os.path.lexists(directory):
        with contextlib.suppress(OSError):
            _get_lock_path(directory).unlink()


def flush(folder: Path) -> None:
    """After a power cut, a renamed folder must not turn out to hold empty files."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(directory.name + _LOCK_SUFFIX)
