"""Validates a manifest's `load_options`, which reach the provider and exported source code."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from trtstudio.cache.errors import DamagedFileError
from trtstudio.errors import InputError
from trtstudio.files import is_inside
from trtstudio.options.table import Option, Target, Value, all_options
from trtstudio.options.values import parse_value

_SHAPE_ENTRY = re.compile(r"[^:,]+:[-0-9x]*")
_RECOMPILE = "Compile the model again."


def escapes_directory(relative_path: str) -> bool:
    """Lexical, and by Windows rules too, since a build is loaded on other systems than the one that wrote it."""
    path = PureWindowsPath(relative_path)
    return bool(path.anchor) or ".." in path.parts or "\0" in relative_path


def validate_load_options(load_options: Mapping[str, Value], target: Target, manifest_path: Path) -> None:
    for key, value in load_options.items():
        subject = f"{manifest_path} sets load_options[{key!r}] to {value!r:.200}"
        option = all_options().get(key)
        if option is None or (option.type == "choice" and value not in option.choices):
            raise InputError(
                f"{subject}, which this TRT Studio does not know.", "Upgrade TRT Studio, or compile the model again."
            )
        if violation := _find_violation(option, value, target):
            raise DamagedFileError(f"{subject}, which {violation}.", _RECOMPILE)
        if option.type == "folder" and not is_inside(manifest_path.parent / str(value), manifest_path.parent):
            raise InputError(f"{subject}, which is a link out of the build directory.", "Replace the link by a copy.")


def _find_violation(option: Option, value: Value, target: Target) -> str:
    if option.provider not in (target, "cuda", "session") and not option.serves(target):
        return f"is not an option of the {target} target"
    if option.type == "address":
        return "is a memory address, and is valid only in the process that allocated it"
    expected_type = {"bool": bool, "int": int, "size": int}.get(option.type, str)
    if type(value) is not expected_type:
        return f"is not of type {expected_type.__name__}"
    try:
        parsed_value = parse_value(option, value)
    except InputError as error:
        return f"is not a valid value. {error.remedy.rstrip('.')}"
    if option.pattern and parsed_value != value:
        return "has leading or trailing whitespace"
    if option.type == "shapes" and not all(map(_SHAPE_ENTRY.fullmatch, str(value).split(","))):
        return "is not a list of NAME:SHAPE entries"
    # A library lies outside the build by design; loading one requires the caller's consent instead.
    is_path = option.type in ("file", "files", "folder") or option.key.endswith(("_path", "_file"))
    if is_path and not option.runs_code and escapes_directory(str(value)):
        return "is outside the build directory"
    return ""
