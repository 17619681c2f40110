"""A build without a whole engine fails, and each failure has the remedy for its cause."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import trtstudio
from tests import models
from tests.models import SCALE, SPLIT
from trtstudio.build import direct
from trtstudio.build.compiler import prepare
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor

CACHE = "-otrt_engine_cache_enable=true"
EMBEDDED_CONTEXT = "-otrt_dump_ep_context_model=true", "-otrt_ep_context_embed_mode=1"


@pytest.mark.parametrize("byte_count", [0, 40])
@pytest.mark.parametrize(
    "flags",
    [[], ["--embed"], ["--refittable"], ["--verbatim", CACHE], ["--verbatim", *EMBEDDED_CONTEXT]],
    ids=["provider", "embedded", "refittable", "verbatim", "verbatim-embedded"],
)
def test_incomplete_engine_is_not_published(cli, mock_gpu, flags, byte_count):
    mock_gpu.set_modes(f"truncated={byte_count}")
    run = cli("compile", models.ADD_STATIC, "--out=out", "--no-proof", *flags, status=1)
    assert "incomplete engine" in run.err and list(Path("out").iterdir()) == []


@pytest.mark.parametrize("byte_count", [0, 2, 100])
@pytest.mark.parametrize("embed", [False, True])
def test_incomplete_rtx_engine_is_not_published(monkeypatch, byte_count, embed):
    def build_and_truncate(python, task, request, *args, run_worker=direct.run_worker):
        run_worker(python, task, request, *args)
        engine_path = Path(request["engine"])
        engine_path.write_bytes(engine_path.read_bytes()[:byte_count])

    monkeypatch.setattr(direct, "run_worker", build_and_truncate)
    with pytest.raises(trtstudio.BuildError, match="incomplete engine"):
        trtstudio.compile(SCALE["v1"], target="rtx", embed=embed, out="out")
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize(
    ("model", "flags", "status"),
    [(models.ADD_STATIC, [], 2), (SPLIT, EMBEDDED_CONTEXT, 1)],
    ids=["no-cache", "partitioned-context"],
)
def test_verbatim_build_without_engine_fails(cli, mock_gpu, model, flags, status):
    assert "trt_engine_cache_enable" in cli("compile", model, "--verbatim", *flags, status=status).err
    assert list(Path().iterdir()) == []


def test_stripped_rtx_build_is_refused_before_building(cli):
    option = "nv_weight_stripped_engine_enable_experimental"
    run = cli("compile", SCALE["v1"], f"-o{option}=true", "--out=out", status=2)
    assert option in run.err and not Path("out").exists()


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[4] x) => (float[4] y) { y = custom.ZeroPad (x) }",
        "g (float[4] x) => (int64[1, n] y) { y = NonZero (x) }",
    ],
    ids=["ZeroPad", "NonZero"],
)
def test_unsupported_operator_is_not_told_to_quantize(graph):
    with pytest.raises(trtstudio.BuildError, match="cannot take") as caught:
        trtstudio.compile(models.write("m.onnx", graph, opsets='"" : 17, "custom" : 1'), target="rtx")
    assert "Replace that" in caught.value.remedy


def test_nonzero_zero_point_is_told_to_quantize():
    graph = "g (float[4] x) => (float[4] y) { q = QuantizeLinear (x, s, z)  y = DequantizeLinear (q, s, z) }"
    with pytest.raises(trtstudio.BuildError, match="symmetrically"):
        trtstudio.compile(models.write("m.onnx", graph, s=np.float32(0.1), z=np.int8(3)), target="rtx")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a sparse file")
def test_embedding_over_2_gib_is_refused_before_building():
    def prepare_job(**settings):
        return prepare(Job.of(trtstudio.Source.of(path), trtstudio.settings(target="rtx", **settings)), Monitor())[0]

    path = models.write("m.onnx", "g (float[1, 24576] x) => (float[1, 24576] y) { y = MatMul (x, w) }")
    model = onnx.load(path)
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[24576, 24576])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    path.write_bytes(model.SerializeToString())
    with Path("w.bin").open("wb") as file:
        file.truncate(24576**2 * 4)
    with pytest.raises(trtstudio.InputError, match=r"2\.4 GB of weights.*Do not embed"):
        prepare_job(embed=True)
    assert prepare_job(embed=True, precision="fp16").settings.embeds
