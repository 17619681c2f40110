"""Traces the hash in a cache file's name back to a model, and to the versions that made it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import Runtime
from trtstudio.cache.names import provider_hash, search_provider_hashes
from trtstudio.explain.analysis import analyse
from trtstudio.model.reader import Model
from trtstudio.options.settings import Settings
from trtstudio.options.versions import Versions
from trtstudio.text import version_tuple

_CUDA_RELEASES = (11080, *range(12000, 12100, 10), *range(13000, 13100, 10))


@dataclass(frozen=True)
class Trace:
    model: Model
    as_blob: bool
    versions: Versions


def model_label(model: Model) -> str:
    return str(model.source.path or model.name)


class Tracer:
    def __init__(
        self, models: Sequence[Model], settings: Settings, runtime: Runtime, here: Versions | None, monitor: Monitor
    ) -> None:
        self._models, self._settings, self._runtime = models, settings, runtime
        self._monitor = monitor
        self._base = here or Versions()
        self._traces: dict[tuple[int, str], list[Trace]] = {}

    def trace(self, model_hash: int, tensorrt: str | None) -> list[Trace]:
        """`tensorrt` is the version in the engine's header, which narrows the search to one pass."""
        self.prefetch_traces([(model_hash, tensorrt)])
        return self._traces[model_hash, self._normalize_version(tensorrt)]

    def prefetch_traces(self, requests: Iterable[tuple[int, str | None]]) -> None:
        """Resolves many (hash, TensorRT version) pairs in one search, whose cost does not depend on the hash count."""
        keys = {(model_hash, self._normalize_version(tensorrt)) for model_hash, tensorrt in requests}
        found: dict[tuple[int, str], list[Trace]] = {key: [] for key in keys if key not in self._traces}
        pending: dict[str, set[int]] = defaultdict(set)
        for model_hash, tensorrt in found:
            if seeds := self._seeds_by_base_hash.get(model_hash):
                found[model_hash, tensorrt] = [trace for seed in seeds for trace in self._list_traces(seed, self._base)]
            else:
                pending[tensorrt].add(model_hash)
        if pending and self._models:
            for model_hash, seed, versions in search_provider_hashes(list(self._seeds), self._candidates(), pending):
                traces = found[model_hash, versions.tensorrt]
                if not traces or traces[0].versions == versions:
                    traces += self._list_traces(seed, versions)
        self._traces |= found

    def _normalize_version(self, tensorrt: str | None) -> str:
        return ".".join(map(str, version_tuple(tensorrt or ""))) or self._base.tensorrt

    def _list_traces(self, seed: int, versions: Versions) -> list[Trace]:
        return [Trace(model, as_blob, versions) for model, as_blob in self._seeds[seed]]

    @cached_property
    def _seeds(self) -> dict[int, list[tuple[Model, bool]]]:
        """For each graph seed, the models that have it, and whether they have it as a blob."""
        seeds = defaultdict(list)
        for model in self._models:
            analysis = analyse(model, self._settings, self._runtime, self._monitor, parse=False)
            for name in ["", *([model.source.path.name] if model.source.path else [])]:
                seeds[analysis.seed(name)].append((model, not name))
        return seeds

    @cached_property
    def _seeds_by_base_hash(self) -> dict[int, list[int]]:
        seeds = defaultdict(list)
        for seed in self._seeds:
            seeds[provider_hash(seed, self._base)].append(seed)
        return seeds

    def _candidates(self) -> Iterator[Versions]:
        base = self._base
        newest = max(version_tuple(base.ort)[1], version_tuple(Versions().ort)[1]) + 2
        releases = [f"1.{minor}.{patch}" for minor in range(17, newest + 1) for patch in range(5)]
        for ort, system, cuda in product(releases, ("linux", "windows"), _CUDA_RELEASES):
            self._monitor.check()
            yield replace(base, ort=ort, cuda=cuda, os=system)
