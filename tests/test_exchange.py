"""Exports, and imports of ours and of other people's text."""

import contextlib
import json
import os
import runpy
import subprocess
import zipfile
from pathlib import Path

import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime.capi import _pybind_state

import trtstudio
from tests.models import ADD_STATIC
from trtstudio.errors import InputError
from trtstudio.export.formats import FORMATS, export
from trtstudio.export.importer import import_text
from trtstudio.options.presets import known_presets, load_preset
from trtstudio.options.table import all_options

AWKWARD = 'C:\\new\\it\'s "é" 模型 😀 $HOME `x` ‘q’ ??/ #1; %PATH% \\'
VALUES = {"bool": True, "size": 3 * 2**30 + 1, "address": 4096, "operators": "Det,NonZero", "shapes": None}


def every_option(target):
    def unusual(option):
        if option.type == "int":
            return option.default + 1
        if option.type == "choice":
            return option.choices[-1]
        if option.type == "bool":
            return not option.default
        return VALUES.get(option.type, option.example.split(", ")[0] or AWKWARD)

    options = {key: unusual(option) for key, option in all_options().items() if option.serves(target)}
    options |= {"cuda.device_id": 3} if target == "tensorrt" else {}
    return trtstudio.settings(options=options, shapes={"it's é": "1x2:3x4:5x6", "b": "1"}, tolerance=0.5, embed=True)


SETTINGS = {name: load_preset(name).settings for name in known_presets()} | {
    "fp16-twice": trtstudio.settings(precision="fp16", options={"trt_fp16_enable": True}),
    "fp16-and-int8": trtstudio.settings(precision="fp16", options={"trt_int8_enable": True}),
    "bf16": trtstudio.settings(options={"trt_bf16_enable": True}),
    "defaults": trtstudio.settings(),
    "all": every_option("tensorrt"),
    "all-rtx": every_option("rtx"),
    "colon": trtstudio.settings(shapes={"input:0": "1:2:3"}, verbatim=True),
    "rtx-shapes": trtstudio.settings(shapes={"x": "1:2:3"}, target="rtx", sm=89),
    "two-profiles": trtstudio.settings(options={f"trt_profile_{b}_shapes": "x:1,x:9" for b in ("min", "opt", "max")}),
}


def complaints(imported):
    return [note for note in imported.notes if not any(word in note for word in ("verbatim", "libraries", "address"))]


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("shell", ["sh", "powershell"])
def test_our_own_exports_come_back_equal(name, to, shell):
    imported = import_text(export(SETTINGS[name], to, shell=shell))
    assert imported.preset.settings == SETTINGS[name]
    assert not complaints(imported)


@pytest.mark.parametrize("to", FORMATS)
@given(text=st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).map(str.strip).filter(bool))
def test_any_path_survives(to, text):
    settings = trtstudio.settings(options={"trt_engine_cache_path": text, "trt_int8_calibration_table_name": text})
    assert import_text(export(settings, to)).preset.settings == settings


def test_what_a_format_cannot_express_is_said():
    code = export(SETTINGS["detector"], "triton")
    assert "no parameter for them: trt_op_types_to_exclude" in code
    assert 'key: "trt_min_subgraph_size" value: "5"' in code
    assert "even device_id turns them off" in export(SETTINGS["fast-build"], "env")


def test_a_real_shell_reads_the_variables():
    script = export(
        trtstudio.settings(options={"trt_engine_cache_path": AWKWARD, "trt_fp16_enable": True}), "env", shell="sh"
    )
    command = script + 'printf "%s|%s" "$ORT_TENSORRT_CACHE_PATH" "$ORT_TENSORRT_FP16_ENABLE"'
    assert subprocess.check_output(["sh", "-c", command], text=True) == f"{AWKWARD}|1"


def parser_complaint(name, options):
    """onnxruntime-gpu parses the options before it loads the provider's library, so this needs no GPU."""
    session = _pybind_state.InferenceSession(ort.SessionOptions(), str(ADD_STATIC), True, False)
    try:
        session.initialize_session([name], [{key: str(value) for key, value in options.items()}], set())
    except (RuntimeError, ValueError) as error:
        return str(error) if "Invalid TensorRT EP option" in str(error) or "[ERROR] [TensorRT]" in str(error) else ""
    return ""


@pytest.mark.skipif("TensorrtExecutionProvider" not in ort.get_available_providers(), reason="needs onnxruntime-gpu")
def test_onnx_runtimes_own_parser_takes_the_python_export(monkeypatch):
    assert parser_complaint("TensorrtExecutionProvider", {"trt_fp16_enable": 1})
    assert parser_complaint("TensorrtExecutionProvider", {"trt_onnx_bytestream": 1})
    Path("load.py").write_text(export(SETTINGS["all"], "python"), "utf-8")
    passed = {}
    monkeypatch.setattr(ort, "InferenceSession", lambda model, options, **keywords: passed.update(keywords) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        runpy.run_path("load.py")["create_session"](b"")
    name, options = passed["providers"][0]
    assert len(options) == 42 and options["trt_engine_cache_path"] == AWKWARD and passed["enable_fallback"] is False
    assert parser_complaint(name, options) == ""


def test_the_python_export_never_falls_back(cli):
    if cli("doctor", "--json").json["targets"]["tensorrt"]["available"]:
        pytest.skip("needs a runtime whose provider does not load")
    Path("load.py").write_text(cli("export", "fast-build", "--to", "python").out)
    with pytest.raises(RuntimeError, match="TensorRT"):
        runpy.run_path("load.py")["create_session"](str(ADD_STATIC))


@pytest.fixture
def compiled_cpp():
    """ONNXRUNTIME_PREFIX is a folder with ONNX Runtime's include and lib folders."""
    if not (prefix := os.environ.get("ONNXRUNTIME_PREFIX")):
        pytest.skip("ONNXRUNTIME_PREFIX is not set")
    (header,) = Path(prefix).rglob("onnxruntime_cxx_api.h")

    def run(code, body):
        main = f"int main() {{ Ort::Env env; try {{ {body} }} catch (std::exception& e) {{ puts(e.what()); }} }}"
        Path("main.cpp").write_text(f"{code}\n#include <cstdio>\n{main}")
        flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-isystem", header.parent, f"-L{prefix}/lib"]
        subprocess.run(
            ["g++", *flags, "main.cpp", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime", "-o", "main"], check=True
        )
        return subprocess.check_output(["./main"], text=True)

    return run


@pytest.mark.parametrize(
    ("name", "words"), [("all", "TensorRT execution provider is not enabled"), ("all-rtx", "no such RTX")]
)
def test_the_cpp_export_compiles_and_throws_without_the_provider(compiled_cpp, name, words):
    body = 'trtstudio::CreateSession(env, "x", 1); trtstudio::CreateSession(env, std::filesystem::path("m.onnx"));'
    assert words in compiled_cpp(export(SETTINGS[name], "cpp"), body)


def test_a_builds_cpp_loader_finds_its_files(compiled_cpp, cli):
    folder = trtstudio.compile(ADD_STATIC, target="rtx", out=AWKWARD).folder
    code = cli("export", folder, "--to", "cpp", "--from", "bytes").out
    assert "no such RTX GPU" in compiled_cpp(code, "trtstudio_add_static::CreateSession(env);")


def test_a_build_is_packed_with_its_loader(cli):
    folder = trtstudio.compile(ADD_STATIC, target="rtx", out="out").folder
    cli("export", folder, "--to", "python", "--zip", "ship.zip")
    with zipfile.ZipFile("ship.zip") as packed:
        packed.extractall("shipped")
    assert "Path(__file__).parent" in Path("shipped", folder.name, "load.py").read_text()
    assert {file.verdict for file in trtstudio.audit("shipped", [ADD_STATIC])} == {"current"}
    next(folder.glob("*.engine")).write_bytes(b"")
    assert "missing or changed" in cli("export", folder, "--to", "python", status=2).err


FP16 = {"trt_fp16_enable": True}
WORKSPACE = {"trt_max_workspace_size": 2**31}
FOREIGN = {
    "providers list": (
        """
        cache = r"C:\\trt\\cache"   # 'trt_int8_enable': True
        providers = [
            ('TensorrtExecutionProvider', {
                'device_id': 1,
                'trt_max_workspace_size': 2 * 1024 ** 3,
                'trt_fp16_enable': True,  # half
                "trt_engine_cache_path": cache,
            }),
            ('CUDAExecutionProvider', {'device_id': 1, 'cudnn_conv_algo_search': 'HEURISTIC'}),
        ]
        so.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        """,
        FP16
        | WORKSPACE
        | {"device_id": 1, "trt_engine_cache_path": "C:\\trt\\cache", "cuda.cudnn_conv_algo_search": "HEURISTIC"}
        | {"graph_optimization_level": "ORT_DISABLE_ALL"},
    ),
    "fragment": ("'trt_fp16_enable': True,\n'trt_auxiliary_streams': 0,", FP16 | {"trt_auxiliary_streams": 0}),
    "keywords": ("dict(trt_fp16_enable=True, trt_max_workspace_size=1 << 31)", FP16 | WORKSPACE),
    "subscripts": ("o['trt_fp16_enable'] = True\no['trt_max_workspace_size'] = str(2**31)\nrun(o)", FP16 | WORKSPACE),
    "struct": (
        """OrtTensorRTProviderOptions trt_options{};
        trt_options.trt_fp16_enable = 1;  // trt_options.trt_int8_enable = 1;
        trt_options.trt_max_workspace_size = 1ULL << 31; /* opts->trt_dla_enable = 1; */
        opts->trt_engine_cache_path = "D:\\\\cache";""",
        FP16 | WORKSPACE | {"trt_engine_cache_path": "D:\\cache"},
    ),
    "two arrays": (
        """std::vector<const char*> option_keys = {
            "device_id", "trt_max_workspace_size", // bytes
            "trt_fp16_enable",
        };
        std::vector<const char*> option_values = {"1", "2147483648", "1",};""",
        FP16 | WORKSPACE | {"device_id": 1},
    ),
    "c#": (
        """var d = new Dictionary<string, string> { { "trt_fp16_enable", "true" } };
        d["trt_engine_cache_path"] = @"C:\\new ""x"" ";
        d.Add("trt_max_workspace_size", "2147483648");""",
        FP16 | WORKSPACE | {"trt_engine_cache_path": 'C:\\new "x"'},
    ),
    "GetOptions": (
        "device_id=0;has_user_compute_stream=0;trt_fp16_enable=1;trt_engine_cache_path=;"
        "trt_extra_plugin_lib_paths=a.so;b c.so;trt_max_workspace_size=2147483648",
        FP16 | WORKSPACE | {"trt_extra_plugin_lib_paths": "a.so;b c.so"},
    ),
    "get_provider_options": (
        "{'CUDAExecutionProvider': {'device_id': '0', 'gpu_external_alloc': '0', 'has_user_compute_stream': '0', "
        "'use_tf32': '0'}, 'CPUExecutionProvider': {}, 'TensorrtExecutionProvider': {'trt_fp16_enable': '1', "
        "'has_user_compute_stream': '0', 'trt_onnx_bytestream': '0', 'trt_engine_cache_path': '', 'device_id': '0'}}",
        FP16 | {"cuda.use_tf32": False},
    ),
    "sh": (
        'export ORT_TENSORRT_FP16_ENABLE=1\n# export ORT_TENSORRT_INT8_ENABLE=1\nORT_TENSORRT_CACHE_PATH="/a b" ./run',
        FP16 | {"trt_engine_cache_path": "/a b"},
    ),
    "cmd": (
        'set ORT_TENSORRT_FP16_ENABLE=1\r\nSET "ORT_TENSORRT_ENGINE_CACHE_PATH=C:\\my cache"\r\n',
        FP16 | {"trt_engine_cache_path": "C:\\my cache"},
    ),
    "docker": ("ENV ORT_TENSORRT_FP16_ENABLE=1 \\\n  ORT_TENSORRT_MAX_WORKSPACE_SIZE=2147483648", FP16 | WORKSPACE),
    "os.environ": ('os.environ["ORT_TENSORRT_FP16_ENABLE"] = "1"', FP16),
    "triton": (
        """name: "m" optimization { execution_accelerators { gpu_execution_accelerator : [ { name : "tensorrt"
        parameters { key: "precision_mode" value: "FP16" }
        # parameters { key: "trt_dla_enable" value: "1" }
        parameters { key: "max_workspace_size_bytes" value: "2147483648" }}]}}""",
        FP16 | WORKSPACE,
    ),
    "trtexec": (
        "trtexec.exe --onnx=C:\\m.onnx --fp16 ^\n --memPoolSize=workspace:2G --staticPlugins=C:\\p\\new.dll",
        FP16 | WORKSPACE | {"trt_extra_plugin_lib_paths": "C:\\p\\new.dll"},
    ),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_what_people_already_have(name):
    text, options = FOREIGN[name]
    imported = import_text(text)
    assert imported.preset.settings.options == options
    assert not complaints(imported)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("export ORT_TENSORRT_MAX_BATCH_SIZE=8", "implicit batches"),
        ("export ORT_TENSORRT_FP16_ENABLE=true", "must be a number"),
        ("{'trt_fp16_enable': 1}", "runs on the CPU"),
        ("{'trt_fp16_enabled': True, 'device_id': 0}", "Did you mean trt_fp16_enable?"),
        ("{'trt_max_workspace_size': '2GB'}", "only the leading digits"),
        ("{'trt_engine_cache_path': __import__('os').mkdir('ran'), 'device_id': 0}", "not a constant"),
        ("{'trt_max_workspace_size': 9**9**9**9, 'device_id': 0}", "not a constant"),
        ("trtexec --fp16 --noTF32", "no option for --noTF32"),
    ],
)
def test_nothing_is_dropped_in_silence(cli, text, words):
    Path("theirs.txt").write_text(text)
    run = cli("import", "theirs.txt")
    assert words in run.err and words in run.out and not Path("ran").exists()
    Path("ours.toml").write_text(run.out)
    assert load_preset("ours.toml").settings == import_text(text).preset.settings


def test_trtexec_shapes():
    line = "trtexec --minShapes=\\'in:0\\':1x3,b:1 --optShapes=\\'in:0\\':2x3,b:1 --maxShapes=\\'in:0\\':4x3,b:9"
    shapes = import_text(line).preset.settings.shapes
    assert {name: str(one) for name, one in shapes.items()} == {"in:0": "1x3:2x3:4x3", "b": "1:1:9"}


def test_the_json_export_is_json(cli):
    providers = json.loads(cli("export", "fast-build", "--to", "json").out)["providers"]
    assert providers == [["TensorrtExecutionProvider", {"device_id": 0, "trt_builder_optimization_level": 0}]]


@given(
    st.sampled_from([text for text, _ in FOREIGN.values()] + [export(SETTINGS["colon"], to) for to in FORMATS]),
    st.data(),
)
def test_mangled_text_is_read_or_refused(text, data):
    start, end = sorted(data.draw(st.integers(0, len(text))) for _ in range(2))
    junk = data.draw(st.text("{}[]()\"'\\,;:=#\n 9x-", max_size=4))
    with contextlib.suppress(InputError):
        assert import_text(text[:start] + junk + text[end:]).preset.settings.options.keys() <= all_options().keys()


@pytest.mark.parametrize(
    ("to", "change"),
    [
        ("cpp", lambda text: text.replace(" ", "\N{NO-BREAK SPACE}", 14)),
        ("csharp", lambda text: text.replace("\n", "\r\n    ")),
        ("json", lambda text: f"```json\n{text}```"),
    ],
)
def test_an_export_that_was_pasted_around_keeps_its_other_settings(to, change):
    settings = trtstudio.settings(options={"trt_fp16_enable": True}, tolerance=0.02)
    assert import_text(change(export(settings, to))).preset.settings == settings
    with pytest.raises(trtstudio.InputError, match="not valid JSON"):
        import_text(export(settings, to).replace("0.02", "0,02"))
