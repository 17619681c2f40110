"""Mocks NVIDIA's driver and the TensorRT provider, and nothing of the product.

Besides the modes of mock_engine, MOCK_MODES takes:

    all-operators the provider takes Det too
    ort=1.17.1    ONNX Runtime reports this version
    no-engine     the provider saves no engine
    truncated=40  every builder saves only this many bytes of an engine
"""

import ctypes
import importlib.util
import sys

import mock_provider
from mock_engine import get_modes, mutate_outputs

GPU_MEMORY_BYTES = 8 * 2**30
_COMPUTE_CAPABILITY_MAJOR = 75
_LIBRARIES = ("libcuda.", "libcudart.", "libcudnn.", "libcublas.", "libnvinfer.", "libnvonnxparser.")
_DATA_DIRECTORY = "session.model_external_initializers_file_folder_path"


class _MockLibrary:
    def __getattr__(self, name):
        def call_function(*args):
            if name == "cuDeviceGetName":
                args[0].value = b"Mock GPU"
            elif name == "cuDeviceGetAttribute":
                args[0]._obj.value = 9 if args[1] == _COMPUTE_CAPABILITY_MAJOR else 0
            elif args and hasattr(args[0], "_obj"):
                results = {"Version": 13000, "Count": 1, "TotalMem": GPU_MEMORY_BYTES}
                args[0]._obj.value = next((value for key, value in results.items() if key in name), 0)
            return 101601 if name == "getInferLibVersion" else 0

        return call_function


class _MockCDLL(ctypes.CDLL):
    def __new__(cls, name, *args, **kwargs):
        return _MockLibrary() if str(name).startswith(_LIBRARIES) else super().__new__(cls)


def patch_onnxruntime(ort, set_attribute=setattr):
    """`set_attribute` may be monkeypatch's, which undoes the patch after a test."""
    session_class = ort.InferenceSession
    real_init, real_get_providers, real_run = session_class.__init__, session_class.get_providers, session_class.run
    real_from_numpy, real_bind_output = ort.OrtValue.ortvalue_from_numpy, ort.IOBinding.bind_output

    def init_session(self, model, sess_options=None, providers=None, provider_options=None, **kwargs):
        first = (providers or ["CPUExecutionProvider"])[0]
        name, options = (first, (provider_options or [{}])[0]) if isinstance(first, str) else first
        self.mock_profile = None
        if name == mock_provider.PROVIDER:
            try:
                data_directory = sess_options.get_session_config_entry(_DATA_DIRECTORY)
            except (AttributeError, RuntimeError):
                data_directory = "."
            model, self.mock_profile = mock_provider.load_model(model, options, data_directory)
            sess_options = ort.SessionOptions()
            sess_options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        real_init(self, model, sess_options, ["CPUExecutionProvider"])

    def get_providers(self):
        return ([] if self.mock_profile is None else [mock_provider.PROVIDER]) + real_get_providers(self)

    def run_session(self, output_names, feed, *args, **kwargs):
        if self.mock_profile is None:
            return real_run(self, output_names, feed, *args, **kwargs)
        mock_provider.check_profile(self.mock_profile, feed, {info.name: info.shape for info in self.get_inputs()})
        return mutate_outputs(real_run(self, output_names, feed, *args, **kwargs), feed)

    set_attribute(ort, "__version__", get_modes().get("ort", ort.__version__))
    set_attribute(ort, "preload_dlls", lambda: None)
    set_attribute(session_class, "__init__", init_session)
    set_attribute(session_class, "get_providers", get_providers)
    set_attribute(session_class, "run", run_session)
    set_attribute(ort.OrtValue, "ortvalue_from_numpy", staticmethod(lambda array, *_: real_from_numpy(array)))
    set_attribute(ort.IOBinding, "bind_output", lambda self, name, *_: real_bind_output(self, name))


class _PostImportPatcher:
    def find_spec(self, name, *args):
        if name != "onnxruntime":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        real_exec = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (real_exec(module), patch_onnxruntime(module))
        return spec


def install():
    sys.meta_path.insert(0, _PostImportPatcher())
    ctypes.CDLL = _MockCDLL
