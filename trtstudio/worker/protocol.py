"""A request is one line of JSON on standard input. Replies are marked lines among the log."""

import json
import os
from typing import Any

MARK = "\x1etrtstudio "
TF32_OVERRIDE = "NVIDIA_TF32_OVERRIDE"
Json = dict[str, Any]


class TaskError(Exception):
    """A failure that the parent can explain, given its kind and details."""

    def __init__(self, kind: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.kind = kind
        self.details = details


def send(**message: object) -> None:
    data = f"{MARK}{json.dumps(message)}\n".encode()
    while data:
        data = data[os.write(1, data) :]
