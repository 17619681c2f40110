"""Compile ONNX models with TensorRT, prove the result, and explain the caches."""

from typing import TYPE_CHECKING

from trtstudio.errors import BuildError, InputError, StudioError
from trtstudio.version import __version__

if TYPE_CHECKING:
    from trtstudio.api import Settings, Source, audit, compile, inspect, plan, session, settings
else:

    def __getattr__(name):
        # Imported on first use, so that the window and the quick commands do not pay for it.
        if name not in __all__:
            raise AttributeError(f"module 'trtstudio' has no attribute {name!r}")
        import trtstudio.api

        return getattr(trtstudio.api, name)


__all__ = [
    "BuildError",
    "InputError",
    "Settings",
    "Source",
    "StudioError",
    "__version__",
    "audit",
    "compile",
    "inspect",
    "plan",
    "session",
    "settings",
]
