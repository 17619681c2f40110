"""Run as a script: starts the worker in an interpreter that does not have TRT Studio installed."""

import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    # Our module names must not shadow the runtime's, and nothing else of ours may become importable.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    package = types.ModuleType("trtstudio_worker")
    package.__path__ = [str(folder)]
    sys.modules[package.__name__] = package
    importlib.import_module("trtstudio_worker.main").main()
