"""Reads settings from what people already have: code, configuration, variables or a command line."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from trtstudio.errors import InputError
from trtstudio.export.readers.code import read_code
from trtstudio.export.readers.commands import read_perf_test, read_trtexec
from trtstudio.export.readers.found import Found, Reading
from trtstudio.export.readers.variables import mentions_variables, read_variables
from trtstudio.export.subject import FP16_OPTION, LEFTOVER_MARK
from trtstudio.export.triton import read_triton
from trtstudio.options.presets import Preset, document_settings, libraries, parse_preset
from trtstudio.text import listed

Reader = Callable[[str, Reading], Iterator[Found]]
_MOST_NOTES = 50


@dataclass(frozen=True)
class Imported:
    preset: Preset
    form: str
    notes: list[str]


def import_text(text: str, name: str = "The text") -> Imported:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.search(r"(?m)^[ \t]*(?:format *= *\d+|\[options\]|\[shapes\])[ \t]*(?:#.*)?$", text):
        return Imported(parse_preset(text, name), "a preset", [])
    leftover, text = _leftover(text, name)
    form, read = _reader(re.sub(r"(?m)^[ \t]*(?:#|//).*", "", text))
    reading = Reading(document_settings(leftover or {}))
    for found in read(text, reading):
        reading.take(found)
        if len(reading.notes) > _MOST_NOTES:
            raise InputError(f"{name} has over {_MOST_NOTES} faults. The first: {reading.notes[0]}", "Give less of it.")
    if not reading.seen and leftover is None and form == "code":
        raise InputError(
            f"{name} sets no TensorRT option that could be read. {' '.join(reading.notes[:3])}".strip(),
            "Give Python, C++ or C# that sets them, a Triton config, ORT_TENSORRT_ variables or a trtexec line.",
        )
    settings = reading.finish()
    if settings.precision == "fp16" and FP16_OPTION not in (leftover or {}).get("options", {}):
        settings = settings.with_options({FP16_OPTION: None})
    if paths := libraries(settings):
        reading.notes.append(f"It names libraries, which are code: {listed(paths)}.")
    if not settings.verbatim and any(option.derived for option, _ in settings.chosen):
        reading.notes.append("Its cache and path options count only in verbatim mode.")
    return Imported(Preset(settings), form, list(dict.fromkeys(reading.notes)))


def _leftover(text: str, name: str) -> tuple[dict[str, Any] | None, str]:
    """What our own export noted beside its format's part, and the text that is left to read."""
    # Web pages and chat programs turn spaces into no-break ones.
    spaced = text.replace("\N{NO-BREAK SPACE}", " ")
    if not (mark := re.search(rf'(?m)^[ \t]*(?:#|//) {LEFTOVER_MARK}|"trtstudio": *(?=\{{)', spaced)):
        return {} if text.startswith("# Written by TRT Studio") else None, text
    try:
        leftover, end = json.JSONDecoder().raw_decode(spaced, mark.end())
        return dict(leftover), text[: mark.start()] + "\n" * text.count("\n", mark.start(), end) + text[end:]
    except (ValueError, TypeError, RecursionError):
        line = text.count("\n", 0, mark.end()) + 1
        raise InputError(
            f"Line {line} of {name} holds settings that are not valid JSON.", "Mend or remove it."
        ) from None


def _reader(text: str) -> tuple[str, Reader]:
    if re.search(r"\btrtexec(?:\.exe)?[\"']?\s|\A\s*--\w", text) and re.search(r"--\w", text):
        return "a trtexec command", read_trtexec
    if re.search(r"\bonnxruntime_perf_test(?:\.exe)?\s", text):
        return "an onnxruntime_perf_test command", read_perf_test
    if "execution_accelerator" in text or re.search(r'\bkey\s*:\s*"', text):
        return "a Triton configuration", read_triton
    if mentions_variables(text):
        return "environment variables", read_variables
    if re.fullmatch(r"[\"']?\w+=[^\s\"'].*", text.strip().partition("\n")[0]) and not re.search(
        r"=[\"']|,\s*\w+=", text
    ):
        return "an options string", _read_pairs
    return "code", read_code


def _read_pairs(text: str, reading: Reading) -> Iterator[Found]:
    """`GetOptions()` joins pairs with semicolons, which also separate the plugin paths inside one value."""
    for pair in re.split(r";(?=\w+=|$)|;?\n", text.strip().strip("\"'")):
        if "=" in pair and not pair.lstrip().startswith("#"):
            key, _, value = pair.partition("=")
            yield Found(key.strip(), value.strip())
