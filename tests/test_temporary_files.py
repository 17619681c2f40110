"""The next run removes the temporary files of a killed process, and none of a live one."""

import gc
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import trtstudio
from tests import models
from trtstudio.cache.manifest import folder_digests, read_manifest, write_manifest

KILLED_PLAN = """
import os, trtstudio, trtstudio.explain.analysis as analysis
analysis.open_skeleton = lambda source: os.kill(os.getpid(), 9)
trtstudio.plan("m.onnx")
"""
KILLED_SESSION = "import os, trtstudio; session = trtstudio.session('out'); os.kill(os.getpid(), 9)"


@pytest.fixture
def list_temporary_files(monkeypatch):
    (directory := Path("temporary").absolute()).mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return lambda: sorted(directory.glob("trtstudio*"))


def test_plan_removes_directory_of_killed_plan(list_temporary_files):
    models.linear("m.onnx")
    assert subprocess.run([sys.executable, "-c", KILLED_PLAN]).returncode == -9 and list_temporary_files()
    trtstudio.plan("m.onnx")
    assert list_temporary_files() == []


def test_session_removes_cache_copy_of_killed_session_only(mock_gpu, list_temporary_files):
    build = trtstudio.compile(models.dynamic_split("m.onnx"), out="out").folder
    add_profile(build)
    live_session = trtstudio.session("out")
    live_files = list_temporary_files()
    assert subprocess.run([sys.executable, "-c", KILLED_SESSION]).returncode == -9
    assert live_files and set(list_temporary_files()) > set(live_files)
    trtstudio.session("out")
    gc.collect()
    assert list_temporary_files() == live_files
    del live_session
    gc.collect()
    assert list_temporary_files() == []


def add_profile(build):
    """The provider learns a partitioned model's ranges by running it and saves them, which the mock does not."""
    next(build.glob("cache/*.engine")).with_suffix(".profile").touch()
    write_manifest(build, replace(read_manifest(build / "manifest.json"), files=folder_digests(build)))
