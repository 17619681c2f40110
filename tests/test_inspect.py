import contextlib
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime.quantization import write_calibration_table
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData

import trtstudio
from tests.models import ADD_STATIC, H100, SAMPLES, SPLIT
from trtstudio.errors import InputError

NATIVE_TABLE = b"TRT-8601-EntropyCalibration2\nX: 3c010204\ns: 3c810204\n"


def sample(pattern):
    (path,) = H100.glob(pattern)
    return path


@pytest.fixture
def inspect(cli):
    """Under a name that says nothing, so that only the content can."""

    def run(content, *flags):
        Path("file").write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        return cli("inspect", "file", "--json", *flags).json

    return run


def ort_table():
    ranges = {"X": (np.float32(-0.5), np.float32(1)), "s": (np.float32(0), np.float32(2))}
    write_calibration_table(TensorsData(CalibrationMethod.MinMax, ranges))
    return Path("calibration.flatbuffers").read_bytes()


def profile(**vectors):
    builder = flexbuffers.Builder()
    with builder.Map():
        for name, numbers in vectors.items():
            builder.Key(name)
            builder.TypedVectorFromElements(numbers)
    return bytes(builder.Finish())


def rows(described):
    return [tuple(one.values()) for one in described["ranges"]]


def test_engines(inspect, cli):
    assert (
        inspect(sample("static_file/cache/*")).items()
        >= {"kind": "engine", "tensorrt": "8.6.0.12", "complete": True}.items()
    )
    assert inspect(sample("cut_engine/cache/*"))["complete"] is False
    name = cli("inspect", sample("prefix_fp16/cache/*"), "--json").json["name"]
    assert (name["prefix"], name["hash"], name["precision"], name["arch"]) == (
        "shop",
        "12716466725765848660",
        "_fp16",
        "90",
    )


def test_a_timing_cache(inspect):
    described = inspect(sample("timing/cache/*.timing"))
    assert (described["kind"], described["complete"], described["gpu_uuid"][:4]) == ("timing-cache", True, "GPU-")


def test_profiles_that_the_provider_wrote(inspect):
    assert rows(inspect(sample("dynamic_grown/cache/*.profile")))[:2] == [("X", 0, 1, 1, 3, 3), ("X", 0, 2, 2, 6, 6)]
    assert rows(inspect(sample("multi_profile/cache/*.profile")))[2] == ("X", 1, 1, 4, 8, 16)
    assert rows(inspect(bytes.fromhex("580004000108040108010101092c022401"))) == [("X", 0, 0, 1, 4, 8)]


def test_a_first_format_profile_of_twelve_numbers(inspect):
    described = inspect(profile(X=[0, 1, 8, 1, 3, 3, 2, 32, 64, 3, 32, 64]))
    assert described["version"] == 1 and rows(described)[2] == ("X", 0, 2, 32, None, 64)


def test_a_profile_is_compared_with_shapes(inspect):
    shapes = ("--shape=X=1x1x1:1x2x3:1x6x9", "--shape=Y=1x1x1:1x2x3:1x6x6")
    assert inspect(sample("dynamic_explicit/cache/*.profile"), *shapes)["differences"] == [
        "Z is only in the file",
        "X dimension 2 is 1:3:6 in the file and 1:3:9 in the settings",
    ]


@pytest.mark.parametrize(
    ("pattern", "from_file", "from_bytes", "words"),
    [
        ("context_dir/out/*.onnx", True, False, ""),
        ("context_embedded/out/*.onnx", True, True, ""),
        ("context_absolute/out/*.onnx", False, False, "absolute"),
        ("context_split/out/*.onnx", False, False, "was split"),
        ("dynamic_norun/*.onnx", False, False, "is missing"),
    ],
)
def test_context_models_load_as_they_did_on_the_gpu(cli, pattern, from_file, from_bytes, words):
    described = cli("inspect", sample(pattern), "--json").json
    assert (described["kind"], described["loads_from_file"], described["loads_from_bytes"]) == (
        "context",
        from_file,
        from_bytes,
    )
    assert words in described.get("problem", "")


def test_a_newer_context_model(cli):
    described = cli("inspect", SAMPLES / "context-1.32/from-file/chain_ctx.onnx", "--json").json
    assert Path(described["resolved_path"]).is_file() and described["attributes"]["onnx_model_filename"] == "chain.onnx"


def test_an_engine_path_cannot_leave_its_folder(cli):
    shutil.copytree(H100 / "context_dir/out", "out")
    Path("out/cache").rename("elsewhere")
    Path("out/cache").symlink_to("../elsewhere")
    assert "leads out of its folder" in cli("embed", "out/add_static_ctx.onnx", "one.onnx", status=2).err


def test_calibration_tables_and_their_coverage(inspect, cli):
    windows = b"\xef\xbb\xbf" + NATIVE_TABLE.replace(b"\n", b"\r\n")
    for content in (NATIVE_TABLE, windows, ort_table()):
        described = inspect(content, "--model", ADD_STATIC)
        assert described["ranges"] == pytest.approx({"X": 1, "s": 2})
        assert described["coverage"] == {"covered": 2, "tensors": 5, "missing": ["Y", "Z", "M"]}
    table = ("-otrt_int8_enable=true", "-otrt_int8_calibration_table_name=calibration.cache", "--assume=sm=86")
    assert "not a calibration table" in cli("plan", ADD_STATIC, *table, status=1).out


def payload(path):
    return next(one.s for one in onnx.load(path).graph.node[0].attribute if one.name == "ep_cache_context")


def test_extracting_embedding_and_wrapping_keep_the_engines_bytes(cli):
    engine = payload(sample("context_embedded/out/*.onnx"))
    cli("extract", sample("context_embedded/out/*.onnx"), "a/two.onnx")
    assert (Path("a/two.engine").read_bytes(), payload("a/two.onnx")) == (engine, b"two.engine")
    cli("embed", "a/two.onnx", "one.onnx")
    assert payload("one.onnx") == engine
    metadata = json.dumps({"task": "detect"}).encode()
    Path("exported.engine").write_bytes(struct.pack("<I", len(metadata)) + metadata + engine)
    cli("wrap", "exported.engine", "wrapped.onnx", "--model", ADD_STATIC, "--embed")
    assert payload("wrapped.onnx") == engine
    assert "already exists" in cli("embed", "a/two.onnx", "one.onnx", status=2).err
    assert "split model" in cli("wrap", sample("split/cache/*_1_1_*"), "x.onnx", "--model", SPLIT, status=2).err


@pytest.mark.parametrize(
    "name",
    [
        "static_file/cache/*.engine",
        "timing/cache/*.timing",
        "multi_profile/cache/*.profile",
        "context_dir/out/*.onnx",
        "context_embedded/out/*.onnx",
        "native.cache",
        "calibration.flatbuffers",
        "manifest.json",
    ],
)
def test_cut_and_altered_files_are_described_or_refused(name):
    makers = {
        "native.cache": lambda: NATIVE_TABLE,
        "calibration.flatbuffers": ort_table,
        "manifest.json": lambda: trtstudio.compile(ADD_STATIC, target="rtx").files[-1].read_bytes(),
    }
    content, path = (
        (makers[name](), Path(name)) if name in makers else (sample(name).read_bytes(), Path(sample(name).name))
    )
    places = st.integers(-min(len(content), 700), min(len(content), 700) - 1)

    @given(st.integers(0, len(content) - 1))
    def cut(length):
        path.write_bytes(content[:length])
        with contextlib.suppress(InputError):
            described = trtstudio.inspect(path)
            # A table cut between entries, or a manifest without its last newline, is still a whole one.
            assert described.problem or described.kind in ("calibration", "manifest")

    @given(st.dictionaries(places, st.integers(0, 255), min_size=1, max_size=4))
    def altered(changes):
        mangled = bytearray(content)
        for place, byte in changes.items():
            mangled[place] = byte
        path.write_bytes(mangled)
        with contextlib.suppress(InputError):
            assert trtstudio.inspect(path).sections

    cut()
    altered()
