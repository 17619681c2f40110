"""Tells what a file is from its content. Nothing here loads an engine, or reads more of one than its header."""

from dataclasses import dataclass
from typing import BinaryIO, Literal

from trtstudio.cache.calibration import LARGEST_TABLE, CalibrationTable, decode_table, is_native_table
from trtstudio.cache.context import Context
from trtstudio.cache.engine import EngineHeader, TimingHeader, read_header
from trtstudio.cache.errors import DamagedFileError, SizeLimitError
from trtstudio.cache.manifest import MANIFEST, Manifest, read_manifest
from trtstudio.cache.names import LAST_PARSE_DUMP, CacheName
from trtstudio.cache.profile import LARGEST_PROFILE, ProfileFile, decode_profile, looks_like_profile
from trtstudio.errors import InputError
from trtstudio.model.reader import open_skeleton
from trtstudio.model.source import Source
from trtstudio.model.wire import Span

Kind = Literal["model", "context", "engine", "profile", "timing-cache", "calibration", "manifest", "subgraph"]
Content = EngineHeader | TimingHeader | ProfileFile | Context | CalibrationTable | Manifest | None


@dataclass(frozen=True)
class Decoded:
    kind: Kind
    content: Content = None
    problem: InputError | None = None
    embedded_headers: tuple[EngineHeader | None, ...] = ()
    """For a context model, one per EPContext node; None where the node embeds no recognized engine."""

    @property
    def embedded(self) -> EngineHeader | None:
        return self.embedded_headers[0] if self.embedded_headers else None

    @property
    def is_damaged(self) -> bool:
        return isinstance(self.problem, DamagedFileError)

    @property
    def is_unsupported_manifest(self) -> bool:
        return self.kind == "manifest" and self.problem is not None and not self.is_damaged


def kind_by_name(name: str) -> Kind | None:
    """What the provider would take a file of this name for."""
    if name == LAST_PARSE_DUMP:
        return "subgraph"
    if name.startswith("TensorrtExecutionProvider_cache_") and name.endswith(".timing"):
        return "timing-cache"
    if name.endswith("_ctx.onnx"):
        return "context"
    if parsed := CacheName.parse(name):
        if parsed.suffix == ".onnx":
            return None if parsed.prefix else "subgraph"
        return "profile" if parsed.suffix == ".profile" else "engine"
    return None


def decode(source: Source) -> Decoded | None:
    """None for a file that is none of ours. The name counts only where the content cannot speak."""
    name = source.name
    with source.open() as file:
        size = file.seek(0, 2)
        if header := read_header(file, Span(0, size), name):
            return Decoded("engine" if isinstance(header, EngineHeader) else "timing-cache", header)
        file.seek(0)
        start = file.read(256)
        named = kind_by_name(name)
        if named == "engine" and name.endswith(".encrypted") and size:
            return Decoded("engine")
        if small := _decode_small(file, start, size, source):
            return small
        if start[:1] == b"\x08" or name.endswith(".onnx"):
            try:
                return _decode_model(file, source, named)
            except InputError as error:
                if named in ("context", "subgraph"):
                    is_damaged = start[:1] == b"\x08" or _is_blank(start)
                    return Decoded(named, problem=DamagedFileError(error.cause, error.remedy) if is_damaged else error)
        return Decoded(named, problem=_explain_unrecognized(file, start, name, named)) if named else None


def _is_blank(start: bytes) -> bool:
    """Whether the file is zero-filled or shorter than a magic number, as after an interrupted write."""
    return len(start) < 4 or not any(start)


def _explain_unrecognized(file: BinaryIO, start: bytes, name: str, kind: Kind) -> InputError:
    size = file.seek(0, 2)
    if kind == "profile" and size > LARGEST_PROFILE:
        return SizeLimitError(name, "profile", LARGEST_PROFILE)
    file.seek(max(size - 3, 0))
    # Truncation removes a profile's trailer. With the trailer present, the layout may be that of a later version.
    if _is_blank(start) or (kind == "profile" and not looks_like_profile(file.read(3))):
        cause = f"{name} is empty." if not size else f"{name} does not hold what its name says."
        return DamagedFileError(cause, "Delete it, and build again.")
    return InputError(
        f"{name} is not in any {kind} format that this TRT Studio knows.",
        "If the application that wrote it cannot load it either, delete it and build again.",
    )


def _decode_small(file: BinaryIO, start: bytes, size: int, source: Source) -> Decoded | None:
    name = source.name

    def whole() -> bytes:
        file.seek(0)
        return file.read(LARGEST_TABLE + 1)

    kind: Kind = "manifest"
    try:
        if source.path and name == MANIFEST and b'"trtstudio"' in start:
            return Decoded(kind, read_manifest(source.path))
        kind = "calibration"
        if is_native_table(start) or name.endswith(".flatbuffers"):
            return Decoded(kind, decode_table(whole(), name))
    except InputError as error:
        return None if name.endswith(".flatbuffers") and "calib" not in name else Decoded(kind, problem=error)
    file.seek(max(size - 3, 0))
    try:
        if size <= LARGEST_PROFILE and looks_like_profile(file.read(3)):
            return Decoded("profile", decode_profile(whole(), name))
    except InputError:
        pass
    try:
        # A FlatBuffers file starts with the small offset of its root.
        if size <= LARGEST_TABLE and 4 <= int.from_bytes(start[:4], "little") <= 64:
            return Decoded("calibration", decode_table(whole(), name))
    except InputError:
        pass
    return None


def _decode_model(file: BinaryIO, source: Source, named: Kind | None) -> Decoded:
    skeleton, _ = open_skeleton(source)
    if not (context := Context.of(skeleton)):
        return Decoded("subgraph" if named == "subgraph" else "model")
    headers = (read_header(*node.embedded_engine(file), ".engine") if node.embedded else None for node in context.nodes)
    engine_headers = tuple(header if isinstance(header, EngineHeader) else None for header in headers)
    return Decoded("context", context, embedded_headers=engine_headers)
