"""Python, and JSON in the form that Python's InferenceSession takes."""

import json

from trtstudio.cache.context import PROVIDER_NAMES
from trtstudio.export.literals import python_literal
from trtstudio.export.subject import Subject
from trtstudio.options.table import Value
from trtstudio.options.values import c_value

_PRELOAD = """\
    # Libraries installed by pip are on no search path, and preload_dlls() leaves TensorRT out.
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    with contextlib.suppress(ImportError):
        import tensorrt_libs  # noqa: F401
"""
_REGISTER = """\
    name = rtx.get_ep_name()
    if not any(device.ep_name == name for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(name, rtx.get_library_path())
    # By CUDA's numbers: the provider lists only the GPUs that it supports, in hardware order.
    devices = {
        device.memory_info(ort.OrtDeviceMemoryType.DEFAULT).device_id: device
        for device in ort.get_ep_devices()
        if device.ep_name == name
    }
"""
_CHECK = """\
    # Before 1.23, ONNX Runtime ignores enable_fallback and carries on with the CPU.
    session.disable_fallback()
    if {name} not in session.get_providers():
        raise RuntimeError("TensorRT did not start; ONNX Runtime has printed why.")
    return session
"""


def _providers(subject: Subject) -> dict[str, dict[str, Value]]:
    subject.leave(lambda option: option.c_only, "only the C API takes them")
    if subject.options.get("trt_weight_stripped_engine_enable"):
        subject.notes.append(
            "Only C and C++ can refit from memory. For a blob, set trt_onnx_model_folder_path to the file."
        )
    providers = {PROVIDER_NAMES[subject.target]: subject.of_provider(subject.target)}
    return providers | ({"CUDAExecutionProvider": subject.of_provider("cuda")} if subject.take_cuda() else {})


def write_json(subject: Subject) -> str:
    providers = [
        [provider, {name: subject.resolved(name, value) for name, value in options.items()}]
        for provider, options in _providers(subject).items()
    ]
    session = {name: subject.resolved(name, value) for name, value in subject.of_provider("session").items()}
    document: dict[str, object] = {"providers": providers, "session_options": session}
    if build := subject.build:
        document["model"] = build.entry if build.is_packed else str(build.folder / build.entry)
        document["from_bytes"] = build.from_bytes
    extras = {"notes": subject.notes, "trtstudio": subject.leftover}
    return json.dumps(document | {key: value for key, value in extras.items() if value}, indent=2) + "\n"


def write_python(subject: Subject) -> str:
    providers, build, is_rtx = _providers(subject), subject.build, subject.target == "rtx"

    def spelt(name: str, value: Value, *, as_text: bool = False) -> str:
        paths = (f"str(folder / {python_literal(path)})" for path in subject.get_build_paths(name))
        return ' + ";" + '.join(paths) or python_literal(c_value(value) if as_text else value)

    def entries(options: dict[str, Value], indent: int) -> str:
        lines = (f'{" " * indent}"{name}": {spelt(name, value, as_text=is_rtx)},\n' for name, value in options.items())
        return "".join(lines)

    body = (_REGISTER if is_rtx else _PRELOAD) + "\n    options = ort.SessionOptions()\n"
    for name, value in subject.of_provider("session").items():
        if "." in name:
            body += f'    options.add_session_config_entry("{name}", {spelt(name, value, as_text=True)})\n'
        elif name == "graph_optimization_level":
            body += f"    options.{name} = ort.GraphOptimizationLevel.{subject.get_validated(name)}\n"
        else:
            body += f"    options.{name} = {python_literal(value)}\n"
    if is_rtx:
        (options,) = providers.values()
        body += f"    device_id = {python_literal(options.pop('device_id'))}\n"
        body += '    if device_id not in devices:\n        raise RuntimeError("This machine has no such RTX GPU.")\n'
        body += f"    rtx_options = {{\n{entries(options, 8)}    }}\n"
        body += "    options.add_provider_for_devices([devices[device_id]], rtx_options)\n"
    else:
        groups = (f'        ("{name}", {{\n{entries(options, 12)}        }}),\n' for name, options in providers.items())
        body += f"    providers = [\n{''.join(groups)}    ]\n"
    arguments = "model, options" if is_rtx else "model, options, providers=providers"
    create = f"session = ort.InferenceSession({arguments}, enable_fallback=False)"

    imports = [] if is_rtx else ["import contextlib"]
    constants, signature, ending = "", 'model):\n    """`model` is a path, or bytes."""', ""
    if build:
        imports += ["import os"] * build.needs_working_directory + ["from pathlib import Path"]
        place = "Path(__file__).parent" if build.is_packed else f"Path({python_literal(str(build.folder))})"
        constants, signature = f"\nBUILD = {place}\n", "folder=BUILD):\n    folder = Path(folder).absolute()"
        path = f"folder / {python_literal(build.entry)}"
        body += f"    path = {path}\n    model = {'path.read_bytes()' if build.from_bytes else 'str(path)'}\n"
        ending = "\n\nsession = create_session()\n"
    if build and build.needs_working_directory:
        body += (
            "    # Loaded from bytes, it finds its files from the working directory, which all threads share.\n"
            "    previous = os.getcwd()\n    os.chdir(path.parent)\n"
            f"    try:\n        {create}\n    finally:\n        os.chdir(previous)\n"
        )
    else:
        body += f"    {create}\n"
    body += _CHECK.format(name="name" if is_rtx else f'"{PROVIDER_NAMES["tensorrt"]}"')
    # Python takes "coding: NAME" on line 2 as the file's encoding, so no note may stand there.
    header, *notes = subject.comments("#")
    head = [header, *(["#", *notes] if notes else []), *imports, "", "import onnxruntime as ort"]
    head += ["import onnxruntime_ep_nv_tensorrt_rtx as rtx"] * is_rtx
    return "\n".join(head) + f"\n{constants}\n\ndef create_session({signature}\n{body}{ending}"
