"""The engine that a file is, holds or points to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trtstudio.cache.context import Context, copy_span
from trtstudio.cache.engine import EngineHeader, read_header
from trtstudio.cache.health import find_context_problem
from trtstudio.cache.kinds import decode
from trtstudio.errors import InputError
from trtstudio.files import reading, replacing
from trtstudio.model.source import Source
from trtstudio.model.wire import Span
from trtstudio.options.table import Target


def whole_context(path: Path) -> Context:
    decoded = decode(Source.of(path))
    if not decoded or not isinstance(decoded.content, Context):
        raise InputError(f"{path.name} is not a context model.", "`trtstudio inspect` says what it is.")
    if (engine_count := len(decoded.content.nodes)) > 1:
        raise InputError(
            f"{path.name} has {engine_count} EPContext nodes, and this operation requires exactly one.",
            "Generate the context model again from the original model, with the embed mode that you need.",
        )
    if problem := find_context_problem(decoded, path.parent):
        state = "damaged" if problem.is_damage else "not supported"
        raise InputError(f"{path.name} is {state}. {problem.text}", "Compile the model again.")
    return decoded.content


@contextmanager
def engine_in(path: Path) -> Iterator[tuple[BinaryIO, Span, EngineHeader]]:
    """Without any exporter's prefix."""
    decoded = decode(Source.of(path))
    context = whole_context(path) if decoded and decoded.kind == "context" else None
    with reading((context and context.engine_path(path.parent)) or path) as opened:
        file, span = (
            context.embedded_engine(opened) if context and context.embedded else (opened, Span(0, opened.seek(0, 2)))
        )
        header = read_header(file, span, ".engine")
        if not isinstance(header, EngineHeader) or (decoded and decoded.kind == "timing-cache"):
            raise InputError(f"{path.name} is not a TensorRT engine.", "`trtstudio inspect` says what it is.")
        if not header.complete:
            raise InputError(f"{path.name} is cut short.", "Build it again.")
        yield file, Span(span.offset + header.metadata_bytes, header.size), header


def save_engine(source: Path, to: Path) -> Target:
    with engine_in(source) as (file, span, header), replacing(to) as out:
        copy_span(file, span, out)
    return header.target
