"""Stands in for a runtime whose TensorRT provider has the fault that FAULT names. It never yields a good build."""

import io
import json
import os
import runpy
import sys
from pathlib import Path

import onnxruntime as ort

FAULT = os.environ["FAULT"]
TENSORRT = "TensorrtExecutionProvider"


class Session(ort.InferenceSession):
    def __init__(self, model, options, providers):
        name, values = providers[0]
        self.is_faulty = name == TENSORRT
        if self.is_faulty and "trt_engine_cache_path" in values and FAULT != "takes no node":
            print(
                "VerifyEachNodeIsAssignedToAnEp]  All nodes placed on [TensorrtExecutionProvider]. Number of nodes: 1"
            )
            if FAULT != "saves nothing":
                Path(values["trt_engine_cache_path"], "m_12345678901234_0_sm90.engine").write_text(model)
        elif self.is_faulty and model.endswith("_ctx.onnx"):
            model = next(Path(model).parent.glob("*.engine")).read_text()
        super().__init__(model, options, ["CPUExecutionProvider"])

    def get_providers(self):
        return [TENSORRT] if self.is_faulty and FAULT != "falls back" else super().get_providers()

    def run(self, *arguments):
        (output,) = super().run(*arguments)
        if not self.is_faulty or (FAULT == "wrong when large" and len(output) == 1):
            return [output]
        return [output * (float("nan") if FAULT == "nan" else 1.5)]


line = sys.stdin.buffer.readline()
if json.loads(line)["task"] == "probe.tensorrt":
    report = {"ort": ort.__version__, "packages": {}, "needed": [], "witnesses": [], "tensorrt": 101601, "cuda": 13000}
    print("\x1etrtstudio", json.dumps({"result": report | {"gpus": [{"name": "None", "sm": 90, "uuid": "0"}]}}))
else:
    ort.InferenceSession = Session
    sys.stdin = io.TextIOWrapper(io.BytesIO(line))
    sys.stdout.reconfigure(line_buffering=True)
    runpy.run_path(sys.argv[-1], run_name="__main__")
