"""Files that format 1 stored open, whole, in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from tests.models import SAMPLES
from trtstudio.cache.manifest import read_manifest

CONTEXT_BUILD, CACHE_BUILD = "builds/linear-dd40ec6eac", "builds/split-13f8dff64d"
RTX_BUILD, REFITTABLE_BUILD = "builds/linear-2c9391a7dc", "refittable/linear-85ebeb930f"
FINGERPRINTS = {
    CONTEXT_BUILD: "dd40ec6eacddf03013d108c6373172cfe4fddd173930cb9e711578f5c2c58efd",
    CACHE_BUILD: "13f8dff64dffaccb4dcb68b2603f776a7e2b139b9eceee9093dfab03908e05c9",
    RTX_BUILD: "2c9391a7dcf860e88ec125c9ff74df349ff5775a604097f7049ae22410b853a1",
    REFITTABLE_BUILD: "85ebeb930f7bdc088aca52d45e00f8ec7b9001336fab193cf36705e652db1ce8",
}


@pytest.fixture(autouse=True)
def released_files():
    shutil.copytree(SAMPLES / "format-1", ".", dirs_exist_ok=True)


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


def test_preset_keeps_every_value():
    expected = trtstudio.settings(
        target="tensorrt",
        tolerance=0.02,
        options={"trt_fp16_enable": True, "trt_max_workspace_size": 2**31},
        shapes={"x": "1x8:2x8:4x8"},
    )
    assert trtstudio.settings("preset.toml") == expected


@pytest.mark.parametrize("build", FINGERPRINTS)
def test_manifest_keeps_its_fingerprint_and_every_value(cli, build):
    path = Path(build, "manifest.json")
    assert read_manifest(path).identity.fingerprint == FINGERPRINTS[build]
    assert_contains(cli("inspect", path, "--json").json, json.loads(path.read_text()))


@pytest.mark.parametrize("build", FINGERPRINTS)
def test_build_audits_as_current_and_exports(cli, build):
    if build == RTX_BUILD and not cli("doctor").out.count("TensorRT-RTX 1.7.1.116"):
        pytest.skip("the build is for TensorRT-RTX 1.7.1.116")
    assert {file.verdict for file in trtstudio.audit(build, ["linear.onnx", "split.onnx"])} == {"current"}
    assert read_manifest(Path(build, "manifest.json")).entry in cli("export", build, "--to=python").out


@pytest.fixture
def released_runtime(mock_gpu):
    mock_gpu.set_modes("ort=1.32.0")
    return mock_gpu


@pytest.mark.parametrize(
    ("build", "model", "feed"),
    [
        (CONTEXT_BUILD, "linear.onnx", {"x": np.ones((3, 8), np.float32)}),
        (REFITTABLE_BUILD, "linear.onnx", {"x": np.ones((3, 8), np.float32)}),
        (CACHE_BUILD, "split.onnx", {"X": np.float32([[[1, 2], [3, 4]]])}),
    ],
)
def test_build_loads(released_runtime, monkeypatch, build, model, feed):
    expected = ort.InferenceSession(model).run(None, feed)
    monkeypatch.setattr(ort, "__version__", "1.32.0")
    np.testing.assert_allclose(trtstudio.session(build).run(None, feed), expected, rtol=1e-5)
    assert "built" not in released_runtime.read_events()


@pytest.mark.parametrize(
    ("build", "arguments"), [(CONTEXT_BUILD, ["linear.onnx", "--preset=preset.toml"]), (CACHE_BUILD, ["split.onnx"])]
)
def test_same_command_reuses_the_build(cli, released_runtime, build, arguments):
    result = cli("compile", *arguments, "--out=builds", "--json").json
    assert result["reused"] and result["proven"] and result["folder"] == str(Path(build).absolute())


def test_refittable_build_takes_new_weights(cli, released_runtime):
    assert cli("refit", models.linear("new/linear.onnx", size=8, seed=1), "--out=refittable", "--json").json["proven"]
    assert "refitted" in released_runtime.read_events()
