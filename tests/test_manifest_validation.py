"""A manifest is validated where it is read, and one model's bad manifest does not affect another model."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import trtstudio
from tests.context_models import ENGINE, ENGINE_PATH, write_files
from tests.models import ADD_STATIC, SAMPLES, SCALE

RELEASED_BUILD = SAMPLES / "format-1/builds/split-13f8dff64d"
ONES = np.ones((1, 3, 2), np.float32)


def copy_build_with_load_options(changes):
    path = Path(shutil.copytree(RELEASED_BUILD, "build"), "manifest.json")
    manifest = json.loads(path.read_text())
    manifest["load_options"] |= changes
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("trt_later_option", True, "Upgrade TRT Studio"),
        ("device_id", "0; print(1)", "not of type int"),
        ("trt_builder_optimization_level", True, "not of type int"),
        ("trt_builder_optimization_level", 99, "whole number from"),
        ("trt_fp16_enable", "true", "not of type bool"),
        ("trt_engine_cache_path", 1, "not of type str"),
        ("trt_engine_cache_path", "../elsewhere", "outside the build directory"),
        ("trt_engine_cache_path", "C:\\elsewhere", "outside the build directory"),
        ("trt_int8_calibration_table_name", "/elsewhere/table", "outside the build directory"),
        ("ep.context_file_path", "/elsewhere/a.onnx", "outside the build directory"),
        ("trt_engine_cache_prefix", "../a", "not a valid value"),
        ("trt_profile_min_shapes", "X:1); print(1", "NAME:SHAPE"),
        ("user_compute_stream", 4096, "memory address"),
        ("nv_weight_streaming_budget", "50%", "not an option of the tensorrt target"),
    ],
)
def test_export_rejects_invalid_load_option(cli, key, value, expected):
    copy_build_with_load_options({key: value})
    result = cli("export", "build", "--to=python", status=2)
    assert key in result.err and expected in result.err and result.out == ""


def test_session_rejects_unknown_load_option(mock_gpu):
    copy_build_with_load_options({"trt_later_option": True})
    with pytest.raises(trtstudio.InputError, match="trt_later_option"):
        trtstudio.session("build")


def test_export_rejects_cache_directory_that_links_out_of_the_build(cli):
    copy_build_with_load_options({})
    Path("build/cache").symlink_to(Path("build/cache").rename("elsewhere").absolute())
    assert "link out of the build directory" in cli("export", "build", "--to=python", status=2).err
    assert "damaged" not in {file.verdict for file in trtstudio.audit("build")}


@pytest.mark.parametrize(
    ("name", "start", "mebibytes"),
    [
        ("manifest.json", b'{"format": 1, "trtstudio": "0.1.0", "notes": ["', 16),
        (f"{ENGINE_PATH.stem}.profile", b"X\0", 1),
        ("table.cache", b"TRT-8601-EntropyCalibration2\n", 64),
        ("calibration.flatbuffers", b"\x0c\0\0\0", 64),
    ],
    ids=["manifest", "profile", "native-table", "flatbuffers-table"],
)
def test_oversized_file_is_told_the_limit(cli, name, start, mebibytes):
    write_files("cache", {name: start, ENGINE_PATH.name: ENGINE})
    os.truncate(Path("cache", name), mebibytes * 2**20 + 1)
    expected = f"is over {mebibytes} MiB, the size limit"
    assert expected in cli("inspect", Path("cache", name), status=2).err
    (file,) = (file for file in trtstudio.audit("cache") if file.file.name == name)
    assert file.verdict == "unverified" and expected in file.judgement.reason


def truncate_manifest(build_directory):
    os.truncate(build_directory / "manifest.json", 100)


def raise_manifest_format(build_directory):
    path = build_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))


@pytest.mark.parametrize("corrupt", [truncate_manifest, raise_manifest_format])
def test_session_ignores_rejected_manifest_of_another_model(mock_gpu, corrupt):
    trtstudio.compile(SCALE["v2"], out="out")
    corrupt(trtstudio.compile(ADD_STATIC, out="out").folder)
    np.testing.assert_array_equal(trtstudio.session("out", name="scale").run(None, {"X": ONES})[0], ONES * 5)
    for name in ("add_static", "add_static.onnx", None):
        with pytest.raises(trtstudio.InputError, match=r"add_static-.*manifest\.json"):
            trtstudio.session("out", name=name)


def test_session_does_not_fall_back_to_older_version_when_manifest_is_damaged(mock_gpu):
    trtstudio.compile(SCALE["v1"], out="out")
    newest = trtstudio.compile(SCALE["v2"], out="out").folder
    truncate_manifest(newest)

    def assert_session_is_refused():
        with pytest.raises(trtstudio.InputError, match="not a readable manifest"):
            trtstudio.session("out", name="scale")

    assert_session_is_refused()
    renamed = newest.rename("out/latest")
    assert_session_is_refused()
    (renamed / "scale_ctx.onnx").unlink()
    assert_session_is_refused()
