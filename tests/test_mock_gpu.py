"""The code that loads and runs engines, under the mock runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from tests.models import SCALE

pytestmark = pytest.mark.usefixtures("mock_gpu")
ONE_TO_SIX = np.arange(1, 7, dtype=np.float32).reshape(1, 3, 2)


def run_session(session, **feed):
    return session.run(None, feed)[0]


@pytest.mark.parametrize("is_blob", [False, True])
def test_session_builds_once_and_serves_each_models_own_engine(mock_gpu, is_blob):
    for version, factor in (("v1", 2), ("v2", 5), ("v1", 2)):
        session = trtstudio.session(SCALE[version].read_bytes() if is_blob else SCALE[version], out="out")
        np.testing.assert_array_equal(run_session(session, X=ONE_TO_SIX), ONE_TO_SIX * factor)
    assert mock_gpu.read_events().count("built") == 2


def test_session_opens_a_moved_build_directory():
    assert trtstudio.compile(SCALE["v2"], out="out").proven
    session = trtstudio.session(Path("out").rename("shipped"))
    np.testing.assert_array_equal(run_session(session, X=ONE_TO_SIX), ONE_TO_SIX * 5)


def test_partitioned_model_is_published_with_its_engine_cache():
    result = trtstudio.compile(models.dynamic_split("split.onnx"), out="out")
    assert result.proven and json.loads((result.folder / "manifest.json").read_text())["layout"] == "model-and-cache"
    assert "2 TensorRT engines and 1 Det on the CPU" in result.notes[0]


def test_verbatim_build_replaces_the_old_engine(cli, trashed):
    flags = "--verbatim", "-otrt_engine_cache_enable=true", "-otrt_engine_cache_path=cache", "--json"
    first, second = (cli("compile", SCALE[version], *flags).json for version in ("v1", "v2"))
    assert first["files"] == second["files"] and second["proven"] and trashed() == [Path(first["files"][0]).name]
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
    session = ort.InferenceSession(str(SCALE["v2"]), providers=[("TensorrtExecutionProvider", options)])
    np.testing.assert_array_equal(run_session(session, X=ONE_TO_SIX), ONE_TO_SIX * 5)


def test_refit_gives_the_engine_the_new_weights(cli, mock_gpu):
    old_path, new_path = (models.linear(f"v{seed}/m.onnx", seed=seed) for seed in range(2))
    cli("compile", old_path, "--refittable", "--out=out")
    result = cli("refit", new_path, "--out=out", "--json").json
    events, x = mock_gpu.read_events(), np.ones((2, 64), np.float32)
    assert result["proven"] and (events.count("built"), events.count("refitted")) == (1, 1)
    expected = run_session(ort.InferenceSession(new_path), x=x)
    np.testing.assert_allclose(run_session(trtstudio.session(result["folder"]), x=x), expected, rtol=1e-4, atol=1e-4)


def test_tune_saves_a_preset_that_reuses_the_winning_build(cli):
    flags = models.convnet("net.onnx"), "--out=out", "--json"
    tuned = cli("tune", *flags, "--shape=pixels=1x3x16x16").json
    assert tuned["is_complete"] and [trial["change"] for trial in tuned["trials"][:2]] == ["start", "FP16"]
    assert not any(trial["problem"] for trial in tuned["trials"])
    result = cli("compile", *flags, "--preset", tuned["preset"]).json
    assert result["reused"] and result["folder"] == tuned["folder"]
