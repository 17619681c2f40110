"""Finds options in Python, JSON, C++ and C#: wherever a known key is followed by a value."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from trtstudio.export.readers.found import Found, Reading, option_named
from trtstudio.export.readers.tokens import Token, constant, is_c_like, tokenize
from trtstudio.export.readers.variables import variable
from trtstudio.options.table import Provider

_ALIASES = {
    "SetGraphOptimizationLevel": "graph_optimization_level",
    "GraphOptimizationLevel": "graph_optimization_level",
    "SetIntraOpNumThreads": "intra_op_num_threads",
    "IntraOpNumThreads": "intra_op_num_threads",
}
_LISTS_CUDA = re.compile(r"CUDAExecutionProvider|AppendExecutionProvider_CUDA\w*")
_LONGEST_VALUE = 40


def read_code(text: str, reading: Reading) -> Iterator[Found]:
    c_like = is_c_like(text)
    tokens = tokenize(text, c_like=c_like)
    reading.lists_cuda = any(_LISTS_CUDA.fullmatch(token.text) for token in tokens)
    is_read_back = "has_user_compute_stream" in text
    variables: dict[str, object] = {}
    keys: list[Token] = []
    providers = _providers(tokens)
    at = 0
    while at < len(tokens):
        token, provider = tokens[at], providers[at]
        name = _ALIASES.get(token.text, token.text) if token.kind == "name" else token.text
        if token.kind == "sign" and token.text == "{" and (items := _items(tokens, at)):
            # The C API takes the keys in one array and the values in the next.
            if keys:
                yield from _paired(keys, items, variables, provider, reading)
                keys, at = [], at + 1 + sum(len(item) + 1 for item in items) - 1
            elif _are_keys(items):
                keys, at = [item[0] for item in items], at + 2 * len(items) - 1
        elif token.kind in ("text", "name") and (value := _value_after(tokens, at, c_like)):
            is_member = at > 0 and tokens[at - 1].text in (".", "->")
            is_misspelt = name.startswith(("trt_", "nv_")) and (token.kind == "text" or is_member)
            if name.startswith("ORT_") and token.kind == "text":
                yield from variable(name, _constant(token, value, variables, reading), reading)
            elif "bytestream" in name and len(value) > 1:
                reading.notes.append("The address of a model's bytes belongs in code, not in a preset.")
            elif option_named(name, provider) or is_misspelt:
                if (given := _constant(token, value, variables, reading)) is not None:
                    if not c_like and not is_read_back:
                        _check_boolean(name, given, reading)
                    yield Found(name, given, provider)
                    variables[name] = given
                    at += len(value)
            elif token.kind == "name" and tokens[at + 1].text == "=":
                variables.pop(name, None)
                with contextlib.suppress(ValueError):
                    variables[name] = constant(value, variables)
        at += 1
    if keys:
        reading.notes.append(f"The keys on line {keys[0].line} have no list of values, and are left out.")
    if any(token.text == "NvTensorRTRTXExecutionProvider" for token in tokens) and not reading.settings.required_target:
        reading.settings = replace(reading.settings, target="rtx")


def _providers(tokens: list[Token]) -> list[Provider]:
    """For each token, the provider that was last spoken of."""
    provider: Provider = "tensorrt"
    found = []
    for token in tokens:
        word = token.text.lower() if re.fullmatch(r"\w+", token.text) else ""
        option = option_named(word, provider) if word else None
        if option:
            is_shared = word in ("device_id", "user_compute_stream", "has_user_compute_stream", "enable_cuda_graph")
            provider = provider if is_shared or option.provider == "session" else option.provider
        elif token.kind == "name" or word.endswith("executionprovider"):
            provider = (
                "rtx"
                if "rtx" in word
                else "cuda"
                if "cuda" in word
                else "tensorrt"
                if re.search("tensorrt|trt", word)
                else provider
            )
        found.append(provider)
    return found


def _expression(tokens: list[Token], start: int, *, ends_with_line: bool = False) -> list[Token]:
    depth = 0
    window = tokens[start : start + _LONGEST_VALUE]
    for length, token in enumerate(window):
        sign = token.text if token.kind == "sign" else ""
        is_new_line = ends_with_line and length and token.line != window[length - 1].line
        # Python joins strings on following lines, inside a dictionary's braces.
        is_continued = token.kind == "text" and tokens[start - 1].text == ":"
        if not depth and (sign in (",", ";", ")", "]", "}") or (is_new_line and not is_continued)):
            return window[:length]
        depth += (sign in ("(", "[", "{")) - (sign in (")", "]", "}"))
    return window if len(window) < _LONGEST_VALUE else [*window, Token("format", "", 0)]


def _value_after(tokens: list[Token], at: int, c_like: bool) -> list[Token]:
    token = tokens[at]
    signs = [one.text if one.kind == "sign" else "" for one in tokens[at + 1 : at + 3]]
    if token.kind == "text" and signs == ["]", "="]:
        return _expression(tokens, at + 3, ends_with_line=not c_like)
    starts_pair = at > 0 and tokens[at - 1].text in ("(", "{", ",")
    joints = (
        ("=", "(" if token.text.startswith("Set") else "=")
        if token.kind == "name"
        else (":", "," if starts_pair else ":")
    )
    return _expression(tokens, at + 2, ends_with_line=not c_like) if signs and signs[0] in joints else []


def _items(tokens: list[Token], at: int) -> list[list[Token]]:
    """The items of a flat list in braces."""
    items = []
    while at + 1 < len(tokens) and tokens[at].text in ("{", ",") and tokens[at + 1].text != "{":
        if not (item := _expression(tokens, at + 1)) or any(one.kind == "sign" and one.text in ":={" for one in item):
            break
        items.append(item)
        at += len(item) + 1
    return items if any(one.text == "}" for one in tokens[at : at + 2]) else []


def _are_keys(items: list[list[Token]]) -> bool:
    return all(
        len(item) == 1 and item[0].kind == "text" and re.fullmatch(r"\w+_\w+", item[0].text) for item in items
    ) and (all(option_named(item[0].text, "tensorrt") or item[0].text.startswith("trt_") for item in items[:2]))


def _paired(
    keys: list[Token], items: list[list[Token]], variables: dict[str, object], provider: Provider, reading: Reading
) -> Iterator[Found]:
    if len(keys) != len(items):
        reading.notes.append(f"The {len(keys)} keys on line {keys[0].line} have {len(items)} values; all are left out.")
        return
    for key, item in zip(keys, items, strict=True):
        if (given := _constant(key, item, variables, reading)) is not None:
            is_tensorrt = any(other.text.startswith("trt_") for other in keys)
            yield Found(key.text, given, "tensorrt" if is_tensorrt else provider)


def _constant(key: Token, value: list[Token], variables: dict[str, object], reading: Reading) -> object:
    try:
        return constant(value, variables)
    except ValueError:
        reading.notes.append(f"On line {key.line}, the value of {key.text} is not a constant, so it is left out.")
        return None


def _check_boolean(name: str, given: object, reading: Reading) -> None:
    option = option_named(name, "tensorrt")
    if option and option.type == "bool" and name.startswith("trt_") and str(given) in ("0", "1", "TRUE", "FALSE"):
        reading.notes.append(f"From Python the provider rejects {name}={given}, and the model runs on the CPU.")
