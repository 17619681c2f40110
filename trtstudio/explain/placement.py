"""Which nodes TensorRT takes, and why it leaves the others."""

from dataclasses import dataclass
from itertools import groupby

from trtstudio.explain.analysis import Analysis
from trtstudio.options.settings import Settings
from trtstudio.text import counted


@dataclass(frozen=True)
class LeftNode:
    operator: str
    name: str
    reason: str


@dataclass(frozen=True)
class Placement:
    parser: str
    """Whose parser was asked; empty if none could be."""
    nodes: int
    engines: list[int]
    """The number of nodes in each."""
    left: list[LeftNode]
    runs: list[tuple[bool, int]]
    """The graph from start to end: whether TensorRT takes a stretch, and its length."""

    @classmethod
    def of(cls, analysis: Analysis, settings: Settings) -> "Placement":
        engines, reasons = analysis.engines(settings), analysis.left_out(settings)
        taken = {index for members in engines for index in members}
        left = [
            LeftNode(
                node.operator, node.name or "".join(node.outputs[:1]), reasons.get(index, "is in too small a piece")
            )
            for index, node in enumerate(analysis.nodes)
            if index not in taken
        ]
        runs = [(key, len(list(run))) for key, run in groupby(range(len(analysis.nodes)), taken.__contains__)]
        return cls(analysis.parser, len(analysis.nodes), list(map(len, engines)), left, runs)

    def __str__(self) -> str:
        by = f"by {self.parser}'s parser" if self.parser else "if its parser agrees; none could be asked"
        engines = counted(len(self.engines), "engine")
        return f"{sum(self.engines):,} of {self.nodes:,} optimized nodes on TensorRT, in {engines}, {by}."
