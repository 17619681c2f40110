"""Moves an engine in and out of context models without rebuilding it, and loads one on request."""

import os
from pathlib import Path

from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError, run_worker
from trtstudio.build.runtime import load_runtime
from trtstudio.build.staging import create_temporary_directory
from trtstudio.cache.context import PAYLOAD_ATTRIBUTE, Context, shell_for, write_context
from trtstudio.cache.kinds import decode
from trtstudio.cache.names import CacheName
from trtstudio.cache.payload import engine_in, save_engine, whole_context
from trtstudio.errors import BuildError, InputError
from trtstudio.explain.description import Description, Section
from trtstudio.files import reading
from trtstudio.model.reader import Model, open_model
from trtstudio.model.schema import pb
from trtstudio.model.source import Source
from trtstudio.model.wire import skipped_span
from trtstudio.shapes.profiles import format_shape
from trtstudio.text import listed, size_text


def _require_new(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists.", "Choose another name, or remove it first.")


def _require_single_node(path: Path, context: Context) -> None:
    if not context.is_single_node:
        raise InputError(
            f"{path.name} has {context.node_count} nodes, and only a context model of one node can be rewritten.",
            "Generate the context model again from the original model, with the embed mode that you need.",
        )


def _read_shell(context_path: Path, output_path: Path) -> "pb.ModelProto":
    """The context model with everything that `write_context` must preserve."""
    _require_single_node(context_path, whole_context(context_path))
    model = open_model(Source.of(context_path))
    if model.external_files and output_path.parent.resolve() != context_path.parent.resolve():
        raise InputError(
            f"{context_path.name} has external data in {listed(model.external_files)}, relative to its directory.",
            f"Write the new context model to {context_path.parent}.",
        )
    graph = model.skeleton.graph
    large_attributes = {attribute.name for attribute in graph.node[0].attribute if skipped_span(attribute.s)}
    if not model.weight_bytes and large_attributes <= {PAYLOAD_ATTRIBUTE}:
        return model.skeleton
    # The skeleton omits large fields, such as a stripped engine's weights and refit table.
    with reading(context_path) as file:
        return pb.ModelProto.FromString(file.read())


def extract(context: Path, to: Path) -> list[Path]:
    """Writes the engine. If `to` ends in .onnx, also a context model there that points to it."""
    if not whole_context(context).embedded:
        raise InputError(f"{context.name} holds only its engine's path.", "The engine is already a file of its own.")
    engine = to.with_suffix(".engine") if to.suffix == ".onnx" else to
    _require_new(engine, to)
    shell = _read_shell(context, to) if engine != to else None
    save_engine(context, engine)
    if shell:
        write_context(to, shell, engine, embed=False)
    return list(dict.fromkeys((to, engine)))


def embed(context: Path, to: Path) -> list[Path]:
    if not (engine := whole_context(context).engine_path(context.parent)):
        raise InputError(f"{context.name} already holds its engine.", "There is nothing to embed.")
    _require_new(to)
    write_context(to, _read_shell(context, to), engine, embed=True)
    return [to]


def wrap(engine: Path, model: Model, to: Path, *, embedded: bool) -> list[Path]:
    """`model` gives the inputs and outputs. Nothing here can show that the engine was built from it."""
    _require_new(to)
    name = CacheName.parse(engine.name)
    if name and name.index:
        raise InputError(f"{engine.name} is one piece of a split model.", "A context model can hold only a whole one.")
    with engine_in(engine) as (_, span, header):
        target = header.target
    decoded = decode(Source.of(engine))
    context = decoded.content if decoded and isinstance(decoded.content, Context) else None
    if context:
        _require_single_node(engine, context)
    shell = shell_for(
        model, target, name.arch if name else "", weights_from=model.name if ".stripped" in engine.name else ""
    )
    is_bare_engine = not context and not span.offset
    is_usable = is_bare_engine and (embedded or (engine.is_relative_to(to.parent) and not engine.is_symlink()))
    if is_usable:
        write_context(to, shell, engine, embed=embedded)
        return [to]
    with create_temporary_directory() as scratch:
        copy = scratch / "engine" if embedded else to.with_suffix(".engine")
        _require_new(copy)
        save_engine(engine, copy)
        write_context(to, shell, copy, embed=embedded)
    return [to] if embedded else [to, copy]


def load_details(path: Path, python: str | None, monitor: Monitor) -> Description:
    """An engine is code, so this is done only when asked, and in a worker."""
    runtime = load_runtime(python, monitor)
    with create_temporary_directory() as scratch:
        target = save_engine(path, scratch / "engine")
        if not runtime.gpus:
            raise BuildError(
                "Loading an engine needs a GPU, and the runtime sees none.", "Use the machine that runs it."
            )
        request = {"library": "tensorrt_rtx" if target == "rtx" else "tensorrt", "engine": str(scratch / "engine")}
        try:
            data = run_worker(runtime.python, "inspection.engine", request, monitor)
        except WorkerError as error:
            raise BuildError(
                f"{path.name} did not load: {' '.join([error.cause, *error.error_lines[:1]])}",
                f"Use a runtime with the {request['library']} package at the engine's version, on its kind of GPU.",
            ) from None
    tensors = [
        ("input" if t["input"] else "output", t["name"], t["type"], format_shape(t["shape"])) for t in data["tensors"]
    ]
    ranges = [
        (at, name, *map(format_shape, shapes))
        for at, one in enumerate(data["profiles"])
        for name, shapes in one.items()
    ]
    facts = [
        ("Scratch memory", size_text(data["device_memory"])),
        ("Refittable", "yes" if data["refittable"] else "no"),
    ]
    sections = [
        Section("Loaded", facts),
        Section("Tensors", tensors),
        Section("Profiles", [row for row in ranges if len(row) == 5], ("Profile", "Input", "Min", "Opt", "Max")),
        Section(f"Layers ({len(data['layers'])})", [(layer,) for layer in data["layers"]]),
    ]
    return Description("engine", data, sections)
