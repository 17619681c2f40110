"""`embed`, `extract` and `wrap` write a correct model, or nothing."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.context_models import ENGINE, serialize_context_model, write_files
from tests.models import ADD_STATIC


def read_attributes(path):
    return {attribute.name: attribute.s for attribute in onnx.load(path).graph.node[0].attribute}


@pytest.mark.parametrize(
    ("arguments", "payloads"),
    [
        (["embed", "out/b.onnx"], ["a.engine", "a.engine"]),
        (["embed", "out/b.onnx"], ["a.engine", None]),
        (["extract", "out/b.onnx"], [ENGINE, ENGINE]),
        (["extract", "out/b.onnx"], [ENGINE, None]),
        (["extract", "out/b.engine"], [ENGINE, ENGINE]),
        (["wrap", "out/b.onnx", "--model", ADD_STATIC], [ENGINE, None]),
    ],
)
def test_conversion_refuses_multi_node_context_model(cli, arguments, payloads):
    write_files(".", {"a.engine": ENGINE, "a_ctx.onnx": serialize_context_model(payloads)})
    assert "a_ctx.onnx has 2 " in cli(arguments[0], "a_ctx.onnx", *arguments[1:], status=2).err
    assert not Path("out").exists()


def test_conversion_preserves_large_attributes_and_initializers(cli):
    weights, refit_table = np.arange(1000, dtype=np.float32), b"table" * 1000
    initializers = [onnx.numpy_helper.from_array(weights, "w")]
    Path("a.onnx").write_bytes(serialize_context_model([ENGINE], initializers=initializers, ep_refit_table=refit_table))
    cli("extract", "a.onnx", "b.onnx")
    cli("embed", "b.onnx", "c.onnx")
    assert read_attributes("c.onnx") == read_attributes("a.onnx")
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load("c.onnx").graph.initializer[0]), weights)


def test_wrap_of_context_model_embeds_its_engine(cli):
    write_files(".", {"a.engine": ENGINE, "a_ctx.onnx": serialize_context_model(["a.engine"])})
    cli("wrap", "a_ctx.onnx", "b.onnx", "--model", ADD_STATIC, "--embed")
    assert read_attributes("b.onnx")["ep_cache_context"] == ENGINE
