"""File operations that never leave half a file or lose a whole one."""

import errno
import hashlib
import itertools
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from blake3 import blake3

from trtstudio.errors import InputError, explained

StrPath = str | os.PathLike[str]
_WINDOWS_IN_USE = (5, 32)
_PROBED_SLOT_COUNT = 32


def absolute(path: StrPath) -> Path:
    """A link's name is kept: the provider hashes the name that it is given, not the link's target."""
    if "\0" in os.fspath(path):
        raise InputError(f"The path {os.fspath(path)!r} has a null character.", "Remove it.")
    path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - Path.expanduser raises on a name such as ~x
    if ".." not in path.parts:
        return path
    # Path.resolve raises RuntimeError on a loop of links.
    return Path(os.path.realpath(path)) if path.name == ".." else Path(os.path.realpath(path.parent), path.name)


@contextmanager
def reading(path: Path) -> Iterator[BufferedReader]:
    # Not a memory map: one kills the process when another program truncates the file.
    with explained(f"read {path}"):
        mode = path.stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise InputError(f"{path} is a pipe or a device.", "Name an ordinary file, or pipe a model to '-'.")
        with path.open("rb") as file:
            yield file


def move(old: Path, new: Path) -> None:
    """Windows refuses while a virus scanner or any other reader has a file open, which is soon over."""
    deadline = time.monotonic() + 5
    while True:
        try:
            old.replace(new)
            return
        except PermissionError as error:
            if getattr(error, "winerror", 0) not in _WINDOWS_IN_USE or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    with explained(f"write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _reserve_partial_file(path.parent) as partial_path:
            with partial_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            move(partial_path, path)


@contextmanager
def _reserve_partial_file(directory: Path) -> Iterator[Path]:
    """Partial files are numbered, so those of killed writers are found without listing `directory`."""
    for index in range(_PROBED_SLOT_COUNT):
        if os.path.lexists(_get_slot_lock_path(directory, index)):
            with suppress(OSError), _lock_slot(directory, index):
                pass
    with ExitStack() as stack:
        for index in itertools.count():
            try:
                partial_path = stack.enter_context(_lock_slot(directory, index))
                break
            except TimeoutError:
                continue
            except OSError:
                # An existing lock file that cannot be opened is another user's.
                if not os.path.lexists(_get_slot_lock_path(directory, index)):
                    raise
        yield partial_path


def _get_slot_lock_path(directory: Path, index: int) -> Path:
    return directory / f".trtstudio-{index}.lock.part"


@contextmanager
def _lock_slot(directory: Path, index: int) -> Iterator[Path]:
    """Yields the slot's unused partial path, and leaves no file. Raises TimeoutError if a live writer holds it."""
    from filelock import FileLock

    lock_path, partial_path = _get_slot_lock_path(directory, index), directory / f".trtstudio-{index}.part"
    with FileLock(lock_path, timeout=0):
        try:
            partial_path.unlink(missing_ok=True)
            yield partial_path
        finally:
            partial_path.unlink(missing_ok=True)
            # After the release, the file could be the next writer's lock. On Windows, filelock removes it.
            with suppress(OSError):
                lock_path.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def require_replaceable(path: Path, kind: str, is_own_file: Callable[[Path], bool]) -> None:
    """Raises InputError unless the user's output `path` is writable, and absent, empty or accepted by `is_own_file`."""
    with explained(f"write {path}"):
        try:
            status = path.lstat()
        except FileNotFoundError:
            pass
        else:
            if not (path.is_file() and (status.st_size == 0 or is_own_file(path))):
                raise InputError(
                    f"{path} exists and is not a {kind} that TRT Studio wrote, so it is not replaced.",
                    "Choose another name, or remove it first.",
                )
        directory = next(parent for parent in path.resolve().parents if parent.exists())
        if not os.access(directory, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


@contextmanager
def open_output_file(path: Path, kind: str, is_own_file: Callable[[Path], bool]) -> Iterator[BinaryIO]:
    """`replacing`, for a path that the user chose. A symbolic link is kept, and its target is replaced."""
    require_replaceable(path, kind, is_own_file)
    with replacing(path.resolve()) as file:
        yield file
        # Another program may have created the file during a long write.
        require_replaceable(path, kind, is_own_file)


def bytes_digest(content: bytes) -> str:
    return blake3(content).hexdigest()


def file_digest(path: Path) -> str:
    with reading(path) as file:
        return hashlib.file_digest(file, blake3).hexdigest()  # type: ignore[type-var]


def read_file_states(paths: Iterable[Path]) -> list[tuple[int, ...]]:
    """A value that changes when a file is written or replaced, even if its content is then restored."""
    try:
        statuses = [status for path in paths for status in (path.lstat(), path.stat())]
    except OSError:
        return []
    return [(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]


def is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def to_trash(path: Path) -> None:
    if sys.platform == "win32" or sys.platform == "darwin":
        from send2trash import send2trash as move_to_trash
    else:
        from trtstudio.trash import move_to_trash

    with explained(f"move {path} to the trash"):
        move_to_trash(path)


def shown_path(path: Path) -> str:
    """From the working directory, where it lies inside that."""
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")
