"""Runs a graph on symbolic sizes, once, and collects its constraints. No weight is read."""

import contextlib
import itertools
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from trtstudio.model.reader import Model
from trtstudio.model.schema import pb
from trtstudio.model.tensors import TensorInfo, as_text, type_name
from trtstudio.shapes.constraints import GraphConstraints, TensorSize
from trtstudio.shapes.expressions import Expression, Size, multiply, select_size
from trtstudio.shapes.operators import RULES
from trtstudio.shapes.operators.node import TracedNode, UnknownShapeError
from trtstudio.shapes.symbolic_tensor import FLOAT, INT64, UNKNOWN_TENSOR, SymbolicTensor, read_constant

Scope = MutableMapping[str, SymbolicTensor]
_RULE_DOMAINS = ("", "ai.onnx", "com.microsoft")
# A malformed node fails inside its rule. The runtime reports it better than the tracer could.
_RULE_ERRORS = (UnknownShapeError, ArithmeticError, LookupError, TypeError, ValueError)
_MAX_FUNCTION_DEPTH = 32


def trace_graph(model: Model, inputs: Mapping[str, SymbolicTensor]) -> GraphConstraints:
    tracer, graph, scope = _Tracer(model), model.skeleton.graph, dict(inputs)
    tracer.trace_body(graph, scope, 1, {})
    tracer.result.tensors = scope
    tracer.result.tensor_sizes = list(_list_tensor_sizes(graph, scope, inputs))
    return tracer.result


class _Tracer:
    def __init__(self, model: Model) -> None:
        self.result = GraphConstraints()
        self._model, self._opsets, self._depth = model, model.opsets, 0
        self._functions = {(function.domain, function.name): function for function in model.skeleton.functions}

    def trace_body(self, body: Any, scope: Scope, guard: Size, attributes: Mapping[str, Any]) -> None:
        """Traces a graph or a function, and adds its tensors to `scope`."""
        for tensor in getattr(body, "initializer", ()):
            scope[tensor.name] = read_constant(tensor, self._model)
        opset = self._opsets.get("ai.onnx", 0)
        for proto in body.node:
            inputs = [scope.get(name, UNKNOWN_TENSOR) if name else None for name in proto.input]
            outputs = self._trace_node(TracedNode(proto, inputs, self.result, opset, guard, attributes), scope)
            for name, output in zip(
                proto.output, itertools.chain(outputs, itertools.repeat(UNKNOWN_TENSOR)), strict=False
            ):
                scope[name] = output
                if name and (output.dims is None or None in output.dims):
                    self.result.is_complete = False

    def _trace_node(self, node: TracedNode, scope: Scope) -> list[SymbolicTensor]:
        operator, domain = node.proto.op_type, node.proto.domain
        try:
            if (domain, operator) in self._functions:
                return self._trace_function(node)
            if operator == "Constant":
                return [self._read_constant_node(node)]
            if operator == "If":
                return self._trace_branches(node, scope)
            if operator == "ConstantOfShape" and (fill := node.get_attribute("value")):
                node.inputs.append(read_constant(fill, self._model))
            if domain in _RULE_DOMAINS and operator in RULES:
                outputs = RULES[operator](node)
                return outputs if isinstance(outputs, list) else [outputs]
        except _RULE_ERRORS:
            pass
        self.result.is_complete = False
        return self._infer_with_onnx(node)

    def _read_constant_node(self, node: TracedNode) -> SymbolicTensor:
        name = node.proto.attribute[0].name
        value = node.get_attribute(name)
        if name == "value":
            return read_constant(value, self._model)
        element_type = FLOAT if "float" in name else INT64
        if name in ("value_ints", "value_floats"):
            return SymbolicTensor((len(value),), element_type, tuple(value))
        return SymbolicTensor((), element_type, (value + 0,))

    def _trace_function(self, node: TracedNode) -> list[SymbolicTensor]:
        function = self._functions[node.proto.domain, node.proto.op_type]
        if self._depth >= _MAX_FUNCTION_DEPTH:
            raise UnknownShapeError
        attributes = {attribute.name: attribute for attribute in function.attribute_proto}
        attributes |= {item.name: found for item in node.proto.attribute if (found := node.find_attribute(item.name))}
        scope: Any = dict(itertools.zip_longest(function.input, node.inputs))
        self._depth += 1
        try:
            self.trace_body(function, scope, node.guard, attributes)
        finally:
            self._depth -= 1
        return [scope[name] for name in function.output]

    def _trace_branches(self, node: TracedNode, scope: Scope) -> list[SymbolicTensor]:
        (condition,) = node.get_input().values or [None]

        def trace_branch(name: str, guard: Size) -> list[SymbolicTensor]:
            branch, branch_scope = node.get_attribute(name), ChainMap({}, scope)
            self.trace_body(branch, branch_scope, guard * node.guard, node.caller_attributes)
            return [branch_scope[value.name] for value in branch.output]

        if isinstance(condition, int):
            return trace_branch("then_branch" if condition else "else_branch", 1)
        # Data decides the branch, so neither branch's constraints are certain to apply.
        self.result.is_complete &= condition is not None
        guards = (0, 0) if condition is None else (condition, 1 - condition)
        pairs = zip(*map(trace_branch, ("then_branch", "else_branch"), guards), strict=True)
        return [_merge_branches(condition, *pair) for pair in pairs]

    def _infer_with_onnx(self, node: TracedNode) -> list[SymbolicTensor]:
        """For an operator with no rule, ONNX gives the sizes that pass through unchanged, and no constraints."""
        import onnx

        proto, types, symbols = node.proto, {}, dict[str, Expression]()
        for name, tensor in zip(proto.input, node.inputs, strict=False):
            if tensor is not None:
                symbols |= {f"s{id(size)}": size for size in tensor.dims or () if isinstance(size, Expression)}
                shape: Any = tensor.dims and [f"s{id(x)}" if isinstance(x, Expression) else x for x in tensor.dims]
                types[name] = onnx.helper.make_tensor_type_proto(tensor.element_type, shape)
        with contextlib.suppress(Exception):
            schema = onnx.defs.get_schema(proto.op_type, self._opsets[proto.domain or "ai.onnx"], proto.domain)
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, onnx.NodeProto.FromString(proto.SerializeToString()), types
            )
            outputs = []
            for name in proto.output:
                value = onnx.helper.make_value_info(name, inferred.get(name, onnx.TypeProto()))
                dims: Any = TensorInfo.of(value).dims
                # Some of ONNX's rules give 0 for a size that they cannot compute.
                dims = dims and tuple(symbols.get(size) if isinstance(size, str) else size or None for size in dims)
                outputs.append(SymbolicTensor(dims, value.type.tensor_type.elem_type))
            return outputs
        return []


def _merge_branches(condition: Size | None, if_true: SymbolicTensor, if_false: SymbolicTensor) -> SymbolicTensor:
    def merge_sizes(left: Size | None, right: Size | None) -> Size | None:
        if condition is None or left is None or right is None:
            return left if left == right else None
        return select_size(condition, left, right)

    if if_true.dims is None or if_false.dims is None or len(if_true.dims) != len(if_false.dims):
        return if_true._replace(dims=None, values=None, maximum=None)
    has_values = if_true.values and if_false.values and if_true.dims == if_false.dims
    values = tuple(map(merge_sizes, if_true.values or (), if_false.values or ())) if has_values else None
    return SymbolicTensor(tuple(map(merge_sizes, if_true.dims, if_false.dims)), if_true.element_type, values)


def _list_tensor_sizes(graph: "pb.GraphProto", scope: Scope, input_names: Iterable[str]) -> Iterable[TensorSize]:
    """The tensors whose size depends on the inputs."""
    first_steps, last_steps = dict.fromkeys(input_names, 0), {}
    for step, node in enumerate(graph.node):
        first_steps.update(dict.fromkeys(node.output, step))
        last_steps.update(dict.fromkeys(node.input, step))
    last_steps.update(dict.fromkeys([*input_names, *(value.name for value in graph.output)], len(graph.node)))
    byte_counts: dict[object, Size] = {}
    for name, step in first_steps.items():
        dims: Any = scope[name].dims
        if dims and None not in dims:
            if (key := (dims, scope[name].element_type)) not in byte_counts:
                bits = re.search(r"\d+", type_name(key[1]))
                byte_counts[key] = multiply([*dims, max(int(bits[0]) // 8, 1) if bits else 1])
            if isinstance(byte_counts[key], Expression):
                yield TensorSize(byte_counts[key], as_text(name), step, last_steps.get(name, step))
