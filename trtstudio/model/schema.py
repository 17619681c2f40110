"""ONNX's protobuf classes, without the half second that `import onnx` takes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx as pb
else:
    import importlib.machinery
    import importlib.util

    _folders = importlib.util.find_spec("onnx").submodule_search_locations
    _spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", _folders)
    pb = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(pb)

__all__ = ["pb"]
