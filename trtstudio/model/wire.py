"""Reads a serialized model, stepping over its weights and embedded engines."""

import io
import struct
from typing import Any, BinaryIO, NamedTuple

from google.protobuf.message import DecodeError

from trtstudio.model.schema import pb

_LARGE = 1024  # Fields up to this size are kept, so shape constants stay readable.
_DEEPEST = 100  # Protobuf's own limit, and so ONNX Runtime's.
_MARK = b"\0trtstudio-span\0"
_SPAN = struct.Struct("<QQ")
_FIXED_SIZES = {1: 8, 5: 4}


class CutShortError(DecodeError):
    """A field runs past the end of its data."""


class Span(NamedTuple):
    offset: int
    length: int


def skipped_span(value: bytes) -> Span | None:
    """Where in the file a bytes field lies, if the skeleton left it out."""
    if len(value) == len(_MARK) + _SPAN.size and value.startswith(_MARK):
        return Span(*_SPAN.unpack_from(value, len(_MARK)))
    return None


def read_skeleton(file: BinaryIO) -> "pb.ModelProto":
    """The model, with each large bytes field replaced by a marker for `skipped_span`."""
    end = file.seek(0, io.SEEK_END)
    return pb.ModelProto.FromString(_strip(file, 0, end, pb.ModelProto.DESCRIPTOR, 0))


def field_header(number: int, length: int) -> bytes:
    """What precedes `length` bytes of a string, bytes or message field."""
    header = bytearray()
    for value in (number << 3 | 2, length):
        while value > 127:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return bytes(header)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 127) << shift
        at += 1
        if byte < 128:
            return value, at
        shift += 7
    raise CutShortError if at == len(data) else DecodeError


def _strip(file: BinaryIO, start: int, end: int, message: Any, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError
    parts = []
    kept_from = at = start
    while at < end:
        file.seek(at)
        header = file.read(21)
        tag, used = _varint(header, 0)
        if tag < 8:
            raise DecodeError
        if tag & 7 == 2:
            length, used = _varint(header, used)
        elif tag & 7 == 0:
            length, used = 0, _varint(header, used)[1]
        elif tag & 7 in _FIXED_SIZES:
            length = _FIXED_SIZES[tag & 7]
        else:
            raise DecodeError
        following = at + used + length
        if following > end:
            raise DecodeError if depth else CutShortError
        if length > _LARGE:
            file.seek(kept_from)
            parts.append(file.read(at - kept_from))
            parts.append(_large_field(file, Span(at + used, length), message.fields_by_number.get(tag >> 3), depth))
            kept_from = following
        at = following
    file.seek(kept_from)
    parts.append(file.read(end - kept_from))
    return b"".join(parts)


def _large_field(file: BinaryIO, span: Span, field: Any, depth: int) -> bytes:
    if field is None:
        return b""
    if field.message_type:
        content = _strip(file, span.offset, span.offset + span.length, field.message_type, depth + 1)
    elif field.type == field.TYPE_BYTES:
        content = _MARK + _SPAN.pack(*span)
    elif field.name.endswith("_data"):
        return b""
    else:
        file.seek(span.offset)
        content = file.read(span.length)
    return field_header(field.number, len(content)) + content
