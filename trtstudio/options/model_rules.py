"""What is worth knowing about a model before it is built."""

from collections.abc import Iterator
from dataclasses import replace

from trtstudio.model.hazards import DATA_DEPENDENT
from trtstudio.options.findings import Finding, Fix, Situation
from trtstudio.options.table import all_options
from trtstudio.options.values import split_list
from trtstudio.text import counted, listed, version_tuple

CUDA_GRAPH = "trt_cuda_graph_enable"
_EXCLUDE = "trt_op_types_to_exclude"
_FALLBACK = "trt_layer_norm_fp32_fallback"
_RTX_IO_TYPES = {"float32", "float16", "bfloat16", "float8e4m3fn", "float4e2m1"}
_RTX_IO_TYPES |= {"bool", "int4", "int8", "uint8", "int32", "int64"}


def hazard_findings(situation: Situation) -> Iterator[Finding]:
    if not (model := situation.model):
        return
    settings, hazards, is_provider = situation.settings, model.hazards, situation.target == "tensorrt"
    excluded = split_list(settings[_EXCLUDE], ",")
    if dependent := [name for name in DATA_DEPENDENT if name in model.operators and name not in excluded]:
        can_exclude = is_provider and not (
            situation.versions and all_options()[_EXCLUDE].is_missing_in(situation.versions.ort)
        )
        fix = Fix.setting("Try without them", {_EXCLUDE: ",".join(excluded + dependent)}) if can_exclude else None
        message = f"The output size of {listed(dependent)} depends on the data, which TensorRT can run slowly."
        yield Finding("note", "model", message, fix)
    if hazards.huge_constants:
        message = (
            f"Constant {listed(hazards.huge_constants, 2)} is beyond FP16's range. In a mask that is usually harmless."
        )
        yield Finding("note", "model", message)
    if hazards.layer_norms and not settings[_FALLBACK]:
        message = f"{counted(hazards.layer_norms, 'layer norm')} spelled out with Pow can overflow in FP16."
        fix = (
            Fix.setting("Keep them in FP32", {_FALLBACK: True}) if is_provider and settings["trt_fp16_enable"] else None
        )
        yield Finding("note", "model", f"{message} Opset 17 has one operator for them.", fix)
    if hazards.zero_points:
        message = f"TensorRT refuses zero points other than 0, and the model has {len(hazards.zero_points)}."
        yield Finding("warning", "model", f"{message} Quantize it symmetrically.")
    if hazards.plugins:
        message = (
            f"{listed(hazards.plugins)} is a TensorRT plugin, so the model has no CPU reference to be proven against."
        )
        yield Finding("note", "model", message)
    if hazards.custom_operators and not settings["trt_extra_plugin_lib_paths"]:
        message = f"{listed(hazards.custom_operators)} is a custom operator, and no plugin library is named."
        yield Finding("warning", "model", message)


def replay_findings(situation: Situation) -> Iterator[Finding]:
    """The provider casts these inputs before it starts to record, so a replay never reads new values."""
    model, versions, settings = situation.model, situation.versions, situation.settings
    if model and versions and settings[CUDA_GRAPH] and not settings.narrow_inputs:
        cast = ("float64", "int64") if version_tuple(versions.tensorrt) < (10,) else ("float64",)
        if info := next((info for info in model.inputs if info.dtype in cast), None):
            message = (
                f"With TensorRT {versions.tensorrt}, a CUDA graph keeps answering from the first values of the "
                f"{info.dtype} input {info.name!r}. Turn it off, or build with 32-bit inputs (--narrow-inputs)."
            )
            narrow = Fix("Use 32-bit inputs", lambda old: replace(old, narrow_inputs=True))
            yield Finding("error", CUDA_GRAPH, message, Fix.reset(CUDA_GRAPH) if settings.verbatim else narrow)


def find_rtx_type_errors(situation: Situation) -> Iterator[Finding]:
    """TensorRT-RTX builds such a model, and NVIDIA's provider then refuses to load its context model."""
    if not (model := situation.model) or situation.target != "rtx":
        return
    narrowed_types = situation.settings.narrowed_inputs(model)
    for role, tensors in (("input", model.inputs), ("output", model.outputs)):
        for tensor in tensors:
            dtype = narrowed_types.get(tensor.name, tensor.dtype) if role == "input" else tensor.dtype
            if dtype in _RTX_IO_TYPES or dtype in ("unknown", "undefined"):
                continue
            message = f"NVIDIA's RTX provider cannot load a model whose {role} {tensor.name!r} is {dtype}."
            if (role, dtype) == ("input", "float64"):
                fix = Fix("Use 32-bit inputs", lambda old: replace(old, narrow_inputs=True))
                yield Finding("error", "model", f"{message} Build with 32-bit inputs (--narrow-inputs).", fix)
            else:
                yield Finding("error", "model", f"{message} Change that type, or use the tensorrt target.")


def narrowing_findings(situation: Situation) -> Iterator[Finding]:
    if situation.model and (types := situation.settings.narrowed_inputs(situation.model)):
        inputs = listed(f"{name} as {dtype}" for name, dtype in types.items())
        yield Finding("note", "narrow_inputs", f"Your application must pass {inputs}.")
