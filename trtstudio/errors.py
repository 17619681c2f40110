"""Failures that a user can act on. Each gives its cause and its remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath


class StudioError(Exception):
    """Base of every error that TRT Studio raises on purpose."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class InputError(StudioError):
    """A model, option, path or other input cannot be used."""

    exit_status = 2


class BuildError(StudioError):
    """TensorRT made no engine, or the engine failed its proof."""


class CancelledError(StudioError):
    exit_status = 130

    def __init__(self, cause: str = "Cancelled.", remedy: str = "") -> None:
        super().__init__(cause, remedy)


_REMEDIES = {
    errno.ENOENT: "Check the path.",
    errno.EISDIR: "Name a file, not a folder.",
    errno.ENOSPC: "Free some space, or choose another disk.",
    errno.ENOTDIR: "Part of that path is a file; choose another place.",
    errno.EEXIST: "A file of that name is in the way; choose another place.",
    errno.ENAMETOOLONG: "Use a shorter name.",
}


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn an operating system error into "Cannot <action>", with a remedy."""
    try:
        yield
    except OSError as error:
        raise _create_os_error(action, error) from error


@contextmanager
def translate_path_errors() -> Iterator[None]:
    """Wraps an entry point: even a test such as Path.is_dir raises for a forbidden or overlong path."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise _create_os_error(f"access {error.filename}", error) from error
    except UnicodeEncodeError as error:
        if error.encoding != "utf-8":
            raise
        raise _create_encoding_error(error) from None


def require_utf8(*values: object) -> None:
    """Checks each string and path, also inside lists and dictionaries. A runtime and a manifest take only UTF-8."""
    for value in values:
        if isinstance(value, dict | list | tuple):
            require_utf8(*(value.values() if isinstance(value, dict) else value))
        elif isinstance(value, str | PurePath):
            try:
                str(value).encode()
            except UnicodeEncodeError as error:
                raise _create_encoding_error(error) from None


def _create_encoding_error(error: UnicodeEncodeError) -> InputError:
    excerpt = error.object[max(0, error.start - 100) : error.end + 100]
    return InputError(
        f"{excerpt!r} is not valid UTF-8.", "Rename that file or directory, or link to it by another name."
    )


def _create_os_error(action: str, error: OSError) -> InputError:
    remedy = _REMEDIES.get(error.errno or 0, "Check its permissions, or choose another place.")
    return InputError(f"Cannot {action}: {error.strerror or error}.", remedy)
