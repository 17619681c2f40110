import contextlib
import io
import os
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import models
from trtstudio.errors import InputError
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.model.weights import structure_digest
from trtstudio.model.wire import field_header
from trtstudio.shapes.solution_cache import get_shape_solution
from trtstudio.validation.input_roles import InputRoles


def test_the_summary_agrees_with_onnx(cli):
    whole, summary = onnx.load(models.minilm()), cli("inspect", models.minilm(), "--json").json
    constants = [node.attribute[0].t for node in whole.graph.node if node.op_type == "Constant"]
    weights = sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in (*whole.graph.initializer, *constants))
    assert (summary["kind"], summary["nodes"], summary["weight_bytes"]) == ("model", len(whole.graph.node), weights)
    assert summary["inputs"][0] == {"name": "input_ids", "type": "int64", "shape": ["batch_size", "sequence_length"]}


def test_token_inputs_are_recognised():
    model = open_model(Source.of(models.minilm()))
    roles = [(InputRoles(model).get_table_size(info.name), info.is_mask) for info in model.inputs]
    assert roles == [(30522, False), (None, True), (2, False)]


def test_a_file_over_2_gb_opens_without_its_weights_being_read(cli):
    size = 3 * 2**30
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[size // 4]).SerializeToString() + field_header(9, size)
    graph = field_header(5, len(tensor) + size) + tensor
    with Path("huge").open("wb") as file:
        file.write(models.ADD_STATIC.read_bytes() + field_header(7, len(graph) + size) + graph)
        file.truncate(file.tell() + size)
    tracemalloc.start()
    model = open_model(Source.of("huge"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.weight_bytes == size and peak < 10**6
    assert "Save it with external data" in cli("compile", "huge", status=2).err


def test_a_blob_on_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(models.ADD_STATIC.read_bytes())))
    result = cli("compile", "-", "--name", "shop", "--out", "out", "--json").json
    assert Path(result["entry"]).name == "shop_ctx.onnx"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"hello, world\n", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"PK\3\4" + bytes(40), "PyTorch checkpoint"),
        (b"\n<!DOCTYPE html>", "web page"),
        (models.ADD_STATIC.read_bytes()[:90], "cut short"),
        (models.ADD_STATIC.read_bytes()[:-6], "cut short"),
        ((models.H100 / "context_dir/out/add_static_ctx.onnx").read_bytes(), "already compiled"),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
def test_files_that_cannot_be_compiled(cli, content, words):
    Path("m.onnx").write_bytes(content)
    run = cli("compile", "m.onnx", "--out", "out", "--json", status=2)
    assert words in run.err and run.err.count("error:") == 1 and run.json["error"]["cause"]


def test_a_pipe_is_refused_rather_than_waited_for(cli):
    os.mkfifo("pipe")
    assert "pipe or a device" in cli("inspect", "pipe", status=2).err


def test_external_data_must_be_there_and_whole(cli):
    path, data = models.linear("m/m.onnx", external="w.bin"), Path("m/w.bin")
    assert cli("inspect", path, "--json").json["external_data"] == ["w.bin"]
    with pytest.raises(InputError, match="--data-folder"):
        open_model(Source.of(path.read_bytes()))
    assert open_model(Source.of(path.read_bytes(), data_folder="m")).weight_bytes == data.stat().st_size
    data.write_bytes(data.read_bytes()[:100])
    assert "cut short" in cli("compile", path, status=2).err
    data.unlink()
    assert "missing from" in cli("compile", path, status=2).err


@pytest.mark.parametrize("location", ["../secret", "/etc/hostname", "..\\secret", "C:\\secret", "link"])
def test_external_data_cannot_leave_its_folder(location):
    model = onnx.load(models.linear("m/m.onnx", external="w.bin"), load_external_data=False)
    Path("secret").write_bytes(bytes(2**15))
    Path("m/link").symlink_to("../secret")
    model.graph.initializer[0].external_data[0].value = location
    Path("m/m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        open_model(Source.of("m/m.onnx"))


def test_names_cannot_drive_the_terminal(cli):
    path = models.rename(models.linear("m.onnx"), "x", "\x1b[2Jx")
    out = cli("inspect", path).out
    assert "\x1b" not in out and "\\x1b[2Jx" in out


@given(data=st.data())
def test_cut_or_altered_models_open_or_are_refused(data):
    graph = "g (int64[n] i) => (float[n, 4] y) { y = Gather (w, i) }"
    content = bytearray(models.write("m.onnx", graph, w=np.ones((70, 4), np.float32)).read_bytes())
    with pytest.raises(InputError):
        open_model(Source.of(content[: data.draw(st.integers(0, len(content) - 1))]))
    for place in data.draw(st.lists(st.integers(-70, 70), min_size=1, max_size=3)):
        content[place] = data.draw(st.integers(0, 255))
    with contextlib.suppress(InputError):
        model = open_model(Source.of(content))
        assert set(get_shape_solution(model, {}).ranged_inputs) <= {info.name for info in model.inputs}
        assert model.outputs


def test_a_weight_whose_name_is_not_utf8_leaves_the_structure_comparable():
    blobs = (models.convnet("net.onnx", seed).read_bytes().replace(b"kernel", b"kern\xe9l") for seed in (0, 1))
    first, second = (structure_digest(open_model(Source.of(blob))) for blob in blobs)
    assert first == second
