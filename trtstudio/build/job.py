"""A job and its result, as plain data, and the job once its model, runtime and target are known."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from trtstudio.build.runtime import Runtime, format_python
from trtstudio.cache.layout import Layout, option_files, provider_layout
from trtstudio.cache.manifest import Identity, Proof
from trtstudio.errors import BuildError, InputError, require_utf8
from trtstudio.files import StrPath, absolute, file_digest
from trtstudio.folders import default_output_folder
from trtstudio.model.reader import Model, open_model
from trtstudio.model.source import Source
from trtstudio.options.findings import Situation
from trtstudio.options.settings import Settings
from trtstudio.options.table import Target, Value
from trtstudio.options.versions import Versions
from trtstudio.shapes.profiles import Profiles
from trtstudio.shapes.solution import ShapeSolution
from trtstudio.shapes.solution_cache import get_shape_solution
from trtstudio.text import file_slug, version_tuple
from trtstudio.validation.samples import Sample, load_samples
from trtstudio.worker.protocol import TF32_OVERRIDE

PLUGINS = "trt_extra_plugin_lib_paths"
# Increment it when a change to TRT Studio makes existing builds wrong, so that compile reuses none of them.
BUILD_REVISION = 1
# These leave the engine alone, but not what is built around it.
_ALSO_IDENTIFYING = ("trt_engine_cache_prefix", "session.disable_cpu_ep_fallback")


@dataclass(frozen=True)
class Job:
    source: Source
    settings: Settings
    out: Path
    """Where builds go; in verbatim mode, the application's working directory."""
    python: str | None = None
    inputs: tuple[Path, ...] = ()
    donor: Path | None = None
    """A build whose engine must be refitted, rather than a new one built."""
    device: int | None = None
    """The GPU that the queue found free."""
    is_check: bool = False
    """Validate even a proven build, and record a failure with it."""

    @property
    def title(self) -> str:
        return self.source.name + f" for sm{self.settings.sm}" * bool(self.settings.sm)

    @classmethod
    def of(
        cls,
        source: Source,
        settings: Settings,
        out: StrPath | None = None,
        python: StrPath | None = None,
        inputs: Iterable[StrPath] = (),
    ) -> "Job":
        folder = absolute(out or ("." if settings.verbatim else default_output_folder()))
        return cls(source, settings, folder, format_python(python), tuple(map(absolute, inputs)))


@dataclass(frozen=True)
class Result:
    model: str
    folder: Path
    reused: bool
    target: Target
    files: list[Path]
    entry: Path | None
    """What the application opens, unless that is still the original model."""
    proof: Proof
    notes: list[str]
    shapes: dict[str, list[str]]
    """For each input that has a range, its MIN:OPT:MAX in each profile."""

    @property
    def proven(self) -> bool:
        return self.proof.status == "proven"

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "folder": str(self.folder),
            "reused": self.reused,
            "target": self.target,
            "proven": self.proven,
            "files": list(map(str, self.files)),
            "entry": self.entry and str(self.entry),
            "proof": self.proof,
            "notes": self.notes,
            "shapes": self.shapes,
        }


@dataclass(frozen=True)
class Snapshot:
    copies: dict[Path, Path]
    """The private copy of each input file, by its original path."""
    samples: list[Sample]
    plugin_states: list[tuple[int, ...]]
    """A plugin is monitored instead of copied, because it finds its dependencies relative to its own path."""


@dataclass(frozen=True, eq=False)
class Recipe:
    job: Job
    model: Model
    runtime: Runtime
    target: Target
    versions: Versions
    original_model: Model | None = None
    """The job's, where `model` is a converted copy."""
    snapshot: Snapshot | None = None

    def __post_init__(self) -> None:
        job = self.job
        require_utf8(job.source.name, job.source.path, job.out, job.inputs, job.settings.options)

    @classmethod
    def of(cls, job: Job, model: Model, runtime: Runtime) -> "Recipe":
        return cls(job, model, runtime, runtime.best_target(job.settings), runtime.versions(job.settings))

    @cached_property
    def settings(self) -> Settings:
        """The job's, with its GPU and the flags that its precision takes."""
        settings = self.job.settings
        settings = settings.with_options({"device_id": self.job.device or self.runtime.devices(settings)[0]})
        if self.target == "rtx" or not settings.precision:
            return settings
        return settings.with_options({"trt_fp16_enable": True, f"trt_{settings.precision}_enable": True})

    @property
    def conversion(self) -> str:
        """What a copy of the graph is converted to; empty if the model is built as it is."""
        inputs = "32-bit inputs" if self.settings.narrowed_inputs(self.model) else ""
        return " and ".join(filter(None, (self.converted_precision, inputs)))

    @property
    def converted_precision(self) -> str:
        settings = self.settings
        if settings.precision == "int8":
            return "int8"
        ignores_flags = self.target == "rtx" or version_tuple(self.versions.tensorrt) >= (11,)
        return (
            "fp16"
            if ignores_flags and not settings.verbatim and (settings.precision or settings["trt_fp16_enable"])
            else ""
        )

    @property
    def uses_provider(self) -> bool:
        """Otherwise the engine comes from TensorRT's or TensorRT-RTX's own builder."""
        return self.target == "tensorrt" and not self.settings.refittable

    @property
    def is_stripped(self) -> bool:
        return bool(self.settings["trt_weight_stripped_engine_enable"])

    @property
    def situation(self) -> Situation:
        samples, gpu = [sample.shapes for sample in self.samples], self.runtime.gpu(self.settings)
        if self.target == "rtx":
            return Situation(self.settings, self.target, self.model, None, samples)
        memory_bytes = gpu.memory_bytes if gpu and gpu.sm == self.versions.sm else 0
        return Situation(self.settings, self.target, self.model, self.versions, samples, memory_bytes)

    @property
    def slug(self) -> str:
        return file_slug(Path(self.model.name).stem)

    @property
    def folder(self) -> Path:
        return self.job.out / f"{self.slug}-{self.identity.fingerprint[:10]}"

    @property
    def context_name(self) -> str:
        return f"{self.slug}_ctx.onnx"

    @property
    def arch(self) -> str:
        if self.target == "rtx":
            return str(self.settings.wanted_sm or "")
        return "80+" if self.settings["trt_engine_hw_compatible"] else str(self.versions.sm)

    @property
    def direct_engine_name(self) -> str:
        kind = "rtx" if self.target == "rtx" else "refittable"
        return f"{self.slug}_{kind}{f'_sm{self.arch}' * bool(self.arch)}.engine"

    @cached_property
    def layout(self) -> Layout:
        """Where the provider would write, given the settings as they stand."""
        return provider_layout(self.settings, self.model.source.hashed_name, self.job.out, self.versions.ort)

    @cached_property
    def samples(self) -> list[Sample]:
        if self.snapshot:
            return self.snapshot.samples
        return load_samples(self.job.inputs, self.original_model or self.model)

    @cached_property
    def shapes(self) -> ShapeSolution:
        given, samples = self.settings.given_profiles(self.target), [sample.shapes for sample in self.samples]
        return get_shape_solution(self.original_model or self.model, given, samples)

    @cached_property
    def profiles(self) -> Profiles:
        """Verbatim mode passes only the provider's own options, until the shape table has a range."""
        if self.settings.verbatim and not self.settings.shapes:
            return self.settings.given_profiles(self.target)
        return self.shapes.profiles

    def require_unchanged(self) -> None:
        """Raises BuildError if the job's files, as they are now, have another fingerprint."""
        with contextlib.suppress(InputError):
            current = replace(self, model=open_model(self.job.source), original_model=None, snapshot=None)
            if current.identity == self.identity:
                return
        raise self.create_changed_error()

    def create_changed_error(self) -> BuildError:
        return BuildError(f"{self.model.name} or a file that it needs changed during the build.", "Compile it again.")

    @cached_property
    def identity(self) -> Identity:
        if self.original_model:
            return replace(self, model=self.original_model, original_model=None).identity
        options: dict[str, Value] = {}
        files: dict[str, list[str]] = {}
        for option, value in self.settings.chosen:
            # The GPU and the shapes are recorded by what they are, however they were spelt.
            if option.key in ("device_id", "nv_target_sm") or option.type == "shapes":
                continue
            if option.changes_engine and option.type in ("file", "files"):
                files[option.key] = [file_digest(self.get_snapshot_path(p)) for p in self.option_files(option.key)]
            elif option.changes_engine or option.key in _ALSO_IDENTIFYING:
                options[option.key] = value
        if self.converted_precision == "int8":
            files["samples"] = [sample.digest for sample in self.samples]
        return Identity(
            model_digest=self.model.digest,
            model_name=self.model.name,
            blob=self.model.source.is_blob,
            target=self.target,
            options=options,
            option_files=files,
            shapes={name: list(map(str, ranges)) for name, ranges in self.profiles.items()},
            conversion=self.conversion,
            embed=self.settings.embeds,
            refittable=self.settings.refittable,
            cuda_fallback=self.settings.uses_cuda,
            runtime=self._runtime_identity(),
            toolchain=self._describe_toolchain(),
        )

    def _describe_toolchain(self) -> dict[str, str]:
        entries = {
            TF32_OVERRIDE: self.runtime.tf32_override,
            "converter": f"onnxruntime {self.runtime.converter}" if self.converted_precision else "",
            "revision": str(BUILD_REVISION) if BUILD_REVISION > 1 else "",
        }
        return {key: value for key, value in entries.items() if value}

    def option_files(self, key: str) -> list[Path]:
        return option_files(self.settings, key, self.layout)

    def is_input_file(self, path: Path) -> bool:
        """Whether `path` is a file that the job reads, under any name or link."""
        keys = [option.key for option, _ in self.settings.chosen if option.type in ("file", "files")]
        inputs = [self.model.source.path, *self.model.external_files.values(), *self.job.inputs]
        inputs += [option_file for key in keys for option_file in self.option_files(key)]
        return path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs)

    def get_snapshot_path(self, path: Path) -> Path:
        return self.snapshot.copies.get(path, path) if self.snapshot else path

    def _runtime_identity(self) -> dict[str, str]:
        versions, gpu = self.versions, self.runtime.gpu(self.settings)
        if self.target == "rtx":
            sm = str(self.settings.wanted_sm or "80+")
            return {"tensorrt_rtx": self.runtime.tensorrt_rtx, "sm": sm, "os": versions.os}
        names = {"ort": versions.ort, "cuda": str(versions.cuda), "tensorrt": versions.tensorrt}
        return names | {"sm": str(versions.sm), "gpu": gpu.name if gpu else "", "os": versions.os}
