"""The part of config.pbtxt that Triton's ONNX Runtime backend reads."""

import re
from collections.abc import Iterator

from trtstudio.export.literals import c_literal
from trtstudio.export.readers.found import Found, Reading
from trtstudio.export.readers.tokens import unescape_c
from trtstudio.export.subject import Subject
from trtstudio.options.table import Option, Value
from trtstudio.options.values import c_value

_RENAMED = {
    "trt_max_workspace_size": "max_workspace_size_bytes",
    "trt_int8_calibration_table_name": "int8_calibration_table_name",
    "trt_int8_use_native_calibration_table": "int8_use_native_calibration_table",
    "intra_op_num_threads": "intra_op_thread_count",
}
_PRECISIONS = {"trt_int8_enable": "INT8", "trt_fp16_enable": "FP16", "trt_bf16_enable": "BF16"}
_LEVELS = {"ORT_ENABLE_BASIC": "-1", "ORT_ENABLE_EXTENDED": "1", "ORT_DISABLE_ALL": "2"}
# The backend refuses a key that it does not know, and of the options newer than ONNX Runtime 1.17 it has only BF16.
_NEWEST = "1.17"
_UNKNOWN = ("device_id", "trt_engine_decryption_enable", "trt_engine_decryption_lib_path")
_STRING = r'"((?:[^"\\\n]|\\.)*+)"'


def _is_unknown(option: Option) -> bool:
    if option.provider == "tensorrt" and option.key not in _PRECISIONS:
        return option.is_missing_in(_NEWEST) or option.c_only or option.key in _UNKNOWN
    return "." in option.name or option.key == "cuda.device_id"


def write_triton(subject: Subject) -> str:
    subject.leave(_is_unknown, "Triton's backend has no parameter for them")
    precision_keys = [key for key in _PRECISIONS if subject.options.get(key)]
    subject.leave(
        lambda option: option.key in _PRECISIONS and option.key not in precision_keys[:1],
        "precision_mode takes one value",
    )

    def accelerator(name: str, values: dict[str, Value]) -> str:
        del values["device_id"]
        pairs = [
            ("precision_mode", _PRECISIONS[key])
            if key in _PRECISIONS
            else (_RENAMED.get(key, key), subject.resolved(key, value))
            for key, value in values.items()
        ]
        rows = "".join(
            f'      parameters {{ key: "{key}" value: {c_literal(c_value(value))} }}\n' for key, value in pairs
        )
        return f'    gpu_execution_accelerator {{\n      name: "{name}"\n{rows}    }}\n'

    lines = ['backend: "onnxruntime"']
    if build := subject.build:
        subject.notes.append("Copy the build's files into the model's version folder. Triton always loads from a file.")
        if build.manifest.layout != "context" and build.manifest.identity.blob:
            subject.notes.append("This cache is for a blob, so Triton would compile again. Build it without --as-blob.")
        lines.append(f"default_model_filename: {c_literal(build.entry)}")
    accelerators = accelerator("tensorrt", subject.of_provider("tensorrt"))
    accelerators += accelerator("cuda", cuda) if len(cuda := subject.of_provider("cuda")) > 1 else ""
    level = "graph_optimization_level" in subject.options and subject.get_validated("graph_optimization_level")
    graph = f"  graph {{ level: {_LEVELS[str(level)]} }}\n" if level in _LEVELS else ""
    lines.append(f"optimization {{\n{graph}  execution_accelerators {{\n{accelerators}  }}\n}}")
    if threads := subject.options.get("intra_op_num_threads"):
        literal = c_literal(c_value(threads))
        lines.append(f'parameters {{ key: "intra_op_thread_count" value {{ string_value: {literal} }} }}')
    return "\n".join([*subject.comments("#"), *lines]) + "\n"


def read_triton(text: str, reading: Reading) -> Iterator[Found]:
    pattern = (
        rf"#.*|\bname\s*:\s*{_STRING}|\blevel\s*:\s*(-?\d+)"
        rf"|\bkey\s*:\s*{_STRING}[\s,]*value\s*(?::\s*)?(?:\{{\s*string_value\s*:\s*)?{_STRING}"
    )
    original = {theirs: ours for ours, theirs in _RENAMED.items()}
    provider = ""
    for name, level, key, spelt in re.findall(pattern, text):
        value, provider = unescape_c(spelt), name or provider
        if level:
            yield from (Found("graph_optimization_level", ours) for ours, theirs in _LEVELS.items() if theirs == level)
        elif key == "precision_mode":
            if value.upper() not in ("FP32", *_PRECISIONS.values()):
                reading.notes.append(f"precision_mode {value!r} is not FP32, FP16, BF16 or INT8; it is left out.")
            yield from (Found(ours, True) for ours, theirs in _PRECISIONS.items() if theirs == value.upper())
        elif key:
            yield Found(original.get(key, key), value, "cuda" if provider == "cuda" else "tensorrt")
