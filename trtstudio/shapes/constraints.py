"""What a graph requires of its inputs' sizes."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trtstudio.shapes.expressions import Expression, Size
from trtstudio.shapes.symbolic_tensor import SymbolicTensor

Relation = Literal["equal", "at_most", "broadcast"]
Usage = Literal[
    "window_1d", "window_2d", "window_3d", "recurrence", "attention", "concatenation", "batch", "shape_value"
]


class Constraint(NamedTuple):
    relation: Relation
    left: Size
    right: Size
    node: str
    is_required: bool = True
    """False for a constraint that default ranges follow, and a user's range may ignore."""


class TensorSize(NamedTuple):
    byte_count: Size
    name: str
    first_step: int
    last_step: int
    """The steps are the node indices between which the tensor is alive."""


@dataclass
class GraphConstraints:
    constraints: dict[tuple[Relation, Size, Size, bool], Constraint] = field(default_factory=dict)
    """In graph order, each with the first node that has it."""
    usages: dict[Expression, set[Usage]] = field(default_factory=lambda: defaultdict(set))
    value_limits: dict[Expression, tuple[int, Size]] = field(default_factory=dict)
    """For a shape input's element, the values that make a difference: a Slice's end lies within its dimension."""
    tensor_sizes: list[TensorSize] = field(default_factory=list)
    tensors: dict[str, SymbolicTensor] = field(default_factory=dict)
    is_complete: bool = True
    """False if a node could have a constraint that is missing here."""
