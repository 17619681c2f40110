"""Names, precision and quoting in exported code."""

import ast
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trtstudio
from tests.models import SAMPLES, SCALE
from trtstudio.errors import InputError
from trtstudio.export.formats import FORMATS, export
from trtstudio.export.importer import import_text
from trtstudio.export.subject import Build

CONTEXT_BUILD, RTX_BUILD = (SAMPLES / "format-1/builds" / name for name in ("linear-dd40ec6eac", "linear-2c9391a7dc"))
PAYLOAD = "0; print(1)"


def open_build(directory=CONTEXT_BUILD, *, load_options=None, **identity_changes):
    build = Build.open(directory, None)
    identity = replace(build.manifest.identity, **identity_changes)
    return replace(build, manifest=replace(build.manifest, identity=identity, load_options=load_options or {}))


def find_identifiers(model_name):
    build = open_build(model_name=model_name)
    namespace = re.search(r"(?m)^namespace (.*) \{$", export(trtstudio.settings(), "cpp", build))
    class_name = re.search(r"(?m)^public static class (.*)$", export(trtstudio.settings(), "csharp", build))
    return namespace and namespace[1], class_name[1]


def test_identifiers_are_named_after_the_model():
    assert find_identifiers("detector.onnx") == ("trtstudio_detector", "TrtStudioSession_detector")


@given(st.lists(st.text("aA1_-. é模\n").flatmap(lambda stem: st.sampled_from([stem, f"{stem}.onnx"])), unique=True))
def test_identifiers_are_valid_and_distinct(model_names):
    identifiers = [identifier for name in model_names for identifier in find_identifiers(name)]
    assert all(re.fullmatch("[A-Za-z]+(_[A-Za-z0-9]+)*", str(identifier)) for identifier in identifiers)
    assert len(set(identifiers)) == 2 * len(model_names)


@pytest.mark.parametrize(("second_name", "second_route"), [("int.onnx", "bytes"), ("detector.onnx", "file")])
def test_two_linked_cpp_exports_open_their_own_files(cli, second_name, second_route):
    if not (prefix := os.environ.get("ONNXRUNTIME_PREFIX")):
        pytest.skip("ONNXRUNTIME_PREFIX is not set")
    (header,) = Path(prefix).rglob("onnxruntime_cxx_api.h")
    expected = []
    for index, (name, route) in enumerate([("detector.onnx", "bytes"), (second_name, second_route)]):
        result = trtstudio.compile(trtstudio.Source.of(SCALE["v1"], name=name), target="rtx", out="out")
        code = cli("export", result.folder, "--to=cpp", "--from", route).out
        Path(f"model{index}.h").write_text(code)
        # Only a loader that reads bytes reports the missing file before it looks for a GPU.
        expected.append(f"Cannot read {result.entry}" if route == "bytes" else "This machine has no such RTX GPU.")
        shutil.rmtree(result.folder)
        namespace = "".join(re.findall(r"(?m)^namespace (\w+)", code))
        Path(f"model{index}.cpp").write_text(
            f'#include "model{index}.h"\n#include <cstdio>\nvoid Load{index}(Ort::Env& env) {{\n'
            f"try {{ {namespace}::CreateSession(env); }} catch (std::exception& e) {{ puts(e.what()); }} }}"
        )
    with Path("model1.cpp").open("a") as file:
        file.write("\nvoid Load0(Ort::Env&);\nint main() { Ort::Env env; Load0(env); Load1(env); }")
    flags = ["-std=c++17", "-isystem", header.parent, f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(["g++", *flags, "model0.cpp", "model1.cpp", "-lonnxruntime", "-o", "main"], check=True)
    output = subprocess.check_output(["./main"], text=True)
    assert output.splitlines() == expected


def remove_metadata(code):
    return re.sub(r'(?m)^(#|//).*\n|(?s:,\s*"(notes|trtstudio)":.*)', "", code)


@pytest.mark.parametrize("to", FORMATS)
def test_fp16_precision_exports_the_provider_flag(to):
    settings = trtstudio.settings(precision="fp16")
    code = export(settings, to)
    assert import_text(remove_metadata(code)).preset.settings.options == {"trt_fp16_enable": True}
    assert import_text(code).preset.settings == settings


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize(
    "changes", [{"precision": "int8"}, {"precision": "fp16", "target": "rtx"}, {"narrow_inputs": True}], ids=str
)
def test_preset_that_needs_a_conversion_is_rejected(to, changes):
    with pytest.raises(InputError, match="export the build"):
        export(trtstudio.settings(**changes), to)


def test_triton_exchanges_bf16():
    code = remove_metadata(export(trtstudio.settings(options={"trt_bf16_enable": True}), "triton"))
    assert 'key: "precision_mode" value: "BF16"' in code
    assert import_text(code).preset.settings.options == {"trt_bf16_enable": True}
    code = export(trtstudio.settings(precision="fp16", options={"trt_bf16_enable": True}), "triton")
    assert remove_metadata(code).count("precision_mode") == 1


def run_trtexec_script(version, options):
    commands = (
        f'trtexec() {{ if [ "$1" = --help ]; then echo "[TensorRT v{version}]"; else echo trtexec "$@"; fi; }}\n'
        'python() { echo python "$@"; }\n'
    )
    script = export(trtstudio.settings(options=options), "trtexec", shell="sh")
    return subprocess.run(["sh", "-c", commands + script], capture_output=True, text=True)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_trtexec_script_converts_the_model_for_tensorrt_11(precision):
    options = {f"trt_{precision}_enable": True, "device_id": 1}
    for version in ("8601", "101601"):
        assert run_trtexec_script(version, options).stdout == f"trtexec --onnx=model.onnx --{precision} --device=1\n"
    conversion, build = run_trtexec_script("110401", options).stdout.splitlines()
    assert f"--low_precision_type {precision}" in conversion
    assert build == f"trtexec --onnx={conversion.split()[-1]} --device=1"


def test_trtexec_script_rejects_a_calibration_table_for_tensorrt_11():
    options = {"trt_int8_enable": True}
    assert run_trtexec_script("110401", options).stdout == "trtexec --onnx=model.onnx\n"
    options |= {"trt_int8_calibration_table_name": "table", "trt_int8_use_native_calibration_table": True}
    run = run_trtexec_script("110401", options)
    assert run.returncode == 1 and "calibration table" in run.stderr and not run.stdout


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("directory", [CONTEXT_BUILD, RTX_BUILD], ids=["tensorrt", "rtx"])
@pytest.mark.parametrize("key", ["device_id", "intra_op_num_threads", "trt_max_workspace_size", "nv_target_sm"])
@pytest.mark.parametrize("payload", [PAYLOAD, f'0" }} {PAYLOAD}'])
def test_manifest_value_stays_inside_a_string_literal(to, directory, key, payload):
    try:
        code = export(trtstudio.settings(), to, open_build(directory, load_options={key: payload}), "sh")
    except InputError as error:
        assert (to, key) == ("trtexec", "trt_max_workspace_size") and key in error.cause
    else:
        code = re.sub(r"(?m)^\s*(#|//).*", "", code)
        assert "print" not in re.sub(r"""'[^'\n]*'|"(\\.|[^"\\\n])*\"""", "", code)


@pytest.mark.parametrize("to", ["python", "cpp", "csharp", "triton", "perf-test"])
def test_manifest_value_that_is_no_enumerator_is_rejected(to):
    with pytest.raises(InputError, match="graph_optimization_level"):
        export(trtstudio.settings(), to, open_build(load_options={"graph_optimization_level": "X;print(1)"}))


def test_manifest_text_cannot_declare_the_python_encoding():
    # In UTF-7, +AAo- is a line feed.
    code = export(trtstudio.settings(), "python", open_build(runtime={"coding:utf-7": "+AAo-print(1)#"}))
    assert "print" not in [node.id for node in ast.walk(ast.parse(code.encode())) if isinstance(node, ast.Name)]


def test_reused_build_exports_no_earlier_run_time_options(cli, mock_gpu):
    flags = SCALE["v1"], "--out=out", "--json"
    cli("compile", *flags, "-otrt_cuda_graph_enable=true", "-ointra_op_num_threads=3", "--save-preset=first.toml")
    result = cli("compile", *flags).json
    assert result["reused"]

    def export_options(*flags):
        document = cli("export", result["folder"], "--to=json", *flags).json
        return document["providers"][0][1] | document["session_options"]

    assert export_options() == {"device_id": 0}
    assert export_options("--preset=first.toml", "-ointra_op_num_threads=2") == {
        "device_id": 0,
        "trt_cuda_graph_enable": True,
        "intra_op_num_threads": 2,
    }


def test_build_export_rejects_an_option_that_needs_another_build(cli):
    cli("export", CONTEXT_BUILD, "--to=python", "-otrt_fp16_enable=true", "--shape=x=1x8:2x8:4x8")
    assert "trt_int8_enable" in cli("export", CONTEXT_BUILD, "--to=python", "-otrt_int8_enable=true", status=2).err
