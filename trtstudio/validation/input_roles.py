"""Which values suit each input, read from the nodes that use it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.tensors import all_graphs

MATRIX_OPERATORS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul")
_KEEPS_VALUES = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Slice"}
_KEEPS_VALUES |= {"Gather", "Tile", "Split"}
_HANDLES_MISSING_VALUES = {"Imputer", "IsInf", "IsNaN", "TreeEnsemble", "TreeEnsembleClassifier"}
_HANDLES_MISSING_VALUES |= {"TreeEnsembleRegressor"}
_DEFINED_FOR_NON_FINITE = {"Cast", "CastLike", "Identity", "Mod"}
_TAKES_ADDITIVE_MASK = {"Attention", "Exp", "LogSoftmax", "MultiHeadAttention", "Softmax"}


class InputRoles:
    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _consumers(self) -> dict[str, list[tuple["pb.NodeProto", int]]]:
        consumers = defaultdict(list)
        for node in (node for graph in all_graphs(self._model.skeleton) for node in graph.node):
            for index, name in enumerate(node.input):
                consumers[name].append((node, index))
        return consumers

    @cached_property
    def _constant_dims(self) -> dict[str, tuple[int, ...]]:
        graph = self._model.skeleton.graph
        constants = (node for node in graph.node if node.op_type == "Constant" and node.attribute and node.output)
        dims = {node.output[0]: tuple(node.attribute[0].t.dims) for node in constants}
        return dims | {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}

    def _walk_consumers(
        self, name: str, passes_through: Callable[[str, int], bool]
    ) -> Iterator[tuple["pb.NodeProto", int]]:
        """Yields each node that the tensor reaches, with the operand index at which it does."""
        pending, seen = [name], {name}
        while pending:
            for node, index in self._consumers.get(pending.pop(), ()):
                yield node, index
                if passes_through(node.op_type, index):
                    pending += set(node.output) - seen
                    seen.update(node.output)

    def get_table_size(self, name: str) -> int | None:
        """Returns the row count of the smallest table that the input indexes, such as a vocabulary."""
        sizes = []
        for node, index in self._walk_consumers(
            name, lambda operator, index: operator == "Concat" or (operator in _KEEPS_VALUES and index == 0)
        ):
            if node.op_type == "Gather" and index == 1:
                axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
                dims = self._constant_dims.get(node.input[0], ())
                sizes += [dims[axis]] if -len(dims) <= axis < len(dims) else []
        return min(sizes, default=None)

    def _find_operators_before_matrix_product(self, name: str) -> set[str]:
        consumers = self._walk_consumers(name, lambda operator, _: operator not in MATRIX_OPERATORS)
        return {node.op_type for node, _ in consumers}

    def accepts_non_finite(self, name: str) -> bool:
        """Whether the graph tests for NaN and infinity, or only passes them on."""
        operators = self._find_operators_before_matrix_product(name)
        return operators <= _DEFINED_FOR_NON_FINITE or not operators.isdisjoint(_HANDLES_MISSING_VALUES)

    def accepts_negative_infinity(self, name: str) -> bool:
        """Whether the input can be an additive attention mask."""
        return not self._find_operators_before_matrix_product(name).isdisjoint(_TAKES_ADDITIVE_MASK)
