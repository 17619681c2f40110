"""A tensor as the tracer sees it, and the reading of small constants."""

import math
import struct
from typing import Any, NamedTuple

from trtstudio.files import reading
from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.tensors import as_text
from trtstudio.model.wire import skipped_span
from trtstudio.shapes.expressions import Size

MAX_VALUE_COUNT = 64
FLOAT, INT32, INT64, BOOL, FLOAT16, DOUBLE = 1, 6, 7, 9, 10, 11
_STORAGE = {
    FLOAT: ("f", "float_data"),
    INT32: ("i", "int32_data"),
    INT64: ("q", "int64_data"),
    BOOL: ("B", "int32_data"),
    DOUBLE: ("d", "double_data"),
}


class SymbolicTensor(NamedTuple):
    dims: tuple[Size | None, ...] | None
    """None for an unknown rank, or an unknown size."""
    element_type: int
    values: tuple[Size | None, ...] | None = None
    """In row-major order, for a small tensor of constant shape."""
    maximum: Size | None = None
    """The largest element of a tensor of positions, which a position table must hold."""


UNKNOWN_TENSOR = SymbolicTensor(None, 0)


def read_constant(tensor: "pb.TensorProto", model: Model) -> SymbolicTensor:
    return SymbolicTensor(tuple(tensor.dims), tensor.data_type, read_values(tensor, model))


def read_values(tensor: "pb.TensorProto", model: Model) -> tuple[Any, ...] | None:
    """Returns None for a tensor that is too large, or of the wrong type, to take part in a shape."""
    count = math.prod(tensor.dims)
    if not 0 <= count <= MAX_VALUE_COUNT or tensor.data_type not in _STORAGE:
        return None
    type_code, field_name = _STORAGE[tensor.data_type]
    layout, content = struct.Struct(f"<{count}{type_code}"), tensor.raw_data
    if tensor.data_location == pb.TensorProto.EXTERNAL:
        entries = {entry.key: as_text(entry.value) for entry in tensor.external_data}
        with reading(model.external_files[entries["location"]]) as file:
            file.seek(int(entries.get("offset", 0)))
            content = file.read(layout.size)
    if len(content) == layout.size and not skipped_span(content):
        return layout.unpack(content)
    values = tuple(getattr(tensor, field_name))
    return values if len(values) == count else None
