import os
import queue
import shutil
import time
from pathlib import Path

import pytest

import trtstudio
from tests import models
from tests.models import ADD_DYNAMIC, ADD_STATIC, H100, SCALE, SPLIT
from trtstudio.build.job import Job
from trtstudio.build.monitor import Monitor
from trtstudio.cache import prune, records
from trtstudio.cache.watch import FolderWatch
from trtstudio.explain.plan import recipe_for

ON_H100 = "ort=1.17.1,cuda=11080,tensorrt=8.6.0,sm=90,os=linux"


@pytest.fixture
def audit(cli):
    def run(folder, *given, assume=ON_H100):
        run = cli(
            "audit", folder, "--json", "--no-run", "--assume", assume, *(f"--model={one}" for one in given), status=None
        )
        verdicts = {file["verdict"] for file in run.json["files"]}
        assert run.status == bool(verdicts - {"current", "unverified", "orphan"})
        return run.json["files"]

    return run


@pytest.mark.parametrize(
    ("folder", "given", "verdicts", "words"),
    [
        ("static_file", [ADD_STATIC], ["unverified"], "says nothing about the weights"),
        ("static_blob", [ADD_STATIC], ["unverified"], "loaded as a blob"),
        ("prefix_fp16", [ADD_STATIC, SPLIT], ["unverified"], "fits add_static.onnx"),
        ("stale_file", [SCALE["v2"]], ["unverified"], "fits scale.onnx"),
        ("stale_file", [SCALE["v1"], SCALE["v2"]], ["collision"], "v2/scale.onnx differ"),
        ("stale_file", [SCALE["v1"], SCALE["v1"]], ["unverified"], "fits scale.onnx"),
        ("static_blob", [ADD_STATIC, ADD_DYNAMIC], ["collision"], "all map to this name"),
        ("static_file", [SPLIT], ["orphan"], "No known model"),
        ("static_file", [], ["orphan"], "No model was given"),
        ("cut_engine", [ADD_STATIC], ["damaged"], "12,166 bytes, where its header says 24,332"),
        ("bad_profile", [ADD_DYNAMIC], ["unverified", "damaged"], "does not hold"),
        ("context_dynamic", [ADD_DYNAMIC], ["unverified"] * 3, "fits add_dynamic.onnx"),
        ("context_embedded", [ADD_STATIC], ["unverified"] * 2, "fits add_static.onnx"),
        ("context_absolute", [ADD_STATIC], ["unverified", "damaged"], "absolute"),
        ("context_split", [SPLIT], ["unverified", "unverified", "damaged"], "was split"),
        ("timing", [SCALE["v1"]], ["unverified"] * 2, "holds no weights"),
    ],
)
def test_verdicts_on_the_providers_folders(audit, folder, given, verdicts, words):
    files = audit(H100 / folder, *given)
    assert [file["verdict"] for file in files] == verdicts and words in files[-1]["reason"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("sm=86", "sm90, and this GPU is sm86"),
        ("tensorrt=101601", "TensorRT 8.6.0.12"),
        ("ort=1.32.0", "ONNX Runtime 1.17.1"),
    ],
)
def test_another_runtimes_engine_is_still_traced(audit, change, words):
    (file,) = audit(H100 / "static_file", ADD_STATIC, assume=f"{ON_H100},{change}")
    assert (file["verdict"], file["model"]) == ("other-runtime", str(ADD_STATIC)) and words in file["reason"]


def test_a_model_in_the_folder_is_found(audit):
    shutil.copytree(H100 / "static_file", "app")
    shutil.copy(ADD_STATIC, "app")
    assert [file["verdict"] for file in audit("app")] == ["unverified"]


def test_a_recorded_engine_is_current_for_its_model_and_stale_for_the_next(audit):
    shutil.copytree(H100 / "stale_file/cache", "cache")
    job = Job.of(trtstudio.Source.of(SCALE["v1"]), trtstudio.settings(verbatim=True))
    records.record(next(Path("cache").iterdir()), recipe_for(job, ON_H100, Monitor()).identity)
    assert [audit("cache", SCALE[version])[0]["verdict"] for version in ("v1", "v2")] == ["current", "stale"]


def test_a_build_through_its_life(audit):
    def verdicts(*given):
        return {file["verdict"] for file in audit("out", *given)}

    path = models.linear("m.onnx")
    engine = trtstudio.compile(path, target="rtx", out="out").files[1]
    assert verdicts() == {"current"}
    assert verdicts(models.linear("new/m.onnx", seed=1)) == {"current"}
    models.linear(path, seed=1)
    assert verdicts() == {"stale"}
    path.unlink()
    assert verdicts() == {"orphan"}
    assert verdicts(models.linear("renamed.onnx")) == {"current"}
    engine.write_bytes(engine.read_bytes()[:-1] + b"!")
    assert verdicts() == {"damaged"}


def tree(folder="c"):
    return sorted(path.name for path in Path(folder).rglob("*") if path.is_file())


def test_prune_previews_and_then_trashes_only_cache_files(cli, trashed):
    shutil.copytree(H100 / "cut_engine/cache", "c")
    (engine,) = tree()
    Path("c/notes.engine").write_text("mine")
    Path("c/table.cache").write_text("TRT-1\nX: 1")
    shutil.copy(ADD_STATIC, "c")
    assert "Preview: 1 file" in cli("prune", "c").out and trashed() == []
    cli("prune", "c", "--max-size=0", "--yes")
    assert trashed() == [engine] and tree() == ["add_static.onnx", "notes.engine", "table.cache"]


def test_prune_by_age_and_by_budget_takes_engines_with_their_profiles(cli):
    for days, name in enumerate(("dynamic_first", "dynamic_grown", "dynamic_explicit")):
        for path in Path(shutil.copytree(H100 / name / "cache", f"c/{name}")).iterdir():
            os.utime(path, (time.time() - days * 86400,) * 2)

    def chosen(*flags):
        return [Path(file["path"]).parent.name for file in cli("prune", "c", "--json", *flags).json["files"]]

    assert chosen("--older-than=36h") == ["dynamic_explicit"] * 2
    assert chosen("--max-size=30kB") == ["dynamic_explicit"] * 2 + ["dynamic_grown"] * 2
    assert chosen("--max-size=1MB") == []


def test_prune_spares_an_engine_that_a_kept_context_model_needs(cli):
    shutil.copytree(H100 / "context_dir/out", "c")
    os.utime(next(Path("c/cache").iterdir()), (0, 0))
    os.utime("c/add_static_ctx.onnx")
    for folder in ("c", "c/cache"):
        outcome = cli("prune", folder, "--older-than=1d", "--yes", "--json").json
        assert outcome["files"] == [] and "needs it" in outcome["spared"][0]["spared"]
    cli("prune", "c", "--max-size=0", "--yes")
    assert tree() == []


def test_prune_follows_no_link_and_leaves_a_build_in_progress(cli, trashed):
    shutil.copytree(H100 / "cut_engine/cache", "outside")
    shutil.copytree("outside", "c/.building-x/build")
    Path("c/folder").symlink_to("../outside")
    Path("c/file.engine").symlink_to(next(Path("outside").absolute().iterdir()))
    cli("prune", "c", "--max-size=0", "--yes")
    assert trashed() == []


def test_prune_takes_a_build_whole_but_not_what_the_user_put_in_it(cli, trashed):
    plain, noted = (trtstudio.compile(SCALE[version], target="rtx", out="c").folder for version in ("v1", "v2"))
    (noted / "notes.txt").touch()
    cli("prune", "c", "--verdict=current", "--yes")
    assert plain.name in trashed() and tree() == ["notes.txt"]


def test_prune_leaves_a_file_that_grew_since_the_preview(trashed):
    root = Path(shutil.copytree(H100 / "cut_engine/cache", "c")).absolute()
    chosen = prune.choose(root, trtstudio.audit(root), prune.Criteria(["damaged"]))
    shutil.copy(next(H100.glob("static_file/cache/*")), root)
    assert len(chosen.files) == 1 and prune.carry_out(chosen).files == [] and trashed() == []


@pytest.mark.parametrize("has_events", [True, False], ids=["local", "share"])
def test_the_watch_survives_renames_and_a_recreated_root(monkeypatch, has_events):
    if has_events:
        monkeypatch.setattr("trtstudio.cache.watch._LOOK_AGAIN_SECONDS", 0.3)
    else:
        monkeypatch.setattr(FolderWatch, "on_any_event", lambda *_: None)
    root, listings = Path("root").absolute(), queue.SimpleQueue()
    watch = FolderWatch(root, listings.put)

    def expect(*names):
        while sorted(str(Path(at).relative_to(root)) for at in listings.get(timeout=20)) != list(names):
            pass

    expect()
    for _ in range(2):
        (root / "a").mkdir(parents=True)
        (root / "a/one").touch()
        expect("a/one")
        (root / "a").rename(root / "b")
        expect("b/one")
        shutil.rmtree(root)
        expect()
    watch.stop()
