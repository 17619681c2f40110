"""These tests use the runtime that TRTSTUDIO_TEST_PYTHON names, or this interpreter."""

import json
import os
import subprocess
import sys

import pytest

from trtstudio.build.runtime import load_runtime

_APPLICATION = """
import json, sys
import numpy as np, onnxruntime as ort
path, as_blob, options, feed = json.loads(sys.argv[1])
if hasattr(ort, "preload_dlls"):
    ort.preload_dlls()
    import tensorrt_libs
model = open(path, "rb").read() if as_blob else path
session = ort.InferenceSession(model, providers=[("TensorrtExecutionProvider", {"device_id": 0, **options})])
session.disable_fallback()
assert session.get_providers()[0] == "TensorrtExecutionProvider"
types = {i.name: i.type[7:-1].replace("float", "float32") for i in session.get_inputs()}
outputs = session.run(None, {name: np.array(value, types[name]) for name, value in feed.items()})
print(json.dumps(outputs[0].ravel().tolist()))
"""


@pytest.fixture
def runtime(home):
    runtime = load_runtime(os.environ.get("TRTSTUDIO_TEST_PYTHON", sys.executable))
    if not runtime.targets["tensorrt"].available:
        if "TRTSTUDIO_TEST_PYTHON" in os.environ:
            pytest.fail(runtime.targets["tensorrt"].problem)
        pytest.skip("needs a GPU and the TensorRT provider")
    return runtime


@pytest.fixture
def build(cli, runtime):
    def run(model, *arguments, status=0):
        out = () if "--verbatim" in arguments else ("--out", "out")
        return cli("compile", model, "--python", runtime.python, "--json", *out, *arguments, status=status).json

    return run


@pytest.fixture
def application(runtime):
    """Loads a model with plain ONNX Runtime and none of our code, and returns its first output."""

    def run(path, feed, options=None, *, as_blob=False):
        request = json.dumps([str(path), as_blob, options or {}, feed])
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = [runtime.python, "-c", _APPLICATION, request]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture
def program(runtime):
    """Runs code that imports trtstudio beside the provider, and returns the JSON that it prints last."""

    def run(code, *arguments):
        python = os.environ.get("TRTSTUDIO_TEST_APP_PYTHON", sys.executable)
        done = subprocess.run([python, "-c", code, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
