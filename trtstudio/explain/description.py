"""What `inspect` finds: data for programs, and tables for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from trtstudio.cache.kinds import Kind


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()


@dataclass(frozen=True)
class Description:
    kind: Kind
    data: dict[str, Any]
    sections: list[Section] = field(repr=False)
    problem: str = ""
    """Why the file cannot be used, if it cannot."""

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | self.data | ({"problem": self.problem} if self.problem else {})
