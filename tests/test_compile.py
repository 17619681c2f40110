"""Real builds with TensorRT-RTX, which needs no GPU."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import trtstudio
from tests import models
from tests.models import ADD_DYNAMIC, SCALE, SPLIT


@pytest.fixture
def build(cli):
    return lambda model, *flags: cli("compile", model, "--target", "rtx", "--out", "out", "--json", *flags).json


def test_minilm_compiles_to_a_real_engine(cli):
    command = [sys.executable, "-m", "trtstudio", "compile", models.minilm(), "--target=rtx", "--out=out", "--json"]
    result = json.loads(subprocess.check_output(command))
    (engine,) = (path for path in result["files"] if path.endswith(".engine"))
    header = cli("inspect", engine, "--json").json
    assert header["complete"] and header["family"] == "TensorRT-RTX" and header["size"] > 80e6
    assert sorted(map(str, Path("out").absolute().glob("*/*"))) == sorted(result["files"])
    context = onnx.load(result["entry"])
    assert [value.name for value in context.graph.input] == ["input_ids", "attention_mask", "token_type_ids"]
    assert context.metadata_props[-1].value == Path(engine).read_bytes()[:64].hex()


def test_the_demo(cli):
    assert "sample_ctx.onnx" in cli("demo", "--no-window").out


def test_a_build_that_cannot_run_here_says_so(cli, build):
    if cli("doctor", "--json").json["runs_rtx"]["available"]:
        pytest.skip("this machine can run RTX engines")
    result = build(SCALE["v1"])
    assert result["proven"] is False and result["proof"]["status"] == "not-run"
    with pytest.raises(trtstudio.BuildError, match="cannot run here"):
        trtstudio.session(SCALE["v1"], target="rtx")


def test_an_unchanged_build_is_reused_without_the_builder(build, monkeypatch):
    first = build(ADD_DYNAMIC)
    monkeypatch.setattr("trtstudio.build.direct.run_worker", None)
    again = build(ADD_DYNAMIC, "-o", "rtx.enable_cuda_graph=true", "--shape", "X=1x1x1:1x16x16:1x64x64")
    assert (first["reused"], again["reused"], again["folder"]) == (False, True, first["folder"])


def test_all_that_shapes_an_engine_gives_a_new_build(build):
    folders = [build(path)["folder"] for path in SCALE.values()]
    changes = ([], ["--sm=89"], ["--embed"], ["--as-blob"], ["--shape=X=1x2x2"], ["-onv_max_workspace_size=1G"])
    folders += [build(ADD_DYNAMIC, *flags)["folder"] for flags in changes]
    assert len(set(folders)) == 9


@pytest.mark.parametrize("flags", [[], ["--as-blob"]])
def test_new_external_data_gives_a_new_build(build, flags):
    path = models.linear("m/m.onnx", external="w.bin")
    first, stamp = build(path, *flags), Path("m/w.bin").stat()
    Path("m/w.bin").write_bytes(Path("m/w.bin").read_bytes()[:-4] + bytes(4))
    os.utime("m/w.bin", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert build(path, *flags)["folder"] != first["folder"]


def test_an_embedded_build_is_one_valid_onnx_file(build, cli):
    result = build(SCALE["v1"], "--embed")
    assert [Path(path).name for path in result["files"]] == ["scale_ctx.onnx", "manifest.json"]
    onnx.checker.check_model(result["entry"])
    assert cli("inspect", result["entry"], "--json").json["loads_from_bytes"]


@pytest.mark.parametrize("victim", ["*.engine", "manifest.json"])
def test_a_damaged_build_is_rebuilt_and_goes_to_the_trash(build, trashed, victim):
    folder = Path(build(SCALE["v1"])["folder"])
    (path,) = folder.glob(victim)
    path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    assert not build(SCALE["v1"])["reused"] and trashed() == [folder.name]


def test_any_file_name_will_do(build):
    path = Path("-rf $(x) 模型 <b>.weights")
    path.write_bytes(SCALE["v1"].read_bytes())
    assert Path(build(path.absolute())["entry"]).name == "rf_x_b_ctx.onnx"


def test_one_failure_does_not_stop_the_rest(cli):
    run = cli("compile", SPLIT, SCALE["v1"], "--target=rtx", "--out=out", "--json", status=1)
    failed, built = map(json.loads, run.out.splitlines())
    assert "operator Det (node 'det') is not supported" in failed["error"]["cause"]
    assert list(Path("out").absolute().iterdir()) == [Path(built["folder"])]


def test_asymmetric_quantization_gets_its_own_remedy(cli):
    assert "symmetrically" in cli("compile", models.minilm("model_quantized.onnx"), "--target=rtx", status=1).err


@pytest.mark.parametrize("out", ["file/out", "/proc/out"])
def test_a_folder_that_cannot_be_written(cli, out):
    Path("file").touch()
    assert "Cannot write to" in cli("compile", SCALE["v1"], "--out", out, status=2).err


def test_threads_and_processes_that_want_one_build_compile_it_once():
    command = [sys.executable, "-m", "trtstudio", "compile", SCALE["v1"], "--target=rtx", "--out=out", "--json"]
    with ThreadPoolExecutor(6) as pool:
        outputs = [pool.submit(subprocess.check_output, command) for _ in range(3)]
        results = [pool.submit(trtstudio.compile, SCALE["v1"], target="rtx", out="out") for _ in range(3)]
    reused = [json.loads(one.result())["reused"] for one in outputs] + [one.result().reused for one in results]
    assert sorted(reused) == [False] + [True] * 5 and len(list(Path("out").iterdir())) == 1


def test_the_api_imports_neither_qt_nor_a_runtime():
    code = f"""
import sys, trtstudio
trtstudio.compile({str(SCALE["v1"])!r}, out="out", target="rtx")
print(trtstudio.plan({str(SPLIT)!r}, assume="sm=89").placement.engines, trtstudio.audit("out")[0].verdict)
print(sorted({{"PySide6", "onnxruntime", "tensorrt_rtx", "onnx", "numpy"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[2, 2] current\n[]\n"
