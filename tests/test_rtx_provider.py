"""Agreement with NVIDIA's RTX provider, which is mocked here because it needs a GPU."""

import runpy
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime as ort
import pytest

import trtstudio
from tests import models
from tests.models import SAMPLES, SCALE
from trtstudio.build import diagnosis
from trtstudio.build.runtime import Gpu, load_runtime
from trtstudio.cache.manifest import read_manifest
from trtstudio.export.formats import export
from trtstudio.worker import cases, measure, sessions


@pytest.mark.parametrize("name", ["enable_cuda_graph", "nv_use_external_data_initializer"])
def test_option_that_is_on_by_default_can_be_turned_off(name):
    key = name if name.startswith("nv_") else f"rtx.{name}"
    assert f'"{name}": "0"' in export(trtstudio.settings(target="rtx", options={key: False}), "python")


def test_auxiliary_streams_can_be_turned_off():
    assert trtstudio.settings(options={"nv_length_aux_stream_array": 0}).options == {"nv_length_aux_stream_array": 0}


def test_preset_with_a_default_rtx_option_selects_its_target():
    Path("preset.toml").write_text('[options]\n"rtx.enable_cuda_graph" = true')
    settings = trtstudio.settings("preset.toml")
    assert settings.required_target == "rtx" and settings["rtx.enable_cuda_graph"]


def test_float64_input_needs_narrowing():
    path = models.write("model.onnx", "g (double[2] x) => (float[2] y) { y = Cast <to = 1> (x) }")
    with pytest.raises(trtstudio.InputError, match=r"input 'x' is float64.*--narrow-inputs"):
        trtstudio.compile(path, target="rtx")
    assert trtstudio.compile(path, target="rtx", narrow_inputs=True).entry.is_file()


def test_float64_output_is_rejected():
    path = models.write("model.onnx", "g (float[2] x) => (double[2] y) { y = Cast <to = 11> (x) }")
    with pytest.raises(trtstudio.InputError, match="output 'y' is float64"):
        trtstudio.compile(path, target="rtx", narrow_inputs=True)


@pytest.mark.parametrize("sm", [75, 80])
def test_unsupported_generation_is_rejected(sm):
    with pytest.raises(trtstudio.InputError, match=f"tensorrt target on an sm{sm}"):
        trtstudio.compile(SCALE["v1"], target="rtx", sm=sm)


def read_identity(build_name):
    return read_manifest(SAMPLES / "format-1/builds" / build_name / "manifest.json").identity


def test_portable_engine_fits_only_supported_generations():
    identity = replace(read_identity("linear-2c9391a7dc"), runtime={"sm": "80+"})
    assert [sm for sm in (75, 80, 86, 89, 90, 100, 120) if not identity.misfits({"sm": sm})] == [86, 89, 120]


def test_only_rtx_engine_fits_another_operating_system():
    assert not read_identity("linear-2c9391a7dc").misfits({"os": "windows"})
    assert read_identity("linear-dd40ec6eac").misfits({"os": "windows"})


def test_default_device_is_a_supported_gpu():
    runtime = replace(load_runtime(), gpus=[Gpu("H100", 90, "a"), Gpu("RTX 4090", 89, "b")])
    assert runtime.devices(trtstudio.settings(target="rtx")) == [1]


@pytest.fixture
def selected_devices(monkeypatch):
    """A provider that lists CUDA devices 2 and 1, in that order. Returns those that sessions were given."""

    def create_device(device_id):
        memory_info = SimpleNamespace(device_id=device_id)
        return SimpleNamespace(ep_name=sessions.RTX, memory_info=lambda _: memory_info, cuda_id=device_id)

    selected = []
    plugin = SimpleNamespace(get_ep_name=lambda: sessions.RTX, get_library_path=lambda: str(Path("ep.so").absolute()))
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_nv_tensorrt_rtx", plugin)
    monkeypatch.setattr(ort, "get_ep_devices", lambda: [create_device(2), create_device(1)])
    monkeypatch.setattr(ort.InferenceSession, "get_providers", lambda _: [sessions.RTX])
    monkeypatch.setattr(
        ort.SessionOptions, "add_provider_for_devices", lambda _, devices, options: selected.append(devices[0].cuda_id)
    )
    yield selected
    sessions.rtx_devices.cache_clear()


def create_session_spec(device_id):
    providers = [[sessions.RTX, {"device_id": device_id}]]
    return {"model": str(SCALE["v2"]), "blob": False, "providers": providers, "session": {}}


def open_exported_session(device_id):
    Path("load.py").write_text(export(trtstudio.settings(target="rtx", options={"device_id": device_id}), "python"))
    return runpy.run_path("load.py")["create_session"](str(SCALE["v2"]))


@pytest.mark.parametrize(
    "open_session", [open_exported_session, lambda device_id: sessions.open_session(create_session_spec(device_id))]
)
def test_device_id_is_the_cuda_device_number(selected_devices, open_session):
    with pytest.raises(Exception, match=r"no such RTX GPU|supports only \[1, 2\]"):
        open_session(0)
    for device_id in (1, 2):
        open_session(device_id)
    assert selected_devices == [1, 2]


def test_latency_needs_no_cuda_provider(selected_devices, monkeypatch):
    from_numpy, from_shape = ort.OrtValue.ortvalue_from_numpy, ort.OrtValue.ortvalue_from_shape_and_type
    allocation_devices = []

    def create_from_numpy(array, device_type="cpu", *_):
        assert device_type == "cpu", "this needs the CUDA provider"
        return from_numpy(array)

    def create_from_shape(shape, dtype, *device):
        allocation_devices.append(device)
        return from_shape(shape, dtype)

    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_numpy", create_from_numpy)
    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_shape_and_type", create_from_shape)
    monkeypatch.setattr(ort, "copy_tensors", lambda sources, targets: targets[0].update_inplace(sources[0].numpy()))
    monkeypatch.setattr(measure, "free_memory", lambda: 0)
    x = np.arange(6, dtype=np.float32).reshape(1, 3, 2)
    cases.save_arrays(Path(), 0, "input", [x])
    cases.save_arrays(Path(), 0, "expected", [np.zeros_like(x)])
    request = {"directory": ".", "cases": [0], "inputs": ["X"], "outputs": ["Y"], "device": 1, "replays": False}
    measure.latency(request | {"seconds": 0, "session": create_session_spec(1)})
    np.testing.assert_array_equal(np.load(cases.get_array_path(Path(), 0, "actual", 0)), x * 5)


def test_remedies_install_the_pinned_requirements():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    (builder,) = (name.partition(";")[0] for name in project["dependencies"] if name.startswith("tensorrt-rtx"))
    assert f'"{builder}"' in diagnosis.rtx_builder("python", {"failure": "missing"}).remedy
    remedy = diagnosis.rtx_runner("python", {"plugin_failure": "missing"}, [89]).remedy
    assert all(f'"{name}"' in remedy for name in project["optional-dependencies"]["rtx"])
