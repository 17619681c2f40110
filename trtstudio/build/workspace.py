"""A model laid out where a worker can read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trtstudio.build.sessions import DATA_FOLDER, cpu_spec
from trtstudio.build.staging import create_temporary_directory
from trtstudio.errors import explained
from trtstudio.model.reader import Model
from trtstudio.options.table import Value
from trtstudio.worker.protocol import Json


@dataclass(frozen=True)
class Workspace:
    folder: Path
    model_file: Path
    data_folder: Path | None
    """Set for a blob with external data."""
    data_anchor: Path
    """TensorRT's parser looks for external data beside this path."""

    @classmethod
    def prepare(cls, model: Model, folder: Path) -> "Workspace":
        source = model.source
        folder.mkdir(exist_ok=True)
        if isinstance(source.content, bytes):
            (folder / "blob").write_bytes(source.content)
        data_folder = source.data_folder if source.is_blob and model.external_files else None
        file = source.path or folder / "blob"
        return cls(folder, file, data_folder, (source.data_folder or folder) / file.name)

    @classmethod
    @contextmanager
    def temporary(cls, model: Model) -> Iterator["Workspace"]:
        with explained("write temporary files"), create_temporary_directory() as directory:
            yield cls.prepare(model, directory)

    @property
    def cwd(self) -> Path:
        """Before 1.21, ONNX Runtime looks for a blob's external data only in the working directory."""
        return self.data_folder or self.folder

    @property
    def data_options(self) -> dict[str, Value]:
        return {DATA_FOLDER: str(self.data_folder)} if self.data_folder else {}

    def on_cpu(self, level: str = "ORT_ENABLE_BASIC") -> Json:
        return cpu_spec(self.model_file, level=level, data_folder=self.data_folder)

    def subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name
