"""manifest.json: what a build was made from, what it holds, and how it was proven."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from trtstudio.cache.errors import DamagedFileError, SizeLimitError
from trtstudio.cache.load_options import escapes_directory, validate_load_options
from trtstudio.errors import BuildError, InputError
from trtstudio.files import bytes_digest, file_digest, reading, write_whole
from trtstudio.options.table import Target, Value
from trtstudio.options.versions import is_rtx_generation
from trtstudio.text import listed

FORMAT = 1
MANIFEST = "manifest.json"
ENGINE_CACHE = "cache"
WEIGHT_LIST = "weights.json"
BUILD_NAME = re.compile(r"(?P<slug>.+)-[0-9a-f]{10}")
_LARGEST = 2**24


@dataclass(frozen=True)
class Identity:
    """All that shapes a build."""

    model_digest: str
    model_name: str
    blob: bool
    target: Target
    options: dict[str, Value]
    option_files: dict[str, list[str]]
    """The digests of calibration tables and plugin libraries, and of the samples behind an INT8 conversion."""
    shapes: dict[str, list[str]]
    conversion: str
    """What a copy of the graph was converted to, if anything."""
    embed: bool
    refittable: bool
    cuda_fallback: bool
    runtime: dict[str, str]
    toolchain: dict[str, str] = field(default_factory=dict)
    """What else shaped the engine, where there is any: the converter's version, a TF32 override, a build revision."""

    @property
    def fingerprint(self) -> str:
        fields = {key: value for key, value in vars(self).items() if key != "toolchain" or value}
        return bytes_digest(msgspec.json.encode(fields, order="sorted"))

    @property
    def is_stripped(self) -> bool:
        return "trt_weight_stripped_engine_enable" in self.options

    @property
    def refits_at_load(self) -> bool:
        """Whether the context model embeds a stripped engine. It is then loaded from bytes.

        From a file, ONNX Runtime 1.20 to 1.26 refuse an absolute trt_onnx_model_folder_path.
        """
        return self.embed and self.is_stripped

    def misfits(self, here: Mapping[str, object]) -> list[str]:
        """How a machine's versions differ from those built for. One that it does not give is not held against it."""
        is_portable = self.runtime.get("sm") == "80+" or "trt_engine_hw_compatible" in self.options
        sm, is_rtx = int(str(here.get("sm") or 0)), self.target == "rtx"
        fits_gpu = is_portable and (is_rtx_generation(sm) if is_rtx else sm >= 80)
        # TensorRT-RTX's engines are portable between Linux and Windows.
        portable_keys = {"sm": fits_gpu, "os": is_rtx}
        return [
            f"{key} {value}, and this runtime has {here[key]}"
            for key, value in self.runtime.items()
            if here.get(key) and str(here[key]) != value and not portable_keys.get(key)
        ]


@dataclass(frozen=True)
class Case:
    name: str
    shapes: dict[str, list[int]]
    errors: dict[str, float | str]
    """For each output that was compared. In a failed proof, text says what is wrong."""

    @property
    def worst_error(self) -> float:
        return max((error for error in self.errors.values() if not isinstance(error, str)), default=0)


@dataclass(frozen=True)
class Proof:
    status: Literal["proven", "ran", "not-run", "failed"]
    reason: str = ""
    tolerance: float = 0
    inputs: list[str] = field(default_factory=list)
    """The digests of the user's samples."""
    cases: list[Case] = field(default_factory=list)
    revision: int = 1
    """Of the validation rules."""
    is_tolerance_explicit: bool = False

    @property
    def worst_error(self) -> float:
        return max((case.worst_error for case in self.cases), default=0)

    def __str__(self) -> str:
        if self.status == "proven":
            shows_tolerance = self.is_tolerance_explicit or self.revision == 1
            limit = f"tolerance {self.tolerance:g}" if shows_tolerance else "within rounding noise"
            return f"proven: error {self.worst_error:.2g}, {limit} ({listed(case.name for case in self.cases)})"
        titles = {"ran": "built and run, not compared", "not-run": "built, not run", "failed": "failed its check"}
        return f"{titles[self.status]}: {self.reason}"

    def is_as_strict_as(self, other: "Proof") -> bool:
        is_looser = self.is_tolerance_explicit and not (
            other.is_tolerance_explicit and self.tolerance <= other.tolerance
        )
        return set(other.inputs) <= set(self.inputs) and not is_looser

    def require_not_failed(self, directory: Path) -> None:
        if self.status == "failed":
            samples = " with the same --inputs" if self.inputs else ""
            raise BuildError(
                f"The build {directory} {self}.",
                f"Build with other settings, delete that directory, or pass `trtstudio check`{samples}.",
            )


@dataclass(frozen=True)
class Manifest:
    format: int
    trtstudio: str
    created: str
    seconds: float
    identity: Identity
    model_path: str | None
    settings: dict[str, Any]
    layout: Literal["context", "model-and-cache"]
    entry: str
    """The file that the application opens."""
    load_options: dict[str, Value]
    """Provider options that loading needs. A cache path among them is relative to the build."""
    placement: dict[str, int]
    files: dict[str, str]
    """Each file's path in the build, and its BLAKE3 digest."""
    proof: Proof
    notes: list[str]

    @property
    def has_external_stripped_engine(self) -> bool:
        """For such an engine, the provider prefers any full engine of its name in the working directory."""
        return self.identity.is_stripped and self.layout == "context" and not self.identity.embed


@dataclass(frozen=True)
class _Versioned:
    format: int


@dataclass(frozen=True)
class _NamedModel:
    model_name: str


@dataclass(frozen=True)
class _Identified:
    identity: _NamedModel


def _read_content(path: Path) -> bytes:
    with reading(path) as file:
        content = file.read(_LARGEST + 1)
    if len(content) > _LARGEST:
        raise SizeLimitError(str(path), "manifest", _LARGEST)
    return content.removeprefix(b"\xef\xbb\xbf")


def read_manifest(path: Path) -> Manifest:
    """Raises DamagedFileError for a corrupt manifest, and a plain InputError for one that a later release may read."""
    content, remedy = _read_content(path), "Compile the model again."
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).format) != FORMAT:
            raise InputError(f"{path} has format {version}, and this TRT Studio reads {FORMAT}.", "Upgrade TRT Studio.")
        manifest = msgspec.json.decode(content, type=Manifest)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} does not match the manifest schema of this TRT Studio: {error}.",
            "Upgrade TRT Studio, or compile the model again.",
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedFileError(f"{path} is not a readable manifest: {error}.", remedy) from None
    for name in (manifest.entry, *manifest.files):
        if escapes_directory(name):
            raise DamagedFileError(f"{path} lists {name!r}, which is outside its folder.", remedy)
    if manifest.entry not in manifest.files:
        raise DamagedFileError(f"{path} has no digest in files for its entry {manifest.entry!r}.", remedy)
    validate_load_options(manifest.load_options, manifest.identity.target, path)
    return manifest


def read_model_name(path: Path) -> str | None:
    """The model name in a manifest that `read_manifest` may reject, or None if that cannot be decoded either."""
    try:
        return msgspec.json.decode(_read_content(path), type=_Identified).identity.model_name
    except (InputError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_whole(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest), indent=2) + b"\n")


def folder_digests(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}


def altered_files(folder: Path, manifest: Manifest) -> list[str]:
    return [
        name
        for name, digest in manifest.files.items()
        if not (folder / name).is_file() or file_digest(folder / name) != digest
    ]
