"""Each way to ship TRT Studio, used away from the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

from tests import models
from tests.test_faults import wait_until

pytestmark = pytest.mark.package

ROOT = Path(__file__).parent.parent


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def engines(result):
    return [path for path in json.loads(result)["files"] if Path(path).read_bytes().startswith(b"vtrt")]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_the_demo(route):
    venv.create("env")
    site = Path(sysconfig.get_path("purelib", vars={"base": "env"}))
    # The dependencies are borrowed. Their folder's own .pth files are not read, so the checkout stays out of reach.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    package = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        (package,) = Path().glob("*.whl")
    run("env/bin/python", "-m", "pip", "install", "--no-deps", "--ignore-installed", package)
    assert str(site.absolute()) in run("env/bin/python", "-c", "import trtstudio; print(trtstudio.__file__)")
    assert engines(run("env/bin/trtstudio", "demo", "--json"))


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "packaging/build.py", folder)
    return (folder / "trtstudio").rename(folder / "moved here")


@pytest.mark.parametrize("flags", [[], ["--precision=fp16"], ["--python", sys.executable]], ids=str)
def test_the_app_compiles(app, flags):
    assert engines(run(app / "trtstudio", "compile", models.minilm(), "--target=rtx", "--json", *flags))


def test_the_app_quantizes_plans_and_exports(app):
    np.savez("samples.npz", pixels=np.random.default_rng(0).standard_normal((2, 3, 16, 16), np.float32))
    flags = models.convnet("net.onnx"), "--precision=int8", "--inputs=samples.npz", "--json"
    built = run(app / "trtstudio", "compile", *flags)
    assert engines(built) and json.loads(run(app / "trtstudio", "plan", *flags))["placement"]["left"] == []
    assert "net_ctx.onnx" in run(app / "trtstudio", "export", json.loads(built)["folder"], "--to=cpp")
    assert "--python" in json.loads(run(app / "trtstudio", "doctor", "--json"))["targets"]["tensorrt"]["remedy"]


def test_another_runtime_does_not_get_the_apps_libraries(app, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/theirs")
    python = Path("python").absolute()
    python.write_text(f'#!/bin/sh\necho "$LD_LIBRARY_PATH" > seen\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    run(app / "trtstudio", "doctor", "--python", python)
    assert Path("seen").read_text() == "/theirs\n"


@pytest.fixture
def display(monkeypatch):
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24"], stdout=subprocess.PIPE) as server:
        monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
        monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
        yield
        server.terminate()


def test_the_window_opens_and_compiles(app, display, home):
    with subprocess.Popen([app / "trtstudio-window", "demo"], stderr=subprocess.PIPE) as window:
        try:
            wait_until(lambda: list(home.glob("data/builds/sample-*/*.engine")) or window.poll() is not None)
            assert run("xdotool", "search", "--onlyvisible", "--name", "sample.onnx")
        finally:
            window.terminate()
        assert b"Traceback" not in window.stderr.read()
