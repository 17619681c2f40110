"""Whether the provider could load a cache file at all, whoever's it is."""

from dataclasses import dataclass
from pathlib import Path

from trtstudio.cache.context import Context
from trtstudio.cache.engine import EngineHeader, TimingHeader
from trtstudio.cache.errors import is_missing_file_error
from trtstudio.cache.kinds import Decoded, decode
from trtstudio.errors import InputError
from trtstudio.model.source import Source


@dataclass(frozen=True)
class Problem:
    text: str
    is_damage: bool = False
    """False for a file that is unsupported here, and may be intact for another loader."""


def is_truncated(header: EngineHeader | TimingHeader) -> bool:
    return header.declared_size is None or header.size < header.declared_size


def engine_problem(header: EngineHeader | TimingHeader) -> str:
    if header.declared_size is None:
        return f"It is cut short: {header.size} bytes is less than its header."
    if not header.complete:
        how = "cut short" if header.size < header.declared_size else "too long"
        return f"It is {how}: {header.size:,} bytes, where its header says {header.declared_size:,}."
    if isinstance(header, EngineHeader) and header.metadata_bytes:
        return f"An exporter put {header.metadata_bytes} bytes of JSON in front. Wrap it, which removes them."
    return ""


def context_problem(decoded: Decoded, folder: Path) -> str:
    problem = find_context_problem(decoded, folder)
    return problem.text if problem else ""


def find_context_problem(decoded: Decoded, directory: Path) -> Problem | None:
    """Why the context model may not load. Damage in any node takes precedence over what is merely unsupported."""
    context = decoded.content
    assert isinstance(context, Context)
    if context.target is None:
        return Problem(f"It is for {context.attributes['source']}, not for TensorRT.")
    if context.is_single_node and context.describes_other_subgraph:
        return Problem(
            "The model was split, and each piece overwrote this file: it has the last piece's tensors and the first "
            "piece's engine. Load the original model with the engine cache instead.",
            is_damage=True,
        )
    problems = [
        _find_embedded_problem(node, header) if node.embedded else _find_path_problem(node, directory)
        for node, header in zip(context.nodes, decoded.embedded_headers, strict=True)
        # A node with main_context=0 may have no payload, and use another node's.
        if node.target and (node.payload or node.attributes.get("main_context", 1))
    ]
    if context.node_count != 1 and context.target == "tensorrt":
        text = f"It has {context.node_count} nodes, and the provider loads only a context model of one."
        problems.insert(0, Problem(text))
    return max(filter(None, problems), key=lambda problem: problem.is_damage, default=None)


def _find_header_problem(subject: str, header: EngineHeader) -> Problem | None:
    if not (text := engine_problem(header)):
        return None
    return Problem(f"{subject} {'cannot load' if header.complete else 'is damaged'}. {text}", not header.complete)


def _find_embedded_problem(node: Context, header: EngineHeader | None) -> Problem | None:
    if header:
        return _find_header_problem("The engine inside", header)
    if not node.payload:
        return Problem("The engine inside is empty.", is_damage=True)
    return Problem("The engine inside is not in any format that this TRT Studio knows.")


def _find_path_problem(node: Context, directory: Path) -> Problem | None:
    if not (engine_path := node.engine_path(directory)):
        return Problem(f"It cannot load: {node.path_problem(directory)}.", is_damage=True)
    subject = f"Its engine {node.stored_path}"
    try:
        engine = decode(Source.of(engine_path))
    except InputError as error:
        if is_missing_file_error(error):
            relative_path = engine_path.relative_to(directory)
            if base := next((path for path in directory.parents if (path / relative_path).is_file()), None):
                return Problem(f"{subject} is found only from bytes, with {base} as the working directory.")
            return Problem(f"It cannot load: its engine {node.stored_path} is missing.", is_damage=True)
        return Problem(f"{subject} was not checked. {error.cause}")
    if engine and isinstance(engine.content, EngineHeader):
        return _find_header_problem(subject, engine.content)
    if engine and engine.problem and engine.is_damaged:
        return Problem(f"{subject} is damaged. {engine.problem.cause}", is_damage=True)
    return Problem(f"{subject} is encrypted, or not in any format that this TRT Studio knows.")
