"""Context models: ONNX files whose EPContext nodes each hold an engine, or the path of one."""

import io
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from trtstudio.cache.names import CacheName
from trtstudio.errors import InputError
from trtstudio.files import is_inside, reading, replacing
from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.tensors import all_graphs, as_text
from trtstudio.model.wire import Span, field_header, skipped_span
from trtstudio.options.table import Target

PROVIDER_NAMES: dict[Target, str] = {"tensorrt": "TensorrtExecutionProvider", "rtx": "NvTensorRTRTXExecutionProvider"}
PAYLOAD_ATTRIBUTE = "ep_cache_context"
LARGEST_EMBEDDED = 2**31 - 2**20


@dataclass(frozen=True)
class Context:
    embedded: bool
    stored_path: str
    payload: Span | bytes
    """An embedded engine: its place in the file, or its bytes if they are few."""
    attributes: dict[str, str | int]
    node_count: int
    graph_name: str
    other_nodes: tuple["Context", ...] = ()
    """The fields above describe the first EPContext node. These are the rest."""

    @classmethod
    def of(cls, model: "pb.ModelProto") -> "Context | None":
        nodes = (node for graph in all_graphs(model) for node in graph.node if node.op_type == "EPContext")
        contexts = [cls._parse_node(model, node) for node in nodes]
        return replace(contexts[0], other_nodes=tuple(contexts[1:])) if contexts else None

    @classmethod
    def _parse_node(cls, model: "pb.ModelProto", node: "pb.NodeProto") -> "Context":
        payload = next((attribute.s for attribute in node.attribute if attribute.name == PAYLOAD_ATTRIBUTE), b"")
        attributes: dict[str, str | int] = {
            as_text(attribute.name): attribute.i if attribute.HasField("i") else as_text(attribute.s)
            for attribute in node.attribute
            if attribute.name != PAYLOAD_ATTRIBUTE
        }
        embedded = bool(attributes.pop("embed_mode", 1))
        stored = "" if embedded else as_text(payload)
        return cls(
            embedded,
            stored,
            skipped_span(payload) or payload,
            attributes,
            len(model.graph.node),
            as_text(model.graph.name),
        )

    @property
    def nodes(self) -> tuple["Context", ...]:
        return self, *self.other_nodes

    @property
    def is_single_node(self) -> bool:
        return self.node_count == 1 and not self.other_nodes

    @property
    def target(self) -> Target | None:
        """None for another provider's context model."""
        source = self.attributes.get("source", PROVIDER_NAMES["tensorrt"])
        return next((target for target, name in PROVIDER_NAMES.items() if name == source), None)

    @property
    def kernel_name(self) -> CacheName | None:
        """The provider names the graph after the subgraph that it stands for, hash and all."""
        return (
            CacheName.parse(f"TensorrtExecutionProvider_{self.graph_name}_0.engine")
            if "TRTKernel_" in self.graph_name
            else None
        )

    @property
    def describes_other_subgraph(self) -> bool:
        return bool(self.kernel_name and self.kernel_name.index)

    def engine_path(self, folder: Path) -> Path | None:
        """None where the engine is embedded, or the provider would refuse its path."""
        return None if self.embedded or self.path_problem(folder) else folder / self.stored_path.replace("\\", "/")

    def path_problem(self, folder: Path) -> str:
        if self.embedded:
            return ""
        if not self.stored_path or "\0" in self.stored_path:
            return "it names no engine"
        spelt = PureWindowsPath(self.stored_path)
        if spelt.anchor:
            return f"its engine path {self.stored_path} is absolute, which the provider refuses"
        if ".." in spelt.parts or not is_inside(folder.joinpath(*spelt.parts), folder):
            return f"its engine path {self.stored_path} leads out of its folder, which the provider refuses"
        return ""

    def embedded_engine(self, file: BinaryIO) -> tuple[BinaryIO, Span]:
        if isinstance(self.payload, Span):
            return file, self.payload
        return io.BytesIO(self.payload), Span(0, len(self.payload))


def shell_for(model: Model, target: Target, arch: str, *, weights_from: str = "") -> "pb.ModelProto":
    """A context model that lacks only its engine. Unlike the provider's, it keeps every input and the metadata."""
    shell = pb.ModelProto(ir_version=8, producer_name="trtstudio", metadata_props=model.skeleton.metadata_props)
    shell.opset_import.add(domain="", version=17)
    shell.opset_import.add(domain="com.microsoft", version=1)
    graph, names = shell.graph, {info.name for info in model.inputs}
    graph.name = "context"
    graph.input.extend(value for value in model.skeleton.graph.input if value.name in names)
    graph.output.extend(model.skeleton.graph.output)
    node = graph.node.add(op_type="EPContext", name="EPContext", domain="com.microsoft")
    node.input.extend(value.name for value in graph.input)
    node.output.extend(value.name for value in graph.output)
    node.attribute.add(name="main_context", type=pb.AttributeProto.INT, i=1)
    texts = {"source": PROVIDER_NAMES[target], "hardware_architecture": arch}
    texts["onnx_model_filename"] = weights_from
    for name, text in texts.items():
        if text:
            node.attribute.add(name=name, type=pb.AttributeProto.STRING, s=text.encode())
    return shell


def write_context(path: Path, shell: "pb.ModelProto", engine: Path, *, embed: bool) -> None:
    """`shell`, with the engine inside it or with the engine's path from `path`'s folder."""
    if not embed:
        stored = engine.relative_to(path.parent).as_posix().encode()
        with replacing(path) as out:
            out.write(_up_to_payload(shell, len(stored), embed=False) + stored)
        return
    size = engine.stat().st_size
    if size + shell.ByteSize() > LARGEST_EMBEDDED:
        raise InputError("The engine is over 2 GiB, more than an ONNX file can hold.", "Do not embed it.")
    with reading(engine) as file, replacing(path) as out:
        out.write(_up_to_payload(shell, size, embed=True))
        copy_span(file, Span(0, size), out)


def copy_span(file: BinaryIO, span: Span, out: BinaryIO) -> None:
    file.seek(span.offset)
    left = span.length
    while left:
        if not (chunk := file.read(min(left, 2**20))):
            raise InputError("The engine changed while it was being copied.", "Try again.")
        left -= out.write(chunk)


def _up_to_payload(shell: "pb.ModelProto", size: int, *, embed: bool) -> bytes:
    """The model's bytes with the payload placed last, so that an engine streams in without being held in memory."""
    model = pb.ModelProto.FromString(shell.SerializeToString())
    node = model.graph.node.pop()
    kept = [attribute for attribute in node.attribute if attribute.name not in (PAYLOAD_ATTRIBUTE, "embed_mode")]
    del node.attribute[:]
    node.attribute.extend([*kept, pb.AttributeProto(name="embed_mode", type=pb.AttributeProto.INT, i=int(embed))])
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    attribute = pb.AttributeProto(name=PAYLOAD_ATTRIBUTE, type=pb.AttributeProto.STRING)
    layers = (
        (attribute.SerializeToString(), pb.AttributeProto.S_FIELD_NUMBER),
        (node.SerializeToString(), pb.NodeProto.ATTRIBUTE_FIELD_NUMBER),
        (graph, pb.GraphProto.NODE_FIELD_NUMBER),
        (model.SerializeToString(), pb.ModelProto.GRAPH_FIELD_NUMBER),
    )
    start = b""
    for outer, number in layers:
        start = outer + field_header(number, len(start) + size) + start
    return start
