"""`doctor`, and the error paths of the provider, for which a stand-in runtime misbehaves on purpose."""

import sys
from pathlib import Path

import numpy as np
import pytest

import trtstudio
from tests import models
from trtstudio.build import diagnosis
from trtstudio.build.monitor import Monitor
from trtstudio.build.provider import ProviderLog
from trtstudio.build.runtime import load_runtime
from trtstudio.validation.comparison import measure_error
from trtstudio.validation.tolerances import TOLERANCES


def test_doctor_loads_each_provider(cli):
    targets = cli("doctor", "--json").json["targets"]
    assert targets["rtx"] == {"available": True, "problem": "", "remedy": ""}
    if not targets["tensorrt"]["available"]:
        assert "libnvinfer.so.10" in targets["tensorrt"]["problem"]
        assert '"tensorrt-cu13>=10.14.1,<11"' in targets["tensorrt"]["remedy"]


def script(body):
    Path("python").write_text(f"#!/bin/sh\n{body}\n")
    Path("python").chmod(0o755)
    return str(Path("python").absolute())


def test_a_runtime_with_nothing_installed(cli):
    targets = cli("doctor", "--json", "--python", script(f'exec "{sys.executable}" -S "$@"'), status=1).json["targets"]
    assert "onnxruntime-gpu" in targets["tensorrt"]["remedy"] and "tensorrt-rtx" in targets["rtx"]["remedy"]


def test_something_that_is_no_interpreter(cli):
    assert "not a Python interpreter" in cli("doctor", "--python", "nowhere", status=2).err
    assert "cannot run the worker" in cli("doctor", "--python", script("echo no; exit 3"), status=2).err


def test_a_probe_is_remembered_and_sends_no_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    python = script(f'echo "$ORT_DISABLE_TELEMETRY" >> starts; exec "{sys.executable}" "$@"')
    assert load_runtime(python) == load_runtime(python)
    assert Path("starts").read_text().split() == ["1", "1"]


def test_a_runtime_is_probed_again_when_its_packages_change():
    Path("site").mkdir()
    python = script(f'PYTHONPATH="{Path("site").absolute()}" exec "{sys.executable}" "$@"')
    assert load_runtime(python).targets["rtx"].available
    Path("site/tensorrt_rtx.py").write_text("raise ImportError('broken')")
    assert "broken" in load_runtime(python).targets["rtx"].problem


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"missing": ["libnvinfer.so.10"], "packages": {"tensorrt-cu13": "11.4.0"}},
            "needs TensorRT 10, and tensorrt-cu13 11.4.0",
        ),
        ({"driver": 12040}, "driver is for CUDA 12, not 13"),
        ({"gpus": []}, "No NVIDIA GPU"),
        ({"packages": {"onnxruntime": "1.32.0", "onnxruntime-gpu": "1.32.0"}}, "CPU-only"),
        ({"ort": "1.16.3"}, "predates context models"),
    ],
)
def test_diagnoses(changes, words):
    report = {"ort": "1.32.0", "packages": {}, "needed": ["libcudart.so.13", "libnvinfer.so.10"], "missing": []}
    report |= {"gpus": [{}], "driver": 13000, "log": [], "failure": "no"}
    assert words in diagnosis.provider("python", report | changes).problem


@pytest.mark.parametrize(
    ("name", "placement", "phases"),
    [
        ("split", {"TensorRT engines": 2, "Det on CPU": 1}, ["Building engine 1 of 2", "Building engine 2 of 2"]),
        ("context_dir", {"TensorRT engines": 1}, ["Building engine 1 of 1"]),
    ],
)
def test_reading_the_providers_real_log(name, placement, phases):
    seen = []
    log = ProviderLog(Monitor(seen.append))
    for line in (models.H100 / f"logs/{name}.log").read_text().splitlines():
        log.read(line)
    assert (log.placement, seen) == (placement, phases)


@pytest.mark.parametrize(
    ("actual", "expected", "outcome"),
    [
        ([1.0, 9.0], [1.0, 10.0], 0.1),
        ([1.0, np.nan], [1.0, 2.0], "holds NaN"),
        ([1.0, np.inf], [1.0, 2.0], "overflows to infinity"),
        ([2.0, -65504.0], [1.0, -np.inf], 1.0),
        ([1.0, 3.0], [1.0, -np.inf], "is small where the CPU's is infinite or masked"),
        ([1, 2, 3, 5], [1, 2, 3, 4], 0.25),
        ([1.0], [1.0, 1.0], "has shape [1] where the CPU gives [2]"),
    ],
)
def test_the_measure_of_error(actual, expected, outcome):
    assert measure_error(np.array(actual), np.array(expected), TOLERANCES["fp32"]) == outcome


@pytest.fixture
def faulty(monkeypatch):
    """Compiles in a runtime that claims a GPU, and whose provider has the given fault."""

    def run(fault, model=None, **keywords):
        monkeypatch.setenv("FAULT", fault)
        python = script(f'exec "{sys.executable}" "{Path(__file__).with_name("faulty_runtime.py")}" "$@"')
        with pytest.raises(trtstudio.StudioError) as raised:
            trtstudio.compile(model or models.linear("m.onnx"), target="tensorrt", out="out", python=python, **keywords)
        assert list(Path("out").iterdir()) == []
        return str(raised.value)

    return run


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("falls back", "did not start TensorrtExecutionProvider"),
        ("takes no node", "took no part of m.onnx"),
        ("saves nothing", "saved 0 of 1 engines"),
        ("wrong", "relative RMS error of 0.5"),
        ("wrong when large", "for fp32 (largest shapes)"),
        ("nan", "holds NaN"),
    ],
)
def test_a_provider_that_fails_in_silence_publishes_nothing(faulty, fault, words):
    assert words in faulty(fault)


def test_token_ids_and_positive_values_are_made_where_the_model_needs_them(faulty):
    graph = "g (int64[n] ids, float[n, 3] x) => (float[n, 3] y) { a = Gather (w, ids) b = Log (x) y = Add (a, b) }"
    assert "relative RMS error" in faulty("wrong", models.write("m.onnx", graph, w=np.ones((1, 3), np.float32)))
