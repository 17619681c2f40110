"""Does one task, replies, and exits."""

import ctypes
import importlib
import json
import os
import signal
import sys
import tempfile
import threading
import traceback

from .protocol import TaskError, send

_PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    # The kernel's signal needs no interpreter lock, which TensorRT can hold for minutes.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    # On Windows, a read that waits on standard input blocks every library that looks at it while it loads.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def exit_when_input_closes() -> None:
        while os.read(pipe, 4096):
            pass
        os._exit(1)

    threading.Thread(target=exit_when_input_closes, daemon=True).start()


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    _die_with_parent()
    tempfile.tempdir = request.get("temporary_directory")
    module, function = request["task"].split(".")
    try:
        send(result=getattr(importlib.import_module(f".{module}", __package__), function)(request))
    except TaskError as error:
        send(error={"kind": error.kind, "message": str(error), "details": error.details})
    except Exception as error:
        # After these words, pybind11 quotes every argument, which may be a whole model.
        kind, message = type(error).__name__, str(error).partition("Invoked with:")[0]
        traceback.print_tb(error.__traceback__)
        print(f"{kind}: {message}", file=sys.stderr)
        send(error={"kind": kind, "message": message, "details": {}})
    sys.stdout.flush()
    # Tearing down CUDA takes time and sometimes crashes, and the system frees it all anyway.
    os._exit(0)
