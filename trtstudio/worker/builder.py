"""Uses TensorRT's own Python API, or TensorRT-RTX's, which is the same and needs no GPU to build."""

import ctypes
import importlib
from pathlib import Path
from typing import Any

from .devices import wake
from .protocol import Json, TaskError, send

_FLAGS = {
    "trt_fp16_enable": "FP16",
    "trt_bf16_enable": "BF16",
    "trt_int8_enable": "INT8",
    "trt_sparsity_enable": "SPARSE_WEIGHTS",
    "trt_weight_stripped_engine_enable": "STRIP_PLAN",
    "nv_weight_streaming_budget": "WEIGHT_STREAMING",
}
_POOLS = {
    "trt_max_workspace_size": "WORKSPACE",
    "nv_max_workspace_size": "WORKSPACE",
    "nv_max_shared_mem_size": "TACTIC_SHARED_MEMORY",
}
_NUMBERS = {
    "trt_builder_optimization_level": "builder_optimization_level",
    "trt_auxiliary_streams": "max_aux_streams",
    "nv_length_aux_stream_array": "max_aux_streams",
}


def load_library(request: Json) -> tuple[Any, Any]:
    """The module that the request names, with its plugins registered, and a logger."""
    if "device" in request:
        wake(request["device"])
    trt = importlib.import_module(request["library"])
    is_verbose = any("detailed_build_log" in key for key in request.get("options", ()))
    logger = trt.Logger(trt.Logger.VERBOSE if is_verbose else trt.Logger.INFO)
    for path in request.get("plugins", ()):
        ctypes.CDLL(path)
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(logger, "")
    return trt, logger


def load_engine(trt: Any, logger: Any, path: str) -> tuple[Any, Any]:
    """The engine, and the runtime, which must outlive it."""
    runtime = trt.Runtime(logger)
    if (engine := runtime.deserialize_cuda_engine(Path(path).read_bytes())) is None:
        raise TaskError("engine", "TensorRT could not load the engine.")
    return engine, runtime


class Toolkit:
    """A library's builder, with an empty network and a parser for it."""

    def __init__(self, request: Json) -> None:
        self.trt, self.logger = trt, _ = load_library(request)
        self.builder = trt.Builder(self.logger)
        # Before version 10, ONNX needs this flag; later it is the only mode.
        explicit_batch = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
        self.network = self.builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
        self.parser = trt.OnnxParser(self.network, self.logger)

    def parser_errors(self) -> list[Json]:
        errors = [self.parser.get_error(index) for index in range(self.parser.num_errors)]
        return [
            {
                "index": error.node(),
                "node": error.node_name() if hasattr(error, "node_name") else "",
                "operator": error.node_operator() if hasattr(error, "node_operator") else "",
                "reason": error.desc(),
            }
            for error in errors
        ]


def supported_nodes(request: Json) -> Json:
    """The places in the graph of the nodes that the parser takes."""
    toolkit = Toolkit(request)
    parser, model = toolkit.parser, Path(request["model"]).read_bytes()
    if hasattr(parser, "supports_model_v2"):
        parser.supports_model_v2(model, request["data_anchor"])
        groups = [parser.get_subgraph_nodes(index) for index in range(parser.num_subgraphs)]
    else:
        groups = [nodes for nodes, _ in parser.supports_model(model, request["data_anchor"])[1]]
    return {"nodes": [int(node) for group in groups for node in group], "errors": toolkit.parser_errors()}


def build(request: Json) -> Json:
    toolkit = Toolkit(request)
    builder, network = toolkit.builder, toolkit.network
    send(phase="Parsing the model")
    if not toolkit.parser.parse(Path(request["model"]).read_bytes(), request["data_anchor"]):
        raise TaskError("parser", "The parser refused the model.", nodes=toolkit.parser_errors())

    config = builder.create_builder_config()
    _configure(toolkit.trt, config, request)
    if timing := request["timing"] and Path(request["timing"]):
        timings = config.create_timing_cache(timing.read_bytes() if timing.exists() else b"")
        config.set_timing_cache(timings, True)
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    for ranges in request["profiles"]:
        profile = builder.create_optimization_profile()
        for tensor in inputs:
            if tensor.name in ranges and (tensor.is_shape_tensor or -1 in tuple(tensor.shape)):
                setter = profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape
                setter(tensor.name, *ranges[tensor.name])
        config.add_optimization_profile(profile)

    send(phase="Building the engine")
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise TaskError("builder", "The builder made no engine.")
    Path(request["engine"]).write_bytes(engine)
    if timing:
        timing.write_bytes(config.get_timing_cache().serialize())
    return {}


def _configure(trt: Any, config: Any, request: Json) -> None:
    options = request["options"]
    if request["sm"]:
        config.num_compute_capabilities = 1
        config.set_compute_capability(getattr(trt.ComputeCapability, f"SM{request['sm']}"), 0)
    flags = {flag for key, flag in _FLAGS.items() if key in options}
    if request["refittable"] or "STRIP_PLAN" in flags:
        flags.add("REFIT" if request["refittable"] else "REFIT_IDENTICAL")
    # TensorRT 11 has no precision flags; the graph that it is given has been converted instead.
    for flag in flags - {name for name in ("FP16", "BF16", "INT8") if not hasattr(trt.BuilderFlag, name)}:
        config.set_flag(getattr(trt.BuilderFlag, flag))
    for key in _POOLS.keys() & options.keys():
        config.set_memory_pool_limit(getattr(trt.MemoryPoolType, _POOLS[key]), options[key])
    for key in _NUMBERS.keys() & options.keys():
        setattr(config, _NUMBERS[key], options[key])
    if "trt_engine_hw_compatible" in options:
        config.hardware_compatibility_level = trt.HardwareCompatibilityLevel.AMPERE_PLUS


def refit(request: Json) -> Json:
    """Gives an engine that was built refittable the weights of another model with the same structure."""
    import numpy as np

    trt, logger = load_library(request)
    engine, _runtime = load_engine(trt, logger, request["donor"])
    refitter = trt.Refitter(engine, logger)
    names, weights = set(refitter.get_all_weights()), request["weights"]
    held = []  # TensorRT keeps only their addresses until the refit is done.
    has_parser_refitter = hasattr(trt, "OnnxParserRefitter")
    # TensorRT silently keeps the old value of a weight that it cannot refit.
    for name, roles in request["changed"].items():
        is_refittable = {"operand": name in names, "batch_norm": has_parser_refitter, "parameter": False}
        if not all(is_refittable[role] for role in roles):
            raise TaskError("refit", f"TensorRT {trt.__version__} has folded {name!r} into the engine.")
    if has_parser_refitter:
        held.append(trt.OnnxParserRefitter(refitter, logger))
        if not held[0].refit_from_bytes(Path(request["model"]).read_bytes(), request["data_anchor"]):
            raise TaskError("refit", "TensorRT's parser could not match the weights to the engine.")
    else:
        for name in names & weights.keys():
            dtype, file, offset, length = weights[name]
            held.append(np.fromfile(file, np.uint8, length, offset=offset).view(dtype))
            refitter.set_named_weights(name, trt.Weights(held[-1]))
    if not refitter.refit_cuda_engine():
        raise TaskError("refit", f"TensorRT still lacks {list(refitter.get_missing_weights())[:3]}.")
    Path(request["engine"]).write_bytes(engine.serialize())
    return {}
