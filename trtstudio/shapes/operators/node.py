"""What an operator's rule can read and record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trtstudio.model.schema import pb
from trtstudio.model.tensors import as_text
from trtstudio.shapes.constraints import Constraint, GraphConstraints, Relation, Usage
from trtstudio.shapes.expressions import Expression, Size, combine_sizes, get_hint, get_variables, select_size
from trtstudio.shapes.symbolic_tensor import SymbolicTensor

Dims = Sequence[Size | None]
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints"}


class UnknownShapeError(Exception):
    """A rule needs a rank or a constant that is not known."""


@dataclass(slots=True)
class TracedNode:
    proto: "pb.NodeProto"
    inputs: list[SymbolicTensor | None]
    result: GraphConstraints
    opset: int
    guard: Size
    """The node runs only where this is not 0."""
    caller_attributes: Mapping[str, "pb.AttributeProto"]

    def find_attribute(self, name: str) -> "pb.AttributeProto | None":
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return self.caller_attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        return None

    def get_attribute(self, name: str, default: Any = None) -> Any:
        attribute = self.find_attribute(name)
        return default if attribute is None else getattr(attribute, _ATTRIBUTE_FIELDS[attribute.type])

    def has_input(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def get_input(self, index: int = 0) -> SymbolicTensor:
        if (tensor := self.inputs[index]) is None:
            raise UnknownShapeError
        return tensor

    def get_dims(self, index: int = 0) -> list[Size | None]:
        if (dims := self.get_input(index).dims) is None:
            raise UnknownShapeError
        return list(dims)

    def get_shape_values(self, index: int) -> list[Size | None]:
        """Returns an operand that decides the output's shape. A model input that it depends on is a shape input."""
        tensor = self.get_input(index)
        if tensor.values is not None:
            self.record_usage(tensor.values, "shape_value")
            return list(tensor.values)
        length = (self.get_dims(index) or [1])[0]
        if not isinstance(length, int):
            raise UnknownShapeError
        return [None] * length

    def get_constants(self, index: int, attribute_name: str = "") -> list[int] | None:
        """Returns an operand that older opsets give as an attribute; None if it is absent."""
        if not self.has_input(index):
            return None if (values := self.get_attribute(attribute_name)) is None else list(values)
        values = self.get_input(index).values
        if values is None or any(value is None or isinstance(value, Expression) for value in values):
            raise UnknownShapeError
        return list(values)  # type: ignore[arg-type]

    def create_output(self, dims: Dims | None, element_type: int = 0) -> SymbolicTensor:
        return SymbolicTensor(None if dims is None else tuple(dims), element_type or self.get_input().element_type)

    def require(self, relation: Relation, left: Size | None, right: Size | None, *, is_required: bool = True) -> None:
        if left is None or right is None:
            self.result.is_complete = False
        # A conflict between constants is the runtime's to report: no range can resolve it.
        elif left != right and (isinstance(left, Expression) or isinstance(right, Expression)) and self.guard != 0:
            key = relation, select_size(self.guard, left, right), right, is_required
            if key not in self.result.constraints:
                name = as_text(self.proto.name or "".join(map(as_text, self.proto.output[:1])))
                label = f"{as_text(self.proto.op_type)} {name!r}"
                self.result.constraints[key] = Constraint(*key[:3], label, is_required)

    def unify(self, left: Size | None, right: Size | None) -> Size | None:
        """Requires two sizes to be equal, and returns the one that says more."""
        self.require("equal", left, right)
        return right if left is None or isinstance(right, int) else left

    def broadcast(self, left: Dims, right: Dims) -> list[Size | None]:
        if len(left) < len(right):
            left, right = right, left
        offset = len(left) - len(right)
        return [*left[:offset], *map(self._broadcast_sizes, left[offset:], right)]

    def _broadcast_sizes(self, left: Size | None, right: Size | None) -> Size | None:
        if left == right or (right is not None and get_hint(right) == 1 and left != 1):
            return left
        if left is not None and get_hint(left) == 1:
            return right
        self.require("broadcast", left, right)
        if isinstance(left, int) or isinstance(right, int):
            return left if isinstance(left, int) else right
        return None if left is None or right is None else combine_sizes("broadcast", left, right)

    def record_usage(self, sizes: Iterable[Size | None], usage: Usage) -> None:
        for size in sizes:
            for variable in () if size is None else get_variables(size):
                self.result.usages[variable].add(usage)


Rule = Callable[[TracedNode], SymbolicTensor | list[SymbolicTensor]]
RULES: dict[str, Rule] = {}


def register_rule(operators: str) -> Callable[[Rule], Rule]:
    """`operators` is a space-separated list."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators.split(), rule))
        return rule

    return register


def require_known(sizes: Iterable[Size | None]) -> list[Size]:
    known = list(sizes)
    if any(size is None for size in known):
        raise UnknownShapeError
    return known  # type: ignore[return-value]
