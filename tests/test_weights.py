"""Refitted and stripped builds never answer with old weights."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from trtstudio.cache.manifest import folder_digests, read_manifest, write_manifest
from trtstudio.explain.engines import extract

pytestmark = pytest.mark.usefixtures("mock_gpu")
STRIPPED = {"refittable": True, "options": {"trt_weight_stripped_engine_enable": True}}
FEED = {"x": np.ones((1, 64), np.float32)}


@pytest.mark.parametrize("flag", ["--no-proof", "--tolerance=0.9"])
def test_refit_does_not_inherit_validation_settings(cli, mock_gpu, flag):
    old, new = (models.linear(f"v{seed}/m.onnx", seed=seed) for seed in range(2))
    cli("compile", old, "--refittable", "--out=out", flag)
    mock_gpu.set_modes("scaled=1.5")
    assert "The refit failed" in cli("refit", new, "--out=out", status=1).err
    assert not cli("refit", new, "--out=out", flag, "--json").json["reused"]


@pytest.mark.parametrize("last_node", ["Identity (c)", "Mul (c, high)"], ids=["bound", "bound-and-operand"])
def test_changed_clip_bound_is_not_refitted(cli, mock_gpu, last_node):
    graph = f"g (float[1] x) => (float[1] y) {{ c = Clip (x, low, high)  y = {last_node} }}"
    old, new = (models.write(f"v{n}/m.onnx", graph, low=np.float32(0), high=np.float32(n)) for n in (60, 90))
    cli("compile", old, "--refittable", "--out=out")
    assert "folded 'high'" in cli("refit", new, "--out=out", status=1).err
    result = cli("compile", new, "--refittable", "--out=out", "--json").json
    feed = {"x": np.float32([1000])}
    assert trtstudio.session(result["folder"]).run(None, feed) == ort.InferenceSession(new).run(None, feed)
    assert "refitted" not in mock_gpu.read_events()


def test_changed_batch_norm_is_refitted_on_tensorrt_10(cli, mock_gpu):
    old, new = (models.convnet(f"v{seed}/m.onnx", seed, batch_norm=True) for seed in range(2))
    cli("compile", old, "--refittable", "--out=out")
    assert cli("refit", new, "--out=out", "--json").json["proven"] and "refitted" in mock_gpu.read_events()


@pytest.mark.parametrize("version", ["1.20.0", "1.26.0", "1.32.0"])
def test_stripped_builds_answer_with_their_own_weights(cli, mock_gpu, monkeypatch, version):
    mock_gpu.set_modes(f"ort={version}")
    monkeypatch.setattr(ort, "__version__", version)
    for seed in range(2):
        path = models.linear("m.onnx", seed=seed)
        result = trtstudio.compile(path, out="out", **STRIPPED)
        exported = {}
        exec(cli("export", result.folder, "--to=python").out, exported)
        expected = ort.InferenceSession(path).run(None, FEED)
        for session in (trtstudio.session(result.folder), exported["session"]):
            np.testing.assert_allclose(session.run(None, FEED), expected, rtol=1e-4, atol=1e-4)
    assert not list(Path().glob("*.engine"))
    assert sorted(file.path for file in trtstudio.plan(path, out="out", **STRIPPED).files) == sorted(result.files)
    assert json.loads(cli("export", result.folder, "--to=json").out)["from_bytes"]
    assert cli("export", result.folder, "--to=python", "--from=file", status=None).status == (
        2 if version < "1.27" else 0
    )


def test_stripped_build_is_refused_before_onnx_runtime_1_20(mock_gpu):
    mock_gpu.set_modes("ort=1.19.2")
    with pytest.raises(trtstudio.InputError, match=r"needs ONNX Runtime 1\.20"):
        trtstudio.compile(models.linear("m.onnx"), **STRIPPED)
    assert "built" not in mock_gpu.read_events()


def test_stripped_build_with_separate_engine_answers_with_its_own_weights(cli, mock_gpu):
    for seed in range(2):
        path = models.linear("m.onnx", seed=seed)
        directory = Path(shutil.copytree(trtstudio.compile(path, out="out", **STRIPPED).folder, f"shipped{seed}"))
        manifest = read_manifest(directory / "manifest.json")
        embedded_path = (directory / manifest.entry).rename("embedded.onnx")
        extract(embedded_path, directory / "m.stripped.onnx")
        (directory / "m.stripped.onnx").rename(directory / manifest.entry)
        identity = replace(manifest.identity, embed=False)
        write_manifest(directory, replace(manifest, identity=identity, files=folder_digests(directory)))
        expected = ort.InferenceSession(path).run(None, FEED)
        np.testing.assert_allclose(trtstudio.session(directory).run(None, FEED), expected, rtol=1e-4, atol=1e-4)
        assert "Compile the model again" in cli("export", directory, "--to=python", status=2).err
    assert not list(Path().glob("*.engine"))


def test_refit_names_a_missing_source_build(cli):
    error = cli("refit", models.linear("m.onnx"), "--from=typo", status=2).err
    assert "typo" in error and "--refittable" not in error
