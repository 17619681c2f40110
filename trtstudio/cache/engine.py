"""The headers of engines and timing caches. NVIDIA documents neither; these offsets come from real files."""

import struct
import uuid
from dataclasses import dataclass
from typing import BinaryIO

from trtstudio.model.wire import Span
from trtstudio.options.table import Target

_HEADER = struct.Struct("<4s12xQ4B")
HEADER_BYTES = _HEADER.size
_FAMILIES = {b"ftrt": "TensorRT", b"ptrt": "TensorRT", b"vtrt": "TensorRT-RTX"}
_TIMING_HEADER_BYTES = 24
_UUID = slice(50, 66)
_LONGEST_METADATA = 2**24


@dataclass(frozen=True)
class EngineHeader:
    family: str
    version: str | None
    """None for an old engine, whose header gives none."""
    size: int
    declared_size: int | None
    metadata_bytes: int = 0
    """Some exporters put a JSON text in front, which the provider cannot step over."""

    @property
    def target(self) -> Target:
        return "rtx" if self.family == "TensorRT-RTX" else "tensorrt"

    @property
    def complete(self) -> bool:
        return self.size == self.declared_size


@dataclass(frozen=True)
class TimingHeader:
    size: int
    declared_size: int | None
    gpu_uuid: str | None

    @property
    def complete(self) -> bool:
        return self.size == self.declared_size


def read_header(file: BinaryIO, span: Span, name: str = "") -> EngineHeader | TimingHeader | None:
    file.seek(span.offset)
    start = file.read(min(_UUID.stop, span.length))
    skipped = 0
    if start[4:5] == b"{" and (length := int.from_bytes(start[:4], "little")) < min(_LONGEST_METADATA, span.length):
        skipped = 4 + length
        file.seek(span.offset + skipped)
        start = file.read(_UUID.stop)
    if start[:4] not in _FAMILIES:
        return None
    size = span.length - skipped
    magic, length, *version = _HEADER.unpack_from(start.ljust(_HEADER.size, b"\0"))
    is_whole_header = len(start) >= _HEADER.size
    if magic != b"ptrt":
        known = ".".join(map(str, version)) if is_whole_header else None
        return EngineHeader(_FAMILIES[magic], known, size, length if is_whole_header else None, skipped)
    # Timing caches and engines older than 8.6 start alike, so only there does the name decide.
    declared = length + _TIMING_HEADER_BYTES if is_whole_header else None
    is_whole_engine = length == size and not name.endswith(".timing")
    if ".engine" in name or name.endswith((".plan", ".trt")) or skipped or is_whole_engine:
        return EngineHeader("TensorRT", None, size, size if length == size else declared, skipped)
    gpu = f"GPU-{uuid.UUID(bytes=start[_UUID])}" if len(start) == _UUID.stop else None
    return TimingHeader(size, declared, gpu)
