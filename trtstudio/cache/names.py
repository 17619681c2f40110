"""The provider's file names: how it makes them, and how to read them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby

import mmh3

from trtstudio.options.settings import Settings
from trtstudio.options.versions import Versions
from trtstudio.text import version_tuple

_KERNEL = "TensorrtExecutionProvider_TRTKernel_"
LAST_PARSE_DUMP = "TensorrtExecutionProvider_TRT_Subgraph.onnx"
ENGINE_SUFFIXES = (".engine", ".stripped.engine", ".engine.encrypted")
_FLAGS = {"_fp16": "trt_fp16_enable", "_bf16": "trt_bf16_enable", "_int8": "trt_int8_enable"}
_TAIL = (
    r"(?P<precision>(?:_fp16)?(?:_bf16)?(?:_int8)?(?:_dlacore[0-9]+)?)(?:_sm(?P<arch>[0-9]+\+?))?"
    r"(?P<suffix>\.engine|\.stripped\.engine|\.engine\.encrypted|\.profile|\.onnx)"
)
# A graph's name may itself end in digits and underscores, so the greedy start makes these read from the right.
_UNPREFIXED = re.compile(
    rf"{_KERNEL}(?P<scope>graph|subgraph)_(?P<graph>.*)_(?P<hash>[0-9]{{1,20}})_(?P<index>[0-9]+)_(?P<fused>[0-9]+){_TAIL}",
    re.DOTALL,
)
_PREFIXED = re.compile(rf"(?P<prefix>.+)_(?P<hash>[0-9]{{11,20}})_(?P<index>[0-9]+){_TAIL}", re.DOTALL)
# Before 1.21 the hash held the TensorRT version that the release was built with, not the one loaded.
_BUILT_WITH_TENSORRT = {17: "8.6", 18: "10.0", 19: "10.2", 20: "10.4"}


@dataclass(frozen=True)
class CacheName:
    hash: int
    index: int = 0
    prefix: str = ""
    graph: str = ""
    scope: str = "graph"
    fused: int = 0
    precision: str = ""
    arch: str = ""
    suffix: str = ".engine"

    @classmethod
    def parse(cls, name: str) -> "CacheName | None":
        if not (match := _UNPREFIXED.fullmatch(name) or _PREFIXED.fullmatch(name)):
            return None
        parts = match.groupdict("")
        return cls(
            int(parts["hash"]),
            int(parts["index"]),
            parts.get("prefix", ""),
            parts.get("graph", ""),
            parts.get("scope", "graph"),
            int(parts.get("fused", 0)),
            parts["precision"],
            parts["arch"],
            parts["suffix"],
        )

    def __str__(self) -> str:
        return "".join(text for text, _ in self.parts())

    def parts(self) -> list[tuple[str, str]]:
        """Each piece of the name, and what it means."""
        start = (
            [(self.prefix, "the prefix, from trt_engine_cache_prefix")]
            if self.prefix
            else [(_KERNEL + self.scope, "the default start"), (f"_{self.graph}", "the graph's name inside the model")]
        )
        index = f"_{self.index}" if self.prefix else f"_{self.index}_{self.fused}"
        flags = [(flag, f"from {_FLAGS.get(flag, 'trt_dla_core')}") for flag in re.findall("_[^_]+", self.precision)]
        gpu = "any GPU from Ampere on, from trt_engine_hw_compatible" if "+" in self.arch else "the GPU's generation"
        kinds = {
            ".engine": "an engine",
            ".stripped.engine": "an engine without weights, from trt_weight_stripped_engine_enable",
            ".engine.encrypted": "an encrypted engine, from trt_engine_decryption_enable",
            ".profile": "the shape ranges of the engine with the same name",
            ".onnx": "the piece of the model that TensorRT got, from trt_dump_subgraphs",
        }
        return [
            *start,
            (f"_{self.hash}", "a hash of the file name, the tensor names and the versions, but not of the weights"),
            (index, "which of the model's TensorRT subgraphs, counted from 0"),
            *flags,
            *([(f"_sm{self.arch}", gpu)] if self.arch else []),
            (self.suffix, kinds[self.suffix]),
        ]


def engine_name(settings: Settings, versions: Versions, graph: str, model_hash: int, index: int) -> CacheName:
    is_ampere = versions.sm >= 80
    precision = "".join(flag for flag, key in _FLAGS.items() if settings[key] and (flag != "_bf16" or is_ampere))
    if settings["trt_dla_enable"] and (settings["trt_fp16_enable"] or settings["trt_int8_enable"]):
        precision += f"_dlacore{settings['trt_dla_core']}"
    is_portable = settings["trt_engine_hw_compatible"] and is_ampere and versions.sm != 87
    if settings["trt_engine_decryption_enable"]:
        suffix = ".engine.encrypted"
    else:
        suffix = ".stripped.engine" if settings["trt_weight_stripped_engine_enable"] else ".engine"
    arch = "80+" if is_portable else str(versions.sm)
    return CacheName(
        model_hash, index, str(settings["trt_engine_cache_prefix"]), graph, "graph", index, precision, arch, suffix
    )


def engine_stem(name: str) -> str:
    """What an engine's name or path shares with its profile's."""
    return name.removesuffix(".profile").removesuffix(".encrypted").removesuffix(".engine").removesuffix(".stripped")


def timing_cache_name(sm: int) -> str:
    return f"TensorrtExecutionProvider_cache_sm{sm}.timing"


def _chain(seed: int, texts: Iterable[str]) -> int:
    digest = seed
    for text in texts:
        digest = mmh3.mmh3_x86_128_uintdigest(text.encode(errors="surrogateescape"), digest & 0xFFFFFFFF)
    return digest & (2**64 - 1)


def graph_seed(file_name: str, tensor_names: Iterable[str]) -> int:
    """The half of the hash that comes from the model. A blob has no file name."""
    repeats = math.ceil(500 / len(file_name.encode(errors="surrogateescape"))) if file_name else 0
    return _chain(_chain(0, [file_name * repeats] if file_name else []), tensor_names)


def _format_tensorrt_version(ort: str, tensorrt: str) -> str:
    major, minor, patch = (*version_tuple(tensorrt), 0, 0, 0)[:3]
    ort_minor = version_tuple(ort)[1]
    if ort_minor < 21:
        return _BUILT_WITH_TENSORRT.get(ort_minor, f"{major}.{minor}")
    return str(major * 10000 + minor * 100 + patch)


def provider_hash(seed: int, versions: Versions) -> int:
    tensorrt = _format_tensorrt_version(versions.ort, versions.tensorrt)
    return _chain(seed, [versions.os.upper(), versions.ort, str(versions.cuda), tensorrt])


def search_provider_hashes(
    seeds: Sequence[int], candidates: Iterable[Versions], hashes_by_tensorrt: Mapping[str, Set[int]]
) -> Iterator[tuple[int, int, Versions]]:
    """Yields (hash, seed, versions) wherever `provider_hash(seed, versions)` is a requested hash, in candidate order.

    Each candidate is tried with every TensorRT version in `hashes_by_tensorrt`. Nothing but the matches is retained,
    and consecutive candidates with equal `os` and `ort` share that part of the hash chain.
    """
    compute_digest = mmh3.mmh3_x86_128_uintdigest
    for (system, ort), group in groupby(candidates, lambda versions: (versions.os, versions.ort)):
        ort_states = [_chain(seed, [system.upper(), ort]) & 0xFFFFFFFF for seed in seeds]
        suffixes = {tensorrt: _format_tensorrt_version(ort, tensorrt).encode() for tensorrt in hashes_by_tensorrt}
        for versions in group:
            cuda = str(versions.cuda).encode()
            cuda_states = [compute_digest(cuda, state) & 0xFFFFFFFF for state in ort_states]
            for tensorrt, suffix in suffixes.items():
                requested_hashes = hashes_by_tensorrt[tensorrt]
                for seed, state in zip(seeds, cuda_states, strict=True):
                    if (model_hash := compute_digest(suffix, state) & (2**64 - 1)) in requested_hashes:
                        yield model_hash, seed, replace(versions, tensorrt=tensorrt)
