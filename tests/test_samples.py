import os
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import trtstudio
from tests import model_kinds, models

ROWS = np.random.default_rng(0).normal(size=(20, 64)).astype(np.float32)


def save_tensor(path, array, name=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(onnx.numpy_helper.from_array(array, name).SerializeToString())


def save_directory():
    Path("samples").mkdir()
    np.save("samples/a.npy", ROWS[:3])
    np.savez("samples/b.npz", x=ROWS, label=np.array(["cat"]))
    for name in ("README.txt", "._a.npy"):
        Path("samples", name).write_text("not a sample")


def save_test_data():
    for index, count in enumerate((2, 20)):
        save_tensor(f"data/test_data_set_{index}/input_0.pb", ROWS[:count], "x" * index)
        save_tensor(f"data/test_data_set_{index}/output_0.pb", ROWS[:1], "y")


FORMATS = {
    "x.npz": lambda: np.savez("x.npz", x=ROWS),
    "compressed.npz": lambda: np.savez_compressed("compressed.npz", x=np.asfortranarray(ROWS).astype(">f8")),
    "unnamed.npz": lambda: np.savez("unnamed.npz", ROWS),
    "x.npy": lambda: np.save("x.npy", ROWS),
    "input_0.pb": lambda: save_tensor("input_0.pb", ROWS),
    "samples": save_directory,
    "data": save_test_data,
    "data/test_data_set_1": save_test_data,
}


@pytest.mark.parametrize("path", FORMATS)
def test_each_format_widens_the_range_and_is_validated(fast_mock_gpu, path):
    FORMATS[path]()
    result = trtstudio.compile(models.linear("m.onnx"), out="out", inputs=[path])
    assert result.proven and result.shapes == {"x": ["1x64:1x64:20x64"]}
    assert result.proof.cases[-1].shapes == {"x": [20, 64]} and len(result.proof.cases) > 2


def test_directory_with_a_file_for_each_input_is_one_sample(fast_mock_gpu):
    Path("step").mkdir()
    arrays = {"ids": np.ones((1, 60), int), "cache": np.zeros((1, 1, 0, 16)), "mask": np.ones((1, 60))}
    for name, array in arrays.items():
        np.save(f"step/{name}.npy", array)
    result = trtstudio.compile(model_kinds.write_decoder("m.onnx"), out="out", inputs=["step"])
    assert result.proven and result.proof.cases[-1].name == "step"
    assert result.shapes["ids"][0].endswith("x60") and result.shapes["mask"][0].endswith("x64")


def save_inflating_archive():
    with zipfile.ZipFile("bad.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**23, 64)})


def save_with(value):
    array = ROWS.astype(np.float64)
    array[3, 5] = value
    np.savez("bad.npz", x=array)


def save_truncated():
    np.savez("bad.npz", x=ROWS)
    Path("bad.npz").write_bytes(Path("bad.npz").read_bytes()[:3000])


BAD_SAMPLES = {
    "no array named 'x'; it has 'pixels'": lambda: np.savez("bad.npz", pixels=ROWS),
    "of rank 1, and the model takes rank 2": lambda: np.savez("bad.npz", x=ROWS[0]),
    "is 20x63, and the model takes batch × 64": lambda: np.savez("bad.npz", x=ROWS[:, 1:]),
    "zero rows": lambda: np.savez("bad.npz", x=ROWS[:0]),
    "NaN at index [3, 5]": lambda: save_with(np.nan),
    "infinity, as float32, at index [3, 5]": lambda: save_with(-np.inf),
    "holds infinity": lambda: save_with(1e300),
    "is object": lambda: np.savez("bad.npz", x=np.full((1, 64), print)),
    "a pipe or a device": lambda: os.mkfifo("bad.npz"),
    "the limit for one sample is 1 GiB": save_inflating_archive,
    "cannot be read as a sample": save_truncated,
    "has no .npz, .npy or input_N.pb file": Path("bad.npz").mkdir,
    "No such file": lambda: None,
}


@pytest.mark.parametrize("phrase", BAD_SAMPLES)
@pytest.mark.parametrize(
    "flags", [["--target=tensorrt"], ["--target=rtx"], ["--target=rtx", "--precision=int8"]], ids=str
)
def test_bad_sample_is_named_before_any_work(cli, mock_gpu, phrase, flags):
    BAD_SAMPLES[phrase]()
    error = cli("compile", models.linear("m.onnx"), "--inputs=bad.npz", "--out=out", *flags, status=2).err
    assert phrase in error and "bad.npz" in error and not Path("out").exists()


def test_sample_that_the_graph_rejects_is_named_with_the_node(cli):
    np.save("photo.npy", np.zeros((1, 3, 100, 64), np.float32))
    error = cli("compile", model_kinds.write_unet("m.onnx"), "--inputs=photo.npy", status=2).err
    assert "cannot run photo.npy" in error and "Concat 'joined'" in error and "multiples of 8" in error


def test_sample_outside_the_users_range_serves_only_int8_calibration(cli):
    np.save("x.npy", ROWS)
    arguments = "compile", models.linear("m.onnx"), "--inputs=x.npy", "--shape=x=1x64", "--target=rtx", "--json"
    assert "In x.npy, 'x' is 20x64, outside its range" in cli(*arguments, status=2).err
    assert cli(*arguments, "--precision=int8").json["shapes"] == {"x": ["1x64:1x64:1x64"]}


def test_additive_mask_may_hold_negative_infinity_except_for_int8(cli, fast_mock_gpu):
    graph = (
        "g (float[2, 4] x, float[4] bias) => (float[2, 4] y) { a = MatMul (x, w)  b = Add (a, bias)  y = Softmax (b) }"
    )
    arguments = "compile", models.write("m.onnx", graph, w=np.eye(4, dtype="f")), "--inputs=x.npz", "--json"
    np.savez("x.npz", x=ROWS[:2, :4], bias=[0, 0, 0, -np.inf])
    assert cli(*arguments).json["proven"]
    assert "x.npz, 'bias' holds NaN or infinity" in cli(*arguments, "--precision=int8", status=2).err
