"""Opens a model: what it takes, gives and contains, with its weights left on disk."""

import io
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from google.protobuf.message import DecodeError

from trtstudio.errors import InputError
from trtstudio.files import bytes_digest, file_digest, read_file_states
from trtstudio.model import external
from trtstudio.model.hazards import Hazards, find_hazards
from trtstudio.model.schema import pb
from trtstudio.model.source import Source
from trtstudio.model.tensors import TensorInfo, all_graphs, as_text, stored_bytes, stored_tensors, type_name
from trtstudio.model.wire import CutShortError, read_skeleton

_EXPORT = "Export the model to ONNX, and open that."
_OTHER_FORMATS = {
    (b"ftrt", b"vtrt", b"ptrt"): ("a TensorRT engine or timing cache", "Open the model that it was built from."),
    (b"PK\3\4", b"\x80\2", b"\x80\4"): ("a zip archive or a PyTorch checkpoint", _EXPORT),
    (b"\x89HDF", b"GGUF"): ("a Keras or GGUF model", _EXPORT),
    (b"<!DOCTYPE", b"<!doctype", b"<html"): ("a web page", "Download the raw file rather than the page about it."),
}


@dataclass(frozen=True, eq=False)
class Model:
    source: Source
    skeleton: "pb.ModelProto" = field(repr=False)
    file_bytes: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    operators: dict[str, int]
    weight_bytes: int
    weight_types: frozenset[str]
    external_files: dict[str, Path]
    file_states: list[tuple[int, ...]] = field(repr=False)
    """From before the files were read."""

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def opsets(self) -> dict[str, int]:
        return {as_text(opset.domain) or "ai.onnx": opset.version for opset in self.skeleton.opset_import}

    @property
    def node_count(self) -> int:
        return sum(self.operators.values())

    @property
    def is_context(self) -> bool:
        return "EPContext" in self.operators

    @property
    def is_unchanged(self) -> bool:
        """Whether no file has been written since the model was opened."""
        return read_file_states(filter(None, (self.source.path, *self.external_files.values()))) == self.file_states

    @cached_property
    def hazards(self) -> Hazards:
        return find_hazards(self.skeleton)

    @cached_property
    def used_names(self) -> frozenset[str]:
        """Every tensor that some node takes."""
        return frozenset(name for graph in all_graphs(self.skeleton) for node in graph.node for name in node.input)

    @cached_property
    def digest(self) -> str:
        """Of the model's bytes and all its external data."""
        parts = [self.source.digest(), *map(file_digest, self.external_files.values())]
        return parts[0] if len(parts) == 1 else bytes_digest("".join(parts).encode())


def open_model(source: Source) -> Model:
    model_states = read_file_states(filter(None, [source.path]))
    skeleton, file_bytes = open_skeleton(source)
    graphs = list(all_graphs(skeleton))
    tensors = [tensor for graph in graphs for tensor in stored_tensors(graph)]
    constants = {tensor.name for tensor in skeleton.graph.initializer}
    operators = Counter(node.op_type for graph in graphs for node in graph.node)
    external_files = external.locate(source, external.needed_sizes(tensors, source.name))
    return Model(
        source=source,
        skeleton=skeleton,
        file_bytes=file_bytes,
        inputs=tuple(TensorInfo.of(value) for value in skeleton.graph.input if value.name not in constants),
        outputs=tuple(map(TensorInfo.of, skeleton.graph.output)),
        operators={as_text(name): count for name, count in operators.most_common()},
        weight_bytes=sum(map(stored_bytes, tensors)),
        weight_types=frozenset(type_name(tensor.data_type) for tensor in tensors),
        external_files=external_files,
        file_states=model_states + read_file_states(external_files.values()),
    )


def open_skeleton(source: Source) -> tuple["pb.ModelProto", int]:
    """The model's structure and its size in bytes, or an error that says what the file is instead."""
    with source.open() as file:
        start = file.read(64)
        size = file.seek(0, io.SEEK_END)
        # Every exporter writes the IR version first.
        starts_well = start[:1] == b"\x08"
        try:
            skeleton = read_skeleton(file)
        except CutShortError:
            pass
        except DecodeError:
            if starts_well:
                raise InputError(f"{source.name} is damaged: it does not parse.", "Copy or export it again.") from None
        else:
            if skeleton.graph.output and skeleton.opset_import:
                return skeleton, size
    if starts_well:
        raise InputError(f"{source.name} is cut short at {size:,} bytes.", "Copy or download it again.")
    raise _not_a_model(source.name, start)


def _not_a_model(name: str, start: bytes) -> InputError:
    if not start:
        return InputError(f"{name} is empty.", "Copy or download it again.")
    if start.startswith(external.LFS_POINTER):
        return external.lfs_error(name)
    for magics, (kind, remedy) in _OTHER_FORMATS.items():
        if start.lstrip().startswith(magics):
            return InputError(f"{name} is not an ONNX model: it looks like {kind}.", remedy)
    return InputError(f"{name} is not an ONNX model.", _EXPORT)
