"""A control character in a name cannot add a row to line-based output."""

import pytest

from tests.context_models import ENGINE, TRUNCATED_ENGINE, serialize_context_model, write_files
from tests.models import ADD_STATIC


@pytest.fixture(params=["\n", "\u2028"], ids=ascii)
def name(request):
    return f"a{request.param}current       forged"


def assert_no_forged_row(text):
    assert "forged" in text
    assert not any(line.lstrip().startswith("current") for line in text.splitlines())


def test_audit_escapes_file_name(cli, name):
    write_files("cache", {f"{name}.engine": ENGINE})
    assert_no_forged_row(cli("audit", "cache").out)


def test_compile_and_audit_escape_model_name(cli, name):
    result = cli("compile", ADD_STATIC, "--as-blob", "--name", name, "--target=rtx", "--out=cache")
    assert_no_forged_row(result.out + result.err)
    output = cli("audit", "cache").out
    assert "forged" in output and sum(line.lstrip().startswith("current") for line in output.splitlines()) == 3


def test_prune_escapes_selected_and_spared_file_names(cli, name):
    write_files("cache", {f"{name}.engine": TRUNCATED_ENGINE, f"{name}.cache": b"TRT-1\nX: 1"})
    assert_no_forged_row(cli("prune", "cache", "--max-size=0").out)


def test_extract_escapes_file_name(cli, name):
    write_files(".", {"a_ctx.onnx": serialize_context_model([ENGINE])})
    assert_no_forged_row(cli("extract", "a_ctx.onnx", name).out)


def test_error_message_cannot_forge_a_row(cli, name):
    assert_no_forged_row(cli("audit", name, status=2).err)
