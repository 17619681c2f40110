"""Checks what a builder saved. Neither TensorRT nor the provider reports a write that fell short."""

from collections.abc import Sequence
from pathlib import Path

from trtstudio.cache.engine import HEADER_BYTES, read_header
from trtstudio.cache.health import engine_problem, find_context_problem, is_truncated
from trtstudio.cache.kinds import decode
from trtstudio.cache.names import engine_stem
from trtstudio.errors import BuildError
from trtstudio.files import reading
from trtstudio.model.source import Source
from trtstudio.model.wire import Span

_REMEDY = "Check the free space in the output directory and the free memory, and compile again."


def require_complete_engines(paths: Sequence[Path], expected_count: int = 1) -> None:
    """An encrypted engine, or one of an unknown format, passes unless it is shorter than a header."""
    if (saved_count := len({engine_stem(path.name) for path in paths})) < expected_count:
        raise BuildError(
            f"The provider saved {saved_count} of {expected_count} engines, and gave no reason.",
            "Check the free space in the output folder, and that every branch of the model runs on the test inputs.",
        )
    for path in paths:
        with reading(path) as file:
            size = path.stat().st_size
            header = read_header(file, Span(0, size), path.name)
        if size < HEADER_BYTES or (header and is_truncated(header)):
            problem = engine_problem(header) if header else f"It has {size} bytes."
            raise BuildError(f"The builder saved an incomplete engine, {path.name}. {problem}", _REMEDY)


def require_complete_context(path: Path) -> None:
    decoded = decode(Source.of(path)) if path.is_file() else None
    if not decoded or decoded.kind != "context" or decoded.problem:
        raise BuildError(f"The provider saved no readable context model as {path.name}.", _REMEDY)
    if (problem := find_context_problem(decoded, path.parent)) and problem.is_damage:
        raise BuildError(f"The provider saved an incomplete engine for {path.name}. {problem.text}", _REMEDY)
