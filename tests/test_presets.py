"""Reading and saving presets, and the presets that ship."""

import json
from pathlib import Path

import pytest

import trtstudio
from tests import models
from tests.models import SAMPLES, SCALE
from trtstudio.errors import InputError
from trtstudio.options.presets import load_preset

PORTABLE_PRESETS = ["fast-build", "fast-inference", "fast-start-from-a-blob", "small-on-disk"]


def load_settings(text):
    Path("preset.toml").write_text(text)
    return load_preset("preset.toml").settings


@pytest.mark.parametrize("path", [r"D:\trt", r"\trt", r"D:\new\build", r"D:\r"])
@pytest.mark.parametrize("key", ["trt_engine_cache_path", "trt_int8_calibration_table_name", "ep.context_file_path"])
def test_windows_path_in_double_quotes_is_rejected_with_its_key(key, path):
    with pytest.raises(InputError, match=f"{key}.*single quotes"):
        load_settings(f'[options]\n{key} = "{path}"')
    assert load_settings(f"[options]\n{key} = '{path}'")[key] == path


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('input.1 = "1x3:2x3:4x3"', {"input.1": "1x3:2x3:4x3"}),
        ('past.0.key = "1"\npast.0.value = "2"', {"past.0.key": "1:1:1", "past.0.value": "2:2:2"}),
        ("x = [1, 3, 224, 224]", {"x": "1x3x224x224:1x3x224x224:1x3x224x224"}),
        ("x = [[1, 3], [2, 3], [4, 3]]", {"x": "1x3:2x3:4x3"}),
        ('x = ["1x3", "2x3", "4x3"]', {"x": "1x3:2x3:4x3"}),
        ('input.1 = { max = [4, 3], min = "1x3", opt = [2, 3] }', {"input.1": "1x3:2x3:4x3"}),
    ],
)
def test_shape_entry_is_read(entry, expected):
    assert {name: str(shape) for name, shape in load_settings(f"[shapes]\n{entry}").shapes.items()} == expected


@pytest.mark.parametrize(
    "value", ["[1, 2.5]", "[1.5]", "[]", "{}", "true", "0x10", '"1x"', "[[1], [2]]", '["n", 3]', '{ min = "1" }']
)
def test_invalid_shape_entry_is_rejected_with_its_key(value):
    with pytest.raises(InputError, match="key 'pixels'"):
        load_settings(f"[shapes]\npixels = {value}")


def test_dotted_key_given_twice_is_rejected():
    with pytest.raises(InputError, match=r"'input\.1' is given twice"):
        load_settings('[shapes]\ninput.1 = "1"\n"input.1" = "2"')


@pytest.mark.parametrize("name", PORTABLE_PRESETS)
def test_shipped_preset_builds_for_rtx(name):
    result = trtstudio.compile(models.linear("model.onnx"), name, target="rtx", out="out")
    identity = json.loads((result.folder / "manifest.json").read_text())["identity"]
    assert identity["conversion"] == ("fp16" if name in ("fast-inference", "small-on-disk") else "")
    assert trtstudio.settings(name).required_target is None


def test_detector_preset_builds_for_rtx_unless_it_would_split_the_model(cli):
    flags = "--preset=detector", "--target=rtx", "--json"
    build_directory = cli("compile", models.linear("model.onnx"), *flags).json["folder"]
    assert "CUDAExecutionProvider" not in cli("export", build_directory, "--to=python").out
    sparse = models.write("sparse.onnx", "g (float[4] x) => (int64[1, n] y) { y = NonZero (x) }")
    assert "change target" in cli("compile", sparse, *flags, status=2).err


def test_shipped_fp16_preset_sets_the_provider_flag(cli, mock_gpu):
    flags = SCALE["v1"], "--out=out", "--json"
    expected = cli("compile", *flags, "-otrt_fp16_enable=true").json["folder"]
    assert cli("compile", *flags, "--preset=small-on-disk").json["folder"] == expected
    verbatim = cli("compile", *flags, "--preset=small-on-disk", "--verbatim", "-otrt_engine_cache_enable=true").json
    assert "_fp16_" in verbatim["files"][0]
    assert trtstudio.settings("small-on-disk", options={"trt_fp16_enable": False}) == trtstudio.settings()


@pytest.mark.parametrize("command", ["plan", "compile", "tune"])
@pytest.mark.parametrize("destination", ["model.onnx", "link.toml", "broken.toml", "pyproject.toml", "edited.toml"])
def test_save_preset_keeps_foreign_file(cli, mock_gpu, command, destination):
    models.linear("model.onnx")
    Path("link.toml").symlink_to("model.onnx")
    Path("broken.toml").symlink_to("missing")
    Path("pyproject.toml").write_text('[project]\nname = "shop"\n')
    Path("edited.toml").write_text("format = 1\n# Needed by the installer.\nembed = true\n")

    def read_directory():
        return {path: path.readlink() if path.is_symlink() else path.read_bytes() for path in Path().iterdir()}

    expected = read_directory()
    assert "not replaced" in cli(command, "model.onnx", "--out=out", "--save-preset", destination, status=2).err
    assert read_directory() == expected and "built" not in mock_gpu.read_events()


def test_save_preset_replaces_released_preset_through_link(cli):
    Path("shop.toml").write_bytes((SAMPLES / "format-1/preset.toml").read_bytes().replace(b"\n", b"\r\n"))
    Path("link.toml").symlink_to("shop.toml")
    for sm in (86, 89):
        cli("plan", SCALE["v1"], "--target=rtx", f"--sm={sm}", "--save-preset=link.toml")
        assert load_preset("shop.toml").settings.sm == sm and Path("link.toml").is_symlink()


def test_tune_from_fp16_preset_tries_no_other_half_precision(cli, mock_gpu):
    trials = cli("tune", SCALE["v1"], "--preset=small-on-disk", "--out=out", "--json").json["trials"]
    assert len(trials) > 1 and not [trial["change"] for trial in trials if "16" in trial["change"]]


def test_tune_keeps_edited_preset_at_its_default_path(cli, mock_gpu):
    arguments = "tune", SCALE["v1"], "--out=out", "--json", "--budget=0s"
    edited_path = Path(cli(*arguments).json["preset"])
    edited_path.write_text(text := f"# Reviewed.\n{edited_path.read_text()}")
    assert Path(cli(*arguments).json["preset"]) == edited_path.with_stem(f"{edited_path.stem}-2")
    assert edited_path.read_text() == text


def test_option_flag_turns_off_fp16_of_shipped_preset(cli):
    flags = ("--preset=fast-inference", "--save-preset=p.toml", "--target=rtx")
    cli("plan", models.linear("m.onnx"), *flags, "-o", "trt_fp16_enable=false", status=1)
    assert trtstudio.settings("fast-inference").precision == "fp16"
    assert trtstudio.settings("p.toml").precision is None


def test_generation_given_as_text_is_rejected():
    with pytest.raises(trtstudio.InputError, match="not an integer"):
        trtstudio.settings(sm="86")
