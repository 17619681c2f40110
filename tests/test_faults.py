"""Whatever goes wrong midway, nothing half-made is published and no process is left."""

import errno
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

import trtstudio
from tests import models
from tests.models import SCALE
from trtstudio.build.job import Job
from trtstudio.build.queue import BuildQueue
from trtstudio.model.source import Source

WORKER_PHASES = ["Parsing the model", "Building the engine"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def workers(parent=None):
    return [child for child in psutil.Process(parent).children() if child.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("phase", WORKER_PHASES)
@pytest.mark.parametrize(("number", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSEGV, "crashed")])
def test_a_worker_that_dies(phase, number, words):
    def kill(now):
        if now == phase:
            workers()[0].send_signal(number)

    with pytest.raises(trtstudio.BuildError, match=words):
        trtstudio.compile(models.minilm(), target="rtx", out="out", progress=kill)
    assert list(Path("out").iterdir()) == [] and workers() == []


@pytest.mark.parametrize("phase", ["Starting TensorRT-RTX", *WORKER_PHASES, "Publishing"])
def test_an_application_that_is_killed(phase):
    kept = trtstudio.compile(SCALE["v1"], target="rtx", out="out").folder
    code = f"""
import os, signal, trtstudio
stop = lambda now: now == {phase!r} and os.kill(os.getpid(), signal.SIGSTOP)
trtstudio.compile({str(models.minilm())!r}, target="rtx", out="out", progress=stop)
"""
    with subprocess.Popen([sys.executable, "-c", code]) as application:
        wait_until(lambda: psutil.Process(application.pid).status() == psutil.STATUS_STOPPED)
        children = workers(application.pid)
        # A build in progress is another process's to clean up.
        trtstudio.compile(SCALE["v1"], target="rtx", out="out")
        assert list(Path("out").glob(".building-*/"))
        application.kill()
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert {one.build for one in trtstudio.audit("out")} == {str(kept)}
    assert trtstudio.compile(SCALE["v1"], target="rtx", out="out").reused
    assert list(Path("out").absolute().iterdir()) == [kept]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_the_command(number):
    command = [sys.executable, "-m", "trtstudio", "compile", models.minilm(), "--target=rtx", "--out=out"]
    # A test run in the background would hand down an ignored SIGINT.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        next(line for line in process.stderr if "Building the engine" in line)
        process.send_signal(number)
        assert process.stderr.read() == "error: Cancelled.\n"
    assert process.returncode == 130 and list(Path("out").iterdir()) == []


def test_cancel_does_not_wait_for_a_worker_that_hangs(monkeypatch):
    def freeze(entry):
        if entry.phase == "Building the engine":
            workers()[0].suspend()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    queue = BuildQueue(freeze)
    job = Job.of(Source.of(models.minilm()), trtstudio.settings(target="rtx"), "out")
    running, waiting = queue.submit(job), queue.submit(job)
    wait_until(lambda: running.phase == "Building the engine")
    queue.cancel(waiting)
    assert (running.state, waiting.state) == ("running", "cancelled")
    queue.close()
    assert running.state == "cancelled" and workers() == [] and list(Path("out").iterdir()) == []


@pytest.mark.parametrize("phase", ["Starting TensorRT-RTX", "Publishing"])
@pytest.mark.parametrize("change", [lambda path: models.linear(path, seed=1), Path.unlink], ids=["changed", "removed"])
def test_a_model_that_changes_midway(phase, change):
    path = models.linear("m.onnx")
    with pytest.raises(trtstudio.BuildError, match="changed during the build"):
        trtstudio.compile(path, target="rtx", out="out", progress=lambda now: now == phase and change(path))
    assert list(Path("out").iterdir()) == []


def test_a_disk_that_fills_under_the_worker():
    python = Path("python")
    python.write_text(f'#!/bin/sh\nulimit -f 64\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    with pytest.raises(trtstudio.BuildError, match="Free some space"):
        trtstudio.compile(SCALE["v1"], target="rtx", out="out", python=python.absolute())
    assert list(Path("out").iterdir()) == []


def test_a_disk_that_fills_while_publishing_or_saving(cli, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    preset_text = "format = 1\nembed = true\n"
    Path("p.toml").write_text(preset_text)
    monkeypatch.setattr(os, "fsync", full)
    assert "Free some space" in cli("compile", SCALE["v1"], "--target=rtx", "--out=out", status=2).err
    assert "Free some space" in cli("plan", SCALE["v1"], "--save-preset=p.toml", status=2).err
    assert sorted(map(str, Path().rglob("*"))) == ["out", "p.toml"] and Path("p.toml").read_text() == preset_text


def test_a_read_only_folder_serves_its_builds_and_refuses_new_ones():
    def compile_there(model):
        # Root writes anywhere, unless it gives up that right.
        limits = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
        command = [*limits, sys.executable, "-m", "trtstudio", "compile", model, "--target=rtx", "--out=out"]
        return subprocess.run(command, capture_output=True, text=True)

    kept = trtstudio.compile(SCALE["v1"], target="rtx", out="out").folder
    for folder in (kept, kept.parent):
        folder.chmod(0o555)
    old, new = map(compile_there, (SCALE["v1"], SCALE["v2"]))
    assert old.returncode == 0 and "reused" in old.stdout
    assert new.returncode == 2 and "Permission denied.\nCheck its permissions" in new.stderr
    assert list(kept.parent.iterdir()) == [kept]


def test_publishing_outlasts_a_file_that_windows_reports_in_use(cli, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def in_use_at_first(old, new):
        if old.is_dir() and refusals:
            refusals[-1].winerror = 32
            raise refusals.pop()
        return replace(old, new)

    monkeypatch.setattr(Path, "replace", in_use_at_first)
    built = cli("compile", SCALE["v1"], "--target=rtx", "--json").json
    assert not refusals and Path(built["entry"]).is_file()
