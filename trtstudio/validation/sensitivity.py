"""Where a model's outputs can differ between two right engines: random values, unordered results and ties."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from trtstudio.cache.graph import nodes_of
from trtstudio.files import reading
from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.shapes.symbolic_tensor import DOUBLE, FLOAT, FLOAT16
from trtstudio.shapes.variables import InputVariables
from trtstudio.validation.comparison import Variation

_RANDOM_OPERATORS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
_RANDOM_OPERATORS |= {"RandomUniformLike"}
# For each operator that ranks values, the index of that operand.
_RANKED_OPERANDS = {"ArgMax": 0, "ArgMin": 0, "Hardmax": 0, "NonMaxSuppression": 1, "TopK": 0}


def _is_unordered(node: "pb.NodeProto") -> bool:
    is_unsorted = any(attribute.name == "sorted" and not attribute.i for attribute in node.attribute)
    return node.op_type == "NonMaxSuppression" or (node.op_type == "TopK" and is_unsorted)


class OutputSensitivity:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._functions = {(function.domain, function.name): function for function in model.skeleton.functions}
        self.random_outputs = self._find_dependents(lambda node: node.op_type in _RANDOM_OPERATORS)
        self.unordered_outputs = self._find_dependents(_is_unordered)
        self.ranked_outputs = self._find_dependents(lambda node: node.op_type in _RANKED_OPERANDS)

    def get_variation(self, output_name: str) -> Variation:
        return (
            "random" if output_name in self.random_outputs else "ranked" if output_name in self.ranked_outputs else None
        )

    def _walk_nested_nodes(self, node: "pb.NodeProto") -> Iterator["pb.NodeProto"]:
        pending, called = [node], set()
        while pending:
            yield (node := pending.pop())
            pending += (inner for attribute in node.attribute for inner in attribute.g.node)
            if (key := (node.domain, node.op_type)) in self._functions and key not in called:
                called.add(key)
                pending += self._functions[key].node

    def _find_dependents(self, is_source: Callable[["pb.NodeProto"], bool]) -> set[str]:
        graph = self._model.skeleton.graph
        names = {
            name for node in graph.node if any(map(is_source, self._walk_nested_nodes(node))) for name in node.output
        }
        for node in nodes_of(graph) if names else ():
            if node.operator not in ("Shape", "Size") and not names.isdisjoint(node.inputs):
                names.update(filter(None, node.outputs))
        return names & {info.name for info in self._model.outputs}


def write_tie_breaking_model(model: Model, source: Path, destination: Path, amplitude: float) -> None:
    """Copies the model with noise before each operator that ranks values. Perturbed weights leave ties at zero."""
    element_types = {name: tensor.element_type for name, tensor in InputVariables(model, {}).graph.tensors.items()}
    with reading(source) as file:
        proto = pb.ModelProto.FromString(file.read())
    nodes: list[pb.NodeProto] = []
    for node in proto.graph.node:
        index = _RANKED_OPERANDS.get(node.op_type)
        if index is not None and element_types.get(node.input[index]) in (FLOAT, FLOAT16, DOUBLE):
            name = f"trtstudio/perturbed/{len(nodes)}"
            nodes += _create_noise_nodes(node.input[index], name, amplitude)
            node.input[index] = name
        nodes.append(node)
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    destination.write_bytes(proto.SerializeToString())


def _create_noise_nodes(source: str, name: str, amplitude: float) -> Iterable["pb.NodeProto"]:
    for suffix, low, high in (("factor", 1 - amplitude, 1 + amplitude), ("offset", 0, 1e-30)):
        node = pb.NodeProto(op_type="RandomUniformLike", input=[source], output=[f"{name}/{suffix}"])
        node.attribute.add(name="low", type=pb.AttributeProto.FLOAT, f=low)
        node.attribute.add(name="high", type=pb.AttributeProto.FLOAT, f=high)
        yield node
    yield pb.NodeProto(op_type="Mul", input=[source, f"{name}/factor"], output=[f"{name}/scaled"])
    yield pb.NodeProto(op_type="Add", input=[f"{name}/scaled", f"{name}/offset"], output=[name])
