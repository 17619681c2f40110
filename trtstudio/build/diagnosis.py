"""Why a runtime cannot use a target, and the command that mends it."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass

from trtstudio.build.process import IS_PACKAGED, OWN_PYTHON, plain_message
from trtstudio.options.versions import is_rtx_generation
from trtstudio.text import listed, version_tuple
from trtstudio.worker.protocol import Json

_OLDEST_ORT = (1, 17)
# An engine loads only in the release that built it, and the provider bundles its own TensorRT-RTX.
RTX_BUILDER_REQUIREMENT = "tensorrt-rtx-cu13>=1.7.1,<1.7.2"
RTX_PROVIDER_REQUIREMENTS = ("onnxruntime-ep-nv-tensorrt-rtx-cu13>=0.5,<0.6", "onnxruntime-gpu>=1.25")
_DRIVERS = {11: 520, 12: 525, 13: 580}


@dataclass(frozen=True)
class Availability:
    available: bool
    problem: str = ""
    remedy: str = ""


def _lacking(problem: str, remedy: str) -> Availability:
    return Availability(False, problem, remedy)


def _not_packaged(what: str) -> Availability:
    remedy = "Choose your application's Python as the runtime: --python, or the Runtime menu."
    return _lacking(f"The packaged app does not carry {what}.", remedy)


def _pip(python: str, *arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    # Double quotes keep a version range away from every shell's redirection.
    return " ".join([join([python]), "-m pip", *(f'"{one}"' if set(one) & set("<>[") else one for one in arguments)])


def provider(python: str, report: Json) -> Availability:
    if IS_PACKAGED and python == OWN_PYTHON:
        return _not_packaged("the TensorRT provider")
    if "died" in report:
        return _lacking(f"Loading the provider failed. {report['failure']}", "Reinstall onnxruntime-gpu and TensorRT.")
    packages, ort = report["packages"], report.get("ort", "")
    install = _pip(python, "install", "onnxruntime-gpu[cuda,cudnn]", "tensorrt-cu13>=10.14.1,<11")
    if not ort:
        return _lacking(f"ONNX Runtime does not import: {plain_message(report['failure'])}", f"Run: {install}")
    if version_tuple(ort) < _OLDEST_ORT:
        return _lacking(f"ONNX Runtime {ort} predates context models (1.17).", f"Run: {install} --upgrade")
    if "needed" not in report or ({"onnxruntime", "onnxruntime-gpu"} <= packages.keys() and "failure" in report):
        remove = _pip(python, "uninstall", "-y", "onnxruntime", "onnxruntime-gpu")
        return _lacking(f"ONNX Runtime {ort} is the CPU-only package.", f"Run: {remove} && {install}")
    if "failure" not in report:
        return Availability(True)

    logged = re.findall(r"(\S+): cannot open shared object file", "\n".join(report["log"]))
    missing = [name for name in dict.fromkeys(report["missing"] + logged) if name != "libcuda.so.1"]
    cuda = _major(report["needed"], "cudart", 13)
    driver = f"an NVIDIA driver, version {_DRIVERS.get(cuda, 580)} or later"
    if missing:
        return _missing_libraries(python, report, missing, cuda, driver)
    if not report["gpus"]:
        return _lacking("No NVIDIA GPU is visible.", f"Install {driver}, and check CUDA_VISIBLE_DEVICES.")
    if report["driver"] // 1000 < cuda:
        return _lacking(f"The driver is for CUDA {report['driver'] // 1000}, not {cuda}.", f"Install {driver}.")
    return _lacking(
        f"The provider does not start: {plain_message(report['failure'])}", "Check the GPU's state with nvidia-smi."
    )


def _missing_libraries(python: str, report: Json, missing: list[str], cuda: int, driver: str) -> Availability:
    major = _major(report["needed"], "nvinfer", 8)
    problem = f"ONNX Runtime {report['ort']} cannot find {listed(missing)}."
    wanted = []
    if any(name.removeprefix("lib").startswith("nv") for name in missing):
        lowest = "10.14.1" if (major, cuda) == (10, 13) else major
        wanted.append(f"tensorrt{f'-cu{cuda}' if major >= 10 else ''}>={lowest},<{major + 1}")
        for name, version in report["packages"].items():
            if re.fullmatch(r"tensorrt(-cu\d+)?(-libs)?", name) and version_tuple(version)[0] != major:
                problem += f" It needs TensorRT {major}, and {name} {version} is installed."
                break
    if any(name.removeprefix("lib").startswith("cu") for name in missing):
        if version_tuple(report["ort"]) < (1, 21):
            return _lacking(problem, f"Put CUDA {cuda}, cuDNN and TensorRT {major} on the library search path.")
        wanted.append(f"onnxruntime-gpu[cuda,cudnn]=={report['ort']}")
    if not report["gpus"]:
        problem += f" No GPU is visible either; that takes {driver}."
    return _lacking(problem, f"Run: {_pip(python, 'install', *wanted)}")


def _major(libraries: list[str], stem: str, default: int) -> int:
    versions = [re.search(r"(?:\.so\.|_)(\d\d?)", name) for name in libraries if stem in name]
    return int(versions[0][1]) if versions and versions[0] else default


def rtx_builder(python: str, report: Json) -> Availability:
    if "failure" not in report:
        return Availability(True)
    problem = f"TensorRT-RTX does not load: {plain_message(report['failure'])}"
    return _lacking(problem, f"Run: {_pip(python, 'install', RTX_BUILDER_REQUIREMENT)}")


def rtx_runner(python: str, report: Json, generations: list[int]) -> Availability:
    if report.get("devices"):
        builder_version, provider_version = report.get("version", ""), report.get("bundled_version", "")
        # On Windows, the bundled library's name has no patch number.
        pairs = zip(version_tuple(builder_version), version_tuple(provider_version), strict=False)
        if all(left == right for left, right in pairs):
            return Availability(True)
        return _lacking(
            f"NVIDIA's RTX provider bundles TensorRT-RTX {provider_version}, "
            f"which cannot load the engines of the installed builder, {builder_version}.",
            f"Run: {_pip(python, 'install', RTX_BUILDER_REQUIREMENT, *RTX_PROVIDER_REQUIREMENTS)}",
        )
    if "plugin_failure" in report and any(map(is_rtx_generation, generations)):
        if IS_PACKAGED and python == OWN_PYTHON:
            return _not_packaged("NVIDIA's RTX provider")
        problem = f"NVIDIA's RTX provider does not load: {plain_message(report['plugin_failure'])}"
        return _lacking(problem, f"Run: {_pip(python, 'install', *RTX_PROVIDER_REQUIREMENTS)}")
    return _lacking("This machine has no RTX GPU.", "Compile again on one, into the same folder, to prove the build.")
