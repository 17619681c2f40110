"""A trtexec command line."""

from decimal import Decimal

from trtstudio.export.commands import MODEL_PLACEHOLDER, format_script, get_build_path
from trtstudio.export.literals import shell_command
from trtstudio.export.subject import Subject
from trtstudio.options.settings import profile_keys
from trtstudio.options.values import split_list
from trtstudio.shapes.profiles import BOUND_NAMES, ShapeRange, format_shape, parse_profiles

TRTEXEC_SWITCHES = {
    "trt_fp16_enable": "--fp16",
    "trt_bf16_enable": "--bf16",
    "trt_int8_enable": "--int8",
    "trt_sparsity_enable": "--sparsity=enable",
    "trt_engine_hw_compatible": "--hardwareCompatibilityLevel=ampere+",
    "trt_weight_stripped_engine_enable": "--stripWeights",
    "trt_cuda_graph_enable": "--useCudaGraph",
    "trt_detailed_build_log": "--verbose",
    "trt_preview_features": "--preview=+aliasedPluginIO1003",
}
TRTEXEC_VALUES = {
    "device_id": "--device",
    "trt_builder_optimization_level": "--builderOptimizationLevel",
    "trt_auxiliary_streams": "--maxAuxStreams",
    "trt_tactic_sources": "--tacticSources",
}
_PRECISION_FLAGS = ("--fp16", "--bf16", "--int8")
_CONVERTED_MODEL = "model.autocast.onnx"
# trtexec's banner spells its version like v8601, v101601 or v110401.
STRONGLY_TYPED_BANNER = "TensorRT v(1[1-9]|[2-9][0-9])[0-9]{4}"
_VERSION_BRANCHES = {
    "sh": "if trtexec --help | grep -Eq '{banner}'; then\n{strongly_typed}\nelse\n{weakly_typed}\nfi",
    "powershell": "if ((trtexec --help) -match '{banner}') {{\n{strongly_typed}\n}} else {{\n{weakly_typed}\n}}",
}


def write_trtexec(subject: Subject) -> str:
    options, build, flags = subject.options, subject.build, []
    if build:
        engines = [name for name in build.manifest.files if name.endswith(".engine")]
        if build.manifest.layout != "context" or len(engines) != 1:
            subject.notes.append("trtexec loads one engine file, and this build's engine is embedded or in pieces.")
            return format_script(subject, [])
        flags.append(f"--loadEngine={get_build_path(build, engines[0])}")
        usual = [
            f"'{name}':{format_shape(ShapeRange.parse(ranges[0]).opt)}"
            for name, ranges in build.manifest.identity.shapes.items()
            if ranges
        ]
        flags += [f"--shapes={','.join(usual)}"] if usual else []
    else:
        flags.append(f"--onnx={MODEL_PLACEHOLDER}")
        subject.notes.append("trtexec builds the whole model without ONNX Runtime, so nothing can fall back.")
    written = {*TRTEXEC_SWITCHES, *TRTEXEC_VALUES, *profile_keys("tensorrt")}
    written |= {"trt_max_workspace_size", "trt_extra_plugin_lib_paths"}
    flags += [flag for key, flag in TRTEXEC_SWITCHES.items() if options.get(key)]
    flags += [f"{flag}={options[key]}" for key, flag in TRTEXEC_VALUES.items() if key in options]
    plugins = subject.resolved("trt_extra_plugin_lib_paths", options.get("trt_extra_plugin_lib_paths", ""))
    flags += [f"--staticPlugins={path}" for path in split_list(plugins, ";")]
    if options.get("trt_max_workspace_size"):
        size = subject.get_validated("trt_max_workspace_size")
        # With no unit it means MiB in every release, and the older ones know no units.
        flags.append(f"--memPoolSize=workspace:{Decimal(int(size)) / 2**20:f}")
    if "trt_dla_enable" in options:
        flags += [f"--useDLACore={options.get('trt_dla_core', 0)}", "--allowGPUFallback"]
        written |= {"trt_dla_enable", "trt_dla_core"}
    if {"trt_int8_calibration_table_name", "trt_int8_use_native_calibration_table"} <= options.keys():
        flags.append(f"--calib={options['trt_int8_calibration_table_name']}")
        written |= {"trt_int8_calibration_table_name", "trt_int8_use_native_calibration_table"}
    profiles = parse_profiles([str(options.get(key, "")) for key in profile_keys("tensorrt")])
    count = max(map(len, profiles.values()), default=0)
    for index in range(count):
        flags += [f"--profile={index}"] * (count > 1)
        for which, bound in enumerate(BOUND_NAMES):
            shapes = (f"{name}:{format_shape(ranges[index].shapes[which])}" for name, ranges in profiles.items())
            flags.append(f"--{bound}Shapes={','.join(shapes)}")
    subject.leave(lambda option: option.key not in written, "trtexec has no such flag")
    command = _format_command(flags, subject.shell)
    if not build and any(flag in _PRECISION_FLAGS or flag.startswith("--calib=") for flag in flags):
        subject.notes.append("TensorRT 11 has no precision flags, so there NVIDIA's ModelOpt converts a copy first.")
        command = _VERSION_BRANCHES[subject.shell].format(
            banner=STRONGLY_TYPED_BANNER,
            strongly_typed=_indent(_format_strongly_typed_commands(flags, subject.shell)),
            weakly_typed=_indent(command),
        )
    return format_script(subject, [command])


def _indent(commands: str) -> str:
    # Not textwrap.indent, which also splits at Unicode line separators inside quoted values.
    return "  " + commands.replace("\n", "\n  ")


def _format_command(flags: list[str], shell: str) -> str:
    return shell_command([["trtexec", flags[0]], *([flag] for flag in flags[1:])], shell)


def _format_strongly_typed_commands(flags: list[str], shell: str) -> str:
    """TensorRT 11 has no precision flags and no calibration: the graph's own types decide."""
    if any(flag.startswith("--calib=") for flag in flags):
        message = "'TensorRT 11 takes no calibration table. Quantize the model instead.'"
        return f"echo {message} >&2; false" if shell == "sh" else f"throw {message}"
    remaining_flags = [flag for flag in flags if flag not in _PRECISION_FLAGS]
    if not (precision := next((name for name in ("fp16", "bf16") if f"--{name}" in flags), None)):
        return _format_command(remaining_flags, shell)
    conversion = shell_command(
        [
            ["python", "-m", "modelopt.onnx.autocast", "--keep_io_types", "--low_precision_type", precision],
            ["--onnx_path", MODEL_PLACEHOLDER, "--output_path", _CONVERTED_MODEL],
        ],
        shell,
    )
    separator = " &&\n" if shell == "sh" else "\nif ($LASTEXITCODE) { throw 'The conversion failed.' }\n"
    return conversion + separator + _format_command([f"--onnx={_CONVERTED_MODEL}", *remaining_flags[1:]], shell)
