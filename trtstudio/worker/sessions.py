"""Opens ONNX Runtime sessions that fail rather than fall back."""

import contextlib
import functools
import importlib
import sys
from pathlib import Path
from typing import Any

import onnxruntime as ort

from .protocol import Json, TaskError

RTX = "NvTensorRTRTXExecutionProvider"


@functools.cache
def preload_libraries() -> None:
    """Libraries installed by pip are on no search path, and ONNX Runtime's own helper leaves TensorRT out."""
    if hasattr(ort, "preload_dlls"):
        with contextlib.redirect_stdout(sys.stderr):
            ort.preload_dlls()
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorrt_libs")


@functools.cache
def rtx_devices() -> list[Any]:
    import onnxruntime_ep_nv_tensorrt_rtx as plugin

    if not any(device.ep_name == RTX for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(RTX, plugin.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == RTX]


def find_rtx_device(device_id: int) -> Any:
    """The provider lists only the GPUs that it supports, in hardware order, so `device_id` is no index into that."""
    devices = {device.memory_info(ort.OrtDeviceMemoryType.DEFAULT).device_id: device for device in rtx_devices()}
    if device_id not in devices:
        raise TaskError("provider", f"device_id is {device_id}, and the RTX provider supports only {sorted(devices)}.")
    return devices[device_id]


def open_session(spec: Json, options: Any = None) -> Any:
    """`spec` has `model` (a path or bytes), `blob`, `providers` as name and options, and `session` options."""
    options = options or ort.SessionOptions()
    for key, value in spec["session"].items():
        if "." in key:
            options.add_session_config_entry(key, value)
        else:
            setattr(options, key, getattr(ort.GraphOptimizationLevel, value) if isinstance(value, str) else value)
    providers = [(name, dict(values)) for name, values in spec["providers"]]
    wanted = [name for name, _ in providers]
    if wanted[0] == RTX:
        values = providers.pop()[1]
        options.add_provider_for_devices([find_rtx_device(int(values.pop("device_id")))], values)
    elif wanted != ["CPUExecutionProvider"]:
        preload_libraries()
    model = Path(spec["model"]).read_bytes() if spec["blob"] else spec["model"]
    replays = any(str(values.get("trt_cuda_graph_enable")) == "True" for _, values in providers)
    session = (_ReplayingSession if replays else _StrictSession)(model, options, providers or None)
    if missing := [name for name in wanted if name not in session.get_providers()]:
        raise TaskError("provider", f"ONNX Runtime did not start {missing[0]}.")
    return session


class _StrictSession(ort.InferenceSession):  # type: ignore[misc]
    def _create_inference_session(self, *arguments: Any, **keywords: Any) -> None:
        # Before 1.23 the constructor has no enable_fallback, and it retries on the CPU before it returns.
        self.disable_fallback()
        super()._create_inference_session(*arguments, **keywords)


class _ReplayingSession(_StrictSession):
    def run(self, *arguments: Any, **keywords: Any) -> Any:
        raise RuntimeError(
            "With trt_cuda_graph_enable, run() would answer from the first inputs. Use run_with_iobinding() with "
            "the same GPU buffers each time, or turn the option off."
        )
