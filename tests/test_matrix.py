"""Many models for many GPUs on one machine, and choosing among the builds."""

import json
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import trtstudio
from tests import models
from tests.models import ADD_STATIC, SCALE, SPLIT
from trtstudio.build import queue
from trtstudio.build.diagnosis import Availability
from trtstudio.build.job import Job
from trtstudio.build.runtime import Gpu, load_runtime
from trtstudio.build.shipped import pick_build

AVAILABLE = Availability(True)


def machine_with(*cards):
    gpus = [Gpu(f"card {sm}", sm, str(index)) for index, sm in enumerate(cards)]
    return replace(load_runtime(), gpus=gpus, runs_rtx=AVAILABLE, targets=dict.fromkeys(("tensorrt", "rtx"), AVAILABLE))


def test_each_pair_is_built_once_and_a_rerun_does_what_is_missing(cli):
    def run(*arguments):
        out = cli("compile", *arguments, "--target=rtx", "--out=out", "--json", status=None).out
        return [(one["model"], one["sm"], one.get("reused")) for one in map(json.loads, out.splitlines())]

    failures = [("split.onnx", sm, None) for sm in (86, 89)]
    first = run(SPLIT, SCALE["v1"], SCALE["v1"], "--sm=86", "--sm=89,86")
    assert first == [*failures, ("scale.onnx", 86, False), ("scale.onnx", 89, False)]
    assert [reused for *_, reused in run(SCALE["v1"], "--sm=86,89,120,70")] == [True, True, False, None]
    assert len(list(Path("out").iterdir())) == 3


def test_every_gpu_is_used_and_each_runs_one_build(monkeypatch):
    monkeypatch.setattr(queue, "load_runtime", lambda *_: machine_with(89, 86, 89))
    together, running, seen = threading.Barrier(3, timeout=30), set(), []

    def occupy(job, monitor):
        assert job.device not in running
        running.add(job.device)
        seen.append((job.settings.sm, job.device))
        together.wait()
        running.remove(job.device)

    monkeypatch.setattr(queue, "run_job", occupy)
    builds, source = queue.BuildQueue(lambda _: None), trtstudio.Source.of(ADD_STATIC)
    entries = [builds.submit(Job.of(source, trtstudio.settings(sm=sm))) for sm in (89, 89, 89, 89, 86, 86)]
    assert all(entry.finished.wait(60) and entry.state == "done" for entry in entries)
    assert sorted(seen) == sorted([(89, 0), (89, 2), (86, 1)] * 2)


def test_a_shipped_folder_gives_the_closest_build_or_says_what_is_missing():
    def picked(sm, name=None):
        return pick_build(Path("out").absolute(), name, machine_with(sm), trtstudio.Settings()).folder

    def build(model, **changes):
        return trtstudio.compile(model, target="rtx", out="out", **changes).folder

    ampere, ada = build(SCALE["v1"], sm=86), build(SCALE["v1"], sm=89)
    assert (picked(86), picked(89)) == (ampere, ada)
    with pytest.raises(trtstudio.BuildError, match=r"made for sm 86, and this runtime has 120.*--sm 120"):
        picked(120)
    portable, other = build(SCALE["v1"]), build(ADD_STATIC)
    assert (picked(120, "scale"), picked(89, "scale"), picked(89, "add_static.onnx")) == (portable, ada, other)
    with pytest.raises(trtstudio.InputError, match="name="):
        picked(89)
    next(ada.glob("*.engine")).write_bytes(b"cut")
    with pytest.raises(trtstudio.BuildError, match="missing or changed"):
        picked(89, "scale")
    build(SCALE["v2"], sm=89)
    with pytest.raises(trtstudio.InputError, match="several versions"):
        picked(86, "scale")


def test_a_shipped_build_is_not_replayed_with_inputs_that_would_go_stale(monkeypatch):
    model = models.write("m.onnx", "g (int64[4] x) => (float[4] y) { y = Cast <to = 1> (x) }")
    trtstudio.compile(model, target="rtx", out="out")
    monkeypatch.setattr("trtstudio.api.load_runtime", lambda *_: replace(machine_with(89), tensorrt="8.6.0"))
    with pytest.raises(trtstudio.InputError, match="first values of the int64 input 'x'"):
        trtstudio.session("out", options={"trt_cuda_graph_enable": True})


def test_one_command_uses_one_target_and_says_which(cli, mock_gpu):
    run = cli("compile", SCALE["v1"], "--sm=89", "--sm=90", "--out=out", "--json", status=2)
    built, refused = map(json.loads, run.out.splitlines())
    assert "All 2 builds use the rtx target." in run.err
    assert built["target"] == "rtx" and "cannot build for sm90" in refused["error"]["cause"]
    assert "All 2 builds use the tensorrt target." in cli("compile", SCALE["v1"], ADD_STATIC, "--sm=90").err


@pytest.mark.parametrize("is_pruned", [True, False])
def test_older_build_does_not_answer_for_build_without_manifest(cli, mock_gpu, trashed, is_pruned):
    path = Path("m.onnx")
    newest = [trtstudio.compile(models.linear(path, seed=seed), out="out", prove=False) for seed in range(2)][-1]
    manifest_path = newest.folder / "manifest.json"
    if is_pruned:
        manifest_path.write_bytes(manifest_path.read_bytes()[:100])
        cli("prune", "out", "--verdict=damaged", "--yes")
        assert trashed() == [newest.folder.name]
    else:
        manifest_path.unlink()
        with pytest.raises(trtstudio.InputError, match=f"Restore or remove .*{newest.folder.name}"):
            trtstudio.session("out")
