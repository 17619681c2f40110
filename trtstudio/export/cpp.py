"""C++17. TensorRT's options go through the C API, whose keys and values are the same in every release."""

from trtstudio.cache.context import PROVIDER_NAMES
from trtstudio.export.literals import c_literal, create_identifier, format_scalar
from trtstudio.export.subject import Subject
from trtstudio.files import bytes_digest
from trtstudio.options.table import Provider, Value
from trtstudio.options.values import c_value

_INCLUDES = ("cstdint", "filesystem", "fstream", "iterator", "memory", "stdexcept", "string", "unordered_map", "vector")
_APPEND = """\
  {{
    Ort{kind}ProviderOptionsV2* created = nullptr;
    Ort::ThrowOnError(api.Create{kind}ProviderOptions(&created));
    std::unique_ptr<Ort{kind}ProviderOptionsV2, decltype(api.Release{kind}ProviderOptions)> provider(
        created, api.Release{kind}ProviderOptions);
    std::vector<const char*> keys, values;
    for (const auto& [key, value] : {name}) {{
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }}
    Ort::ThrowOnError(api.Update{kind}ProviderOptions(provider.get(), keys.data(), values.data(), keys.size()));
    options.AppendExecutionProvider_{kind}_V2(*provider);
  }}
"""
_APPEND_RTX = """\
  // Call env.RegisterExecutionProviderLibrary("{name}", path_to_the_plugin) once, first.
  // The provider lists only the GPUs that it supports, in hardware order; its allocators have CUDA's numbers.
  std::vector<Ort::ConstEpDevice> devices;
  for (const auto& device : env.GetEpDevices()) {{
    if (std::string(device.EpName()) != "{name}") continue;
    if (device.GetMemoryInfo(OrtDeviceMemoryType_DEFAULT).GetDeviceId() == device_id) devices.push_back(device);
  }}
  if (devices.empty()) throw std::runtime_error("This machine has no such RTX GPU.");
  options.AppendExecutionProvider_V2(env, {{devices.front()}}, rtx);
"""
_REFIT = """\
  // A stripped engine is refilled from these bytes, which must live until the session is made.
  if (onnx != nullptr) {
    tensorrt["trt_onnx_bytestream"] = std::to_string(reinterpret_cast<std::uintptr_t>(onnx));
    tensorrt["trt_onnx_bytestream_size"] = std::to_string(onnx_size);
  }
"""
_READ = """\
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("Cannot read " + path.string());
  const std::vector<char> bytes((std::istreambuf_iterator<char>(file)), std::istreambuf_iterator<char>());
"""
_ENTER = """\
  // Loaded from bytes, the model looks for its files from the working directory, which all threads share.
  struct Restore {
    std::filesystem::path previous = std::filesystem::current_path();
    ~Restore() { std::filesystem::current_path(previous); }
  } restore;
  std::filesystem::current_path(path.parent_path());
"""


def _path(text: str) -> str:
    return f"std::filesystem::u8path({c_literal(text)})"


def write_cpp(subject: Subject) -> str:
    subject.leave(lambda option: option.name.endswith("bytestream_size"), "it goes with an address")
    build, refits = subject.build, bool(subject.options.get("trt_weight_stripped_engine_enable"))
    parameters = ["[[maybe_unused]] Ort::Env& env"]
    parameters += ["[[maybe_unused]] const std::filesystem::path& folder"] * bool(build)
    parameters += ["const void* onnx = nullptr", "size_t onnx_size = 0"] * refits
    options = f"inline Ort::SessionOptions MakeOptions({', '.join(parameters)}) {{\n{_options(subject, refits)}}}\n"
    body = f"{options}\n// Errors are thrown as Ort::Exception; nothing falls back.\n{_create(subject, refits)}"
    namespace = f"trtstudio_{create_identifier(subject.name)}" if subject.name else "trtstudio"
    revision = bytes_digest((build.manifest.identity.fingerprint + body if build else body).encode())[:16]
    guard = f"TRTSTUDIO_{namespace}_{revision}"
    lines = [
        *subject.comments("//"),
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        "#include <onnxruntime_cxx_api.h>",
        "",
        *(f"#include <{name}>" for name in _INCLUDES),
        "",
        f"namespace {namespace} {{",
        "// The linker keeps one inline function of each name, so this separates exports that share the name above.",
        f"inline namespace revision_{revision} {{",
        "",
        body,
        f"}}  // namespace revision_{revision}",
        f"}}  // namespace {namespace}",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _options(subject: Subject, refits: bool) -> str:
    def spelt(name: str, value: Value) -> str:
        paths = ' + ";" + '.join(f"(folder / {_path(path)}).string()" for path in subject.get_build_paths(name))
        return f"({paths}).c_str()" if paths else c_literal(c_value(value))

    def table(provider: Provider, values: dict[str, Value]) -> str:
        rows = "".join(f'      {{"{name}", {spelt(name, value)}}},\n' for name, value in values.items())
        return f"  std::unordered_map<std::string, std::string> {provider} = {{\n{rows}  }};\n"

    text = "  Ort::SessionOptions options;\n"
    for name, value in subject.of_provider("session").items():
        if name == "graph_optimization_level":
            call = f"SetGraphOptimizationLevel({subject.get_validated(name)})"
        elif name == "intra_op_num_threads":
            call = f"SetIntraOpNumThreads({format_scalar(value, c_literal)})"
        else:
            call = f'AddConfigEntry("{name}", {spelt(name, value)})'
        text += f"  options.{call};\n"
    values = subject.of_provider(subject.target)
    if subject.target == "rtx":
        text += f"  const int device_id = {format_scalar(values.pop('device_id'), c_literal)};\n"
        text += table("rtx", values) + _APPEND_RTX.format(name=PROVIDER_NAMES["rtx"])
    else:
        text += "  const OrtApi& api = Ort::GetApi();\n" + table("tensorrt", values) + _REFIT * refits
        text += _APPEND.format(kind="TensorRT", name="tensorrt")
        if subject.take_cuda():
            text += table("cuda", subject.of_provider("cuda")) + _APPEND.format(kind="CUDA", name="cuda")
    return text + "  return options;\n"


def _create(subject: Subject, refits: bool) -> str:
    if not (build := subject.build):
        extra = ", const void* onnx = nullptr, size_t onnx_size = 0" * refits
        refit = ", onnx ? onnx : model, onnx ? onnx_size : size" * refits
        return (
            "inline Ort::Session CreateSession(Ort::Env& env, const std::filesystem::path& model) {\n"
            "  return Ort::Session(env, model.c_str(), MakeOptions(env));\n}\n\n"
            + "// If `model` is a context model, pass the original model's bytes as `onnx`.\n"
            * refits
            + f"inline Ort::Session CreateSession(Ort::Env& env, const void* model, size_t size{extra}) {{\n"
            f"  return Ort::Session(env, model, size, MakeOptions(env{refit}));\n}}\n"
        )
    default = "" if build.is_packed else f" = {_path(str(build.folder))}"
    model = "bytes.data(), bytes.size()" if build.from_bytes else "path.c_str()"
    return (
        f"inline Ort::Session CreateSession(Ort::Env& env, std::filesystem::path folder{default}) {{\n"
        "  folder = std::filesystem::absolute(folder);\n"
        f"  const std::filesystem::path path = folder / {_path(build.entry)};\n"
        + _READ * build.from_bytes
        + _ENTER * build.needs_working_directory
        + f"  return Ort::Session(env, {model}, MakeOptions(env, folder));\n}}\n"
    )
