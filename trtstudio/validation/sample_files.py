"""Finds the files of each sample, and reads their arrays: .npz, .npy, and ONNX's test-data .pb."""

import contextlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from trtstudio.errors import InputError, explained
from trtstudio.files import bytes_digest, file_digest, reading
from trtstudio.model.schema import pb
from trtstudio.shapes.profiles import Shape
from trtstudio.text import listed, size_text

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]

_ARRAY_SUFFIXES = (".npz", ".npy")
MAX_SAMPLE_BYTES = 2**30
SAVE_REMEDY = "Save one array for each input, with numpy.savez(path, name=array)."
_TEST_DATA_NAME = re.compile(r"input_(\d+)\.pb")
_READ_ERRORS = (ValueError, TypeError, EOFError, zlib.error, RuntimeError, TokenError, DecodeError)


class ArrayHeader(NamedTuple):
    shape: Shape
    dtype: "np.dtype[Any]"


class SampleFiles(msgspec.Struct, frozen=True):
    """One value for each of a model's inputs."""

    path: Path
    """The file, or the directory that has a file for each input."""
    files: tuple[Path, ...]

    def compute_digest(self) -> str:
        digests = list(map(file_digest, self.files))
        return digests[0] if len(digests) == 1 else bytes_digest("".join(digests).encode())


def list_sample_files(directory: Path) -> list[Path]:
    """Returns the sample files of `directory`, and the test data of its subdirectories."""
    with explained(f"list {directory}"):
        entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
        files = [path for path in entries if path.suffix.lower() in _ARRAY_SUFFIXES and not path.is_dir()]
        test_data = (*directory.glob("input_*.pb"), *directory.glob("*/input_*.pb"))
        return files + sorted(path for path in test_data if _TEST_DATA_NAME.fullmatch(path.name))


def is_sample_path(path: Path) -> bool:
    """Whether `path` names a sample, or a directory of samples that is not an engine cache."""
    with contextlib.suppress(InputError, OSError):
        if path.is_dir():
            return bool(list_sample_files(path)) and not any((*path.glob("*.engine"), *path.glob("*/*.engine")))
    return path.suffix.lower() in _ARRAY_SUFFIXES or bool(_TEST_DATA_NAME.fullmatch(path.name))


def find_samples(
    paths: Iterable[Path], input_names: Sequence[str], output_names: Sequence[str]
) -> Iterator[SampleFiles]:
    for path in paths:
        with explained(f"read {path}"):
            is_directory = path.is_dir()
        if not is_directory:
            yield SampleFiles(path, (path,))
            continue
        expected_outputs = {f"{name}.npy" for name in output_names if name not in input_names}
        if not (files := [file for file in list_sample_files(path) if file.name not in expected_outputs]):
            raise InputError(f"{path} has no .npz, .npy or input_N.pb file.", SAVE_REMEDY)
        groups: dict[Path, list[Path]] = {}
        for file in files:
            is_one_input = file.suffix == ".pb" or (file.suffix.lower() == ".npy" and len(input_names) > 1)
            groups.setdefault(file.parent if is_one_input else file, []).append(file)
        yield from (SampleFiles(group_path, tuple(group)) for group_path, group in groups.items())


@contextmanager
def _open_sample_file(path: Path) -> Iterator[IO[bytes]]:
    import zipfile

    with reading(path) as file:
        try:
            yield file
        except (zipfile.BadZipFile, *_READ_ERRORS) as error:
            raise InputError(f"{path} cannot be read as a sample: {str(error).rstrip('.')}.", SAVE_REMEDY) from None


def _read_header(file: IO[bytes]) -> ArrayHeader:
    from numpy.lib import format as npy

    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return ArrayHeader(shape, dtype)


def require_size_limit(path: Path, byte_count: int) -> None:
    if byte_count > MAX_SAMPLE_BYTES:
        raise InputError(
            f"{path} holds {size_text(byte_count)} of arrays, and the limit for one sample is 1 GiB.",
            "Split it into smaller batches, one file each, and pass their directory.",
        )


class SampleReader:
    """Reads a sample's headers when created, and its arrays on request."""

    def __init__(self, sample: SampleFiles, input_names: Sequence[str]) -> None:
        self._input_names = input_names
        self._members: dict[str, tuple[Path, str]] = {}
        self._tensors: dict[str, Array] = {}
        self.headers: dict[str, ArrayHeader] = {}
        for path in sample.files:
            with _open_sample_file(path) as file:
                if path.suffix.lower() == ".pb":
                    self._read_tensor(path, file)
                elif file.read(2) == b"PK" or path.suffix.lower() == ".npz":
                    self._read_archive(path, file)
                else:
                    file.seek(0)
                    name = input_names[0] if len(input_names) == 1 else path.stem
                    self.headers[name], self._members[name] = _read_header(file), (path, "")
        if missing := [name for name in input_names if name not in self.headers]:
            raise InputError(
                f"{sample.path} has no array named {listed(map(repr, missing))}; "
                f"it has {listed(map(repr, self.headers)) or 'none'}.",
                f"{SAVE_REMEDY} The model's inputs are {listed(input_names, 20)}.",
            )

    def _read_archive(self, path: Path, file: IO[bytes]) -> None:
        import zipfile

        with zipfile.ZipFile(file) as archive:
            require_size_limit(path, sum(member.file_size for member in archive.infolist()))
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            # numpy.savez names an array that has no keyword arr_0.
            is_unnamed = members == ["arr_0.npy"] and len(self._input_names) == 1
            for member in members:
                name = self._input_names[0] if is_unnamed else member.removesuffix(".npy")
                with archive.open(member) as member_file:
                    self.headers[name], self._members[name] = _read_header(member_file), (path, member)

    def _read_tensor(self, path: Path, file: IO[bytes]) -> None:
        import onnx

        require_size_limit(path, path.stat().st_size)
        tensor = onnx.TensorProto.FromString(file.read())
        if tensor.data_location == pb.TensorProto.EXTERNAL or not tensor.data_type:
            raise ValueError("it is not a tensor that holds its own data")
        index = int(match[1]) if (match := _TEST_DATA_NAME.fullmatch(path.name)) else 0
        name = tensor.name or (self._input_names[index] if index < len(self._input_names) else path.stem)
        self._tensors[name] = array = onnx.numpy_helper.to_array(tensor)
        self.headers[name] = ArrayHeader(array.shape, array.dtype)

    def read_array(self, name: str) -> "Array":
        import zipfile

        from numpy.lib import format as npy

        if name in self._tensors:
            return self._tensors[name]
        path, member = self._members[name]
        with _open_sample_file(path) as file:
            if not member:
                return npy.read_array(file)
            with zipfile.ZipFile(file) as archive, archive.open(member) as member_file:
                return npy.read_array(member_file)
