"""A runtime: a Python interpreter, with the ONNX Runtime, TensorRT and GPUs that it sees."""

import contextlib
import os
import platform
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trtstudio.build import diagnosis
from trtstudio.build.diagnosis import Availability
from trtstudio.build.monitor import Monitor
from trtstudio.build.process import OWN_PYTHON, WorkerError, run_worker
from trtstudio.errors import BuildError, InputError
from trtstudio.files import StrPath, absolute, bytes_digest, write_whole
from trtstudio.folders import cache_folder
from trtstudio.options.settings import Settings
from trtstudio.options.table import TARGETS, Target
from trtstudio.options.versions import Versions, is_rtx_generation, tensorrt_version
from trtstudio.text import counted
from trtstudio.version import __version__
from trtstudio.worker.protocol import TF32_OVERRIDE, Json

_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", TF32_OVERRIDE)
_PROBE_SECONDS = 120
_PROBE_REVISION = 3


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int
    uuid: str
    memory_bytes: int = 0
    """0 if unknown."""


@dataclass(frozen=True)
class Runtime:
    python: str
    python_version: str
    os: str
    ort: str
    cuda: int
    tensorrt: str
    tensorrt_rtx: str
    has_tensorrt_api: bool
    gpus: list[Gpu]
    targets: dict[Target, Availability]
    runs_rtx: Availability
    tf32_override: str = ""
    converter: str = ""
    """The version of the ONNX Runtime whose tools convert precision: TRT Studio's own, on the runtime's machine."""

    def __str__(self) -> str:
        parts = {
            f"ONNX Runtime {self.ort}": self.ort,
            f"TensorRT {self.tensorrt}": self.tensorrt,
            f"TensorRT-RTX {self.tensorrt_rtx}": self.tensorrt_rtx,
            self.gpus[0].name if self.gpus else "no GPU": True,
        }
        return ", ".join(text for text, is_known in parts.items() if is_known)

    @property
    def abilities(self) -> dict[str, Availability]:
        return {f"target {name}": state for name, state in self.targets.items()} | {
            "running RTX engines": self.runs_rtx
        }

    def devices(self, settings: Settings) -> list[int]:
        """The GPUs that give one and the same build: the one named, or the first that suits and its twins."""
        if "device_id" in settings.options or settings.verbatim or not self.gpus:
            return [int(settings["device_id"])]
        usable = [gpu for gpu in self.gpus if settings.required_target != "rtx" or is_rtx_generation(gpu.sm)]
        first = next((gpu for gpu in self.gpus if gpu.sm == settings.wanted_sm), (usable or self.gpus)[0])
        return [index for index, gpu in enumerate(self.gpus) if gpu.name == first.name]

    def gpu(self, settings: Settings) -> Gpu | None:
        index = self.devices(settings)[0]
        return self.gpus[index] if index < len(self.gpus) else None

    def versions(self, settings: Settings) -> Versions:
        """What this runtime lacks is taken to be the current release's."""
        gpu, usual = self.gpu(settings), Versions()
        sm = gpu.sm if gpu else settings.sm or usual.sm
        return Versions(self.ort or usual.ort, self.cuda or usual.cuda, self.tensorrt or usual.tensorrt, sm, self.os)

    def best_target(self, settings: Settings) -> Target:
        """The one that the settings need, or else the provider wherever it can do the job."""
        if settings.required_target:
            return settings.required_target
        gpu = self.gpu(settings)
        provider_fits = self.targets["tensorrt"].available and settings.sm in (None, gpu and gpu.sm)
        return "rtx" if self.targets["rtx"].available and not provider_fits else "tensorrt"

    def require(self, target: Target, settings: Settings) -> None:
        state = self.targets[target]
        if not state.available:
            needed = "These settings need" if settings.required_target and not settings.target else "This needs"
            raise BuildError(f"{needed} the {target} target, which is not available. {state.problem}", state.remedy)
        if target == "tensorrt" and not self.gpu(settings):
            raise InputError(
                f"device_id is {settings['device_id']}, and the runtime sees {counted(len(self.gpus), 'GPU')}.",
                "GPUs are counted from 0.",
            )


@dataclass(frozen=True)
class _Remembered:
    runtime: Runtime
    booted: float
    witnesses: dict[str, int]


def format_python(python: StrPath | None) -> str | None:
    """Path("./python") is Path("python"), so a path object that names a file must not become a name to search for."""
    if isinstance(python, os.PathLike) and os.path.lexists(python):
        return str(absolute(python))
    return os.fspath(python) if python else None


def find_python(python: StrPath | None) -> str:
    """From an interpreter's path or name, or an environment's folder."""
    if not python:
        return OWN_PYTHON
    # pathlib would drop a leading "./", and which() would then search PATH.
    inner_paths = ("bin/python", "Scripts/python.exe", "python.exe")
    for candidate in (os.path.expanduser(python), *(str(absolute(python) / inner) for inner in inner_paths)):  # noqa: PTH111
        if found := shutil.which(candidate):
            return str(absolute(found))
    raise InputError(f"{python} is not a Python interpreter or environment.", "Give the path of its python program.")


def load_runtime(python: str | None = None, monitor: Monitor | None = None, *, fresh: bool = False) -> Runtime:
    """A probe is remembered until a package or library changes, or the machine restarts."""
    python, monitor = find_python(python), monitor or Monitor()
    key = [__version__, _PROBE_REVISION, python, OWN_PYTHON, platform.node(), *map(os.environ.get, _VARIABLES)]
    path = cache_folder() / "runtimes" / f"{bytes_digest(ascii(key).encode())[:24]}.json"
    booted = time.time() - time.monotonic()
    if not fresh:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            known = msgspec.json.decode(path.read_bytes(), type=_Remembered)
            if abs(known.booted - booted) < 5 and known.witnesses == _change_times(list(known.witnesses)):
                return known.runtime
    monitor.phase("Checking the runtime")
    with ThreadPoolExecutor() as pool:
        own_probe = None if python == OWN_PYTHON else pool.submit(_probe, OWN_PYTHON, "converter", monitor)
        provider, rtx = pool.map(lambda target: _probe(python, target, monitor), TARGETS)
    converter = own_probe.result() if own_probe else provider
    if "died" in provider and "died" in rtx:
        raise InputError(f"{python} cannot run the worker. {rtx['failure']}", "Choose Python 3.10 or later.")
    gpus = msgspec.convert(provider.get("gpus", []), list[Gpu])
    runtime = Runtime(
        python=python,
        python_version=provider.get("python_version", ""),
        os=provider.get("os", Versions().os),
        ort=provider.get("ort", ""),
        cuda=provider.get("cuda", 0),
        tensorrt=tensorrt_version(provider["tensorrt"]) if "tensorrt" in provider else "",
        tensorrt_rtx=rtx.get("version", ""),
        has_tensorrt_api=provider.get("has_api", False),
        gpus=gpus,
        targets={"tensorrt": diagnosis.provider(python, provider), "rtx": diagnosis.rtx_builder(python, rtx)},
        runs_rtx=diagnosis.rtx_runner(python, rtx, [gpu.sm for gpu in gpus]),
        tf32_override=(rtx | provider).get("tf32_override", ""),
        converter=converter.get("ort", ""),
    )
    # A GPU that is present but failed, perhaps for want of memory, gets another try next time.
    may_pass = gpus and provider.get("missing") == [] and "failure" in provider
    with contextlib.suppress(InputError, OSError):
        path.unlink(missing_ok=True)
        if not (may_pass or "died" in provider | rtx | converter):
            witnesses = _change_times([python, *provider["witnesses"], *rtx["witnesses"], *converter["witnesses"]])
            write_whole(path, msgspec.json.encode(_Remembered(runtime, booted, witnesses)))
    return runtime


def _probe(python: str, task: str, monitor: Monitor) -> Json:
    deadline = time.monotonic() + _PROBE_SECONDS
    log: list[str] = []

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise InputError(
                f"{python} did not answer in {_PROBE_SECONDS} s.", "Check that it is a Python interpreter."
            )

    try:
        quiet = Monitor(log=log.append, guards=(monitor.check, check_time))
        return run_worker(python, f"probe.{task}", {}, quiet) | {"log": log}
    except WorkerError as error:
        return {"failure": error.cause, "died": True, "log": log}


def _change_times(paths: list[str]) -> dict[str, int]:
    times = dict.fromkeys(paths, 0)
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = Path(path).stat().st_ctime_ns + Path(path).stat().st_mtime_ns
    return times
