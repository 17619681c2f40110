import json
import shutil
from pathlib import Path

import pytest

from tests import models
from tests.models import ADD_DYNAMIC, ADD_STATIC, H100, SAMPLES, SPLIT
from trtstudio.cache.names import graph_seed, provider_hash
from trtstudio.options.versions import Versions

NAMES = json.loads((SAMPLES / "names-1.32/names.json").read_text())
RUNS = json.loads((H100 / "runs.json").read_text())
ON_H100 = "ort=1.17.1,cuda=11080,tensorrt=8.6.0,sm=90,os=linux"
TODAY = "ort=1.32.0,cuda=13000,tensorrt=101601,sm=86,os=linux"
CACHE = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
DUMP = CACHE | {"trt_dump_ep_context_model": True}
RANGES = {f"trt_profile_{bound}_shapes": f"X:{n}x2x2" for bound, n in (("min", 1), ("opt", 2), ("max", 4))}


@pytest.fixture
def plan(cli):
    def run(model, options, *flags, assume=TODAY):
        given = [part for key, value in options.items() for part in ("-o", f"{key}={value}")]
        run = cli("plan", model, "--verbatim", "--assume", assume, "--json", *given, *flags, status=None)
        assert run.status == any(finding["severity"] != "note" for finding in run.json["findings"])
        return run.json

    return run


def paths(plan):
    return sorted(file["path"] for file in plan["files"])


def test_the_hash_matches_its_test_vectors():
    versions = Versions().assuming(TODAY)
    assert provider_hash(graph_seed("model.onnx", "XabY"), versions) == 4622027649343056181
    assert provider_hash(graph_seed("", "XabY"), versions) == 489821873803466064


@pytest.mark.parametrize("case", NAMES, ids=[f"{at}-{case['model']}" for at, case in enumerate(NAMES)])
def test_names_that_the_provider_chose(plan, case):
    assume = ",".join(f"{key}={case[key]}" for key in ("ort", "cuda", "tensorrt", "sm")) + ",os=linux"
    made = plan(
        SAMPLES / "names-1.32" / case["model"], case["options"], *["--as-blob"] * case["from_bytes"], assume=assume
    )
    in_cache = [path for path in paths(made) if path.startswith("cache/")]
    assert in_cache == sorted(f"cache/{name}" for name in case["files"])
    is_stripped = "trt_weight_stripped_engine_enable" in case["options"]
    assert len(made["files"]) - len(in_cache) == is_stripped


@pytest.mark.parametrize("run", RUNS, ids=[run["run"] for run in RUNS])
def test_trees_that_the_provider_wrote(plan, run):
    options = {
        key: str(value).replace("/tmp/r/cases/context_absolute", str(Path.cwd()))
        for key, value in run["options"].items()
    }
    made = plan(H100 / run["model"], options, *["--as-blob"] * run["from_bytes"], assume=ON_H100)
    was_run = run.get("input_shapes") != []
    assert sorted(f["path"] for f in made["files"] if was_run or f["written"] == "at creation") == run["files_after"]


@pytest.mark.parametrize(
    ("model", "options", "flags", "severity", "words"),
    [
        (ADD_STATIC, DUMP | {"trt_engine_cache_prefix": "shop"}, ["--as-blob"], "warning", "_ctx.onnx, prefix or not"),
        (ADD_STATIC, CACHE, ["--as-blob"], "warning", "no file name to hash"),
        (ADD_STATIC, DUMP | {"trt_engine_cache_path": "/tmp"}, [], "error", "is absolute"),
        (ADD_STATIC, DUMP | {"trt_engine_cache_path": "../up"}, [], "error", "leads out"),
        (ADD_STATIC, CACHE | {"trt_engine_cache_path": "a/b/c"}, [], "error", "one folder level"),
        (ADD_STATIC, {"trt_engine_cache_enable": 1}, [], "error", "rejects trt_engine_cache_enable=1"),
        (ADD_STATIC, DUMP | {"trt_ep_context_file_path": "v1.2"}, [], "warning", "becomes the context model itself"),
        (ADD_STATIC, DUMP, [], "note", "On a cache hit it writes none"),
        (
            ADD_STATIC,
            DUMP | {"trt_ep_context_file_path": "out", "trt_timing_cache_enable": True},
            [],
            "note",
            "stays in",
        ),
        (ADD_STATIC, CACHE | {"trt_weight_stripped_engine_enable": True}, [], "warning", "to the working directory"),
        (ADD_STATIC, CACHE | {"trt_weight_stripped_engine_enable": True}, ["--as-blob"], "error", "fails to refit"),
        (ADD_DYNAMIC, CACHE | {"trt_weight_stripped_engine_enable": True}, [], "error", "runs without its weights"),
        (ADD_DYNAMIC, DUMP, [], "warning", "written before its engine exists"),
        (ADD_DYNAMIC, {"trt_profile_min_shapes": "X:1x1x1"}, [], "error", "ignores them all"),
        (
            ADD_STATIC,
            CACHE | {"trt_builder_optimization_level": 5},
            [],
            "note",
            "trt_builder_optimization_level. After",
        ),
        (ADD_STATIC, {}, [], "error", "No engine is saved"),
        (ADD_STATIC, {"ep.context_enable": True}, [], "warning", "does nothing"),
        (ADD_STATIC, CACHE | {"trt_op_types_to_exclude": "Add"}, [], "error", "takes no node"),
        (SPLIT, DUMP, [], "warning", "context model that is wrong"),
        (
            ADD_STATIC,
            {"trt_dump_ep_context_model": True, "trt_ep_context_embed_mode": 1, "trt_ep_context_file_path": "a/x.onnx"},
            [],
            "error",
            "write no context model and say nothing",
        ),
    ],
)
def test_traps(plan, model, options, flags, severity, words):
    findings = plan(model, options, *flags)["findings"]
    assert [finding["severity"] for finding in findings if words in finding["message"]] == [severity], findings


def test_sound_settings_need_no_action(plan):
    assert {finding["severity"] for finding in plan(ADD_STATIC, DUMP)["findings"]} == {"note"}


def test_profiles_on_a_split_model_rebuild_at_every_start(plan):
    graph = "g (float[n,2,2] X) => (float[n] Y) { a = Add (X, X) b = Det (a) Y = Mul (b, b) }"
    made = plan(models.write("split.onnx", graph), CACHE | RANGES)
    messages = " ".join(finding["message"] for finding in made["findings"])
    assert "rebuilt at every start" in messages and "--shape b=1:2:4" in messages
    assert [file["certain"] for file in made["files"] if file["kind"] == "engine"] == [True, False]


def test_refused_nodes_on_a_side_branch_leave_one_engine(plan):
    graph = "g (float[2,2] X) => (float[2,2] Y, float D) { a = Add (X, X) D = Det (a) Y = Relu (a) }"
    assert len(plan(models.write("side.onnx", graph), CACHE)["files"]) == 1


def test_a_slash_in_the_graphs_name_saves_nothing(plan):
    model = models.write("slash.onnx", '"a/b" (float[2] X) => (float[2] Y) { Y = Relu (X) }')
    assert paths(plan(model, CACHE)) == []
    assert len(paths(plan(model, CACHE | {"trt_engine_cache_prefix": "p"}))) == 1


@pytest.mark.parametrize(
    ("sample", "words"), [("static_file", "would write no context model"), ("cut_engine", "never rebuilds it")]
)
def test_what_is_already_in_the_folder(plan, sample, words):
    shutil.copytree(H100 / sample / "cache", "cache")
    assert any(words in finding["message"] for finding in plan(ADD_STATIC, DUMP, assume=ON_H100)["findings"])


def test_half_precision_hashes_like_full_precision(plan):
    """The CPU provider wraps such nodes in casts, which the TensorRT provider never sees."""
    graph = "g (T[4] X) => (T[4] Y) { a = Sin (X) b = Cos (X) c = HardSwish (a) Y = Sub (c, b) }"
    half, full = (models.write(f"{kind}/m.onnx", graph.replace("T[", f"{kind}[")) for kind in ("float16", "float"))
    expected = provider_hash(graph_seed("m.onnx", "XacbY"), Versions().assuming(TODAY))
    assert paths(plan(half, CACHE)) == paths(plan(full, CACHE))
    assert str(expected) in paths(plan(half, CACHE))[0]


@pytest.mark.parametrize("flags", [[], ["--embed"], ["--sm", "89"]])
def test_an_rtx_build_is_what_was_planned(cli, flags):
    arguments = (ADD_DYNAMIC, "--target", "rtx", "--out", "out", "--json", *flags)
    planned = cli("plan", *arguments).json
    assert not Path("out").exists()
    assert sorted(cli("compile", *arguments).json["files"]) == [str(Path(path).absolute()) for path in paths(planned)]


def test_the_text_explains_each_part_of_a_name(cli):
    text = cli("plan", ADD_STATIC, "--assume", ON_H100, "-o", "trt_fp16_enable=true").out
    assert "add_static_12716466725765848660_0_fp16_sm90.engine" in text and "from trt_fp16_enable" in text


def test_a_context_model_turns_the_cache_on_only_after_1_17(plan):
    options = {"trt_dump_ep_context_model": True}
    assert len(paths(plan(ADD_STATIC, options))) == 2
    old = plan(ADD_STATIC, options, assume=ON_H100)
    assert paths(old) == ["add_static_ctx.onnx"] and "and no engine" in old["findings"][0]["message"]
