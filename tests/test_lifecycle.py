"""In any order of operations, no load returns another model's outputs, and every removed file is in the trash."""

import contextlib
import importlib
import os
import signal
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import trtstudio
from tests import models
from trtstudio.build.process import WorkerError
from trtstudio.cli.main import main

NAMES = st.sampled_from(["a.onnx", "b.onnx"])
FACTORS = st.sampled_from([2, 3, 5])
INDICES = st.integers(0, 7)
DAMAGES = st.sampled_from(["substitute", "delete", "truncate"])
KILL_PHASES = st.sampled_from(["Starting TensorRT", "Loading the build", "Publishing"])
# Validation is off, so that it cannot hide a wrong engine.
SETTINGS = trtstudio.settings(prove=False)


def read_files(directory, pattern):
    return {path: path.read_bytes() for path in directory.glob(pattern) if path.is_file()}


class Lifecycle(RuleBasedStateMachine):
    """Each model multiplies by a factor, so an output identifies the model that produced it."""

    def __init__(self, root, trash, outcomes):
        super().__init__()
        self.root, self.trash, self.outcomes = Path(tempfile.mkdtemp(dir=root)), trash, outcomes
        self.out, self.factors, self.builds = self.root / "out", {}, {}
        self.out.mkdir()
        self.old_trash, self.known_files = set(trash.glob("*")), {}

    def read_user_files(self):
        return read_files(self.root, "*.onnx") | read_files(self.out, "[!.]*/**/*")

    def list_builds(self):
        return [path for path in self.builds if any(path.glob("*.engine")) or any(path.glob("*_ctx.onnx"))]

    def get_loaded_factor(self, session):
        self.outcomes["loaded"] += 1
        return session.run(None, {"x": np.ones(1, np.float32)})[0].item()

    @initialize()
    def create_models(self):
        for name, factor in (("a.onnx", 2), ("a.onnx", 5), ("b.onnx", 3)):
            self.retrain_and_compile(name, factor)

    @rule(name=NAMES, factor=FACTORS)
    def retrain(self, name, factor):
        models.write(self.root / name, "g (float[1] x) => (float[1] y) { y = Mul (x, k) }", k=np.float32([factor]))
        self.factors[name], self.known_files = factor, self.read_user_files()

    @rule()
    def rename(self):
        """Exchanges the names of the two models, which keeps their sizes and modification times."""
        for old, new in (("a.onnx", "swap"), ("b.onnx", "a.onnx"), ("swap", "b.onnx")):
            (self.root / old).rename(self.root / new)
        self.factors = {"a.onnx": self.factors["b.onnx"], "b.onnx": self.factors["a.onnx"]}
        self.known_files = self.read_user_files()

    @rule(name=NAMES, embed=st.booleans())
    def compile(self, name, embed):
        result = trtstudio.compile(self.root / name, SETTINGS, embed=embed, out=self.out)
        self.builds[result.folder] = name, self.factors[name]
        assert self.get_loaded_factor(trtstudio.session(result.folder)) == self.factors[name]

    @rule(name=NAMES, factor=FACTORS)
    def retrain_and_compile(self, name, factor):
        self.retrain(name, factor)
        self.compile(name, embed=False)

    @rule(name=NAMES, phase=KILL_PHASES)
    def kill_compile(self, name, phase):
        if not (process_id := os.fork()):
            try:
                kill = lambda current: current == phase and os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
                trtstudio.compile(self.root / name, SETTINGS, out=self.out, progress=kill)
            finally:
                os._exit(0)
        self.outcomes["killed"] += os.WIFSIGNALED(os.waitpid(process_id, 0)[1])

    @rule(index=INDICES, damage=DAMAGES)
    def corrupt_manifest(self, index, damage):
        self.corrupt("manifest.json", index, damage)

    @rule(index=INDICES, damage=DAMAGES, pattern=st.sampled_from(["*.engine", "*_ctx.onnx"]))
    def corrupt_engine(self, index, damage, pattern):
        self.corrupt(pattern, index, damage)

    def corrupt(self, pattern, index, damage):
        if paths := sorted(self.out.glob(f"[!.]*/{pattern}")):
            path, other = paths[index % len(paths)], paths[(index + 1) % len(paths)]
            if damage == "delete":
                path.unlink()
            else:
                path.write_bytes(path.read_bytes()[:100] if damage == "truncate" else other.read_bytes())
            self.known_files = self.read_user_files()

    @rule()
    def audit(self):
        for file in trtstudio.audit(self.out):
            if file.verdict == "current" and file.build:
                assert self.builds[Path(file.build)][1] in self.factors.values()

    @rule(flags=st.sampled_from([[], ["--verdict=damaged"], ["--verdict=orphan"], ["--max-size=2kB"]]))
    def prune(self, flags):
        assert main(["prune", str(self.out), "--yes", *flags]) == 0

    @rule(name=NAMES)
    def load_model(self, name):
        self.compile(name, embed=False)
        assert self.get_loaded_factor(trtstudio.session(self.root / name, SETTINGS, out=self.out)) == self.factors[name]

    @invariant()
    def check_directory_loads(self):
        """A directory may refuse to load. It may answer only where all of the model's builds agree."""
        for name in self.factors:
            with contextlib.suppress(trtstudio.StudioError):
                factor = self.get_loaded_factor(trtstudio.session(self.out, name=name))
                assert {self.builds[path][1] for path in self.list_builds() if self.builds[path][0] == name} == {factor}

    @invariant()
    def check_build_loads(self):
        for path in self.list_builds():
            with contextlib.suppress(trtstudio.StudioError):
                assert self.get_loaded_factor(trtstudio.session(path)) == self.builds[path][1]

    @invariant()
    def check_removed_files_are_in_trash(self):
        current_files, entries = self.read_user_files(), set(self.trash.glob("*"))
        removed = Counter(content for path, content in self.known_files.items() if current_files.get(path) != content)
        trashed = Counter(
            path.read_bytes()
            for entry in entries - self.old_trash
            for path in (entry, *entry.rglob("*"))
            if path.is_file()
        )
        assert removed <= trashed
        self.outcomes["trashed"] += removed.total()
        self.known_files, self.old_trash = current_files, entries


@pytest.fixture
def in_process_workers(mock_gpu, monkeypatch, capfd):
    """Starting a worker process takes a second, which would leave time for few steps."""

    def run_worker(python, task, request, monitor, cwd, on_line=lambda line: None):
        module_name, function_name = task.split(".")
        function = getattr(importlib.import_module(f"trtstudio.worker.{module_name}"), function_name)
        capfd.readouterr()
        try:
            with contextlib.chdir(cwd):
                result = function(request)
        except Exception as error:
            raise WorkerError(type(error).__name__, str(error), {}, []) from error
        for line in capfd.readouterr().err.splitlines():
            on_line(line)
        return result

    monkeypatch.setattr(ort, "set_default_logger_severity", lambda severity: None)
    for module in ("provider", "validator"):
        monkeypatch.setattr(f"trtstudio.build.{module}.run_worker", run_worker)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_loads_are_correct_and_removed_files_are_in_trash(in_process_workers, home, tmp_path):
    outcomes = Counter()
    run_state_machine_as_test(
        lambda: Lifecycle(tmp_path, home / "Trash/files", outcomes),
        settings=settings(max_examples=25, stateful_step_count=20),
    )
    assert min(outcomes["loaded"], outcomes["killed"], outcomes["trashed"]) >= 5, outcomes
