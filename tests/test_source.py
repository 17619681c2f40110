"""Where a model's external data is read from."""

import io
import json
import sys

import pytest

import trtstudio
from tests import models


def test_data_directory_is_rejected_for_a_file(cli):
    path = models.linear("v1/model.onnx", external="weights.bin")
    models.linear("v2/model.onnx", seed=1, external="weights.bin")
    assert "--as-blob" in cli("plan", path, "--data-folder=v2", status=2).err
    with pytest.raises(trtstudio.InputError, match="data_folder"):
        trtstudio.Source.of(path, data_folder="v2")
    assert trtstudio.Source.of(path, data_folder="v1") == trtstudio.Source.of(path)
    assert trtstudio.Source.of(path, data_folder="v2", as_blob=True).data_folder.name == "v2"


def test_data_directory_applies_to_the_piped_blob_among_files(cli, monkeypatch):
    blob = models.linear("data/blob.onnx", external="weights.bin").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(blob)))
    run = cli("compile", models.linear("model.onnx"), "-", "--data-folder=data", "--target=rtx", "--json")
    assert [json.loads(line)["model"] for line in run.out.splitlines()] == ["model.onnx", "blob"]
