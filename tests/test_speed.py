"""Placement, accuracy, precision and refitting, as far as they go without a GPU."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from tests.models import SCALE, SPLIT
from trtstudio.model.reader import open_model
from trtstudio.model.weights import structure_digest
from trtstudio.worker import cases, convert


def test_placement_names_what_is_left_and_why(cli):
    placed = cli("placement", SPLIT, "--target=tensorrt", "--json").json
    assert placed["engines"] == [2, 2] and placed["runs"] == [[True, 2], [False, 1], [True, 2]]
    assert placed["left"] == [{"operator": "Det", "name": "det", "reason": "is not supported"}]


def test_ranges_are_worked_out_for_tensors_between_engines(cli):
    flags = "--target=tensorrt", "--shape=X=1x2x2:3x2x2:5x2x2", "--json"
    assert cli("placement", models.dynamic_split("m.onnx"), *flags).json["boundary_ranges"] == {"b": "1:3:5"}


HAZARDS = {
    "depends on the data": ("(int64[2, n] y) { y = NonZero (x) }", {}),
    "beyond FP16's range": ("(float[2, 4] y) { y = Add (x, k) }", {"k": np.float32(-1e9)}),
    "1 layer norm spelled out": ("(float[1, 1] y) { p = Pow (x, k) y = ReduceMean (p) }", {"k": np.float32(2)}),
    "zero points other than 0": (
        "(float[2, 4] y) { q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z) }",
        {"s": np.float32(0.1), "z": np.int8(3)},
    ),
    "no plugin library is named": ("(float[2, 4] y) { y = mine.Swish (x) }", {}),
    "no CPU reference": ("(float[2, 4] y) { y = trt.plugins.Swish (x) }", {}),
}


@pytest.mark.parametrize("words", HAZARDS)
def test_each_hazard_is_flagged_and_no_other(cli, words):
    graph, weights = HAZARDS[words]
    path = models.write(
        "m.onnx", f"g (float[2, 4] x) => {graph}", opsets='"": 17, "mine": 1, "trt.plugins": 1', **weights
    )
    (flag,) = cli("placement", path, "--json").json["flags"]
    assert words in flag


def test_check_names_the_first_node_to_overflow(cli):
    graph = "g (float[8] x) => (float[8] y) { a = Relu (x) b = Mul (a, k) c = Mul (b, k) d = Neg (c) y = Div (d, k) }"
    overflow = cli("check", models.write("m.onnx", graph, k=np.float32(1e3)), "--json", status=1).json["overflow"]
    assert (overflow["operator"], overflow["tensor"]) == ("Mul", "c")
    assert cli("check", SCALE["v1"], "--json").json["overflow"] is None


def test_fp16_converts_a_copy_and_halves_the_engine():
    path = models.linear("m.onnx", size=1024)
    before = path.read_bytes()
    full, half = (trtstudio.compile(path, target="rtx", out="out", precision=one) for one in (None, "fp16"))
    sizes = [next(one.folder.glob("*.engine")).stat().st_size for one in (full, half)]
    assert sizes[0] - sizes[1] == pytest.approx(2 * 1024**2, rel=0.2) and path.read_bytes() == before
    assert onnx.load(half.entry).graph.input == onnx.load(path).graph.input


@pytest.mark.parametrize("external", [None, "w.bin"])
def test_int8_needs_samples_and_follows_them(cli, external):
    flags = "compile", models.linear("m/m.onnx", external=external), "--target=rtx", "--precision=int8", "--json"
    assert "--inputs" in cli(*flags, status=2).err
    folders = set()
    for scale in (1, 5):
        np.savez("samples.npz", x=scale * np.ones((2, 64), np.float32))
        folders.add(cli(*flags, "--inputs=samples.npz").json["folder"])
    assert len(folders) == 2 and len(list(Path("m").iterdir())) == 1 + bool(external)


def test_int8_states_the_kernel_shape_that_the_parser_needs():
    cases.save_arrays(Path(), 0, "input", [np.ones((1, 3, 16, 16), np.float32)])
    request = {"converted": "q.onnx", "external": False, "opset": 17}
    request |= {"inputs": ["pixels"], "directory": ".", "sample_count": 1}
    convert.int8(request | {"model": str(models.convnet("net.onnx"))})
    (conv,) = (node for node in onnx.load("q.onnx").graph.node if node.op_type == "Conv")
    assert onnx.helper.get_node_attr_value(conv, "kernel_shape") == [3, 3]


@pytest.mark.parametrize("flags", [[], ["--precision=fp16"], ["--as-blob"]], ids=str)
def test_narrow_inputs_change_the_build_and_not_the_model(cli, flags):
    path = models.lookup("m/m.onnx", external="w.bin")
    before = path.read_bytes()
    wide, narrow = (
        cli("compile", path, "--target=rtx", "--json", *flags, *more).json for more in ([], ["--narrow-inputs"])
    )
    types = [
        [value.type.tensor_type.elem_type for value in onnx.load(one["entry"]).graph.input] for one in (wide, narrow)
    ]
    assert types == [[onnx.TensorProto.INT64], [onnx.TensorProto.INT32]] and path.read_bytes() == before
    assert "Your application must pass ids as int32." in narrow["notes"]
    assert "takes int32" in cli("export", narrow["folder"], "--to=python").out


def test_narrow_inputs_leave_a_32_bit_model_alone(cli):
    assert (
        cli("compile", SCALE["v1"], "--json").json["folder"]
        == (cli("compile", SCALE["v1"], "--narrow-inputs", "--json").json["folder"])
    )
    assert "no narrow_inputs" in cli("plan", SCALE["v1"], "--narrow-inputs", "--verbatim", status=1).out


def test_a_narrowed_model_gives_the_same_answers():
    graph = """g (int64[3] n, double[3] x, bool up, int64[1] unused) => (double[3] y, int64[3] z) {
        real = Cast <to = 11> (n)  y = Mul (real, x)
        z = If (up) <then_branch = a () => (int64[3] p) { p = Add (n, n) },
                     else_branch = b () => (int64[3] q) { q = Neg (n) }> }"""
    path = models.write("m.json", graph)
    feed = {"n": np.arange(3), "x": np.array([0.5, 1.5, -2]), "up": np.array(True), "unused": np.array([7])}
    wide = ort.InferenceSession(path).run(None, feed)
    convert.input_types({"model": str(path), "types": {"n": "int32", "x": "float32", "unused": "int32"}})
    session = ort.InferenceSession(path)
    assert [info.type[7:-1] for info in session.get_inputs()] == ["int32", "float", "bool", "int32"]
    cases.save_arrays(Path(), 0, "input", feed.values())
    np.testing.assert_equal(session.run(None, cases.load_session_feed(session, Path(), 0, list(feed))), wide)
    with pytest.raises(Exception, match="Unexpected input data type"):
        session.run(None, feed)


def test_the_structure_ignores_weights_and_nothing_else():
    def digest(path):
        return structure_digest(open_model(trtstudio.Source.of(path)))

    alike = [models.linear("a.onnx"), models.linear("b.onnx", seed=1), models.linear("c/c.onnx", external="w.bin")]
    assert len(set(map(digest, alike))) == 1
    sliced = "g (float[4, 4] x) => (float[a, b] y) { y = Gather (x, at) }"
    others = [models.write(f"{at}.onnx", sliced, at=np.full(200, at)) for at in range(2)]
    others += [models.linear("d.onnx", size=32), models.rename(models.linear("e.onnx"), "x", "z"), alike[0]]
    assert len(set(map(digest, others))) == 5


def test_what_needs_a_gpu_says_so(cli):
    if cli("doctor", "--json").json["gpus"]:
        pytest.skip("this machine has a GPU")
    for command in ("bench", "tune"):
        assert "Timing needs to run the engine" in cli(command, SCALE["v1"], status=1).err
    assert "needs a GPU driver" in cli("compile", SCALE["v1"], "--refittable", status=2).err
    assert "--refittable first" in cli("refit", SCALE["v2"], status=2).err


@pytest.mark.parametrize("flags", [[], ["--as-blob"]], ids=str)
def test_placement_of_an_optimized_graph_finds_the_external_data(cli, flags):
    graph = "g (float[1, 64] x) => (float[1, 64] y) { t = Transpose (a)  h = MatMul (x, t)  y = MatMul (h, b) }"
    weights = {name: np.full((64, 64), 0.5 + at, np.float32) for at, name in enumerate("ab")}
    placed = cli("placement", models.write("m/g.onnx", graph, external="w.bin", **weights), *flags)
    assert placed.out.startswith("2 of 2 optimized nodes on TensorRT") and "parser" in placed.out


def test_a_mask_does_not_hide_the_overflow_that_matters(cli):
    graph = "g (float[4] x) => (float[4] m, float[4] y) { s = Sign (x)  m = Mul (s, lowest)  y = Add (x, large) }"
    weights = {"lowest": np.array(np.finfo(np.float32).min), "large": np.array(1e5, np.float32)}
    assert cli("check", models.write("g.onnx", graph, **weights), "--json", status=1).json["overflow"]["tensor"] == "y"
