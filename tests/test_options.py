from collections import Counter
from pathlib import Path

import pytest

import trtstudio
from tests import models
from tests.models import ADD_DYNAMIC, SPLIT
from trtstudio.errors import InputError
from trtstudio.model.reader import open_model
from trtstudio.model.source import Source
from trtstudio.options import presets
from trtstudio.options.findings import Situation
from trtstudio.options.rules import check
from trtstudio.options.table import all_options, find_option
from trtstudio.options.values import display_value, parse_value
from trtstudio.options.versions import Versions


def test_the_table_is_complete(cli):
    listed = cli("options", "--json").json
    assert Counter(option["provider"] for option in listed)["tensorrt"] == 49
    assert sum(option["c_only"] for option in listed) == 6
    assert all(option["summary"].endswith(".") and len(option["explanation"]) > 80 for option in listed)
    assert all(needed in all_options() for option in all_options().values() for needed in option.needs)


@pytest.mark.parametrize("option", all_options().values(), ids=all_options())
def test_each_default_reads_back(option):
    assert parse_value(option, display_value(option, option.default)) == option.default


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("2 GiB", 2**31), ("1.5g", 3 * 2**29), ("512M", 2**29), (" 4096 ", 4096)]
)
def test_sizes(text, size):
    assert parse_value(find_option("trt_max_workspace_size"), text) == size


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-otrt_fp16=true", "Did you mean trt_fp16_enable?"),
        ("-ofp16_enabled=true", "Did you mean trt_fp16_enable?"),
        ("-otrt_fp16_enable", "gives no value"),
        ("-otrt_fp16_enable=maybe", "true or false"),
        ("-otrt_builder_optimization_level=9", "from 0 to 5"),
        ("-otrt_max_workspace_size=1,5GB", "512 MiB"),
        ("-otrt_ep_context_embed_mode=True", "whole number"),
        ("-otrt_engine_cache_prefix=../up", "detector-v2"),
        ("-oenable_cuda_graph=true", "cuda.enable_cuda_graph or rtx.enable_cuda_graph"),
        ("--shape=x=1x2x3", "Did you mean 'X'?"),
        ("--shape=X=1x2", "List all 3"),
        ("--shape=X=2x2x2", "fixed at 1"),
        ("--shape=X=1x5x5:1x2x2:1x9x9", "min ≤ opt ≤ max"),
        ("--shape=X=1x2:3", "MIN:OPT:MAX"),
        ("--sm=90", "cannot build for sm90"),
        ("--tolerance=nan", "like 0.01"),
    ],
)
def test_bad_settings_are_refused_with_a_remedy(cli, flag, words):
    assert words in cli("compile", ADD_DYNAMIC, "--out", "out", "--target", "rtx", flag, status=2).err
    assert not Path("out").exists()


def test_options_of_one_target_are_never_dropped_to_reach_the_other(cli):
    assert (
        "is a TensorRT provider option" in cli("compile", SPLIT, "--target=rtx", "-otrt_fp16_enable=true", status=2).err
    )
    if not cli("doctor", "--json").json["targets"]["tensorrt"]["available"]:
        assert "need the tensorrt target" in cli("compile", SPLIT, "-otrt_fp16_enable=true", status=1).err


@pytest.mark.parametrize(
    ("options", "words", "mended"),
    [
        ({"trt_op_types_to_exclude": "det, Relu"}, "Did you mean Det?", {"trt_op_types_to_exclude": "Det,Relu"}),
        ({"trt_dla_core": 1}, "nothing without trt_dla_enable", {"trt_dla_core": 1, "trt_dla_enable": True}),
        ({"trt_max_workspace_size": 2}, "Add a unit", {}),
        ({"trt_bf16_enable": True}, "needs ONNX Runtime 1.23", {}),
        ({"trt_int8_enable": True}, "no QDQ nodes", {}),
        ({"trt_build_heuristics_enable": True}, "is ignored", {}),
        ({"trt_onnx_bytestream": 1}, "Only the C API", {}),
    ],
)
def test_findings_carry_their_fix(options, words, mended):
    settings = trtstudio.settings(options=options)
    (finding,) = check(Situation(settings, "tensorrt", open_model(Source.of(SPLIT)), Versions(ort="1.22.0")))
    assert words in finding.message
    assert finding.fix.apply(settings).options == mended


def test_a_preset_holds_only_what_was_changed(cli):
    flags = ("-onv_max_workspace_size=2GiB", "-odevice_id=0", "--shape=X=1x2x3", "--embed")
    first = cli("compile", ADD_DYNAMIC, "--out=out", "--json", "--save-preset=p.toml", *flags).json
    assert Path("p.toml").read_text().split() == (
        [
            "format",
            "=",
            "1",
            "embed",
            "=",
            "true",
            "[options]",
            "nv_max_workspace_size",
            "=",
            '"2',
            'GiB"',
            "[shapes]",
            "X",
            "=",
            '"1x2x3:1x2x3:1x2x3"',
        ]
    )
    again = cli("compile", ADD_DYNAMIC, "--out=out", "--json", "--preset=p.toml").json
    assert again["reused"] and again["folder"] == first["folder"]


def test_a_preset_as_a_windows_editor_saves_it():
    Path("p.toml").write_bytes(b"\xef\xbb\xbfformat = 1\r\n[options]\r\ncuda.use_tf32 = false\r\n\r\n")
    assert presets.load_preset("p.toml").settings.options == {"cuda.use_tf32": False}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"format = 2", "Upgrade"),
        (b"[options]\ntrt_fp16 = true", "Did you mean trt_fp16_enable?"),
        (b"trt_fp16_enable = true", "under [options]"),
        (b'python = "/bin/sh"', "no setting 'python'"),
        (b'target = "cpu"', "target"),
        (b'[options]\ntrt_engine_cache_path = "C:\\Users"', "single quotes"),
        ("format = 1".encode("utf-16"), "as UTF-8"),
        (b"#" * 2**21, "over 1 MiB"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b'[options]\ntrt_extra_plugin_lib_paths = "x.so"', "--allow-libraries"),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
def test_bad_presets(content, words):
    Path("p.toml").write_bytes(content)
    with pytest.raises(InputError) as raised:
        presets.load_preset("p.toml")
    assert words in str(raised.value)


def test_keeping_renaming_comparing_and_removing_presets(cli, trashed):
    Path("mine.toml").write_text('precision = "fp16"')
    cli("presets", "--add", "mine.toml")
    listed = cli("presets", "--rename", "mine", "ours", "--json").json
    assert [preset["name"] for preset in listed if not preset["why"]] == ["ours"] and len(listed) == 6
    assert cli("presets", "--compare", "ours", "fast-inference", "--json").json == [
        ["trt_layer_norm_fp32_fallback", "false", "true"]
    ]
    assert "cannot name a preset" in cli("presets", "--rename", "ours", "../x", status=2).err
    cli("presets", "--remove", "ours")
    assert trashed() == ["ours.toml"]


@pytest.mark.parametrize(
    ("dtype", "tensorrt", "is_refused"),
    [("int64", "8.6", True), ("int64", "101601", False), ("int32", "8.6", False), ("double", "101601", True)],
)
def test_a_cuda_graph_is_refused_where_it_would_replay_old_inputs(dtype, tensorrt, is_refused):
    model = models.write("m.onnx", f"g ({dtype}[4] x) => (float[4] y) {{ y = Cast <to = 1> (x) }}")
    planned = trtstudio.plan(model, options={"trt_cuda_graph_enable": True}, assume=f"tensorrt={tensorrt}")
    assert [one.option for one in planned.findings if one.severity == "error"] == ["trt_cuda_graph_enable"] * is_refused
    for finding in (one for one in planned.findings if one.severity == "error"):
        mended = finding.fix.apply(trtstudio.settings(options={"trt_cuda_graph_enable": True}))
        findings = trtstudio.plan(model, mended, assume=f"tensorrt={tensorrt}").findings
        assert mended["trt_cuda_graph_enable"] and not any(one.severity == "error" for one in findings)
