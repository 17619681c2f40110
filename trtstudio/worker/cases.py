"""The arrays of validation cases, as files that the parent and its workers share."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Feed = dict[str, Array]
_NARROW_TYPES = {"tensor(int32)": "int32", "tensor(float)": "float32"}


def get_array_path(directory: Path, case_index: int, label: str, tensor_index: int) -> Path:
    """`label` is "input", "expected", "actual" or a trial's. A tensor's name need not be a valid file name."""
    return directory / f"{case_index}-{label}-{tensor_index}.npy"


def save_arrays(directory: Path, case_index: int, label: str, arrays: Iterable[Array]) -> None:
    for tensor_index, array in enumerate(arrays):
        np.save(get_array_path(directory, case_index, label, tensor_index), array)


def load_feed(directory: Path, case_index: int, names: list[str]) -> Feed:
    return {name: np.load(get_array_path(directory, case_index, "input", index)) for index, name in enumerate(names)}


def load_session_feed(session: Any, directory: Path, case_index: int, names: list[str]) -> Feed:
    """In the types that `session` takes, which are 32-bit for a build with narrowed inputs."""
    types = {info.name: _NARROW_TYPES.get(info.type) for info in session.get_inputs()}
    feed = load_feed(directory, case_index, names)
    return {name: array.astype(types.get(name) or array.dtype, copy=False) for name, array in feed.items()}


def wait_for_cases(directory: Path) -> int:
    """The parent writes them while the engine builds, and kills this worker if that fails."""
    while not (directory / "count").exists():
        time.sleep(0.02)
    return int((directory / "count").read_text())


def announce_cases(directory: Path, count: int) -> None:
    (directory / "count.part").write_text(str(count))
    (directory / "count.part").rename(directory / "count")
