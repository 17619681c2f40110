"""Asks the runtime about a model or an engine."""

import json
from typing import Any

from .builder import load_engine, load_library
from .protocol import Json


def optimize(request: Json) -> Json:
    """Saves the graph as ONNX Runtime hands it to a provider. External data stays where it is, if it can."""
    try:
        _save_optimized(request, copy_weights=False)
        return {"has_own_data": False}
    except Exception:
        if not request["external"]:
            raise
    # Weights that the optimizer changed go inside the file, and can take it past 2 GiB.
    _save_optimized(request, copy_weights=True)
    return {"has_own_data": True}


def _save_optimized(request: Json, *, copy_weights: bool) -> None:
    import onnxruntime as ort

    from .sessions import open_session

    options = ort.SessionOptions()
    options.optimized_model_filepath = request["saved"]
    options.intra_op_num_threads = 1
    if copy_weights:
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    open_session(request["session"], options)


def engine(request: Json) -> Json:
    trt, logger = load_library(request)
    loaded, _runtime = load_engine(trt, logger, request["engine"])
    names = [loaded.get_tensor_name(index) for index in range(loaded.num_io_tensors)]
    inputs = [name for name in names if loaded.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
    layers = json.loads(loaded.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON))
    memory = "device_memory_size_v2" if hasattr(loaded, "device_memory_size_v2") else "device_memory_size"
    return {
        "tensors": [_tensor(loaded, name, name in inputs) for name in names],
        "profiles": [
            {name: [list(shape) for shape in loaded.get_tensor_profile_shape(name, index)] for name in inputs}
            for index in range(loaded.num_optimization_profiles)
        ],
        "layers": [layer if isinstance(layer, str) else layer["Name"] for layer in layers.get("Layers", [])],
        "device_memory": getattr(loaded, memory),
        "refittable": loaded.refittable,
    }


def _tensor(loaded: Any, name: str, is_input: bool) -> Json:
    dtype, shape = loaded.get_tensor_dtype(name).name.lower(), list(loaded.get_tensor_shape(name))
    return {"name": name, "input": is_input, "type": dtype, "shape": shape}
