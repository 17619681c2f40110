"""Verbatim paths lead where they lead for the application, and never replace a file that is not the provider's."""

from pathlib import Path

import onnxruntime as ort
import pytest

import trtstudio
from tests import models

pytestmark = pytest.mark.usefixtures("mock_gpu")


@pytest.mark.parametrize(
    ("model_name", "context_name"),
    [
        ("real/m.onnx", "directory-link/m.onnx"),
        ("directory-link/m.onnx", "real/m.onnx"),
        ("file-link.onnx", "real/m.onnx"),
        ("real/m.onnx", "real/w.bin"),
        ("real/m.onnx", "real/other.onnx"),
    ],
)
def test_context_model_replaces_no_other_file(trashed, model_name, context_name):
    models.linear("real/m.onnx", external="w.bin" if context_name.endswith(".bin") else None)
    models.linear("real/other.onnx", seed=1)
    Path("directory-link").symlink_to("real")
    Path("file-link.onnx").symlink_to("real/m.onnx")
    contents = {path: path.read_bytes() for path in Path("real").iterdir()}
    options = {"trt_dump_ep_context_model": True, "trt_ep_context_file_path": context_name}
    with pytest.raises(trtstudio.InputError, match="would overwrite"):
        trtstudio.compile(model_name, verbatim=True, options=options, shapes={"x": "1x64"})
    assert {path: path.read_bytes() for path in Path("real").iterdir()} == contents and not trashed()


def test_context_model_replaces_its_predecessor(trashed):
    options = {"trt_dump_ep_context_model": True, "trt_ep_context_embed_mode": 1}
    for seed in range(2):
        trtstudio.compile(models.linear("m.onnx", seed=seed), verbatim=True, options=options, shapes={"x": "1x64"})
    assert trashed() == ["m_ctx.onnx"]


@pytest.mark.parametrize(
    ("working_directory", "cache_path"), [("link", "../cache"), (".", "link/../cache"), (".", "{root}/link/cache")]
)
def test_application_finds_engine_through_symbolic_link(mock_gpu, monkeypatch, working_directory, cache_path):
    Path("releases/v1").mkdir(parents=True)
    Path("link").symlink_to("releases/v1")
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": cache_path.format(root=Path.cwd())}
    settings = trtstudio.settings(verbatim=True, options=options)
    planned = trtstudio.plan(models.ADD_STATIC, settings, out=working_directory).files
    result = trtstudio.compile(models.ADD_STATIC, settings, out=working_directory)
    assert result.files == [file.path for file in planned]
    monkeypatch.chdir(working_directory)
    ort.InferenceSession(models.ADD_STATIC, providers=[("TensorrtExecutionProvider", options)])
    assert mock_gpu.read_events().count("built") == 1
