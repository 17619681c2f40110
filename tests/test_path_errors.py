"""A path that cannot be used gives an error with a remedy, in every command and API function."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trtstudio
from tests import models

BAD = "{bad}"
JOB_FLAGS = ["--out={bad}", "--inputs={bad}", "--python={bad}", "--as-blob --data-folder={bad}"]
SETTING_FLAGS = ["--preset={bad}", "--save-preset={bad}", "-otrt_extra_plugin_lib_paths={bad}"]
SETTING_FLAGS += ["-otrt_int8_calibration_table_name={bad}"]
VERBATIM = "--verbatim -otrt_engine_cache_enable=true -otrt_timing_cache_enable=true -otrt_dump_ep_context_model=true"
VERBATIM_KEYS = ["trt_engine_cache_path", "trt_timing_cache_path", "trt_ep_context_file_path"]
JOB_COMMANDS = ["compile", "plan", "placement", "check", "bench", "tune"]
COMMANDS = [
    *(f"{name} {BAD}" for name in (*JOB_COMMANDS, "refit", "inspect", "audit", "prune", "import")),
    *(f"{name} m.onnx {flag}" for name in JOB_COMMANDS for flag in (*JOB_FLAGS, *SETTING_FLAGS)),
    *(f"refit m.onnx {flag}" for flag in (*JOB_FLAGS, "--from={bad}")),
    *(f"{name} m.onnx {VERBATIM} -o{key}={BAD}" for name in ("compile", "plan") for key in VERBATIM_KEYS),
    *(f"{name} out {flag}={BAD}" for name in ("audit", "prune") for flag in ("--model", "--python")),
    *(f"{name} {files}" for name in ("extract", "embed") for files in ("{bad} new.onnx", "{context} {bad}")),
    *(f"presets {flags}" for flags in ("--add={bad}", "--remove={bad}", "--rename {bad} b", "--compare {bad} {bad}")),
    "bench m.onnx --against={bad}",
    "inspect m.onnx --model={bad}",
    "inspect {context} --load --python={bad}",
    "wrap {bad} new.onnx --model=m.onnx",
    "wrap {context} {bad} --model=m.onnx",
    "wrap {context} new.onnx --model={bad}",
    "export {bad} --to=python",
    "export {build} --to=python --zip={bad}",
    "export {build} --to=python --preset={bad}",
    "doctor --python={bad}",
    "demo --no-window --out={bad}",
    "demo --no-window --python={bad}",
]
API_CALLS = [
    *(f"{name}(bad)" for name in ("compile", "plan", "session", "inspect", "audit", "settings")),
    *(f"{name}('m.onnx', {argument})" for name in ("compile", "plan", "session") for argument in ("bad", "out=bad")),
    *(f"{name}('m.onnx', inputs=[bad])" for name in ("compile", "plan", "session")),
    *(f"{name}('m.onnx', python=bad)" for name in ("compile", "plan")),
    "compile(Source.of('m.onnx', as_blob=True, data_folder=bad))",
    "compile('m.onnx', options={'trt_extra_plugin_lib_paths': bad})",
    "audit('out', [bad])",
    "audit('out', python=bad)",
]
DRIVER = """
import contextlib, io, json, sys, trtstudio
from trtstudio.cli.main import main

request, failures = json.load(sys.stdin), []
names = {name: getattr(trtstudio, name) for name in trtstudio.__all__} | {"bad": request["bad"]}
for call in request["calls"]:
    output = io.TextIOWrapper(io.BytesIO())
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            eval(call, names) if isinstance(call, str) else main(call)
    except trtstudio.StudioError:
        pass
    except Exception as error:
        failures.append(ascii((call, error))[-300:])
    if output.tell() > 20_000:
        failures.append(ascii((call, "The output is too long.")))
print(json.dumps(failures))
"""


def run_without_privileges(command, **kwargs):
    capabilities = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={capabilities}", f"--inh-caps={capabilities}"] if os.geteuid() == 0 else []
    return subprocess.run([*prefix, *command], capture_output=True, text=True, check=True, **kwargs)


@pytest.mark.parametrize(
    "bad_path",
    ["locked", "locked/inner/m.onnx", "n" * 300, "~no-such-user/m.onnx", "loop/../loop/m.onnx", "caf\udce9/m.onnx"],
    ids=["unreadable", "inside-unreadable", "too-long", "unknown-user", "link-loop", "not-utf-8"],
)
def test_bad_path_raises_no_unexpected_exception(bad_path):
    built = trtstudio.compile(models.linear("m.onnx", external="w.bin"), target="rtx", embed=True, out="out")
    Path("locked").mkdir(0)
    Path("loop").symlink_to("loop")
    Path("caf\udce9").mkdir()
    for name in ("m.onnx", "w.bin"):
        shutil.copy(name, "caf\udce9")
    paths = {"bad": bad_path, "context": built.entry, "build": built.folder}
    calls = [[argument.format(**paths) for argument in command.split()] for command in COMMANDS]
    request = json.dumps({"bad": bad_path, "calls": [*calls, *API_CALLS]})
    result = run_without_privileges([sys.executable, "-c", DRIVER], input=request)
    Path("locked").chmod(0o700)
    assert json.loads(result.stdout) == []


@pytest.mark.parametrize("name", ["caf\udce9/m.onnx", "caf\udce9.onnx"])
@pytest.mark.parametrize("command", ["compile", "plan"])
def test_path_that_is_not_utf8_gets_a_clear_error_without_weights(cli, name, command):
    Path(name).parent.mkdir(exist_ok=True)
    shutil.copy(models.linear("m.onnx"), name)
    run = cli(command, name, "--target=rtx", status=2)
    assert "is not valid UTF-8" in run.err and "Rename" in run.err and len(run.err) < 500


def test_sample_name_that_is_not_utf8_gets_a_clear_error(cli, mock_gpu):
    Path("samples").mkdir()
    np.savez("samples/caf\udce9.npz", x=np.ones((1, 64), np.float32))
    assert "is not valid UTF-8" in cli("compile", models.linear("m.onnx"), "--inputs=samples", status=2).err
    assert "built" not in mock_gpu.read_events()


@pytest.mark.parametrize("python", ["./python", Path("./python"), "./environment/../python"])
def test_relative_interpreter_path_is_used(python, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("environment").mkdir()
    Path("python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    Path("python").chmod(0o755)
    assert trtstudio.plan(models.ADD_STATIC, python=python).recipe.runtime.python == str(Path("python").absolute())
