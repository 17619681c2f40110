"""Whether a cache file can be trusted."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from trtstudio.cache.kinds import Kind
from trtstudio.cache.scan import CacheFile
from trtstudio.files import shown_path

Verdict = Literal["current", "unverified", "orphan", "other-runtime", "collision", "stale", "damaged"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""From best to worst."""
NEED_ACTION: tuple[Verdict, ...] = ("other-runtime", "collision", "stale", "damaged")


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    model: str | None = None


@dataclass(frozen=True)
class AuditedFile:
    file: CacheFile
    kind: Kind
    judgement: Judgement
    build: str | None = None
    """The folder of the build that it belongs to."""

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    def to_json(self) -> dict[str, Any]:
        return {"path": shown_path(self.file.path), "kind": self.kind, **vars(self.judgement), "size": self.file.size}
