"""Validation fails wrong engines and passes right ones, with no flags."""

import json
from pathlib import Path

import numpy as np
import pytest

import trtstudio
from tests import model_kinds, models
from tests.model_kinds import create_weights, int64
from trtstudio.validation.comparison import compare_output
from trtstudio.validation.tolerances import TOLERANCES

# Each kind's writer, ranges small enough for a quick test, and a channel of its first output.
KINDS = {
    "classifier": (model_kinds.write_classifier, {}, "1:7"),
    "detector": (model_kinds.write_detector, {}, "1:5"),
    "text": (model_kinds.write_text_encoder, {}, "2:3"),
    "decoder": (model_kinds.write_decoder, {}, "2:3"),
    "speech": (model_kinds.write_speech_encoder, {"wave": "1x400:1x4000:4x16000"}, "2:3"),
    "segmenter": (model_kinds.write_unet, {"image": "1x3x8x8:1x3x32x32:4x3x64x64"}, "1:1"),
}
MUTATIONS = ["zeroed-channel={channel}", "swapped-outputs", "dropped-layer", "wrong-last-row", "retrained={change}"]
PRECISIONS = pytest.mark.parametrize(("precision", "change"), [(None, 0.01), ("fp16", 0.05)], ids=["fp32", "fp16"])


def compile_kind(kind, **keywords):
    write_model, shapes, _ = KINDS[kind]
    return trtstudio.compile(write_model("m.onnx"), out="out", shapes=shapes, **keywords)


@PRECISIONS
@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_mutated_engine_fails(fast_mock_gpu, kind, mutation, precision, change):
    fast_mock_gpu.set_modes("rounding", mutation.format(channel=KINDS[kind][2], change=change))
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        compile_kind(kind, precision=precision)
    assert list(Path("out").iterdir()) == []


@PRECISIONS
@pytest.mark.parametrize("kind", KINDS)
def test_engine_with_rounding_errors_is_proven(fast_mock_gpu, kind, precision, change):
    fast_mock_gpu.set_modes("rounding")
    proof = compile_kind(kind, precision=precision).proof
    assert proof.status == "proven" and 0 < proof.worst_error <= proof.tolerance


@pytest.mark.parametrize("kind", ["classifier", "text", "speech"])
def test_wrong_last_row_fails_on_a_sample_of_one_row(fast_mock_gpu, kind):
    generator = np.random.default_rng(0)
    shapes = {"classifier": (1, 3, 16, 16), "speech": (1, 4000)}
    np.save("x.npy", generator.normal(size=shapes[kind]) if kind in shapes else generator.integers(0, 100, (1, 12)))
    fast_mock_gpu.set_modes("wrong-last-row")
    with pytest.raises(trtstudio.BuildError, match="largest shapes"):
        compile_kind(kind, inputs=["x.npy"])


def test_zero_scores_fail_beside_large_boxes_under_any_tolerance_below_one(mock_gpu):
    mock_gpu.set_modes("zeroed-channel=1:4")
    with pytest.raises(trtstudio.BuildError, match="'detections' has a relative RMS error at index 4 of axis 1"):
        compile_kind("detector", tolerance=0.3)


def test_one_outlier_passes_unless_the_tolerance_is_explicit(fast_mock_gpu):
    fast_mock_gpu.set_modes("outlier=0.1")
    model = models.write("m.onnx", "g (float[4, 50, 64] x) => (float[4, 50, 64] y) { y = Tanh (x) }")
    assert trtstudio.compile(model, out="out").proof.worst_error == pytest.approx(0.1, rel=0.01)
    with pytest.raises(trtstudio.BuildError, match=r"by 0\.1, over the tolerance of 0\.05"):
        trtstudio.compile(model, out="out", tolerance=0.05)
    assert trtstudio.compile(model, out="out").proven
    fast_mock_gpu.set_modes("outlier=3")
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        trtstudio.compile(model, out="other")


def test_explicit_tolerance_accepts_an_error_that_the_default_rejects(fast_mock_gpu):
    fast_mock_gpu.set_modes("scaled=1.03")
    assert compile_kind("classifier", tolerance=0.05).proven
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        compile_kind("classifier")


def test_model_that_amplifies_rounding_is_judged_by_its_noise_floor(mock_gpu):
    graph = "g (float[8, 64] x) => (float[8, 64] y) { a = MatMul (x, first)  b = MatMul (x, second)  y = Sub (a, b) }"
    first, offset = create_weights(first=(64, 64), offset=(64, 64)).values()
    model = models.write("m.onnx", graph, first=first, second=first + offset / 100)
    mock_gpu.set_modes("rounding")
    proof = trtstudio.compile(model, out="out").proof
    assert proof.status == "proven" and proof.worst_error > 0.02
    mock_gpu.set_modes("rounding", "zeroed-channel=0:7")
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        trtstudio.compile(model, out="other")


def test_output_that_rounding_dominates_is_not_proven_and_can_still_fail(fast_mock_gpu):
    graph = "g (float[8, 64] x) => (float[8, 64] y) { a = MatMul (x, first)  b = MatMul (x, second)  y = Sub (a, b) }"
    first, offset = create_weights(first=(64, 64), offset=(64, 64)).values()
    model = models.write("m.onnx", graph, first=first, second=first + offset / 500)
    fast_mock_gpu.set_modes("rounding")
    assert "too sensitive to rounding" in trtstudio.compile(model, out="out").proof.reason
    fast_mock_gpu.set_modes("scaled=0")
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        trtstudio.compile(model, out="other")


def write_noisy_model():
    graph = "g (float[4, 64] x) => (float[4, 64] y, float[4, 64] noise) { y = Tanh (x)  noise = RandomNormalLike (x) }"
    return models.write("m.onnx", graph)


def test_random_output_is_reported_as_not_compared(fast_mock_gpu):
    fast_mock_gpu.set_modes("reseeded")
    proof = trtstudio.compile(write_noisy_model(), out="out").proof
    assert proof.status == "ran" and proof.cases[0].errors == {"y": 0}
    assert (
        proof.reason
        == "Output 'noise' was not compared: it depends on random values. The other outputs match the CPU's."
    )


def test_random_output_does_not_excuse_a_wrong_one(fast_mock_gpu):
    fast_mock_gpu.set_modes("reseeded", "scaled=2")
    with pytest.raises(trtstudio.BuildError, match="output 'y'"):
        trtstudio.compile(write_noisy_model(), out="out")


def write_suppression(score_threshold):
    graph = """g (float[1, 40, 4] boxes, float[1, 1, 40] scores) => (int64[n, 3] kept) {
        kept = NonMaxSuppression (boxes, scores, count, overlap, threshold) }"""
    constants = {"overlap": np.float32([0.5]), "threshold": np.float32([score_threshold])}
    return models.write("m.onnx", graph, count=int64(20), **constants)


def test_suppression_in_another_order_is_proven_and_other_boxes_fail(fast_mock_gpu):
    fast_mock_gpu.set_modes("reversed=0")
    assert trtstudio.compile(write_suppression(0), out="out").proven
    fast_mock_gpu.set_modes("zeroed-channel=1:2")
    with pytest.raises(trtstudio.BuildError, match="output 'kept'"):
        trtstudio.compile(write_suppression(0), out="other")


def test_empty_detections_prove_nothing(fast_mock_gpu):
    proof = trtstudio.compile(write_suppression(100), out="out").proof
    assert proof.status == "ran" and "empty on seeded inputs" in proof.reason


@pytest.mark.parametrize(("activation", "status"), [("Relu", "passed"), ("Identity", "failed")])
def test_top_indices_may_differ_only_among_ties(fast_mock_gpu, activation, status):
    graph = f"""g (float[4, 30] x) => (int64[4, 30] indices) {{
        shifted = Sub (x, offset)  scores = {activation} (shifted)  values, indices = TopK (scores, k) }}"""
    np.save("x.npy", np.random.default_rng(0).permutation(120).reshape(4, 30) * 1.0)
    model = models.write("m.onnx", graph, k=int64(30), offset=np.float32(200 if status == "passed" else 0))
    fast_mock_gpu.set_modes("reversed=1")
    if status == "passed":
        assert trtstudio.compile(model, out="out", inputs=["x.npy"]).proof.status in ("proven", "ran")
    else:
        with pytest.raises(trtstudio.BuildError, match="output 'indices'"):
            trtstudio.compile(model, out="out", inputs=["x.npy"])


@pytest.mark.parametrize("mask_value", [-1e9, np.finfo(np.float32).min, -np.inf])
def test_masked_logits_hide_nothing(mask_value):
    expected = np.random.default_rng(0).normal(size=(8, 40)).astype(np.float32)
    expected[:, 30:] = mask_value
    actual = np.maximum(expected, -65504)
    assert compare_output(actual, expected, TOLERANCES["fp16"]).outcome == "passed"
    actual[:, :30] *= 2
    assert compare_output(actual, expected, TOLERANCES["fp16"]).outcome == "failed"


@pytest.fixture
def failed_build(cli, mock_gpu):
    """A proven build that then fails a check on large inputs."""
    mock_gpu.set_modes("wrong-when-large")
    np.savez("large.npz", x=np.full((2, 64), 500.0))
    result = cli("compile", models.linear("m.onnx"), "--out=out", "--json").json
    assert result["proven"]
    assert cli("check", "m.onnx", "--out=out", "--inputs=large.npz", "--json", status=1).json["passed"] is False
    return Path(result["folder"])


def test_failed_check_is_recorded_for_every_command(cli, failed_build):
    assert json.loads((failed_build / "manifest.json").read_text())["proof"]["status"] == "failed"
    for command in (["compile", "m.onnx", "--out=out"], ["export", failed_build, "--to=cpp"]):
        assert "failed its check" in cli(*command, status=1).err
    assert {file["verdict"] for file in cli("audit", "out", "--json", status=1).json["files"]} == {"damaged"}
    for model, keywords in (("m.onnx", {"out": "out"}), ("m.onnx", {"out": "out", "prove": False}), ("out", {})):
        with pytest.raises(trtstudio.BuildError, match="failed its check"):
            trtstudio.session(model, **keywords)


def test_only_a_check_with_the_failing_sample_clears_the_failure(cli, mock_gpu, failed_build):
    mock_gpu.set_modes()
    assert "other samples" in cli("check", "m.onnx", "--out=out", "--json", status=1).json["summary"]
    assert cli("check", "m.onnx", "--out=out", "--inputs=large.npz", "--json").json["passed"]
    assert cli("compile", "m.onnx", "--out=out", "--json").json["reused"]


def test_check_of_a_new_build_records_its_failure(cli, fast_mock_gpu):
    fast_mock_gpu.set_modes("scaled=2")
    cli("check", models.linear("m.onnx"), "--out=out", status=1)
    fast_mock_gpu.set_modes()
    assert "failed its check" in cli("compile", "m.onnx", "--out=out", status=1).err


def test_build_proven_by_earlier_rules_is_validated_again(fast_mock_gpu):
    path = compile_kind("detector").folder / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["proof"]["revision"]
    path.write_text(json.dumps(manifest))
    fast_mock_gpu.set_modes("zeroed-channel=1:4")
    with pytest.raises(trtstudio.BuildError, match="failed its proof"):
        compile_kind("detector")


OVERFLOWS = {
    "a = Mul (x, k)  y = Div (a, k)": 1,
    "a = Abs (x)  b = Mul (a, k)  y = Neg (b)": 1,
    "a = Abs (x)  b = Mul (a, k)  c = Add (x, b)  y = Softmax (c)": 0,
}


@pytest.mark.parametrize("body", OVERFLOWS)
def test_check_exits_1_for_an_overflow_outside_a_mask(cli, body):
    model = models.write("m.onnx", f"g (float[4, 8] x) => (float[4, 8] y) {{ {body} }}", k=np.float32(-1e9))
    overflow = cli("check", model, "--target=rtx", "--json", status=OVERFLOWS[body]).json["overflow"]
    assert overflow["is_mask"] == (not OVERFLOWS[body])


def test_overflow_is_recorded_with_an_fp16_build_that_cannot_run_here(cli):
    graph = "g (float[4, 8] x) => (float[4, 8] y) { a = Mul (x, k)  b = Mul (a, k)  y = Sin (b) }"
    arguments = models.write("m.onnx", graph, k=np.float32(1e3)), "--target=rtx", "--out=out"
    for flags, status in (([], 0), (["--precision=fp16"], 1)):
        cli("compile", *arguments, *flags)
        cli("check", *arguments, *flags, status=1)
        cli("compile", *arguments, *flags, status=status)
