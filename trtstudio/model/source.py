"""Where a model's bytes are, and whether the application passes them as a file or as a blob."""

import io
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from trtstudio.errors import InputError
from trtstudio.files import StrPath, absolute, bytes_digest, file_digest, reading


@dataclass(frozen=True)
class Source:
    content: Path | bytes = field(repr=False)
    name: str
    is_blob: bool
    data_folder: Path | None
    """Where external data is looked for."""

    @classmethod
    def of(
        cls,
        model: StrPath | bytes,
        *,
        as_blob: bool = False,
        name: str | None = None,
        data_folder: StrPath | None = None,
    ) -> "Source":
        folder = absolute(data_folder) if data_folder else None
        # The name reaches shipped manifests, so it keeps no directory of either platform's syntax.
        name = PureWindowsPath(name).name if name else None
        if isinstance(model, bytes | bytearray | memoryview):
            return cls(bytes(model), name or "blob", True, folder)
        path = absolute(model)
        if folder and not as_blob and os.path.realpath(folder) != os.path.realpath(path.parent):
            raise InputError(
                f"--data-folder (data_folder) is {folder}, but {path.name} is loaded as a file, and ONNX Runtime "
                f"reads a file's external data from its own directory, {path.parent}.",
                "Remove it, or add --as-blob (as_blob=True) if your application loads the model from bytes.",
            )
        return cls(path, name or path.name, as_blob, folder if as_blob and folder else path.parent)

    @property
    def path(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    @property
    def hashed_name(self) -> str:
        """The file name as the provider sees it; a blob has none."""
        return self.path.name if self.path and not self.is_blob else ""

    def open(self) -> AbstractContextManager[BinaryIO]:
        return reading(self.content) if isinstance(self.content, Path) else io.BytesIO(self.content)

    def digest(self) -> str:
        return file_digest(self.content) if isinstance(self.content, Path) else bytes_digest(self.content)
