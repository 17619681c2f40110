"""Runs a model on the CPU to see the tensors inside it: their shapes, and how large their values get."""

import shutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.sessions import cpu_spec
from trtstudio.build.workspace import Workspace
from trtstudio.cache.graph import Node, inputs_of, nodes_of
from trtstudio.explain.analysis import Analysis
from trtstudio.model.hazards import FP16_LARGEST
from trtstudio.model.schema import pb
from trtstudio.shapes.profiles import Shape, ShapeRange
from trtstudio.validation.input_roles import MATRIX_OPERATORS

if TYPE_CHECKING:
    from trtstudio.build.reference import ReferenceCase


class ObservedTensor(NamedTuple):
    shape: Shape
    minimum: float
    maximum: float
    """Both leave out infinity and the values near FP32's limit, which only masks hold."""
    has_mask: bool


_MASK_MAGNITUDE = float.fromhex("0x1.fffffep+127")
_boundaries: dict[object, dict[str, ShapeRange]] = {}


@dataclass(frozen=True)
class Overflow:
    operator: str
    node: str
    tensor: str
    magnitude: float
    case: str
    is_mask: bool

    def __str__(self) -> str:
        remark = " That is what a mask holds, which is usually harmless." if self.is_mask else ""
        return (
            f"The first node to leave FP16's range is {self.operator} {self.node or self.tensor!r}: its output reaches "
            f"{self.magnitude:.3g} ({self.case}), and FP16 ends at {FP16_LARGEST:,}."
        ) + remark


def _observe(
    recipe: Recipe, names: list[str], monitor: Monitor, *, skips_maximum: bool = False
) -> list[tuple["ReferenceCase", dict[str, ObservedTensor]]]:
    from trtstudio.build.reference import compute_reference

    model, declared = recipe.model, {info.name for info in recipe.model.outputs}
    with Workspace.temporary(model) as workspace:
        reference = compute_reference(recipe, workspace, monitor, skips_maximum=skips_maximum)
        exposed = shutil.copyfile(workspace.model_file, workspace.folder / "exposed.onnx")
        outputs = [pb.ValueInfoProto(name=name) for name in names if name not in declared]
        # Protobuf merges what is appended, so the weights need not be parsed to add outputs.
        with exposed.open("ab") as file:
            file.write(pb.ModelProto(graph=pb.GraphProto(output=outputs)).SerializeToString())
        data = model.source.data_folder if model.external_files else None
        session = cpu_spec(exposed, level="ORT_DISABLE_ALL", data_folder=data)
        request = reference.create_request(session, range(len(reference.cases))) | {"outputs": names}
        found = reference.run_on_cpu("measure.tensors", request, monitor, data)["found"]
    return [
        (case, {name: ObservedTensor(tuple(shape), *rest) for name, (shape, *rest) in zip(names, row, strict=True)})
        for case, row in zip(reference.cases, found, strict=True)
    ]


def _find_softmax_operands(nodes: list[Node]) -> set[str]:
    """Returns the tensors between a matrix product and a softmax, where a huge negative value is a mask."""
    operands: set[str] = set()
    for node in reversed(nodes):
        if node.operator in MATRIX_OPERATORS:
            operands.difference_update(node.outputs)
        elif node.operator in ("Softmax", "LogSoftmax") or not operands.isdisjoint(node.outputs):
            operands.update(node.inputs)
    return operands


def first_overflow(recipe: Recipe, monitor: Monitor) -> Overflow | None:
    monitor.phase("Looking for values beyond FP16")
    nodes = nodes_of(recipe.model.skeleton.graph)
    # Every tensor is held at once, so the largest shapes are left out.
    observed = _observe(recipe, [name for node in nodes for name in node.outputs if name], monitor, skips_maximum=True)
    softmax_operands, overflows = _find_softmax_operands(nodes), []
    for node, name in [(producer, output) for producer in nodes for output in producer.outputs if output]:
        for case, tensors in observed:
            _, minimum, maximum, has_mask = tensors[name]
            magnitude = max(maximum, -minimum)
            if magnitude > FP16_LARGEST:
                is_mask = maximum <= FP16_LARGEST and name in softmax_operands
                overflows.append(Overflow(node.operator, node.name, name, magnitude, case.name, is_mask))
            elif has_mask:
                overflows.append(Overflow(node.operator, node.name, name, _MASK_MAGNITUDE, case.name, True))
    # Nearly every transformer starts with a mask, which would hide the overflow that matters.
    return min(overflows, key=lambda overflow: overflow.is_mask, default=None)


def boundary_ranges(recipe: Recipe, analysis: Analysis, monitor: Monitor) -> dict[str, ShapeRange]:
    """The dynamic tensors that enter an engine from inside the model, which explicit profiles must also name."""
    takes = set().union(*(inputs_of(analysis.nodes, members) for members in analysis.engines(recipe.settings)))
    names = [name for node in nodes_of(recipe.model.skeleton.graph) for name in node.outputs if name in takes]
    if not names or not recipe.shapes.ranged_inputs:
        return {}
    key = (recipe.model.digest, *names, str(recipe.shapes.ranges))
    if key not in _boundaries:
        observed = [item for item in _observe(recipe, names, monitor) if item[0].bound_indices]
        optimal = next((tensors for case, tensors in observed if 1 in case.bound_indices), {})
        ranges = {}
        for name in optimal:
            columns = list(zip(*(tensors[name].shape for _, tensors in observed), strict=True))
            low, high = tuple(map(min, columns)), tuple(map(max, columns))
            if low != high:
                ranges[name] = ShapeRange(low, optimal[name].shape, high)
        _boundaries[key] = ranges
    return _boundaries[key]
