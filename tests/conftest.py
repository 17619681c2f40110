import json
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from trtstudio.cli.main import main
from trtstudio.cli.window import obstacle

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
NO_WINDOW = obstacle() if find_spec("pytestqt") else "pytest-qt is not installed."
pytest_plugins = [] if NO_WINDOW else ["pytestqt.plugin"]
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    return (collection_path.name == "gui" and bool(NO_WINDOW)) or None


def pytest_terminal_summary(terminalreporter):
    if NO_WINDOW:
        terminalreporter.write_line(f"The window's tests did not run. {NO_WINDOW}", yellow=True)


@pytest.fixture(scope="session")
def probes(tmp_path_factory):
    return tmp_path_factory.mktemp("probes")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, tmp_path, monkeypatch, probes):
    """Each test has its own settings, caches, trash and working directory. Only runtime probes are shared."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").mkdir()
    (folder / "cache" / "runtimes").symlink_to(probes)
    monkeypatch.setenv("TRTSTUDIO_HOME", str(folder))
    monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    monkeypatch.setattr("send2trash.plat_other.XDG_DATA_HOME", bytes(folder))
    monkeypatch.setattr("send2trash.plat_other.HOMETRASH_B", bytes(folder / "Trash"))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def trashed(home):
    return lambda: sorted(path.name for path in home.glob("Trash/files/*"))


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            actual = main(list(map(str, arguments)))
        except SystemExit as stop:
            actual = stop.code
        result = Run(actual, *capsys.readouterr())
        assert status in (None, actual), f"exit status {actual}\n{result.out}\n{result.err}"
        return result

    return run


class MockGpu:
    """Controls the mock runtime of tests/mock_runtime, in workers and in this process."""

    directory = Path(__file__).parent / "mock_runtime"

    def __init__(self, monkeypatch, log_path):
        self._monkeypatch, self._log_path = monkeypatch, log_path
        monkeypatch.setenv("MOCK_LOG", str(log_path))
        monkeypatch.syspath_prepend(self.directory)
        self.set_modes()

    def set_modes(self, *modes):
        self._monkeypatch.setenv("MOCK_MODES", " ".join(modes))
        # Runtime probes are cached by PYTHONPATH, so each mocked version gets an entry of its own.
        versions = [mode for mode in modes if mode.startswith("ort=")]
        self._monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(self.directory), *versions]))

    def read_events(self):
        return self._log_path.read_text().splitlines() if self._log_path.exists() else []


@pytest.fixture
def mock_gpu(home, monkeypatch):
    gpu = MockGpu(monkeypatch, home / "mock.log")
    import mock_nvidia
    import onnxruntime

    mock_nvidia.patch_onnxruntime(onnxruntime, monkeypatch.setattr)
    return gpu


@pytest.fixture
def fast_mock_gpu(mock_gpu, monkeypatch):
    """The mock GPU, with provider builds and validation in this process."""
    from tests.in_process_worker import use_in_process_workers

    use_in_process_workers(monkeypatch)
    return mock_gpu
