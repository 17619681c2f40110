"""Gives every cache file in a folder a verdict. Nothing here loads an engine; `settle` does that."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from trtstudio.build.monitor import Monitor
from trtstudio.build.runtime import Runtime
from trtstudio.cache.calibration import CalibrationTable, activations
from trtstudio.cache.context import Context
from trtstudio.cache.engine import EngineHeader, TimingHeader
from trtstudio.cache.health import engine_problem, find_context_problem, is_truncated
from trtstudio.cache.kinds import Decoded, kind_by_name
from trtstudio.cache.manifest import MANIFEST, Identity, Manifest
from trtstudio.cache.names import ENGINE_SUFFIXES, CacheName
from trtstudio.cache.records import recorded
from trtstudio.cache.scan import CacheFile, Listing
from trtstudio.cache.verdicts import VERDICTS, AuditedFile, Judgement
from trtstudio.explain.build_audit import BuildJudge, judge_unreadable_builds
from trtstudio.explain.trace import Trace, Tracer, model_label
from trtstudio.model.reader import Model
from trtstudio.options.settings import Settings
from trtstudio.options.table import all_options
from trtstudio.text import listed, version_tuple

_NO_MODEL = "No model was given to trace it to."
_UNKNOWN = "No known model gives this hash, as a file or as a blob. A renamed or changed model gets a new one."


class Auditor:
    """It remembers each file's verdict, so auditing a folder again costs only what changed."""

    def __init__(
        self,
        models: Sequence[Model],
        runtime: Runtime,
        assume: str = "",
        *,
        monitor: Monitor | None = None,
        settings: Settings | None = None,
        wanted: Identity | None = None,
        discovered: Sequence[Model] = (),
    ) -> None:
        """`wanted` is what a build would be made from now.

        `models` are those that the user says use this cache. `discovered` merely lie in its directory.
        """
        self._discovered = set(discovered)
        models = [*models, *discovered]
        settings = settings or Settings()
        is_known = assume or runtime.targets["tensorrt"].available
        self.here = runtime.versions(settings).assuming(assume) if is_known else None
        self.runtime = runtime
        self.tracer = Tracer(models, settings, runtime, self.here, monitor or Monitor())
        self._models, self._wanted = models, wanted
        self._builds = BuildJudge(models, runtime, self.here)
        self._known: dict[CacheFile, AuditedFile] = {}

    def audit(self, listing: Listing) -> list[AuditedFile]:
        files = [file for file in listing.values() if not file.is_building]
        results: dict[str, AuditedFile] = {}
        for file in files:
            if file.name == MANIFEST and file.decoded and isinstance(file.decoded.content, Manifest):
                results |= {one.file.location: one for one in self._builds.judge(file, file.decoded.content, listing)}
        results |= judge_unreadable_builds([file for file in files if file.location not in results])
        loose = [(file, file.decoded) for file in files if file.decoded and file.location not in results]
        self.tracer.prefetch_traces(
            request for file, _ in loose if file not in self._known and (request := _get_trace_request(file))
        )
        for file, decoded in loose:
            if decoded.kind not in ("model", "context", "profile"):
                if file not in self._known:
                    self._known[file] = AuditedFile(file, decoded.kind, self._alone(file, decoded))
                results[file.location] = self._known[file]
        for file, decoded in loose:
            if decoded.kind in ("context", "profile") and not _is_other_providers(decoded):
                results[file.location] = AuditedFile(file, decoded.kind, self._following(file, decoded, results))
        self._known = {file: self._known[file] for file in files if file in self._known}
        return [results[location] for location in sorted(results)]

    def accept(self, settled: dict[CacheFile, Judgement]) -> None:
        for file, judgement in settled.items():
            if file.decoded:
                self._known[file] = AuditedFile(file, file.decoded.kind, judgement)

    def traces(self, file: CacheFile) -> list[Trace]:
        request = _get_trace_request(file)
        return self.tracer.trace(*request) if request else []

    def _alone(self, file: CacheFile, decoded: Decoded) -> Judgement:
        content = decoded.content
        if decoded.problem:
            return _judge_problem(decoded.problem.cause, decoded.is_damaged)
        if isinstance(content, EngineHeader | TimingHeader) and (problem := engine_problem(content)):
            # Trailing bytes fail in the provider, but under another name they may be an application's own trailer.
            is_provider_file = kind_by_name(file.name) is not None
            return _judge_problem(problem, is_truncated(content) or (is_provider_file and not content.complete))
        if isinstance(content, TimingHeader):
            return self._timing_cache(file, content)
        if isinstance(content, CalibrationTable):
            return self._calibration(content)
        return self._engine(file)

    def _following(self, file: CacheFile, decoded: Decoded, results: dict[str, AuditedFile]) -> Judgement:
        """A profile or a context model is as good as its engine."""
        if decoded.kind == "profile":
            return _judge_profile(file, decoded, results)
        if decoded.problem:
            return _judge_problem(decoded.problem.cause, decoded.is_damaged)
        context = decoded.content
        assert isinstance(context, Context)
        if problem := find_context_problem(decoded, file.path.parent):
            return _judge_problem(problem.text, problem.is_damage)
        if not context.is_single_node:
            return Judgement("unverified", f"It has {context.node_count} nodes, so no single engine decides for it.")
        engine = results.get(str(context.engine_path(file.path.parent))) or self._known.get(file)
        return engine.judgement if engine else self._engine(file)

    def _engine(self, file: CacheFile) -> Judgement:
        name, header = _name_and_header(file)
        traces = self.traces(file)
        models = list({trace.model.digest: trace.model for trace in traces}.values())
        label = model_label(models[0]) if len(models) == 1 else None
        if differences := list(self._runtime_differences(name, header, traces)):
            return Judgement("other-runtime", f"It was made for {'; '.join(differences)}.", label)
        record = recorded(file.path)
        if len(models) > 1:
            names = listed(map(model_label, models))
            return Judgement("collision", f"{names} differ, and all map to this name. Each would run this one engine.")
        if not models:
            if record and (twin := self._builds.find_model(record.model_digest)):
                return Judgement("current", f"It was built from {twin.name}, under another name.", model_label(twin))
            known = _UNKNOWN if name else "Its name is not one of the provider's, so it cannot be traced."
            built = f" It was built from {record.model_name}." if record else ""
            return Judgement("orphan", (known if self._models or not name else _NO_MODEL) + built)
        model = models[0]
        if record:
            return replace(self._against_record(file, record, model), model=label)
        how = " loaded as a blob" if traces[0].as_blob else ""
        versions = "" if self.here else f" under ONNX Runtime {traces[0].versions.ort}"
        reason = f"The name fits {model.name}{how}{versions}, but the name says nothing about the weights."
        with contextlib.suppress(OSError):
            if model.source.path and model.source.path.stat().st_mtime > file.modified + 1:
                reason += " The model's file is newer than this one."
        return Judgement("unverified", reason, label)

    def _against_record(self, file: CacheFile, record: Identity, model: Model) -> Judgement:
        if record.model_digest != model.digest:
            source = self._builds.find_source(file.path, record.model_digest)
            if source or record.model_name != model.name:
                label = model_label(source) if source else record.model_name
                reason = f"It was built from {label}, and {model_label(model)} would run it too."
                return Judgement("collision", f"{reason} Give each model its own cache directory or prefix.")
            if model in self._discovered:
                reason = f"It was built from other contents than {model_label(model)} has, and both map to this name."
                remedy = "If that model uses this cache, name it with --model, or open it."
                return Judgement("collision", f"{reason} {remedy}")
            return Judgement("stale", f"It was built from other contents than {model.name} has now.")
        wanted = self._wanted
        if wanted and wanted.model_digest == model.digest:
            old, new = (one.options | one.option_files for one in (record, wanted))
            keys = [key for key in old | new if old.get(key) != new.get(key) and not _shows_in_name(key)]
            if keys and all(old.get(key) == new.get(key) for key in old | new if _shows_in_name(key)):
                return Judgement("stale", f"It was built with another value of {listed(keys)}.")
        return Judgement("current", f"TRT Studio built it from exactly this {model.name}.")

    def _runtime_differences(
        self, name: CacheName | None, header: EngineHeader | None, traces: list[Trace]
    ) -> Iterator[str]:
        here = self.here
        if not here or (header and header.family != "TensorRT"):
            return
        if name and name.arch and name.arch != str(here.sm) and not (name.arch == "80+" and here.sm >= 80):
            yield f"sm{name.arch}, and this GPU is sm{here.sm}"
        ours = version_tuple(here.tensorrt)
        if header and header.version and version_tuple(header.version)[: len(ours)] != ours:
            yield f"TensorRT {header.version}, and this runtime has {here.tensorrt}"
        for field, title in (("ort", "ONNX Runtime"), ("cuda", "CUDA"), ("os", "the system")) if traces else ():
            if (theirs := getattr(traces[0].versions, field)) != getattr(here, field):
                yield f"{title} {theirs}, and this runtime has {getattr(here, field)}"

    def _timing_cache(self, file: CacheFile, header: TimingHeader) -> Judgement:
        if self.here and (match := re.search(r"_sm(\d+)\.timing$", file.name)) and int(match[1]) != self.here.sm:
            return Judgement("other-runtime", f"It was made for sm{match[1]}, and this GPU is sm{self.here.sm}.")
        if any(gpu.uuid == header.gpu_uuid for gpu in self.runtime.gpus):
            return Judgement("current", "It was measured on this very GPU, and serves any model.")
        return Judgement("unverified", "It was not measured on a GPU here. It holds no weights, so it cannot mislead.")

    def _calibration(self, table: CalibrationTable) -> Judgement:
        covered = {model: len(activations(model)) - len(table.lacking(model)) for model in self._models}
        if not any(covered.values()):
            return Judgement("orphan", "It names no tensor of a known model." if self._models else _NO_MODEL)
        model = max(covered, key=covered.__getitem__)
        reason = f"It has ranges for {covered[model]} of {len(activations(model))} tensors of {model.name}."
        return Judgement("unverified", reason, model_label(model))


def _judge_problem(reason: str, is_damage: bool) -> Judgement:
    return Judgement("damaged" if is_damage else "unverified", reason)


def _judge_profile(file: CacheFile, decoded: Decoded, results: dict[str, AuditedFile]) -> Judgement:
    stem = file.location.removesuffix(".profile")
    engines = [results[stem + suffix] for suffix in ENGINE_SUFFIXES if stem + suffix in results]
    if decoded.problem:
        # Without an engine, only the name suggests a profile, and other programs use that suffix too.
        # Beside an engine of an unknown format, the profile's format may be unknown too.
        has_known_engine = any(engine.file.decoded and engine.file.decoded.content for engine in engines)
        return _judge_problem(decoded.problem.cause, decoded.is_damaged and (has_known_engine or not file.size))
    if not engines:
        return Judgement("orphan", "Its engine is gone.")
    best = min(engines, key=lambda engine: VERDICTS.index(engine.verdict))
    return best.judgement if best.verdict != "damaged" else Judgement("orphan", "Its engine is damaged.")


def _get_trace_request(file: CacheFile) -> tuple[int, str | None] | None:
    """The hash and TensorRT version to trace, unless the file's verdict does not depend on a model."""
    name, header = _name_and_header(file)
    decoded = file.decoded
    if not name or not decoded or decoded.problem or decoded.kind not in ("engine", "context", "subgraph"):
        return None
    return None if header and not header.complete else (name.hash, header.version if header else None)


def _shows_in_name(key: str) -> bool:
    return bool(all_options()[key].in_file_name) if key in all_options() else False


def _is_other_providers(decoded: Decoded) -> bool:
    return isinstance(decoded.content, Context) and decoded.content.target is None


def _name_and_header(file: CacheFile) -> tuple[CacheName | None, EngineHeader | None]:
    content = file.decoded.content if file.decoded else None
    if isinstance(content, Context) and file.decoded:
        name = content.kernel_name
        arch = str(content.attributes.get("hardware_architecture", ""))
        return name and replace(name, arch=arch), file.decoded.embedded
    return file.cache_name, content if isinstance(content, EngineHeader) else None
