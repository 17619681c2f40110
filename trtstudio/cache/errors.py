"""Errors from decoding a cache file. Only DamagedFileError leads to the verdict `damaged`, which `prune` selects."""

from trtstudio.errors import InputError


class DamagedFileError(InputError):
    """The file is known to be corrupt. One that is unreadable, over a limit or of an unknown format is not."""


class SizeLimitError(InputError):
    """The file may be intact, but is too large to decode."""

    def __init__(self, name: str, kind: str, limit_bytes: int) -> None:
        super().__init__(
            f"{name} is over {limit_bytes // 2**20} MiB, the size limit for a {kind}.",
            f"Check that the file is a {kind}, and that nothing was appended to it.",
        )


def is_missing_file_error(error: InputError) -> bool:
    """Whether a read failed because there is no such file, as opposed to a denied permission or an I/O error."""
    return isinstance(error.__cause__, FileNotFoundError | NotADirectoryError | IsADirectoryError)
