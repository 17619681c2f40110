"""A model's float weights, told apart from its structure, so that a retrained model can be recognised."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3

from trtstudio.files import bytes_digest, reading
from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.source import Source
from trtstudio.model.tensors import all_graphs, stored_bytes, stored_tensors, type_name
from trtstudio.model.wire import Span, skipped_span

_REFITTABLE_TYPES = (pb.TensorProto.FLOAT, pb.TensorProto.FLOAT16)
_MAX_PARAMETER_COUNT = 5


@dataclass(frozen=True)
class Weight:
    dtype: str
    place: Span | bytes
    file: Path | None
    """None where it lies in the model's own file."""


def _weight(tensor: "pb.TensorProto", model: Model) -> Weight | None:
    """None where the data is in a list of numbers that the skeleton left out."""
    dtype = type_name(tensor.data_type)
    if tensor.data_location == pb.TensorProto.EXTERNAL:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        span = Span(int(entries.get("offset", 0)), stored_bytes(tensor))
        return Weight(dtype, span, model.external_files[entries["location"]])
    if tensor.float_data:
        return Weight(dtype, struct.pack(f"<{len(tensor.float_data)}f", *tensor.float_data), None)
    return Weight(dtype, skipped_span(tensor.raw_data) or tensor.raw_data, None) if tensor.raw_data else None


def float_weights(model: Model) -> dict[str, Weight]:
    tensors = (tensor for tensor in model.skeleton.graph.initializer if tensor.data_type in _REFITTABLE_TYPES)
    return {tensor.name: weight for tensor in tensors if (weight := _weight(tensor, model))}


def list_perturbable_weights(model: Model, model_file: Path, scratch_file: Path) -> list[dict[str, object]]:
    """Returns the file and offset of each float weight of the main graph. Small ones are copied to `scratch_file`."""
    graph, descriptions = model.skeleton.graph, []
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    with scratch_file.open("wb") as file:
        for name, tensor in tensors.items():
            # Fewer values are an exponent, a bound or a resize's scales, which every precision holds exactly.
            is_weight = tensor.data_type in _REFITTABLE_TYPES and math.prod(tensor.dims) > _MAX_PARAMETER_COUNT
            if is_weight and isinstance(name, str) and (weight := _weight(tensor, model)):
                if isinstance(weight.place, bytes):
                    path, offset = scratch_file, file.tell()
                    file.write(weight.place)
                else:
                    path, offset = weight.file or model_file, weight.place.offset
                location = {"path": str(path), "offset": offset}
                descriptions.append({"name": name, "dtype": weight.dtype, "dims": list(tensor.dims), **location})
    return descriptions


def weight_digest(weight: Weight, source: Source) -> str:
    if isinstance(weight.place, bytes):
        return bytes_digest(weight.place)
    digest, (offset, length) = blake3(), weight.place
    with reading(weight.file) if weight.file else source.open() as file:
        file.seek(offset)
        for start in range(0, length, 2**20):
            digest.update(file.read(min(2**20, length - start)))
    return digest.hexdigest()


def structure_digest(model: Model) -> str:
    """Of the graph and every constant, but for the values of `float_weights`."""
    copy, weights = pb.ModelProto(), float_weights(model)
    copy.opset_import.extend(model.skeleton.opset_import)
    copy.functions.extend(model.skeleton.functions)
    copy.graph.CopyFrom(model.skeleton.graph)
    for tensor in copy.graph.initializer:
        if tensor.name in weights:
            for field, _ in tensor.ListFields():
                if field.name not in ("name", "dims", "data_type"):
                    tensor.ClearField(field.name)
            tensor.raw_data = b"weight"
    for tensor in (tensor for graph in all_graphs(copy) for tensor in stored_tensors(graph)):
        if weight := _weight(tensor, model):
            tensor.raw_data = weight_digest(weight, model.source).encode()
            del tensor.external_data[:]
        elif stored_bytes(tensor) and not (tensor.int32_data or tensor.int64_data):
            # Its values cannot be told from another model's, so only this very model matches.
            return model.digest
    return bytes_digest(copy.SerializeToString(deterministic=True))
