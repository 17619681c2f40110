"""A build is made from exactly the bytes that its fingerprint covers."""

import os
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from trtstudio.build import compiler, reference
from trtstudio.model.reader import open_model

pytestmark = pytest.mark.usefixtures("mock_gpu")
FEED = {"x": np.ones((1, 64), np.float32)}
CACHE_OPTIONS = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}


def create_rewriter(path, content, first_phase="Starting TensorRT", last_phase="Publishing"):
    """Returns a progress callback that rewrites `path` in place, and then restores its content and mtime."""
    original, status = Path(path).read_bytes(), Path(path).stat()

    def on_phase(phase):
        if phase.startswith(first_phase):
            Path(path).write_bytes(content)
        elif phase.startswith(last_phase):
            Path(path).write_bytes(original)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return on_phase


def assert_same_outputs(session, model_path):
    expected = ort.InferenceSession(model_path, providers=["CPUExecutionProvider"]).run(None, FEED)
    np.testing.assert_allclose(session.run(None, FEED), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("refittable", [False, True])
@pytest.mark.parametrize("file_name", ["m.onnx", "w.bin"])
def test_build_ignores_rewrite_that_is_restored(file_name, refittable):
    external = "w.bin" if file_name == "w.bin" else None
    path, other = (models.linear(f"v{seed}/m.onnx", seed=seed, external=external) for seed in range(2))
    rewriter = create_rewriter(path.with_name(file_name), other.with_name(file_name).read_bytes())
    result = trtstudio.compile(path, out="out", refittable=refittable, prove=False, progress=rewriter)
    assert_same_outputs(trtstudio.session(result.folder), path)


def test_verbatim_build_ignores_rewrite_that_is_restored():
    path = models.linear("m.onnx")
    rewriter = create_rewriter(path, models.linear("other.onnx", seed=1).read_bytes(), last_phase="Loading")
    trtstudio.compile(path, verbatim=True, options=CACHE_OPTIONS, prove=False, progress=rewriter)
    assert_same_outputs(ort.InferenceSession(path, providers=[("TensorrtExecutionProvider", CACHE_OPTIONS)]), path)


def test_refit_ignores_rewrite_that_is_restored(mock_gpu):
    old, new, other = (models.linear(f"v{seed}/m.onnx", seed=seed) for seed in range(3))
    settings = trtstudio.settings(refittable=True, prove=False)
    trtstudio.compile(old, settings, out="out")
    result = trtstudio.compile(new, settings, out="out", progress=create_rewriter(new, other.read_bytes(), "Refitting"))
    assert "refitted" in mock_gpu.read_events()
    assert_same_outputs(trtstudio.session(result.folder), new)


def test_validation_of_existing_build_ignores_rewrite_that_is_restored(monkeypatch):
    path = models.linear("m.onnx")
    trtstudio.compile(path, out="out", prove=False)
    rewriter = create_rewriter(path, models.linear("other.onnx", seed=1).read_bytes(), "rewrite", "restore")

    def compute_during_rewrite(*args, compute=reference.compute_reference, **kwargs):
        rewriter("rewrite")
        try:
            return compute(*args, **kwargs)
        finally:
            rewriter("restore")

    monkeypatch.setattr(reference, "compute_reference", compute_during_rewrite)
    assert trtstudio.compile(path, out="out").proven


def test_model_replaced_between_parsing_and_digesting_is_not_published(monkeypatch):
    path = models.linear("m.onnx")

    def open_and_replace(source):
        model = open_model(source)
        models.rename(path, "y", "renamed")
        return model

    monkeypatch.setattr(compiler, "open_model", open_and_replace)
    with pytest.raises(trtstudio.BuildError, match="changed during the build"):
        trtstudio.compile(path, out="out", target="rtx")
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize("verbatim", [False, True])
def test_build_ignores_calibration_table_rewrite_that_is_restored(mock_gpu, verbatim):
    Path("table").write_text("TRT-8600-EntropyCalibration2\nx: 3c010a14\n")
    options = {"trt_int8_enable": True, "trt_int8_use_native_calibration_table": True}
    options |= {"trt_int8_calibration_table_name": str(Path("table").absolute())} | CACHE_OPTIONS
    content = b"TRT-8600-EntropyCalibration2\nx: 3f800000\n"
    rewriter = create_rewriter("table", content, last_phase="Loading")
    settings = trtstudio.settings(options=options, verbatim=verbatim, prove=False)
    trtstudio.compile(models.linear("m.onnx"), settings, out="out", progress=rewriter)
    assert {event for event in mock_gpu.read_events() if event.startswith("table")} == {"table 3c010a14"}


def test_int8_conversion_ignores_sample_rewrite_that_is_restored():
    np.savez("sample.npz", **FEED)
    np.savez("other.npz", x=FEED["x"] * 1000)
    path, settings = models.linear("m.onnx"), trtstudio.settings(precision="int8", prove=False)
    rewriter = create_rewriter("sample.npz", Path("other.npz").read_bytes(), "Converting")
    results = [
        trtstudio.compile(path, settings, inputs=["sample.npz"], out=out, progress=progress)
        for out, progress in (("undisturbed", None), ("disturbed", rewriter))
    ]
    np.testing.assert_array_equal(*(trtstudio.session(result.folder).run(None, FEED) for result in results))


def test_plugin_rewrite_that_is_restored_fails_the_build():
    Path("plugin.so").write_bytes(b"first")
    rewriter = create_rewriter("plugin.so", b"other", last_phase="Loading")
    settings = trtstudio.settings(options={"trt_extra_plugin_lib_paths": "plugin.so"}, prove=False)
    with pytest.raises(trtstudio.BuildError, match="changed during the build"):
        trtstudio.compile(models.linear("m.onnx"), settings, out="out", progress=rewriter)
    assert list(Path("out").iterdir()) == []


def test_reuse_copies_nothing(monkeypatch):
    path = models.linear("m.onnx")
    trtstudio.compile(path, out="out")
    monkeypatch.setattr("shutil.copyfile", None)
    assert trtstudio.compile(path, out="out").reused
    assert_same_outputs(trtstudio.session(path, out="out"), path)
