"""Finds out what a runtime can do, by loading each provider."""

import ctypes
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from pathlib import Path

from .devices import describe_gpus
from .protocol import TF32_OVERRIDE, Json

# A graph with no nodes: the provider starts, but its builder, which takes seconds, does not.
_EMPTY_MODEL = "08083a251201675a0f0a0158120a0a08080112040a020801620f0a0158120a0a08080112040a02080142040a00100d"
_LINKED = re.compile(
    rb"lib(?:nvinfer|nvonnxparser|cudnn|cublas|cudart)\.so\.[0-9.]+"
    rb"|(?:nvinfer|nvonnxparser|cudnn64|cublas64|cudart64)(?:_[0-9]+)?\.dll"
)


def tensorrt(_: Json) -> Json:
    names = (re.sub("[_.]", "-", (one.metadata["Name"] or "").lower()) for one in importlib.metadata.distributions())
    report = describe_gpus() | {
        "tf32_override": os.environ.get(TF32_OVERRIDE, ""),
        "has_api": importlib.util.find_spec("tensorrt") is not None,
        "python_version": platform.python_version(),
        "os": "windows" if sys.platform == "win32" else "linux",
        "packages": {n: importlib.metadata.version(n) for n in names if n.startswith(("onnxruntime", "tensorrt"))},
    }
    try:
        _load_provider(report)
    except Exception as error:
        report["failure"] = f"{type(error).__name__}: {error}"
    return report | {"witnesses": _witnesses()}


def _load_provider(report: Json) -> None:
    import onnxruntime as ort

    from .sessions import open_session, preload_libraries

    report["ort"] = ort.__version__
    provider = next(Path(ort.__file__).parent.glob("capi/*onnxruntime_providers_tensorrt.*"), None)
    if provider is None:
        raise ImportError("This build of ONNX Runtime has no TensorRT provider.")
    preload_libraries()
    report["needed"] = sorted({name.decode() for name in _LINKED.findall(provider.read_bytes())})
    report["missing"] = []
    for name in report["needed"]:
        try:
            library = ctypes.CDLL(name, winmode=0)
        except OSError:
            report["missing"].append(name)
            continue
        if "nvinfer" in name:
            report["tensorrt"] = library.getInferLibVersion()
        elif "cudart" in name:
            version = ctypes.c_int()
            library.cudaRuntimeGetVersion(ctypes.byref(version))
            report["cuda"] = version.value
    providers = [["TensorrtExecutionProvider", {"device_id": 0}]]
    open_session({"model": bytes.fromhex(_EMPTY_MODEL), "blob": False, "providers": providers, "session": {}})


def rtx(_: Json) -> Json:
    report: Json = {"tf32_override": os.environ.get(TF32_OVERRIDE, "")}
    try:
        trt = importlib.import_module("tensorrt_rtx")
        trt.Builder(trt.Logger(trt.Logger.ERROR))
        report["version"] = trt.__version__
    except Exception as error:
        report["failure"] = f"{type(error).__name__}: {error}"
    try:
        plugin = importlib.import_module("onnxruntime_ep_nv_tensorrt_rtx")
        report["bundled_version"] = _read_bundled_version(Path(plugin.get_library_path()).parent)
        from .sessions import rtx_devices

        report["devices"] = len(rtx_devices())
    except Exception as error:
        report["plugin_failure"] = f"{type(error).__name__}: {error}"
    return report | {"witnesses": _witnesses()}


def converter(_: Json) -> Json:
    import onnxruntime as ort

    return {"ort": ort.__version__, "witnesses": _witnesses()}


def _read_bundled_version(directory: Path) -> str:
    """From a name such as libtensorrt_rtx.so.1.7.1 or tensorrt_rtx_1_7.dll; empty if there is none."""
    names = " ".join(path.name for path in directory.iterdir())
    versions: list[str] = re.findall(r"tensorrt_rtx(?:\.so\.|_)(\d+(?:[._]\d+)+)", names)
    return max(versions, key=len, default="").replace("_", ".")


def _witnesses() -> list[str]:
    """Files and folders that change when something is installed, upgraded or removed."""
    search = os.environ.get("PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH", "").split(os.pathsep)
    paths = {*sys.path, *search, sys.executable, "/etc/ld.so.cache"}
    if sys.platform == "linux":
        mapped = Path("/proc/self/maps").read_text()
        paths.update(re.findall(r"(?m)/.*(?:libnv|libcud|tensorrt|onnxruntime).*\.so[.\d]*$", mapped))
    return sorted(filter(None, paths))
