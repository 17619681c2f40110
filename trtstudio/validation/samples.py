"""Checks the user's samples against a model, before any work is done with them."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import msgspec

from trtstudio.errors import InputError, explained
from trtstudio.files import shown_path
from trtstudio.model.reader import Model
from trtstudio.model.tensors import TensorInfo
from trtstudio.shapes.profiles import INT32_MAX, INT32_MIN, format_shape
from trtstudio.shapes.solution import SampleShapes, can_be_shape_input
from trtstudio.validation.input_roles import InputRoles
from trtstudio.validation.sample_files import ArrayHeader, SampleFiles, SampleReader, find_samples, require_size_limit

if TYPE_CHECKING:
    from trtstudio.validation.sample_files import Array

NUMPY_TYPES = {"bool", "float16", "float32", "float64"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
_checked_samples: "WeakKeyDictionary[Model, dict[object, Sample]]" = WeakKeyDictionary()


class Sample(msgspec.Struct, frozen=True):
    files: SampleFiles
    digest: str
    shapes: SampleShapes
    non_finite_inputs: list[str]
    """The inputs that hold NaN or infinity, which the graph accepts there."""


def load_samples(paths: Iterable[Path], model: Model) -> list[Sample]:
    """Raises InputError for a sample that does not suit `model`. An unchanged sample is read once."""
    samples, known, roles = [], _checked_samples.setdefault(model, {}), InputRoles(model)
    for files in find_samples(paths, [info.name for info in model.inputs], [info.name for info in model.outputs]):
        with explained(f"read {files.path}"):
            key = files, *((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files.files))
        if key not in known:
            known[key] = _check_sample(files, model, roles)
        samples.append(known[key])
    return samples


def read_feed(sample: Sample, model: Model) -> dict[str, "Array"]:
    """Returns the sample's arrays, in the model's order and types."""
    reader = SampleReader(sample.files, [info.name for info in model.inputs])
    return {info.name: _convert_array(reader.read_array(info.name), info) for info in model.inputs}


def _check_sample(files: SampleFiles, model: Model, roles: InputRoles) -> Sample:
    import numpy as np

    reader, path = SampleReader(files, [info.name for info in model.inputs]), files.path
    headers = {info.name: reader.headers[info.name] for info in model.inputs}
    has_data = any(math.prod(header.shape) for header in headers.values())
    for info in model.inputs:
        if problem := _find_header_problem(headers[info.name], info, has_data):
            raise InputError(f"In {path}, {info.name!r} {problem}.", "Save an input that the model takes.")
    require_size_limit(path, sum(math.prod(shape) * dtype.itemsize for shape, dtype in headers.values()))
    values, non_finite_inputs = {}, []
    for info in (info for info in model.inputs if info.dtype in NUMPY_TYPES):
        stored = reader.read_array(info.name)
        array = _convert_array(stored, info)
        if array.dtype.kind in "iu" and (array != stored).any():
            raise InputError(f"In {path}, {info.name!r} has values beyond {info.dtype}.", "Correct those values.")
        if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
            non_finite_inputs.append(info.name)
            if roles.accepts_negative_infinity(info.name):
                is_finite |= np.isneginf(array)
            if not is_finite.all() and not roles.accepts_non_finite(info.name):
                index = tuple(map(int, np.unravel_index(is_finite.argmin(), array.shape)))
                kind = "NaN" if np.isnan(array[index]) else f"infinity, as {info.dtype},"
                raise InputError(
                    f"In {path}, {info.name!r} holds {kind} at index {list(index)}.",
                    "Correct the preprocessing that wrote it, or leave that sample out.",
                )
        if can_be_shape_input(info):
            values[info.name] = tuple(max(INT32_MIN, min(value, INT32_MAX)) for value in array.ravel().tolist())
    shapes = SampleShapes(shown_path(path), {name: header.shape for name, header in headers.items()}, values)
    return Sample(files, files.compute_digest(), shapes, non_finite_inputs)


def _find_header_problem(header: ArrayHeader, info: TensorInfo, has_data: bool) -> str:
    import numpy as np

    shape, text = header.shape, format_shape(header.shape) or "a scalar"
    if info.dtype in NUMPY_TYPES and not np.can_cast(header.dtype, info.dtype, "same_kind"):
        return f"is {header.dtype}, and the model takes {info.dtype}"
    dims = (None,) * len(shape) if info.dims is None else info.dims
    if len(dims) != len(shape):
        return f"is {text}, of rank {len(shape)}, and the model takes rank {len(dims)}: {info.shape_text}"
    for axis, (dim, size) in enumerate(zip(dims, shape, strict=True)):
        if isinstance(dim, int) and dim != size:
            return f"is {text}, and the model takes {info.shape_text}"
        # A decoder's first step has an empty key-value cache beside its tokens.
        if dim != size and size <= 0 and not (size == 0 and axis and len(shape) > 2 and has_data):
            return f"is {text}, which is empty: it has zero rows in axis {axis}"
    return ""


def _convert_array(array: "Array", info: TensorInfo) -> "Array":
    import numpy as np

    with np.errstate(over="ignore"):
        return array.astype(info.dtype, order="C", copy=False) if info.dtype in NUMPY_TYPES else array
