"""Where TRT Studio keeps its own files. TRTSTUDIO_HOME moves them all under one folder."""

import os
from pathlib import Path

import platformdirs


def _own(name: str, default: Path) -> Path:
    home = os.environ.get("TRTSTUDIO_HOME")
    return Path(home, name).absolute() if home else default


def cache_folder() -> Path:
    return _own("cache", platformdirs.user_cache_path("trtstudio", appauthor=False))


def config_folder() -> Path:
    return _own("config", platformdirs.user_config_path("trtstudio", appauthor=False))


def data_folder() -> Path:
    return _own("data", platformdirs.user_data_path("trtstudio", appauthor=False))


def default_output_folder() -> Path:
    return data_folder() / "builds"


def resource(name: str) -> Path:
    package = Path(__file__).parent
    installed = package / "_resources"
    return (installed if installed.is_dir() else package.parent / "resources") / name
