"""What the solver is given and what it returns, as plain data."""

from typing import Literal

import msgspec

from trtstudio.model.tensors import TensorInfo
from trtstudio.shapes.profiles import BOUND_NAMES, Bounds, Profiles, Shape, ShapeRange

Origin = Literal["model", "sample", "default", "user"]
_SHAPE_INPUT_DIMS = [(), *((length,) for length in range(1, 17))]


def can_be_shape_input(info: TensorInfo) -> bool:
    return info.dtype in ("int32", "int64") and info.dims in _SHAPE_INPUT_DIMS


class SampleShapes(msgspec.Struct, frozen=True):
    name: str
    shapes: dict[str, Shape]
    values: dict[str, Shape]
    """The values of each input that is small enough to be a shape input."""


class Dimension(msgspec.Struct, frozen=True):
    """A dynamic dimension, or one element of a shape input. Inputs that share a dimension's name share it."""

    name: str
    references: list[tuple[str, int | None]]
    """Each input and the index into its range. With no index, the input has no range yet."""
    bounds: Bounds | None
    origin: Origin
    reason: str
    is_derived: bool = False
    """Its size is a function of other dimensions."""

    def to_json(self) -> dict[str, object]:
        bounds = dict(zip(BOUND_NAMES, self.bounds or (None, None, None), strict=True))
        inputs = [{"input": name, "index": index} for name, index in self.references]
        return {"name": self.name, **bounds, "origin": self.origin, "reason": self.reason, "inputs": inputs}


class ShapeProblem(msgspec.Struct, frozen=True):
    kind: Literal["range", "missing_range", "sample", "sample_out_of_range"]
    input_name: str
    message: str


class ShapeSolution(msgspec.Struct, frozen=True):
    profiles: Profiles = {}
    dimensions: list[Dimension] = []
    problems: list[ShapeProblem] = []
    ranged_inputs: list[str] = []
    """The inputs for which TensorRT needs a range: dynamic inputs and shape inputs."""
    shape_inputs: list[str] = []
    """The inputs whose values decide a shape. Their ranges hold values."""
    is_confirmed: bool = True
    """Whether every node accepts min, opt and max. If not, the graph has nodes that only a run can check."""
    largest_tensor: tuple[str, int] = ("", 0)
    """Its name and byte count, at the max shapes."""
    peak_bytes: int = 0
    """Of the tensors that are alive at once, at the max shapes."""

    @property
    def ranges(self) -> dict[str, ShapeRange]:
        """The first profile, which is the only one that ONNX Runtime uses."""
        return {name: ranges[0] for name, ranges in self.profiles.items()}

    def contains(self, sample: SampleShapes) -> bool:
        return all(self.profiles[name][0].contains(self.get_sample_shape(sample, name)) for name in self.ranged_inputs)

    def get_sample_shape(self, sample: SampleShapes, name: str) -> Shape:
        """Returns what the range of input `name` must contain."""
        return (sample.values if name in self.shape_inputs else sample.shapes)[name]
