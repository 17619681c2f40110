"""Builds engines through ONNX Runtime's TensorRT provider."""

from pathlib import Path

import onnxruntime as ort

from . import cases
from .protocol import Json, send
from .sessions import open_session

_VERBOSE, _WARNING = 0, 2


def build(request: Json) -> Json:
    # Progress and placement are reported nowhere but in the verbose log.
    ort.set_default_logger_severity(_VERBOSE)
    options = ort.SessionOptions()
    options.log_severity_level = _VERBOSE
    session = open_session(request["session"], options)
    if request["cases"]:
        # Without profiles, the provider builds for the shapes that it is run with.
        folder = Path(request["cases"])
        quiet = ort.RunOptions()
        quiet.log_severity_level = _WARNING
        for index in range(cases.wait_for_cases(folder)):
            send(phase="First run")
            session.run(None, cases.load_session_feed(session, folder, index, request["inputs"]), quiet)
    return {}
