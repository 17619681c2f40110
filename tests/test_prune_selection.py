"""A plain `prune` selects only what is known to be damaged or stale."""

import json
import os
import shutil
import struct
from pathlib import Path

import pytest

import trtstudio
from tests import models
from tests.context_models import (
    ENGINE,
    ENGINE_PATH,
    RTX,
    TENSORRT,
    TRUNCATED_ENGINE,
    serialize_context_model,
    write_files,
)
from tests.models import ADD_STATIC, H100, SAMPLES, SCALE
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.cache import records
from trtstudio.cache.names import graph_seed, provider_hash
from trtstudio.explain.plan import recipe_for
from trtstudio.options.versions import Versions

ON_H100 = "ort=1.17.1,cuda=11080,tensorrt=8.6.0,sm=90,os=linux"
STEM = ENGINE_PATH.stem
PROFILE = next(H100.glob("dynamic_explicit/cache/*.profile")).read_bytes()
METADATA = json.dumps({"task": "detect"}).encode()
PREFIXED_ENGINE = struct.pack("<I", len(METADATA)) + METADATA + ENGINE


@pytest.fixture
def select(cli):
    def run(*flags):
        return sorted(Path(file["path"]).name for file in cli("prune", "cache", "--json", *flags).json["files"])

    return run


@pytest.fixture
def build_directory():
    return Path(shutil.copytree(SAMPLES / "format-1/builds/linear-dd40ec6eac", "cache/linear-dd40ec6eac"))


def update_manifest(build_directory, **changes):
    path = build_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_prune_keeps_build_of_another_directorys_model_of_equal_name(select):
    first, second = (models.linear(f"{seed}/model.onnx", seed=seed) for seed in range(2))
    trtstudio.compile(first, target="rtx", out="cache")
    assert select("--model", second) == []
    models.linear(first, seed=2)
    assert "manifest.json" in select("--model", second)


def test_audit_does_not_call_build_of_unrelated_blob_stale():
    trtstudio.compile(SCALE["v1"].read_bytes(), target="rtx", out="cache")
    assert {file.verdict for file in trtstudio.audit("cache", [ADD_STATIC.read_bytes()])} == {"orphan"}


def test_prune_does_not_resolve_relative_model_path_against_working_directory(select, build_directory):
    update_manifest(build_directory, model_path="linear.onnx")
    models.linear("linear.onnx", seed=5)
    assert select() == []


def test_prune_keeps_recorded_engine_when_a_discovered_model_has_its_hash(select):
    shutil.copytree(H100 / "stale_file/cache", "cache")
    (engine,) = Path("cache").iterdir()
    job = Job.of(trtstudio.Source.of(SCALE["v1"]), trtstudio.settings(verbatim=True))
    records.record(engine, recipe_for(job, ON_H100, Monitor()).identity)
    write_files("cache", {"other/scale.onnx": SCALE["v2"].read_bytes()})
    assert select("--assume", ON_H100) == []
    assert select("--assume", ON_H100, "--model", "cache/other/scale.onnx") == [engine.name]


def test_prune_keeps_build_that_a_second_model_file_reuses(select):
    paths = [models.linear(f"{name}/model.onnx") for name in "ab"]
    assert [trtstudio.compile(path, target="rtx", out="cache").reused for path in paths] == [False, True]
    models.linear(paths[0], seed=1)
    assert select() == []
    models.linear(paths[1], seed=1)
    assert "manifest.json" in select()


def test_prune_keeps_verbatim_engine_until_its_own_model_changes(select, mock_gpu):
    first, second = (models.linear(f"{seed}/model.onnx", seed=seed) for seed in range(2))
    options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": "cache"}
    trtstudio.compile(first, verbatim=True, options=options, out=".")
    assert select("--model", second) == []
    assert "collision" in {file.verdict for file in trtstudio.audit("cache", [second])}
    models.linear(first, seed=2)
    assert any(name.endswith(".engine") for name in select("--model", first))


def test_audit_does_not_call_build_current_when_its_engine_links_outside():
    result = trtstudio.compile(models.linear("model.onnx"), target="rtx", out="cache")
    (engine,) = result.folder.glob("*.engine")
    engine.symlink_to(engine.rename(Path("elsewhere.engine").absolute()))
    assert {file.verdict for file in trtstudio.audit("cache")} == {"unverified"}


INTACT_FILES = {
    "unknown-engine-and-profile": {f"{STEM}.engine": b"xtrt" + ENGINE[4:], f"{STEM}.profile": b"a later layout"},
    "engine-relative-to-working-directory": {
        "a.engine": ENGINE,
        "a_ctx.onnx": serialize_context_model(["cache/a.engine"], TENSORRT),
    },
    "json-prefix": {"yolo.engine": PREFIXED_ENGINE},
    "json-prefix-behind-context": {"a.engine": PREFIXED_ENGINE, "a_ctx.onnx": serialize_context_model(["a.engine"])},
    "trailer": {"signed.engine": ENGINE + b"signature"},
    "unknown-magic": {f"{STEM}.engine": b"xtrt" + ENGINE[4:]},
    "old-engine-without-suffix": {"model.bin": struct.pack("<4s12xQ", b"ptrt", 100).ljust(100, b"\1")},
    "another-programs-profile": {"run_20260101120000_1.profile": b"ncalls tottime percall"},
    "another-programs-manifest": {"manifest.json": b'{"name": "trtstudio"}'},
    "lfs-pointer": {"a_ctx.onnx": b"version https://git-lfs.github.com/spec/v1\n"},
    "encrypted-engine": {
        f"{STEM}.engine.encrypted": b"ciphertext",
        "a_ctx.onnx": serialize_context_model([f"{STEM}.engine.encrypted"], TENSORRT),
    },
    "unknown-embedded-format": {"a_ctx.onnx": serialize_context_model([b"xtrt" + ENGINE[4:]])},
    "multi-node": {
        "a.engine": ENGINE,
        "b.engine": ENGINE,
        "a_ctx.onnx": serialize_context_model(["a.engine", "b.engine"], TENSORRT),
    },
}


@pytest.mark.parametrize("case", INTACT_FILES)
def test_prune_keeps_file_that_is_not_understood(select, case):
    write_files("cache", INTACT_FILES[case])
    assert select() == []
    verdicts = {file.verdict for file in trtstudio.audit("cache")}
    assert verdicts and verdicts <= {"unverified", "orphan"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"{STEM}.engine", b""),
        (f"{STEM}.engine", bytes(1000)),
        (f"{STEM}.engine", ENGINE + b"appended"),
        ("yolo.engine", PREFIXED_ENGINE[:-1]),
        ("a_ctx.onnx", serialize_context_model([ENGINE])[:-100]),
        ("a_ctx.onnx", serialize_context_model([ENGINE, TRUNCATED_ENGINE])),
    ],
    ids=["empty", "zero-filled", "appended", "truncated-after-prefix", "truncated-context", "truncated-second-node"],
)
def test_prune_selects_damaged_file(select, name, content):
    write_files("cache", {name: content})
    assert select() == [name]


@pytest.mark.parametrize(
    "changes", [{"format": 2}, {"layout": "sharded"}, {"load_options": {"trt_later_option": True}}], ids=str
)
def test_prune_keeps_build_of_later_release(select, build_directory, changes):
    update_manifest(build_directory, **changes)
    next(build_directory.glob("*.profile")).write_bytes(b"a later profile format")
    audited = trtstudio.audit("cache")
    assert [file.verdict for file in audited] == ["unverified"] * 4
    assert "Upgrade TRT Studio" in audited[0].judgement.reason
    assert select() == select("--verdict=orphan") == select("--max-size=0") == []


def test_prune_keeps_files_that_cannot_be_read(select, build_directory, monkeypatch):
    write_files("cache", {f"{STEM}.engine": ENGINE, "a_ctx.onnx": serialize_context_model([f"{STEM}.engine"])})
    open_file = Path.open

    def deny_engines(path, *arguments, **keywords):
        if path.suffix == ".engine":
            raise PermissionError(13, "Permission denied")
        return open_file(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", deny_engines)
    assert select() == []
    assert all("Permission denied" in file.judgement.reason for file in trtstudio.audit("cache"))


def test_prune_keeps_stripped_engine_and_profile_beside_truncated_engine(select):
    names = [f"{STEM}.engine", f"{STEM}.profile", f"{STEM}.stripped.engine"]
    write_files("cache", dict(zip(names, (TRUNCATED_ENGINE, PROFILE, ENGINE), strict=True)))
    assert select() == select("--verdict=damaged") == names[:1]
    os.utime(Path("cache", names[1]), (0, 0))
    assert select("--older-than=1d") == []
    assert select("--max-size=0") == names


@pytest.mark.parametrize("source", [TENSORRT, RTX, "AnotherExecutionProvider"])
def test_prune_keeps_every_engine_of_a_kept_context_model(select, source):
    context = serialize_context_model(["a.engine", None, "b.engine"], source)
    write_files("cache", {"a.engine": ENGINE, "b.engine": ENGINE, "unused.engine": ENGINE, "a_ctx.onnx": context})
    assert select("--verdict=orphan") == ["unused.engine"]


def test_audit_traces_engines_of_more_than_twenty_models(select):
    versions = Versions().assuming(ON_H100)
    content = models.write("m.onnx", "g (float[1] x) => (float[1] y) { y = Neg (x) }").read_bytes()
    for index in range(25):
        model_hash = provider_hash(graph_seed(f"m{index}.onnx", ["x", "y"]), versions)
        write_files("cache", {f"m{index}.onnx": content, f"shop_{model_hash}_0_sm90.engine": ENGINE})
    assert [file.verdict for file in trtstudio.audit("cache", assume=ON_H100)] == ["unverified"] * 25
    assert select("--verdict=orphan", "--assume", ON_H100) == []


def test_audit_traces_engines_of_several_runtimes_in_one_search():
    expected = {}
    for index, (ort, tensorrt) in enumerate([("1.20.1", (10, 4, 0)), ("1.22.0", (10, 9, 0)), ("1.26.0", (10, 14, 1))]):
        model = models.write(f"cache/m{index}.onnx", "g (float[1] x) => (float[1] y) { y = Neg (x) }")
        versions = Versions(ort, 12020, ".".join(map(str, tensorrt)), os="windows" if index else "linux")
        name = f"shop_{provider_hash(graph_seed(model.name, ['x', 'y']), versions)}_0_sm90.engine"
        write_files("cache", {name: ENGINE[:24] + bytes(tensorrt) + ENGINE[27:]})
        expected[name] = str(model), f"ONNX Runtime {ort}"
    audited = trtstudio.audit("cache", assume=ON_H100)
    assert len(audited) == len(expected)
    for file in audited:
        model_path, runtime = expected[file.file.name]
        assert file.judgement.model == model_path and runtime in file.judgement.reason
