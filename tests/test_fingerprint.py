"""The fingerprint covers the tools and the environment that shape an engine."""

import json

import trtstudio
from tests import models
from tests.models import SCALE


def test_tf32_override_gives_a_new_build_that_session_selects(mock_gpu, monkeypatch):
    default = trtstudio.compile(SCALE["v1"], out="out", prove=False)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    overridden = trtstudio.compile(SCALE["v1"], out="out", prove=False)
    assert overridden.folder != default.folder
    overridden.entry.unlink()
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE")
    assert trtstudio.session("out").get_providers()[0] == "TensorrtExecutionProvider"


def test_converter_version_changes_only_converted_builds(mock_gpu):
    def plan_directory(version, **settings):
        mock_gpu.set_modes(f"ort={version}")
        return trtstudio.plan(path, target="rtx", **settings).recipe.folder

    path = models.linear("m.onnx")
    assert plan_directory("1.30.0", precision="fp16") != plan_directory("1.32.0", precision="fp16")
    assert plan_directory("1.30.0") == plan_directory("1.32.0")


def test_build_revision_gives_a_new_build_and_keeps_the_old_one_current(monkeypatch):
    first = trtstudio.compile(SCALE["v1"], target="rtx", out="out")
    monkeypatch.setattr("trtstudio.build.job.BUILD_REVISION", 2)
    second = trtstudio.compile(SCALE["v1"], target="rtx", out="out")
    assert second.folder != first.folder
    assert json.loads((second.folder / "manifest.json").read_text())["identity"]["toolchain"] == {"revision": "2"}
    assert {file.verdict for file in trtstudio.audit("out")} == {"current"}
