"""Names, types and sizes of a graph's tensors."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from trtstudio.model.schema import pb

Dim = int | str | None
"""A fixed size, the name of a dynamic one, or None for a dynamic one without a name."""

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_TYPE_NAMES = {number: _NUMPY_NAMES.get(name.lower(), name.lower()) for name, number in pb.TensorProto.DataType.items()}


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    dims: tuple[Dim, ...] | None
    """None where the model does not even give the rank."""

    @classmethod
    def of(cls, value: "pb.ValueInfoProto") -> "TensorInfo":
        if not value.type.HasField("tensor_type"):
            return cls(as_text(value.name), (value.type.WhichOneof("value") or "unknown").removesuffix("_type"), None)
        tensor = value.type.tensor_type
        dims = tuple(
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else as_text(dim.dim_param) or None
            for dim in tensor.shape.dim
        )
        return cls(as_text(value.name), type_name(tensor.elem_type), dims if tensor.HasField("shape") else None)

    @property
    def is_dynamic(self) -> bool:
        return self.dims is None or not all(isinstance(dim, int) for dim in self.dims)

    @property
    def is_mask(self) -> bool:
        return "mask" in self.name.lower()

    @property
    def shape_text(self) -> str:
        if self.dims is None:
            return "any shape"
        return " × ".join("?" if dim is None else str(dim) for dim in self.dims) or "scalar"


def as_text(value: str | bytes) -> str:
    """Protobuf hands back bytes for a string field that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def type_name(element_type: int) -> str:
    return _TYPE_NAMES.get(element_type, "unknown")


def stored_bytes(tensor: "pb.TensorProto") -> int:
    width = re.search(r"\d+", type_name(tensor.data_type))
    return math.prod(tensor.dims) * (int(width[0]) if width else 8) // 8


def all_graphs(model: "pb.ModelProto") -> Iterator["pb.GraphProto | pb.FunctionProto"]:
    """The main graph, local functions, and the bodies of their If, Loop and Scan nodes."""
    pending: list[pb.GraphProto | pb.FunctionProto] = [*model.functions, model.graph]
    while pending:
        graph = pending.pop()
        yield graph
        for node in graph.node:
            if node.op_type in ("If", "Loop", "Scan") or node.domain:
                pending.extend(attribute.g for attribute in node.attribute if attribute.HasField("g"))


def stored_tensors(graph: "pb.GraphProto | pb.FunctionProto") -> Iterator["pb.TensorProto"]:
    if isinstance(graph, pb.GraphProto):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for node in graph.node:
        if node.op_type in ("Constant", "ConstantOfShape") or node.domain:
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
