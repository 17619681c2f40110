"""The graph as the provider sees it: the order in which it hashes names, and how it splits the nodes."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from trtstudio.model.schema import pb
from trtstudio.model.tensors import as_text


class Node(NamedTuple):
    operator: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def nodes_of(graph: "pb.GraphProto") -> list[Node]:
    """ONNX Runtime turns Constant nodes into initializers as it loads, so they never count."""
    return [
        Node(as_text(node.op_type), as_text(node.name), (*node.input, *_captured(node)), tuple(node.output))
        for node in graph.node
        if node.op_type != "Constant"
    ]


def _captured(node: "pb.NodeProto") -> list[str]:
    if node.op_type not in ("If", "Loop", "Scan"):
        return []
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return [name for body in bodies for inner in nodes_of(body) for name in inner.inputs]


def _producers(nodes: Sequence[Node]) -> list[list[int]]:
    made_by = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    return [sorted({made_by[name] for name in node.inputs if name in made_by}) for node in nodes]


def depth_first(nodes: Sequence[Node]) -> list[Node]:
    """ONNX Runtime's default order: up from the nodes that nothing consumes, later nodes first."""
    producers = _producers(nodes)
    consumed = {index for group in producers for index in group}
    stack = [(index, False) for index in range(len(nodes)) if index not in consumed]
    order, seen = [], set()
    while stack:
        index, is_leaving = stack.pop()
        if is_leaving:
            order.append(nodes[index])
        elif index not in seen:
            seen.add(index)
            stack += [(index, True), *((producer, False) for producer in producers[index])]
    return order


def _by_priority(nodes: Sequence[Node], producers: list[list[int]]) -> list[int]:
    """The order in which the provider splits: shape operators as early as they can run, else as numbered."""
    consumers = defaultdict(list)
    for index, group in enumerate(producers):
        for producer in group:
            consumers[producer].append(index)
    waiting = list(map(len, producers))
    keys = [(node.operator not in ("Shape", "Size"), index) for index, node in enumerate(nodes)]
    ready, order = sorted(key for key, count in zip(keys, waiting, strict=True) if not count), []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for consumer in consumers[order[-1]]:
            waiting[consumer] -= 1
            if not waiting[consumer]:
                heapq.heappush(ready, keys[consumer])
    return order


def partition(nodes: Sequence[Node], refused: Collection[int], smallest: int) -> list[list[int]]:
    """The nodes of each TensorRT engine: unbroken runs of accepted nodes, merged if that makes no cycle."""
    producers = _producers(nodes)
    order = _by_priority(nodes, producers)
    runs = [list(run) for is_refused, run in groupby(order, lambda index: index in refused) if not is_refused]
    runs = [run for run in runs if len(run) >= smallest]
    taken = {index for run in runs for index in run}
    fed_by_tensorrt: set[int] = set()
    for index in order:
        if index in taken:
            if not fed_by_tensorrt.isdisjoint(producers[index]):
                return runs
        elif any(producer in taken or producer in fed_by_tensorrt for producer in producers[index]):
            fed_by_tensorrt.add(index)
    return [[index for index in order if index in taken]] if taken else []


def inputs_of(nodes: Sequence[Node], members: Collection[int]) -> set[str]:
    made = {name for index in members for name in nodes[index].outputs}
    return {name for index in members for name in nodes[index].inputs} - made - {""}
