"""The peer: plain ONNX Runtime. Prints the seconds that it takes to create a session."""

import json
import sys
import time

import onnxruntime as ort

if hasattr(ort, "preload_dlls"):
    ort.preload_dlls()
    import tensorrt_libs  # noqa: F401
started = time.perf_counter()
session = ort.InferenceSession(sys.argv[1], providers=[("TensorrtExecutionProvider", json.loads(sys.argv[2]))])
assert session.get_providers()[0] == "TensorrtExecutionProvider"
print(time.perf_counter() - started)
