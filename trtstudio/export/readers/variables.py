"""ORT_TENSORRT_ environment variables."""

import re
from collections.abc import Iterator

from trtstudio.export.readers.found import Found, Reading
from trtstudio.export.readers.words import words_of
from trtstudio.options.table import all_options
from trtstudio.text import closest

_RETIRED = {
    "ORT_TENSORRT_MAX_BATCH_SIZE": "belonged to implicit batches, which are gone. Give the batch a range in the shapes",
    "ORT_TENSORRT_MAX_PARSER_ITERATIONS": "is gone. trt_max_partition_iterations does its job",
    "ORT_TENSORRT_ENGINE_CACHE_ALWAYS_LOAD_ENABLE": "is gone. A context model loads an engine without any check",
    "ORT_TENSORRT_UNAVAILABLE": "is only for ONNX Runtime's own tests",
}
_NAME = r"ORT_(?:TENSORRT|DUMP_EP|EP_CONTEXT)_\w+"
_LINE_OF_ITS_OWN = re.compile(
    rf"^[ \t]*(?:(?i:set)[ \t]+(\"?)|- |(?=\w+:))({_NAME})(?:=|: +)(.*?)[ \t\r]*$", re.MULTILINE
)


def variable(name: str, value: object, reading: Reading) -> Iterator[Found]:
    keys = {option.env: key for key, option in all_options().items() if option.env}
    keys["ORT_TENSORRT_ENGINE_CACHE_PATH"] = "trt_engine_cache_path"
    if name in _RETIRED:
        reading.notes.append(f"{name} {_RETIRED[name]}.")
        reading.seen[name] = value
    elif name not in keys:
        guess = closest(name, keys)
        reading.notes.append(f"The provider reads no variable {name}.{f' Did you mean {guess}?' if guess else ''}")
    elif value is not None:
        if all_options()[keys[name]].type == "bool" and not str(value).isdecimal():
            reading.notes.append(f"{name} must be a number. At {value!r} the provider skips it and all that follow.")
        yield Found(keys[name], value)


def mentions_variables(text: str) -> bool:
    return bool(re.search(rf"(?<![\"'\w]){_NAME}[ \t]*[=:]|(?i:set) \"{_NAME}=|ENV {_NAME}|- \"{_NAME}=", text))


def read_variables(text: str, reading: Reading) -> Iterator[Found]:
    # In cmd's set and in YAML, a value runs to the end of its line, spaces and all.
    for quote, name, value in _LINE_OF_ITS_OWN.findall(text):
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        yield from variable(name, value.removesuffix(quote) if quote else value[1:-1] if is_quoted else value, reading)
    words = words_of(re.sub(r"(?i)(\$env:\w+)[ \t]*=[ \t]*|(ENV \w+) +(?!=)", r"\1\2=", _LINE_OF_ITS_OWN.sub("", text)))
    for word in words:
        if match := re.fullmatch(rf"(?i:\$env:)?({_NAME})=(.*)", word, re.DOTALL):
            if "$" in match[2] and not re.search(rf"{match[1]} ?= ?'", text):
                reading.notes.append(f"{match[1]} is {match[2]!r}, kept as written; other variables are not expanded.")
            yield from variable(match[1], match[2], reading)
