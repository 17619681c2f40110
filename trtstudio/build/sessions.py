"""Describes ONNX Runtime sessions for the worker to open."""

from collections.abc import Mapping
from pathlib import Path

from trtstudio.cache.context import PROVIDER_NAMES
from trtstudio.options.table import Target, Value, all_options
from trtstudio.options.values import c_value
from trtstudio.worker.protocol import Json

DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def session_spec(model: Path, options: Mapping[str, Value], target: Target, *, blob: bool, cuda: bool) -> Json:
    """`options` may be for any provider; each gets its own, in the spelling that it takes."""
    # The device is always passed, since with no option at all the provider reads environment variables.
    device = {"device_id": options.get("device_id", 0)}
    groups: dict[str, dict[str, Value]] = {target: dict(device), "cuda": dict(device), "session": {}}
    for key, value in options.items():
        option = all_options()[key]
        is_text = option.provider == "rtx" or "." in option.name
        if key != "device_id":
            groups[option.provider][option.name] = c_value(value) if is_text else value
    providers = [
        [PROVIDER_NAMES[target], groups[target]],
        *([["CUDAExecutionProvider", groups["cuda"]]] if cuda else []),
    ]
    return {"model": str(model), "blob": blob, "providers": providers, "session": groups["session"]}


def cpu_spec(model: Path, *, level: str = "ORT_ENABLE_BASIC", data_folder: Path | None = None) -> Json:
    """A blob is loaded as one only where it must be: when its external data lies in `data_folder`."""
    # Packing copies every weight, which a few runs never repay.
    session = {"graph_optimization_level": level, "session.disable_prepacking": "1"}
    session |= {DATA_FOLDER: str(data_folder)} if data_folder else {}
    providers = [["CPUExecutionProvider", {}]]
    return {"model": str(model), "blob": bool(data_folder), "providers": providers, "session": session}
