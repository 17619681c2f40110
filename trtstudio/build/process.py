"""Runs one worker task in a child process, because TensorRT cannot be interrupted and may crash."""

import contextlib
import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO

from trtstudio.build.monitor import POLL_SECONDS, Monitor
from trtstudio.errors import BuildError, explained, require_utf8
from trtstudio.worker import boot
from trtstudio.worker.protocol import MARK, Json

IS_PACKAGED = hasattr(sys, "frozen")
OWN_PYTHON = str(Path(sys.executable).with_stem("trtstudio")) if IS_PACKAGED else sys.executable
"""In the packaged app it is the console executable, since a windowed one has no pipes."""

# ONNX Runtime colours its log, and on Windows writes it as UTF-16 among other libraries' plain text.
_NOISE = re.compile(r"\x1b\[[0-9;]*m|[\0\r\n]")
_ERROR_LINE = re.compile(r"\[E:onnxruntime[^\]]*\] (?:\[[^\]]*ERROR\] )?(.*)|\[TRT\] \[E\] (.*)")


class WorkerError(BuildError):
    """A task failed or its process died. Callers that know the task explain it better."""

    def __init__(self, kind: str, message: str, details: Json, error_lines: list[str], remedy: str = "") -> None:
        super().__init__(plain_message(message), remedy)
        self.kind = kind
        self.details = details
        self.error_lines = error_lines


def plain_message(message: str) -> str:
    """Without ONNX Runtime's status codes and the C++ signatures that it puts in front."""
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(
        r"\S+\.(?:cc|h|cpp):\d+ [^\n]*?onnxruntime::[^\n]*?\)(?: const)?(?: \[with [^\]]*\])? ", "", message
    )
    message = re.sub(r"^Load model from .*? failed:", "", message)
    return " ".join(message.split())[:600].rstrip(".") + "."


def run_worker(
    python: str,
    task: str,
    request: Json,
    monitor: Monitor,
    cwd: Path | None = None,
    on_line: Callable[[str], object] = lambda _: None,
) -> Json:
    # A binding that rejects an argument quotes all of them, the model's bytes included.
    require_utf8(request)
    with explained(f"start {python}"):
        process = subprocess.Popen(
            _command(python),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=_environment(python),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    assert process.stdin and process.stdout
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_pump, args=(process.stdout, lines), daemon=True).start()
    errors: deque[str] = deque(maxlen=20)
    last_line = ""
    try:
        # A worker that dies before it reads is reported below, with its last words.
        with contextlib.suppress(OSError):
            process.stdin.write(json.dumps(request | {"task": task}).encode() + b"\n")
            process.stdin.flush()
        while True:
            monitor.check()
            try:
                raw = lines.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if not raw:
                raise _death(process, last_line, list(errors))
            line, _, reply = _NOISE.sub("", raw.decode(errors="replace")).partition(MARK)
            if line:
                last_line = line
                if match := _ERROR_LINE.search(line):
                    errors.append(match[1] or match[2] or "")
                monitor.log(line)
                on_line(line)
            match json.loads(reply or "{}"):
                case {"phase": phase}:
                    monitor.phase(phase)
                case {"result": dict(result)}:
                    return result
                case {"error": error}:
                    raise WorkerError(error["kind"], error["message"], error["details"], list(errors))
    finally:
        _kill(process)
        with contextlib.suppress(OSError):
            process.stdin.close()
        process.wait()


def _command(python: str) -> list[str]:
    return [python, "--worker"] if IS_PACKAGED and python == OWN_PYTHON else [python, "-u", boot.__file__]


def _environment(python: str) -> dict[str, str]:
    # Another interpreter must not import our packages, and the provider must see only our options.
    hidden = ("ORT_TENSORRT_", "ORT_DUMP_EP_", "ORT_EP_CONTEXT_", "ORT_LOAD_CONFIG_FROM_MODEL")
    foreign = () if python == OWN_PYTHON else ("PYTHONPATH", "PYTHONHOME")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(hidden) and key not in foreign}
    # ONNX Runtime would report to its maker on each of the user's models that we look at.
    return kept | {"ORT_DISABLE_TELEMETRY": "1"}


def _pump(output: IO[bytes], lines: "queue.SimpleQueue[bytes]") -> None:
    with output:
        for line in output:
            lines.put(line)
    lines.put(b"")


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With its children: a runtime may be a script that starts the real interpreter."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _death(process: "subprocess.Popen[bytes]", last_line: str, errors: list[str]) -> WorkerError:
    status = process.wait()
    if status == -9:
        how, remedy = "was killed", "If you did not kill it, the system ran out of memory; free some and try again."
    elif status < 0:
        how = f"crashed ({signal.strsignal(-status)})"
        remedy = "Try a lower optimization level or another runtime; the log shows how far it got."
    else:
        how, remedy = f"ended with status {status} and no answer", "Check the runtime with `trtstudio doctor`."
    last = f" Its last words: {last_line[-300:]}" if last_line and status != -9 else ""
    return WorkerError("died", f"The worker {how}.{last}", {}, errors, remedy)
