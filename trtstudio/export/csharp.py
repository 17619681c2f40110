"""C#, for the Microsoft.ML.OnnxRuntime.Gpu package."""

import textwrap

from trtstudio.cache.context import PROVIDER_NAMES
from trtstudio.export.literals import create_identifier, csharp_literal, format_scalar
from trtstudio.export.subject import Subject
from trtstudio.options.table import Value
from trtstudio.options.values import c_value

_USINGS = ("System", "System.Collections.Generic", "System.IO", "System.Linq", "Microsoft.ML.OnnxRuntime")
_ENTER = """\
// Loaded from bytes, the model looks for its files from the working directory, which all threads share.
var previous = Environment.CurrentDirectory;
Environment.CurrentDirectory = Path.GetDirectoryName(path);
try {{ {create} }}
finally {{ Environment.CurrentDirectory = previous; }}
"""


def _method(signature: str, body: str) -> str:
    return f"public static {signature}\n{{\n{textwrap.indent(body, '    ')}}}\n"


def write_csharp(subject: Subject) -> str:
    subject.leave(lambda option: "bytestream" in option.name, "only C and C++ can pass a model's address")
    if subject.options.get("trt_weight_stripped_engine_enable"):
        subject.notes.append(
            "Only C and C++ can refit from memory. For a blob, set trt_onnx_model_folder_path to the file."
        )
    build = subject.build
    methods = [_method(f"SessionOptions MakeOptions({'string folder' if build else ''})", _options(subject))]
    if build:
        create = f"return new InferenceSession({'File.ReadAllBytes(path)' if build.from_bytes else 'path'}, options);"
        body = (
            f"folder = Path.GetFullPath(folder);\nvar path = Path.Combine(folder, {csharp_literal(build.entry)});\n"
            "using var options = MakeOptions(folder);\n"
        ) + (_ENTER.format(create=create) if build.needs_working_directory else f"{create}\n")
        default = "" if build.is_packed else f" = {csharp_literal(str(build.folder))}"
        methods.append(_method(f"InferenceSession Create(string folder{default})", body))
    else:
        body = "using var options = MakeOptions();\nreturn new InferenceSession(model, options);\n"
        methods += [_method(f"InferenceSession Create({kind} model)", body) for kind in ("string", "byte[]")]
    head = [*subject.comments("//"), *(f"using {name};" for name in _USINGS), ""]
    head.append("// Errors are thrown as OnnxRuntimeException; nothing falls back.")
    class_name = f"TrtStudioSession_{create_identifier(subject.name)}" if subject.name else "TrtStudioSession"
    return "\n".join([*head, _method(f"class {class_name}", "\n".join(methods))])


def _options(subject: Subject) -> str:
    def spelt(name: str, value: Value) -> str:
        paths = (f"Path.Combine(folder, {csharp_literal(path)})" for path in subject.get_build_paths(name))
        return ' + ";" + '.join(paths) or csharp_literal(c_value(value))

    def table(values: dict[str, Value]) -> str:
        rows = "".join(f'    ["{name}"] = {spelt(name, value)},\n' for name, value in values.items())
        return f"new Dictionary<string, string>\n{{\n{rows}}}"

    text = "var options = new SessionOptions();\n"
    for name, value in subject.of_provider("session").items():
        if name == "graph_optimization_level":
            text += f"options.GraphOptimizationLevel = GraphOptimizationLevel.{subject.get_validated(name)};\n"
        elif name == "intra_op_num_threads":
            text += f"options.IntraOpNumThreads = {format_scalar(value, csharp_literal)};\n"
        else:
            text += f'options.AddSessionConfigEntry("{name}", {spelt(name, value)});\n'
    values = subject.of_provider(subject.target)
    if subject.target == "rtx":
        name = PROVIDER_NAMES["rtx"]
        text += (
            f'// Call env.RegisterExecutionProviderLibrary("{name}", pathToThePlugin) once, first.\n'
            f"var env = OrtEnv.Instance();\nvar device_id = {format_scalar(values.pop('device_id'), csharp_literal)};\n"
            "// The provider lists only the GPUs that it supports; its allocators have CUDA's numbers.\n"
            f'var device = env.GetEpDevices().Where(item => item.EpName == "{name}")\n'
            "    .FirstOrDefault(item => item.GetMemoryInfo(OrtDeviceMemoryType.DEFAULT).Id == device_id)\n"
            '    ?? throw new InvalidOperationException("This machine has no such RTX GPU.");\n'
            f"options.AppendExecutionProvider(env, new[] {{ device }}, {table(values)});\n"
        )
    else:
        text += (
            f"using var tensorrt = new OrtTensorRTProviderOptions();\ntensorrt.UpdateOptions({table(values)});\n"
            "options.AppendExecutionProvider_Tensorrt(tensorrt);\n"
        )
        if subject.take_cuda():
            text += (
                "using var cuda = new OrtCUDAProviderOptions();\n"
                f"cuda.UpdateOptions({table(subject.of_provider('cuda'))});\n"
                "options.AppendExecutionProvider_CUDA(cuda);\n"
            )
    return text + "return options;\n"
