"""The TensorRT provider's files and log lines. It rejects Det, so a model with that operator is partitioned."""

import json
import math
import os
from itertools import groupby
from pathlib import Path

from mock_engine import build_engine, deserialize_engine, get_modes, log_event, serialize_engine

PROVIDER = "TensorrtExecutionProvider"
_PLACEMENT = "VerifyEachNodeIsAssignedToAnEp]"


def load_model(model, options, data_directory):
    """Reads or writes the cache as `options` say. Returns the model's bytes to execute, and the profile."""
    import onnx

    is_file = not isinstance(model, bytes)
    proto = onnx.load(model, format="protobuf") if is_file else onnx.load_from_string(model)
    if not proto.graph.node:
        return proto.SerializeToString(), {}
    if proto.graph.node[0].op_type == "EPContext":
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in proto.graph.node[0].attribute}
        return _load_context(attributes, Path(model).parent if is_file else None, options)
    if not is_file:
        onnx.load_external_data_for_model(proto, data_directory)
    log_event(f"options {json.dumps(options)}")
    if table_name := options.get("trt_int8_calibration_table_name"):
        log_event(f"table {Path(options.get('trt_engine_cache_path', ''), table_name).read_text().split()[-1]}")
    return _use_engine_cache(proto, Path(model).name if is_file else "", options)


def truncate_engine(engine):
    return engine[: int(get_modes().get("truncated", len(engine)))]


def _load_context(attributes, directory, options):
    """`directory` is None for a context model that is loaded from bytes."""
    import onnx
    import onnxruntime

    payload, full_engine_path = attributes["ep_cache_context"], None
    is_stripped = bool(options.get("trt_weight_stripped_engine_enable"))
    if not attributes.get("embed_mode", 1):
        engine_path = (directory or Path()) / payload.decode()
        is_stripped |= engine_path.name.endswith(".stripped.engine")
        full_engine_path = Path(f"{Path(engine_path.stem).stem}.engine")
        if is_stripped and full_engine_path.exists():
            return deserialize_engine(full_engine_path.read_bytes())
        payload = engine_path.read_bytes()
    model_bytes, profile = deserialize_engine(payload)
    if is_stripped:
        path = Path(options.get("trt_onnx_model_folder_path", ""), attributes["onnx_model_filename"].decode())
        if directory and path.is_absolute() and int(onnxruntime.__version__.split(".")[1]) <= 26:
            raise RuntimeError("For security purpose, the ONNX model path should be set with a relative path")
        model_bytes = onnx.load(path, format="protobuf").SerializeToString()
        if full_engine_path:
            full_engine_path.write_bytes(serialize_engine(model_bytes, profile))
    return model_bytes, profile


def _use_engine_cache(proto, file_name, options):
    def is_enabled(key):
        return str(options.get(key)).lower() in ("true", "1")

    engine_count, profile = _log_placement(proto.graph), _parse_profile(options)
    dumps_context = is_enabled("trt_dump_ep_context_model")
    if not (is_enabled("trt_engine_cache_enable") or dumps_context):
        return deserialize_engine(build_engine(proto, profile))
    context_path = Path(options.get("trt_ep_context_file_path", ""))
    if not context_path.suffix:
        context_path /= f"{Path(file_name).stem}_ctx.onnx"
    cache_option = Path(options.get("trt_engine_cache_path", ""))
    cache_directory = context_path.parent / cache_option if dumps_context else cache_option
    prefix, model_hash = options.get("trt_engine_cache_prefix"), _hash_model(proto.graph, file_name)
    precision = "".join(f"_{name}" for name in ("fp16", "bf16", "int8") if is_enabled(f"trt_{name}_enable"))
    default_prefix = f"{PROVIDER}_TRTKernel_graph_{proto.graph.name}"
    paths = [
        cache_directory / f"{prefix or default_prefix}_{model_hash}_{suffix}{precision}_sm90.engine"
        for suffix in (index if prefix else f"{index}_{index}" for index in range(engine_count))
    ]
    if paths and all(path.exists() for path in paths):
        return deserialize_engine(paths[0].read_bytes())
    engine = build_engine(proto, profile)
    cache_directory.mkdir(parents=True, exist_ok=True)
    is_embedded = dumps_context and is_enabled("trt_ep_context_embed_mode")
    saves_files = "no-engine" not in get_modes() and (is_enabled("trt_engine_cache_enable") or not is_embedded)
    for path in paths if saves_files else []:
        path.write_bytes(truncate_engine(engine))
        if profile:
            _write_profile(path.with_suffix(".profile"), profile, proto.graph)
    if dumps_context:
        payload = truncate_engine(engine) if is_embedded else str(cache_option / paths[0].name)
        _write_context_model(context_path, proto.graph, payload, is_embedded)
    return deserialize_engine(engine)


def _log_placement(graph):
    """Returns the engine count."""
    rejected_operator = None if "all-operators" in get_modes() else "Det"
    runs = [is_rejected for is_rejected, _ in groupby(node.op_type == rejected_operator for node in graph.node)]
    engine_count = runs.count(False)
    if runs == [False]:
        lines = ["[TensorRT EP] Whole graph will run on TensorRT"]
        lines.append(f"{_PLACEMENT}  All nodes placed on [{PROVIDER}]. Number of nodes: 1")
    else:
        lines = [f"[TensorRT EP] Graph is partitioned and number of subgraphs running on TensorRT is {engine_count}"]
        lines.append(f"{_PLACEMENT}  Node(s) placed on [{PROVIDER}]. Number of nodes: {engine_count}")
        lines += [f"{_PLACEMENT}   TRTKernel_graph_{index} (kernel)" for index in range(engine_count)]
        lines.append(f"{_PLACEMENT}  Node(s) placed on [CPUExecutionProvider]. Number of nodes: 1")
        lines += [f"{_PLACEMENT}   Det (det)"] * runs.count(True)
    write_log(lines)
    return engine_count


def write_log(lines):
    os.write(2, "".join(f"{line}\n" for line in lines).encode())


def _parse_profile(options):
    profile = {}
    for bound in ("min", "opt", "max"):
        for item in filter(None, options.get(f"trt_profile_{bound}_shapes", "").split(",")):
            name, _, shape = item.partition(":")
            profile.setdefault(name, []).append([int(size) for size in shape.split("x")])
    return profile


def _hash_model(graph, file_name):
    """The provider's hash, for a graph that is a chain which the optimizer leaves unchanged."""
    import mmh3

    texts = [file_name * math.ceil(500 / len(os.fsencode(file_name)))] if file_name else []
    texts += [value.name for value in graph.input]
    texts += [name for node in graph.node if node.op_type != "Constant" for name in node.output]
    digest = 0
    for text in (*texts, "LINUX", __import__("onnxruntime").__version__, "13000", "101601"):
        digest = mmh3.mmh3_x86_128_uintdigest(os.fsencode(text), digest & 0xFFFFFFFF)
    return digest & (2**64 - 1)


def _write_profile(path, profile, graph):
    from flatbuffers import flexbuffers

    dims = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    builder = flexbuffers.Builder()
    with builder.Map():
        for name, (minimum, optimal, maximum, *_) in profile.items():
            axes = [axis for axis, dim in enumerate(dims.get(name, ())) if not dim.HasField("dim_value")]
            numbers = [number for axis in axes for number in (axis, minimum[axis], maximum[axis], optimal[axis])]
            builder.Key(name)
            builder.TypedVectorFromElements(numbers, flexbuffers.Type.INT)
    path.write_bytes(builder.Finish())


def _write_context_model(path, graph, payload, is_embedded):
    from onnx import helper

    names = [[value.name for value in values] for values in (graph.input, graph.output)]
    node = helper.make_node(
        "EPContext", *names, domain="com.microsoft", embed_mode=int(is_embedded), ep_cache_context=payload
    )
    model = helper.make_model(helper.make_graph([node], "context", graph.input, graph.output))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())


def check_profile(profile, feed, declared_shapes):
    """Raises, as the provider does, for a shape or a shape input's value that is outside the profile."""
    for name, (minimum, _, maximum, *_) in profile.items():
        if name in feed:
            is_shape_input = all(isinstance(size, int) for size in declared_shapes[name])
            actual = (
                feed[name].ravel().tolist() if is_shape_input and "i" in feed[name].dtype.kind else feed[name].shape
            )
            bounds = zip(minimum, actual, maximum, strict=True)
            if not all(low <= max(-(2**31), min(size, 2**31 - 1)) <= high for low, size, high in bounds):
                raise RuntimeError(f"TensorRT EP failed to call setInputShape() for input '{name}': {actual}")
