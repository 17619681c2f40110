"""Ranges come from the graph. Every range here is also run on the CPU at its min, opt and max."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trtstudio
from tests import model_kinds, models
from tests.model_kinds import create_weights, int64
from trtstudio.model.reader import open_model
from trtstudio.shapes.profiles import ShapeRange
from trtstudio.shapes.solver import solve_shapes
from trtstudio.validation.input_generation import InputGenerator


def solve(path, **shapes):
    given_ranges = {name: [ShapeRange.parse(text)] for name, text in shapes.items()}
    return solve_shapes(open_model(trtstudio.Source.of(path)), given_ranges, [])


def create_quiet_session(path):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def solve_and_run(path, **shapes):
    solution = solve(path, **shapes)
    assert solution.problems == []
    generator, session = InputGenerator(open_model(trtstudio.Source.of(path)), solution), create_quiet_session(path)
    for bound_index in range(3):
        session.run(None, generator.list_candidates(bound_index, None)[0]())
    return solution


def get_bounds(solution):
    return {item.name: (*item.bounds, item.origin) for item in solution.dimensions}


def write_graph(signature, body, **weights):
    return models.write("m.onnx", f"g ({signature}) => (float[] y) {{ {body} }}", **weights)


def write_audio_encoder():
    body = """a = Conv <strides = [2], pads = [1, 1]> (x, kernel)  b = Transpose <perm = [0, 2, 1]> (a)
        y = Add (b, positions)"""
    return write_graph("float[n, bins, frames] x", body, **create_weights(kernel=(4, 80, 3), positions=(1500, 4)))


def write_patch_encoder():
    body = "a = Conv <strides = [14, 14]> (x, kernel)  b = Reshape (a, flat)  y = Add (b, positions)"
    weights = create_weights(kernel=(2, 3, 14, 14), positions=(37 * 37,))
    return write_graph("float[n, c, h, w] x", body, flat=int64(0, 2, -1), **weights)


def write_flattening_classifier():
    body = "a = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  b = Reshape (a, flat)  y = MatMul (b, head)"
    return write_graph("float[n, 1, h, w] x", body, flat=int64(-1, 196), **create_weights(head=(196, 10)))


def write_position_lookup():
    body = """count = Shape <start = 1> (ids)  length = Squeeze (count)  steps = Range (zero, length, one)
        shifted = Add (steps, two)  a = Gather (positions, shifted)  b = Gather (words, ids)  y = Add (a, b)"""
    constants = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2)}
    return write_graph("int64[n, t] ids", body, **constants, **create_weights(positions=(79, 4), words=(9, 4)))


def write_counted_positions():
    body = """is_padding = Equal (ids, one)  is_token = Not (is_padding)  flags = Cast <to = 7> (is_token)
        counts = CumSum (flags, one)  masked = Mul (counts, flags)  steps = Add (masked, one)
        y = Gather (positions, steps)"""
    return write_graph("int64[n, t] ids", body, one=np.int64(1), **create_weights(positions=(514, 4)))


BATCH = (1, 1, 8, "default")
CASES = {
    "channels and a position table": (
        write_audio_encoder,
        {"n": BATCH, "bins": (80, 80, 80, "model"), "frames": (3000, 3000, 3000, "model")},
    ),
    "patches": (
        write_patch_encoder,
        {"n": BATCH, "c": (3, 3, 3, "model"), "h": (518, 518, 518, "model"), "w": (518, 518, 518, "model")},
    ),
    "flattened features": (
        write_flattening_classifier,
        {"n": BATCH, "h": (28, 28, 28, "model"), "w": (28, 28, 28, "model")},
    ),
    "sliced position table": (
        lambda: model_kinds.write_text_encoder("m.onnx"),
        {"batch": BATCH, "tokens": (1, 48, 48, "model")},
    ),
    "indexed position table": (write_position_lookup, {"n": BATCH, "t": (1, 77, 77, "model")}),
    "counted positions": (write_counted_positions, {"n": BATCH, "t": (1, 128, 512, "model")}),
    "minimum": (
        lambda: model_kinds.write_speech_encoder("m.onnx"),
        {"batch": BATCH, "length": (400, 80_000, 1_440_000, "default")},
    ),
    "multiples": (
        lambda: model_kinds.write_unet("m.onnx"),
        {"batch": BATCH, "channels": (3, 3, 3, "model")}
        | dict.fromkeys(("height", "width"), (32, 640, 1920, "default")),
    ),
    "frames of a fixed length": (
        lambda: write_graph("float[n, t] x", "y = Reshape (x, frames)", frames=int64(0, -1, 441)),
        {"n": BATCH, "t": (441, 79_821, 1_439_865, "default")},
    ),
    "equal sizes of different names": (
        lambda: write_graph("float[a, 4] x, float[b, 4] z", "y = Add (x, z)"),
        {"a": BATCH, "b": (1, 1, 8, "model")},
    ),
    "a size of one beside a free size": (
        lambda: write_graph(
            "float[n, t] x, float[n, k] z", "a = MatMul (z, w)  b = Add (x, z)  y = Add (a, b)", w=np.ones((1, 1), "f")
        ),
        {"n": BATCH, "t": (1, 80_000, 1_440_000, "default"), "k": (1, 1, 1, "model")},
    ),
    "sequence before batch": (
        lambda: write_graph(
            "float[p, q, r] x", "y = RNN <hidden_size = 2> (x, w, u)", **create_weights(w=(1, 2, 5), u=(1, 2, 2))
        ),
        {"p": (1, 128, 3072, "default"), "q": BATCH, "r": (5, 5, 5, "model")},
    ),
    "a slice that is always one wide": (
        lambda: write_graph(
            "float[n, t, 4] x", "first = Slice (x, zero, one, one)  y = Sub (x, first)", zero=int64(0), one=int64(1)
        ),
        {"n": BATCH, "t": (1, 128, 3072, "default")},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_ranges_follow_the_graph(case):
    write_model, expected = CASES[case]
    solution = solve_and_run(write_model())
    assert get_bounds(solution) == expected and solution.is_confirmed


def test_mask_is_past_plus_present_within_the_position_table():
    path = model_kinds.write_decoder("m.onnx")
    bounds = get_bounds(solve_and_run(path))
    assert [bounds[name][0] for name in ("tokens", "past", "total")] == [1, 0, 1]
    assert [bounds[name][2] for name in ("tokens", "past", "total")] == [32, 32, 64]
    assert solve_and_run(path, ids="1x1:1x1:2x4").ranges["mask"].max == (2, 64)
    assert solve_and_run(path, mask="1x2:1x10:2x20").ranges["mask"].max == (2, 20)


def test_dimensions_without_names_are_related_by_the_graph():
    body = """batch = Shape <end = 1> (new)  flat = Concat <axis = 0> (batch, rest)  weights = Reshape (mask, flat)
        keys = Concat <axis = 2> (old_keys, new)  values = Concat <axis = 2> (old_values, new)
        product = Mul (keys, values)  y = Mul (product, weights)"""
    signature = "float[?, 1, ?, 2] new, float[?, 1, ?, 2] old_keys, float[?, 1, ?, 2] old_values, float[?, ?] mask"
    ranges = solve_and_run(write_graph(signature, body, rest=int64(1, -1, 1))).ranges
    assert ranges["old_keys"] == ranges["old_values"] == ShapeRange.parse("1x1x0x2:1x1x64x2:8x1x1024x2")
    assert ranges["mask"] == ShapeRange.parse("1x1:1x192:8x4096")


def test_mask_that_is_sliced_to_length_follows_past_plus_present():
    body = """keys = Concat <axis = 2> (cache, new)  length = Shape <start = 2, end = 3> (keys)
        visible = Slice (mask, zero, length, two)  y = Add (keys, visible)"""
    signature = "float[n, 1, s, 1] new, float[n, 1, p, 1] cache, float[n, 1, total, 1] mask"
    ranges = solve_and_run(write_graph(signature, body, zero=int64(0), two=int64(2))).ranges
    assert ranges["mask"].max[2] == ranges["new"].max[2] + ranges["cache"].max[2] > 1024


def test_given_range_is_shared_by_dimensions_of_the_same_name():
    ranges = solve_and_run(models.ADD_DYNAMIC, Y="1x1x2:1x3x4:1x5x6").ranges
    assert set(map(str, ranges.values())) == {"1x1x2:1x3x4:1x5x6"}


def test_batch_shrinks_before_an_image_side_does():
    path = write_graph("float[n, 3, h, w] x", "y = Conv (x, kernel)", **create_weights(kernel=(32, 3, 1, 1)))
    assert solve(path).ranges["x"].max == (2, 3, 1920, 1920)


def test_constraints_are_found_in_functions_branches_and_external_constants():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[1, 1, t] x) => (float[] y) {
            flag = Constant <value = bool {1}> ()
            y = If (flag) <then_branch = a () => (float[] p) { p = local.Frame (x, frames) },
                           else_branch = b () => (float[] q) { q = Identity (x) }> }
        <domain: "local", opset_import: ["" : 17]> Frame (data, shape) => (out) { out = Reshape (data, shape) }""")
    for frame_length in (7, 9):
        model.graph.ClearField("initializer")
        model.graph.initializer.append(onnx.numpy_helper.from_array(int64(1, -1, frame_length), "frames"))
        directory = Path(str(frame_length))
        directory.mkdir()
        onnx.save(model, directory / "m.onnx", save_as_external_data=True, size_threshold=0, location="w.bin")
        assert trtstudio.plan(directory / "m.onnx").dimensions[0].bounds[0] == frame_length


@pytest.mark.parametrize(
    ("write_model", "flag", "phrases"),
    [
        (write_audio_encoder, "x=1x64x3000", ["'bins'", "is 64", "Conv 'a'", "only 80"]),
        (write_audio_encoder, "x=1x80x1000", ["'frames'", "Add 'y'", "2999 to 3000"]),
        (write_position_lookup, "ids=1x1:1x8:1x100", ["max shapes", "'t'", "Gather 'a'", "1 to 77"]),
        (lambda: model_kinds.write_speech_encoder("m.onnx"), "wave=1x300:1x500:1x900", ["'length'", "400 or more"]),
        (
            lambda: model_kinds.write_unet("m.onnx"),
            "image=1x3x32x32:1x3x64x100:1x3x128x128",
            ["opt shapes", "'width'", "is 100", "Concat 'joined'", "multiples of 8"],
        ),
        (lambda: models.linear("m.onnx"), "x=1x64:1x64:2000000000x64", ["needs 512 GB of memory", "Lower the max"]),
    ],
)
@pytest.mark.parametrize("target", ["rtx", "tensorrt"])
def test_range_that_cannot_run_is_refused_before_the_build(cli, mock_gpu, target, write_model, flag, phrases):
    error = cli("compile", write_model(), f"--shape={flag}", f"--target={target}", "--out=out", status=2).err
    assert [phrase for phrase in phrases if phrase not in error] == [], error
    assert not Path("out").exists()


def test_mask_that_is_not_past_plus_present_is_refused(cli):
    flags = "--shape=ids=1x4", "--shape=cache=1x1x10x16", "--shape=mask=1x10"
    error = cli("compile", model_kinds.write_decoder("m.onnx"), *flags, status=2).err
    assert "dimension 'total' (axis 1 of input 'mask') is 10" in error and "only 14" in error


def test_range_beyond_the_gpu_or_the_host_is_refused(cli, mock_gpu, monkeypatch):
    arguments = "compile", models.linear("m.onnx"), "--out=out"
    assert "the GPU has 8.6 GB" in cli(*arguments, "--shape=x=40000000x64", status=2).err
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**9}))
    assert "this machine has 1.0 GB" in cli(*arguments, "--shape=x=10000000x64", status=2).err
    assert "built" not in mock_gpu.read_events()


@pytest.mark.parametrize("target", ["rtx", "tensorrt"])
def test_range_through_an_operator_with_no_rule_is_confirmed_on_the_cpu(cli, mock_gpu, target):
    path = write_graph("float[2, t, 3] x", "y = GatherND (x, indices)", indices=np.array([[1, 5]]))
    error = cli("compile", path, "--shape=x=2x2x3:2x8x3:2x9x3", f"--target={target}", status=1).err
    assert "fails on the CPU with the smallest shapes (x 2x2x3)" in error and "GatherND" in error
    assert "Starting TensorRT" not in error


SHAPE_INPUTS = {
    "slice": ("float[1, t, 8] x, int64[1] end", "y = Slice (x, zero, end, one)", "end=1:4:8"),
    "reshape": ("float[n] x, int64[2] size", "y = Reshape (x, size)", "size=1x2:2x2:4x4"),
    "top_k": ("float[2, 50] x, int64[1] k", "y, indices = TopK (x, k)", "k=1:5:10"),
    "range": ("int64 count", "steps = Range (start, count, step)  y = Cast <to = 1> (steps)", "count=1:4:8"),
    "expand": ("float[1] x, int64[2] size", "y = Expand (x, size)", "size=1x1:2x2:4x4"),
    "computed": (
        "float[1, 64] x, int32[1] n",
        "m = Cast <to = 7> (n)  e = Add (m, one)  y = Slice (x, m, e, one)",
        "n=0:4:8",
    ),
}


def write_shape_input_model(case):
    constants = {"zero": int64(0), "one": int64(1), "start": np.int64(0), "step": np.int64(1)}
    signature, body, _ = SHAPE_INPUTS[case]
    return write_graph(signature, body, **{name: value for name, value in constants.items() if name in body})


@pytest.mark.parametrize("case", SHAPE_INPUTS)
@pytest.mark.parametrize("target", ["rtx", "tensorrt"])
def test_shape_input_takes_a_range_of_values(cli, fast_mock_gpu, case, target):
    flag = SHAPE_INPUTS[case][2]
    result = cli("compile", write_shape_input_model(case), f"--shape={flag}", f"--target={target}", "--json").json
    name, _, text = flag.partition("=")
    assert result["shapes"][name] == [text] and result["proven"] == (target == "tensorrt")


@pytest.mark.parametrize("version", ["1.17.1", "1.32.0"])
def test_failed_validation_names_the_shape_input_on_onnx_runtime_1_17(cli, mock_gpu, version):
    mock_gpu.set_modes(f"ort={version}", "scaled=2")
    error = cli("compile", write_shape_input_model("slice"), "--target=tensorrt", status=1).err
    assert ("values of end decide a shape" in " ".join(error.split())) == (version == "1.17.1")


@pytest.mark.parametrize(("case", "name", "expected"), [("slice", "end", "1:64:3072"), ("top_k", "k", "1:25:50")])
def test_shape_input_that_indexes_a_dimension_needs_no_flag(cli, case, name, expected):
    assert cli("compile", write_shape_input_model(case), "--target=rtx", "--json").json["shapes"][name] == [expected]


def test_unbounded_shape_input_takes_its_range_from_samples(cli):
    path = write_shape_input_model("expand")
    assert "'size' holds a shape" in cli("compile", path, status=2).err
    for index, size in enumerate(([2, 5], [3, 4])):
        np.savez(f"{index}.npz", x=np.ones(1), size=size)
    result = cli("compile", path, "--inputs=0.npz", "--inputs=1.npz", "--target=rtx", "--json").json
    assert result["shapes"] == {"size": ["2x4:2x5:3x5"]}


def test_plan_shows_each_origin(cli):
    np.savez("wide.npz", image=np.zeros((1, 3, 8, 2400), np.float32), other=np.zeros(3))
    graph = """g (float[n, c, h, w] image, float[k] other) => (float[] y, float[] z) {
        y = Conv (image, kernel)  z = Neg (other) }"""
    arguments = "plan", models.write("m.onnx", graph, **create_weights(kernel=(1, 3, 3, 3))), "--inputs=wide.npz"
    dimensions = cli(*arguments, "--shape=other=1:2:3", "--json").json["dimensions"]
    assert [(item["name"], item["min"], item["max"], item["origin"]) for item in dimensions] == [
        ("n", 1, 8, "default"),
        ("c", 3, 3, "model"),
        ("h", 8, 1920, "sample"),
        ("w", 32, 2400, "sample"),
        ("k", 1, 3, "user"),
    ]
    assert "model    fixed by Conv 'y'" in cli(*arguments).out


@pytest.mark.parametrize("kind", ["classifier", "text_encoder", "decoder", "speech_encoder", "unet"])
def test_each_kind_builds_for_rtx_with_no_flags(cli, kind):
    result = cli("compile", getattr(model_kinds, f"write_{kind}")("m.onnx"), "--target=rtx", "--json").json
    assert result["shapes"] and any(path.endswith(".engine") for path in result["files"])


def test_unchanged_model_is_not_traced_again(cli, monkeypatch):
    first = cli("compile", model_kinds.write_unet("m.onnx"), "--target=rtx", "--json").json
    monkeypatch.setattr("trtstudio.shapes.solver.solve_shapes", None)
    assert cli("compile", "m.onnx", "--target=rtx", "--json").json == first | {"reused": True}


@pytest.mark.parametrize(
    ("version", "flags", "expected"), [("1.17.1", [], 8 * 2**30), ("1.17.1", ["-otrt_max_workspace_size=1G"], 2**30)]
)
def test_old_runtime_gets_the_whole_gpu_as_workspace(cli, mock_gpu, version, flags, expected):
    mock_gpu.set_modes(f"ort={version}")
    cli("compile", models.linear("m.onnx"), *flags)
    assert f'"trt_max_workspace_size": {expected}' in next(e for e in mock_gpu.read_events() if e.startswith("options"))


LAYERS = st.one_of(
    st.builds(
        "Conv <strides = [{}], pads = [{}, {}], dilations = [{}]> (INPUT, kernel)".format,
        st.integers(1, 3),
        st.integers(0, 2),
        st.integers(0, 2),
        st.integers(1, 2),
    ),
    st.builds("ConvTranspose <strides = [{}]> (INPUT, kernel)".format, st.integers(1, 3)),
    st.builds("Slice (INPUT, {}, {}, two)".format, *[st.sampled_from(["zero", "two", "minus", "large"])] * 2),
    st.sampled_from(
        [
            "AveragePool <kernel_shape = [1], strides = [2]> (INPUT)",
            "Resize (INPUT, , scales)",
            'Pad <mode = "reflect"> (INPUT, pads)',
            "Concat <axis = 2> (INPUT, x)",
            "Add (INPUT, x)",
            "Concat <axis = 0> (INPUT, x)",
        ]
    ),
)


@given(layers=st.lists(LAYERS, min_size=1, max_size=4), length=st.integers(1, 24))
def test_solver_refuses_no_range_that_runs_and_accepts_none_that_fails(layers, length):
    names = ["x", *(f"t{index}" for index in range(len(layers)))]
    body = " ".join(
        f"{names[index + 1]} = {layer.replace('INPUT', names[index])}" for index, layer in enumerate(layers)
    )
    constants = {"zero": int64(0), "two": int64(2), "minus": int64(-3), "large": int64(2**40)}
    constants |= {"scales": np.float32([1, 1, 1.5]), "pads": int64(0, 0, 2, 0, 0, 3), "kernel": np.ones((1, 1, 3), "f")}
    path = write_graph("float[1, 1, t] x", f"{body} y = Identity ({names[-1]})", **constants)
    try:
        session = create_quiet_session(path)
    except Exception:
        return
    try:
        (output,) = session.run(None, {"x": np.ones((1, 1, length), np.float32)})
    except Exception:
        assert solve(path, x=f"1x1x{length}").problems
    else:
        # The CPU provider lets some layers run on an empty tensor, and TensorRT does not.
        if "Slice" not in body and output.size:
            assert not solve(path, x=f"1x1x{length}").problems
