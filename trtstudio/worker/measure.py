"""Times sessions on the GPU, and looks inside a model on the CPU."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from . import cases
from .devices import free_memory, wake
from .protocol import Json
from .sessions import RTX, open_session

_WARM_UP_RUNS = 20
_FEWEST_RUNS = 30
_MASK_MAGNITUDE = 1e38
_NVIDIA_VENDOR_ID = 0x10DE


class _CudaMemory:
    """GPU tensors through the CUDA provider, which the TensorRT provider needs anyway."""

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id

    def create_tensor(self, array: cases.Array) -> Any:
        return ort.OrtValue.ortvalue_from_numpy(array, "cuda", self.device_id)

    def write_tensor(self, tensor: Any, array: cases.Array) -> None:
        tensor.update_inplace(np.ascontiguousarray(array))

    def read_tensor(self, tensor: Any) -> Any:
        return tensor.numpy()


class _PluginMemory(_CudaMemory):
    """GPU tensors through the RTX provider's own allocator, since its package has no CUDA provider libraries."""

    def create_tensor(self, array: cases.Array) -> Any:
        tensor = ort.OrtValue.ortvalue_from_shape_and_type(
            array.shape, array.dtype, "gpu", self.device_id, _NVIDIA_VENDOR_ID
        )
        self.write_tensor(tensor, array)
        return tensor

    def write_tensor(self, tensor: Any, array: cases.Array) -> None:
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))], [tensor])

    def read_tensor(self, tensor: Any) -> Any:
        host_tensor = ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape(), tensor.element_type())
        ort.copy_tensors([tensor], [host_tensor])
        return host_tensor.numpy().copy()


def start_up(request: Json) -> Json:
    """To the first answer, since some engines are built only then."""
    started = time.perf_counter()
    session = open_session(request["session"])
    session.run(
        None, cases.load_session_feed(session, Path(request["directory"]), request["cases"][0], request["inputs"])
    )
    return {"seconds": time.perf_counter() - started}


def latency(request: Json) -> Json:
    """With IO binding: inputs and outputs stay on the GPU, and each run is waited for."""
    directory, (case_index,), device = Path(request["directory"]), request["cases"], request["device"]
    paths = [cases.get_array_path(directory, case_index, "expected", index) for index in range(len(request["outputs"]))]
    expected = [np.load(path) for path in paths if path.exists()]
    wake(device)
    free_before = free_memory()
    session = open_session(request["session"])
    binding, feed = session.io_binding(), cases.load_session_feed(session, directory, case_index, request["inputs"])
    memory = (_PluginMemory if RTX in session.get_providers() else _CudaMemory)(device)
    # The buffers start as zeros, so a CUDA graph that replayed old inputs would show as an error.
    buffers = {name: memory.create_tensor(np.zeros_like(array)) for name, array in feed.items()}
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
    outputs = [memory.create_tensor(np.zeros_like(array)) for array in expected]
    for index, name in enumerate(request["outputs"]):
        if outputs:
            binding.bind_ortvalue_output(name, outputs[index])
        else:
            binding.bind_output(name, "cuda", device)
    for count in range(_WARM_UP_RUNS):
        if count == (_WARM_UP_RUNS // 2 if request["replays"] else 0):
            for name, buffer in buffers.items():
                memory.write_tensor(buffer, feed[name])
        session.run_with_iobinding(binding)

    times: list[float] = []
    deadline = time.perf_counter() + request["seconds"]
    while len(times) < _FEWEST_RUNS or time.perf_counter() < deadline:
        started = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - started)
    cases.save_arrays(directory, case_index, "actual", map(memory.read_tensor, outputs))
    return {
        "milliseconds": (np.percentile(times, [50, 90, 99]) * 1000).tolist(),
        "per_second": len(times) / sum(times),
        "gpu_bytes": max(free_before - free_memory(), 0),
    }


def tensors(request: Json) -> Json:
    """For each case, the shape and value range of tensors that the parent has made into outputs."""
    session, found = open_session(request["session"]), []
    for index in request["cases"]:
        values = session.run(request["outputs"], cases.load_feed(Path(request["directory"]), index, request["inputs"]))
        found.append([_summarize_array(value if isinstance(value, np.ndarray) else np.zeros(0)) for value in values])
        del values
    return {"found": found}


def _summarize_array(array: cases.Array) -> tuple[object, float, float, bool]:
    """Returns the shape, the minimum and maximum outside masks, and whether it has a finite mask value."""
    if array.dtype.kind != "f":
        return array.shape, 0, 0, False
    minimum, maximum = float(array.min(initial=0)), float(array.max(initial=0))
    if max(-minimum, maximum) < _MASK_MAGNITUDE:
        return array.shape, minimum, maximum, False
    finite = array[np.isfinite(array)].astype(np.float64)
    values = finite[np.abs(finite) < _MASK_MAGNITUDE]
    return array.shape, float(values.min(initial=0)), float(values.max(initial=0)), values.size < finite.size
