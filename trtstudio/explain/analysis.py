"""What only a runtime can tell about a model: its graph after optimization, and which nodes TensorRT refuses."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from trtstudio.build.direct import parser_reason
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import OWN_PYTHON, WorkerError, run_worker
from trtstudio.build.runtime import Runtime, load_runtime
from trtstudio.build.workspace import Workspace
from trtstudio.cache.graph import Node, depth_first, nodes_of, partition
from trtstudio.cache.names import graph_seed
from trtstudio.errors import InputError
from trtstudio.files import bytes_digest, write_whole
from trtstudio.folders import cache_folder
from trtstudio.model.reader import Model, open_skeleton
from trtstudio.model.schema import pb
from trtstudio.model.source import Source
from trtstudio.options.settings import Settings
from trtstudio.options.values import split_list
from trtstudio.version import __version__

# What the CPU provider adds for its own needs, after the point at which the TensorRT provider has hashed.
_CAST = "InsertedPrecisionFreeCast_"
_INLINED = "_inlfunc_"


@dataclass(frozen=True)
class Analysis:
    inputs: list[str]
    nodes: list[Node]
    hashed_order: list[str]
    ort: str
    doubt: str = ""
    """Why the hash may be off."""
    parser: str = ""
    refused: dict[int, str] | None = None

    def seed(self, file_name: str) -> int:
        return graph_seed(file_name, [*self.inputs, *self.hashed_order])

    def left_out(self, settings: Settings) -> dict[int, str]:
        excluded = split_list(settings["trt_op_types_to_exclude"], ",")
        chosen = {
            at: "is in trt_op_types_to_exclude" for at, node in enumerate(self.nodes) if node.operator in excluded
        }
        return (self.refused or {}) | chosen

    def engines(self, settings: Settings) -> list[list[int]]:
        return partition(self.nodes, self.left_out(settings), int(settings["trt_min_subgraph_size"]))


def analyse(model: Model, settings: Settings, runtime: Runtime, monitor: Monitor, *, parse: bool) -> Analysis:
    """It loads the weights, so it runs in workers and is remembered by the model's digest."""
    level = "ORT_DISABLE_ALL" if settings["graph_optimization_level"] == "ORT_DISABLE_ALL" else "ORT_ENABLE_BASIC"
    optimizer = runtime if runtime.ort else load_runtime(None, monitor)
    parser = _parser(runtime, monitor) if parse else None
    key = ascii([__version__, model.digest, level, optimizer.ort, parser and parser[2]])
    path = cache_folder() / "analyses" / f"{bytes_digest(key.encode())[:32]}.msgpack"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(path.read_bytes(), type=Analysis)

    monitor.phase(f"Analysing {model.name}")
    with Workspace.temporary(model) as workspace:
        saved = workspace.folder / "optimized.onnx"
        request = {"session": workspace.on_cpu(level), "saved": str(saved), "external": bool(model.external_files)}
        original = optimized = workspace.model_file, workspace.data_anchor
        try:
            answer = run_worker(optimizer.python, "inspection.optimize", request, monitor, workspace.cwd)
            optimized = saved, saved if answer["has_own_data"] else workspace.data_anchor
            graph, problem = open_skeleton(Source.of(saved))[0].graph, ""
        except WorkerError as error:
            if error.kind == "died":
                raise
            graph, problem = model.skeleton.graph, f"the CPU provider cannot load it ({error.cause})"
        analysis, is_original = _as_hashed(model, graph, optimizer.ort, problem)
        if parser:
            paths, graph = (original, model.skeleton.graph) if is_original else (optimized, graph)
            with contextlib.suppress(WorkerError):
                analysis = replace(
                    analysis, parser=parser[2], refused=_refused(analysis, graph, paths, parser, monitor)
                )
    # Otherwise it may describe other bytes than the digest in its key.
    if model.is_unchanged:
        with contextlib.suppress(InputError):
            write_whole(path, msgspec.msgpack.encode(analysis))
    return analysis


def _parser(runtime: Runtime, monitor: Monitor) -> tuple[str, str, str] | None:
    """The interpreter, library and name of the closest thing to the provider's own parser."""
    if runtime.has_tensorrt_api and runtime.targets["tensorrt"].available:
        return runtime.python, "tensorrt", f"TensorRT {runtime.tensorrt}"
    if not runtime.tensorrt_rtx and runtime.python != OWN_PYTHON:
        runtime = load_runtime(None, monitor)
    return (runtime.python, "tensorrt_rtx", f"TensorRT-RTX {runtime.tensorrt_rtx}") if runtime.tensorrt_rtx else None


def _as_hashed(model: Model, optimized: "pb.GraphProto", ort: str, doubt: str) -> tuple[Analysis, bool]:
    original, saved = nodes_of(model.skeleton.graph), nodes_of(optimized)
    nodes = [_without_casts(node) for node in saved if not node.name.startswith(_CAST)]
    outputs = [name for node in nodes for name in node.outputs if name]
    if not model.skeleton.functions:
        outputs = [name for name in outputs if not name.startswith(_INLINED)]
    was_adapted = nodes != saved or len(outputs) != sum(bool(name) for node in nodes for name in node.outputs)
    if was_adapted:
        is_original = set(outputs) == {name for node in original for name in node.outputs if name}
        doubt = "" if is_original else "the CPU provider rewrote some of its operators"
    else:
        is_original = [(n.operator, n.inputs, n.outputs) for n in saved] == [
            (n.operator, n.inputs, n.outputs) for n in original
        ]
    if is_original:
        nodes, outputs = original, [name for node in depth_first(original) for name in node.outputs if name]
    if {"If", "Loop", "Scan"} & model.operators.keys():
        doubt = doubt or "it has control flow, whose bodies can get engines of their own"
    # Before IR version 4 every initializer is also an input, and ONNX Runtime drops those that it has folded away.
    inputs = optimized.input if model.skeleton.ir_version < 4 else model.skeleton.graph.input
    return Analysis([value.name for value in inputs], nodes, outputs, ort, doubt), is_original


def _without_casts(node: Node) -> Node:
    inputs, outputs = (tuple(name.removeprefix(_CAST) for name in names) for names in (node.inputs, node.outputs))
    return node._replace(inputs=inputs, outputs=outputs)


def _refused(
    analysis: Analysis, graph: "pb.GraphProto", paths: tuple[Path, Path], parser: tuple[str, str, str], monitor: Monitor
) -> dict[int, str]:
    request = {"library": parser[1], "model": str(paths[0]), "data_anchor": str(paths[1])}
    answer = run_worker(parser[0], "builder.supported_nodes", request, monitor)
    taken = set(answer["nodes"])
    reasons = {error["index"]: parser_reason(error["reason"]) for error in answer["errors"]}
    general = reasons.get(-1, "is not supported")
    by_output = {
        name.removeprefix(_CAST): reasons.get(index, general)
        for index, node in enumerate(graph.node)
        if index not in taken
        for name in node.output[:1]
    }
    firsts = (node.outputs[0] if node.outputs else "" for node in analysis.nodes)
    return {index: by_output[name] for index, name in enumerate(firsts) if name in by_output}
