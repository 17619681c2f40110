"""For each operator: the shapes of its outputs, and the constraints on its inputs."""

from trtstudio.shapes.operators import elementwise, indexing, layers, layout
from trtstudio.shapes.operators.node import RULES

__all__ = ["RULES", "elementwise", "indexing", "layers", "layout"]
