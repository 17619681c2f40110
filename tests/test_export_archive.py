"""What `export --zip` ships, and what it replaces."""

import json
import runpy
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import trtstudio
from tests import models
from tests.models import SAMPLES
from trtstudio.export.formats import FORMATS

RELEASED_BUILD = SAMPLES / "format-1/builds/linear-dd40ec6eac"


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    directory = tmp_path / "jane doe"
    directory.mkdir()
    monkeypatch.setenv("HOME", str(directory))
    return directory


def find_private_names(archive):
    content = Path(archive).read_bytes()
    return [name for name in ("jane doe", "patient", Path.cwd().name) if name.encode() in content]


def extract_build(archive):
    shutil.unpack_archive(archive, "shipped")
    return next(Path("shipped").iterdir()).absolute()


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_archive_holds_no_private_name_and_still_loads(cli, mock_gpu, user_directory, is_partitioned):
    model_path = (models.dynamic_split if is_partitioned else models.linear)(user_directory / "model.onnx")
    feed = {"X": np.float32([[[1, 2], [3, 4]]])} if is_partitioned else {"x": np.ones((1, 64), np.float32)}
    np.savez(sample_path := user_directory / "patient.npz", **feed)
    options = {"trt_timing_cache_path": str(user_directory), "ep.context_file_path": str(user_directory / "a.onnx")}
    build = trtstudio.compile(model_path, inputs=[sample_path], out=user_directory, options=options).folder
    manifest = json.loads((build / "manifest.json").read_text())
    manifest["notes"].append(f"A refit failed. The engine failed its proof (patient.npz). See {user_directory}.")
    (build / "manifest.json").write_text(json.dumps(manifest))
    for to in reversed(FORMATS):
        cli("export", build, "--to", to, "--zip=ship.zip")
        assert find_private_names("ship.zip") == []

    expected = trtstudio.session(build).run(None, feed)
    shutil.rmtree(build)
    shipped = extract_build("ship.zip")
    for session in (trtstudio.session(shipped), runpy.run_path(str(shipped / "load.py"))["session"]):
        np.testing.assert_array_equal(session.run(None, feed), expected)
    assert {file.verdict for file in trtstudio.audit(shipped, [model_path])} == {"current"}
    assert str(shipped) in cli("export", shipped, "--to=python").out


def test_rtx_archive_holds_no_private_name(cli, user_directory):
    model_path = models.linear(user_directory / "model.onnx", external="weights.bin")
    np.savez(sample_path := user_directory / "patient.npz", x=np.ones((1, 64), np.float32))
    build = trtstudio.compile(model_path, target="rtx", precision="int8", inputs=[sample_path], out="out").folder
    manifest = json.loads((build / "manifest.json").read_text())
    manifest["proof"]["reason"] = f"Run: '{user_directory}/venv/bin/python' -m pip install"
    (build / "manifest.json").write_text(json.dumps(manifest))
    arguments = "export", build, "--to=cpp", "--zip=ship.zip"
    cli(*arguments, "-onv_runtime_cache_path=kernels")
    assert find_private_names("ship.zip") == []
    assert "home directory" in cli(*arguments, f"-onv_runtime_cache_path={user_directory}/kernels", status=2).err


def test_archive_includes_plugin_libraries(cli, mock_gpu, user_directory):
    libraries = [user_directory / name / "plugin.so" for name in ("first", "second")]
    for library in libraries:
        library.parent.mkdir()
        library.write_text(library.parent.name)
    options = {"trt_extra_plugin_lib_paths": ";".join(map(str, libraries))}
    build = trtstudio.compile(models.linear("model.onnx"), options=options, out="out").folder
    arguments = "export", build, "--to=python", "--zip=ship.zip"
    assert "--allow-libraries" in cli(*arguments, status=2).err
    cli(*arguments, "--allow-libraries")
    assert find_private_names("ship.zip") == []
    libraries[0].write_text("rebuilt")
    assert "has changed" in cli(*arguments, "--allow-libraries", status=2).err

    shipped, loaded_paths = extract_build("ship.zip"), []
    with pytest.MonkeyPatch.context() as patch:
        import mock_provider

        load_model = mock_provider.load_model

        def record_plugins(model, options, *arguments):
            loaded_paths.extend(options["trt_extra_plugin_lib_paths"].split(";"))
            return load_model(model, options, *arguments)

        patch.setattr(mock_provider, "load_model", record_plugins)
        trtstudio.session(shipped, allow_libraries=True)
        runpy.run_path(str(shipped / "load.py"))
    assert [Path(path).read_text() for path in loaded_paths] == ["first", "second"] * 2
    assert {file.verdict for file in trtstudio.audit(shipped, ["model.onnx"])} == {"current"}
    cli("export", shipped, "--to=cpp", "--zip=again.zip", "--allow-libraries")


@pytest.mark.parametrize("destination", ["model.zip", "link.zip", "photos.zip", "extended.zip"])
def test_archive_keeps_foreign_file(cli, destination):
    models.linear("model.zip")
    Path("link.zip").symlink_to("model.zip")
    cli("export", RELEASED_BUILD, "--to=python", "--zip=extended.zip")
    for name in ("photos.zip", "extended.zip"):
        with zipfile.ZipFile(name, "a") as archive:
            archive.writestr("photo.jpg", "pixels")
    expected = {path: path.read_bytes() for path in Path().iterdir()}
    assert "not replaced" in cli("export", RELEASED_BUILD, "--to=python", "--zip", destination, status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected


def test_archive_is_not_written_into_the_build_through_a_link(cli):
    shutil.copytree(RELEASED_BUILD, "build")
    Path("link").symlink_to("build")
    assert "outside the build" in cli("export", "build", "--to=python", "--zip=link/ship.zip", status=2).err


def test_archive_holds_no_directory_of_a_blob_name(cli, user_directory):
    content, name = models.linear("model.onnx").read_bytes(), str(user_directory / "model.onnx")
    result = trtstudio.compile(trtstudio.Source.of(content, name=name), target="rtx", out="out")
    cli("export", result.folder, "--to=python", "--zip=build.zip")
    assert not find_private_names("build.zip")
