"""What is wrong or surprising about some settings, and the change that mends it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from trtstudio.errors import InputError
from trtstudio.model.reader import Model
from trtstudio.options.settings import Settings
from trtstudio.options.table import Target, Value
from trtstudio.options.versions import Versions
from trtstudio.shapes.solution import SampleShapes

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Fix:
    label: str
    apply: Callable[[Settings], Settings] = field(compare=False)

    @classmethod
    def setting(cls, label: str, changes: dict[str, Value | None]) -> "Fix":
        return cls(label, lambda settings: settings.with_options(changes))

    @classmethod
    def reset(cls, key: str) -> "Fix":
        return cls.setting("Reset", {key: None})


@dataclass(frozen=True)
class Finding:
    severity: Severity
    option: str
    """An option's key, a field of Settings, or "model"."""
    message: str
    fix: Fix | None = None


@dataclass(frozen=True)
class Situation:
    """All that a rule may look at."""

    settings: Settings
    target: Target
    model: Model | None = None
    versions: Versions | None = None
    samples: Sequence[SampleShapes] = ()
    gpu_memory_bytes: int = 0
    """Of the GPU that the build is for; 0 if unknown."""


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))


def refuse_errors(findings: Iterable[Finding]) -> None:
    if errors := [finding.message for finding in findings if finding.severity == "error"]:
        raise InputError("\n".join(errors))
