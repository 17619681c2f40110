"""What is being exported, and the account of what a format could not express."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from trtstudio.cache.manifest import MANIFEST, Manifest, altered_files, read_manifest
from trtstudio.errors import InputError
from trtstudio.options.presets import settings_document
from trtstudio.options.settings import Settings, profile_keys
from trtstudio.options.table import Option, Provider, Target, Value, all_options, find_option
from trtstudio.options.values import parse_value, split_list
from trtstudio.shapes.profiles import format_profiles, is_valid_profile_name
from trtstudio.text import listed, version_tuple

FP16_OPTION = "trt_fp16_enable"
HEADER = "Written by TRT Studio."
LEFTOVER_MARK = "TRT Studio settings that have no place here: "


@dataclass(frozen=True)
class Build:
    folder: Path
    manifest: Manifest
    from_bytes: bool
    is_packed: bool = False
    """In a zip, the code lies beside the build's files."""

    @classmethod
    def open(cls, folder: Path, from_bytes: bool | None) -> "Build":
        manifest = read_manifest(folder / MANIFEST)
        if altered := altered_files(folder, manifest):
            raise InputError(f"In {folder}, {listed(altered)} is missing or changed.", "Compile the model again.")
        manifest.proof.require_not_failed(folder)
        if manifest.has_external_stripped_engine:
            raise InputError(
                f"{folder.name} has a stripped engine in a separate file. In its place, the provider would load any "
                "engine of that name from the application's working directory.",
                "Compile the model again, which embeds the engine, and export that build.",
            )
        blob = manifest.identity.blob
        if manifest.layout == "model-and-cache" and from_bytes not in (None, blob):
            raise InputError(
                f"This build is an engine cache for loading from {'bytes' if blob else 'a file'}. "
                "Loaded the other way, the model gets another hash and is compiled again.",
                f"Compile it {'without' if blob else 'with'} --as-blob.",
            )
        ort = manifest.identity.runtime.get("ort", "")
        if manifest.identity.refits_at_load and from_bytes is False and version_tuple(ort) < (1, 27):
            raise InputError(f"ONNX Runtime {ort} can load this stripped build only from bytes.", "Use --from bytes.")
        return cls(folder, manifest, (blob or manifest.identity.refits_at_load) if from_bytes is None else from_bytes)

    @property
    def entry(self) -> str:
        return self.manifest.entry

    @property
    def needs_working_directory(self) -> bool:
        """Loaded from bytes, a model finds the files that it names only from there, at least in older releases."""
        manifest = self.manifest
        if manifest.layout == "context":
            return self.from_bytes and not manifest.identity.embed
        return self.from_bytes and sum(name.startswith("model/") for name in manifest.files) > 1


@dataclass
class Subject:
    """A writer takes the options that it can express; the rest are then reported."""

    settings: Settings
    target: Target
    options: dict[str, Value]
    build: Build | None = None
    shell: str = "sh"
    name: str = ""
    """The model's or the preset's, which names the C++ namespace and the C# class."""
    notes: list[str] = field(default_factory=list)
    _left: dict[str, Value] = field(default_factory=dict)
    _shapes_are_left: bool = False
    _lists_cuda: bool = False

    @classmethod
    def of(cls, settings: Settings, build: Build | None, shell: str, name: str = "") -> "Subject":
        target = build.manifest.identity.target if build else settings.required_target or "tensorrt"
        options = {option.key: value for option, value in settings.chosen}
        subject = cls(settings, target, options, build, shell, build.manifest.identity.model_name if build else name)
        if not build:
            options |= _get_precision_options(settings, target)
        elif settings.narrow_inputs:
            subject.notes.append("The build takes int32 and float32 where the model takes int64 and float64.")
        if build:
            subject._keep_to_loading(build)
        elif settings.shapes and all(map(is_valid_profile_name, settings.shapes)):
            subject.options |= dict(
                zip(profile_keys(target), format_profiles(settings.given_profiles(target)), strict=True)
            )
        elif settings.shapes:
            subject._shapes_are_left = True
            subject.notes.append("The shapes are left out: the provider's syntax allows no colon or comma in a name.")
        if subject.options.get("trt_cuda_graph_enable"):
            subject.notes.append("A CUDA graph replays its first buffers: run only with IO binding and fixed shapes.")
            if not (build and settings.narrow_inputs):
                subject.notes.append("It never reads a float64 input again, nor an int64 one before TensorRT 10.")
        subject.leave(lambda option: not option.serves(target), f"the target is {target}")
        subject.leave(lambda option: option.also_rtx and target == "rtx", "only an offline rtx build follows them")
        subject.leave(lambda option: option.type == "address", "an address is good only in the process that made it")
        return subject

    def _keep_to_loading(self, build: Build) -> None:
        self.options = {key: value for key, value in self.options.items() if is_load_option(key, build)}
        self.options |= {find_option(key).key: value for key, value in build.manifest.load_options.items()}
        versions = build.manifest.identity.runtime
        runtime = ", ".join(f"{key} {versions[key]}" for key in versions if (key, self.target) != ("os", "rtx"))
        self.notes.append(f"The build fits only this runtime: {json.dumps(runtime)}.")
        if build.manifest.proof.status != "proven":
            self.notes.append("The build is not proven; its manifest says why.")
        if build.manifest.layout == "model-and-cache":
            self.notes.append(
                "It is the model and an engine cache. Keep the model's file name, or it is compiled again."
            )

    def take_cuda(self) -> bool:
        """Whether the CUDA provider is wanted. A writer that asks will list it."""
        is_wanted = self.settings.uses_cuda and not (self.build and self.build.manifest.layout == "context")
        self._lists_cuda = is_wanted and not any(option.provider == "cuda" for option, _ in self.settings.chosen)
        return is_wanted

    def leave(self, is_left: Callable[[Option], object], why: str) -> None:
        if keys := [key for key in self.options if is_left(all_options()[key])]:
            self._left |= {key: self.options.pop(key) for key in keys}
            self.notes.append(f"Left out, because {why}: {', '.join(keys)}.")

    def of_provider(self, provider: Provider) -> dict[str, Value]:
        """By the provider's own names. The device always comes first, so that no environment variable is read."""
        options = {} if provider == "session" else {"device_id": self.options.get("device_id", 0)}
        for key, value in self.options.items():
            if all_options()[key].provider == provider:
                options[all_options()[key].name] = value
        return options

    def get_validated(self, key: str) -> Value:
        """For a value that selects a name in the output, and so cannot be quoted."""
        return parse_value(all_options()[key], self.options[key])

    def get_build_paths(self, name: str) -> list[str]:
        """The paths in the option's value, if they are relative to the build's directory."""
        if not self.build or name not in self.build.manifest.load_options:
            return []
        value, option_type = str(self.build.manifest.load_options[name]), find_option(name).type
        if option_type == "files":
            paths = split_list(value, ";")
            return [] if any(PureWindowsPath(path).anchor for path in paths) else paths
        return [value] if option_type == "folder" else []

    def resolved(self, name: str, value: Value) -> Value:
        if self.build and not self.build.is_packed and (paths := self.get_build_paths(name)):
            return ";".join(str(self.build.folder / path) for path in paths)
        return value

    @property
    def leftover(self) -> dict[str, Any]:
        """So that importing our own export loses nothing."""
        if self.build:
            return {}
        options = {key: value for key, value in self._left.items() if key in self.settings.options}
        if self.settings.precision and FP16_OPTION in self.settings.options:
            # The importer takes the flag for the precision's own, unless it is listed here.
            options[FP16_OPTION] = True
        keeps_shapes = self._shapes_are_left or profile_keys(self.target)[0] in self._left
        shapes = self.settings.shapes if keeps_shapes else {}
        cuda = self.settings.cuda_fallback and not self._lists_cuda
        return settings_document(replace(self.settings, options=options, shapes=shapes, cuda_fallback=cuda))

    def comments(self, mark: str) -> list[str]:
        leftover = [LEFTOVER_MARK + json.dumps(self.leftover)] if self.leftover else []
        return [f"{mark} {line}" for line in (HEADER, *self.notes, *leftover)]


def _get_precision_options(settings: Settings, target: Target) -> dict[str, Value]:
    """Raises InputError for a setting that needs a converted graph, since the exported code would ignore it."""
    conversions = {
        "precision int8": settings.precision == "int8",
        "precision fp16 on the rtx target": settings.precision == "fp16" and target == "rtx",
        "narrow_inputs": settings.narrow_inputs,
    }
    if names := [name for name, is_set in conversions.items() if is_set]:
        raise InputError(
            f"No provider option expresses {' or '.join(names)}: a build converts a copy of the model for that.",
            "Compile the model with these settings, and export the build."
            + " The tensorrt target has an FP16 option." * (names == ["precision fp16 on the rtx target"]),
        )
    return {FP16_OPTION: True} if settings.precision else {}


def build_settings(build: Build, requested: Settings | None = None) -> Settings:
    """What the build fixes, with the run-time options of `requested`.

    The manifest's own `settings` are those of the first caller, while every caller with its fingerprint shares it.
    """
    identity, load_options = build.manifest.identity, build.manifest.load_options
    options = {
        option.key: value
        for option, value in (requested or Settings()).chosen
        if is_load_option(option.key, build) and option.serves(identity.target)
    }
    return Settings(
        target=identity.target,
        options=options | {key: value for key, value in load_options.items() if find_option(key).runs_code},
        cuda_fallback=identity.cuda_fallback,
        narrow_inputs="32-bit inputs" in identity.conversion,
    )


def is_load_option(key: str, build: Build) -> bool:
    option = all_options()[key]
    is_for_cuda = option.provider == "cuda" and build.manifest.layout != "context"
    return option.at_run_time or is_for_cuda or key == "device_id"
