"""A model's inputs as variables, with the constraints that its graph puts on them."""

from collections.abc import Mapping

from trtstudio.model.reader import Model
from trtstudio.model.tensors import TensorInfo
from trtstudio.shapes.expressions import Expression, Size, create_variable
from trtstudio.shapes.solution import can_be_shape_input
from trtstudio.shapes.symbolic_tensor import SymbolicTensor
from trtstudio.shapes.tracer import trace_graph


class InputVariables:
    def __init__(self, model: Model, ranks: Mapping[str, int]) -> None:
        """`ranks` is for the inputs whose rank the model does not declare."""
        self.inputs = {info.name: info for info in model.inputs}
        self.names: dict[Expression, str] = {}
        self._named_dims: dict[str, Expression] = {}
        element_types = {value.name: value.type.tensor_type.elem_type for value in model.skeleton.graph.input}
        tensors = {
            name: self._create_tensor(info, element_types.get(name, 0), ranks.get(name))
            for name, info in self.inputs.items()
        }
        self.graph = trace_graph(model, tensors)
        self.shape_inputs = [
            name
            for name, tensor in tensors.items()
            if any("shape_value" in self.graph.usages.get(value, ()) for value in tensor.values or ())  # type: ignore[arg-type]
        ]
        self.sizes: dict[str, list[Size]] = {
            name: list(tensor.values if name in self.shape_inputs else tensor.dims)  # type: ignore[arg-type]
            for name, tensor in tensors.items()
            if tensor.dims is not None
        }
        """What each input's range lists: its dimensions, or a shape input's values."""
        self.references: dict[Expression, list[tuple[str, int]]] = {}
        for name, sizes in self.sizes.items():
            for index, size in enumerate(sizes):
                if isinstance(size, Expression):
                    self.references.setdefault(size, []).append((name, index))
        # An index is also a small integer input, and its value needs no range.
        self.constraints = [
            constraint
            for constraint in self.graph.constraints.values()
            if self.is_decided(constraint.left) and self.is_decided(constraint.right)
        ]

    def _create_tensor(self, info: TensorInfo, element_type: int, rank: int | None) -> SymbolicTensor:
        declared = info.dims if info.dims is not None or rank is None else (None,) * rank
        if declared is None:
            return SymbolicTensor(None, element_type)
        dims: list[Size] = []
        for axis, dim in enumerate(declared):
            if isinstance(dim, int):
                dims.append(dim)
            elif dim in self._named_dims:
                dims.append(self._named_dims[dim])
            else:
                dims.append(variable := create_variable(is_nonnegative=True))
                self.names[variable] = dim or f"{info.name}[{axis}]"
                self._named_dims |= {dim: variable} if dim else {}
        if not can_be_shape_input(info):
            # The running sum of a mask is a position, which a table must hold.
            return SymbolicTensor(tuple(dims), element_type, maximum=1 if info.is_mask else None)
        values = [create_variable(is_nonnegative=False) for _ in range(dims[0] if dims else 1)]  # type: ignore[arg-type]
        for index, variable in enumerate(values):
            self.names[variable] = f"value of {info.name}" + (f"[{index}]" if len(values) > 1 else "")
        return SymbolicTensor(tuple(dims), element_type, tuple(values))

    def is_decided(self, size: Size) -> bool:
        """Whether the inputs' ranges decide `size`."""
        return not isinstance(size, Expression) or size.variables <= self.references.keys()

    def is_value(self, variable: Expression) -> bool:
        return self.references[variable][0][0] in self.shape_inputs

    def format_variable(self, variable: Expression) -> str:
        name, index = self.references[variable][0]
        if self.is_value(variable):
            return f"the {self.names[variable]}"
        return f"dimension {self.names[variable]!r} (axis {index} of input {name!r})"
