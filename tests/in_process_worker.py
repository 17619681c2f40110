"""Runs worker tasks in the test's own process, for suites that would otherwise start thousands of interpreters."""

import importlib
import json
import os

from trtstudio.build.process import WorkerError
from trtstudio.worker.protocol import TaskError


def use_in_process_workers(monkeypatch):
    """Needs the mock_gpu fixture."""
    import mock_provider
    import onnxruntime

    def run_worker(python, task, request, monitor, cwd=None, on_line=None):
        module, function = task.split(".")
        log_lines = []
        with monkeypatch.context() as patch:
            if on_line:
                patch.setattr(mock_provider, "write_log", log_lines.extend)
            try:
                result = getattr(importlib.import_module(f"trtstudio.worker.{module}"), function)(
                    json.loads(json.dumps(request))
                )
            except Exception as error:
                kind = error.kind if isinstance(error, TaskError) else type(error).__name__
                raise WorkerError(kind, str(error), {}, []) from error
        for line in log_lines:
            on_line(line)
        return json.loads(json.dumps(result))

    for name in ("provider", "reference", "validator"):
        monkeypatch.setattr(f"trtstudio.build.{name}.run_worker", run_worker)
    monkeypatch.setattr(onnxruntime, "set_default_logger_severity", lambda _: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
