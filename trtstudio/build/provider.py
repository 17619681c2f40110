"""Drives the TensorRT provider in a worker, and reads from its log what it did."""

import re
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path

from trtstudio.build.job import Recipe
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import WorkerError, run_worker
from trtstudio.build.validator import Validator
from trtstudio.errors import BuildError
from trtstudio.folders import cache_folder
from trtstudio.options.settings import profile_keys
from trtstudio.options.table import Value
from trtstudio.shapes.profiles import Profiles, format_profiles
from trtstudio.text import counted, listed
from trtstudio.worker.protocol import Json


class PartitionedError(Exception):
    """Raised from the log, to stop a build that explicit profiles would spoil."""


class ProviderLog:
    def __init__(self, monitor: Monitor, *, stop_if_partitioned: bool = False) -> None:
        self.engines = 0
        self.left_over: Counter[tuple[str, str]] = Counter()
        """The nodes that TensorRT did not get, by provider and operator."""
        self.refused: list[str] = []
        self._monitor = monitor
        self._stop_if_partitioned = stop_if_partitioned
        self._expected = self._built = 0
        self._listing = ""

    def read(self, line: str) -> None:
        if "[TensorRT EP] Whole graph will run" in line:
            self._progress(expected=1)
        elif match := re.search(r"\[TensorRT EP\] Graph is partitioned.* (\d+)$", line):
            if self._stop_if_partitioned:
                raise PartitionedError
            self._progress(expected=int(match[1]))
        elif re.search(r"\[TensorRT EP\] Serialized (?!timing).*\.engine", line):
            self._built += 1
            self._progress(self._expected)
        elif match := re.search(
            r"(?:could not find plugin|Cannot find plugin|No importer registered for op): (\w+)", line
        ):
            self.refused.append(match[1])
        elif "VerifyEachNodeIsAssignedToAnEp]" in line:
            self._placement(line)

    def _progress(self, expected: int) -> None:
        self._expected = expected
        if self._built < expected:
            self._monitor.phase(f"Building engine {self._built + 1} of {expected}")

    def _placement(self, line: str) -> None:
        if match := re.search(
            r"(All nodes|Node\(s\)) placed on \[(\w+)ExecutionProvider\]\. Number of nodes: (\d+)", line
        ):
            self._listing = match[2]
            if match[1] == "All nodes" and match[2] == "Tensorrt":
                self.engines = int(match[3])
        elif match := re.search(r"ToAnEp\] {3}(.*?) \(", line):
            if self._listing == "Tensorrt":
                self.engines += match[1].startswith("TRTKernel")
            elif not match[1].startswith("Memcpy"):
                self.left_over[self._listing, match[1]] += 1

    @property
    def is_whole(self) -> bool:
        return self.engines == 1 and not self.left_over

    @property
    def placement(self) -> dict[str, int]:
        return {"TensorRT engines": self.engines} | {f"{op} on {at}": n for (at, op), n in self.left_over.items()}

    def split_text(self) -> str:
        rest = listed(f"{count} {operator} on the {at}" for (at, operator), count in self.left_over.most_common())
        return f"The model is split into {counted(self.engines, 'TensorRT engine')}" + (
            f" and {rest}." if rest else "."
        )


def holding_gpu(recipe: Recipe, monitor: Monitor) -> AbstractContextManager[None]:
    """Builds that share a GPU are no faster together, and spoil each other's timings."""
    gpu = recipe.runtime.gpu(recipe.settings)
    return monitor.holding(cache_folder() / "locks" / f"{gpu and gpu.uuid}.lock", "another build on this GPU")


def profile_options(profiles: Profiles) -> dict[str, Value]:
    return dict(zip(profile_keys("tensorrt"), format_profiles(profiles), strict=True)) if profiles else {}


def run_provider(validator: Validator, session: Json, cwd: Path, *, stop_if_partitioned: bool = False) -> ProviderLog:
    recipe, monitor = validator.recipe, validator.monitor
    log = ProviderLog(monitor, stop_if_partitioned=stop_if_partitioned)
    has_profiles = profile_keys("tensorrt")[0] in session["providers"][0][1]
    cases = None if has_profiles or not validator.case_directory else str(validator.case_directory)
    request = {"session": session, "cases": cases, "inputs": [info.name for info in recipe.model.inputs]}
    monitor.phase("Starting TensorRT")
    try:
        run_worker(recipe.runtime.python, "provider.build", request, monitor, cwd, log.read)
    except WorkerError as error:
        raise (error if error.kind == "died" else _explain(error, recipe)) from None
    if not log.engines:
        operators = listed(dict.fromkeys(log.refused) or recipe.model.operators)
        raise BuildError(
            f"TensorRT took no part of {recipe.model.name}, so it would all run on the CPU. It refused: {operators}.",
            "Replace those operators, supply a plugin, or lower trt_min_subgraph_size.",
        )
    return log


def _explain(error: WorkerError, recipe: Recipe) -> BuildError:
    evidence = " ".join([error.cause, *error.error_lines])
    remedies = {
        "Unsupported model IR version|official support for domain|under development": (
            f"The model is newer than ONNX Runtime {recipe.runtime.ort}. Export it with a lower opset, or upgrade."
        ),
        "is not a registered function/op|No Op registered|Could not find an implementation": (
            "Replace that operator in the export, or give its TensorRT plugin in trt_extra_plugin_lib_paths."
        ),
        r"libLoader\.cpp": "Install the cuBLAS and cuDNN that this TensorRT was built with; plugins need them.",
        "has no shape specified": "Run ONNX Runtime's symbolic_shape_infer tool on the model first.",
        "out of memory|OutOfMemory|insufficient workspace": "Free GPU memory, or lower the largest shapes.",
        "fallback to CPU EP has been explicitly disabled": "Remove session.disable_cpu_ep_fallback.",
        "no associated shape profiles": "Give a range for each tensor named, or leave verbatim mode.",
        "profile|[Dd]imension|[Ss]hape": "Check that the model supports every shape in its ranges.",
        "": "The log has TensorRT's own account.",
    }
    remedy = next(text for pattern, text in remedies.items() if re.search(pattern, evidence))
    detail = f" TensorRT said: {error.error_lines[-1][:400].rstrip('.')}." if error.error_lines else ""
    return BuildError(f"The build of {recipe.model.name} failed: {error.cause}{detail}", remedy)
